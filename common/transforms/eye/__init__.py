"""Fundus photographs: finding the retina, judging it, and its enhancement."""

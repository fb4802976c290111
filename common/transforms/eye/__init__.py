"""Fundus photographs: finding the retina, the checks on it, and its enhancement."""

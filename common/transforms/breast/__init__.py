"""Mammograms: finding the breast, the checks on it, and its scaling."""

"""A loaded model, the one loop over cases, its journal, and recalibration."""

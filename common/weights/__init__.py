"""Trained weights: their state, the record beside it, the recipe that they need, and what they have seen."""

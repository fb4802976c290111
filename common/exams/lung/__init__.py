"""Chest CT exams."""

"""Mammography exams."""

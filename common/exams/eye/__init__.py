"""Diabetic eye exams."""

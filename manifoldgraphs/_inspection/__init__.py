"""Summaries, explanations, and which rows to look at."""

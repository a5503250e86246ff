"""A graph's health."""

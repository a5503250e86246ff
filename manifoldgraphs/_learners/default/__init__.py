"""The default: its members, their weights, and the path for large data."""

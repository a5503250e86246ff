"""Rows, columns, encoders and labels, as people bring them."""

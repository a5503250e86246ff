"""Affinities: from rows to a sparse adjacency."""

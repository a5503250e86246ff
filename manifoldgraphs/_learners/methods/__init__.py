"""Label propagation on a sparse adjacency."""

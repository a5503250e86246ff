"""Clustering under bounds on the sizes, on arrays and CSR."""

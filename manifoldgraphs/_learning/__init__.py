"""Learners that use the rows as well as the graph, and the table of methods."""

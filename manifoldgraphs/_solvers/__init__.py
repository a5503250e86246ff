"""Linear and eigen solvers."""

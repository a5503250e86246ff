"""Questions to a graph: its health, its predictions and its labels."""

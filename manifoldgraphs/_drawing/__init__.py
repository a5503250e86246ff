"""Pictures of graphs. Matplotlib is imported on first use."""

"""Pictures, and the explorer."""

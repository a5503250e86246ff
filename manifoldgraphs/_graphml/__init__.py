"""GraphML files that restore a graph exactly, and that other programs open."""

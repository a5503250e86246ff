"""Local geometry, on arrays alone."""

"""Learning on manifolds that cross: decision sets, and manifold regularization."""

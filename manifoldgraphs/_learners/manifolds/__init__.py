"""Manifolds that cross: constrained clustering, decision sets and their learners."""

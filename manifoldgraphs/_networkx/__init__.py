"""Graphs as NetworkX objects: the builders, annotations, conversion and GraphML."""

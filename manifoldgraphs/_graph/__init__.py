"""From rows to the fitted graph: the neighbour search, local geometry and the affinities."""

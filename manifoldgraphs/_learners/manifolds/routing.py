"""Which decision sets a row belongs to."""

import numpy as np

from ..._inputs.features import Rows
from ..._utils.stored import Stored
from .decision_sets import as_shares, one_hot
from .set_search import Split


class Routing(Stored):
    """A node votes for its own set alone. Any other row is routed as a new one would be."""

    def __init__(self, split: Split, nearest: bool) -> None:
        self.graph = graph = split.graph
        self.votes = np.zeros((len(graph.nodes), split.n_sets))
        self.votes[split.nodes] = split.vote_weights[:, None] * one_hot(split.sets)
        self.nearest = None
        if nearest:
            index = graph.index_of(split.nodes)
            self.nearest = index, split.nodes[index.first]
        others = np.setdiff1d(np.arange(len(graph.nodes)), split.nodes)
        if len(others) and split.n_sets > 1 and not nearest:
            self.votes[others] = as_shares(graph.affinity._leave_one_out_edges(others) @ self.votes)
        elif len(others):
            self.votes[others] = self.shares(Rows(graph.features[others], None))

    def shares(self, new: Rows) -> np.ndarray:
        """Each row's shares in the sets."""
        if self.votes.shape[1] == 1:
            return np.ones((new.values.shape[0], 1))
        if self.nearest is None:
            return as_shares(self.graph.neighbor_means(new, self.votes))
        index, nodes = self.nearest
        return self.votes[nodes[index.query(index.transform(new.values), 1).indices[:, 0]]]

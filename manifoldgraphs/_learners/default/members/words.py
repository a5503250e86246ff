"""Ridge regression on the texts' words, which keep the rare terms that any vector blurs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...._inputs.words import Words
from ..member import Fit, Influence, Member, Queries, Training
from .kernel import anchors_of, solve_ridge

_RIDGE = 0.5  # A text's TF-IDF has length 1.


@dataclass(frozen=True, eq=False)
class WordsMember(Member):
    """A weight for each word and class, from the labelled `nodes`."""

    words: Words
    nodes: np.ndarray
    weights: np.ndarray

    order = 2

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        words = training.graph.words
        if words is None or not words.tfidf.nnz:
            return
        nodes = anchors_of(training)
        anchors = words.tfidf[nodes]
        targets = training.targets_at(nodes)
        n_held = len(training.held)
        solution = solve_ridge((anchors @ anchors.T).toarray(), _RIDGE, targets, n_held)
        member = cls(words, nodes, anchors.T @ solution.coefficients)
        held_out = targets[-n_held:] - solution.residuals
        yield Fit("words", member, member.scores(training.queries), held_out, weight=0.4)

    def scores(self, queries: Queries) -> np.ndarray:
        return self._tfidf(queries) @ self.weights

    def influence(self, queries: Queries) -> Influence:
        anchors = self.words.tfidf[self.nodes]
        gram = (anchors @ anchors.T).toarray() + _RIDGE * np.eye(len(self.nodes))
        similarities = (anchors @ self._tfidf(queries).T).toarray()
        return Influence(self.nodes, np.linalg.solve(gram, similarities).T)

    def _tfidf(self, queries: Queries) -> sparse.csr_array:
        if queries.attached is None:
            return self.words.tfidf[queries.nodes]
        new = queries.attached.rows.words
        assert new is not None  # New rows are read as the fitted ones were.
        return self.words.tfidf_of(new)

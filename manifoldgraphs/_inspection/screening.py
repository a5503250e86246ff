"""The order in which to read rows, to find all those of a rare class."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows
from .._learners.methods.ranking import ranking_scores
from .._utils.blocks import Runner

_PRESUMED = 400  # Unread rows that stand in as negatives, as nearly all of them are.
_BESIDE_WORDS = 0.15  # The weight of each other kind of evidence, where there are texts.


def screening_scores(
    graph: FittedGraph, found: np.ndarray, read: np.ndarray, chances: np.ndarray | None
) -> np.ndarray:
    """Higher where a row is likelier to be like those `found`, which are among those `read`.

    Manifold ranking and a learner's `chances` see few axes of a text, so a linear model of all
    its words leads (Cormack and Grossman, "Autonomy and Reliability of Continuous Active
    Learning for Technology-Assisted Review", 2015).
    """
    examples = [rows for rows in map(np.flatnonzero, (found, read & ~found)) if len(rows)]
    scores = _standardized(ranking_scores(graph, graph.index, examples, Runner()))
    if chances is not None:
        scores += _standardized(np.log(chances + 1e-12))
    rows = np.union1d(np.flatnonzero(read), sample_rows(len(read), _PRESUMED))
    if (words := graph.derived(_words)) is None or found[rows].all():
        return scores
    model = LinearSVC(C=0.1, class_weight="balanced", dual=True, tol=1e-2, random_state=0)
    margins = model.fit(words[rows], found[rows]).decision_function(words)
    return _standardized(margins) + _BESIDE_WORDS * scores


def _words(graph: FittedGraph) -> Any:
    texts = getattr(getattr(graph, "base", graph).affinity, "_texts", None)
    if texts is None or not any(char.isalnum() for text in texts for char in text or ""):
        return None
    counter = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w\w+|\b\w\b")
    added = [""] * (len(graph.nodes) - len(texts))
    return counter.fit_transform([text or "" for text in texts] + added)


def _standardized(scores: np.ndarray) -> np.ndarray:
    scores = np.maximum(scores, scores[np.isfinite(scores)].min(initial=0))
    return (scores - scores.mean()) / (scores.std() or 1)

"""What helps a person to check: each row's reasons, each label's standing, and novel groups."""

from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._inputs.labels import UNLABELED, Labels
from .._inspection.shares import favored, guesses_at, main_labels, parts_of_all, shares_at
from .._inspection.suspect import find_suspects
from .._learners.held_out import codes_of
from .._learners.prediction import Prediction
from .._learners.walk import transitions
from .._utils.blocks import row_blocks
from .contents import with_gaps
from .shown import Shown

_GROUPED_SHARE, _MOST_GROUPED = 0.25, 2000  # Of the rows, the most novel that are put in groups.
_RESOLUTION = 2  # In terms of the whole graph. At 1, unknown classes that are alike share a group.
_SMALLEST_GROUP = 3


def reasons(shown: Shown, rows: np.ndarray) -> dict[str, Any]:
    """What `explain` says of some rows, which include every labelled one, in percent."""
    prediction = shown.prediction
    if prediction is None:
        return {}
    own = shown.classes.codes[rows] if len(shown.classes.classes) else np.zeros(len(rows), int)
    rivals, chances = np.full(len(rows), UNLABELED), np.zeros(len(rows))
    labeled = np.flatnonzero(prediction.labels.labeled)
    codes, places = codes_of(prediction.labels)[labeled], np.searchsorted(rows, labeled)
    free = np.flatnonzero(~shown.labeled[rows] & (own != UNLABELED))
    parts = parts_of_all(prediction) if len(labeled) and len(free) else None
    sources: list[list[int]] = [[]] * len(rows)
    percents = sources.copy()
    for block in row_blocks(len(free), len(labeled) + len(shown.classes.classes)):
        some = free[block]
        if isinstance(prediction.labels, Labels) and shown.is_own:
            others = prediction.values_at(rows[some])
            others[np.arange(len(some)), own[some]] = 0
            rivals[some], chances[some] = favored(others), others.max(axis=1)
        shares = shares_at(prediction, rows[some], parts)
        found = main_labels(shares, codes == own[some, None], codes == rivals[some, None])
        for at, weights, main in zip(some, shares, found, strict=True):
            sources[at], percents[at] = places[main].tolist(), _percents(weights[main])
    heard = prediction.learner.evidence(prediction, rows)
    return {
        "sources": sources,
        "shares": percents,
        "runnersUp": rivals.tolist(),
        "runnerUpChances": _percents(chances),
        "guesses": [(str(n), codes.tolist()) for n, codes in guesses_at(prediction, rows).items()],
        "evidence": [
            (name, float(weight), favored(scores).tolist())
            for name, (scores, weight) in heard.items()
        ],
    }


def _percents(shares: np.ndarray) -> list[int]:
    return [round(100 * share) for share in shares.tolist()]


def label_checks(prediction: Prediction | None, rows: np.ndarray) -> dict[str, Any]:
    """Every label, the most doubtful first, with what the other labels say of its row.

    An entry has the row, its label, the others' answer, and their probability for its class.
    """
    if prediction is None or not prediction.labels.labeled.any():
        return {"checks": [], "suspects": 0}
    known, held_out = prediction.labels, prediction.held_out
    labeled, suspects = np.flatnonzero(known.labeled), find_suspects(prediction).positions
    if isinstance(known, Labels):
        given = known.codes[labeled]
        support = trust = held_out[np.arange(len(labeled)), given]
        others = [None if np.isnan(own[0]) else int(own.argmax()) for own in held_out]
    else:
        given, support = known.values[labeled, 0], np.full(len(labeled), np.nan)
        others, trust = with_gaps(held_out[:, 0]), -np.abs(given - held_out[:, 0])
    places = np.searchsorted(rows, labeled).tolist()
    checks = list(zip(places, given.tolist(), others, with_gaps(support.round(2)), strict=True))
    order = [*np.searchsorted(labeled, suspects), *np.argsort(trust, kind="stable")]
    return {"checks": [checks[at] for at in dict.fromkeys(order)], "suspects": len(suspects)}


def novel_groups(shown: Shown, weights: sparse.csr_array, rows: np.ndarray) -> list[list[int]]:
    """The communities among the most novel rows, each from its most typical row to its least."""
    novelty = np.nan_to_num(shown.numbers.get("novelty", 0) * ~shown.labeled)
    count = min(int(_GROUPED_SHARE * len(novelty)), _MOST_GROUPED, int((novelty > 0).sum()))
    novel = np.argsort(-novelty, kind="stable")[:count]
    steps = transitions(weights[novel])[:, novel]
    if not steps.nnz:
        return []
    G, resolution = nx.from_scipy_sparse_array(steps + steps.T), _RESOLUTION * count / len(novelty)
    groups = []
    for members in map(sorted, nx.community.louvain_communities(G, resolution=resolution, seed=0)):
        within = steps[members][:, members]
        # A typical row is one at which short walks within the group often end.
        visits = novelty[novel[members]] @ within @ within @ within
        group = novel[members][np.argsort(-visits, kind="stable")]
        groups.append(group[np.isin(group, rows)])
    groups.sort(key=lambda group: -np.square(novelty[group]).sum())
    return [np.searchsorted(rows, g).tolist() for g in groups if len(g) >= _SMALLEST_GROUP]

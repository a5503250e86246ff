"""The explorer's predictions, and what helps to check them: reasons, suspects and novel groups.

The page holds some `rows` of the graph, in rising order, and names each by its place among them.
The keys of the dictionaries here are those that the scripts in ``static/`` read.
"""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._inputs.labels import UNLABELED, Labels
from .._inspection.shares import attribute_nodes, favored, guesses_at, main_labels, trace_all
from .._inspection.suspect import find_suspects, held_out_without
from .._learners.coordinates import transitions
from .._learners.held_out import codes_of
from .._learners.prediction import Prediction
from .._networkx.propagate import PropagationResult
from .._networkx.source import Source
from .._utils.blocks import row_blocks
from .colors import SCORE_COLORMAPS, result_columns

_MOST_GROUPED_ROWS = 2000  # Of the most novel rows. Finding communities among more is slow.
_SMALLEST_GROUP = 3


class NodePredictions(NamedTuple):
    """What is predicted at each node of the graph.

    Attributes
    ----------
    classes : Labels
        Each node's predicted class. A regression has no classes.
    numbers : dict
        Each node's "confidence" and "novelty" where those are known, or a regression's
        "prediction".
    labeled : ndarray of bool
        Whether the node's answer was given.
    prediction : Prediction or None
        The fit that traces the answers to their labels.
    is_refitted : bool
        Whether that fit was made afresh from the labels, because a Graph only carries its answers.
        Its probabilities then need not agree with those answers.
    """

    classes: Labels
    numbers: dict[str, NDArray[np.float64]]
    labeled: NDArray[np.bool_]
    prediction: Prediction | None
    is_refitted: bool


def read_predictions(source: Source, labels: object) -> NodePredictions:
    """Spread the labels if some are given, and else take the answers that the source has."""
    nodes = source.graph.nodes
    columns: dict[str, Sequence[object]]
    if labels is None:
        prediction = source.prediction
        names = ["prediction", "labeled", *SCORE_COLORMAPS]
        columns = {name: source.column(name) for name in names}
        if source.G is None and "manifold" in source.columns:
            # A clusterer's manifolds have a column of their own, and would show twice as classes.
            columns["prediction"] = [None] * len(nodes)
    elif isinstance(labels, PropagationResult):
        columns = result_columns(labels, nodes)
        prediction = labels._prediction_on(source)
    else:
        prediction = source.predict(labels)
        columns = {name: values.tolist() for name, values in prediction.columns().items()}

    answers = [_as_answer(value) for value in columns["prediction"]]
    has_answer = np.array([answer is not None for answer in answers])
    labeled = (_as_scores(columns["labeled"]) == 1) & has_answer
    numbers = {}
    for name in SCORE_COLORMAPS:
        scores = _as_scores(columns.get(name, []))
        if np.isfinite(scores).any():
            numbers[name] = scores

    if "confidence" not in numbers and _are_real_values(answers):
        no_classes = Labels(np.empty(0), np.full(len(nodes), UNLABELED))
        numbers = {"prediction": np.array(answers, float)}
        return NodePredictions(no_classes, numbers, labeled, prediction, is_refitted=False)

    is_refitted = prediction is None and bool(labeled.any())
    if is_refitted:
        given = {nodes[row]: answers[row] for row in np.flatnonzero(labeled).tolist()}
        prediction = source.predict(given)
    classes = _encode_answers(answers, prediction)
    return NodePredictions(classes, numbers, labeled, prediction, is_refitted)


def _as_answer(value: object) -> Hashable:
    """The value, or None if it is missing or can be neither a class nor a number."""
    if isinstance(value, float) and np.isnan(value):
        return None
    if not isinstance(value, Hashable):
        return None
    return value


def _as_scores(values: Sequence[object]) -> NDArray[np.float64]:
    """Numbers from 0 to 1. All are NaN if the user's attribute of that name means another thing."""
    kinds = set(map(type, values))
    if all(issubclass(kind, Real | np.bool_ | None) for kind in kinds):
        scores = np.array(values, float)
        rounded = scores.round(6)
        if not ((rounded < 0) | (rounded > 1)).any():
            return scores
    return np.full(len(values), np.nan)


def _are_real_values(answers: list[Hashable]) -> bool:
    """Whether the answers are floats, perhaps among whole numbers and gaps."""
    kinds = set(map(type, answers)) - {int, type(None)}
    return len(kinds) > 0 and all(issubclass(kind, float) for kind in kinds)


def _encode_answers(answers: list[Hashable], prediction: Prediction | None) -> Labels:
    """The answers as codes. The prediction's classes come first, so that both use the same."""
    fitted_classes = []
    if prediction is not None:
        fitted_classes = prediction.labels.classes.tolist()
    classes = [name for name in dict.fromkeys(fitted_classes + answers) if name is not None]
    code_of = {name: code for code, name in enumerate(classes)}
    codes = np.array([code_of.get(answer, UNLABELED) for answer in answers])
    return Labels(np.fromiter(classes, object), codes)


def reason_contents(predicted: NodePredictions, rows: NDArray[np.intp]) -> dict[str, object]:
    """What `explain` says of the page's rows, which include every labelled one, in percent.

    A row's class and confidence may come from another fit than its reasons, as when a campaign has
    audited them. The page then also gets the probability that this fit gives to that class, so that
    it never sets one fit's confidence beside another's runner-up.
    """
    prediction = predicted.prediction
    if prediction is None:
        return {}
    n_classes = len(predicted.classes.classes)
    codes = predicted.classes.codes[rows]
    if n_classes == 0:
        codes = np.zeros(len(rows), int)  # A regression is explained as if it had one class.
    label_nodes = np.flatnonzero(prediction.labels.labeled)
    label_codes = codes_of(prediction.labels)[label_nodes]
    label_places = np.searchsorted(rows, label_nodes)
    has_runners_up = isinstance(prediction.labels, Labels) and not predicted.is_refitted

    is_explained = ~predicted.labeled[rows] & (codes != UNLABELED)
    tracer = None
    if 0 < len(label_nodes) < len(rows):
        tracer = trace_all(prediction)

    stored_confidence = predicted.numbers.get("confidence", np.full(len(predicted.labeled), np.nan))
    confidence = stored_confidence[rows]
    runners_up = np.full(len(rows), UNLABELED)
    runner_up_chances = np.zeros(len(rows))
    sources: list[list[int]] = [[] for _ in rows]
    percents: list[list[int]] = [[] for _ in rows]
    weights: dict[str, float] = {}
    favorites: dict[str, list[int]] = {}
    for block in row_blocks(len(rows), len(label_nodes) + n_classes):
        found = attribute_nodes(prediction, rows[block], tracer)
        for name, evidence in found.evidence.items():
            weights[name] = float(evidence.weight)
            favorites.setdefault(name, []).extend(favored(evidence.scores).tolist())

        places = block.start + np.flatnonzero(is_explained[block])
        shares = found.shares[is_explained[block]]
        if has_runners_up:
            chances = found.values[is_explained[block]]
            # A stored class may be one that this fit does not know.
            chances = np.pad(chances, [(0, 0), (0, n_classes - chances.shape[1])])
            confidence[places] = chances[np.arange(len(places)), codes[places]]
            chances[np.arange(len(places)), codes[places]] = 0
            runners_up[places] = favored(chances)
            runner_up_chances[places] = chances.max(axis=1)
        is_of_answer = label_codes == codes[places, None]
        is_of_runner_up = label_codes == runners_up[places, None]
        main = main_labels(shares, is_of_answer, is_of_runner_up)
        for place, row_shares, row_main in zip(places, shares, main, strict=True):
            sources[place] = label_places[row_main].tolist()
            percents[place] = _percents(row_shares[row_main])

    latest_confidence = None
    if not np.allclose(confidence, stored_confidence[rows], atol=1e-4, equal_nan=True):
        latest_confidence = nan_to_none(confidence.round(4))
    guesses = guesses_at(prediction, rows)
    return {
        "latestConfidence": latest_confidence,
        "isRefitted": predicted.is_refitted,
        "sources": sources,
        "shares": percents,
        "runnersUp": runners_up.tolist(),
        "runnerUpChances": _percents(runner_up_chances),
        "guesses": [[str(name), guessed.tolist()] for name, guessed in guesses.items()],
        "evidence": [[name, weights[name], favorites[name]] for name in weights],
    }


def _percents(shares: NDArray[np.float64]) -> list[int]:
    return [round(100 * share) for share in shares.tolist()]


class _LabelCheck(NamedTuple):
    """A label, and what the other labels say of its row when it is hidden.

    An answer is a class's code or a regression's value. `support` is the probability that the
    others give to the label's class. None stands for what cannot be known.
    """

    place: int
    given: float
    held_out_answer: float | None
    support: float | None


def label_contents(prediction: Prediction | None, rows: NDArray[np.intp]) -> dict[str, object]:
    """A check of every label: first the suspects, and then the others from the most doubtful."""
    if prediction is None or not prediction.labels.labeled.any():
        return {"checks": [], "suspects": 0}
    labels = prediction.labels
    label_nodes = np.flatnonzero(labels.labeled)
    held_out = prediction.held_out
    suspect_nodes = find_suspects(prediction).positions

    answers: list[float | None]
    if isinstance(labels, Labels):
        given = labels.codes[label_nodes]
        support = held_out[np.arange(len(label_nodes)), given]
        doubt = -support
        # A class's only label cannot be predicted from the others, and its row is NaN.
        answers = [None if np.isnan(row[0]) else int(row.argmax()) for row in held_out]
    else:
        given = labels.values[label_nodes, 0]
        support = np.full(len(label_nodes), np.nan)
        suggested = held_out[:, 0]
        if 0 < len(suspect_nodes) < len(label_nodes):
            # One spoiled target would spoil the values that are suggested for all the others.
            suggested = held_out_without(prediction, suspect_nodes)[label_nodes]
        doubt = np.abs(given - suggested)
        answers = nan_to_none(suggested)

    places = np.searchsorted(rows, label_nodes).tolist()
    checks = list(map(_LabelCheck, places, given.tolist(), answers, nan_to_none(support.round(2))))
    suspects = np.searchsorted(label_nodes, suspect_nodes)
    by_doubt = np.argsort(-doubt, kind="stable")
    order = [*suspects, *by_doubt[~np.isin(by_doubt, suspects)]]
    return {"checks": [checks[label] for label in order], "suspects": len(suspects)}


def novel_groups(
    predicted: NodePredictions, weights: sparse.csr_array, rows: NDArray[np.intp]
) -> list[list[int]]:
    """The communities among the most novel rows, each from its most typical row to its least."""
    if "novelty" not in predicted.numbers:
        return []
    novelty = np.nan_to_num(predicted.numbers["novelty"] * ~predicted.labeled)
    n_novel = min(len(novelty) // 4, _MOST_GROUPED_ROWS, int((novelty > 0).sum()))
    novel = np.argsort(-novelty, kind="stable")[:n_novel]
    steps = transitions(weights[novel])[:, novel]
    if steps.nnz == 0:
        return []

    # The resolution is 2 in terms of the whole graph. At 1, similar new classes share a group.
    resolution = 2 * n_novel / len(novelty)
    G = nx.from_scipy_sparse_array(steps + steps.T)
    groups = []
    for community in nx.community.louvain_communities(G, resolution=resolution, seed=0):
        members = sorted(community)
        within = steps[members][:, members]
        # A typical row is one at which short walks within the group often end.
        visits = novelty[novel[members]] @ within @ within @ within
        group = novel[members][np.argsort(-visits, kind="stable")]
        group = group[np.isin(group, rows)]
        if len(group) >= _SMALLEST_GROUP:
            groups.append(group)
    groups.sort(key=lambda group: -np.square(novelty[group]).sum())
    return [np.searchsorted(rows, group).tolist() for group in groups]


def nan_to_none(values: NDArray[np.float64]) -> list[float | None]:
    """A list with None for NaN and infinity, which JSON lacks."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()

"""More nodes like these: manifold ranking, and the order in which to screen for a rare class."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from .._graph.adaptive import AdaptiveAffinity
from .._graph.fitted import FittedGraph, GrownGraph
from .._graph.index import Index, draw_sample
from .._graph.measured import MeasuredIndex
from .._graph.metrics import MEASURED, make_metric
from .._graph.space import METRICS, Space, sample_rows
from .._inputs.containers import are_named, is_frame
from .._inputs.labels import align
from .._inputs.magnitudes import fill_bounds
from .._inputs.types import Nodes
from .._learners.methods.one_way import OneWayGraph
from .._learners.methods.ranking import one_way_scores, ranking_scores
from .._networkx.source import GraphLike, Source, positions_of, read_source
from .._utils.blocks import Runner
from .._utils.process import thread_safe

_PRESUMED_NEGATIVES = 400  # This many unread rows stand in as negatives, as nearly all of them are.
_WEIGHT_AGAINST_WORDS = 0.15  # The weight of each other kind of evidence, where there are texts.


@thread_safe
def rank(
    graph: GraphLike,
    positives: Hashable | Iterable[Hashable],
    negatives: Hashable | Iterable[Hashable] | None = None,
    *,
    n_jobs: int | None = None,
    direction: str | None = None,
    weight: str | None = "weight",
) -> dict[Hashable, float]:
    """Order the nodes by how much they are like some examples.

    This is manifold ranking: a node scores high if many short walks join it to the positives.
    Where the rows behind the graph are known, their distance to the positives counts too.

    Parameters
    ----------
    graph : networkx.Graph, sparse matrix, fitted affinity or fitted model
        It is not changed. A model's own labels play no part.
    positives : node, iterable of nodes, or boolean mask
        Examples of what you are looking for.
    negatives : node, iterable of nodes, or boolean mask, optional
        Examples of what you are not looking for. Wrong answers near the top help most.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does.
    direction, weight
        As for `propagate`. One way, the walk is personalized PageRank, and rows play no part.

    Returns
    -------
    dict
        Each node but the examples, with its score, best first. The best scores 1, and scores are
        not probabilities. Without rows, a node that has no path from a positive scores 0.

    See Also
    --------
    propagate : Give every node one of several classes.

    References
    ----------
    Zhou, Weston, Gretton, Bousquet and Schoelkopf, "Ranking on Data Manifolds", NIPS 2003.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> list(mg.rank(nx.path_graph("abcde"), ["b"], negatives=["a"]))
    ['c', 'd', 'e']
    """
    runner = Runner(n_jobs)
    source = read_source(graph, direction, weight, several=True)
    nodes = source.graph.nodes
    examples = _read_examples(positives, negatives, nodes)
    if isinstance(source.graph, OneWayGraph):
        log_scores = one_way_scores(source.graph.inflow, examples, runner)
    else:
        log_scores = ranking_scores(source.graph, _index_of(source, runner), examples, runner)

    order = np.argsort(-log_scores, kind="stable")
    order = order[np.isin(order, np.concatenate(examples), invert=True)]
    log_scores = log_scores[order]
    if len(order) and np.isfinite(log_scores[0]):
        log_scores -= log_scores[0]
    names = np.fromiter(nodes, object, len(nodes))[order] if are_named(nodes) else order
    return dict(zip(names.tolist(), np.exp(log_scores).tolist(), strict=True))


def _read_examples(positives: object, negatives: object, nodes: Nodes) -> list[np.ndarray]:
    """The positions of the positives, and then those of the negatives if there are any."""
    positive = _positions("positives", positives, nodes)
    negative = _positions("negatives", [] if negatives is None else negatives, nodes)
    if not len(positive):
        raise ValueError("positives is empty: give at least one node to find more of.")
    if not len(negative):
        return [positive]
    in_both = np.intersect1d(positive, negative)
    if len(in_both):
        raise ValueError(f"{nodes[in_both[0]]!r} is among both the positives and the negatives.")
    return [positive, negative]


def _positions(argument: str, given: object, nodes: Nodes) -> np.ndarray:
    """The distinct positions of one node, of several, or of a mask."""
    if isinstance(given, Mapping) or is_frame(given) or getattr(given, "ndim", 1) > 1:
        raise TypeError(
            f"{argument} must be nodes, or a mask of them; got a {type(given).__name__} that is "
            "neither. For rows of a DataFrame, pass their index."
        )
    is_one_node = isinstance(given, str) or (isinstance(given, tuple) and given in nodes)
    listed = list(given) if isinstance(given, Iterable) and not is_one_node else [given]

    has_flags = any(isinstance(value, bool | np.bool_) for value in listed)
    # As nodes, a mask of zeros and ones would name the first two rows over and over.
    is_zeros_and_ones = len(listed) == len(nodes) > 2 and set(listed) <= {0, 1}
    if not (has_flags or is_zeros_and_ones):
        return np.unique(np.array(positions_of(listed, nodes), dtype=np.intp))
    if len(listed) != len(nodes):
        raise ValueError(f"{argument} is a mask of {len(listed)} values for {len(nodes)} nodes.")
    return np.flatnonzero(align(given, nodes, by_key=are_named(nodes)) == 1)


def _index_of(source: Source, runner: Runner) -> Index | None:
    """The rows as the graph's builder measured them, or None if they are not known."""
    if source.graph.index is not None:
        return source.graph.index

    # A Graph holds the rows on its nodes, and the builder's parameters as its attributes.
    points = source.points()
    parameters = source.attributes
    metric = parameters.get("metric", "euclidean")
    if points is None or not points.shape[1] or metric not in (*METRICS, *MEASURED):
        return None
    if not np.isfinite(points.data if sparse.issparse(points) else points).all():
        return None
    if metric in MEASURED:
        return MeasuredIndex(points, make_metric(metric), runner)

    sample = draw_sample(points)
    bounds = None if sparse.issparse(points) else fill_bounds(points, None)
    space = Space.fit(sample, metric, points.shape[0], bounds)
    if parameters.get("builder", "adaptive_graph") == "adaptive_graph":
        options = {name: parameters.get(name, True) for name in ("rescale", "denoise")}
        space = AdaptiveAffinity(**options)._search_space(sample, space)
    return Index(points, space=space, runner=runner)


def screening_scores(
    graph: FittedGraph, found: np.ndarray, read: np.ndarray, chances: np.ndarray | None
) -> np.ndarray:
    """Higher where a row is likelier to be like those `found`, which are among those `read`.

    Manifold ranking and a learner's `chances` see few axes of a text, so a linear model of all
    its words leads (Cormack and Grossman, "Autonomy and Reliability of Continuous Active
    Learning for Technology-Assisted Review", 2015).
    """
    positives = np.flatnonzero(found)
    negatives = np.flatnonzero(read & ~found)
    examples = [rows for rows in (positives, negatives) if len(rows)]
    scores = _standardized(ranking_scores(graph, graph.index, examples, Runner()))
    if chances is not None:
        scores += _standardized(np.log(chances + 1e-12))

    words = graph.derived(_words)
    training = np.union1d(np.flatnonzero(read), sample_rows(len(read), _PRESUMED_NEGATIVES))
    if words is None or found[training].all():
        return scores
    model = LinearSVC(C=0.1, class_weight="balanced", dual=True, tol=1e-2, random_state=0)
    model.fit(words[training], found[training])
    return _standardized(model.decision_function(words)) + _WEIGHT_AGAINST_WORDS * scores


def _words(graph: FittedGraph) -> sparse.csr_matrix | None:
    """Each row's TF-IDF vector, or None if no row has a word."""
    base = graph.base if isinstance(graph, GrownGraph) else graph
    cells = Source(base).texts
    if cells is None:
        return None
    texts = [cell or "" for cell in cells]
    if not any(character.isalnum() for text in texts for character in text):
        return None
    # The affinity has no texts for the rows that a campaign added after the fit.
    texts += [""] * (len(graph.nodes) - len(texts))
    vectorizer = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    return vectorizer.fit_transform(texts)


def _standardized(scores: np.ndarray) -> np.ndarray:
    """Scores with mean 0 and deviation 1. Minus infinity is first raised to a finite floor."""
    floor = scores[np.isfinite(scores)].min(initial=0)
    scores = np.maximum(scores, floor)
    return (scores - scores.mean()) / (scores.std() or 1)

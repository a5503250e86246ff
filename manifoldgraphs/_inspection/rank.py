"""More nodes like these: manifold ranking, and the order in which to screen for a rare class."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from .._graph.adaptive import AdaptiveAffinity
from .._graph.fitted import FittedGraph
from .._graph.index import Index, draw_sample
from .._graph.measured import MeasuredIndex
from .._graph.metrics import MEASURED, make_metric
from .._graph.space import METRICS, Space, sample_rows
from .._inputs.containers import are_named, is_frame
from .._inputs.labels import align
from .._inputs.magnitudes import fill_bounds
from .._inputs.types import Nodes
from .._learners.coordinates import step, walk_of
from .._learners.methods.one_way import OneWayGraph
from .._learners.methods.ranking import one_way_scores, ranking_scores
from .._networkx.source import GraphLike, Source, positions_of, read_source
from .._utils.blocks import Runner
from .._utils.process import thread_safe

# The linear model of a search among texts. docs/benchmarks.md says how these were chosen.
_COST = 0.2  # The support vector machine's C.
_PRESUMED_NEGATIVES = 100
_VECTOR_VARIANCE = 0.1  # That of the encoder's vectors, beside words of length 1.
_SMOOTHING = 0.3  # The neighbours' share in a row's score.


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
    graph: FittedGraph, found: np.ndarray, read: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """Higher where a row is likelier to be like those `found`, which are among those `read`.

    Manifold ranking and a learner's `chances` see few axes of a text. So a linear model of all its
    words takes their place, as far as the rows are texts.
    """
    text_share = graph.derived(_text_share)
    scores = np.zeros(len(read))
    if text_share > 0:
        scores += text_share * _standardized(_linear_scores(graph, found, read))
    if text_share < 1:
        positives = np.flatnonzero(found)
        negatives = np.flatnonzero(read & ~found)
        examples = [rows for rows in (positives, negatives) if len(rows)]
        closeness = _standardized(ranking_scores(graph, graph.index, examples, Runner()))
        belief = _standardized(np.log(chances + 1e-12))
        scores += (1 - text_share) * (closeness + belief) / 2
    return scores


def _text_share(graph: FittedGraph) -> float:
    """The share of the rows' variance outside a table's numbers and categories, if it has words."""
    if graph.words is None or graph.rows is None or not graph.words.tfidf.nnz:
        return 0.0
    is_tabular = graph.affinity._encoder.tabular
    if not is_tabular.any():
        return 1.0
    variances = graph.derived(_variances)
    return float(variances[~is_tabular].sum() / (variances.sum() or 1))


def _variances(graph: FittedGraph) -> np.ndarray:
    """Each column's variance, whether the rows are dense or sparse."""
    return StandardScaler(with_mean=False).fit(graph.rows).var_


def _linear_scores(graph: FittedGraph, found: np.ndarray, read: np.ndarray) -> np.ndarray:
    """A support vector machine on the words beside the rows' vectors, smoothed over the graph.

    Some unread rows stand in as negatives, as nearly all of them are (Cormack and Grossman,
    "Autonomy and Reliability of Continuous Active Learning for Technology-Assisted Review", 2015).
    """
    assert graph.words is not None and graph.rows is not None
    unread = np.flatnonzero(~read)
    # They are drawn anew each time, or a positive among them would stay at the back for good.
    presumed = unread[sample_rows(len(unread), _PRESUMED_NEGATIVES, seed=len(unread))]
    training = np.append(np.flatnonzero(read), presumed)
    if found[training].all():
        return np.zeros(len(read))

    words = graph.words.tfidf
    scale = np.sqrt(_VECTOR_VARIANCE / (graph.derived(_variances).sum() or 1))
    vectors = graph.rows[training]
    if not sparse.issparse(vectors):  # Far from the origin, the intercept could not follow them.
        vectors = vectors - vectors.mean(axis=0)
    features = sparse.hstack([words[training], sparse.csr_array(scale * vectors)], "csr")
    model = LinearSVC(C=_COST, class_weight="balanced", dual=True, tol=1e-2, random_state=0)
    model.fit(features, found[training])
    of_words, of_vectors = np.split(model.coef_[0], [words.shape[1]])
    of_vectors = of_vectors.astype(graph.rows.dtype)  # Or the product would copy all the rows.
    scores = words @ of_words + scale * (graph.rows @ of_vectors)

    around = step(graph.derived(walk_of), scores, scores)
    return (1 - _SMOOTHING) * scores + _SMOOTHING * around


def _standardized(scores: np.ndarray) -> np.ndarray:
    """Scores with mean 0 and deviation 1. Minus infinity is first raised to a finite floor."""
    floor = scores[np.isfinite(scores)].min(initial=0)
    scores = np.maximum(scores, floor)
    return (scores - scores.mean()) / (scores.std() or 1)

"""Why a node got its label."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._graph.fitted import is_precomputed
from .._inputs.containers import is_frame
from .._inputs.features import Rows, read_distances, read_rows
from .._inputs.labels import Labels
from .._inputs.table import is_table
from .._learners.learner import Attribution
from .._learners.prediction import Prediction
from .._networkx.propagate import PropagationResult
from .._networkx.source import Source, positions_of, read_source
from .._utils.process import thread_safe
from .details import NodeValues, Thumbnails, column_of, read_columns
from .explanation import ComparedColumn, Explanation, Explanations, SideBySide
from .shares import (
    attribute_new_rows,
    attribute_nodes,
    favored,
    guesses_at,
    paths_to_new_row,
    strongest_paths,
)
from .tables import unused_name

_PICTURE_SIDE = 144


@thread_safe
def explain(
    G: object,
    labels: object = None,
    node: Hashable | None = None,
    method: str = "auto",
    *,
    features: object = None,
    class_prior: str | Mapping[Hashable, float] | None = None,
    alpha: float | None = None,
    unlabeled: object = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
    data: object = None,
    images: object = None,
    new: object = None,
) -> Explanation | Explanations:
    """Trace a node's predicted class back to the labelled nodes.

    A class's score is a sum with one term for each of its labels, and a source's share is its
    term's part in all of them. For "gfhf" that is the chance that a random walk from the node
    meets this label first. For "poisson", whose terms can be negative, only labels that pull
    the node towards their own class have a share. Other learners are no such sum, so each class's
    probability is split among its labels in the proportions of "gfhf". For "auto" those are mixed
    with the labels' weights in its learners on the rows. A regressor's sources are found likewise.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity, fitted model or PropagationResult
        A model or a result brings its own labels and settings: call ``explain(model, row)``.
        So does a campaign. If its ``result()`` has another label, the explanation says so.
    labels : PropagationResult, mapping, Series, array or str
        The result of `propagate` on this graph, or the labels, as for it.
    node : hashable
        The node. For a model, a fitted row's position, or its index in a DataFrame.
    method, features, class_prior, alpha, unlabeled
        As for `propagate`.
    direction, weight
        As for `propagate`.
    data : DataFrame, Series, sequence or mapping, optional
        The fitted rows as people know them: a table, or one text a row. The explanation then
        shows the row beside its main sources. A pandas index is matched to the rows' names. The
        texts or pictures that a model was fitted on are shown without it, unless it was pickled.
    images : array, Series, sequence or mapping, optional
        One picture for each fitted row, as for `explore`, to show in a notebook.
    new : array, DataFrame or sparse matrix, optional
        Instead of `node`: rows that were not fitted, as for the model's ``predict``.

    Returns
    -------
    Explanation
        With `new`, a list of one for each row.

    See Also
    --------
    draw_explanation : Draw the result.
    explore : Browse the reasons for all rows.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> mg.explain(nx.path_graph(5), {0: "cat", 4: "dog"}, 1, method="gfhf")
    Node 1 is 'cat' (confidence 0.75, gfhf)
      source  class  share  strongest path
      0       'cat'  75.0%  0 > 1
      4       'dog'  25.0%  4 > 3 > 2 > 1
    - By class: 'cat' 75.0%, 'dog' 25.0%.
    >>> texts = ["purrs", "naps a lot", "has four legs", "fetches", "barks"]
    >>> mg.explain(nx.path_graph(5), {0: "cat", 4: "dog"}, 1, method="gfhf", data=texts)
    Row 1 is 'cat' (confidence 0.75, gfhf), ahead of 'dog' (0.25)
      row  class  share  text
      1    cat           naps a lot
      0    cat    75%    purrs
      4    dog    25%    barks
    """
    source = read_source(G, direction, weight).named_by(labels)
    is_result = isinstance(labels, PropagationResult)
    if isinstance(labels, PropagationResult):
        source = replace(source, prediction=labels._prediction_on(source))
        labels = None
        if source.prediction is None:
            raise ValueError(
                "This result cannot be made again from the graph and its labels alone. Pass the "
                "labels instead, with the method and the options that made it."
            )
    if node is None and new is None and source.prediction is not None:
        node = labels  # The call was explain(model, row).
        labels = None
    if (node is None) == (new is None) or (labels is None and source.prediction is None):
        raise TypeError(
            "Call explain(model, row), explain(model, new=rows), or for a graph "
            "explain(G, labels, node). A campaign must have predictions first."
        )

    # Bad input is refused here, before the work of predicting.
    if new is None:
        (position,) = positions_of([node], source.graph.nodes)
    else:
        rows = _read_new_rows(G, source, new)
    columns = {} if data is None else read_columns(data, source.graph.nodes)
    prediction = source.predict(
        labels, unlabeled, method, features=features, class_prior=class_prior, alpha=alpha
    )

    fitted = _Contents.of(source, images)
    if new is None:
        why = _explain_node(prediction, position)
        is_own_fit = prediction is source.prediction and not is_result
        is_campaign = hasattr(G, "guarantee")
        if is_own_fit and is_campaign:
            (result_label,) = source.columns["prediction"][[position]].tolist()
            if result_label != why.label:
                why = replace(why, result_label=result_label)
        elif is_own_fit:
            source.warn_if_changed(np.array([position]))
        cells = {name: column.take([position])[0] for name, column in columns.items()}
        return _side_by_side([why], [cells], [position], fitted, fitted, source, columns)[0]

    whys = _explain_new_rows(prediction, rows)
    new_cells = _cells_of_new_rows(new, len(whys), list(columns))
    asked = _Contents.of(rows)
    whys = _side_by_side(whys, new_cells, range(len(whys)), asked, fitted, source, columns)
    return Explanations(whys)


def _explain_node(prediction: Prediction, position: int) -> Explanation:
    nodes = prediction.graph.nodes
    found = attribute_nodes(prediction, np.array([position]))
    leader = prediction.follows.get(position, position)
    sources = _sources(prediction, found.shares[0])
    paths = strongest_paths(prediction.graph.inflow, leader, sources, prediction.labels.labeled)
    guesses = {
        name: prediction.labels.decode(codes).tolist()[0]
        for name, codes in guesses_at(prediction, np.array([position])).items()
    }
    why = _explanation(prediction, found, 0, paths, bool(prediction.answered[position]))
    return replace(
        why,
        node=nodes[position],
        reached=bool(prediction.reached[position]),
        follows=None if leader == position else nodes[leader],
        guesses=guesses or None,
    )


def _explain_new_rows(prediction: Prediction, rows: Rows) -> list[Explanation]:
    new = prediction.attach(rows)
    found = attribute_new_rows(prediction, new)
    labeled = prediction.labels.labeled
    whys = []
    for row, name in enumerate(rows.nodes):
        edges = new.edges[[row]]
        sources = _sources(prediction, found.shares[row])
        paths = paths_to_new_row(prediction.graph.adjacency, edges, sources, labeled)
        why = _explanation(prediction, found, row, paths, is_answered=True)
        reached = bool(prediction.reached[edges.indices].any())
        whys.append(replace(why, node=name, reached=reached, is_new=True))
    return whys


def _sources(prediction: Prediction, shares: np.ndarray) -> list[int]:
    """The positions of the labelled nodes that have a share, largest first."""
    labeled = np.flatnonzero(prediction.labels.labeled)
    return labeled[_largest_first(shares)].tolist()


def _explanation(
    prediction: Prediction, found: Attribution, row: int, paths: list[list[int]], is_answered: bool
) -> Explanation:
    """One row's answer and its sources. The caller adds which row that is."""
    nodes = prediction.graph.nodes
    values = found.values[row]
    sources = _sources(prediction, found.shares[row])
    shares = found.shares[row, _largest_first(found.shares[row])]
    names = [nodes[source] for source in sources]
    given = prediction.labels.subset(np.array(sources, int))
    has_classes = isinstance(given, Labels)
    source_labels = given.classes[given.codes] if has_classes else given.values[:, 0]
    why = Explanation(
        node=None,
        label=float(values[0]),
        confidence=np.nan,
        reached=True,
        sources=dict(zip(names, shares.tolist(), strict=True)),
        source_labels=dict(zip(names, source_labels.tolist(), strict=True)),
        classes=[],
        class_shares={},
        paths={nodes[path[0]]: [nodes[step] for step in path] for path in paths},
        follows=None,
        method=prediction.choices.get("method", type(prediction.learner).__name__),
    )
    if not has_classes:
        return why

    classes = given.classes.tolist()
    best, *others = _largest_first(values)
    totals = np.bincount(given.codes, shares)
    evidence = {}
    for name, (scores, weight) in found.evidence.items():
        code = favored(scores[[row]])[0]
        evidence[name] = classes[code] if code >= 0 else None, float(weight)
    why = replace(
        why,
        label=classes[best] if is_answered else None,
        confidence=float(values[best]),
        classes=classes,
        class_shares={classes[code]: float(totals[code]) for code in _largest_first(totals)},
        evidence=evidence or None,
    )
    if not (is_answered and others):
        return why
    return replace(why, runner_up=classes[others[0]], runner_up_confidence=float(values[others[0]]))


def _largest_first(shares: np.ndarray) -> list[int]:
    """The positions of those above 0."""
    return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)].tolist()


def _read_new_rows(model: object, source: Source, new: Any) -> Rows:
    """The rows as the model or its Pipeline reads them, named by index or else by position."""
    affinity = source.graph.affinity
    if source.G is not None or (source.prediction is None and affinity is None):
        raise ValueError(
            "new= needs a fitted model or affinity, since a graph alone cannot join new rows. "
            "Add the node to the graph instead."
        )
    names = new.index.tolist() if hasattr(new, "iloc") else None
    while isinstance(model, Pipeline | FrozenEstimator):
        if isinstance(model, FrozenEstimator):
            model = model.estimator
            continue
        if len(model) > 1:
            new = model[:-1].transform(new)
        model = model[-1]
    reader = model if hasattr(model, "n_features_in_") else affinity
    read = read_distances if is_precomputed(getattr(affinity, "metric", None)) else read_rows
    rows = read(new, reader, reset=False)
    return replace(rows, nodes=names or range(rows.values.shape[0]))


def _cells_of_new_rows(new: Any, n_rows: int, names: list[str]) -> list[dict[str, object]]:
    """Each new row's values in those columns of the user's data that it has."""
    if len(names) == 1 and len(getattr(new, "shape", [0])) == 1:
        # A Pipeline for text takes one string a row.
        return [{names[0]: text} if isinstance(text, str) else {} for text in new]
    if is_frame(new):
        new = new.reset_index(drop=True)
    has_columns = is_table(new) or (isinstance(new, np.ndarray) and new.ndim == 2)
    columns = read_columns(new, range(n_rows)) if has_columns else {}
    shared = [name for name in names if name in columns]
    return [{name: columns[name].take([row])[0] for name in shared} for row in range(n_rows)]


class _Contents(NamedTuple):
    """Some rows' own texts and the file names of their pictures, as `columns`; and the pictures."""

    columns: dict[str, np.ndarray]
    pictures: Thumbnails | None

    @classmethod
    def of(cls, rows: Source | Rows, images: object = None) -> "_Contents":
        """The user's `images` stand in for those of a fitted model."""
        columns = {}
        if rows.texts is not None:
            columns["text"] = rows.texts
        if rows.images is not None:
            names = (str(cell) if isinstance(cell, str | PathLike) else "" for cell in rows.images)
            columns["picture"] = np.fromiter(names, object)
        if images is not None and isinstance(rows, Source):
            # Pictures are shown in the column of their names, which these lack.
            columns["picture"] = np.full(len(rows.graph.nodes), "", object)
        return cls(columns, Thumbnails.of(rows, images))


def _side_by_side(
    whys: list[Explanation],
    cells: list[dict[str, object]],
    positions: Sequence[int],
    asked: _Contents,
    fitted: _Contents,
    source: Source,
    data: dict[str, NodeValues],
) -> list[Explanation]:
    """Add to each explanation its row beside the main sources, if anything is known of them.

    The rows have these `cells`, and these `positions` in `asked`. `data` is of the fitted rows.
    """
    kinds = getattr(source.graph.affinity, "choices_", {}).get("columns", {})
    identifiers = {str(name) for name, kind in kinds.items() if kind == "identifier"}
    for kind, contents in fitted.columns.items():
        name = column_of(contents, data) or unused_name(kind, data)
        data = {name: NodeValues(contents, np.arange(len(contents)))} | data
        identifiers.add(name)
        if kind in asked.columns:
            for own, position in zip(cells, positions, strict=True):
                own[name] = asked.columns[kind][position]
    if not data:
        return whys

    columns = {
        name: ComparedColumn(values, is_only=len(data) == 1, is_identifier=name in identifiers)
        for name, values in data.items()
    }
    position_of = {node: position for position, node in enumerate(source.graph.nodes)}
    completed = []
    for why, own, position in zip(whys, cells, positions, strict=True):
        sources = {node: position_of[node] for node in why._main_sources()}
        shown = SideBySide.of(columns, own, sources)
        if asked.pictures and fitted.pictures:
            pictures = [asked.pictures.uri(position, _PICTURE_SIDE)]
            pictures += [fitted.pictures.uri(at, _PICTURE_SIDE) for at in sources.values()]
            shown = replace(shown, pictures=tuple(pictures))
        completed.append(replace(why, _beside=shown))
    return completed

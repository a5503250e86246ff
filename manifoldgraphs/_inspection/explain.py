"""Why a node got its label."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from .._inputs.features import Rows
from .._inputs.labels import Labels
from .._learners.prediction import Prediction
from .._networkx.propagate import PropagationResult
from .._networkx.source import Source, positions_of, read_source
from .._utils.process import thread_safe
from .beside import Beside, Column
from .details import NodeValues, Thumbnails, column_of, read_columns, unused_name
from .explanation import Explanation, Explanations
from .new_rows import new_values, read_new
from .paths import paths_to_new_row, strongest_paths
from .shares import favored, guesses_at, shares_at, shares_of_new_rows

_PICTURE_SIDE = 144


@thread_safe
def explain(
    G: Any,
    labels: Any = None,
    node: Hashable | None = None,
    method: str = "auto",
    *,
    features: Any = None,
    class_prior: Any = None,
    alpha: float | None = None,
    unlabeled: Any = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
    data: Any = None,
    images: Any = None,
    new: Any = None,
) -> Any:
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
    given_labels = labels
    source = read_source(G, direction, weight).named_by(labels)
    if isinstance(labels, PropagationResult):
        source, labels = replace(source, prediction=labels._prediction_on(source)), None
        if source.prediction is None:
            raise ValueError(
                "This result cannot be made again from the graph and its labels alone. Pass the "
                "labels instead, with the method and the options that made it."
            )
    if node is None and new is None and source.prediction is not None:
        labels, node = None, labels
    if (node is None) == (new is None) or (labels is None and source.prediction is None):
        raise TypeError(
            "Call explain(model, row), explain(model, new=rows), or for a graph "
            "explain(G, labels, node). A campaign must have predictions first."
        )
    rows = None if new is None else read_new(G, source, new)
    (row,) = positions_of([node], source.graph.nodes) if rows is None else [0]
    values = {} if data is None else read_columns(data, source.graph.nodes)
    prediction = source.predict(
        labels, unlabeled, method, features=features, class_prior=class_prior, alpha=alpha
    )
    if rows is None:
        if prediction is source.prediction and not isinstance(given_labels, PropagationResult):
            source.warn_if_changed(np.array([row]))
        own = {name: column.take([row])[0] for name, column in values.items()}
        return _with_data(
            [_explain_row(prediction, row)], [own], values, source, source, [row], images
        )[0]
    owns, whys = new_values(new, len(rows.nodes), list(values)), _explain_new(prediction, rows)
    return Explanations(_with_data(whys, owns, values, source, rows, range(len(whys)), images))


def _with_data(
    whys: list[Explanation],
    owns: list[dict[str, Any]],
    values: dict[str, NodeValues],
    source: Source,
    asked: Source | Rows,
    rows: Sequence[int],
    images: object,
) -> list[Explanation]:
    """Show each of the `rows` that were `asked` about beside its sources, if anything is known."""
    kinds = getattr(source.graph.affinity, "choices_", {}).get("columns", {})
    uncompared = {str(name) for name, kind in kinds.items() if kind == "identifier"}
    fitted_cells = _raw_cells(source)
    if images is not None:  # Pictures are shown in a column of their names, which these lack.
        fitted_cells["picture"] = np.full(len(source.graph.nodes), "", object)
    own_cells = fitted_cells if asked is source else _raw_cells(asked)
    for kind, cells in fitted_cells.items():
        name = column_of(cells, values) or unused_name(kind, values)
        values = {name: NodeValues(cells, np.arange(len(cells)))} | values
        uncompared.add(name)
        if kind in own_cells:
            owns = [own | {name: own_cells[kind][row]} for own, row in zip(owns, rows, strict=True)]
    pictures = Thumbnails.of(source, images)
    own_pictures = pictures if asked is source else Thumbnails.of(asked)
    if not values:
        return whys
    columns = {
        name: Column(column, len(values) == 1, is_identifier=name in uncompared)
        for name, column in values.items()
    }
    position_of = {node: position for position, node in enumerate(source.graph.nodes)}
    found = []
    for why, own, row in zip(whys, owns, rows, strict=True):
        sources = {node: position_of[node] for node in why._main_sources()}
        beside = Beside.of(columns, own, sources)
        if pictures and own_pictures:
            theirs = (pictures.uri(position, _PICTURE_SIDE) for position in sources.values())
            beside = replace(beside, pictures=(own_pictures.uri(row, _PICTURE_SIDE), *theirs))
        found.append(replace(why, _beside=beside))
    return found


def _raw_cells(rows: Source | Rows) -> dict[str, np.ndarray]:
    """The rows' own texts, and the file names of their pictures."""
    found = {} if rows.texts is None else {"text": rows.texts}
    if rows.images is not None:
        names = (str(cell) if isinstance(cell, str | PathLike) else "" for cell in rows.images)
        found["picture"] = np.fromiter(names, object)
    return found


def _explain_row(prediction: Prediction, row: int) -> Explanation:
    nodes, leader = prediction.graph.nodes, prediction.follows.get(row, row)
    values = prediction.values_at(np.array([row]))[0]
    shares = _spread(prediction, shares_at(prediction, np.array([row]))[0])
    sources, labeled = _largest_first(shares), prediction.labels.labeled
    paths = strongest_paths(prediction.graph.inflow, leader, sources, labeled)
    guessed = guesses_at(prediction, np.array([row])).items()
    return Explanation(
        node=nodes[row],
        reached=bool(prediction.reached[row]),
        follows=None if leader == row else nodes[leader],
        evidence=_evidence(prediction, prediction.learner.evidence(prediction, np.array([row])), 0),
        guesses={name: prediction.labels.decode(c).tolist()[0] for name, c in guessed} or None,
        **_answer(prediction, values, bool(prediction.answered[row])),
        **_origins(prediction, shares, paths),
    )


def _explain_new(prediction: Prediction, rows: Rows) -> list[Explanation]:
    graph, found = prediction.graph, []
    values, edges = prediction.learner.predict(prediction, rows), graph.extend(rows)
    heard = prediction.learner.evidence(prediction, rows)
    for row, parts in enumerate(shares_of_new_rows(prediction, rows, edges, values)):
        shares = _spread(prediction, parts)
        sources, own = _largest_first(shares), edges[[row]]
        paths = paths_to_new_row(graph.adjacency, own, sources, prediction.labels.labeled)
        reached = bool(prediction.reached[own.indices].any())
        facts = _answer(prediction, values[row], True) | _origins(prediction, shares, paths)
        facts["evidence"] = _evidence(prediction, heard, row)
        found.append(
            Explanation(node=rows.nodes[row], reached=reached, follows=None, is_new=True, **facts)
        )
    return found


def _answer(prediction: Prediction, values: np.ndarray, answered: bool) -> dict[str, Any]:
    """The fields that say what a row was taken for."""
    if not isinstance(prediction.labels, Labels):
        return {"label": float(values[0]), "confidence": np.nan}
    classes, (best, *others) = prediction.labels.classes.tolist(), _largest_first(values)
    answer = {"label": classes[best] if answered else None, "confidence": float(values[best])}
    if answered and others:
        answer |= {"runner_up": classes[others[0]]}
        answer |= {"runner_up_confidence": float(values[others[0]])}
    return answer


def _origins(prediction: Prediction, shares: np.ndarray, paths: list[list[int]]) -> dict[str, Any]:
    """The fields that say where the answer came from."""
    known, nodes, sources = prediction.labels, prediction.graph.nodes, _largest_first(shares)
    totals: np.ndarray
    if isinstance(known, Labels):
        classes, given = known.classes.tolist(), known.decode(known.codes[sources])
        totals = np.bincount(known.codes[sources], shares[sources])
    else:
        classes, given, totals = [], known.values[sources, 0], np.zeros(0)
    names = [nodes[source] for source in sources]
    return {
        "sources": dict(zip(names, shares[sources].tolist(), strict=True)),
        "source_labels": dict(zip(names, given.tolist(), strict=True)),
        "classes": classes,
        "class_shares": {classes[code]: float(totals[code]) for code in _largest_first(totals)},
        "paths": {nodes[path[0]]: [nodes[step] for step in path] for path in paths},
        "method": prediction.choices.get("method", type(prediction.learner).__name__),
    }


def _spread(prediction: Prediction, shares: np.ndarray) -> np.ndarray:
    """The labels' shares, with zeros for all other nodes."""
    found = np.zeros(len(prediction.labels.labeled))
    found[prediction.labels.labeled] = shares
    return found


def _evidence(prediction: Prediction, heard: dict[str, Any], row: int) -> dict[str, Any] | None:
    """For each member that rests on no label, its favoured class at a row, and its weight."""
    classes = [*prediction.labels.classes.tolist(), None] if heard else []
    return {
        name: (classes[favored(scores[[row]])[0]], float(weight))
        for name, (scores, weight) in heard.items()
    } or None


def _largest_first(shares: np.ndarray) -> list[int]:
    return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)].tolist()

"""Label the cells of an AnnData, which is read and written without importing anndata."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._graph.adaptive import AdaptiveAffinity
from .._graph.metrics import MEASURED
from .._graph.space import METRICS
from .._inputs.labels import encode_labels, warn_if_one_class
from .._inputs.types import Matrix
from .._networkx.source import read_source
from .._utils.blocks import Runner
from .._utils.options import check_choice, check_flag, warn
from .._utils.process import thread_safe

if TYPE_CHECKING:
    from anndata import AnnData

_SCANPY_PCS = 50  # With no more variables than this, scanpy takes X, and not its principal axes.


@thread_safe
def label_anndata(
    adata: "AnnData",
    key: str,
    *,
    unlabeled: object = "auto",
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    method: str = "auto",
    class_prior: str | Mapping[Any, float] | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> "AnnData | None":
    """Give every cell a type, from the few that have one.

    It writes three columns to ``adata.obs``: ``<key>_prediction``, with the categories and colours
    of `key`; ``<key>_confidence``; and ``<key>_novelty``, which is high where a cell is likely to
    be of a type that has no label. ``adata.uns["<key>_prediction"]`` records how.

    By default the graph is built on the representation that ``scanpy.pp.neighbors`` used. If that
    is not recorded, it takes the first there is of ``X_pca``, scanpy's own graph, and ``X``.

    Parameters
    ----------
    adata : anndata.AnnData
        The cells.
    key : str
        The column of ``adata.obs`` that holds the labels, missing where a cell has none.
    unlabeled : object, default="auto"
        A value that also marks an unlabelled cell, such as "Unknown"; see `propagate`.
    use_rep : str, optional
        Build the graph on this entry of ``adata.obsm``, or on "X".
    neighbors_key : str, optional
        Use scanpy's graph of this name, usually "neighbors". With `use_rep` too, the method also
        learns from that representation.
    method, class_prior, n_jobs
        As for `propagate`.
    key_added : str, optional
        What the new columns' names start with, in place of `key`.
    copy : bool, default=False
        Return a labelled copy in memory, and leave `adata` as it is.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for.

    See Also
    --------
    GraphClassifier : The learner behind it.

    Examples
    --------
    >>> import anndata
    >>> import numpy as np
    >>> import manifoldgraphs as mg
    >>> adata = anndata.AnnData(np.array([[0.0], [1], [2], [10], [11], [12]]))
    >>> adata.obs["type"] = ["B", "?", "?", "?", "?", "T"]
    >>> mg.label_anndata(adata, "type", unlabeled="?")
    >>> adata.obs["type_prediction"].tolist()
    ['B', 'B', 'B', 'T', 'T', 'T']
    """
    if not all(hasattr(adata, part) for part in ("obs", "obsm", "obsp", "uns")):
        raise TypeError(f"adata must be an AnnData; got {type(adata).__name__}.")
    check_choice("key", key, adata.obs.columns)
    check_flag("copy", copy)
    given = adata.obs[key].to_numpy(object)  # By position, as cells' names may repeat.
    given = _checked_labels(given, key, unlabeled)

    cells = _read_cells(adata, use_rep, neighbors_key, n_jobs)
    source = read_source(cells.graph, "both")
    prediction = source.predict(
        given, None, method, Runner(n_jobs), features=cells.features, class_prior=class_prior
    )
    n_unanswered = np.count_nonzero(~prediction.answered)
    if n_unanswered:
        warn(
            f"{n_unanswered} of {len(given)} cells get no type, as no path in the graph "
            "joins them to a label. Label one of them, or pass use_rep."
        )
    record: dict[str, object] = {"params": {"key": key, "method": method, **cells.origin}}
    if "expected_accuracy" in prediction.choices:
        record["expected_accuracy"] = prediction.choices["expected_accuracy"]
    columns = prediction.columns()

    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    _write(adata, key, key_added or key, columns, record)
    return adata if copy else None


def _checked_labels(given: np.ndarray, key: str, unlabeled: object) -> np.ndarray:
    """The labels, with None where there is none. Bad ones are refused before a graph is built."""
    cells = range(len(given))
    labels = encode_labels(given, cells, unlabeled=unlabeled)
    warn_if_one_class(labels)
    if labels.labeled.all():
        warn(
            f"Every cell has a label in obs[{key!r}], so there is nothing to predict. If a value "
            "such as 'Unknown' marks the unlabelled cells, pass it as unlabeled."
        )
    elif unlabeled not in ("auto", None):
        unmarked = encode_labels(given, cells, unlabeled=np.nan)
        if len(unmarked.classes) == len(labels.classes):
            warn(f"unlabeled={unlabeled!r} marks no cell of obs[{key!r}]. Check its spelling.")
    return np.where(labels.labeled, given, np.array(None))


class _Cells(NamedTuple):
    """The cells' graph, any rows to learn from beside it, and the keys that they came from."""

    graph: object
    features: object
    origin: dict[str, str]


def _read_cells(
    adata: "AnnData", use_rep: str | None, neighbors_key: str | None, n_jobs: int | None
) -> _Cells:
    if neighbors_key is not None:
        features = None
        origin = {}
        if use_rep is not None:
            features = _representation(adata, use_rep)
            origin["use_rep"] = use_rep
        name = _connectivities_key(adata, neighbors_key)
        return _Cells(adata.obsp[name], features, origin | {"connectivities_key": name})
    if use_rep is not None:
        return _build_graph(adata, use_rep, n_jobs)
    return _as_scanpy_did(adata, n_jobs)


def _as_scanpy_did(adata: "AnnData", n_jobs: int | None) -> _Cells:
    """Follow the settings that ``scanpy.pp.neighbors`` recorded, or else take what there is."""
    settings = adata.uns.get("neighbors", {}).get("params", {})
    use_rep = settings.get("use_rep")
    n_pcs = settings.get("n_pcs")
    metric = settings.get("metric", "euclidean")
    # The rule of scanpy's _choose_representation.
    if use_rep is None and settings and (n_pcs == 0 or 0 < adata.n_vars <= _SCANPY_PCS):
        use_rep = "X"
    if use_rep is None and "X_pca" in adata.obsm:
        use_rep = "X_pca"

    is_usable = use_rep in ("X", *adata.obsm) and metric in (*METRICS, *MEASURED)
    # BBKNN corrects batches in the graph alone, which a new graph would undo.
    if "connectivities" in adata.obsp and ("bbknn" in settings or not is_usable):
        return _Cells(adata.obsp["connectivities"], None, {"connectivities_key": "connectivities"})
    if not is_usable:
        use_rep = "X_pca" if "X_pca" in adata.obsm else "X"
        metric = "euclidean"
    return _build_graph(adata, use_rep, n_jobs, n_pcs, metric)


def _build_graph(
    adata: "AnnData",
    use_rep: str,
    n_jobs: int | None,
    n_pcs: int | None = None,
    metric: str = "euclidean",
) -> _Cells:
    rows = _representation(adata, use_rep)
    if n_pcs and use_rep != "X":
        rows = rows[:, : int(n_pcs)]
    # Principal axes are meant to differ in size, so the columns are not rescaled.
    affinity = AdaptiveAffinity(rescale=False, metric=metric, n_jobs=n_jobs).fit(rows)
    return _Cells(affinity, None, {"use_rep": use_rep})


def _representation(adata: "AnnData", use_rep: str) -> Matrix:
    """X or an entry of ``obsm``, as a matrix in memory."""
    check_choice("use_rep", use_rep, ["X", *adata.obsm])
    rows = adata.X if use_rep == "X" else adata.obsm[use_rep]
    if rows is None:
        raise ValueError("adata has no X. Pass use_rep.")
    if use_rep == "X" and adata.isbacked:
        return rows.to_memory() if hasattr(rows, "to_memory") else rows[:]
    if hasattr(rows, "iloc"):
        return rows.to_numpy()
    return rows


def _connectivities_key(adata: "AnnData", neighbors_key: str) -> str:
    """Where ``obsp`` has the graph of this name."""
    usual = "connectivities" if neighbors_key == "neighbors" else f"{neighbors_key}_connectivities"
    name = adata.uns.get(neighbors_key, {}).get("connectivities_key", usual)
    if name not in adata.obsp:
        raise ValueError(
            f"neighbors_key={neighbors_key!r} names no graph: adata.obsp has no {name!r}, only "
            f"{list(adata.obsp)}. Run scanpy.pp.neighbors first."
        )
    return name


def _write(
    adata: "AnnData",
    key: str,
    prefix: str,
    columns: dict[str, np.ndarray],
    record: dict[str, object],
) -> None:
    import pandas as pd

    given = adata.obs[key]
    name = f"{prefix}_prediction"
    dtype = given.dtype if isinstance(given.dtype, pd.CategoricalDtype) else None
    adata.obs[name] = pd.Categorical(columns["prediction"], dtype=dtype)
    for column in "confidence", "novelty":
        adata.obs[f"{prefix}_{column}"] = columns[column]
    adata.uns[name] = record
    adata.uns.pop(f"{name}_colors", None)  # Those of an earlier call may not fit.
    if dtype is not None and f"{key}_colors" in adata.uns:
        adata.uns[f"{name}_colors"] = np.array(adata.uns[f"{key}_colors"])

"""Where to draw each node."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from .._graph.space import sample_rows, unit_rows
from .._inputs.features import Matrix
from .._networkx.source import Source, read_source
from .._utils.options import check_choice, draw_seed
from .._utils.process import thread_safe
from .edge_layout import edge_layout

_FITTED_ROWS = 5000  # Enough to find the leading axes.
_OWN_AXES = 3  # Data with no more columns can be seen as it is.
_TSNE_AXES = 30  # The usual reduction before t-SNE, for noise and time.


@dataclass(frozen=True)
class Projection:
    """A linear map from features to the axes of a picture. It keeps lengths within its span."""

    origin: np.ndarray
    basis: np.ndarray

    @classmethod
    def fit(cls, points: Matrix, dim: int) -> "Projection":
        """The features themselves if they fit in `dim` axes, and else their principal axes."""
        width = points.shape[1]
        if width <= dim:
            return cls(np.zeros(width), np.eye(width, dim))
        sample = points[sample_rows(points.shape[0], _FITTED_ROWS)].astype(np.float64)
        origin, basis = np.ravel(sample.mean(axis=0)), np.zeros((width, dim))
        n_axes = min(dim, sample.shape[0] - 1)
        if not sparse.issparse(sample):
            sample = sample - origin
        if n_axes and abs(sample[1:] - sample[:-1]).max() > 0:
            pca = PCA(n_axes, random_state=0).fit(sample / abs(sample).max())
            basis[:, :n_axes] = pca.components_.T
        return cls(origin, basis)

    def __call__(self, points: Matrix) -> np.ndarray:
        if sparse.issparse(points):
            return points @ self.basis - self.origin @ self.basis
        return (points - self.origin) @ self.basis


def features_of(source: Source) -> Matrix | None:
    """The nodes' ``x`` as the graph's metric sees them, or None if there are none to use."""
    points = source.points()
    if points is None or not np.isfinite(points.data if sparse.issparse(points) else points).all():
        return None
    return unit_rows(points) if source.attributes.get("metric") == "cosine" else points


def check_dim(dim: Any) -> None:
    """Require 2 or 3."""
    if not isinstance(dim, int | np.integer) or dim not in (2, 3):
        raise ValueError(f"dim must be 2 or 3; got {dim!r}.")


@thread_safe
def layout(
    G: Any,
    *,
    dim: int = 2,
    method: str = "auto",
    random_state: Any = None,
    direction: str | None = None,
    weight: str | None = "weight",
) -> dict[Hashable, np.ndarray]:
    """Place the nodes in the plane or in space, for `draw`, `write_graphml` or NetworkX.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        The graph. It is not changed.
    dim : {2, 3}, default=2
        The number of axes.
    method : {"auto", "pca", "tsne", "edges"}, default="auto"
        "edges" uses only the weights, so it shows what a learner sees: joined nodes lie together,
        and clusters apart. "pca" takes the nodes' ``x``, projected on its principal axes if it
        has more than `dim`. "tsne" is scikit-learn's t-SNE of ``x``, and much slower. "auto" keeps
        the data's own coordinates: a vector ``x`` of up to three numbers, or numbers ``x`` and
        ``y``, as in a file from Gephi or yEd. Otherwise it is "edges".
    random_state : int or RandomState, optional
        Seeds "tsne" and "edges". None is a fixed seed.
    direction, weight
        As for `propagate`.

    Returns
    -------
    dict
        Each node's coordinates.

    See Also
    --------
    draw : It takes the result as ``pos``.

    References
    ----------
    L. van der Maaten and G. Hinton, "Visualizing Data using t-SNE", JMLR 9, 2008.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> G = mg.knn_graph([[0, 0], [1, 0], [3, 1]], n_neighbors=1)
    >>> mg.layout(G)[2]
    array([3., 1.])
    """
    source = read_source(G, direction, weight, several=True)
    points = coordinates(source, dim, method, random_state)
    return dict(zip(source.graph.nodes, points, strict=True))


def coordinates(
    source: Source, dim: int, method: str = "auto", random_state: Any = None
) -> np.ndarray:
    """The `layout` as an array in the order of the nodes."""
    check_dim(dim)
    check_choice("method", method, ("auto", "pca", "tsne", "edges"))
    if not len(source.graph.nodes):
        return np.zeros((0, dim))
    seed = draw_seed(random_state)
    points = None if method == "edges" else features_of(source)
    if points is not None and (method != "auto" or points.shape[1] <= _OWN_AXES):
        if method == "tsne" and len(source.graph.nodes) > dim + 1:
            return _tsne(points, dim, seed)
        return Projection.fit(points, dim)(points)
    if method in ("pca", "tsne"):
        raise ValueError(
            f"method={method!r} needs a vector x of one length on every node. Build the graph "
            'with annotate=True, or use method="edges".'
        )
    stored = _stored_coordinates(source, dim) if method == "auto" and points is None else None
    return edge_layout(source.graph.adjacency, dim, seed) if stored is None else stored


def _tsne(points: Matrix, dim: int, seed: int) -> np.ndarray:
    reduced = Projection.fit(points, _TSNE_AXES)(points)
    reduced = reduced - reduced.mean(axis=0)
    if not reduced.any():
        return reduced[:, :dim]
    model = TSNE(dim, perplexity=min(30, (len(reduced) - 1) / 3), random_state=seed)
    return model.fit_transform(reduced / reduced.std()).astype(np.float64)


def _stored_coordinates(source: Source, dim: int) -> np.ndarray | None:
    depths = (
        [depth or 0 for depth in source.column("z")]
        if dim == 3
        else np.zeros(len(source.graph.nodes))
    )
    try:
        found = np.array([source.column("x"), source.column("y"), depths], dtype=np.float64)
    except (TypeError, ValueError):
        return None
    return found[:dim].T if found.ndim == 2 and np.isfinite(found).all() else None

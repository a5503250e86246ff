"""Where to draw each node."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from .._graph.space import sample_rows, unit_rows
from .._inputs.types import Matrix
from .._networkx.graphml_view import read_positions
from .._networkx.source import Source, read_source
from .._utils.options import check_choice, draw_seed
from .._utils.process import thread_safe
from .edge_layout import edge_layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Positions: TypeAlias = Mapping[Any, ArrayLike] | ArrayLike

_PCA_ROWS = 5000  # A sample of this size is enough to find the leading axes.
_TSNE_AXES = 30  # The usual reduction before t-SNE, which removes noise and saves time.


@thread_safe
def layout(
    G: object,
    *,
    dim: int = 2,
    method: str = "auto",
    random_state: int | np.random.RandomState | None = None,
    direction: str | None = None,
    weight: str | None = "weight",
) -> dict[Hashable, NDArray[np.float64]]:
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
    _check_dim(dim)
    check_choice("method", method, ("auto", "pca", "tsne", "edges"))
    points = _coordinates(source, dim, method, draw_seed(random_state))
    return dict(zip(source.graph.nodes, points, strict=True))


def node_positions(
    source: Source, pos: Positions | None, ax: Axes | None, dim: int | None
) -> NDArray[np.float64]:
    """One row of coordinates for each node: those of `pos`, or else of the default layout."""
    if pos is None or not source.graph.nodes:
        return _coordinates(source, choose_dim(ax, dim), "auto", draw_seed(None))
    points = read_positions(source.graph.nodes, pos)
    choose_dim(ax, dim, pos_dim=points.shape[1])
    return points


def choose_dim(ax: Axes | None, dim: int | None, pos_dim: int | None = None) -> int:
    """The picture's dimension, on which the axes, `dim` and the positions must agree."""
    asked = {}
    if ax is not None:
        asked["ax"] = 3 if ax.name == "3d" else 2
    if dim is not None:
        _check_dim(dim)
        asked["dim"] = dim
    if pos_dim is not None:
        asked["pos"] = pos_dim
    if len(set(asked.values())) > 1:
        clash = " and ".join(f"{name} is {value}-D" for name, value in asked.items())
        raise ValueError(f'{clash}. Axes are 3-D if they were made with projection="3d".')
    return max(asked.values(), default=2)


def _check_dim(dim: object) -> None:
    if not isinstance(dim, int | np.integer) or dim not in (2, 3):
        raise ValueError(f"dim must be 2 or 3; got {dim!r}.")


def _coordinates(source: Source, dim: int, method: str, seed: int) -> NDArray[np.float64]:
    """The `layout` as an array, in the order of the nodes."""
    n_nodes = len(source.graph.nodes)
    if n_nodes == 0:
        return np.zeros((0, dim))

    if method in ("pca", "tsne"):
        features = node_features(source)
        if features is None:
            raise ValueError(
                f"method={method!r} needs a vector x of one length on every node. Build the graph "
                'with annotate=True, or use method="edges".'
            )
        # So few nodes fit in the picture with their true distances, and t-SNE needs more.
        if method == "pca" or n_nodes <= dim + 1:
            return Projection.fit(features, dim).transform(features)
        return _tsne(features, dim, seed)

    if method == "auto":
        points = _own_coordinates(source, dim)
        if points is not None:
            return points
    return edge_layout(source.graph.adjacency, dim, seed)


def _own_coordinates(source: Source, dim: int) -> NDArray[np.float64] | None:
    """The data as it is, if it has at most three columns or the nodes have ``x`` and ``y``."""
    features = node_features(source)
    if features is not None:
        if features.shape[1] > 3:
            return None
        return Projection.fit(features, dim).transform(features)

    axes = [source.column("x"), source.column("y")]
    if dim == 3:
        axes.append([0 if depth is None else depth for depth in source.column("z")])
    try:
        points = np.array(axes, dtype=np.float64).T
    except (TypeError, ValueError):
        return None
    if points.ndim != 2 or not np.isfinite(points).all():
        return None
    return points


def _tsne(features: Matrix, dim: int, seed: int) -> NDArray[np.float64]:
    reduced = Projection.fit(features, _TSNE_AXES).transform(features)
    reduced = reduced - reduced.mean(axis=0)
    if not reduced.any():
        return reduced[:, :dim]
    perplexity = min(30, (len(reduced) - 1) / 3)
    model = TSNE(dim, perplexity=perplexity, random_state=seed)
    return model.fit_transform(reduced / reduced.std()).astype(np.float64)


def node_features(source: Source) -> Matrix | None:
    """The nodes' ``x`` as the graph's metric sees them, or None if there are none to use."""
    features = source.points()
    if features is None:
        return None
    values = features.data if sparse.issparse(features) else features
    if not np.isfinite(values).all():
        return None
    if source.attributes.get("metric") == "cosine":
        return unit_rows(features)
    return features


class Projection(NamedTuple):
    """A linear map from features to the axes of a picture. It keeps lengths within its span.

    A point goes through `transform`. A direction, such as a tangent, is multiplied by `basis`.
    """

    origin: NDArray[np.float64]
    basis: NDArray[np.float64]

    @classmethod
    def fit(cls, features: Matrix, dim: int) -> Projection:
        """The features' own axes if there are at most `dim`, and else their principal axes."""
        n_rows, n_columns = features.shape
        if n_columns <= dim:
            return cls(np.zeros(n_columns), np.eye(n_columns, dim))

        sample = features[sample_rows(n_rows, _PCA_ROWS)].astype(np.float64)
        origin = np.ravel(sample.mean(axis=0))
        if not sparse.issparse(sample):
            sample = sample - origin

        # Too few rows, or equal ones, leave some of the picture's axes at zero.
        basis = np.zeros((n_columns, dim))
        n_axes = min(dim, sample.shape[0] - 1)
        if n_axes > 0 and abs(sample[1:] - sample[:-1]).max() > 0:
            pca = PCA(n_axes, random_state=0).fit(sample / abs(sample).max())
            basis[:, :n_axes] = pca.components_.T
        return cls(origin, basis)

    def transform(self, features: Matrix) -> NDArray[np.float64]:
        """Where some rows lie in the picture."""
        if sparse.issparse(features):
            return features @ self.basis - self.origin @ self.basis
        return (features - self.origin) @ self.basis

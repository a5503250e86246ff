"""Which rows share a manifold, and a Gaussian process that learns along each one."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy import linalg, sparse
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..._graph.axes import principal_basis
from ..._graph.fitted import FittedGraph
from ..._graph.gaussians import moments
from ..._graph.mixture import Mixture, coarsening_mixtures
from ..._graph.space import sample_rows, without_outliers
from ..._inputs.features import Matrix, is_dask
from ..._utils.blocks import one_blas_thread, row_blocks
from ..systems import components_of
from .spectral import unit_embedding

_MOST_POINTS = 6000  # To fit patches to.
_STARTS = 4  # Each errs at other crossings, so that the mean does not.
_FINER, _COARSER = 5, 2  # The mixtures kept on either side of the likeliest.
_DIFFUSION = 1e3  # The square of the number of patches over which a likeness fades.
_ANCHORS = 400  # The rows that are clustered into decision sets.
_MOST_SETS = 16

_MOST_LABELS = 400  # Each mixture costs a solve that is cubic in them.
_GAMMAS = (0, 0.03, 0.3, 3, 30)  # From a constant on each manifold to a local fit.
_NOISES = (1e-6, 1e-4, 1e-2, 0.3)
_CLEAR_EVIDENCE = 2  # In log likelihood, before a few labels may choose a more flexible fit.
_TIE = 0.3  # In log likelihood. A few labels often fit both ways, and then the manifolds win.
_LABELS_WORTH = 3  # In weighing mixtures. Trusting all labels would leave only one.


@dataclass(frozen=True, eq=False)
class Atlas:
    """Several tilings of a graph's points by patches, and how alike each one's patches are."""

    graph: FittedGraph
    basis: np.ndarray
    mixtures: list[Mixture]
    likenesses: list[np.ndarray]

    @cached_property
    def points(self) -> np.ndarray:
        """The graph's rows, in the patches' coordinates."""
        assert self.graph.index is not None
        return (self.graph.index.points @ self.basis)[self.graph.copies]

    @cached_property
    def shares(self) -> list[sparse.csr_array]:
        """For each mixture, its patches' shares in the graph's rows."""
        return [mixture.shares(self.points) for mixture in self.mixtures]

    def locate(self, rows: Matrix) -> tuple[np.ndarray, list[sparse.csr_array]]:
        """The `points` and `shares` of new rows."""
        assert self.graph.index is not None
        points = self.graph.index.transform(rows) @ self.basis
        return points, [mixture.shares(points) for mixture in self.mixtures]

    def towards(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each mixture, the likeness of each patch to some rows."""
        return [(s[rows] @ like).T for s, like in zip(self.shares, self.likenesses, strict=True)]

    @cached_property
    def decision_sets(self) -> np.ndarray:
        """Each row's set, numbered from the largest. No label has a part in them."""
        anchors = sample_rows(len(self.points), _ANCHORS)
        pairs = list(zip(self.shares, self.towards(anchors), strict=True))
        alike = np.sum([shares[anchors] @ towards for shares, towards in pairs], axis=0)
        scales = alike.sum(axis=1) ** -0.5
        with one_blas_thread():
            values, vectors = np.linalg.eigh(scales[:, None] * alike * scales)
        # Spectral clustering, into as many sets as come before the widest gap in the spectrum.
        count = 2 + int(np.diff(np.sqrt(abs(values[-_MOST_SETS - 1 : -1])))[::-1].argmax())
        found = fcluster(ward(unit_embedding(vectors[:, -count:])), count, "maxclust")
        sizes = np.bincount(found)
        order = np.argsort(-sizes, kind="stable")[: found.max()]
        means = (found[:, None] == order) / sizes[order]
        return np.argmax(sum(shares @ (towards @ means) for shares, towards in pairs), axis=1)


def find_atlas(graph: FittedGraph) -> Atlas | None:
    """The atlas of a graph's rows, if they seem to lie on manifolds that meet."""
    index, basis = graph.index, crossing_basis(graph)
    if index is None or basis is None:
        return None
    sample = without_outliers(index.points[sample_rows(len(index), _MOST_POINTS)] @ basis)
    spread = np.sqrt(sample.var(axis=0).sum())
    starts = index.runner.map(
        lambda seed: list(coarsening_mixtures(sample / spread, seed)), range(_STARTS)
    )
    best = int(np.mean([[score for _, score in start] for start in starts], axis=0).argmax())
    levels = slice(max(best - _FINER, 0), best + _COARSER + 1)
    mixtures = [mixture for start in starts for mixture, _ in start[levels]]
    return Atlas(graph, basis / spread, mixtures, index.runner.map(_likeness, mixtures))


def _likeness(mixture: Mixture) -> np.ndarray:
    """The correlations of a function that is smooth on the patches' graph."""
    weights = mixture.weights()
    laplacian = np.diag(weights.sum(axis=1)) - weights
    covariances = np.linalg.inv(np.eye(len(weights)) + _DIFFUSION * laplacian)
    deviations = np.sqrt(covariances.diagonal())
    return covariances / deviations / deviations[:, None]


def _solve(kernel: np.ndarray, noise: float, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Ordinary kriging: the maps from targets to coefficients and mean, and the log evidence."""
    factor = linalg.cho_factor(kernel + noise * np.eye(len(kernel)))
    inverse = linalg.cho_solve(factor, np.eye(len(kernel)))
    sums = inverse.sum(axis=1)
    inverse -= np.outer(sums, sums / sums.sum())
    misfit = max((targets * (inverse @ targets)).sum(), 1e-100)
    evidence = -(len(kernel) - 1) * np.log(misfit) - np.log(sums.sum())
    return inverse, sums / sums.sum(), evidence / 2 - np.log(factor[0].diagonal()).sum()


@dataclass(frozen=True, eq=False)
class AtlasProcess:
    """The mean of one Gaussian process a mixture, whose kernel is likeness times nearness."""

    atlas: Atlas
    rows: np.ndarray
    """The labelled rows that it learns from."""
    targets: np.ndarray
    gamma: float
    noise: float
    follows_manifolds: bool = False
    """Whether the targets are about constant on each manifold, and distance does no better."""

    @classmethod
    def fit(cls, atlas: Atlas, rows: np.ndarray, targets: np.ndarray) -> "AtlasProcess":
        """Choose the kernel's width and the noise by the likelihood of the targets."""
        kept = sample_rows(len(rows), _MOST_LABELS)
        plain = cls(atlas, rows[kept], targets[kept], 0, 0)
        mean = np.mean(plain._kernels(), axis=0)
        squares = cdist(atlas.points[plain.rows], atlas.points[plain.rows], "sqeuclidean")

        def best(alike: np.ndarray | float) -> tuple[float, float, float]:
            return max(
                (
                    _solve(alike * np.exp(-gamma * squares), noise, plain.targets)[2]
                    - _CLEAR_EVIDENCE * (gamma > 0 and alike is mean),
                    gamma,
                    noise,
                )
                for gamma, noise in product(_GAMMAS, _NOISES)
            )

        with one_blas_thread():
            (evidence, gamma, noise), rival = best(mean), best(1.0)[0]
        follows = bool(evidence > rival - _TIE and gamma <= _GAMMAS[1])
        return replace(plain, gamma=gamma, noise=noise, follows_manifolds=follows)

    def predict(
        self, points: np.ndarray, shares: list[sparse.csr_array], targets: np.ndarray | None = None
    ) -> np.ndarray:
        """At some located rows. It is linear in the `targets`, which may be replaced."""
        targets = self.targets if targets is None else targets
        solutions = self._solutions()
        trust = self._trust(np.array([evidence for *_, evidence in solutions]))
        terms = [
            (share, towards, weight * inverse @ targets, weight * mean @ targets)
            for share, towards, (inverse, mean, _), weight in zip(
                shares, self.atlas.towards(self.rows), solutions, trust, strict=True
            )
        ]

        def answer(block: slice) -> np.ndarray:
            near = self._nearness(points[block])
            return np.sum([(s[block] @ to * near) @ c + mean for s, to, c, mean in terms], axis=0)

        return np.vstack([answer(block) for block in row_blocks(len(points), len(self.rows))])

    def held_out(self, fitted: np.ndarray) -> np.ndarray:
        """The predictions at the graph's rows, with each label hidden from its own row."""
        answers, evidences, count = [], [], len(self.rows)
        if count < 2:
            return np.full(fitted.shape, 1 / fitted.shape[1])
        for inverse, _, evidence in self._solutions():
            coefficients, diagonal = inverse @ self.targets, inverse.diagonal()
            answers.append(self.targets - coefficients / diagonal[:, None])
            misfit = max((coefficients * self.targets).sum(), 1e-100)
            rest = np.maximum(misfit - (coefficients**2).sum(axis=1) / diagonal, 1e-9 * misfit)
            change = (count - 1) * np.log(misfit) - (count - 2) * np.log(rest) - np.log(diagonal)
            evidences.append(evidence + change / 2)
        fitted = fitted.copy()
        fitted[self.rows] = np.einsum("ml,mlc->lc", self._trust(np.array(evidences)), answers)
        return fitted

    def _trust(self, evidences: np.ndarray) -> np.ndarray:
        return softmax(evidences * min(_LABELS_WORTH / len(self.rows), 1), axis=0)

    def _nearness(self, points: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * cdist(points, self.atlas.points[self.rows], "sqeuclidean"))

    def _kernels(self) -> list[np.ndarray]:
        """A row at a crossing is on one manifold or the other, so it is wholly like itself."""
        pairs = zip(self.atlas.shares, self.atlas.towards(self.rows), strict=True)
        eye = np.eye(len(self.rows))
        return [np.maximum(shares[self.rows] @ towards, eye) for shares, towards in pairs]

    def _solutions(self) -> list[tuple[np.ndarray, ...]]:
        near = self._nearness(self.atlas.points[self.rows])
        with one_blas_thread():
            return [_solve(kernel * near, self.noise, self.targets) for kernel in self._kernels()]


_FEWEST_POINTS = 200
_FEWEST_VALUES = 20  # In a column that is a coordinate, and no category or rating.
_MOST_COORDINATES = 8
_LEAST_KEPT = 0.75  # Of the variance, by those coordinates.

_LOCAL = 25  # The rows in a neighbourhood.
_SAMPLES = (2000, 800, 400, 200, 16_000)  # Sparse ones see past noise, and a dense one sees detail.
_FEW_PROBES, _PROBES = 64, 1000  # To find flat places, which are many; and crossings, few.
_FLAT = 0.1  # The most variance across a manifold, as a share of that along it.
_FLAT_SHARE = 0.2  # The other rows may fill a solid.
_MOST_AXES = 4
_THICKER = 5  # Times the variance across the flat places. Noise alone gives about 3.
_FEWEST_THICK = 3
_BENT = 0.2  # Of the variance along a manifold: what its curvature may add across it.
_TWO_LEVELS = 0.81  # The most variance that a step explains is 0.75 if even, and 0.64 if normal.


def crossing_basis(graph: FittedGraph) -> np.ndarray | None:
    """A few principal axes of the graph's points, if manifolds seem to meet in them."""
    index, rows = graph.index, graph.rows
    if index is None or rows is None or is_dask(rows) or not index.has_coordinates:
        return None
    if len(index) < _FEWEST_POINTS or sparse.issparse(index.points):
        return None
    with one_blas_thread():
        sample = without_outliers(index.points[sample_rows(len(index), _SAMPLES[1])])
        basis = principal_basis(sample, _MOST_COORDINATES)
        basis = np.eye(sample.shape[1]) if basis is None else basis
        kept = (sample @ basis).var(axis=0).sum() / sample.var(axis=0).sum()
        if kept < _LEAST_KEPT or _mostly_categories(rows):
            return None
        chosen = sample_rows(len(index), max(_SAMPLES))
        points = index.points[chosen] @ basis
        meet = _thickens(points, graph.derived(components_of)[index.first[chosen]])
        return basis if meet or (basis.shape[1] <= 3 and _density_jumps(points)) else None


def _mostly_categories(rows: Matrix) -> bool:
    """Such rows lie on many parallel flats, which no manifold crosses."""
    few = rows[sample_rows(rows.shape[0], _FEWEST_POINTS)]
    ordered = np.sort(few.toarray() if sparse.issparse(few) else few, axis=0)
    steps = (ordered[1:] != ordered[:-1]).sum(axis=0)
    return not steps.any() or bool(np.median(steps[steps > 0]) < _FEWEST_VALUES)


def _thickens(points: np.ndarray, components: np.ndarray) -> bool:
    """Whether many neighbourhoods are flat, and some within one component are much thicker."""
    for size in dict.fromkeys(min(size, len(points)) for size in _SAMPLES):
        chosen = sample_rows(len(points), size)
        tree = KDTree(points[chosen], balanced_tree=False)
        variances = _neighborhoods(tree, _FEW_PROBES)[1]
        for axes in range(1, min(points.shape[1], _MOST_AXES + 1)):
            along, across = variances[:, axes - 1], variances[:, axes]
            flat = (across < _FLAT * along) & (along > _FLAT * variances[:, 0])
            if flat.mean() >= _FLAT_SHARE:
                neighbors, probed = _neighborhoods(tree, _PROBES)
                joined = np.ptp(components[chosen[neighbors]], axis=1) == 0
                noise = _THICKER * np.quantile(across[flat], 0.4)
                thick = probed[:, axes] > np.maximum(noise, _BENT * probed[:, axes - 1])
                if (thick & joined).sum() >= _FEWEST_THICK:
                    return True
                if noise < _FLAT * np.median(along[flat]):  # Too little to hide a crossing.
                    return False
                break
    return False


def _neighborhoods(tree: KDTree, n_probes: int) -> tuple[np.ndarray, np.ndarray]:
    """Some points' neighbours, and the variances along their principal axes, largest first."""
    neighbors = tree.query(tree.data[sample_rows(tree.n, n_probes)], _LOCAL)[1]
    return neighbors, np.linalg.eigvalsh(moments(tree.data[neighbors])[1])[:, ::-1]


def _density_jumps(points: np.ndarray) -> bool:
    """Whether the neighbourhoods' radii fall into two groups, far apart."""
    points = points[sample_rows(len(points), _SAMPLES[0])]
    radii = KDTree(points).query(points[sample_rows(len(points), _PROBES // 2)], [_LOCAL])[0]
    logs = np.sort(np.log(radii[:, 0] + 1e-100))
    below = np.arange(1, len(logs))
    explained = np.cumsum(logs - logs.mean())[:-1] ** 2 / (below * below[::-1])
    return bool(explained.max() > _TWO_LEVELS * logs.var() > 0.05)

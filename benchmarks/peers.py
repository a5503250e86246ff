"""The peers, each with 10 neighbours, behind one call."""

import warnings

import graphlearning as gl
import numpy as np
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.semi_supervised import LabelSpreading

NAMES = ("1-NN", "LabelSpreading", "Laplace", "WNLL", "Poisson", "Poisson MBO")


class Peers:
    """The peers on one X. Their graphs are built once, and serve every draw."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = np.asarray(X, dtype=np.float64)
        self.weights = gl.weightmatrix.knn(self.X, 10)
        self.connectivity = kneighbors_graph(self.X, 10, include_self=True)

    def predict(self, name: str, given: np.ndarray) -> np.ndarray:
        """One peer's class for every row. `given` holds -1 at unlabelled rows."""
        rows = np.flatnonzero(given >= 0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if name == "1-NN":
                return KNeighborsClassifier(1).fit(self.X[rows], given[rows]).predict(self.X)
            if name == "LabelSpreading":
                # The kernel is the graph that kernel="knn" would build at every fit.
                model = LabelSpreading(kernel=lambda *_: self.connectivity.copy(), alpha=0.9)
                return model.fit(self.X, given).transduction_
            return self._graph_learner(name, given.max() + 1).fit_predict(rows, given[rows])

    def _graph_learner(self, name: str, n_classes: int) -> gl.ssl.ssl:
        if name == "Laplace":
            return gl.ssl.laplace(self.weights)
        if name == "WNLL":
            return gl.ssl.laplace(self.weights, reweighting="wnll")
        # Poisson's default solver diverges on a graph of several components.
        if name == "Poisson":
            return gl.ssl.poisson(self.weights, solver="gradient_descent")
        uniform = np.full(n_classes, 1 / n_classes)
        return gl.ssl.poisson_mbo(self.weights, uniform, solver="gradient_descent")

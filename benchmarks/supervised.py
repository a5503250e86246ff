"""The supervised peers, which see only the labelled rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize


class TablePeers:
    """scikit-learn's defaults, with numbers standardized and text one-hot encoded."""

    names = ("Logistic", "Forest")

    def __init__(self, X: Any) -> None:
        frame = pd.DataFrame(X)
        numbers = frame.select_dtypes("number")
        parts = [StandardScaler().fit_transform(numbers)] if numbers.shape[1] else []
        parts += [pd.get_dummies(frame[name]) for name in frame if name not in numbers]
        self.X = np.hstack(parts).astype(np.float64)

    def predict(self, name: str, given: np.ndarray) -> np.ndarray:
        """One peer's class for every row. `given` holds -1 at unlabelled rows."""
        forest = RandomForestClassifier(random_state=0)
        model = forest if name == "Forest" else LogisticRegression(max_iter=1000)
        return model.fit(self.X[given >= 0], given[given >= 0]).predict(self.X)


class EmbeddingPeers:
    """Lightly regularized logistic regression, and the nearest class centroid by cosine."""

    names = ("Logistic", "Centroids")

    def __init__(self, X: np.ndarray) -> None:
        self.X = X

    def predict(self, name: str, given: np.ndarray) -> np.ndarray:
        """One peer's class for every row. `given` holds -1 at unlabelled rows."""
        rows, codes = self.X[given >= 0], given[given >= 0]
        if name == "Logistic":
            return LogisticRegression(C=100, max_iter=1000).fit(rows, codes).predict(self.X)
        centroids = normalize(np.eye(codes.max() + 1)[codes].T @ rows)
        return (self.X @ centroids.T).argmax(axis=1)

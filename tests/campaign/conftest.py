from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from manifoldgraphs._campaign import planning
from manifoldgraphs._learners.learner import Learner
from manifoldgraphs._learners.novelty import Novelty
from manifoldgraphs._learners.prediction import Prediction


@pytest.fixture
def blobs():
    return make_blobs(120, n_features=5, centers=3, cluster_std=0.5, random_state=3)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stubborn(Learner):
    """Says the same whatever it is told, and is surest of the first rows."""

    says: np.ndarray
    novelty: Novelty
    sureness: float = 1.0

    def fit(self, graph, labels):
        n, known = len(graph.nodes), labels.labeled
        values = 1.0 * (self.says[:n, None] == labels.classes)
        values *= self.sureness * np.linspace(0.9999, 0.999, n)[:, None]
        held_out = values[known]
        values[known] = labels.as_matrix()[known]
        everywhere = np.ones(n, bool)
        return Prediction(
            graph,
            labels,
            self,
            values,
            everywhere,
            everywhere,
            {},
            known_novelty=self.novelty if len(self.novelty.values) == n else None,
            known_held_out=held_out,
        )


@pytest.fixture
def stubborn(monkeypatch):
    """Makes campaigns whose learner is sure of what it `says`. They are quick to run."""
    models = {}
    monkeypatch.setattr(planning, "choose_rows", lambda *_: np.empty(0, int))

    def make(says, labels, sureness=1.0, n_rows=None, **options):
        """With `n_rows`, it begins on so many rows of one column, and more can be added."""
        key = len(says), n_rows
        if key not in models:
            model = mg.GraphClassifier(
                mg.KNNAffinity(2) if n_rows else "precomputed", method="gfhf"
            )
            data = np.arange(n_rows)[:, None] if n_rows else nx.path_graph(len(says))
            models[key] = model.fit(data, {0: 0, 1: 1})
        model = models[key]
        campaign = mg.Campaign(model, labels, **{"recheck": False} | options)
        novelty = model._prediction.novelty_model
        campaign._engine.dataset.learner = Stubborn(says=says, novelty=novelty, sureness=sureness)
        return campaign

    return make


@pytest.fixture
def finish():
    def run(campaign, y, n=20):
        """Answer until nothing is asked, and return the rows in the order of asking."""
        asked = []
        while rows := campaign.ask(n):
            campaign.label({row: y[row] for row in rows})
            asked += rows
        return asked

    return run

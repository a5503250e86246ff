"""One graph, built once, serves every estimator and every question."""

import networkx as nx
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import manifoldgraphs as mg

ROWS, TRUTH = make_blobs(120, centers=[[0, 0, 0], [5, 0, 0], [0, 5, 0]], random_state=0)
X = pd.DataFrame(ROWS, [f"r{i}" for i in range(120)], list("abc"))
Y = dict(zip(X.index[:24], TRUTH[:24].tolist(), strict=True))
OTHER = dict(zip(X.index[50:80], TRUTH[50:80].tolist(), strict=True))
ESTIMATORS = [
    mg.GraphClassifier,
    mg.GraphRegressor,
    mg.LaplacianRLSClassifier,
    mg.LaplacianRLSRegressor,
    mg.MultiManifoldClassifier,
    mg.MultiManifoldRegressor,
]


class Plain:
    """The documented contract, and nothing else."""

    def fit(self, X):
        self.inner = mg.KNNAffinity(10).fit(X)
        self.adjacency_ = self.inner.adjacency_.toarray()

    def extend(self, X):
        return self.inner.extend(X).toarray()


def refuse(*_, **__):
    raise AssertionError("This must not be called.")


def forbid_building_graphs(monkeypatch):
    for name in mg.__all__:
        if name.endswith("Affinity"):
            monkeypatch.setattr(getattr(mg, name), "fit", refuse)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_refit_equals_fit_and_builds_nothing(kind, monkeypatch):
    model, fresh = kind().fit(X, Y), kind().fit(X, OTHER)
    forbid_building_graphs(monkeypatch)
    assert model.refit(OTHER) is model
    pd.testing.assert_frame_equal(model.to_frame(), fresh.to_frame(), check_exact=True)
    assert_array_equal(model.predict(X + 0.1), fresh.predict(X + 0.1))
    frame = model.to_frame()
    assert frame.index.equals(X.index) and frame["labeled"].sum() == len(OTHER)
    assert_array_equal(frame["prediction"], model.transduction_)
    assert_array_equal(frame["reached"], model.reached_)


def test_refit_on_a_cover_equals_fit():
    model = mg.MultiManifoldClassifier(graph=mg.HellingerAffinity(cover=2), n_sets=3)
    fresh = clone(model).fit(X, OTHER)
    assert_array_equal(
        model.fit(X, Y).refit(OTHER).label_distributions_, fresh.label_distributions_
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_own_and_frozen_affinities_equal_the_built_in_one(kind, monkeypatch):
    expected, own = kind(graph=mg.KNNAffinity(10)).fit(X, Y), kind(graph=Plain()).fit(X, Y)
    models, frozen = [own], [FrozenEstimator(m.affinity_) for m in (expected, own)]
    forbid_building_graphs(monkeypatch)
    models += [clone(kind(graph=graph)).fit(X, Y) for graph in frozen]
    for model in models:
        assert_allclose(model.transduction_, expected.transduction_, atol=1e-6)
        assert_allclose(model.predict(X + 0.1), expected.predict(X + 0.1), atol=1e-6)
        assert len(model.to_graph()) == len(X)


@pytest.mark.parametrize("rows", [X[:100], X[::-1]], ids=["fewer", "shuffled"])
def test_a_frozen_affinity_refuses_other_rows(rows):
    with pytest.raises(ValueError, match="frozen affinity must get the rows"):
        mg.GraphClassifier(FrozenEstimator(mg.KNNAffinity().fit(X))).fit(rows, Y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_precomputed_weights(kind):
    affinity = mg.KNNAffinity(20).fit(X)
    model = kind(graph="precomputed").fit(mg.knn_graph(X, 20), Y)
    by_position = kind(graph="precomputed").fit(affinity.adjacency_, dict(enumerate(TRUTH[:24])))
    assert_allclose(model.transduction_, by_position.transduction_)
    assert model.score(affinity.extend(X + 0.1), TRUTH) > (0.85 if is_classifier(model) else 0.5)


def test_precomputed_weights_can_be_cross_validated_and_may_leave_rows_unreached():
    model = mg.GraphClassifier("precomputed", method="gfhf")
    assert cross_val_score(model, mg.adjacency(mg.knn_graph(X, 20)), TRUTH).mean() > 0.9
    G = nx.Graph([(0, 1), (1, 2), (2, 3), (4, 5)])
    with pytest.warns(UserWarning, match="mean of the labels"):
        model.fit(G, {0: "a", 1: "b", 2: "b"})
    assert_allclose(model.label_distributions_[5], [1 / 3, 2 / 3])
    assert model.reached_.tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize("kind", [*ESTIMATORS, mg.KNNAffinity, mg.HellingerAffinity])
def test_an_interrupted_fit_leaves_the_last_one_whole(kind, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = kind().fit(X, Y)
    before = dict(vars(model))
    monkeypatch.setattr("manifoldgraphs._graph.copies.Copies.expand_adjacency", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[["a", "b"]][:60], Y)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_question_takes_a_pipeline_and_makes_no_networkx_graph(kind, monkeypatch):
    model = make_pipeline(FunctionTransformer(), kind(graph=mg.HellingerAffinity())).fit(X, Y)
    G = model[-1].to_graph()
    monkeypatch.setattr(nx.Graph, "__init__", refuse)
    assert (mg.adjacency(model) != mg.adjacency(G)).nnz == 0
    assert sum(mg.summary(model).class_counts.values()) == len(Y)
    assert mg.summary(model).local_dimension == mg.summary(G).local_dimension
    assert mg.compare_graphs({"a": model, "b": G}).overlap["b"] == 1
    assert not set(mg.suggest_labels(model, 100 - len(Y))) & set(Y)
    assert set(mg.suspect_labels(model)) <= set(Y)
    assert_array_equal(mg.layout(model)["r5"], mg.layout(G)["r5"])
    why = mg.explain(model, "r99")
    assert why.label == model[-1].transduction_[99] and set(why.sources) <= set(Y)
    assert "r99" in repr(why)
    for ax in mg.draw(model), mg.draw_covariances(model), mg.draw_explanation(model, why):
        assert ax.collections
    pyplot.close("all")


def test_a_matrix_an_affinity_and_a_graph_give_the_same_answers():
    affinity, labels = mg.ManifoldFittedAffinity().fit(ROWS), dict(enumerate(TRUTH[:24]))
    G = mg.manifold_fitted_graph(ROWS)
    why = mg.explain(G, labels, 99, "balanced")
    for source in affinity, affinity.adjacency_, FrozenEstimator(affinity):
        assert mg.explain(source, labels, 99, "balanced").sources == pytest.approx(why.sources)
        assert mg.draw(source, labels).collections
    assert mg.suggest_labels(affinity.adjacency_, 5, labels) == mg.suggest_labels(G, 5, labels)
    assert mg.draw_directions(affinity, 3).get_title() == mg.draw_directions(G, 3).get_title()
    pyplot.close("all")


def test_a_model_lends_its_settings_to_other_labels():
    model = mg.GraphClassifier(method="lgc", alpha=0.5, unlabeled="?").fit(X, Y)
    other = OTHER | {"r0": "?"}
    assert_array_equal(mg.propagate(model).probabilities, model.label_distributions_)
    assert mg.propagate(model, class_prior="uniform").choices == {"method": "lgc", "alpha": 0.5}
    lent = mg.propagate(model, other).probabilities
    assert_array_equal(lent, model.refit(other).label_distributions_)


def test_a_regressors_sources_add_up_to_its_prediction():
    model = mg.GraphRegressor(mg.KNNAffinity(10)).fit(X, X["a"][:24])
    why = mg.explain(model, "r99")
    total = sum(share * why.source_labels[node] for node, share in why.sources.items())
    assert total == pytest.approx(model.transduction_[99], abs=1e-6)

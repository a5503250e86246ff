import pickle

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import manifoldgraphs as mg
from benchmarks.protocol import draw_labels, error

each_method = pytest.mark.parametrize("method", ["auto", "lgc", "lnp", "gfhf", "poisson"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        mg.GraphClassifier(),
        mg.GraphClassifier(mg.ManifoldFittedAffinity(), method="poisson"),
        mg.KNNAffinity(),
        mg.AdaptiveAffinity(),
    ]
)
def test_scikit_learn_contract(estimator, check, monkeypatch):
    # The checks fit hundreds of times; fewer trees run the same code sooner.
    monkeypatch.setattr("manifoldgraphs._learners.default.members.forest._TREES", 10)
    check(estimator)


@pytest.fixture(scope="module")
def fitted(digits):
    X, y = digits
    train = np.arange(len(y)) % 4 > 0
    given = draw_labels(y[train], 3, 0)
    model = make_pipeline(MinMaxScaler(), mg.GraphClassifier()).fit(X[train], given)
    return model, train, given


def test_digits_are_labelled_from_a_few(digits, fitted):
    (X, y), (model, train, given) = digits, fitted
    seen = error(model[-1].transduction_, y[train], given)
    assert seen < 10
    assert 100 * (1 - model.score(X[~train], y[~train])) < seen + 2


def test_predict_agrees_with_the_fit_whatever_the_batch(digits, fitted):
    X, (model, train, _) = digits[0], fitted
    model = pickle.loads(pickle.dumps(model))
    together = model.predict_proba(X)
    np.testing.assert_allclose(together[train], model[-1].label_distributions_)
    alone = np.vstack([model.predict_proba(X[[row]]) for row in range(12)])
    np.testing.assert_allclose(alone, together[:12], atol=1e-6)


def test_the_graph_is_true_to_the_predictions(fitted):
    classifier, given = fitted[0][-1], fitted[2]
    G = classifier.to_graph()
    assert [p for _, p in G.nodes(data="prediction")] == classifier.transduction_.tolist()
    again = mg.propagate(G, given, features="x")
    np.testing.assert_allclose(again.probabilities, classifier.label_distributions_, atol=1e-6)
    assert classifier.choices_.keys() > {"rescaled", "dimensions", "class_shares", "smoothed"}


@each_method
def test_unreached_rows_follow_the_nearest_reached(method):
    model = mg.GraphClassifier(mg.KNNAffinity(1), method=method)
    with pytest.warns(UserWarning, match="unreached"):
        model.fit([[0], [1], [10], [11], [90], [91]], [0, -1, 1, -1, -1, -1])
    assert model.transduction_.tolist() == [0, 0, 1, 1, 1, 1]
    assert model.reached_.tolist() == [True] * 4 + [False] * 2


@each_method
@pytest.mark.parametrize("graph", [mg.KNNAffinity(2), mg.AdaptiveAffinity(n_neighbors=2), None])
def test_a_label_nobody_chose_as_neighbour_still_spreads(method, graph):
    model = mg.GraphClassifier(graph, method=method)
    model.fit([[0], [2], [2.1], [20], [21]], [1, -1, -1, 0, -1])
    assert model.transduction_.tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("graph", [mg.KNNAffinity(1), mg.ManifoldFittedAffinity(1, 1), None])
def test_a_far_row_gets_probabilities(graph):
    probabilities = mg.GraphClassifier(graph).fit([[0], [1]], [0, 1]).predict_proba([[50]])[0]
    assert probabilities.sum() == pytest.approx(1)
    assert probabilities[1] > probabilities[0] >= 0


def test_copies_of_a_labelled_row_take_its_label():
    X, y = [[0], [1], [2], [2], [2], [3]], ["a", "a", None, "b", None, "a"]
    model = mg.GraphClassifier().fit(X, y)
    assert "".join(model.transduction_) == "".join(model.predict(X)) == "aabbba"


def test_a_failed_fit_keeps_the_last_one():
    model = mg.GraphClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="no label"):
        model.fit([[0, 0], [1, 1]], [None, None])
    assert model.predict([[1]]).tolist() == [1]


def test_graph_must_be_an_affinity():
    with pytest.raises(TypeError, match="propagate"):
        mg.GraphClassifier(mg.knn_graph([[0], [1]], 1)).fit([[0], [1]], [0, 1])


def test_the_first_copy_of_a_row_does_not_overrule_the_others():
    X, y = np.r_[np.zeros(10), 5, 6][:, None], ["a", *"bbbb", *[None] * 5, "c", None]
    model = mg.GraphClassifier().fit(X, y)
    assert model.transduction_[5] == model.predict(X[:1])[0] == "b"
    assert mg.propagate(model.to_graph(), y, "gfhf").labels[5:10].tolist() == ["b"] * 5


def test_an_empty_document_is_no_short_cut():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=800)
    words = [[*rng.integers(300, size=10) + 300 * c, *rng.integers(2000, 5000, 20)] for c in y]
    X = TfidfVectorizer(analyzer=list).fit_transform([*words, []])
    labels = dict(enumerate(y[:20]))
    without, with_it = (mg.GraphClassifier().fit(rows, labels) for rows in (X[:800], X))
    assert np.mean(with_it.transduction_[:800] == y) > np.mean(without.transduction_ == y) - 0.03


def test_options_that_would_do_nothing_say_so():
    with pytest.raises(ValueError, match="graph=AdaptiveAffinity"):
        mg.GraphClassifier().set_params(graph__n_neighbors=5)
    with pytest.warns(UserWarning, match="alpha has no effect"):
        mg.GraphClassifier(alpha=0.5).fit([[0], [1]], [0, 1])

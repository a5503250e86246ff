import pickle
import re
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_friedman1, make_swiss_roll
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.svm import SVC

import manifoldgraphs as mg
from benchmarks.generated import many_classes, network, rare_class
from benchmarks.protocol import draw_exactly, draw_labels, error


@pytest.fixture(scope="module")
def blobs():
    X, y = make_blobs(120, n_features=5, centers=3, cluster_std=0.5, random_state=3)
    return X, y, dict(enumerate(y[:12]))


@pytest.fixture(scope="module")
def rule():
    """Two of twenty columns decide the class, which no distance can know."""
    X = np.random.default_rng(0).uniform(size=(1000, 20))
    y = ((X[:, 0] > 0.3) & (X[:, 1] > 0.3)).astype(int)
    known = draw_labels(y, 50, 0)
    return X, y, known, mg.GraphClassifier().fit(X, known)


def test_labels_tell_which_columns_matter(rule):
    _, y, known, model = rule
    alone = mg.propagate(model, method="balanced").labels
    assert error(model.transduction_, y, known) < 8 < 25 < error(alone, y, known)
    weights = model.choices_["weights"]
    assert max(weights, key=weights.get) == "forest" and sum(weights.values()) == pytest.approx(1)


def test_with_one_label_a_class_the_graph_leads_round_a_curve():
    angles = np.linspace(0.5, 3 * np.pi, 400)
    arm = np.column_stack([angles * np.cos(angles), angles * np.sin(angles)])
    model = mg.GraphClassifier().fit(np.vstack([arm, -arm]), {200: "a", 600: "b"})
    assert model.transduction_.tolist() == ["a"] * 400 + ["b"] * 400


def test_new_rows_are_answered_as_well_as_fitted_ones(rule):
    _, y, known, model = rule
    new = np.random.default_rng(1).uniform(size=(2000, 20))
    truth = (new[:, 0] > 0.3) & (new[:, 1] > 0.3)
    wrong = 100 * np.mean(model.predict(new) != truth)
    assert abs(wrong - error(model.transduction_, y, known)) < 2


def test_the_fitted_rows_predict_their_own_answers_also_after_pickling(rule):
    X, _, _, model = rule
    np.testing.assert_allclose(model.predict_proba(X), model.label_distributions_)
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.predict_proba(X + 0.01), model.predict_proba(X + 0.01))


def test_an_explanation_adds_up_to_the_prediction(rule):
    _, y, known, model = rule
    for row in np.flatnonzero(known < 0)[:5]:
        why = mg.explain(model, row)
        shares = np.bincount(y[list(why.sources)], list(why.sources.values()), 2)
        np.testing.assert_allclose(shares, model.label_distributions_[row], atol=1e-6)


@pytest.fixture(scope="module")
def digits_model(digits):
    """Each test refits it, so that all share its graph."""
    X, y = digits
    return mg.GraphClassifier().fit(X, draw_labels(y, 1, 0))


def miss(model, y, known):
    """The claimed accuracy less the true one, after a refit."""
    right = (model.refit(known).transduction_ == y)[known < 0]
    return model.choices_["expected_accuracy"] - right.mean()


def test_the_expected_accuracy_is_near_the_true_one(digits, digits_model):
    _, y = digits
    draws = [draw_labels(y, count, seed) for count in (3, 10) for seed in range(3)]
    misses = [miss(digits_model, y, known) for known in draws]
    assert max(misses) < 0.1 and np.abs(misses).mean() < 0.05


@pytest.fixture(scope="module")
def misses_with_one_label_a_class(digits, digits_model):
    _, y = digits
    misses = [miss(digits_model, y, draw_labels(y, 1, seed)) for seed in range(3)]
    assert not digits_model.choices_["calibrated"]
    return misses


def test_one_label_a_class_does_not_make_it_flatter(misses_with_one_label_a_class):
    assert max(misses_with_one_label_a_class) < 0.05


def test_one_label_a_class_does_not_hide_a_high_accuracy(misses_with_one_label_a_class):
    assert np.abs(misses_with_one_label_a_class).mean() < 0.05


@pytest.fixture(scope="module")
def miss_after_doubt(digits, digits_model):
    """Claimed less true accuracy, where the least sure rows were labelled."""
    _, y = digits
    known = draw_labels(y, 5, 0)
    model = digits_model.refit(known)
    for _ in range(3):
        least_sure = np.argsort(model.label_distributions_.max(axis=1))[:60]
        known[least_sure] = y[least_sure]
        model.refit(known)
    right = np.mean((model.transduction_ == y)[known < 0])
    assert model.choices_["calibrated"]
    return model.choices_["expected_accuracy"] - right


def test_labels_chosen_for_doubt_do_not_make_it_flatter(miss_after_doubt):
    assert miss_after_doubt < 0.04


def test_labels_chosen_for_doubt_do_not_hide_a_high_accuracy(miss_after_doubt):
    assert miss_after_doubt > -0.04


def test_many_labels_that_never_err_leave_next_to_no_doubt():
    X = np.array(list(product(range(4), repeat=5)), float)
    y = (X[:, 0] > 1).astype(int)
    model = mg.GraphClassifier().fit(X, draw_labels(y, 150, 0))
    assert (model.transduction_ == y).all() and model.choices_["expected_accuracy"] > 0.995


def test_a_campaign_shows_no_accuracy_until_the_labels_can_tell(digits, digits_model):
    _, y = digits
    campaign = mg.Campaign(digits_model.refit(draw_exactly(y, 1, 0)))
    campaign.ask(1)
    assert not re.search(r"expected accuracy\s+\d", str(campaign))
    assert campaign.history()["expected_accuracy"].isna().all()
    campaign.label(dict(enumerate(y[:100])))
    campaign.ask(1)
    assert re.search(r"expected accuracy\s+\d", str(campaign))
    assert campaign.history()["expected_accuracy"].iloc[-1] > 0.8


def test_a_few_labels_among_many_classes_are_not_flattered():
    X, y = many_classes(3000, 100)
    with pytest.warns(UserWarning, match="alone in their class"):
        model = mg.GraphClassifier().fit(X, dict(enumerate(y[:12])))
    assert not model.choices_["calibrated"]
    assert model.choices_["expected_accuracy"] < np.mean(model.transduction_ == y) + 0.15


def test_one_label_in_each_of_many_classes_leaves_none_unseen():
    X, y = many_classes(3000, 100)
    model = mg.GraphClassifier().fit(X, draw_exactly(y, 1, 0))
    assert model.choices_["unseen_share"] == 0
    assert abs(model.choices_["expected_accuracy"] - np.mean(model.transduction_ == y)) < 0.1


def test_many_labels_match_a_support_vector_machine():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    y = (X**2).sum(axis=1) > 5.3
    model = mg.GraphClassifier().fit(X, dict(enumerate(y[:600])))
    theirs = SVC().fit(X[:600], y[:600]).score(X[600:], y[600:])
    assert np.mean(model.transduction_[600:] == y[600:]) > theirs - 0.005


@pytest.mark.parametrize("kind", ["independent", "redundant", "unit length"])
def test_what_the_columns_are_decides_on_a_forest_and_not_their_count(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 300 if kind == "independent" else 20))
    X = X @ rng.normal(size=(20, 300)) if kind == "redundant" else X
    X = X / np.linalg.norm(X, axis=1, keepdims=True) if kind == "unit length" else X
    model = mg.GraphClassifier().fit(X, dict(enumerate(X[:40, 0] > 0)))
    assert ("forest" in model.choices_["weights"]) == (kind == "independent")


def test_a_category_counts_beside_a_wide_embedding():
    rng = np.random.default_rng(0)
    vectors, kinds = rng.normal(size=(300, 384)), rng.choice(list("abcd"), 300)
    table = pd.DataFrame({"text": [f"note {row}" for row in range(300)], "kind": kinds})

    def encode(texts):
        return vectors[[int(text.split()[1]) for text in texts]]

    model = mg.GraphClassifier(encoder={"text": encode}).fit(
        table, dict(enumerate(kinds[:24] < "c"))
    )
    assert np.mean(model.transduction_ == (kinds < "c")) > 0.95


def test_labels_that_are_noise_earn_no_confidence():
    rng = np.random.default_rng(0)
    model = mg.GraphClassifier().fit(rng.normal(size=(600, 10)), dict(enumerate([0, 1] * 40)))
    assert model.choices_["expected_accuracy"] < 0.62


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_equal_counts_of_labels_do_not_inflate_a_rare_class(seed):
    X, y = rare_class(seed, 5)
    model = mg.GraphClassifier().fit(X, draw_exactly(y, 5, seed))
    assert 18 <= model.transduction_.sum() <= 40
    assert model.choices_["class_shares"][1] < 0.02


@pytest.mark.parametrize(
    ("n_columns", "distance", "n_classes"),
    [(2, 5, 2), (3, 5, 2), (20, 5, 4), (20, 6, 4), (30, 6, 6), (50, 8, 4)],
)
def test_a_clear_small_cluster_keeps_its_size_whichever_rows_are_labelled(
    n_columns, distance, n_classes
):
    y = np.append(np.zeros(30, int), 1 + np.arange(2970) % (n_classes - 1))
    X = np.random.default_rng(0).normal(size=(3000, n_columns))
    X[:30, 0] += distance
    X[30:, 1] += 6 * (y[30:] - 1)
    model = mg.GraphClassifier().fit(X, draw_exactly(y, 4, 0))
    for seed in range(3):
        is_small = model.refit(draw_exactly(y, 4, seed)).transduction_ == 0
        assert is_small[:30].sum() >= 25 and is_small.sum() <= 50
    assert np.sum(model.predict(X + 1e-3) == 0) <= 50


def test_a_given_prior_moves_the_sizes_of_the_classes():
    X, labels = np.linspace(0, 1, 400)[:, None], {0: "a", 399: "b"}
    model = mg.GraphClassifier(class_prior={"a": 0.8, "b": 0.2}).fit(X, labels)
    assert np.mean(model.transduction_ == "a") == pytest.approx(0.8, abs=0.08)


def test_a_far_row_gets_the_nearest_class_near_chance(blobs):
    X, y, labels = blobs
    model = mg.GraphClassifier().fit(X, labels)
    far = X[:12] + 1000 * np.eye(5)[np.arange(12) % 5]
    nearest = np.linalg.norm(far[:, None] - X, axis=2).argmin(axis=1)
    assert model.predict_proba(far).max() < 0.45 and model.predict_novelty(far).min() > 0.95
    assert np.mean(model.predict(far) == y[nearest]) > 0.8
    assert model.predict_proba(X + 0.01).max(axis=1).mean() > 0.95


def test_a_far_group_without_labels_is_new_and_unsure(blobs):
    X, y, labels = blobs
    with pytest.warns(UserWarning, match="40 of 160 rows are unreached"):
        model = mg.GraphClassifier().fit(np.vstack([X, X[y == 0] + 1000]), labels)
    assert model.label_distributions_[120:].max() < 0.45
    assert model.novelty_[120:].min() > 0.9 > 0.5 > model.novelty_[:120].max()
    assert (model.transduction_[:120] == y).all()


def test_classes_without_labels_have_the_highest_novelty(digits, digits_model):
    X, y = digits
    model = digits_model.refit(np.where(y < 7, draw_exactly(y, 5, 0), -1))
    assert roc_auc_score(y >= 7, model.novelty_) > 0.9
    assert roc_auc_score(y >= 7, model.predict_novelty(X + 0.1)) > 0.9
    assert "look new" in str(mg.summary(model))


def test_more_copies_of_a_labelled_row_are_no_further_evidence(blobs):
    X, y, labels = blobs
    X = np.vstack([X, np.repeat(X[:1], 20, axis=0)])
    model = mg.GraphClassifier().fit(X, labels)
    weights = model.choices_["weights"]
    np.testing.assert_array_equal(model.label_distributions_[120:], np.eye(3)[[y[0]] * 20])
    model.refit(labels | dict.fromkeys(range(120, 140), y[0]))
    assert model.choices_["weights"] == weights


@pytest.mark.parametrize("method", ["auto", "lgc"])
def test_new_rows_are_searched_once_to_predict_or_explain(blobs, method):
    searches = []

    class Counting:
        def fit(self, X):
            self.inner = mg.KNNAffinity(50).fit(X)
            self.adjacency_ = self.inner.adjacency_

        def extend(self, X):
            searches.append(len(X))
            return self.inner.extend(X)

    X, _, labels = blobs
    model = mg.GraphClassifier(Counting(), method=method).fit(X, labels)
    model.predict_proba(X[:3] + 0.1)
    mg.explain(model, new=X[:2] + 0.1)
    assert searches == [3, 2]


def test_features_answer_nodes_that_no_link_reaches():
    G = nx.disjoint_union(nx.barbell_graph(10, 0), nx.empty_graph(2))
    sizes = np.r_[np.arange(10), 100 + np.arange(10), 3, 104.0][:, None]
    nx.set_node_attributes(G, dict(enumerate(sizes)), "size")
    labels = {0: "small", 1: "small", 18: "large", 19: "large"}
    for features in sizes, pd.DataFrame(sizes).iloc[::-1], "size":
        result = mg.propagate(G, labels, features=features)
        assert result.labels.tolist() == ["small"] * 10 + ["large"] * 10 + ["small", "large"]
        assert mg.explain(G, labels, 21, features=features).label == "large"


def test_links_are_trusted_as_far_as_they_follow_the_classes():
    trust = []
    for homophily, signal in (0.9, 0.0), (0.25, 3.0):
        links, X, y = network(homophily, signal)
        known = draw_labels(y, 20, 0)
        result = mg.propagate(links, known, features=X)
        assert error(result.labels, y, known) < 12
        trust.append(result.choices["weights"]["graph"])
    assert trust[0] > 0.5 > 0.15 > trust[1]


@pytest.mark.slow
@pytest.mark.parametrize(("make", "least"), [(make_friedman1, 0.6), (make_swiss_roll, 0.99)])
def test_regression_follows_the_columns_or_the_manifold(make, least):
    X, y = make(1500, noise=0.1, random_state=0)
    model = mg.GraphRegressor().fit(X[:1200], dict(enumerate(y[:50])))
    assert r2_score(y[50:1200], model.transduction_[50:]) > least
    assert model.score(X[1200:], y[1200:]) > least - 0.02


@pytest.mark.parametrize(("n_classes", "per_class"), [(2, 1), (4, 1), (3, 2), (2, 5), (4, 8)])
def test_probabilities_keep_the_labels_whatever_the_threads(n_classes, per_class):
    X = np.random.default_rng(per_class).normal(size=(60, 3))
    codes = np.arange(n_classes * per_class) % n_classes
    one, two = (mg.GraphClassifier(n_jobs=n).fit(X, dict(enumerate(codes))) for n in (1, 2))
    values = one.label_distributions_
    np.testing.assert_array_equal(values, two.label_distributions_)
    np.testing.assert_array_equal(values[: len(codes)], np.eye(n_classes)[codes])
    np.testing.assert_allclose(values.sum(axis=1), 1)
    assert values.min() >= 0 and 0 <= one.novelty_.min() <= one.novelty_.max() <= 1

import networkx as nx
import numpy as np
import pytest
from scipy.stats import norm
from sklearn.datasets import load_diabetes

import manifoldgraphs as mg
from manifoldgraphs._inspection import suspect


def test_the_scores_equal_a_plain_sum_over_the_grid():
    if_right, if_wrong = np.random.default_rng(0).random((2, len(suspect._SHARPNESSES), 9))
    total, expected = 0, 0
    for rate in suspect._RATES:
        for sharpness, right, wrong in zip(suspect._SHARPNESSES, if_right, if_wrong, strict=True):
            either = (1 - rate) * right + rate * wrong
            prior = norm.pdf(np.log(sharpness), 0, 0.7) * norm.pdf(np.log(rate / 0.05))
            total += prior * either.prod()
            expected += prior * either.prod() * rate * wrong / either
    np.testing.assert_allclose(suspect.chances_of_error(if_right, if_wrong), expected / total)


@pytest.mark.slow
@pytest.mark.parametrize("per_class", [20, 170])
def test_most_flipped_labels_are_the_top_suspects(digits, per_class):
    X, y = digits
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:per_class] for c in range(10)])
    labels = dict(zip(rows.tolist(), y[rows], strict=True))
    flipped = rng.choice(rows, per_class, replace=False)
    labels |= {row: (y[row] + rng.integers(1, 10)) % 10 for row in flipped}
    suspects = mg.suspect_labels(mg.AdaptiveAffinity().fit(X).adjacency_, labels)
    assert np.isin(flipped, suspects[:per_class]).mean() >= 0.8


def test_sound_labels_raise_no_suspicion():
    G = nx.ring_of_cliques(3, 10)
    assert mg.suspect_labels(G, [node // 10 for node in G]) == []
    assert mg.suspect_labels(G, {3: "a", 13: "b", 23: "c"}) == []
    assert mg.suspect_labels(G, {3: "a", 4: "a", 13: "a"}) == []


def test_the_only_label_of_a_class_is_no_suspect(digits):
    X, y = digits
    labels = {row: y[row] for row in range(200) if y[row] != 3 or row == 3}
    affinity = mg.AdaptiveAffinity().fit(X)
    for source in affinity, affinity.adjacency_:
        suspects = mg.suspect_labels(source, labels)
        assert 3 not in suspects and len(suspects) <= 5


def test_a_label_that_is_the_second_choice_is_less_suspect_than_one_far_down():
    held_out = np.tile(0.9 * 1e-3 ** np.arange(20).clip(0, 1) * 0.99 ** np.arange(20), (50, 1))
    held_out /= held_out.sum(axis=1, keepdims=True)
    codes = np.r_[1, 19, np.zeros(48, int)]
    second, last = suspect.chances_of_error(*suspect._class_likelihoods(held_out, codes))[:2]
    assert second < last - 0.1


def test_a_wrong_label_is_found_across_long_gaps():
    labels = dict(zip(range(0, 600, 40), "aabaaaaabbbbbbb", strict=True))
    assert mg.suspect_labels(nx.path_graph(600), labels)[0] == 80


def test_a_campaign_gives_the_same_list_with_classes_and_scores(digits):
    X, y = digits[0][:500], digits[1].astype(str)
    campaign = mg.Campaign(X, dict(enumerate(y[:100])) | {0: "7", 16: "3"})
    found = campaign.suspects()
    assert found.index.tolist() == mg.suspect_labels(campaign) and len(found) <= 5
    assert found.loc[[0, 16], ["given", "proposed"]].to_numpy().tolist() == [["7", "0"], ["3", "6"]]
    assert found["score"].is_monotonic_decreasing and found.loc[[0, 16], "score"].min() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_regressor_doubts_the_targets_that_are_far_off(unit):
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    targets = unit * (np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.03, 400))
    given = dict(enumerate(targets[:100]))
    model = mg.GraphRegressor().fit(X, given)
    assert len(mg.suspect_labels(model)) <= 2
    given |= {5: targets[5] + unit, 9: targets[9] - 2 * unit}
    assert set(mg.suspect_labels(model, given)[:2]) == {5, 9}
    assert mg.suspect_labels(mg.GraphRegressor().fit(X, dict.fromkeys(range(9), unit))) == []


@pytest.mark.slow
def test_a_wild_target_casts_no_doubt_on_the_others():
    X, y = load_diabetes(return_X_y=True)
    model = mg.GraphRegressor().fit(X, dict(enumerate(y[:80])) | {7: 3000})
    assert mg.suspect_labels(model) == [7]


def test_similarity_is_the_mean_cosine_with_the_other_labels(digits):
    X, y = digits[0][:200], digits[1][:200]
    prediction = mg.GraphClassifier().fit(X, dict(enumerate(y[:40])))._prediction
    points, rows = prediction.graph.derived(suspect.directions_of)[:40], np.arange(40)
    others = [[(y[:40] == c) & (rows != row) for c in range(10)] for row in rows]
    means = np.array([[(points[o] @ points[row]).mean() for o in others[row]] for row in rows])
    means -= means.mean(axis=1, keepdims=True)
    similarity = suspect._class_similarity(prediction, rows)
    np.testing.assert_allclose(similarity, means / means.std(), atol=1e-4)


def test_a_mistake_that_is_repeated_is_found(digits):
    X, y = digits
    labels = {row: (y[row] + 3 * (row % 11 == 0)) % 10 for row in range(200)}
    wrong = np.array(mg.suspect_labels(mg.AdaptiveAffinity().fit(X), labels)) % 11 == 0
    assert wrong.sum() >= 18 and wrong.mean() >= 0.8

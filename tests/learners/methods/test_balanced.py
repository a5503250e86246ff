import networkx as nx
import numpy as np
import pytest
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from benchmarks.protocol import draw_labels, error
from manifoldgraphs._inputs.labels import Labels
from manifoldgraphs._learners.learner import Problem
from manifoldgraphs._learners.methods.balanced import leave_one_out
from manifoldgraphs._utils.blocks import Runner


def test_shares_stay_even_until_the_labels_show_otherwise():
    def shares(*counts):
        labels = dict(enumerate(np.repeat(np.arange(len(counts)), counts).tolist()))
        result = mg.propagate(nx.path_graph(220), labels, "balanced")
        return list(result.choices["class_shares"].values())

    assert shares(3, 1, 2) == pytest.approx([1 / 3] * 3, abs=0.07)
    assert shares(140, 45, 8, 7) == pytest.approx([0.7, 0.225, 0.04, 0.035], abs=0.02)


def test_one_solve_gives_each_labels_leave_one_out(digits):
    X, y = digits[0][:300], digits[1][:300] % 3
    W, given = mg.KNNAffinity(15).fit(X).adjacency_, draw_labels(y, 8, 0)
    expected = []
    for row in np.flatnonzero(given >= 0):
        scores = mg.propagate(W, np.where(np.arange(300) == row, -1, given), "gfhf").scores
        expected.append((scores[row] / scores[given < 0].sum(axis=0)).argmax() == y[row])
    problem = Problem(W, Labels(np.arange(3), given), np.zeros(300, int), Runner())
    assert 0 < np.mean(expected) < 1
    assert leave_one_out(problem, np.arange(300), y, np.full(3, 1 / 3)).tolist() == expected


def test_confidence_falls_when_labels_ignore_the_graph():
    X, y = make_blobs(900, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    W, confidence = mg.AdaptiveAffinity().fit(X).adjacency_, []
    for truth in y, np.random.default_rng(0).permutation(y):
        given = draw_labels(truth, 30, 0)
        confidence.append(
            mg.propagate(W, given, "balanced").probabilities[given < 0].max(axis=1).mean()
        )
    assert confidence[0] > 0.95
    assert confidence[1] < 0.55


def test_equal_label_counts_do_not_force_equal_classes():
    X, y = make_blobs([1500, 100], centers=[[0, 0, 0], [6, 0, 0]], shuffle=False, random_state=0)
    given = np.full(1600, -1)
    given[:20], given[-20:] = 0, 1
    assert error(mg.GraphClassifier(method="balanced").fit(X, given).transduction_, y, given) < 1


def test_a_guessed_prior_yields_to_the_gaps_between_uneven_classes():
    X, y = make_blobs([1200, 200, 100], centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
    W = mg.AdaptiveAffinity().fit(X).adjacency_
    errors = []
    degrees = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        given = np.full(len(y), -1)
        for code in range(3):
            given[rng.choice(np.flatnonzero(y == code), 5, replace=False)] = code
        result = mg.propagate(W, given, "balanced")
        errors.append(error(result.labels, y, given))
        degrees.append(result.choices["balance"])
    assert min(degrees) < 1
    assert np.mean(errors) < 8  # Full balancing gets 14% of the rows wrong.


def test_a_given_prior_moves_the_boundary():
    result = mg.propagate(
        nx.path_graph(200), {0: "a", 199: "b"}, "balanced", class_prior={"a": 3, "b": 1}
    )
    assert np.mean(result.labels == "a") == pytest.approx(0.75, abs=0.07)
    assert result.choices["class_shares"] == {"a": 0.75, "b": 0.25}


def test_classes_that_are_no_clusters_are_not_smoothed():
    X = np.indices((5, 5, 5, 5)).reshape(4, -1).T
    y = ((X[:, 0] > 2) & (X[:, 1] > 2)).astype(int) + (X[:, 2] > 3)
    assert (
        not mg.GraphClassifier(method="balanced").fit(X, draw_labels(y, 30, 0)).choices_["smoothed"]
    )

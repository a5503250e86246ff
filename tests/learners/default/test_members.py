"""The members' contract, and their closed forms against refitting without each label."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

import manifoldgraphs as mg
from manifoldgraphs._graph.fitted import FittedGraph
from manifoldgraphs._inputs.labels import Labels, Targets
from manifoldgraphs._inputs.words import Words
from manifoldgraphs._learners.conjugate import ConjugateGradients
from manifoldgraphs._learners.default import ensemble, member, members
from manifoldgraphs._learners.default.member import Training
from manifoldgraphs._learners.default.members import MEMBERS
from manifoldgraphs._learners.default.members.kernel import _solve_hinge, solve_ridge
from manifoldgraphs._learners.held_out import conductances
from manifoldgraphs._utils.blocks import Runner

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
CODES = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
TARGETS, GIVEN = np.eye(3)[CODES], np.arange(300) < 90
TEXTS = np.array([" ".join(map(str, RNG.integers(200, size=8))) for _ in X])
NOISE = {
    "classes": Labels(np.arange(3), np.where(GIVEN, RNG.integers(3, size=300), -1)),
    "numbers": Targets(np.where(GIVEN[:, None], RNG.normal(size=(300, 1)), np.nan)),
    "tags": Targets(np.where(GIVEN[:, None], RNG.integers(2, size=(300, 2)), np.nan)),
}


def fits(labels):
    graph = FittedGraph.of(mg.AdaptiveAffinity().fit(X))
    graph.affinity._words = Words(TEXTS)
    training = Training(graph, labels, Runner(), getattr(labels, "classes", None))
    return training, [fit for kind in MEMBERS for fit in kind.fit(training)]


@pytest.mark.parametrize("task", NOISE)
@pytest.mark.parametrize("most_held_out", [60, 90])
def test_no_member_can_predict_a_held_out_label_that_is_noise(task, most_held_out, monkeypatch):
    monkeypatch.setattr(member, "_MOST_HELD_OUT", most_held_out)
    training, found = fits(NOISE[task])
    truth = training.targets[training.held]
    assert len(found) >= 3 and len(truth) == most_held_out
    for fit in found:
        assert fit.scores.shape == (300, truth.shape[1]) and fit.held_out.shape == truth.shape
        assert np.corrcoef(fit.held_out.ravel(), truth.ravel())[0, 1] < 0.3, fit.name
        np.testing.assert_allclose(fit.member.scores(training.queries), fit.scores, atol=1e-4)


def test_a_members_answer_is_the_targets_weighted_by_their_influence():
    training, found = fits(NOISE["numbers"])
    for fit in found:
        if influence := fit.member.influence(training.queries):
            nodes, weights = influence
            np.testing.assert_allclose(weights @ training.targets[nodes], fit.scores, atol=1e-4)


def test_the_manuals_member_takes_part_from_one_file(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs" / "architecture.md").read_text(encoding="utf-8")
    example = re.search(r"## Add a member.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "nearest.py").write_text(example, encoding="utf-8")
    monkeypatch.setattr(members, "__path__", [*members.__path__, str(tmp_path)])
    monkeypatch.setattr(ensemble, "MEMBERS", members._find_members())
    del sys.modules[f"{members.__name__}.nearest"]

    classifier = mg.GraphClassifier().fit(X, dict(enumerate(CODES[:30])))
    regressor = mg.GraphRegressor().fit(X, dict(enumerate(X[:30, 0])))
    for model in classifier, regressor:
        assert model.choices_["weights"]["nearest"] > 0
        (why,) = mg.explain(model, new=X[40:41] + 0.01)
        assert why.label == model.predict(X[40:41] + 0.01)[0]


def test_a_kernels_held_out_answers_are_those_of_a_fit_without_the_row():
    gram, targets = X[:40] @ X[:40].T, TARGETS[:40]
    residuals = solve_ridge(gram.copy(), 0.1, targets, 5).residuals
    for row in range(35, 40):
        rest = np.delete(np.arange(40), row)
        dual = np.linalg.solve(gram[np.ix_(rest, rest)] + 0.1 * np.eye(39), targets[rest])
        np.testing.assert_allclose(targets[row] - residuals[row - 35], gram[row, rest] @ dual)


@pytest.mark.parametrize("many_labels", [1000, 20])
def test_the_hinge_solution_minimizes_the_squared_hinge_loss(many_labels, monkeypatch):
    monkeypatch.setattr("manifoldgraphs._learners.default.members.kernel._MANY_LABELS", many_labels)
    rows, signs = X[:80], np.where(X[:80, 0] + 0.3 * X[:80, 1] ** 2 > 0.3, 0.5, -0.5)

    def loss(weights):
        short = np.maximum(0.5 - np.sign(signs) * (rows @ weights), 0)
        return short @ short + 0.1 * weights @ weights

    dual = _solve_hinge(rows @ rows.T, 0.1, np.c_[signs, -signs], 80)[0]
    np.testing.assert_allclose(rows.T @ dual[:, 0], minimize(loss, np.zeros(4)).x, atol=1e-3)


def test_a_rough_solve_in_single_precision_agrees_with_a_dense_one():
    """Also where a cluster hangs by weights that single precision cannot see."""
    weights = mg.KNNAffinity(10).fit(RNG.normal(size=(600, 12))).adjacency_.toarray()
    weights[:100, 100:] *= 1e-8
    weights[100:, :100] *= 1e-8
    matrix = (np.diag(weights.sum(axis=1)) - weights)[:560, :560]
    sources = weights[:560, 560:] @ np.eye(20)[np.arange(40) % 20]
    found = ConjugateGradients(sparse.csr_array(matrix), Runner()).solve(sources, 1e-3)[0]
    np.testing.assert_allclose(found[100:], np.linalg.solve(matrix, sources)[100:], atol=2e-3)


def test_conductances_give_the_harmonic_answer_without_each_label():
    weights, held = mg.KNNAffinity(8).fit(X).adjacency_, np.arange(15)
    codes = np.where(np.arange(300) < 15, CODES, -1)
    found = conductances(weights, np.arange(300), held, codes, Runner())[0]
    votes = found[:, :15] @ TARGETS[:15]
    for row in held:
        without = mg.propagate(weights, np.where(np.arange(300) == row, -1, codes), "gfhf")
        np.testing.assert_allclose(votes[row] / votes[row].sum(), without.scores[row], atol=1e-6)


def test_a_word_that_the_encoder_misses_decides_fitted_and_new_texts():
    rng = np.random.default_rng(0)
    y = np.arange(240) % 2
    texts = [f"order {row} is {['late', 'broken'][code]}" for row, code in enumerate(y)]
    vectors = rng.normal(size=(240, 4))

    def blind(cells):
        return vectors[[int(cell.split()[1]) for cell in cells]]

    model = mg.GraphClassifier(encoder=blind).fit(texts[:200], dict(enumerate(y[:60])))
    assert np.mean(model.transduction_ == y[:200]) > 0.95
    assert np.mean(model.predict(texts[200:]) == y[200:]) > 0.95
    assert mg.explain(model, 100).label == y[100]


def test_a_new_text_of_unknown_words_is_novel_and_gets_no_confidence():
    rng = np.random.default_rng(0)
    topics = ["refund money back charged twice", "parcel late courier tracking box"]
    texts = [" ".join(rng.choice(topics[row % 2].split(), 6)) for row in range(120)]
    model = mg.GraphClassifier().fit(texts, {row: row % 2 for row in range(40)})
    new = ["Quantum zebras juggle violins", "late parcel, late courier: please", "money back"]
    assert (model.predict_novelty(new) > 0.5).tolist() == [True, False, False]
    assert (model.predict_proba(new).max(axis=1) < 0.6).tolist() == [True, False, False]

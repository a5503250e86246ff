"""A pickle holds a record, which any release opens, and a cache, which only the same code uses."""

import copy
import io
import pickle
import pickletools
import re
import warnings
from pathlib import Path

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import manifoldgraphs as mg
from manifoldgraphs._utils import stored
from tests.storage import store
from tests.storage.other_code import pickled_by_other_code

X, TABLE, Y = store.data()
LABELS = dict(enumerate(Y[:24].tolist()))
TARGETS = dict(enumerate(X[:24, 0]))
TAGS = np.where(np.arange(140)[:, None] < 40, X > 1, np.nan)
SECRET = "my pin is quite secret"
TEXTS = [f"{note} {SECRET}" for note in TABLE["note"]]
MAIL = TABLE.assign(note=TEXTS)
DISTANCES = pairwise_distances(X)


class CountedAffinity:
    """A user's own graph, which counts how often it is fitted."""

    n_fits = 0

    def fit(self, rows):
        CountedAffinity.n_fits += 1
        self.inner = mg.KNNAffinity().fit(rows)
        self.adjacency_ = self.inner.adjacency_
        return self

    def extend(self, rows):
        return self.inner.extend(rows)


def words_and_logit():
    return make_pipeline(make_column_transformer((TfidfVectorizer(), "note")), LogisticRegression())


def mean_colours(pictures):
    return np.mean(pictures, axis=(1, 2))


def with_graph(affinity):
    return mg.GraphClassifier(affinity, method="lgc")


# Each case has an estimator, its rows, and its labels.
CASES = {
    "default": (mg.GraphClassifier(), X, LABELS),
    "table": (mg.GraphClassifier(), MAIL, LABELS),
    "names": (mg.GraphClassifier(classes={0: "card", 1: "refund", 2: "code"}), TEXTS, LABELS),
    "tags": (mg.GraphClassifier(), X, TAGS),
    "regressor": (mg.GraphRegressor(), X, TARGETS),
    "weights": (mg.GraphClassifier("precomputed"), np.exp(-DISTANCES), LABELS),
    "distances": (with_graph(mg.KNNAffinity(metric="precomputed")), DISTANCES, LABELS),
    "manhattan": (with_graph(mg.RadiusAffinity(4, metric="manhattan")), X, LABELS),
    "sparse": (mg.GraphClassifier(), sparse.hstack([X, sparse.eye(140, 2000)], "csr"), LABELS),
    "transformer": (with_graph(mg.KNNAffinity(neighbors=KNeighborsTransformer())), X, LABELS),
    "hellinger": (with_graph(mg.HellingerAffinity(cover=2)), X, LABELS),
    "directions": (with_graph(mg.ManifoldFittedAffinity(metric="cosine")), X, LABELS),
    "subspace": (with_graph(mg.SubspaceAffinity()), X, LABELS),
    "frozen": (with_graph(FrozenEstimator(mg.KNNAffinity().fit(X))), X, LABELS),
    "own_affinity": (with_graph(CountedAffinity()), X, LABELS),
    "laplacian_rls": (mg.LaplacianRLSClassifier(), X, LABELS),
    "sets": (mg.MultiManifoldClassifier(n_sets=2, routing="nearest", geodesic=True), X, LABELS),
    "own_sets": (mg.MultiManifoldClassifier(words_and_logit(), n_sets=1), MAIL, LABELS),
    "spectral": (mg.SizeConstrainedSpectralClustering(3), X, None),
    "clusters": (mg.ManifoldClustering(), MAIL, None),
    "kmeans": (mg.ConstrainedKMeans(3), TABLE, None),
}


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    """A model, and some new rows."""
    estimator, rows, labels = CASES[request.param]
    new = rows[:40] * 1.01 if isinstance(rows, np.ndarray) else rows[:40]
    return clone(estimator).fit(rows, labels), new


def assert_same_results(found, model):
    for name in "transduction_", "label_distributions_", "reached_", "labels_", "decision_sets_":
        if hasattr(model, name):
            assert_array_equal(getattr(found, name), getattr(model, name))
    if hasattr(model, "to_graph"):
        pd.testing.assert_frame_equal(found.to_frame(), model.to_frame(), check_exact=True)
        ours, theirs = found.to_graph(), model.to_graph()
        assert list(ours.edges(data=True)) == list(theirs.edges(data=True))
        for name, value in theirs.nodes[100].items():
            assert_array_equal(ours.nodes[100][name], value)


@pytest.mark.parametrize("dumps", [pickle.dumps, pickled_by_other_code])
def test_a_model_opens_with_its_results_and_predicts_as_before(fitted, dumps):
    model, new = fitted
    opened = pickle.loads(dumps(pickle.loads(dumps(model))))
    assert_same_results(opened, model)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    assert_allclose(getattr(opened, method)(new), getattr(model, method)(new), atol=1e-9)
    assert_array_equal(pickle.loads(dumps(opened)).predict(new), model.predict(new))


def test_a_record_names_no_private_module_and_no_pickle_holds_a_text(fitted):
    saved = pickle.dumps(fitted[0])
    names = {text for _, text, _ in pickletools.genops(saved) if type(text) is str}
    assert {name for name in names if name.startswith("manifoldgraphs")} == {"manifoldgraphs"}
    assert SECRET.encode() not in saved


def test_other_code_does_not_read_the_cache():
    model = mg.GraphClassifier().fit(X, LABELS)
    for saved in pickle.dumps(model), pickled_by_other_code(model):
        # Only a cache names modules of the package.
        damaged = saved.replace(b"manifoldgraphs._", b"manifoldgraphs.?")
        if saved == pickle.dumps(model):
            with pytest.raises(ModuleNotFoundError):
                pickle.loads(damaged)
        else:
            assert_array_equal(pickle.loads(damaged).predict(X + 0.01), model.predict(X + 0.01))


def test_the_predictor_is_fitted_again_only_by_other_code_and_when_it_is_needed():
    calls = []

    def metric(left, right):
        calls.append(1)
        return abs(left - right).sum()

    cloudpickle = pytest.importorskip("cloudpickle")
    metric.__dict__["calls"] = calls
    model = with_graph(mg.KNNAffinity(metric=metric)).fit(X[:40], LABELS)
    counts = []
    for saved in cloudpickle.dumps(model), pickled_by_other_code(model, cloudpickle.dumps):
        opened = pickle.loads(saved)
        made = opened.graph.metric.calls
        made.clear()
        assert len(opened.to_frame()) == len(opened.novelty_) == len(opened.affinity_.nodes_)
        assert not made
        assert_array_equal(opened.predict(X[40:41]), model.predict(X[40:41]))
        counts.append(len(made))
    assert counts[1] - counts[0] >= 40 * 39 / 2  # The graph measures every pair.


def test_the_cache_repeats_no_array_of_the_record():
    rows = np.random.RandomState(0).normal(size=(300, 40))
    model = mg.GraphClassifier().fit(rows, LABELS)
    file = io.BytesIO()
    joblib.dump(model, file)
    for saved in pickle.dumps(model), file.getvalue():
        for array in rows, model.affinity_.adjacency_.data, model.label_distributions_:
            assert saved.count(array.tobytes()) == 1
    assert_array_equal(joblib.load(io.BytesIO(file.getvalue())).predict(rows), model.predict(rows))


def test_parameters_that_are_set_after_the_fit_do_not_change_it():
    model = with_graph(mg.KNNAffinity(4)).fit(X, LABELS)
    expected = model.predict_proba(X + 0.1)
    model.set_params(method="nonsense").affinity_.set_params(n_neighbors=30)
    opened = pickle.loads(pickled_by_other_code(model))
    assert opened.method == "nonsense"
    assert_allclose(opened.predict_proba(X + 0.1), expected)


def test_a_new_fit_replaces_the_stored_results():
    opened = pickle.loads(pickled_by_other_code(mg.GraphClassifier().fit(X, LABELS, guesses=Y)))
    fewer = dict(enumerate(Y[:9].tolist()))
    expected = mg.GraphClassifier().fit(X, fewer, guesses=Y)
    assert_same_results(opened.refit(fewer), expected)
    assert_same_results(pickle.loads(pickled_by_other_code(opened)), expected)


def test_copies_keep_the_texts_and_a_pickle_shows_those_that_are_passed():
    model = mg.GraphClassifier().fit(TEXTS, LABELS)
    for same in copy.copy(model), copy.deepcopy(model):
        assert SECRET in str(mg.explain(same, 100))
    opened = pickle.loads(pickle.dumps(model))
    assert SECRET not in str(mg.explain(opened, 100))
    assert str(mg.explain(opened, 100, data=TEXTS)) == str(mg.explain(model, 100))
    assert SECRET in mg.explore(opened, text=TEXTS)._repr_html_()


def test_a_pickle_holds_no_picture_and_shows_those_that_are_passed():
    pictures = list(np.random.RandomState(0).randint(256, size=(40, 8, 8, 3), dtype=np.uint8))
    model = mg.GraphClassifier(encoder=mean_colours).fit(pictures, LABELS)
    saved = pickle.dumps(model)
    assert pictures[30].tobytes() not in saved
    opened = pickle.loads(saved)
    assert "<img" not in mg.explain(opened, 30)._repr_html_()
    shown = mg.explain(opened, 30, images=pictures)._repr_html_()
    assert "<img" in shown and shown == mg.explain(model, 30)._repr_html_()


def test_a_pipeline_that_reads_the_texts_cannot_be_refitted_without_them():
    model = mg.MultiManifoldClassifier(words_and_logit(), n_sets=1).fit(MAIL, LABELS)
    for saved in pickle.dumps(model), pickled_by_other_code(model):
        with pytest.raises(ValueError, match="Call fit with the table"):
            pickle.loads(saved).refit(LABELS)


@pytest.mark.parametrize("dumps", [pickle.dumps, pickled_by_other_code])
@pytest.mark.parametrize("kind", ["table", "grown", "graph", "model", "filed"])
def test_a_campaign_goes_on_after_a_pickle_that_holds_no_text(kind, dumps, tmp_path):
    if kind == "graph":
        campaign = mg.Campaign(nx.karate_club_graph(), {0: 0, 33: 1})
    elif kind == "model":
        campaign = mg.Campaign(with_graph(None).fit(MAIL, LABELS))
    elif kind == "filed":
        campaign = mg.Campaign(MAIL, LABELS, guesses=Y, path=tmp_path / "labels.db")
    else:
        campaign = mg.Campaign(MAIL[:120], LABELS)
    if kind == "grown":
        campaign.add_rows(MAIL[120:])
    saved = dumps(campaign)
    assert SECRET.encode() not in saved
    opened = pickle.loads(saved)
    pd.testing.assert_frame_equal(opened.to_frame(), campaign.to_frame())
    rows = opened.ask(5)
    opened.label({row: int(Y[row]) for row in rows})
    assert pickle.loads(dumps(opened)).to_frame()["labeled"][rows].all()


def test_an_explanation_that_differs_from_a_stored_class_says_so():
    opened = pickle.loads(pickled_by_other_code(mg.GraphClassifier().fit(X, LABELS)))
    opened.transduction_[100] = (opened.transduction_[100] + 1) % 3
    with pytest.warns(UserWarning, match="another class, such as 100"):
        mg.explain(opened, 100)
    with pytest.warns(UserWarning, match="another class, such as 100"):
        mg.explore(opened)
    with warnings.catch_warnings(action="error"):
        mg.explain(opened, 101)


def test_the_manual_lists_the_frozen_classes():
    page = (Path(__file__).parents[2] / "docs" / "storage.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(\w+)`", page)) | set(mg.__all__)
    concrete = {name for name, cls in stored.FROZEN.items() if not cls.__subclasses__()}
    assert concrete <= listed


def test_a_pickle_from_a_newer_release_is_refused(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(stored, "FORMAT", stored.FORMAT + 1)
        saved = pickle.dumps(mg.GraphClassifier())
    with pytest.raises(ValueError, match="newer release"):
        pickle.loads(saved)

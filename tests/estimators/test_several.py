import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import manifoldgraphs as mg

X = np.random.default_rng(0).normal(size=(200, 3))
TARGETS = np.column_stack([X[:, 0], 100 * X[:, 1] ** 2, X[:, 2] - 7])
TAGS = 1.0 * (X > 0.3)
HIDDEN = np.arange(200)[:, None] >= [40, 40, 25]  # The last column is known on fewer rows.


def partly(values):
    return np.where(HIDDEN, np.nan, values)


@pytest.mark.parametrize("method", ["auto", "gfhf"])
def test_each_target_gets_the_answer_that_it_would_get_alone(method):
    model = mg.GraphRegressor(method=method).fit(X, partly(TARGETS))
    for place, column in enumerate(partly(TARGETS).T):
        alone, near = mg.GraphRegressor(method=method).fit(X, column), 1e-4 * np.nanstd(column)
        np.testing.assert_allclose(model.transduction_[:, place], alone.transduction_, atol=near)
        found = model.predict(X + 0.1)[:, place]
        np.testing.assert_allclose(found, alone.predict(X + 0.1), atol=near)
    assert 0.4 < model.score(X, TARGETS) <= 1


@pytest.mark.parametrize("method", ["gfhf", "poisson"])
def test_a_named_method_gives_each_tag_its_own_answer(method):
    model = mg.GraphClassifier(method=method).fit(X, partly(TAGS))
    for found, column in zip(model.label_distributions_.T, partly(TAGS).T, strict=True):
        alone = mg.GraphClassifier(method=method).fit(X, column).label_distributions_[:, 1]
        np.testing.assert_allclose(found, alone, atol=1e-5)


def test_the_default_beats_one_logistic_regression_a_tag(digits):
    X, y = digits
    tags = np.column_stack([y % 2 == 0, y > 4, np.isin(y, [0, 6, 8, 9])]).astype(int)
    known = np.where(np.arange(1500)[:, None] < 60, tags[:1500], -1)
    model = mg.GraphClassifier().fit(X[:1500], known)
    peers = (LogisticRegression(max_iter=2000).fit(X[:60], tag[:60]) for tag in tags.T)
    theirs = np.column_stack([peer.predict(X) for peer in peers])
    ours = np.vstack([model.transduction_, model.predict(X[1500:])])
    assert (ours[:60] == tags[:60]).all() and model.classes_.tolist() == [0, 1, 2]
    for rows in slice(60, 1500), slice(1500, None):
        mine, other = (f1_score(tags[rows], p[rows], average="macro") for p in (ours, theirs))
        assert mine > other + 0.05


@pytest.mark.slow
def test_tags_are_read_alike_from_any_container():
    expected = mg.GraphClassifier(method="gfhf").fit(X, partly(TAGS))
    frame = pd.DataFrame(partly(TAGS), columns=["c", "a", "b"])
    forms = [
        frame,
        frame.astype("boolean"),
        pl.from_pandas(frame),
        np.ma.masked_array(TAGS, HIDDEN),
        np.where(HIDDEN, -1, TAGS).astype(int),
        np.where(HIDDEN, None, TAGS).tolist(),
    ]
    for y in forms:
        found = copy.copy(expected).refit(y).label_distributions_
        np.testing.assert_array_equal(found, expected.label_distributions_)
    assert (copy.copy(expected).refit(sparse.csr_array(TAGS)).transduction_ == TAGS).all()


def test_a_frame_of_some_rows_is_matched_by_name():
    rows = pd.DataFrame(X, index=[f"r{i}" for i in range(200)])
    tags = pd.DataFrame(TAGS, rows.index, ["red", "big", "old"])
    model = mg.GraphClassifier().fit(rows, tags.iloc[59::-1])
    frame = model.to_frame()
    assert model.classes_.tolist() == ["red", "big", "old"]
    assert frame["labeled"].tolist() == [True] * 60 + [False] * 140
    assert np.mean(frame["prediction(big)"] == tags["big"]) > 0.9
    assert model.score(rows, tags[["old", "red", "big"]]) == model.score(rows, tags) > 0.8
    assert model.to_graph().nodes["r70"]["p(red)"] == frame.loc["r70", "p(red)"]
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.predict_proba(rows + 0.1), model.predict_proba(rows + 0.1))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (2 * TAGS, {}, "tags, of 0, 1 or missing; got 2"),
        (2 * TAGS - 1, {}, "all -1 and 1"),
        (TAGS * [1, np.nan, 1], {}, "Column 1 of y has no label"),
        (TAGS, {"class_prior": "uniform"}, "class_prior"),
    ],
)
def test_bad_tags_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        mg.GraphClassifier(**options).fit(X, y)


def test_a_tag_with_one_answer_gets_a_warning():
    with pytest.warns(UserWarning, match=r"The tags \[0\] are known only as 0"):
        model = mg.GraphClassifier().fit(X, partly(TAGS * [0, 1, 1]))
    assert not model.transduction_[:, 0].any()


def test_questions_of_one_tag_name_the_way_to_ask_them():
    model = mg.GraphClassifier().fit(X, partly(TAGS))
    with pytest.raises(ValueError, match="one at a time"):
        mg.explain(model, 100)
    assert mg.explain(copy.copy(model).refit(partly(TAGS)[:, 0]), 100).label == TAGS[100, 0]
    assert len(mg.layout(model)) == 200 and len(mg.rank(model, [0])) == 199

import warnings

import dask.array as da
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import manifoldgraphs as mg
from benchmarks.protocol import draw_labels

X = [[0], [1], [10], [11]]


@pytest.mark.parametrize(
    "y",
    [
        *(["a", blank, blank, "b"] for blank in (None, np.nan, pd.NA, pd.NaT, "", " ", -1, "-1")),
        np.array(["a", -1, -1, "b"]),
        np.array(["a", np.nan, np.nan, "b"]),
        np.ma.array(["a", "x", "x", "b"], mask=[0, 1, 1, 0]),
        ["a", None, np.float32("nan"), "b"],
        pd.Series(["a", None, None, "b"], dtype="category"),
        pd.Series(["a", None, None, "b"], dtype="string"),
        pd.Categorical(["a", None, None, "b"], categories=["unused", "b", "a"]),
        pd.DataFrame({"y": ["a", None, None, "b"]}),
        {0: "a", 3: "b"},
    ],
)
def test_every_way_to_mark_an_unlabelled_row(y):
    assert mg.GraphClassifier().fit(X, y).transduction_.tolist() == list("aabb")
    assert mg.propagate(nx.path_graph(4), y).labels.tolist() == list("aabb")


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([7, -1, -1, 4000], [7, 4000]),
        ([False, None, None, True], [False, True]),
        (pd.Series([False, None, None, True], dtype="boolean"), [False, True]),
        (pd.Series([2**60, None, None, 2**60 + 1], dtype="Int64"), [2**60, 2**60 + 1]),
        (pd.Series([3, None, None, 5], dtype="category"), [3, 5]),
        (np.array([1, np.nan, np.nan, 2]), [1.0, 2.0]),
        ([-1, None, None, 0], [-1, 0]),
        ([1, None, None, "1"], [1, "1"]),
    ],
)
def test_classes_keep_their_type(y, classes):
    model = mg.GraphClassifier().fit(X, y)
    assert [(c, type(c)) for c in model.classes_.tolist()] == [(c, type(c)) for c in classes]
    assert model.predict([[0.5], [12]]).tolist() == classes
    assert model.score(X, y) == 1


def test_minus_one_and_one_are_two_classes():
    with pytest.warns(UserWarning, match="two classes") as caught:
        assert mg.GraphClassifier().fit(X, [-1, -1, 1, 1]).classes_.tolist() == [-1, 1]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("y", "marker", "expected"),
    [
        ([-1, -1, 1, 1], -1, [1, 1, 1, 1]),
        ([-1, 0, 0, 2], 0, [-1, -1, 2, 2]),
        ([-1, -1, 2, 2], None, [-1, -1, 2, 2]),
        (["a", "?", None, "b"], "?", list("aabb")),
    ],
)
def test_unlabeled_overrides_the_rule(y, marker, expected):
    assert mg.GraphClassifier(unlabeled=marker).fit(X, y).transduction_.tolist() == expected


@pytest.mark.parametrize("names", [np.arange(1, 11), np.arange(10)[::-1] * 4000 + 7])
def test_class_names_do_not_matter(digits, names):
    X, y = digits[0][:400], digits[1][:400]
    given = draw_labels(y, 3, 0)
    plain = mg.GraphClassifier().fit(X, given).transduction_
    renamed = mg.GraphClassifier().fit(X, np.where(given < 0, -1, names[given])).transduction_
    np.testing.assert_array_equal(renamed, names[plain])


def test_series_and_mappings_are_aligned_by_key():
    frame = pd.DataFrame(X, index=list("pqrs"))
    for y in pd.Series({"s": "b", "r": None, "q": None, "p": "a"}), {"s": "b", "p": "a"}:
        assert mg.GraphClassifier().fit(frame, y).transduction_.tolist() == list("aabb")
        assert mg.propagate(mg.knn_graph(frame, 1), y).labels.tolist() == list("aabb")


def test_a_series_goes_by_position_when_rows_have_no_names():
    y = pd.Series(["a", None, None, "b"], index=[3, 2, 1, 0])
    assert mg.GraphClassifier().fit(X, y).transduction_.tolist() == list("aabb")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ({0: "a", "zebra": "b"}, "zebra"),
        (pd.Series(["a", "b"], index=[1, 1]), "1 more than once"),
        ([None] * 4, "no label"),
        ([-1] * 4, "no label"),
        ({}, "no label"),
        ("colour", "colour"),
        ([0, 1], "2 labels for 4 rows"),
        ([0.5, 1, 2, 3], "continuous"),
        (np.eye(4), "1d array"),
    ],
)
def test_bad_labels_name_their_cause(y, message):
    with pytest.raises(ValueError, match=message):
        mg.propagate(nx.path_graph(4), y)


def test_one_class_is_predicted():
    model = mg.GraphClassifier().fit(X, [None, "a", None, None])
    assert model.predict([[99]]).tolist() == ["a"]


@pytest.mark.slow
def test_only_labelled_rows_are_scored(digits):
    X, y = digits[0][:300], digits[1][:300]
    given = draw_labels(y, 10, 0)
    model = mg.GraphClassifier(mg.KNNAffinity())
    assert model.fit(X, given).score(X, given) == 1
    assert cross_val_score(model, X, given, cv=3).min() > 0.8
    named = np.where(given < 0, None, given.astype(str))
    search = GridSearchCV(model, {"graph__n_neighbors": [5, 8]}, cv=KFold(3)).fit(X, named)
    assert search.best_score_ > 0.8


def test_minus_one_beside_a_gap_is_flagged_where_it_looks_like_a_marker():
    with pytest.warns(UserWarning, match="-1, which 5 rows have, is read as a class.*unlabeled="):
        fit([0, 1, np.nan, *[-1] * 5])
    with warnings.catch_warnings(action="error"):
        fit([-1, -1, 1, *[None] * 5])
    with pytest.warns(UserWarning, match="Most targets are -1"):
        mg.GraphRegressor().fit(np.eye(5), [0.5, 2.0, -1, -1, -1])


def test_a_single_class_points_to_rank():
    with pytest.warns(UserWarning, match="use rank"):
        mg.propagate(nx.path_graph(4), {0: "a", 1: "a"})
    with pytest.warns(UserWarning, match="use rank"):
        mg.GraphClassifier().fit(np.eye(4), {0: "a", 1: "a"})


@pytest.mark.parametrize("index", [list("wxyz"), [10, 11, 12, 13]])
def test_a_series_names_the_nodes_of_a_matrix(index):
    W, y = mg.adjacency(nx.path_graph(4)), pd.Series(["a", None, None, "b"], index)
    assert mg.propagate(W, y).to_frame()["prediction"].to_dict() == dict(
        zip(index, "aabb", strict=True)
    )
    assert mg.explain(W, y, index[1]).paths[index[0]] == index[:2]


def test_a_shuffled_series_keeps_each_rule_and_is_flagged():
    y = pd.Series(["a", None, None, "b"], [3, 2, 1, 0])
    with pytest.warns(UserWarning, match="matched by position"):
        assert mg.GraphClassifier().fit([[0], [1], [8], [9]], y).transduction_[0] == "a"
    with pytest.warns(UserWarning, match="matched by index"):
        assert mg.propagate(mg.adjacency(nx.path_graph(4)), y).labels[0] == "b"


def test_a_shuffled_series_is_flagged_where_the_rows_index_may_have_been_reset():
    X, y = pd.DataFrame({"a": [0, 1, 8, 9]}), pd.Series(["a", None, None, "b"], [3, 2, 1, 0])
    with pytest.warns(UserWarning, match="matched by index"):
        assert mg.GraphClassifier().fit(X, y).transduction_[0] == "b"
    with pytest.warns(UserWarning, match="matched by index"):
        mg.propagate(nx.path_graph(4), y)
    with warnings.catch_warnings(action="error"):
        mg.propagate(nx.path_graph([1, 0, 2, 3]), y)  # These nodes have names of their own.


def test_whole_measurements_are_flagged_and_numbered_classes_are_not():
    rows = np.random.default_rng(0).integers(30, size=40)
    with pytest.warns(UserWarning, match="use a regressor"):
        mg.propagate(nx.path_graph(500), dict(enumerate(7 * rows)), "gfhf")
    with warnings.catch_warnings(action="error"):
        for classes in rows, 7 * np.arange(30), 7 * np.tile(rows, 5):
            mg.propagate(nx.path_graph(500), dict(enumerate(classes)), "gfhf")


def test_a_model_of_a_table_asks_for_a_table():
    X = pd.DataFrame({"price": ["$1.00", "$2.00", "$8.00", "$9.00"], "kind": list("ppqq")})
    model = mg.GraphClassifier().fit(X, {0: "a", 3: "b"})
    for new in X.iloc[0], X.to_numpy():
        with pytest.raises(ValueError, match="The fit had a table"):
            model.predict(new)


@pytest.mark.parametrize(
    "y",
    [
        da.from_array(np.ma.array([7, 8, 8, 9], mask=[0, 1, 1, 0]), chunks=2),
        pl.Series([7, None, None, 9]),
        pl.DataFrame({"y": [7, None, None, 9]}),
        pa.chunked_array([[7, None], [None, 9]]),
    ],
    ids=lambda y: type(y).__name__,
)
def test_every_librarys_gaps_are_unlabelled(y):
    model = mg.GraphClassifier().fit(X, y)
    assert model.transduction_.tolist() == np.repeat(model.classes_, 2).tolist()
    assert len(model.classes_) == 2 and model.classes_.dtype.kind == "i"


def fit(y, **options):
    return mg.GraphClassifier(**options).fit(np.arange(len(y))[:, None], y).classes_.tolist()


def spread(y, **options):
    return mg.propagate(nx.path_graph(len(y)), y, **options).classes.tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("call", [fit, spread])
@pytest.mark.parametrize("gap", ["nan", "NaN ", "<NA>", "#N/A", "-1.0", " -1", "-1,00"])
def test_a_gap_that_became_text_is_no_class(call, gap):
    assert call(["a", gap, gap, "b"]) == ["a", "b"]
    assert gap in call(["a", gap, gap, "b"], unlabeled=None)


@pytest.mark.parametrize("call", [fit, spread])
@pytest.mark.parametrize("word", ["Unknown", "N/A", "?", "unlabelled", "None", "NA"])
def test_a_word_for_no_label_is_noticed(call, word):
    y = ["a", word, word, word, None, "b"]
    with pytest.warns(UserWarning, match="which 3 rows have, is read as a class"):
        assert word in call(y)
    with warnings.catch_warnings(action="error"):
        assert call(y, unlabeled=word) == ["a", "b"]


@pytest.mark.parametrize("call", [fit, spread])
@pytest.mark.parametrize(
    ("names", "message"),
    [
        *(
            (pair, "differ only by")
            for pair in [
                ["a", "a "],
                ["card_arrival", "Card arrival"],
                [1, "1.0"],
                [True, "TRUE"],
                ["caf\xe9", "cafe\u0301"],
            ]
        ),
        (["red", "big", "red; big"], "several tags"),
        (["red#big", "big#red"], "several tags"),
        (list(range(30)), "30 classes for 31 rows"),
    ],
)
def test_classes_that_were_not_meant_are_noticed(call, names, message):
    with pytest.warns(UserWarning, match=message):
        assert len(call([*names, None])) == len(names)


@pytest.mark.filterwarnings("error")
def test_classes_that_only_look_alike_pass():
    names = ["none", "A", "A-", "A+", "C", "C#", "C++", "1-2", "12", "-12", "sci/tech", "+", "-"]
    assert len(spread([*names, None])) == len(names)


def test_an_identifier_as_y_is_refused_at_once_where_it_cannot_fit():
    with pytest.raises(MemoryError, match="identifiers"):
        fit(np.arange(500_000))


def test_lists_as_labels_get_the_way_to_tags():
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        fit(pd.Series([["a"], ["a", "b"], None]))


def test_targets_may_be_spelled_as_columns_are():
    found = mg.GraphRegressor().fit(X, ["$1,200.50", "n/a", "", "($30)"]).transduction_
    assert found[[0, 3]].tolist() == [1200.5, -30]
    with pytest.raises(ValueError, match="must be numbers; got 'much'"):
        mg.GraphRegressor().fit(X, ["1", "2", "3", "much"])


@pytest.mark.slow
def test_dask_gets_the_classes_as_they_are_and_no_multiindex():
    model = mg.GraphClassifier().fit(X, [1, None, None, "other"])
    assert model.to_dask()[0]["prediction"].compute().tolist() == [1, 1, "other", "other"]
    model.fit(pd.DataFrame(X, pd.MultiIndex.from_product([["a", "b"], ["c", "d"]])), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="no MultiIndex"):
        model.to_dask()


@pytest.mark.parametrize("marker", [99, 99.0, "99", "99.0"])
def test_a_marker_that_is_a_number_matches_in_either_type(marker):
    assert fit([0, 99, 99, 1], unlabeled=marker) == [0, 1]
    assert fit(["0", "99", "99.0", "1"], unlabeled=marker) == ["0", "1"]

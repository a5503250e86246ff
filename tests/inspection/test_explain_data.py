import doctest
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import manifoldgraphs as mg

NAMES = list("abcde")
COLUMNS = {
    "note": [f"{name}: a remark of more than thirty characters" for name in NAMES],
    "colour": ["red", "red", "red", "blue", "blue"],
    "size": [100.0, 101.0, 150.0, 180.0, 200.0],
    "day": pd.to_datetime(["2024-12-01", "2020-01-01", "2021-01-01", "2022-01-01", "2020-01-02"]),
    "gap": [1.0, None, 2.0, 3.0, 4.0],
}


def why_b(data):
    return mg.explain(nx.path_graph(NAMES), {"a": "cat", "e": "dog"}, "b", "gfhf", data=data)


def test_a_row_stands_beside_its_sources_and_the_runner_up():
    why = why_b(pd.DataFrame(COLUMNS, NAMES))
    assert (why.runner_up, why.runner_up_confidence) == ("dog", pytest.approx(0.25))
    assert why.agrees == {"a": ["colour", "size"], "e": ["day"]}
    assert why.differs == {"a": ["day"], "e": ["colour", "size"]}
    for shown in repr(why), why._repr_html_():
        assert [note in shown for note in COLUMNS["note"]] == [True, True, False, False, True]
        assert "ahead of" in shown
    assert repr(pickle.loads(pickle.dumps(why))) == repr(why)


def test_every_kind_of_table_gives_the_same_explanation():
    frame = pd.DataFrame(COLUMNS, NAMES)
    longer = frame.reindex([*NAMES[::-1], "z"])
    for data in longer, frame.convert_dtypes(), pl.from_pandas(frame):
        assert repr(why_b(data)) == repr(why_b(frame))
    texts = COLUMNS["note"]
    by_name = dict(zip(NAMES, texts, strict=True))
    for data in by_name, pd.Series(by_name)[::-1], pl.Series(texts), np.array(texts):
        assert repr(why_b(data)) == repr(why_b(texts))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (["one", "two"], "2 entries for 5 rows"),
        (pd.DataFrame(COLUMNS), "lacks the row 'a'"),
        (pd.DataFrame(COLUMNS, list("aabcd")), "repeats 'a'"),
        ({"size": [1, 2, 3, 4, 5]}, "No key of data is a row"),
        ("abcde", "one entry a row"),
    ],
)
def test_data_that_does_not_match_is_refused(data, words):
    with pytest.raises((TypeError, ValueError), match=words):
        why_b(data)


def test_a_shuffled_index_for_unnamed_rows_is_matched_by_position_with_a_warning():
    weights = nx.to_scipy_sparse_array(nx.path_graph(3))
    with pytest.warns(UserWarning, match="shuffled"):
        why = mg.explain(weights, {0: "x"}, 1, data=pd.Series(["p", "q", "r"], [2, 0, 1]))
    assert [line[-1] for line in repr(why).splitlines()[2:]] == ["q", "p"]


def test_text_stays_text():
    html = why_b(pd.DataFrame({"<i>": ["<script>$x$"] * 5}, NAMES))._repr_html_()
    assert "&lt;script&gt;<span>$</span>" in html
    assert "<script>" not in html
    assert "<i>" not in html


def test_of_many_columns_those_that_tell_the_classes_apart_are_shown():
    frame = pd.DataFrame(np.ones((5, 40)), NAMES).assign(telling=[0, 0, 5, 9, 9])
    lines = repr(why_b(frame)).splitlines()
    assert lines[4].split()[0] == "telling"
    assert lines[-1] == "- Not shown: 29 columns."


@pytest.fixture(scope="module")
def blobs():
    X, y = make_blobs(160, 4, centers=3, cluster_std=4, random_state=0)
    return X[:150], dict(enumerate(y[:12])), X[150:]


@pytest.mark.parametrize(
    "kind", [mg.GraphClassifier, mg.LaplacianRLSClassifier, mg.MultiManifoldClassifier]
)
def test_new_rows_are_explained_as_they_are_predicted(blobs, kind):
    X, labels, new = blobs
    model = kind().fit(X, labels)
    whys = mg.explain(model, new=new, data=X)
    assert [why.label for why in whys] == model.predict(new).tolist()
    for why, probabilities in zip(whys, model.predict_proba(new), strict=True):
        shares = [why.class_shares.get(name, 0) for name in model.classes_]
        np.testing.assert_allclose(shares, probabilities, atol=1e-9)
        assert "was given" not in repr(why)
    assert whys._repr_html_().count("New row") == len(new)
    ax = mg.draw_explanation(model, whys[0], ax=Figure().subplots(), pos=X[:, :2])
    assert ax.get_title().startswith("Why new row 0")


def test_a_new_rows_shares_are_its_neighbours_means(blobs):
    X, labels, new = blobs
    model = mg.GraphRegressor(method="gfhf").fit(X, {row: float(row) for row in labels})
    (why,), edges = mg.explain(model, new=new[:1]), model.affinity_.extend(new[:1])
    theirs = [mg.explain(model, int(node)).sources for node in edges.indices]
    for source, share in why.sources.items():
        mean = np.average([found.get(source, 0) for found in theirs], weights=edges.data)
        assert share == pytest.approx(mean, abs=1e-8)
        assert why.paths[source][0] == source
        assert why.paths[source][-1] in edges.indices
    assert why.label == pytest.approx(model.predict(new[:1])[0])


def test_new_rows_keep_their_names_and_columns(blobs):
    X, labels, new = blobs
    frame, new = (pd.DataFrame(rows, columns=list("pqrs")) for rows in (X, new[:2]))
    model = mg.GraphClassifier().fit(frame, labels)
    whys = mg.explain(model, new=new.set_axis(["n", "n"]), data=frame)
    assert [why.node for why in whys] == ["n", "n"]
    assert f"{new['q'][1]:.6g}" in repr(whys[1])
    assert whys[1].agrees == mg.explain(model, new=pl.from_pandas(new), data=frame)[1].agrees


@pytest.mark.filterwarnings("ignore:n_neighbors")
def test_new_texts_pass_through_a_pipeline():
    texts = [f"{word} {n}0" for word in ("lost card", "late refund") for n in range(30)]
    model = make_pipeline(TfidfVectorizer(), mg.GraphClassifier())
    model.fit(texts, {0: "card", 30: "refund"})
    (why,) = mg.explain(model, new=["my refund is late"], data=texts)
    assert why.label == "refund"
    assert "my refund is late" in repr(why)
    assert "late refund 00" in repr(why)


def test_new_needs_a_model_and_no_node(blobs):
    X, labels, new = blobs
    with pytest.raises(ValueError, match="needs a fitted model"):
        mg.explain(mg.knn_graph(X), labels, new=new)
    with pytest.raises(TypeError, match="Call explain"):
        mg.explain(mg.GraphClassifier().fit(X, labels), node=3, new=new)


@pytest.mark.parametrize("n_labels", [0, 14])
def test_class_names_and_guesses_are_evidence_and_take_no_labels_share(n_labels):
    X, y, centres = make_blobs(120, 6, cluster_std=2.5, random_state=0, return_centers=True)
    labels = {row: "abc"[y[row]] for row in range(n_labels) if y[row] < 2}
    row, guesses = int(np.flatnonzero(y == 2)[-1]), ["abc"[code] for code in y]
    sources = {"model": guesses, "rules": [None if code == 2 else "abc"[code] for code in y]}
    model = mg.GraphClassifier(classes=dict(zip("abc", centres, strict=True)))
    why = mg.explain(model.fit(X, labels, guesses=sources), row)
    assert why.guesses == {"model": "c", "rules": None}
    assert "Guess of 'model': 'c'" in str(why)
    for found in why, *mg.explain(model, new=X[[row]] + 0.1):
        weights = model.choices_["weights"]
        assert found.evidence == {name: ("c", weights[name]) for name in ("names", "guesses")}
        assert "Evidence from names" in str(found)
        assert sum(found.sources.values()) == pytest.approx(bool(labels) * (1 - found.confidence))


def test_the_manuals_examples_run():
    page = Path(__file__).parents[2] / "docs" / "checking.md"
    assert doctest.testfile(str(page), module_relative=False).failed == 0


def test_an_identifier_that_the_model_left_out_is_shown_but_is_no_evidence():
    X, y = make_blobs(200, centers=2, random_state=0)
    table = pd.DataFrame(X, columns=["u", "v"]).assign(id=np.arange(9000, 9200))
    with pytest.warns(UserWarning, match="left out, as identifiers"):
        model = mg.GraphClassifier().fit(table, dict(enumerate(y[:10])))
    why = mg.explain(model, 50, data=table)
    assert set().union(*why.agrees.values(), *why.differs.values()) == {"u", "v"}
    assert "9050" in str(why)


@pytest.mark.filterwarnings("error")
def test_a_campaigns_explanation_says_where_the_result_has_another_label():
    X, y = make_blobs([60, 60, 60], 2, centers=[(0, 0), (8, 0), (16, 0)], random_state=0)
    campaign = mg.Campaign(X, recheck=False, random_state=0)
    campaign.label({row: "abb"[y[row]] for row in range(20) if y[row] < 2})
    campaign.label({row: "abb"[y[row]] for row in campaign.audit(40)})
    # After the audit, these answers make the model prefer another class for the third blob.
    campaign.label(dict.fromkeys(np.flatnonzero(y == 2)[:16].tolist(), "a"))
    result = campaign.result()
    is_outvoted = result.label != campaign.to_frame().prediction

    why = mg.explain(campaign, is_outvoted.idxmax(), data=pd.DataFrame(X))
    assert (why.label, why.result_label) == ("a", "b")
    assert "result() has 'b'" in str(why)
    why = mg.explain(campaign, (~is_outvoted & (result.source == "predicted")).idxmax())
    assert why.result_label is None
    assert "result()" not in str(why)

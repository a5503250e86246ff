import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_swiss_roll
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression

import manifoldgraphs as mg

N = 150
RNG = np.random.default_rng(0)
TRUTH = np.arange(N) % 2
WORDS = [["card", "payment", "declined", "shop"], ["transfer", "abroad", "pending", "bank"]]
TABLE = pd.DataFrame(
    {
        "amount": np.where(np.arange(N) % 7, RNG.normal(TRUTH, 0.5) * 1e4, np.nan),
        "count": RNG.integers(5, size=N),
        "colour": np.where(np.arange(N) % 9, np.array(["red", "blue"])[TRUTH], None),
        "flag": RNG.random(N) < 0.5,
        "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(9999, size=N), "h"),
        "note": [" ".join(RNG.choice(WORDS[c], 5)) for c in TRUTH],
    }
)
KINDS = dict(zip(TABLE, ["number", "number", "category", "boolean", "date", "text"], strict=True))
Y = dict(enumerate(TRUTH[:20].tolist()))
FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "nullable": pd.DataFrame.convert_dtypes,
    "objects": lambda table: table.astype(object),
    "csv": lambda table: pd.read_csv(io.StringIO(table.to_csv(index=False))),
    "all text": lambda table: table.astype({"amount": str, "count": str, "when": str}),
    "marked gaps": lambda table: table.assign(amount=table["amount"].astype(object).fillna("?")),
    "categorical": lambda table: table.astype({"colour": "category"}),
    "other units": lambda table: table.assign(amount=table["amount"] * 1e-9),
    "time zone": lambda table: table.assign(when=table["when"].dt.tz_localize("Asia/Tokyo")),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_one_graph(form):
    given = FORMS[form](TABLE)
    expected, found = mg.AdaptiveAffinity().fit(TABLE), mg.AdaptiveAffinity().fit(given)
    assert found.choices_["columns"] == KINDS
    assert_allclose(found.adjacency_.toarray(), expected.adjacency_.toarray(), atol=1e-5)
    assert found.extend(given).argmax(axis=1).tolist() == list(range(N))


@pytest.mark.slow
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "model",
    [
        mg.GraphClassifier(),
        mg.GraphClassifier(mg.ManifoldFittedAffinity()),
        mg.GraphRegressor(),
        mg.LaplacianRLSClassifier(),
        mg.MultiManifoldClassifier(LogisticRegression(), n_sets=2),
        mg.SizeConstrainedSpectralClustering(2),
    ],
    ids=repr,
)
def test_every_estimator_takes_a_table_with_new_categories_and_gaps(model, form):
    model = pickle.loads(pickle.dumps(model.fit(form(TABLE), Y)))
    new = TABLE.assign(colour="green", count=np.nan, flag=None, note=TABLE["note"] + " please")
    assert np.mean(np.round(model.predict(form(new))) == TRUTH) > 0.9
    with pytest.raises(ValueError, match="colour"):
        model.predict(form(TABLE.drop(columns="colour")))
    with pytest.raises(ValueError, match="'amount' must hold a number"):
        model.predict(form(TABLE.assign(amount="much")))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("names", [["count", "when", "note"], ["count", "noise"]])
def test_predict_finds_columns_by_name_and_ignores_others(form, names):
    table = TABLE.assign(noise=np.linspace(0, 1, N))
    model = mg.GraphClassifier().fit(form(table[names]), Y)
    expected = model.predict_proba(form(table[names]))
    assert_allclose(model.predict_proba(form(table[table.columns[::-1]])), expected)
    with pytest.raises(ValueError, match=r"lacks \['count'\]"):
        model.predict(form(table.drop(columns="count")))


def test_predict_needs_no_column_that_was_left_out():
    with pytest.warns(UserWarning, match="identifiers"):
        model = mg.GraphClassifier().fit(TABLE.assign(id=range(N))[["id", *TABLE]], Y)
    assert (model.predict(TABLE) == model.transduction_).all()


def test_numbered_columns_are_names_unless_they_are_mere_positions():
    table = pd.DataFrame(RNG.random((30, 2))).assign(kind="a")
    model = mg.GraphClassifier().fit(table, Y)
    assert_allclose(model.predict_proba(table[[1, 0, "kind"]]), model.predict_proba(table))
    with pytest.raises(ValueError, match=r"lacks \[1\]"):
        model.predict(table[[0, "kind"]])
    with pytest.raises(ValueError, match="3 features"):
        model.fit(table[[0, 1]], Y).predict(pd.DataFrame(np.ones((2, 3))))


@pytest.fixture(scope="module")
def roll():
    """A table, some targets, and what is predicted from them."""
    X, t = make_swiss_roll(400, random_state=0)
    table, y = pd.DataFrame(X, columns=list("xyz")), dict(enumerate(t[:40]))
    return table, y, mg.GraphRegressor().fit(table, y).transduction_


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(400)),
        ("n", RNG.permutation(1000)[:400]),
        ("row", np.arange(400.0)),
        ("customerId", RNG.integers(10**12, size=400)),
        ("n", [f"{number:x}-a{number}" for number in RNG.integers(10**12, size=400)]),
        ("n", [f"Order {number}" for number in range(400)]),
    ],
)
def test_an_identifier_is_left_out_and_named_once(name, values, roll):
    table, y, expected = roll
    with pytest.warns(UserWarning, match=f"left out.*'{name}'") as caught:
        model = mg.GraphRegressor().fit(table.assign(**{name: values}), y)
    assert len(caught) == 1 and model.choices_["columns"][name] == "identifier"
    assert_allclose(model.transduction_, expected)


@pytest.mark.filterwarnings("error")
def test_measurements_that_all_differ_are_kept():
    table = pd.DataFrame({"t": np.arange(99.0), "paid": RNG.permutation(10**6)[:99]})
    assert set(mg.AdaptiveAffinity().fit(table).choices_["columns"].values()) == {"number"}


def test_no_column_of_numbers_rules_by_its_unit():
    table = pd.DataFrame({"noise": RNG.random(N) * 1e6, "signal": TRUTH + RNG.random(N) / 9})
    assert (mg.GraphClassifier(method="gfhf").fit(table, Y).transduction_ == TRUTH).all()


def test_a_gap_in_a_column_that_had_none_takes_the_median():
    affinity = mg.KNNAffinity(1).fit(pd.DataFrame({"a": [0, 5, 99]}))
    assert affinity.extend(pd.DataFrame({"a": [None]})).toarray().tolist() == [[0, 1, 0]]


def test_encoders_tell_their_kind_of_column_and_the_rows_without_content():
    table = TABLE[["amount", "colour", "note"]].assign(
        note=TABLE["note"].mask(TABLE.index % 2 == 0)
    )
    affinity = mg.AdaptiveAffinity().fit(table)
    assert affinity._tabular[:4].all() and not affinity._tabular[4:].any()
    assert len(affinity._tabular) == affinity._data.shape[1] > 4
    assert np.flatnonzero(affinity._empty).tolist() == [0, 126]
    numbers = mg.AdaptiveAffinity().fit(TABLE[["amount", "count"]])
    assert numbers._tabular is None and numbers._empty is None


@pytest.mark.parametrize("columns", [["count", "amount"], ["count", "amount", "colour"]])
def test_a_column_that_varies_only_by_rounding_counts_as_constant(columns):
    rates = np.where(np.arange(N) % 5 < 2, 0.1 + 0.2, 0.3)
    tables = [TABLE[columns].fillna({"amount": 0}).assign(rate=rate) for rate in (rates, 0.3)]
    found, wanted = (mg.GraphClassifier().fit(X, Y).label_distributions_ for X in tables)
    assert_allclose(found, wanted, atol=0.01)


@pytest.mark.parametrize(
    "encoder",
    [None, {"note": HashingVectorizer(n_features=4096, analyzer="char_wb", ngram_range=(3, 3))}],
)
def test_texts_of_few_words_give_no_axes_of_rounding_noise(encoder):
    G = mg.GraphClassifier(encoder=encoder).fit(TABLE[["count", "note"]], Y).to_graph()
    spans = np.ptp([G.nodes[row]["x"] for row in G], axis=0)
    assert (spans == 0).any() and spans[spans > 0].min() > 1e-3


def test_counts_of_terms_beside_other_columns_are_reduced_for_new_rows_too():
    table = TABLE[["count", "note"]]
    model = mg.GraphClassifier(encoder={"note": HashingVectorizer(n_features=4096)}).fit(table, Y)
    assert len(model.to_graph().nodes[0]["x"]) <= 1 + N
    new = pd.DataFrame({"count": 1, "note": ["shop card", "bank abroad", None]})
    assert model.predict(new)[:2].tolist() == [0, 1] and len(model.predict(new[2:])) == 1

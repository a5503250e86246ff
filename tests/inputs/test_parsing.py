from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import manifoldgraphs as mg
from manifoldgraphs._inputs.features import read_rows

pytestmark = pytest.mark.filterwarnings("error")

N = 60
RNG = np.random.default_rng(0)
AMOUNTS = np.round(RNG.normal(size=N) * 10.0 ** RNG.integers(1, 7, N), 2)
MOMENTS = pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(10**6, size=N), "min")
DAYS = MOMENTS.normalize()


def read(cells, encoder=None, form=pd.DataFrame):
    """A column's kind, its z-scores, and a function that reads new cells."""

    def table(cells):
        return form({"c": cells, "k": ["k"] * len(cells)})

    model = mg.GraphClassifier(encoder=encoder and {"c": encoder})
    rows = read_rows(table(cells), model)
    return (
        rows.encoder.kinds["c"],
        rows.values[:, 0],
        lambda new: read_rows(table(new), model, reset=False).values[:, 0],
    )


def check(cells, clean, **options):
    (kind, found, again), (expected_kind, expected, _) = read(cells, **options), read(clean)
    assert kind == expected_kind
    assert_allclose(found, expected, atol=1e-9)
    for row in 0, 1, 2:  # Alone, a cell shows nothing of its column's spelling.
        assert_allclose(again(cells[row : row + 1]), expected[row], atol=1e-9)


def grouped(value, thousands, point):
    return f"{value:,.2f}".translate({ord(","): thousands, ord("."): point})


NUMBERS = {
    "dollars": lambda v: f"${v:,.2f}",
    "sign first": lambda v: f"{'-' * (v < 0)}£{abs(v):,.2f}",
    "accounts": lambda v: f"$ ({-v:,.2f})" if v < 0 else f" $ {v:,.2f} ",
    "brackets": lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}",
    "minus last": lambda v: f"{abs(v):.2f}{'-' * (v < 0)}",
    "true minus": lambda v: f"{v:+.2f}".replace("-", "\u2212"),
    "german": lambda v: grouped(v, ".", ",") + "\xa0€",
    "french": lambda v: grouped(v, "\u202f", ","),
    "swiss": lambda v: "CHF " + grouped(v, "\u2019", "."),
    "brazilian": lambda v: "R$ " + grouped(v, ".", ","),
    "polish": lambda v: grouped(v, " ", ",") + " zł",
    "code last": lambda v: f"{v:.2f} USD",
    "percent": lambda v: f"{v * 100:.0f} %",
    "unit": lambda v: f"{v:.2f} m²",
    "thousands": lambda v: f"{v / 1000:.5f}k" if abs(v) > 1000 else f"{v:.2f}",
    "scientific": lambda v: f"{v:.10E}".replace(".", ","),
    "arabic": lambda v: f"{v:.2f}".translate({46: 0x66B} | {48 + d: 0x660 + d for d in range(10)}),
    "decimal": lambda v: Decimal(f"{v:.2f}"),
}


@pytest.mark.parametrize("spell", NUMBERS.values(), ids=NUMBERS)
def test_a_number_in_any_spelling(spell):
    check(list(map(spell, AMOUNTS.tolist())), AMOUNTS)


def test_lakhs_millions_and_plurals():
    check(["₹1,20,000", "₹950", "₹12,34,567.50"], [120000, 950, 1234567.5])
    check(["$1.5 million", "$900 thousand", "$2B"], [1.5e6, 9e5, 2e9])
    check(["1 234 руб.", "5 руб.", "7,5 руб."], [1234, 5, 7.5])  # noqa: RUF001
    check(["1 day", "2 days", "30 days"], [1, 2, 30])


@pytest.mark.slow
@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=3, max_size=8),
    st.sampled_from([",.", ".,", " ,", " .", "'."]),
)
def test_any_cents_come_back(cents, marks):
    check([grouped(each / 100, *marks) for each in cents], np.array(cents) / 100)


@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%Y",
        "%d/%m/%Y",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%m/%d/%y",
        "%d-%m-%y",
        "%Y/%m/%d",
        "%Y. %m. %d.",
        "%Y年%m月%d日",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%A, %d %B %Y",
        "%b. %d %Y",
        "%d%b%Y",
    ],
)
def test_a_date_in_any_spelling(form):
    check([day.strftime(form) for day in DAYS], DAYS)


@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y, %H:%M:%S",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%B %d, %Y at %I:%M%p",
        "%a %b %d %H:%M:%S +0000 %Y",
    ],
)
def test_a_moment_in_any_spelling(form):
    check([moment.strftime(form) for moment in MOMENTS], MOMENTS)


def test_other_languages_months_and_clocks():
    days = [date(2020, 3, 3), date(2021, 8, 1), date(2019, 12, 24)]
    check(["Di., 3. März 2020", "dimanche 1er août 2021", "24 de diciembre de 2019"], days)
    check(["March 3rd, 2020", "1 ago 2021", "24. Dez. 2019"], days)
    months = [day.replace(day=1) for day in days]
    for cells in ["Mar-20", "Aug-21", "Dec-19"], ["2020-03", "08/2021", "December 2019"]:
        check(cells, months)
    spans = [timedelta(hours=hours) for hours in (9.5, 14, 50)]
    check(["9:30", "2:00 PM", "2 days 02:00:00"], spans)


@pytest.mark.parametrize("gap", ["", " ", "N/A", "#N/A", "n.a.", "NULL", "--", "?", "<NA>", "\\N"])
def test_a_gap_in_any_spelling(gap):
    check([gap, *(f"${v:,.2f}" for v in AMOUNTS)], [np.nan, *AMOUNTS])


@pytest.mark.parametrize("stray", ["unknown", "#DIV/0!", "5 €", "1,5", "$5 m"])
def test_a_stray_cell_is_a_gap_and_is_named_once(stray):
    with pytest.warns(UserWarning, match="'c' is read as a number") as caught:
        check([stray, *(f"${v:,.2f}" for v in AMOUNTS)], [np.nan, *AMOUNTS])
    assert len(caught) == 1 and stray in str(caught[0].message)


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001", "94110"],
        ["2", "4", "more"],
        ["12A", "12B", "14C"],
        ["10-19", "20-29", "30-39"],
        ["1.2.3", "1.10.0", "2.0.1"],
        ["March", "May", "June"],
        ["Room 12", "Room 14", "Hall 2020"],
    ],
)
def test_codes_stay_categories(cells):
    assert read(cells * 20)[0] == "category"


@pytest.mark.parametrize(
    ("cells", "spelling", "clean"),
    [
        (["03/04/2024", "05/04/2024", "01/06/2024"], "day first", ["04-03", "04-05", "06-01"]),
        (["03/04/2024", "05/04/2024", "01/06/2024"], "month first", ["03-04", "05-04", "01-06"]),
        (["24-03-15", "24-05-20", "24-06-01"], "year first", ["03-15", "05-20", "06-01"]),
        (["1.234", "7", "2.500"], "decimal comma", [1234, 7, 2500]),
        (["1,234", "7", "2,500"], "decimal comma", [1.234, 7, 2.5]),
    ],
)
def test_a_doubt_is_named_and_can_be_settled(cells, spelling, clean):
    with pytest.warns(UserWarning, match=f"'c' is ambiguous.*{spelling}"):
        read(cells)
    check(cells, [f"2024-{v}" if isinstance(v, str) else v for v in clean], encoder=spelling)


def test_predict_refuses_another_spelling():
    with pytest.raises(ValueError, match=r"written 'day first'.*12/25/2020"):
        read(list(DAYS.strftime("%d/%m/%Y")))[2](["01/02/2020", "12/25/2020"])
    with pytest.raises(ValueError, match=r"number in kg.*300 g"):
        read(["5 kg", "7 kg"])[2](["300 g"])


def test_a_category_of_too_many_values_is_named():
    cells = [f"x{value}" for value in RNG.integers(400, size=900)]
    with pytest.warns(UserWarning, match="'c' is read as a category.*encoder={'c': 'text'}"):
        read(cells)
    assert [read(cells, kind)[0] for kind in ("text", "category")] == ["text", "category"]


def test_a_category_in_two_spellings_is_joined_or_named():
    check(["caf\xe9", "cafe\u0301 ", "\uff54ea", "tea"], ["caf\xe9", "caf\xe9", "tea", "tea"])
    for slip in "Tea", "tea.":
        with pytest.warns(UserWarning, match="'c' has categories that differ only"):
            read(["tea", slip, "coffee"])


WHOLE = RNG.integers(9, size=N)
GAPPED = [None, *WHOLE[1:].tolist()]
TYPED = [
    *(
        (pd.DataFrame, pd.array(GAPPED, dtype), GAPPED)
        for dtype in ("Int8", "Float32", "int64[pyarrow]", "double[pyarrow]")
    ),
    (pd.DataFrame, pd.arrays.SparseArray(WHOLE), WHOLE),
    (pd.DataFrame, WHOLE.astype(np.float16), WHOLE),
    (pd.DataFrame, pd.array([2**60 * v for v in (0, 1, 3)], "uint64[pyarrow]"), [0, 1, 3]),
    (pd.DataFrame, DAYS.to_period("D"), DAYS),
    (pd.DataFrame, pd.array(DAYS.date, "date32[pyarrow]"), DAYS),
    (pd.DataFrame, pd.array([None, *DAYS], "timestamp[s][pyarrow]"), [pd.NaT, *DAYS]),
    (pd.DataFrame, ["TRUE", "false", "True"], [True, False, True]),
    (pd.DataFrame, pd.array([True, None, False], "boolean"), [True, None, False]),
    (pl.DataFrame, pl.Series(GAPPED, dtype=pl.Decimal(9, 2)), GAPPED),
    (pl.DataFrame, pl.Series(GAPPED, dtype=pl.Int128), GAPPED),
    (pl.DataFrame, pl.Series(list(DAYS.date)), DAYS),
    (pl.DataFrame, pl.Series(list(MOMENTS.time)), MOMENTS - DAYS),
    (pa.table, pa.array(GAPPED, pa.uint64()), GAPPED),
    (pa.table, pa.array([None, Decimal("1.5"), Decimal(7)]), [None, 1.5, 7]),
    (pa.table, pa.array(MOMENTS - DAYS), MOMENTS - DAYS),
    (pa.table, pa.array(list("abab")).dictionary_encode(), list("abab")),
    (pa.table, pa.array(list("abab"), pa.string_view()), list("abab")),
]


@pytest.mark.parametrize(("form", "cells", "clean"), TYPED)
def test_the_types_that_libraries_hold(form, cells, clean):
    check(cells, clean, form=form)


def test_arrow_keeps_an_index_that_is_no_feature():
    table = pd.DataFrame({"a": AMOUNTS}, RNG.permutation(10**6)[:N])
    kinds = mg.KNNAffinity().fit(pa.Table.from_pandas(table)).choices_["columns"]
    assert kinds == {"a": "number", "__index_level_0__": "index"}


@pytest.mark.slow
@pytest.mark.parametrize(("form", "cells", "clean"), TYPED)
def test_a_campaigns_file_knows_rows_of_every_type_again(form, cells, clean, tmp_path):
    table = form({"c": cells, "x": np.arange(len(cells)) / 3})
    mg.Campaign(table, path=tmp_path / "labels.db").label({0: "a", 1: "b"})
    resumed = mg.Campaign(table, path=tmp_path / "labels.db").result()
    assert resumed.index[resumed["source"] == "given"].tolist() == [0, 1]

"""Columns of vectors, tags and records, and the containers of Arrow and Hugging Face."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import manifoldgraphs as mg

N = 40
RNG = np.random.default_rng(0)
TRUTH = np.arange(N) % 2
Y = dict(enumerate(TRUTH[:8].tolist()))
VECTORS = (np.eye(8)[TRUTH] + RNG.normal(0, 0.1, (N, 8))).round(4)
LISTS = VECTORS.tolist()
WORDS = [["card", "payment", "declined", "shop"], ["transfer", "abroad", "pending", "bank"]]
TEXTS = [" ".join(RNG.choice(WORDS[c], 6)) for c in TRUTH]


def read(X, encoder=None):
    """A quick model, and the numbers that it made of the rows."""
    model = mg.GraphClassifier(mg.KNNAffinity(5), method="gfhf", encoder=encoder).fit(X, Y)
    G = model.to_graph()
    return model, np.array([G.nodes[row]["x"] for row in G])


def column(cells):
    return pd.DataFrame({"c": pd.Series(cells, dtype=object)})


def each(convert):
    return lambda rows: column([row and convert(row) for row in rows])


VECTOR_FORMS = {
    "lists": column,
    "tuples": each(tuple),
    "arrays": each(np.array),
    "json": each(json.dumps),
    "printed": each(lambda row: str(np.array(row))),
    "printed scalars": each(lambda row: str(list(np.array(row)))),
    "series": pd.Series,
    "arrow": lambda rows: pa.table({"c": rows}),
    "arrow array": pa.array,
    "arrow fixed": lambda rows: pa.table({"c": pa.array(rows, pa.list_(pa.float32(), 8))}),
    "arrow in pandas": lambda rows: pa.table({"c": rows}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda rows: pl.DataFrame({"c": rows}),
    "polars array": lambda rows: pl.DataFrame({"c": rows}, {"c": pl.Array(pl.Float32, 8)}),
}


@pytest.mark.filterwarnings("error:.*olumn")
@pytest.mark.parametrize("name", VECTOR_FORMS)
def test_a_column_of_embeddings_is_its_matrix(name):
    form = VECTOR_FORMS[name]
    model, numbers = read(form([*LISTS[:-1], None]))
    assert list(model.choices_["columns"].values()) == ["vector"]
    assert_allclose(numbers, [*LISTS[:-1], VECTORS[:-1].mean(axis=0)], atol=1e-6)
    model = pickle.loads(pickle.dumps(model))
    for new in form(LISTS[10:14]), VECTORS[10:14]:
        assert model.predict(new).tolist() == [0, 1, 0, 1]


def test_embeddings_in_any_unit_count_as_eight_columns():
    _, numbers = read(column((VECTORS * 1e-6).tolist()).assign(size=RNG.random(N)))
    assert_allclose([numbers[:, :8].var(axis=0).sum(), numbers[:, 8].var()], [8, 1])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (LISTS[0][:7], "different lengths: 7 numbers at position 39, where 8"),
        ([np.inf] * 8, "infinity"),
        (str(np.linspace(0, 1, 2000)), "cut short"),
    ],
)
def test_a_wrong_vector_is_refused(cell, message):
    wrong = column([*LISTS[:-1], cell])
    with pytest.raises(ValueError, match=message):
        read(wrong)
    with pytest.raises(ValueError, match=message):
        read(column(LISTS))[0].predict(wrong)


@pytest.mark.filterwarnings("error:.*olumn")
@pytest.mark.parametrize("form", [column, pa.array, lambda c: pl.DataFrame({"c": c}), list])
def test_records_are_read_as_their_fields(form):
    sizes = RNG.random(N).tolist()
    records = [{"a": {"size": size}, "note": text} for size, text in zip(sizes, TEXTS, strict=True)]
    records[-1] = {}
    flat = pd.DataFrame({"note": [*TEXTS[:-1], None], "size": [*sizes[:-1], None]})
    model, numbers = read(form(records))
    assert list(model.choices_["columns"].values()) == ["record", "record", "text", "number"]
    assert_allclose(numbers, read(flat)[1], atol=1e-9)
    new = form([{"note": "shop card", "other": 1}, {"note": "bank abroad", "other": 2}])
    assert pickle.loads(pickle.dumps(model)).predict(new).tolist() == [0, 1]


def test_a_field_takes_an_encoder_and_its_record_is_needed_for_new_rows():
    table = column([{"code": int(c), "noise": RNG.random()} for c in TRUTH]).assign(same="a")
    model, _ = read(table, {"c.code": "category", "c.noise": "drop", "same": "drop"})
    assert model.choices_["columns"]["c.code"] == "category"
    assert (model.predict(table[["c"]]) == TRUTH).all()
    with pytest.raises(ValueError, match=r"lacks \['c'\]"):
        model.predict(table[["same"]])


def test_lists_of_words_are_tags_or_a_text():
    cells = [["new", "red"], np.array(["blue"], object), "red", []] * 10
    model, numbers = read(column(cells))
    assert model.choices_["columns"] == {"c": "tags"}
    assert numbers[:4].tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert model.predict(column([["red", "unseen"], ["blue"]])).tolist() == [0, 1]

    texts = [f"{text} word{row}" for row, text in enumerate(TEXTS)]
    assert_allclose(read(column([text.split() for text in texts]))[1], read(column(texts))[1])


@pytest.mark.parametrize(
    "cell",
    [
        lambda row: [{"start": row}],
        lambda row: [[1, 2], [row]],
        lambda row: list(range(1 + row % 5)),
        lambda row: {f"{row} {key}": 1 for key in range(30)},
    ],
)
def test_what_cannot_be_read_is_named_and_left_out(cell):
    with pytest.warns(UserWarning, match=r"left out.*\['c'\]"):
        _, numbers = read(column(list(map(cell, range(N)))).assign(note=TEXTS))
    assert_allclose(numbers, read(TEXTS)[1])


@pytest.mark.filterwarnings("error:.*olumn")
@pytest.mark.parametrize("cell", [[], {}, np.array([])])
def test_empty_lists_and_records_are_gaps(cell):
    model, _ = read(column([cell] * N).assign(note=TEXTS))
    assert model.choices_["columns"] == {"c": "empty", "note": "text"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [lambda vector: vector, lambda vector: {"v": vector, "n": None}])
def test_a_campaign_knows_a_row_by_the_whole_of_a_long_vector(wrap, tmp_path):
    def start(vectors, form=column):
        return mg.Campaign(form([wrap(vector) for vector in vectors]), path=tmp_path / "job.db")

    vectors = np.tile(VECTORS, 130)
    start(vectors).label(Y)
    assert (start(vectors.tolist(), lambda c: pa.table({"c": c})).result()["label"] == TRUTH).all()
    vectors[:8, 500] += 1
    with pytest.raises((ValueError, UserWarning), match=r"contents|changed|differ"):
        start(vectors)


def test_a_record_batch_is_its_table():
    batch = pa.record_batch({"note": TEXTS, "size": RNG.random(N)})
    model, numbers = read(batch)
    assert_allclose(numbers, read(pa.table(batch))[1])
    assert (model.predict(batch.slice(10, 4)) == TRUTH[10:14]).all()


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("datasets")


def test_a_dataset_is_the_rows_that_it_shows(datasets, tmp_path):
    labels = np.where(np.arange(N) < 12, TRUTH, -1)
    data = datasets.Dataset.from_dict({"note": TEXTS, "label": labels, "truth": TRUTH})
    data = data.shuffle(seed=0).select(range(36)).filter(lambda row: row["note"] != TEXTS[20])
    truth = list(data["truth"])
    for X in data.select_columns("note"), data["note"], data.with_format("numpy", ["note"]):
        model = mg.GraphClassifier().fit(X, data["label"])
        assert model.transduction_.tolist() == model.predict(X).tolist() == truth
    campaign = mg.Campaign(data.select_columns("note"), data["label"], path=tmp_path / "job.db")
    assert campaign.result()["label"].tolist() == truth

    for wrong, advice in [
        (datasets.DatasetDict(train=data), r"splits \['train'\]"),
        (data.to_iterable_dataset(), "stream"),
        (data.with_transform(dict), "transform"),
    ]:
        with pytest.raises(TypeError, match=advice):
            mg.GraphClassifier().fit(wrong, Y)


@pytest.mark.filterwarnings("ignore:Pictures are compared")
def test_a_datasets_pictures_and_class_labels_are_read(datasets):
    def as_png(picture):
        file = io.BytesIO()
        picture.save(file, "png")
        return {"bytes": file.getvalue(), "path": None}

    pictures = [Image.new("L", (4, 4), int(150 * c + row)) for row, c in enumerate(TRUTH)]
    features = {"photo": datasets.Image(), "side": datasets.ClassLabel(names=["l", "r"])}
    cells = {"photo": list(map(as_png, pictures)), "side": TRUTH}
    data = datasets.Dataset.from_dict(cells, datasets.Features(features))
    assert read(data)[0].choices_["columns"] == {"photo": "image", "side": "category"}
    assert_allclose(read(data["photo"])[1], read(pictures)[1])
    _, reds = read(data["photo"], lambda batch: [each.getpixel((0, 0))[0] for each in batch])
    assert reds[:3, 0].tolist() == [0, 151, 2]

import os
import pickle
from zlib import crc32

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

import manifoldgraphs as mg

N = 80
RNG = np.random.default_rng(0)
TRUTH = np.arange(N) % 2
WORDS = [["card", "payment", "declined", "shop"], ["transfer", "abroad", "pending", "bank"]]
TEXTS = [" ".join(RNG.choice(WORDS[c], 6)) for c in TRUTH]
Y = dict(enumerate(TRUTH[:8].tolist()))
PIXELS = (RNG.random((N, 6, 6, 3)) * 60 + 150 * TRUTH[:, None, None, None]).astype(np.uint8)


def words(texts, width=16):
    def vector(word):
        return np.random.default_rng(crc32(word.encode())).normal(size=width)

    return np.array([np.mean([vector(word) for word in text.split()], axis=0) for text in texts])


def colours(pictures):
    opened = (Image.open(each) if not np.ndim(each) else each for each in pictures)
    return np.array([np.asarray(each).mean(axis=(0, 1)) for each in opened])


class Counting:
    def __init__(self):
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        return words(texts)


@pytest.fixture
def paths(tmp_path):
    for row, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / f"{row}.png")
    return [tmp_path / f"{row}.png" for row in range(N)]


FORMS = {
    "list": list,
    "array": np.array,
    "pandas": pd.Series,
    "polars": pl.Series,
    "arrow": lambda texts: pa.chunked_array([texts]),
    "table": lambda texts: pd.DataFrame({"message": texts}),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("form", "encoder"),
    [
        *((form, encoder) for form in FORMS for encoder in (None, words)),
        ("list", Counting()),
        ("list", TfidfVectorizer()),
        ("table", TfidfVectorizer()),
    ],
)
def test_every_encoder_and_every_form_of_texts_work_also_after_pickling(form, encoder):
    form = FORMS[form]
    model = clone(mg.GraphClassifier(encoder=encoder)).fit(form(TEXTS), Y)
    assert TEXTS[9] in str(mg.explain(model, 9))
    model = pickle.loads(pickle.dumps(model))
    assert (model.transduction_ == TRUTH).all()
    assert list(model.choices_["columns"].values()) == ["text"]
    for new_form in form, list, pd.Series:
        assert model.predict(new_form(["bank transfer", "card declined"])).tolist() == [1, 0]


def test_the_graph_is_that_of_the_vectors():
    found = mg.GraphRegressor(mg.KNNAffinity(), encoder=words).fit(TEXTS, Y).affinity_
    expected = mg.KNNAffinity().fit(words(TEXTS).astype(np.float32))
    assert_allclose(found.adjacency_.toarray(), expected.adjacency_.toarray())
    assert not found._tabular.any()


def test_a_series_names_the_rows():
    texts = pd.Series(TEXTS, [f"r{row}" for row in range(N)])
    model = mg.GraphClassifier(encoder=words).fit(texts, {"r0": 0, "r1": 1})
    assert model.to_frame()["prediction"].to_dict() == dict(zip(texts.index, TRUTH, strict=True))


def test_gaps_and_repeats_are_not_encoded():
    encoder = Counting()
    model = mg.GraphClassifier(encoder=encoder).fit([*TEXTS, *TEXTS, None, " ", np.nan], Y)
    assert sorted(encoder.seen) == sorted(set(TEXTS))
    assert np.flatnonzero(model.affinity_._empty).tolist() == [2 * N, 2 * N + 1, 2 * N + 2]
    assert model.predict_proba([None]).shape == (1, 2)


def test_a_campaigns_file_spares_only_what_the_same_encoder_has_done(tmp_path):
    encoder, other, path = Counting(), Counting(), tmp_path / "labels.db"
    mg.Campaign(TEXTS[:50], encoder=encoder, path=path)
    campaign = mg.Campaign(TEXTS, Y, encoder=encoder, path=path)
    assert sorted(encoder.seen) == sorted(set(TEXTS))
    assert (campaign.result()["label"] == TRUTH).all()
    mg.Campaign(TEXTS, encoder=lambda texts: -other.encode(texts), path=path)
    assert sorted(other.seen) == sorted(set(TEXTS))


@pytest.mark.parametrize("form", ["object", "method", "closure"])
def test_a_campaigns_file_tells_encoders_apart_that_differ_only_by_a_name(form, tmp_path):
    class Named(Counting):
        def __init__(self, name):
            super().__init__()
            self.name = name

    def n_encoded(name):
        model = Named(name)
        forms = {"object": model, "method": model.encode, "closure": lambda x: model.encode(x)}
        mg.Campaign(TEXTS, encoder=forms[form], path=tmp_path / "labels.db")
        return len(model.seen)

    n_distinct = len(set(TEXTS))
    assert list(map(n_encoded, ["small", "large", "small"])) == [n_distinct, n_distinct, 0]


@pytest.mark.parametrize("encoder", [lambda texts: words(texts, 384), TfidfVectorizer()])
@pytest.mark.parametrize("decides", ["text", "amount"])
def test_the_other_columns_still_count(encoder, decides):
    truth = TRUTH if decides == "text" else np.arange(N) // 2 % 2
    table = pd.DataFrame({"message": TEXTS, "amount": np.arange(N) // 2 % 2 + RNG.random(N) / 4})
    model = mg.GraphClassifier(encoder=encoder).fit(table, dict(enumerate(truth[:20])))
    assert np.mean(model.transduction_ == truth) > 0.9
    assert np.mean(model.predict(table.assign(amount=table["amount"] + 0.01)) == truth) > 0.9


def test_a_mapping_gives_each_column_its_own():
    table = pd.DataFrame({"a": TEXTS, "b": TEXTS, "c": TRUTH, "d": TRUTH, "e": [[1, 2]] * N})
    options = {"a": words, "b": "drop", "c": "category", "d": OneHotEncoder(), "e": np.array}
    model = mg.GraphClassifier(encoder=options).fit(table, Y)
    kinds = ["text", "drop", "category", "encoded", "encoded"]
    assert list(model.choices_["columns"].values()) == kinds
    assert (model.predict(table.drop(columns="b")) == TRUTH).all()


def test_a_short_table_has_its_text_found():
    table = pd.DataFrame({"side": list("lrlrlr"), "message": TEXTS[:6]})
    model = mg.GraphClassifier(encoder=words).fit(table, {0: 0, 1: 1})
    assert model.choices_["columns"] == {"side": "category", "message": "text"}


def test_class_names_are_encoded_like_the_rows():
    table = pd.DataFrame({"amount": RNG.random(N), "message": TEXTS})
    descriptions = {"shop": " ".join(WORDS[0]), "bank": " ".join(WORDS[1])}
    model = mg.GraphClassifier(encoder=words, classes=descriptions).fit(table, {})
    assert model.transduction_.tolist() == np.array(["shop", "bank"])[TRUTH].tolist()


def test_pictures_come_as_paths_or_arrays(paths):
    table = pd.DataFrame({"file": list(map(str, paths))})
    for given in paths, table, PIXELS, list(PIXELS), list(map(Image.fromarray, PIXELS)):
        model = mg.GraphClassifier(encoder=colours).fit(given, Y)
        assert list(model.choices_["columns"].values()) == ["image"]
        assert (model.predict(given) == TRUTH).all() and len(model._as_source().images) == N


def test_without_an_encoder_pictures_are_pixels(paths):
    with pytest.warns(UserWarning, match="by their pixels"):
        model = mg.GraphClassifier().fit(paths, Y)
    assert (model.transduction_ == TRUTH).all() and (model.predict(PIXELS) == TRUTH).all()


def test_a_file_that_cannot_be_read_is_named(paths):
    paths[5].write_bytes(paths[5].read_bytes()[:70])
    with pytest.raises(ValueError, match=r"5\.png.*cannot be read"):
        mg.GraphClassifier(encoder=colours).fit(paths, Y)
    with pytest.raises(ValueError, match=r"gone\.png.*no such file"):  # Before any download.
        mg.GraphClassifier(encoder="facebook/dinov2-small").fit([*paths, "gone.png"], Y)


def test_progress_is_shown(capsys):
    mg.GraphClassifier(encoder=words, progress=True).fit(TEXTS, Y)
    assert "Encoding text" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoder", "X", "message"),
    [
        ("dayfirst", TEXTS, "Did you mean 'day first'"),
        (3, TEXTS, "encoder must be"),
        (TfidfVectorizer, TEXTS, "encoder must be"),
        (lambda texts: words(texts)[1:], TEXTS, "one vector a cell"),
        (lambda texts: words(texts) * np.nan, TEXTS, "NaN"),
        ({"mesage": words}, pd.DataFrame({"message": TEXTS}), "mesage.*message"),
        (words, pd.DataFrame({"amount": TRUTH}), "no column of X holds any"),
        ("all-MiniLM-L6-v2", np.ones((N, 3)), "needs texts or pictures"),
        (words, "a folder", "must be a table, or a list"),
    ],
)
def test_a_wrong_encoder_is_refused_with_its_cause(encoder, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.GraphClassifier(encoder=encoder).fit(X, Y)


def fit_pretrained(name, X, y):
    if os.environ.get("REQUIRE_ENCODERS"):
        return mg.GraphClassifier(encoder=name).fit(X, y)
    pytest.importorskip("sentence_transformers", reason="needs `make encoders`")
    try:
        return mg.GraphClassifier(encoder=name).fit(X, y)
    except ValueError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"{name} cannot be downloaded here")


@pytest.mark.slow
def test_a_real_model_of_texts_knows_meanings():
    texts = [
        "my card was stolen",
        "a thief took my wallet",
        "I want my money back",
        "refund please",
    ]
    model = fit_pretrained("all-MiniLM-L6-v2", texts, {0: "theft", 2: "refund"})
    model = pickle.loads(pickle.dumps(model))
    assert model.transduction_.tolist() == ["theft", "theft", "refund", "refund"]
    new = ["someone robbed me " * 5000, "reimburse this order", "refund for my receipt.png"]
    assert model.predict(new).tolist() == ["theft", "refund", "refund"]
    preamble = "This message is confidential and for its addressee. " * 30
    assert model.predict([preamble + f"{text}. " * 40 for text in texts[1::2]]).tolist() == [
        "theft",
        "refund",
    ]
    with pytest.raises(ValueError, match="encodes text, but was given image"):
        model.fit(PIXELS, Y)


@pytest.mark.slow
def test_a_real_model_of_pictures_tells_a_temple_from_a_flower(tmp_path):
    photos = load_sample_images().images
    crops = [photo[at : at + 300, 100 + at : 400 + at] for at in (0, 40, 80) for photo in photos]
    model = fit_pretrained("facebook/dinov2-small", crops, {0: "temple", 1: "flower"})
    assert model.transduction_.tolist() == ["temple", "flower"] * 3
    Image.fromarray(photos[1]).convert("RGBA").save(path := tmp_path / "flower.png")
    assert model.predict([path, photos[0] / 255]).tolist() == ["flower", "temple"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["texts", "table", "paths", "pixels", "pillow"])
def test_a_campaign_resumes_without_encoding_again(form, paths, tmp_path):
    calls = []

    def encoder(cells):
        calls.append(len(cells))
        return words(cells) if isinstance(cells[0], str) else colours(cells)

    def start():
        pillow = pd.DataFrame({"photo": pd.Series(map(Image.fromarray, PIXELS), dtype=object)})
        table = pd.DataFrame({"message": TEXTS, "amount": np.linspace(0, 1, N)})
        data = {"texts": TEXTS, "table": table, "paths": paths, "pixels": PIXELS, "pillow": pillow}
        return mg.Campaign(data[form], path=tmp_path / "labels.db", encoder=encoder)

    start().label(Y)
    assert calls
    calls.clear()
    assert (start().result()["label"] == TRUTH).all() and not calls

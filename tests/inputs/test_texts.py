"""Long texts, scripts without spaces, and what a pretrained model is given."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import manifoldgraphs as mg

N = 40
RNG = np.random.default_rng(0)
TRUTH = np.arange(N) % 2
Y = dict(enumerate(TRUTH[:8].tolist()))
WORDS = [["card", "payment", "declined", "shop"], ["transfer", "abroad", "pending", "bank"]]
TEXTS = [" ".join(RNG.choice(WORDS[c], 6)) for c in TRUTH]
VOCABULARY = [*WORDS[0], *WORDS[1], "dear"]


class SentenceTransformer:
    """Stands in for the real one, which is slow to import. It counts the words in its window."""

    max_seq_length = 12
    default_prompt_name = None
    model_card_data = SimpleNamespace(base_model="counter")

    def __init__(self, name=""):
        if "own code" in name:
            raise ValueError("Please pass the argument `trust_remote_code=True`.")
        self.modalities = ["image"] if "pictures" in name else ["text"]
        self.prompts = {}
        self.n_characters = 0

    def tokenizer(self, text, verbose):
        return {"input_ids": text.split()}

    def encode(self, items, **options):
        if self.modalities == ["image"]:
            return np.array([picture.getpixel((0, 0)) for picture in items])
        self.n_characters += sum(map(len, items))
        windows = [text.split()[: self.max_seq_length] for text in items]
        return np.array([[words.count(word) for word in VOCABULARY] for words in windows])


@pytest.fixture
def name(monkeypatch, tmp_path):
    """A model's name that no other test uses, since loaded models are kept."""
    library = SimpleNamespace(SentenceTransformer=SentenceTransformer)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    return str(tmp_path / "model")


def vectors(texts, encoder):
    G = (
        mg.GraphClassifier(mg.KNNAffinity(), method="gfhf", encoder=encoder)
        .fit(texts, Y)
        .to_graph()
    )
    return np.array([G.nodes[row]["x"] for row in G])


@pytest.mark.filterwarnings("error")
def test_the_end_of_a_long_text_counts_and_a_short_one_keeps_its_vector(name):
    for encoder in name, SentenceTransformer():
        found = vectors([*TEXTS, "dear " * 60 + "bank"], encoder)
        assert (found[:N] == SentenceTransformer().encode(TEXTS)).all()
        assert found[N].nonzero()[0].tolist() == [7, 8]


def test_a_huge_text_is_read_in_parts_up_to_its_end():
    model = SentenceTransformer()
    with pytest.warns(UserWarning, match="1 of the texts have over 50,000"):
        found = vectors([*TEXTS, "shop " + "dear " * 600_000 + "bank"], model)
    assert found[N].nonzero()[0].tolist() == [3, 7, 8]
    assert model.n_characters < 55_000


def test_the_built_in_encoder_reads_the_end_of_a_huge_text():
    model = mg.GraphClassifier().fit(TEXTS, Y)
    assert model.predict(["x " * 500_000 + text for text in TEXTS[:2]]).tolist() == [0, 1]
    with pytest.warns(UserWarning, match="1 of the texts have over 50,000"):
        vectors([*TEXTS, "x " * 30_000], None)


@pytest.mark.parametrize("words", [["退款", "快递"], ["返金", "はい"], ["환불", "배송"]])
@pytest.mark.parametrize("form", ["{}{}{}", "iPhone{}{}{} ok", "{1}{0}"])
def test_words_of_two_characters_are_seen(words, form):
    pads = [chr(0x4E00 + at) for at in range(2 * N)]
    texts = [form.format(pads[row], words[c], pads[N + row]) for row, c in enumerate(TRUTH)]
    model = mg.GraphClassifier().fit(pd.DataFrame({"note": texts}), Y)
    assert model.choices_["columns"] == {"note": "text"}
    assert (model.transduction_ == TRUTH).all()


def test_numbered_codes_in_chinese_are_no_text():
    table = pd.DataFrame({"note": TEXTS, "code": [f"订单{5500 + row}" for row in range(N)]})
    with pytest.warns(UserWarning, match="identifiers.*code"):
        mg.KNNAffinity().fit(table)


def test_texts_that_a_model_cannot_tell_apart_get_a_warning(name):
    with pytest.warns(UserWarning, match="encoder '.*model' cannot tell texts apart"):
        vectors([*TEXTS[:10], *(f"unknown{row}" for row in range(10))], name)


def test_a_model_with_its_own_code_gets_advice(name):
    with pytest.raises(ValueError, match=r"code of its own.*Name another"):
        vectors(TEXTS, name + "own code")


@pytest.mark.filterwarnings("ignore:These columns are left out")
@pytest.mark.parametrize("takes", ["texts", "pictures"])
def test_a_model_gets_only_what_it_reads_and_is_not_loaded_to_resume(takes, name, tmp_path):
    def start():
        path = tmp_path / "job.db"
        return mg.Campaign(table, encoder=name + takes, classes=["shop", "bank"], path=path)

    files = [str(tmp_path / f"{row}.png") for row in range(N)]
    table = pd.DataFrame({"note": TEXTS, "file": files})
    if takes == "pictures":
        for row, file in enumerate(files):
            Image.new("L", (2, 2), int(150 * TRUTH[row] + row)).save(file)
    start().label({0: "shop", 1: "bank"})

    for other in "first", "second":  # These push the model out of memory.
        vectors(TEXTS, name + other)
    sys.modules["sentence_transformers"] = None
    assert start().result()["label"].tolist() == ["shop", "bank"] * 20


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("form", "marker"), [(int, "99"), (float, "99"), (str, 99), (str, 99.0)])
def test_the_marker_of_no_label_may_be_a_number_or_its_text(form, marker):
    y = [form(c if row < 8 else 99) for row, c in enumerate(TRUTH)]
    model = mg.GraphClassifier(unlabeled=marker).fit(TEXTS, y)
    assert_allclose(model.transduction_.astype(float), TRUTH)

"""Class names and guesses, as a user gives them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer

import manifoldgraphs as mg

CLASSES = np.array(["bills", "cards", "loans"], object)
CENTRES = np.array([[0.0, 0], [4, 0], [8, 0]])
X, CODES = make_blobs([150, 150, 150], centers=CENTRES, random_state=0)
Y = CLASSES[CODES]
NEW, NEW_CODES = make_blobs([40, 40, 40], centers=CENTRES, random_state=1)
VECTORS = dict(zip(CLASSES, CENTRES, strict=True))


def redrawn(share, seed=0, truth=Y):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(truth)) < share, rng.choice(CLASSES, len(truth)), truth)


def first(n, truth=Y):
    return {row: truth[row] for row in range(n)}


def accuracy(model, truth=Y):
    return np.mean(model.transduction_ == truth)


def messages(n=240):
    rng = np.random.default_rng(0)
    topics = [["bills", "due", "pay", "late"], ["cards", "pin", "lost", "chip"]]
    topics.append(["loans", "rate", "term", "debt"])
    filler = [f"word{number}" for number in range(40)]
    codes = rng.integers(3, size=n)
    words = ([*rng.choice(topics[c], 3), *rng.choice(filler, 3)] for c in codes)
    return [" ".join(each) for each in words], CLASSES[codes]


@pytest.mark.parametrize("y", [None, {}, [], [None] * len(X), np.full(len(X), -1)])
def test_vectors_label_the_rows_with_no_label(y):
    model = mg.GraphClassifier(classes=VECTORS).fit(X, y)
    assert model.classes_.tolist() == CLASSES.tolist() and accuracy(model) > 0.93
    assert np.mean(model.predict(NEW) == CLASSES[NEW_CODES]) > 0.9
    frame = model.to_frame()
    assert not frame["labeled"].any() and frame["confidence"].mean() < accuracy(model) + 0.03


@pytest.mark.parametrize("sizes", [(600, 60, 20), (300, 180, 120), (20, 600, 60)])
def test_uneven_classes_are_not_forced_even(sizes):
    rng, codes = np.random.default_rng(0), np.repeat([0, 1, 2], sizes)
    centres = rng.normal(size=(3, 300))
    rows = centres[codes] + 3 * rng.normal(size=(len(codes), 300))
    names = dict(enumerate(centres + 2 * rng.normal(size=centres.shape)))
    found = mg.GraphClassifier(classes=names).fit(rows).transduction_
    np.testing.assert_allclose(np.bincount(found), sizes, atol=15)


@pytest.mark.parametrize("encoder", [None, TfidfVectorizer()])
def test_names_and_descriptions_are_compared_with_the_texts(encoder):
    texts, truth = messages()
    model = mg.GraphClassifier(classes=list(CLASSES), encoder=encoder).fit(texts)
    assert accuracy(model, truth) > 0.9
    assert model.predict(["lost pin word1", "debt term word2"]).tolist() == ["cards", "loans"]
    described = {0: "pay late", 1: "lost chip", 2: "debt rate"}
    model = mg.GraphClassifier(classes=described, encoder=encoder).fit(pd.DataFrame({"t": texts}))
    assert np.mean(CLASSES[model.transduction_] == truth) > 0.9


def test_a_named_class_needs_no_label():
    labels = {row: name for row, name in first(20).items() if name != "loans"}
    model = mg.GraphClassifier(classes=VECTORS).fit(X, labels)
    assert accuracy(model) > 0.9


def test_labels_overrule_misleading_names():
    wrong = dict(zip(np.roll(CLASSES, 1), CENTRES, strict=True))
    model = mg.GraphClassifier(classes=wrong).fit(X, first(15))
    assert accuracy(model) > 0.9 and model.choices_["weights"]["names"] < 0.05


def test_plain_names_only_declare_the_classes_of_numbers():
    plain = mg.GraphClassifier().fit(X, first(12))
    model = mg.GraphClassifier(classes=["other", *CLASSES]).fit(X, first(12))
    assert model.classes_.tolist() == [*CLASSES, "other"]
    assert np.mean(model.transduction_ == plain.transduction_) > 0.98
    with pytest.raises(ValueError, match="no label, no guess"):
        mg.GraphClassifier(classes=list(CLASSES)).fit(X)


def test_a_label_outside_the_list_is_kept_and_offered_the_nearest_name():
    with pytest.warns(UserWarning, match="'crads' is not among.*'cards'"):
        model = mg.GraphClassifier(classes=VECTORS).fit(X, first(9) | {20: "crads"})
    assert model.transduction_[20] == "crads" and accuracy(model) > 0.85


def test_guesses_are_evidence_and_not_truth():
    guesses = redrawn(0.55)
    model = mg.GraphClassifier().fit(X, guesses=guesses)
    assert np.mean(guesses == Y) < 0.75 and accuracy(model) > 0.9
    assert np.mean(model.predict(NEW) == CLASSES[NEW_CODES]) > 0.9
    frame = model.to_frame()
    assert not frame["labeled"].any() and frame["confidence"].mean() < accuracy(model) + 0.03


def test_trust_follows_the_labels():
    sources = {"good": redrawn(0.1), "noise": redrawn(1, 1), "shifted": np.roll(CLASSES, 1)[CODES]}
    model = mg.GraphClassifier().fit(X, first(90), guesses=sources)
    for name, found in model.choices_["guesses"].items():
        assert found == pytest.approx(max(np.mean(sources[name] == Y), 1 / 3), abs=0.1)
    assert accuracy(model) > 0.95


def test_good_guesses_count_where_the_rows_say_nothing():
    rows, guesses = np.random.default_rng(0).normal(size=(len(Y), 20)), redrawn(0.15)
    model = mg.GraphClassifier().fit(rows, first(30), guesses=guesses)
    assert accuracy(model) > np.mean(guesses == Y) - 0.02


@pytest.mark.parametrize("guesses", [redrawn(1), np.full(len(Y), "cards")], ids=["noise", "same"])
def test_useless_guesses_cost_little(guesses):
    plain = mg.GraphClassifier().fit(X, first(15))
    assert (
        accuracy(mg.GraphClassifier().fit(X, first(15), guesses=guesses)) > accuracy(plain) - 0.01
    )


def test_confidence_tells_which_guesses_to_believe():
    rows, sure = np.random.default_rng(0).normal(size=(len(Y), 20)), np.arange(len(Y)) % 2 == 0
    source = np.where(sure, Y, redrawn(1)), np.where(sure, 0.9, 0.6)
    frame = mg.GraphClassifier().fit(rows, first(60), guesses=source).to_frame()[60:]
    assert frame["confidence"][sure[60:]].mean() > frame["confidence"][~sure[60:]].mean() + 0.2


def test_rules_for_one_class_each_label_the_rest():
    rules = {name: np.where((name == Y) & (np.arange(len(Y)) < 90), name, None) for name in CLASSES}
    model = mg.GraphClassifier().fit(X, guesses=rules | {"never": [None] * len(Y)})
    assert accuracy(model) > 0.9


def test_every_form_of_a_source_gives_the_same():
    table = pd.DataFrame(X, [f"row {number}" for number in range(len(X))])
    values = np.where(np.arange(len(Y)) % 3, redrawn(0.3), None)
    series = pd.Series(values, table.index)
    shuffled = series.dropna().sample(frac=1, random_state=0)
    forms = [values.tolist(), series.fillna(""), shuffled, shuffled.to_dict(), {"a": shuffled}]
    forms += [series.astype("category"), series.to_frame(), (shuffled, np.ones(len(Y)))]
    forms += [
        pd.get_dummies(shuffled).iloc[:, ::-1],
        pd.get_dummies(shuffled).reindex(table.index).astype(float),
    ]
    labels = dict(zip(table.index, Y[:9], strict=False))
    expected = mg.GraphClassifier().fit(table, labels, guesses=values).label_distributions_
    for form in forms:
        found = mg.GraphClassifier().fit(table, labels, guesses=form).label_distributions_
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_guesses_serve_a_network():
    weights = sparse.csr_array(mg.KNNAffinity(10).fit(X).adjacency_)
    model = mg.GraphClassifier("precomputed").fit(weights, guesses=redrawn(0.4))
    assert accuracy(model) > 0.88


def test_refit_pickle_and_clone_keep_the_hints():
    guesses = redrawn(0.3)
    model = mg.GraphClassifier(classes=VECTORS).fit(X, guesses=guesses)
    stored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(stored.predict_proba(NEW), model.predict_proba(NEW))
    fresh = clone(model).fit(X, first(12), guesses=guesses)
    np.testing.assert_allclose(
        stored.refit(first(12)).label_distributions_, fresh.label_distributions_
    )
    assert {"names", "guesses"} < set(stored.choices_["weights"])
    assert "guesses" not in stored.fit(X, first(12)).choices_


@pytest.mark.parametrize(
    ("options", "guesses", "message"),
    [
        ({}, np.where(CODES == 0, "bils", Y), "'bils' is an unknown class.*'bills'"),
        ({}, {"rule": Y[:-1]}, r"guesses\['rule'\].*449.*450"),
        ({}, [], "0 .* 450"),
        ({}, (Y, np.ones(3)), "3 .* 450"),
        ({}, (Y, np.full(len(Y), 80)), "from 0 to 1; got 80"),
        ({}, np.eye(3)[CODES], "must be a frame"),
        ({}, pd.DataFrame(np.eye(3)[CODES]), "0 is an unknown class"),
        ({}, pd.DataFrame({"a": Y, "b": Y}), "mapping of them"),
        ({}, {1000: "bills"}, "1000"),
        ({"method": "lgc"}, Y, "method='auto'"),
        ({"method": "lgc", "classes": VECTORS}, None, "method='auto'"),
        ({"classes": "bills"}, None, "list of names"),
        ({"classes": ["a", "a"]}, None, "each class once"),
        ({"classes": {"bills": "money owed"}}, None, "no text"),
        ({"classes": {"bills": [1, 2, 3]}}, None, "vector of 2 numbers"),
        ({"classes": {"bills": [1, np.nan]}}, None, "NaN"),
    ],
)
def test_bad_hints_are_refused(options, guesses, message):
    model = mg.GraphClassifier(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, first(12), guesses=guesses)
    assert not hasattr(model, "classes_")

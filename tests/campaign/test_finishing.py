"""The whole job, where every answer is exact. test_recheck.py has people who err."""

import pickle
import warnings
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import manifoldgraphs as mg

X, CODES = make_blobs(600, n_features=5, centers=3, cluster_std=2.0, random_state=3)
Y = np.array(["ant", "bee", "<cat>"], object)[CODES]

exact_campaign = partial(mg.Campaign, recheck=False, random_state=0)


@pytest.fixture(scope="module")
def _finished():
    campaign = exact_campaign(X[:500])
    while rows := campaign.ask(20):
        campaign.label({row: Y[row] for row in rows})
    return pickle.dumps(campaign)


@pytest.fixture
def finished(_finished):
    return pickle.loads(_finished)


def audited_rows(campaign):
    return campaign.to_frame().query("audited").index.tolist()


def test_the_loop_ends_with_a_result_and_its_guarantee(finished):
    result, shown = finished.result(), finished.guarantee()
    assert finished.done and finished.remaining() == 0 and finished.ask(5) == []
    assert list(result.columns) == ["label", "source", "confidence", "answers"]
    assert result.index.tolist() == list(range(500))
    assert np.mean(result["label"] == Y[:500]) >= shown.low >= 0.95
    assert 45 < (result["source"] == "given").sum() < 150
    assert tuple(shown) == (shown.low, 0.9)
    assert "of the 500 labels are right, with 90% confidence" in str(shown)
    assert str(pickle.loads(pickle.dumps(shown))) == str(shown)
    assert "Done." in str(finished) and "&lt;cat&gt;" in finished._repr_html_()
    shares = finished.shares().join(pd.Series(Y[:500]).value_counts(normalize=True))
    assert shares.eval("low <= proportion <= high and high - low < 0.2").all()
    assert np.mean(finished.model.predict(X[500:]) == Y[500:]) > 0.95


def test_before_an_audit_only_answers_count():
    campaign = exact_campaign(X[:100])
    assert campaign.guarantee().low == 0 and campaign.result()["label"].isna().all()
    campaign.label({row: Y[row] for row in campaign.ask(10)})
    assert campaign.guarantee().low == 0.1 and not campaign.done and campaign.remaining() > 0
    assert "Learning" in str(campaign) and "expected accuracy" not in str(campaign)
    with pytest.raises(ValueError, match="no audit yet"):
        campaign.shares()


@pytest.mark.parametrize(("n", "target", "left"), [(6, 0.95, 0), (12, 0.8, 2), (40, 1, 0)])
def test_a_set_that_is_too_small_to_audit_is_answered(finish, n, target, left):
    campaign = exact_campaign(nx.path_graph(n), target=target)
    assert n - left >= len(finish(campaign, Y)) >= min(n - left, 10) and campaign.done
    assert campaign.shares()["estimate"].sum() == pytest.approx(1, abs=0.1)


def test_it_ends_undone_when_too_much_is_skipped():
    campaign = exact_campaign(X[:60])
    while rows := campaign.ask(20):
        campaign.skip([row for row in rows if row % 4 == 0])
        campaign.label({row: Y[row] for row in rows if row % 4})
    assert not campaign.done and campaign.guarantee().low == 0.75
    assert "15 skipped rows" in str(campaign)


def test_added_rows_void_the_guarantee_until_they_are_dealt_with(finished, finish):
    errors = round((1 - finished.guarantee().low) * 500)
    finished.add_rows(X[500:])
    assert not finished.done and 0.75 < finished.guarantee().low <= 1 - (errors + 100) / 600
    assert [batch.low for batch in finished.guarantee().batches] == [1 - errors / 500, 0]
    assert "batch 2, of 100 rows" in str(finished)
    assert len(finish(finished, Y)) <= 100 and finished.done
    assert np.mean(finished.model.predict(X[:50] + 0.01) == Y[:50]) > 0.9


def test_a_withdrawn_audit_answer_is_asked_again_after_a_restart(tmp_path, finish):
    campaign = exact_campaign(X[:300], path=tmp_path / "a.db", target=0.9)
    finish(campaign, Y)
    before, row = campaign.guarantee(), audited_rows(campaign)[0]
    campaign.label({row: None})
    again = exact_campaign(X[:300], path=tmp_path / "a.db")
    assert not again.done and "audited accuracy" not in str(again)
    assert finish(again, Y) == [row] and again.guarantee() == before

    stricter = exact_campaign(X[:300], path=tmp_path / "a.db", target=0.98)
    assert not stricter.done and stricter.guarantee() == before
    finish(stricter, Y)
    assert stricter.guarantee().low >= 0.98 and campaign.done


@pytest.mark.slow
def test_a_correction_that_refutes_the_audit_brings_more_questions(finished, finish):
    y = Y.copy()
    rows = [row for row in audited_rows(finished) if Y[row] == "ant"]
    y[rows] = "bee"
    finished.label(dict.fromkeys(rows, "bee"))
    assert not finished.done and finish(finished, y) and finished.done


def test_renaming_and_merging_keep_the_audit(finished):
    result, shown, accuracy = finished.result(), finished.guarantee(), finished.accuracy()
    swap = {"ant": "bee", "bee": "ant"}
    finished.rename(swap)
    assert finished.result()["label"].tolist() == [swap.get(c, c) for c in result["label"]]
    assert finished.guarantee() == shown and finished.accuracy() == accuracy
    finished.rename({"ant": "insect", "bee": "insect"})
    assert finished.done and finished.guarantee() == shown
    assert set(finished.result()["label"]) == set(finished.model.classes_) == {"insect", "<cat>"}
    for mapping, message in ({"dog": "x"}, "'dog' is no class"), ({"insect": " "}, "blank"):
        with pytest.raises(ValueError, match=message):
            finished.rename(mapping)


def test_a_merge_earns_the_guarantee_nothing_but_raises_the_accuracy(stubborn):
    y = np.arange(300) % 3
    campaign = stubborn(np.minimum(y, 1), {0: 0, 1: 1, 2: 2})
    campaign.label({row: y[row] for row in campaign.audit(60)})
    shown = campaign.guarantee()
    campaign.rename({2: 1})
    assert campaign.guarantee() == shown and campaign.accuracy().estimate == 1


def test_a_retired_class_is_never_delivered(finished):
    given = finished.result().query("source == 'given' and label == 'ant'").index
    finished.label(dict.fromkeys(given, "emmet"))
    with warnings.catch_warnings(action="ignore"):
        assert "ant" not in {*finished.result()["label"], *finished.accept(0.5).values()}
    assert not finished.done


def test_the_same_line_resumes_after_a_rename(tmp_path):
    def start():
        options = {"classes": ["ant", "bee"], "find": "ant", "path": tmp_path / "a.db"}
        return exact_campaign(X[:50], {0: "ant"}, **options)

    start().rename({"ant": "emmet"})
    assert "'emmet' found" in str(start())
    with pytest.warns(UserWarning, match="Did you mean 'bee'"):
        start().label({1: "bea"})


@pytest.mark.slow
def test_a_rare_class_gets_a_warning_and_can_be_found(finish):
    y = (np.arange(700) < 21) * 1
    rows = np.random.default_rng(0).normal(size=(700, 6)) + 4.5 * np.eye(6)[0] * y[:, None]
    with pytest.warns(UserWarning, match="find set to 1"):
        finish(exact_campaign(rows, {0: 1, 699: 0}), y)
    campaign = exact_campaign(rows, {0: 1, 699: 0}, find=1, target=0.8)
    asked = finish(campaign, y)
    assert y[asked[:60]].sum() >= 18 and len(asked) < 500
    assert (y[asked].sum() + 1) / 21 >= campaign.guarantee().low >= 0.8
    assert "were answered 1 hold at least" in str(campaign.guarantee())


def test_a_class_that_is_never_found_means_reading_everything(finish):
    campaign = exact_campaign(X[:50], find="dog")
    assert len(finish(campaign, Y)) == 50 and campaign.done


@pytest.mark.parametrize(
    "options",
    [
        {"target": 95},
        {"confidence": 1},
        {"overlap": 2},
        {"recheck": "no"},
        {"classes": "abc"},
        {"find": ""},
        {"find": "c", "classes": ["a", "b"]},
    ],
)
def test_a_wrong_setting_is_refused_by_name(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        exact_campaign(X[:30], **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "affinity", "model", "graph"])
def test_the_model_reads_new_rows_as_the_campaign_read_its_own(kind):
    table = pd.DataFrame(X[:120]).add_prefix("x").assign(kind=Y[:120])
    first = dict(enumerate(Y[:15]))
    data, new = table[:100], table[100:]
    if kind == "graph":
        affinity = mg.AdaptiveAffinity().fit(data)
        data, new = affinity.adjacency_, affinity.extend(new)
        data = nx.from_scipy_sparse_array(data)
    elif kind != "table":
        data = (mg.GraphClassifier() if kind == "model" else mg.AdaptiveAffinity()).fit(data, first)
    model = pickle.loads(pickle.dumps(exact_campaign(data, first).model))
    assert (model.predict(new) == Y[100:120]).all()


def test_guesses_are_evidence_and_never_answers(finish):
    rng = np.random.default_rng(0)
    noise, guesses = rng.normal(size=(400, 3)), Y[:400].copy()
    guesses[::50] = None
    campaign = exact_campaign(noise, guesses=guesses, target=0.9)
    assert set(campaign.result()["source"]) == {"predicted"} and campaign.guarantee().low == 0
    asked = finish(campaign, Y)
    result = campaign.result()
    assert len(asked) < 200 and set(result.index[result["source"] == "given"]) == set(asked)
    campaign.rename({"ant": "emmet"})
    assert set(campaign.to_frame()["prediction"]) == {"emmet", "bee", "<cat>"}


def test_class_vectors_predict_before_any_label():
    centres = {name: X[name == Y].mean(axis=0) for name in set(Y)}
    assert np.mean(exact_campaign(X, classes=centres).result()["label"] == Y) > 0.9

"""Each class's precision and recall, against the truth."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import manifoldgraphs as mg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COLUMNS = [f"{kind}{end}" for kind in ("precision", "recall") for end in ("", "_low", "_high")]


def covers(campaign, y):
    """Whether each class's interval of precision, and of recall, holds the true value."""
    told = campaign.quality().sort_index()
    labels = campaign.result().label.to_numpy(int)
    precision, recall, *_ = precision_recall_fscore_support(y, labels)
    assert told["rows"].tolist() == np.bincount(labels).tolist()
    assert told.eval("precision_low <= precision + 1e-9 <= precision_high + 2e-9").all()
    assert told.eval("recall_low <= recall <= recall_high").all()
    return [
        (told[f"{kind}_low"] - 1e-9 <= truth) & (truth <= told[f"{kind}_high"] + 1e-9)
        for kind, truth in [("precision", precision), ("recall", recall)]
    ]


@pytest.mark.parametrize("recheck", [False, True])
def test_intervals_cover_though_the_learner_is_sure_and_misses_half_a_class(stubborn, recheck):
    y = np.arange(600) % 2
    y[::10] = 2
    says = np.where(np.arange(600) % 20 == 0, 1, y)
    covered, widths = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        options = {"target": 0.92, "recheck": recheck, "random_state": seed}
        campaign = stubborn(says, {1: 1, 2: 0, 10: 2}, **options)
        while rows := campaign.ask(100):
            slips = rng.random(len(rows)) < 0.04 * recheck
            campaign.label(dict(zip(rows, np.where(slips, 1, y[rows]), strict=True)))
        covered.append(covers(campaign, y))
        widths.append(1 - campaign.quality().precision_low[0])
    assert np.mean(covered, axis=0).min() >= 0.85 and np.mean(widths) < 0.3


def test_a_large_audit_shows_a_class_to_be_weak_though_the_learner_is_sure(stubborn):
    y = np.where(np.arange(3000) % 10 == 0, 2, np.arange(3000) % 2)
    says = np.where(np.arange(3000) % 50 == 0, 2, np.arange(3000) % 2)
    campaign = stubborn(says, {1: 1, 2: 0, 10: 2}, target=0.9, random_state=0)
    campaign.label({row: y[row] for row in campaign.audit(1000)})
    told = campaign.quality()
    assert told.weak.fillna("no").to_dict() == {0: "no", 1: "no", 2: "audit"}
    assert told.recall[2] == pytest.approx(np.mean(campaign.result().label[y == 2] == 2), abs=0.08)
    assert "as the audit shows" in " ".join(str(campaign).split())


def test_a_weak_class_is_named_and_a_search_mends_it(finish, tmp_path):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(1500) % 30 == 0, 2, np.arange(1500) % 2)
    X = rng.normal(size=(1500, 4)) + np.array([[0, 0, 0, 0], [8, 0, 0, 0], [0, 1.8, 0, 0]])[y]
    options = {"path": tmp_path / "a.db", "recheck": False, "random_state": 0}
    campaign = mg.Campaign(X, {0: 2}, **options)
    first = finish(campaign, y)
    assert np.mean(campaign.result().label[y == 2] == 2) < 0.7
    assert campaign.quality().weak.notna().to_dict() == {0: False, 1: False, 2: True}
    said = " ".join(str(mg.Campaign(X, **options)).split())
    assert "The class 2 is weak" in said and "find" in said

    search = mg.Campaign(X, find=2, **options)
    assert not set(finish(search, y)) & set(first)
    assert np.mean(search.result().label[y == 2] == 2) >= search.quality().recall_low[2] >= 0.95


def test_before_an_audit_the_intervals_claim_nothing(blobs):
    X, y = blobs
    assert list(mg.Campaign(X).quality()) == ["rows", *COLUMNS, "weak"]
    told = mg.Campaign(X, dict(enumerate(y[:20]))).quality()
    assert told.eval(
        "precision_low == 0 == recall_low and precision_high == 1 == recall_high"
    ).all()
    assert (told.recall > 0.8).all()


def test_exact_answers_to_all_rows_leave_no_doubt(blobs):
    told = mg.Campaign(*blobs, recheck=False).quality()
    assert (told[COLUMNS] == 1).all(axis=None) and told.weak.isna().all()

"""The order in which a search for a rare class reads, and what it costs."""

import pickle

import numpy as np
import pandas as pd
import pytest

import manifoldgraphs as mg
from tests.storage.other_code import pickled_by_other_code

RNG = np.random.default_rng(0)
WORDS = [f"{a}{b}word" for a in "abcdefghij" for b in "klmnopq"]
IS_RARE = np.arange(400) % 20 == 0
NOISE = [" ".join(RNG.choice(WORDS, 30)) for _ in IS_RARE]
TEXTS = [text + " zq" * is_rare for text, is_rare in zip(NOISE, IS_RARE.tolist(), strict=True)]
FIRST = {0: True, 20: True, 40: True, 1: False}


def search(data, **options):
    return mg.Campaign(data, FIRST, find=True, recheck=False, random_state=0, **options)


def blind_encoder(texts):
    """Its vectors say nothing of the class, and lie far from the origin."""
    return 100 + np.random.default_rng(0).normal(size=(len(texts), 16))


@pytest.mark.parametrize("dumps", [pickle.dumps, pickled_by_other_code])
def test_words_lead_the_search_also_after_a_pickle_that_holds_no_text(dumps):
    campaign = search(TEXTS)
    saved = dumps(campaign)
    assert TEXTS[5].encode() not in saved
    rows = campaign.ask(20)
    assert IS_RARE[rows].sum() >= 10
    assert pickle.loads(saved).ask(20) == rows


def test_the_words_of_added_rows_count():
    campaign = pickle.loads(pickle.dumps(search(TEXTS[:100])))
    campaign.add_rows(TEXTS[100:])
    assert IS_RARE[campaign.ask(20)].sum() >= 10


def test_words_count_beside_an_encoder_that_misses_them():
    assert IS_RARE[search(TEXTS, encoder=blind_encoder).ask(20)].sum() >= 10


def test_idle_texts_do_not_drown_the_numbers_of_a_table():
    numbers = np.random.default_rng(1).normal(size=(400, 6))
    numbers[IS_RARE, :3] += 3
    table = pd.DataFrame(numbers, columns=list("abcdef")).assign(note=NOISE)
    assert IS_RARE[search(table).ask(20)].sum() >= 14


def test_a_clear_class_is_shown_with_rechecks_in_fewer_answers_than_there_are_rows(finish):
    y = (np.arange(1500) % 15 == 0) * 1
    rows = np.random.default_rng(0).normal(size=(1500, 4)) + 4 * y[:, None]
    campaign = mg.Campaign(rows, {0: 1, 1: 0}, find=1, target=0.9, random_state=0)
    asked = finish(campaign, y, n=50)
    assert campaign.done and y[np.unique([0, *asked])].sum() == 100
    assert len(asked) < 1200

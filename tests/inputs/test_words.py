"""The words of texts, against scikit-learn's TF-IDF."""

import pickle

import numpy as np
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from manifoldgraphs._inputs.words import Words

TEXTS = np.array(["The card, the CARD!", "a card was lost", "", "lost in the post"], object)
NEW = np.array(["a lost parcel", "unknown"], object)


def products(left, right):
    """These do not depend on the order of the columns."""
    return (left @ right.T).toarray()


def test_the_weights_are_sublinear_tfidf_also_for_new_texts_and_after_a_pickle():
    reference = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit(TEXTS)
    expected = reference.transform(TEXTS)
    saved = pickle.dumps(Words(TEXTS))
    assert b"card" not in saved
    for words in Words(TEXTS), pickle.loads(saved), Words(TEXTS[:2]).followed_by(Words(TEXTS[2:])):
        assert_allclose(products(words.tfidf, words.tfidf), products(expected, expected))
        new = words.tfidf_of(Words(NEW))
        assert_allclose(products(new, words.tfidf), products(reference.transform(NEW), expected))


def test_each_chinese_character_is_a_word():
    tfidf = Words(np.array(["我的卡丢了", "卡pin", "pin"], object)).tfidf
    assert (products(tfidf, tfidf) > 0).tolist() == [[1, 1, 0], [1, 1, 1], [0, 1, 1]]


def test_texts_without_a_word_have_no_column():
    assert Words(np.array(["?!", "..."], object)).tfidf.shape == (2, 0)

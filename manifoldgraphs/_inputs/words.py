"""The words of the rows' texts, which a linear model can use beside any encoder's vectors."""

import re
import unicodedata
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize

from .._utils.stored import State, Stored, with_fields
from .texts import SYLLABLE, excerpts

_WORD = re.compile(rf"{SYLLABLE}|(?:(?!{SYLLABLE})\w)+")


class Words(Stored):
    """The words of some texts. They are counted on first use, and a pickle holds only the counts.

    `Rows.words` and `FittedGraph.words` are one of these, or None without texts. Use
    ``graph.words.tfidf`` for the graph's rows, and ``graph.words.tfidf_of(new.words)`` for others.
    """

    def __init__(self, texts: np.ndarray) -> None:
        self._texts = texts

    @cached_property
    def counts(self) -> sparse.csr_array:
        """How often each text has each word. A word's column is its hash."""
        hasher = FeatureHasher(input_type="string", alternate_sign=False, dtype=np.float32)
        return sparse.csr_array(hasher.transform(map(_words_in, self._texts)))

    @cached_property
    def tfidf(self) -> sparse.csr_array:
        """Sublinear TF-IDF, with a column for each word that occurs. A row has length 1, or 0."""
        return self.tfidf_of(self)

    def tfidf_of(self, other: "Words") -> sparse.csr_array:
        """The TF-IDF of other texts, in the columns and with the weights of these."""
        n_texts, width = self.counts.shape
        frequencies = np.bincount(self.counts.indices, minlength=width)
        columns = np.flatnonzero(frequencies)
        rarities = 1 + np.log((1 + n_texts) / (1 + frequencies[columns]))
        weights = other.counts[:, columns].astype(np.float64)
        weights.data = (1 + np.log(weights.data)) * rarities[weights.indices]
        return normalize(weights) if len(columns) else weights

    def strangeness_of(self, other: "Words") -> np.ndarray:
        """From 0 to 1, how far each other text has more unknown words than these have lone ones."""
        frequencies = np.bincount(self.counts.indices, minlength=self.counts.shape[1])
        usual = np.quantile(_share_of_words(self.counts, frequencies == 1), 0.99)
        if usual == 1:  # These texts share no words themselves.
            return np.zeros(other.counts.shape[0])
        unknown = _share_of_words(other.counts, frequencies == 0)
        return np.maximum(unknown - usual, 0) / (1 - usual)

    def followed_by(self, other: "Words") -> "Words":
        """The words of these texts and then of the others."""
        return with_fields(Words, {"counts": sparse.vstack([self.counts, other.counts], "csr")})

    def _pickled_state(self) -> State:
        return {"counts": self.counts}

    _fields_to_pickle = _pickled_state


def _share_of_words(counts: sparse.csr_array, is_counted: np.ndarray) -> np.ndarray:
    return counts @ is_counted.astype(float) / np.maximum(counts.sum(axis=1), 1)


def _words_in(text: str | None) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", excerpts(text or "")).casefold())


def words_at(words: Words | None, positions: np.ndarray) -> Words | None:
    """The words of some of the rows, if they have any."""
    return None if words is None else with_fields(Words, {"counts": words.counts[positions]})

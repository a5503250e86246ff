"""What is read of a text: all of it or a spread of its parts, and which runs of characters."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import cache

import numpy as np

from .._utils.options import warn

LONGEST_TEXT = 50_000  # In characters. A small model takes a second or two over so many.

SYLLABLE = "[\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
"""A character of Chinese, Japanese or Korean, of which one or two make a word."""

_N_EXCERPTS = 10
_SYLLABLES = re.compile(f"{SYLLABLE}+")


@cache
def _letter_analyzer() -> Callable[[str], list[str]]:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(analyzer="char_wb", ngram_range=(3, 4)).build_analyzer()


def excerpts(text: str, length: int = LONGEST_TEXT) -> str:
    """The text, or as much as `length` of it, evenly spread from its start to its end."""
    if len(text) <= length:
        return text
    size = length // _N_EXCERPTS
    starts = np.linspace(0, len(text) - size, _N_EXCERPTS).round().astype(int)
    return " ".join(text[start : start + size] for start in starts)


def warn_of_long_texts(name: Hashable, texts: Iterable[str]) -> None:
    """Say so if `excerpts` will leave out parts of a column's texts."""
    n_long = sum(len(text) > LONGEST_TEXT for text in texts)
    if n_long:
        warn(
            f"In column {name!r}, {n_long:,} of the texts have over {LONGEST_TEXT:,} characters. "
            f"Of those, {_N_EXCERPTS} parts are read, from the start to the end. For every word "
            "to count, split them into several rows."
        )


def runs_of_characters(text: str) -> list[str]:
    """Runs of three and four letters within words, and runs of one and two syllables."""
    runs = _letter_analyzer()(_SYLLABLES.sub(" ", text))
    for syllables in _SYLLABLES.findall(text):
        runs += syllables
        runs += [syllables[at : at + 2] for at in range(len(syllables) - 1)]
    return runs

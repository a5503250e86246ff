"""Models of sentence-transformers, a library that is imported only when one must run."""

import math
import os
import re
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from .._utils.extras import import_extra
from .._utils.options import warn
from .texts import LONGEST_TEXT, excerpts

_LONGEST_WORD = 30  # A cut moves to a space that is at most this many characters away.
_LONGEST_TOKEN = 8  # No language's tokens have more characters on average.
_COMPARED_TEXTS = 2000
_ALIKE_SHARE = 0.2  # Fewer texts may share a vector since they differ only by accents.


def is_pretrained(model: object) -> bool:
    """Whether an encoder is a model's name or folder, or a ``SentenceTransformer``."""
    is_loaded = any(cls.__name__ == "SentenceTransformer" for cls in type(model).__mro__)
    return is_loaded or isinstance(model, str | os.PathLike)


def loaded(model: object) -> Any:
    """The ``SentenceTransformer`` that a model is or names."""
    return _load(model) if isinstance(model, str) else model


@lru_cache(2)
def _load(name: str) -> Any:
    library = import_extra("sentence_transformers", "encode")
    try:
        return library.SentenceTransformer(name)
    except OSError as error:
        raise ValueError(
            f"encoder={name!r} is no model that can be loaded, from a folder or from the Hugging "
            f"Face hub: {str(error).splitlines()[0]}"
        ) from error
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise ValueError(
            f"The model {name!r} comes with code of its own, which is never run for a name alone. "
            "Name another, such as encoder='all-MiniLM-L6-v2'. Or, if you trust that code, load it "
            f"in Python as SentenceTransformer({name!r}, trust_remote_code=True), and use that "
            "object as the encoder, or its vectors as a column."
        ) from error


def encode(model: object, items: list) -> np.ndarray:
    """The vectors of pictures, or of as much of each text as the model's window holds."""
    if isinstance(model, str):
        return _load(model).encode(items, normalize_embeddings=True, show_progress_bar=False)
    return loaded(model).encode(items)


def encode_whole(model: object, texts: list[str]) -> np.ndarray:
    """The vectors of texts. One that exceeds the window gets the mean of its parts' vectors."""
    parts = [_parts_of(text, loaded(model)) for text in texts]
    short = [row for row, own in enumerate(parts) if len(own) == 1]
    vector_of = {}
    if short:
        vector_of = dict(zip(short, encode(model, [parts[row][0] for row in short]), strict=True))
    for row, own in enumerate(parts):
        if len(own) > 1:
            vectors = np.asarray(encode(model, own), np.float32)
            mean = np.average(vectors, axis=0, weights=[len(part) for part in own])
            # A mean is shorter than its parts, which would put all long texts near each other.
            length = np.linalg.norm(vectors, axis=1).mean()
            vector_of[row] = mean * length / (np.linalg.norm(mean) or 1)
    return np.array([vector_of[row] for row in range(len(texts))])


def _parts_of(text: str, model: Any) -> list[str]:
    window = model.max_seq_length
    if not window or not window < LONGEST_TEXT:  # A model of static word vectors has no window.
        return [excerpts(text)]
    return _split(excerpts(text, max(LONGEST_TEXT, _LONGEST_TOKEN * window)), model)


def _split(text: str, model: Any) -> list[str]:
    """Parts of about one length, each of which fits in the model's window."""
    prompt = model.prompts.get(model.default_prompt_name) or ""
    n_tokens = len(model.tokenizer(prompt + text, verbose=False)["input_ids"])
    if n_tokens <= model.max_seq_length or len(text) <= 2 * _LONGEST_WORD:
        return [text]
    # Some parts have more tokens than others, so a tenth of the window is spare.
    n_parts = math.ceil(n_tokens / (0.9 * model.max_seq_length))
    cuts = [0]
    for part in range(1, n_parts):
        cut = len(text) * part // n_parts
        space = text.rfind(" ", max(cut - _LONGEST_WORD, cuts[-1] + 1), cut)
        cuts.append(cut if space < 0 else space)
    pieces = (text[start:end] for start, end in pairwise([*cuts, len(text)]))
    return [part for piece in pieces if piece.strip() for part in _split(piece, model)]


def warn_if_alike(model: object, texts: list[str], vectors: np.ndarray) -> None:
    """Warn if many texts of different words have one vector, as those in an unknown script do."""
    rows = range(0, len(texts), len(texts) // _COMPARED_TEXTS + 1)
    row_of_words = {frozenset(re.findall(r"\w+", excerpts(texts[at]).lower())): at for at in rows}
    sample = vectors[list(row_of_words.values())]
    # The padding of a batch changes a vector's last digits.
    rounded = np.round(sample / (abs(sample).max() or 1), 2) + 0.0
    _, first, counts = np.unique(rounded, axis=0, return_index=True, return_counts=True)
    if len(first) >= (1 - _ALIKE_SHARE) * len(sample):
        return
    example = texts[list(row_of_words.values())[first[counts.argmax()]]]
    name = model if isinstance(model, str) else loaded(model).model_card_data.base_model
    warn(
        f"The encoder {name or type(model).__name__!r} cannot tell texts apart: {len(sample):,} "
        f"different ones, such as {example[:40]!r}, got only {len(first):,} different vectors. It "
        "may not know their language. Try a model that does, such as "
        "encoder='paraphrase-multilingual-MiniLM-L12-v2'."
    )

"""The pickles of 0.2.0. They differ from those of 0.3.0 in a few names and shapes."""

import unicodedata

import numpy as np

from .._campaign.campaign import Campaign
from .._estimators.base import Classifier
from .._estimators.graph_classifier import GraphClassifier
from .._estimators.laplacian_rls import LaplacianRLSClassifier
from .._inputs.column_encoders import CategoryEncoder, TextEncoder
from .._inputs.multi_output import MultiOutput
from .._utils.stored import OldFields, State, with_fields
from . import format_2


def read(instance: object, old: State) -> State:
    """Today's attributes of an object."""
    if isinstance(instance, CategoryEncoder):
        _normalize_categories(old["encoder"].categories_[0])
    elif isinstance(instance, TextEncoder):
        _normalize_vocabulary(old["counter"].vocabulary_)
        old["length"] = None  # It read the whole of each text.
    elif isinstance(instance, Campaign):
        old = {"_desk": _as_desk(old)}

    if hasattr(old.get("labels"), "are_tags"):  # The class of several tags had another name.
        old["labels"] = with_fields(MultiOutput, dict(vars(old["labels"])))
    for name in "_fingerprints", "fingerprints":
        if isinstance(old.get(name), np.ndarray):  # There was one rule, and now each has a column.
            old[name] = old[name][:, None]
    return format_2.read(instance, old)


def _normalize_categories(categories: np.ndarray) -> None:
    """Cells are now read in Unicode's form NFKC, so the fitted categories must be in it too."""
    known = set(categories)
    for position, category in enumerate(categories):
        normal = unicodedata.normalize("NFKC", category)
        if normal not in known:
            categories[position] = normal
            known.add(normal)


def _normalize_vocabulary(vocabulary: dict[str, int]) -> None:
    for letters in list(vocabulary):
        normal = unicodedata.normalize("NFKC", letters)
        if normal not in vocabulary:
            vocabulary[normal] = vocabulary.pop(letters)


def _as_desk(campaign: State) -> OldFields:
    record = campaign["_record"]
    pool = record.pool
    if isinstance(pool.reader, Classifier):
        estimator = pool.reader
    elif hasattr(pool.learner, "n_landmarks"):
        options = "intrinsic", "ambient", "bandwidth", "ridge", "n_landmarks"
        estimator = LaplacianRLSClassifier(**{n: getattr(pool.learner, n) for n in options})
    else:
        estimator = GraphClassifier()
    vars(pool).update(built=pool.graph, rows=None, data=None, estimator=estimator)
    desk = {
        "_pool": pool,
        "_steps": record.steps,
        "_batch": campaign["_batch"],
        "seed": campaign["_seed"],
        "store": campaign["_store"],
    }
    return with_fields(OldFields, desk)

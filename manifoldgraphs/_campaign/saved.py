"""What a pickled campaign's record holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._graph.saved import SavedGraph
from .._inputs.hints import Hints
from .._utils.stored import Stored
from .store import Step


@dataclass(frozen=True, eq=False, repr=False)
class SavedCampaign(Stored):
    """A campaign's steps, and its rows as numbers.

    Attributes
    ----------
    steps, seed, path
        What was done, the seed of the audits, and the campaign's file or None.
    batch, batch_round
        The positions of the rows that were last handed out, and the round of their answers.
    graph : SavedGraph
        It has no weights if the campaign had not built them yet.
    estimator : classifier
        Its parameters say how to learn.
    reader : estimator, affinity or None
        What reads new rows as the campaign's own were read.
    hints, unlabeled
        The class names and guesses, and the marker of an unlabelled row.
    fingerprints : ndarray or None
        Of the rows' contents, in a campaign that has a file.
    empty : ndarray or None
        A mask of the rows that have no content, if the graph is not built.
    copies : ndarray or None
        For a ``networkx.Graph``, a number for each node that equal nodes share.
    data : table or None
        The user's table, only if a pickle of 0.3.0 held it.
    """

    steps: list[Step]
    seed: int
    path: Path | None
    batch: set[int]
    batch_round: int
    graph: SavedGraph
    estimator: Any
    reader: Any
    hints: Hints
    unlabeled: object
    fingerprints: np.ndarray | None
    empty: np.ndarray | None = None
    copies: np.ndarray | None = None
    data: object = None

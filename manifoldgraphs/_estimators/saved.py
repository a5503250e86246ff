"""What a model's record holds of its fit."""

from dataclasses import dataclass, field

import numpy as np

from .._graph.saved import SavedGraph
from .._inputs.hints import Hints
from .._inputs.multi_output import AnyLabels
from .._utils.stored import Stored


@dataclass(frozen=True, eq=False, repr=False)
class SavedFit(Stored):
    """The results of a fit, and all that another release needs to learn from the same labels.

    Attributes
    ----------
    graph, labels, hints
        What was learnt from.
    values : ndarray or None
        Each row's probabilities or targets. A large model makes them on demand, and stores none.
    columns : dict
        Columns of ``to_frame``. Unless it `has_all_columns`, the others are computed anew.
    sample, sample_positions
        If the model learnt on a sample: the graph of the sample, and where its rows stand.
    set_models : list or None
        A multi-manifold model's ``estimators_``, if they are clones of the user's estimator.
    table : table or None
        The table that those were fitted on, unless it may hold texts or pictures.
    empty : ndarray or None
        If the graph is built only on demand, a mask of the rows that have no content.
    """

    graph: SavedGraph
    labels: AnyLabels
    hints: Hints = field(default_factory=dict)
    values: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    has_all_columns: bool = False
    sample: SavedGraph | None = None
    sample_positions: np.ndarray | None = None
    set_models: list[object] | None = None
    table: object = None
    empty: np.ndarray | None = None

"""The answer of `explain`, and how it shows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .beside import Beside
from .details import as_text
from .shares import SMALL, main_labels
from .tables import Report, Table, counted

# What fits a screen.
_SHOWN_SOURCES = 8
_SHOWN_STEPS = 8


@dataclass(frozen=True, repr=False)
class Explanation(Report):
    """The labelled nodes behind one prediction. It shows as a table.

    Attributes
    ----------
    node : hashable
        The node that is explained.
    label : object
        Its class, or None if it got none. For a regressor, its value.
    confidence : float
        The probability of that class; NaN for a regressor.
    reached : bool
        Whether a path joins the node to a label.
    sources : dict
        Each labelled node that has a part in the prediction, with its share, largest first. The
        shares sum to 1, less the probability of any class that has no label. It is empty if the
        node got no class.
    source_labels : dict
        The class of each source.
    classes : list
        All classes of the labels, in the order of `propagate`.
    class_shares : dict
        The sources' shares summed by class, largest first.
    paths : dict
        For each source, the strongest path as a list of nodes, from the source to `node`, or to
        `follows` if that is set. For a new row, it ends at the row's neighbour. A source that
        counts by its features alone has a path of just itself.
    follows : hashable or None
        For a model's unreached row, the nearest reached row, whose answer the graph gave it.
    method : str
        How the labels were spread.
    runner_up : object
        The second likeliest class, or None if no other has a chance.
    runner_up_confidence : float
        Its probability, or NaN.
    is_new : bool
        Whether the row was given as ``new``, and so is no node of the graph.
    evidence : dict or None
        For the class names and for the guesses, the class that they favour here, or None, and
        their weight in the ensemble. It is None if the model has neither.
    guesses : dict or None
        What each source guessed for this very row, or None where it left a gap.
    agrees, differs : dict
        With ``data``, for each source that is shown, the columns in which it is equal or close to
        the row, and those in which it is not.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> why = mg.explain(nx.path_graph(5), {0: "cat", 4: "dog"}, 1, method="gfhf")
    >>> why.label, round(why.sources[0], 2), why.paths[4]
    ('cat', 0.75, [4, 3, 2, 1])
    """

    node: Hashable
    label: Any
    confidence: float
    reached: bool
    sources: dict[Hashable, float]
    source_labels: dict[Hashable, Any]
    classes: list[Any]
    class_shares: dict[Any, float]
    paths: dict[Hashable, list[Hashable]]
    follows: Hashable | None
    method: str
    runner_up: Any = None
    runner_up_confidence: float = np.nan
    is_new: bool = False
    _beside: Beside | None = None
    evidence: dict[str, tuple[Any, float]] | None = None
    guesses: dict[Hashable, Any] | None = None

    @property
    def agrees(self) -> dict[Hashable, list[str]]:
        return self._beside.columns_that(agree=True) if self._beside else {}

    @property
    def differs(self) -> dict[Hashable, list[str]]:
        return self._beside.columns_that(agree=False) if self._beside else {}

    def _table(self) -> Table:
        table, beside = self._graph_table(), self._beside
        if beside is None:
            return table
        shown = [(s, as_text(self.source_labels[s]), self.sources[s]) for s in beside.theirs]
        heads = [(repr(source), label, _percent(share)) for source, label, share in shown]
        heads.insert(0, ("new" if self.is_new else repr(self.node), as_text(self.label), ""))
        backers = list(filter(self._backs, beside.theirs))
        more = beside.tables(heads, backers, "class" if self.classes else "target")
        title = table.title
        if self.runner_up is not None:
            title += f", ahead of {self.runner_up!r} ({self.runner_up_confidence:.2f})"
        notes = [note for note in table.notes if not note.startswith("By class")]
        return Table(title, [], (), notes, more)

    def _backs(self, source: Hashable) -> bool:
        return not self.classes or self.source_labels[source] == self.label

    def _main_sources(self) -> list[Hashable]:
        """The few sources that are shown beside the row, as they are in the explorer."""
        others = [source for source in self.sources if self.is_new or source != self.node]
        shares = np.array([[self.sources[source] for source in others]])
        is_own = np.array([self._backs(source) for source in others])
        is_rival = np.array([self.source_labels[source] == self.runner_up for source in others])
        return [others[at] for at in next(main_labels(shares, is_own, is_rival))]

    def _graph_table(self) -> Table:
        subject = "New row" if self.is_new else "Row" if self._beside else "Node"
        subject += f" {self.node!r}"
        if self.label is None:
            advice = "Label a node in its component, or add an edge to one that has a label."
            return Table(f"{subject} has no class: no label reaches it", [], (), [advice])
        if self.node in self.sources and not self.is_new:
            given = self.source_labels[self.node]
            verb = "was given" if given == self.label else f"was given as {given!r}"
            return Table(f"{subject} is {self.label!r}: its label {verb}", [])
        shares = list(self.sources.items())
        rows = [
            (
                repr(source),
                repr(self.source_labels[source]),
                f"{share:.1%}",
                self._route(source),
            )
            for source, share in shares[:_SHOWN_SOURCES]
        ]
        if rest := shares[_SHOWN_SOURCES:]:
            rows.append((f"{len(rest):,} more", "", f"{sum(share for _, share in rest):.1%}", ""))
        classes = list(self.class_shares.items())[:3]
        by_class = ", ".join(f"{name!r} {share:.1%}" for name, share in classes)
        notes = [f"By class: {by_class}."] if classes else []
        if self.follows is not None:
            notes.append(
                f"No label reaches it, so the graph follows the nearest row, {self.follows!r}."
            )
        elif not self.reached and self.sources:
            notes.append("No path joins it to a label, so no share comes from the edges.")
        if self.classes and self.label not in self.class_shares:
            notes.append(f"No label of {self.label!r} has a part in it.")
        for name, (favored, weight) in (self.evidence or {}).items():
            says = "no class" if favored is None else repr(favored)
            notes.append(f"Evidence from {name}, with a weight of {weight:.0%}: {says}.")
        for source, guess in (self.guesses or {}).items():
            notes.append(f"Guess of {source!r}: {'none' if guess is None else repr(guess)}.")
        title = f"{subject} is {repr(self.label) if self.classes else as_text(self.label)}"
        title += f" (confidence {self.confidence:.2f}, {self.method})" if self.classes else ""
        header = "source", "class" if self.classes else "target", "share", "strongest path"
        return Table(title, rows, header, notes)

    def _route(self, source: Hashable) -> str:
        steps = list(map(repr, self.paths[source]))
        if len(steps) == 1 and not self.is_new and source != self.follows:
            return "none"
        if len(steps) > _SHOWN_STEPS:
            steps[3:-3] = [f"({counted(len(steps) - 6, 'node')})"]
        return " > ".join(steps + ["new"] * self.is_new)


class Explanations(list[Explanation]):
    """A list that shows each of its explanations."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "<hr>".join(why._repr_html_() for why in self)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= SMALL else "<1%"

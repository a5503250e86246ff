"""A plan for the next answers, and the copy of the state that it is made from."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._inputs.labels import Labels
from .answers import Answer, Label, Person
from .audit import surprise
from .consensus import Consensus
from .forecast import Ending
from .guarantee import target_of
from .state import State

if TYPE_CHECKING:
    from .._learners.prediction import Prediction
    from .dataset import Dataset


class Belief(NamedTuple):
    """What the learner makes of the rows, and of the answers if those may be wrong."""

    prediction: Prediction | None
    consensus: Consensus | None = None


class Ranking(NamedTuple):
    """What an audit would freeze: some rows, the surest first, and every row's confidence.

    The `careless` people would get none of its questions.
    """

    prediction: Prediction
    surest_first: np.ndarray
    confidences: np.ndarray
    careless: list[Person]


@dataclass(frozen=True, eq=False)
class Plan:
    """It serves for a `batch` of answers after `n_taken`, unless its `basis` changes.

    While learning, rows are asked from the `queue`, and `more` answers are expected to be worth
    it. With none, an audit of the `ranking` is due. `error_rate` is that of the people.
    """

    queue: np.ndarray
    batch: int
    more: int
    ending: Ending
    error_rate: float
    n_taken: int
    basis: str
    ranking: Ranking | None = None

    def fits(self, state: State) -> bool:
        """Whether the state still has the rows, target, audits and names that it was made for."""
        return self.basis == _basis_of(state)

    def open_rows(self, state: State) -> np.ndarray:
        """The queue, without the rows that were answered or skipped since."""
        is_open = state.askable & (state.last_answer < self.n_taken)
        return self.queue[is_open[self.queue]]

    def serves(self, state: State, n: int) -> bool:
        """Whether n more rows may be asked from it."""
        if not self.fits(state) or n > self.batch or state.n_taken - self.n_taken >= self.batch:
            return False
        return not self.more or len(self.open_rows(state)) > 0

    def to_json(self) -> bytes:
        """Enough of it to go on asking while the graph is built again."""
        fields = vars(self) | {"queue": self.queue[: 10 * self.batch].tolist(), "ranking": None}
        return json.dumps(fields).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Plan:
        """The plan that `to_json` wrote."""
        fields = json.loads(text)
        fields["queue"] = np.array(fields["queue"], np.intp)
        fields["ending"] = Ending(*fields["ending"])
        return cls(**fields)


def _basis_of(state: State) -> str:
    target = target_of(state)
    return repr((state.n_rows, state.batch, target, len(state.audits), state.renamed))


class Snapshot(NamedTuple):
    """What a fit and a plan need of the state. It is a copy, so answers may come in meanwhile.

    Attributes
    ----------
    given, answers : dict
        By position, the labels, oldest first, and the answers behind them.
    in_batch : ndarray of bool
        The rows of the batch that is to be planned.
    listed : ndarray of bool
        The rows that an audit would draw from.
    budget : int
        The errors that those rows may hold.
    surprise : float
        How many times more errors the audits of all batches found than the learner expected.
    n_asked, n_repeats : int
        The answers that people gave in the batch, and all that came after another to a row.
    """

    dataset: Dataset
    labels: Labels | None
    renamed: dict[Label, Label]
    given: dict[int, Label]
    answers: dict[int, list[Answer]]
    in_batch: np.ndarray
    free: np.ndarray
    askable: np.ndarray
    listed: np.ndarray
    find: Label
    recheck: bool
    budget: int
    risk: float
    surprise: float
    n_asked: int
    n_repeats: int
    n_changes: int
    n_taken: int
    basis: str

    @classmethod
    def of(cls, state: State) -> Snapshot:
        """Copy it out."""
        target = target_of(state)
        recheck = state.settings.recheck
        answered = np.flatnonzero(state.n_answers).tolist()
        answers = {position: state.answers_at(position) for position in answered}
        in_batch = (given for at, given in answers.items() if state.in_batch[at])
        by_people = [sum(each.kind != "start" for each in given) for given in in_batch]
        listed = listed_rows(state, recheck)
        return cls(
            dataset=state.dataset,
            labels=state.labels,
            renamed=state.renamed,
            given=dict(state.given),
            answers=answers,
            in_batch=state.in_batch,
            free=state.free,
            askable=state.askable,
            listed=listed,
            find=target.find,
            recheck=recheck,
            budget=target.budget(state) - int((state.in_batch & ~state.labeled & ~listed).sum()),
            risk=target.risk(len(state.own_audits) + 1),
            surprise=surprise(state.all_audits),
            n_asked=sum(by_people),
            n_repeats=int(state.n_answers.sum()) - len(answered),
            n_changes=state.n_changes,
            n_taken=state.n_taken,
            basis=_basis_of(state),
        )

    @property
    def batch_labels(self) -> list[Label]:
        """The batch's labels, oldest first."""
        return [label for position, label in self.given.items() if self.in_batch[position]]


def listed_rows(state: State, with_checks: bool) -> np.ndarray:
    """A mask of the rows that an audit draws from. If answers may be wrong, theirs are too."""
    if not with_checks:
        return state.free
    listed = state.in_batch & ~state.skipped
    if state.settings.find is not None:
        listed[[at for at, label in state.given.items() if label == state.settings.find]] = False
    return listed

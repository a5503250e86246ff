"""The campaign: ask what to label, tell it the answers, and stop when the rest can be trusted."""

import threading
from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from .._base.extras import import_extra
from .._base.options import check_between, check_count, draw_seed, warn
from .._base.process import thread_safe
from .._graphs.source import Source
from .._inputs.features import are_named
from .._inputs.labels import NoLabelError, encode_labels
from .._model.prediction import Prediction
from .._report.tables import Report, Table, counted, some
from .._selection.suggest import choose_rows
from .._selection.suspect import find_suspects
from .answers import first_answers, read_answers, warn_of_misspellings
from .audit import Accuracy, Audit, rows_needed
from .interview import Interview
from .pool import Pool
from .progress import COLUMNS, Progress
from .record import Record
from .status import plot_history, status
from .store import FileStore, MemoryStore, Steps

Function = TypeVar("Function", bound=Callable[..., Any])


def _up_to_date(method: Function) -> Function:
    """Let one thread in at a time, and first read what other processes have written."""

    @thread_safe
    @wraps(method)
    def locked(self: "Campaign", *args: Any, **options: Any) -> Any:
        with self._lock:
            self._record = self._with(self._store.read(self._record.steps))
            return method(self, *args, **options)

    return locked  # type: ignore[return-value]


class Campaign(Report):
    """A labelling job, from no labels to a labelled data set with a known error rate.

    It builds one graph. Label what it suggests until the predictions settle, label a random
    audit, and accept the predictions that the audit vouches for. Print it to see where it stands.

    Parameters
    ----------
    data : array, table, sparse matrix, networkx.Graph, fitted affinity or fitted model
        The rows, which a pandas frame names by its index and an array by position. A Graph is
        read once. A model lends its graph, its settings and its labels.
    labels : mapping, Series, array or str, optional
        Labels to start from, as for `GraphClassifier.fit`, or the name of a Graph's attribute.
        Where the file knows a row already, the file wins.
    model : GraphClassifier or LaplacianRLSClassifier, optional
        The settings of the graph and the learner. It is cloned.
    path : str or Path, optional
        An SQLite file, to which each label, skip and audit is committed before the call returns.
        If it exists, the campaign resumes. Several processes may share it.
    random_state : int or RandomState, optional
        Seeds the suggestions and the audits. None is a fixed seed.

    See Also
    --------
    suggest_labels, suspect_labels : The same advice, for labels that you keep yourself.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test: Calibrating Predictive
    Algorithms to Achieve Risk Control", 2021.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)  # y stands in for the person who labels.
    >>> campaign = mg.Campaign(X)
    >>> for _ in range(3):
    ...     campaign.label({row: y[row] for row in campaign.suggest(20)})
    >>> campaign.label({row: y[row] for row in campaign.audit(200)})
    >>> campaign.accuracy().low > 0.85
    True
    >>> len(campaign.accept(0.95)) > 1000
    True
    """

    @thread_safe
    def __init__(
        self,
        data: Any,
        labels: Any = None,
        *,
        model: Any = None,
        path: Any = None,
        random_state: Any = None,
    ) -> None:
        self._seed = draw_seed(random_state)
        # The file comes first, so that a wrong one is refused before a graph is built.
        self._store = MemoryStore() if path is None else FileStore.open(path)
        steps = self._store.read(())
        pool, given = Pool.of(data, model, filed=path is not None)
        self._record = Record(pool, steps).check()
        self._batch: tuple[set[int], int] = set(), 0
        if absent := self._record.absent:
            warn(
                f"The data lacks {counted(len(absent), 'labelled row')}: {some(absent)}. The file "
                "keeps their labels, which count again when the rows are back."
            )
        if isinstance(labels, str):
            given = Source(pool.graph, data if hasattr(data, "nodes") else None).labels(labels)
        elif labels is not None:
            nodes = pool.graph.nodes
            try:
                given = encode_labels(
                    labels, nodes, unlabeled=pool.unlabeled, by_key=are_named(nodes)
                )
            except NoLabelError:
                given = None
        if given is not None:
            self._label(first_answers(self._record, given))

    @_up_to_date
    def suggest(self, n: int) -> list[Hashable]:
        """Choose the rows that are most worth labelling now.

        Parameters
        ----------
        n : int
            How many. It is lowered, with a warning, if fewer are left.

        Returns
        -------
        list
            Rows' names. None is labelled, skipped or audited, or a copy of such a row or of
            another in the list.
        """
        check_count("n", n, 0)
        record = self._record
        graph, excluded = record.pool.graph, record.skipped | record.audited
        prediction = self._progress.prediction(record)
        return self._ask(choose_rows(graph, graph.copies, prediction, int(n), excluded, self._seed))

    @_up_to_date
    def label(self, mapping: Any) -> None:
        """Give, correct or withdraw labels. If any is refused, none is taken.

        Parameters
        ----------
        mapping : mapping or Series
            From row to class. A class may be new. None, NaN or "" withdraws a label.
        """
        self._label(read_answers(self._record, mapping))

    @_up_to_date
    def skip(self, rows: Any) -> None:
        """Set rows aside that cannot be labelled. They are not asked for again.

        Parameters
        ----------
        rows : row or iterable of rows
            Rows' names. They still get predictions, and may still be labelled.
        """
        pool = self._record.pool
        is_one = pool.has(rows) or isinstance(rows, str) or not hasattr(rows, "__iter__")
        positions = list(dict.fromkeys(pool.positions([rows] if is_one else rows)))
        if positions:
            self._commit(lambda record: (record.step("skip", positions, round=record.n_rounds),))

    @_up_to_date
    def add_rows(self, X: Any) -> list[Hashable]:
        """Join more rows to the graph, without a new search of the old ones.

        Parameters
        ----------
        X : array, table or sparse matrix
            Rows with the columns of the first. A pandas frame needs an index of new names.

        Returns
        -------
        list
            The new rows' names. Rows without names are numbered on from the last.
        """
        old = self._record
        self._record = Record(old.pool.with_rows(X), old.steps).check()
        return list(self._record.pool.graph.nodes[len(old.pool.graph.nodes) :])

    @_up_to_date
    def audit(self, n: int) -> list[Hashable]:
        """Put the predictions on record, and draw rows at random whose labels will judge them.

        Each audit replaces the last, and must clear a higher bar, so make the first one large.

        Parameters
        ----------
        n : int
            How many, from the rows that are neither labelled nor skipped. About 300 suit a
            precision of 0.95.

        Returns
        -------
        list
            Rows' names, to label or skip. While an audit is half done, those that it still needs.
        """
        check_count("n", n)
        record = self._record
        if record.audit_is_begun and len(record.pending):
            warn(
                f"The last audit still needs {counted(len(record.pending), 'row')}, so those are "
                "returned. Label or skip them before you draw another."
            )
            return self._ask(record.pending)
        confidences = (prediction := self._predicted("An audit judges predictions")).confidence
        ranked = np.argsort(-confidences, kind="stable")

        def draw(record: Record) -> Steps:
            free = ranked[~(record.labeled | record.skipped)[ranked]]
            if n > len(free):
                warn(f"n={n}, but only {counted(len(free), 'row')} can be audited.")
            rng = np.random.default_rng([self._seed, record.n_audits + 1])
            drawn, number = rng.permutation(np.sort(free))[:n], record.n_rounds
            classes = prediction.labels.classes[prediction.codes[free]].tolist()
            steps = (
                record.step("predict", free, classes, confidences[free].tolist(), round=number),
                record.step("audit", drawn, round=number),
            )
            return steps if len(free) else ()

        self._commit(draw)
        return self._ask(self._record.pending)

    @_up_to_date
    def accuracy(self) -> Accuracy:
        """Estimate the share of predictions that were right when the last audit was drawn.

        Returns
        -------
        named tuple of (estimate, low, high)
            With the ends of an exact 90% interval. An audited row without a label counts as wrong
            for `low`, and as right for `high`.
        """
        needed = "An audit of 70 rows gives the accuracy within 10 points, and 270 within 5."
        return self._answered_audit(needed).accuracy()

    @_up_to_date
    def accept(self, precision: float, *, confidence: float = 0.9) -> dict[Hashable, Any]:
        """Take as many predictions as the last audit can vouch for.

        Parameters
        ----------
        precision : float
            The share of them that must be right, between 0 and 1.
        confidence : float, default=0.9
            The chance that this promise holds, over all of the campaign's audits together.

        Returns
        -------
        dict
            From row to class, surest first, as predicted when the audit was drawn. It leaves out
            the audited rows, those labelled or skipped before, and any that a label has since
            refuted. It is empty, with a warning, if the audit shows too little.
        """
        check_between("precision", precision, 0, 1)
        check_between("confidence", confidence, 0, 1)
        number = max(self._record.n_audits, 1)
        audit = self._answered_audit(rows_needed(precision, 1 - confidence, number))
        places, nodes = audit.accept(precision, confidence), self._record.pool.graph.nodes
        return {nodes[audit.positions[place]]: audit.predictions[place] for place in places}

    @_up_to_date
    def to_frame(self) -> Any:
        """Make a table of every row's prediction from all the labels so far. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names: ``prediction``, which is the label where there is one,
            ``confidence``, ``novelty``, ``reached``, ``labeled``, ``skipped`` and ``audited``.
        """
        return self._as_source().to_frame()

    @_up_to_date
    def suspects(self) -> Any:
        """Find the labels that are probably wrong. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by row, worst first: the ``given`` class, the ``proposed`` one, and as
            ``score`` the chance that the label is wrong. It ends where that falls to 15%.
        """
        pd = import_extra("pandas", "pandas")
        prediction = self._progress.prediction(self._record)
        if prediction is None:
            return pd.DataFrame(columns=["given", "proposed", "score"])
        (positions, proposed, scores), labels = find_suspects(prediction), prediction.labels
        given = labels.classes[labels.codes[positions]]
        columns = {"given": given, "proposed": proposed, "score": scores}
        return pd.DataFrame(columns, pd.Index(self._names(positions)))

    @_up_to_date
    def history(self) -> Any:
        """Make a table of the figures after each round. It needs pandas.

        A round is one call of `label`, or all the calls that answer one batch. A round whose
        predictions were never asked for costs a fit now, so at most 100 rounds are shown.

        Returns
        -------
        pandas.DataFrame
            Indexed by round: its ``time``, the ``labels`` and ``classes`` so far, and for the
            unlabelled rows the ``expected_accuracy``, how many predictions ``changed`` since the
            line above, and the share that is ``novel``, or like no known class.
        """
        pd = import_extra("pandas", "pandas")
        frame = pd.DataFrame(self._progress.history(self._record), columns=COLUMNS)
        return frame.assign(time=pd.to_datetime(frame["time"], utc=True)).set_index("round")

    @_up_to_date
    def plot(self, *, ax: Any = None) -> Any:
        """Draw the `history` against the number of labels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_history(self._progress.history(self._record), len(self._record.labeled), ax)

    @_up_to_date
    def widget(
        self,
        *,
        text: Any = None,
        images: Any = None,
        data: Any = None,
        classes: Any = None,
        batch_size: int = 10,
    ) -> Any:
        """Label in a notebook, one row at a time. It needs the extra ``explore``.

        It asks for an open audit's rows first, and then for suggestions. Every answer goes through
        `label` or `skip` before the next row shows.

        Parameters
        ----------
        text, images, data : optional
            What to show of each row, as for `explore`.
        classes : iterable, optional
            Classes to offer before any row has them. Others can be added on the way.
        batch_size : int, default=10
            How many rows to label before the predictions and the suggestions are renewed.

        Returns
        -------
        anywidget.AnyWidget
        """
        import_extra("anywidget", "explore")
        from .widget import LabelWidget

        return LabelWidget(Interview(self, text, images, data, classes, batch_size))

    @_up_to_date
    def _table(self) -> Table:
        return status(self._record, self._progress)

    @_up_to_date
    def _as_source(self) -> Source:
        record, prediction = self._record, self._progress.prediction(self._record)
        nothing = np.zeros(len(record.labeled))
        columns = {
            "prediction": np.full(len(nothing), None),
            "confidence": nothing + np.nan,
            "novelty": nothing + 1,
            "reached": nothing > 0,
            "labeled": nothing > 0,
        }
        columns = columns if prediction is None else prediction.columns()
        flags = {"skipped": record.skipped, "audited": record.audited}
        return Source(record.pool.graph, None, prediction, columns | flags, record.pool.unlabeled)

    @cached_property
    def _lock(self) -> Any:
        return threading.RLock()

    @cached_property
    def _progress(self) -> Progress:
        return Progress()

    def _with(self, steps: Steps) -> Record:
        record = self._record
        return record if len(steps) == len(record.steps) else Record(record.pool, steps).check()

    def _commit(self, make: Callable[[Record], Steps]) -> None:
        """Store the steps that `make` gives for the latest record. No other process can cut in."""
        steps = self._store.append(self._record.steps, lambda steps: make(self._with(steps)))
        self._record = Record(self._record.pool, steps)

    def _label(self, answers: dict[int, Any]) -> None:
        def label(record: Record) -> Steps:
            news = {at: label for at, label in answers.items() if record.given.get(at) != label}
            warn_of_misspellings(record.given.values(), news.values())
            batch, number = self._batch
            if not batch.issuperset(news) or number < record.n_rounds:
                number = record.n_rounds + 1
            return (record.step("label", list(news), news.values(), round=number),) if news else ()

        if answers:
            self._commit(label)

    def _ask(self, positions: np.ndarray) -> list[Hashable]:
        self._batch = set(positions.tolist()), self._record.n_rounds + 1
        return self._names(positions)

    def _names(self, positions: np.ndarray) -> list[Hashable]:
        return [self._record.pool.graph.nodes[position] for position in positions.tolist()]

    def _predicted(self, purpose: str) -> Prediction:
        if (prediction := self._progress.prediction(self._record)) is None:
            raise NoLabelError(f"{purpose}, and there is no label yet. Begin with suggest().")
        return prediction

    def _answered_audit(self, needed: str) -> Audit:
        audit = self._record.audit
        if audit is None:
            raise ValueError(f"There is no audit yet: label the rows that audit(n) gives. {needed}")
        if audit.n_unknown == audit.drawn.sum():
            raise ValueError(f"None of the audit's {audit.n_unknown:,} rows has a label. {needed}")
        if n_pending := len(self._record.pending):
            warn(
                f"The audit still needs {counted(n_pending, 'row')}. Until then they count as "
                "wrong in accept() and in the low end of accuracy()."
            )
        return audit

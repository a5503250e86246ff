"""The campaign: it asks, people answer, and it ends when the whole result is shown to be good."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

from .._estimators.base import Classifier
from .._inputs.files.formats import replace_file
from .._inputs.labels import NoLabelError
from .._inputs.types import ClassesLike, EncoderLike, GuessesLike, LabelsLike, RowsLike
from .._inspection.suggest import choose_rows
from .._inspection.suspect import find_suspects
from .._inspection.tables import Report, Table, counted, some
from .._learners.prediction import Prediction
from .._networkx.source import Source
from .._utils.extras import import_extra, row_index
from .._utils.options import check_between, check_count, check_flag, draw_seed, warn
from .._utils.process import thread_safe
from .._utils.stored import Recorded, with_fields
from . import results
from .accept import Accuracy, accepted, accuracy_of, answered_audit, explain_refusal, rows_needed
from .answers import Label
from .asking import remaining, stage_without_plan
from .dataset import open_dataset
from .display import RowDisplay
from .engine import Engine, open_state
from .guarantee import Guarantee, guarantee
from .plan import Belief, Snapshot
from .planning import doubts_of
from .predictor import HistoryLine
from .reading import (
    read_answers,
    read_descriptions,
    read_find,
    read_person,
    read_renames,
    read_settings,
    read_starting_labels,
    unseen_labels,
)
from .report.page import report_page, report_path
from .saved import SavedCampaign, restore, save
from .session import Download, Session, Shown
from .state import State
from .status import plot_history, status_table
from .steps import exact_audit_steps, resize_steps
from .store import FileStore, FrozenStore, MemoryStore

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame, Series

    from .server import Server
    from .widget import LabelWidget


class Campaign(Recorded, Report):
    """A labelling job, from no labels to a whole data set that is shown to be good enough.

    Answer the rows that `ask` gives until it gives none. It first learns, then audits a random
    sample, and then has you review the rows that the audit cannot vouch for. People err, so some
    rows come again. Print a campaign to see where it stands.

    Parameters
    ----------
    data : array, table, texts, pictures, networkx.Graph, fitted affinity or fitted model
        The rows, which a pandas frame names by its index and an array by position. A Graph is
        read once. A model lends its graph, its settings and its labels.
    labels : mapping, Series, array or str, optional
        Labels to start from, as for `GraphClassifier.fit`, or the name of a Graph's attribute.
        Each counts as one answer of unknown quality, so a full set of old labels gets cleaned.
        Where a person has answered a row already, their answer wins.
    target : float, default=0.95
        The share of all rows that must be right. With `find`, that class's recall.
    confidence : float, default=0.9
        The chance that the `guarantee` holds.
    find : class, optional
        A rare class to find. The likeliest rows are then asked first. To resume a search as a job
        on all classes, pass ``[]``.
    classes : list or mapping, optional
        The classes' names, or a mapping from each to a description or a vector, as for
        `GraphClassifier`. A label outside them is taken, with a warning.
    guesses : optional
        What other models or rules say of the rows, as for `GraphClassifier.fit`. Like names,
        guesses improve the predictions, and never count as answers.
    encoder : optional
        How to read texts or pictures, as for `GraphClassifier`. The file keeps the vectors.
    recheck : bool, default=True
        Whether answers may be wrong. Rows are then asked again where that pays, and the guarantee
        covers every label. Pass False only if each answer is exact, as from an instrument.
    overlap : float, optional
        The share of a named person's rows that a second named person is asked too, while learning.
        By default 0.1, or none if `recheck` is false.
    model : GraphClassifier or LaplacianRLSClassifier, optional
        The settings of the graph and the learner. It is cloned.
    path : str or Path, optional
        An SQLite file, to which each answer and audit is committed before the call returns.
        If it exists, the campaign resumes. Several processes may share it. It remembers
        `target`, `confidence`, `find`, `classes`, `recheck` and `overlap`, if they are left out.
    random_state : int or RandomState, optional
        Seeds the choice of rows and the audits. With None the choice of rows still repeats, but
        each audit is drawn from fresh entropy.

    See Also
    --------
    suggest_labels, suspect_labels : The same advice, for labels that you keep yourself.

    References
    ----------
    Candès, Ilyas and Zrnic, "Probably Approximately Correct Labels", 2025.

    Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test: Calibrating Predictive
    Algorithms to Achieve Risk Control", 2021.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)  # y stands in for the person who labels.
    >>> campaign = mg.Campaign(X, target=0.95, random_state=0)
    >>> while rows := campaign.ask(20):
    ...     campaign.label({row: y[row] for row in rows})
    >>> campaign.guarantee().low >= 0.95
    True
    >>> result = campaign.result()
    >>> bool((result["source"] == "given").sum() < 400)
    True
    """

    @thread_safe
    def __init__(
        self,
        data: object,
        labels: "LabelsLike | None" = None,
        *,
        target: float | None = None,
        confidence: float | None = None,
        find: Label = None,
        classes: ClassesLike | None = None,
        guesses: "GuessesLike | None" = None,
        encoder: EncoderLike | None = None,
        recheck: bool | None = None,
        overlap: float | None = None,
        model: Classifier | None = None,
        path: str | PathLike[str] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        settings = read_settings(target, confidence, overlap, recheck)
        seed = draw_seed(random_state)
        # The file comes first, so that a wrong one is refused before the rows are read.
        store = MemoryStore() if path is None else FileStore.open(path)
        steps = store.steps()
        dataset, starting_labels = open_dataset(data, model, encoder, store)
        state = open_state(dataset, steps)
        state.check_rows()
        if absent := state.absent:
            warn(
                f"The data lacks {counted(len(absent), 'labelled row')}: {some(absent)}. The file "
                "keeps their labels, which count again when the rows are back."
            )
        if isinstance(labels, str):
            G = data if isinstance(data, nx.Graph) else None
            starting_labels = Source(dataset.graph, G).labels(labels)
        elif labels is not None:
            starting_labels = read_starting_labels(dataset, labels)

        if names := dataset.take_hints(classes, guesses, store):
            earlier = state.settings.classes if classes is None else ()
            settings["classes"] = tuple(dict.fromkeys([*earlier, *map(state.current_name, names)]))
        if find is not None:
            settings["find"] = read_find(state, find, settings, starting_labels)

        self._engine = Engine(store, state, seed, seeds_audits=random_state is not None)
        described = getattr(dataset.estimator, "classes", None) if classes is None else classes
        self._engine.descriptions = read_descriptions(described)
        self._engine.start()
        if replace(state.settings, **settings) != state.settings:
            with self._engine.writing() as (state, write):
                write(state.step("settings", details=settings))
        if starting_labels is not None:
            self._engine.start_from(unseen_labels(state, starting_labels))
        self._engine.deliver()

    @thread_safe
    def ask(self, n: int, *, by: str | None = None) -> list[Hashable]:
        """Get the rows to answer next. Answer each with `label`, or `skip` it.

        Parameters
        ----------
        n : int
            How many at most.
        by : str, optional
            Who will answer. The rows are then held for that person for a quarter of an hour, and
            `ask` gives them to nobody else. Case does not count, so "ann" is "Ann".

        Returns
        -------
        list
            Rows' names. Some may have an answer already: answer them anew, without looking at it.
            The list is empty only if the job is `done`, or if all that is left is skipped, unclear
            or with other people.
        """
        check_count("n", n)
        return self._engine.names(self._engine.ask(int(n), read_person(by)))

    @thread_safe
    def label(self, mapping: "Mapping[Hashable, Label] | Series", *, by: str | None = None) -> None:
        """Give, correct or withdraw answers. If any is refused, none is taken.

        The reply to a row that `ask` gave is one more answer. Any other replaces your earlier ones.

        Parameters
        ----------
        mapping : mapping or Series
            From row to class. A class may be new. None, NaN or "" withdraws your answer or skip.
        by : str, optional
            Who answers. Each person's answer is kept, and the majority decides. A correction
            without a name overrules the answers so far.
        """
        by = read_person(by)
        with self._engine.reading() as state:
            self._engine.label(read_answers(state, mapping, by), by)

    @thread_safe
    def skip(self, rows: Hashable | Iterable[Hashable], *, by: str | None = None) -> None:
        """Set rows aside that cannot be answered. Before an audit, that makes them errors.

        Parameters
        ----------
        rows : row or iterable of rows
            Rows' names. They get predictions, and are not asked for until someone labels them.
        by : str, optional
            Who skips them.
        """
        by = read_person(by)
        dataset = self._engine.dataset
        names: Iterable[object] = [rows]
        if isinstance(rows, Iterable) and not isinstance(rows, str) and not dataset.has(rows):
            names = rows
        positions = dict.fromkeys(dataset.positions(names))
        if not positions:
            return
        with self._engine.writing() as (state, write):
            by = state.person(by)
            if new := [at for at in positions if by not in state.skippers.get(at, ())]:
                write(state.step("skip", new, author=by))

    @property
    def done(self) -> bool:
        """Whether the target is shown, and no audit is waiting for answers."""
        with self._engine.reading() as state:
            return stage_without_plan(state) == "done"

    @thread_safe
    def remaining(self) -> int:
        """Estimate the answers that are still needed. It is rough at first, and 0 when `done`.

        Returns
        -------
        int
        """
        self._engine.refresh_plan()
        with self._engine.reading() as state:
            return remaining(state, self._engine.plan)

    @thread_safe
    def result(self) -> "DataFrame":
        """Make a table of every row's label. The `guarantee` speaks of it. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names, in the data's order: the ``label``, its ``source``, which
            is "given" or "predicted", the ``confidence`` of a prediction, and how many ``answers``
            the row got. Before there is anything to learn from, the first three are missing.
        """
        prediction = self._prediction_for_result()
        with self._engine.reading() as state:
            return results.result(state, prediction)

    @thread_safe
    def guarantee(self) -> Guarantee:
        """Tell what is shown of the `result` as it stands.

        A label is right if people, asked afresh, would not vote it down. Until an audit vouches for
        a label, it counts as wrong, whoever gave it. With ``recheck=False``, answers are taken to
        be right. Nothing is assumed of the data or the learner.

        Returns
        -------
        named tuple of (low, confidence)
            At least the share `low` of all labels is right; with ``find``, at least that share of
            the class has been found. It prints as a sentence. If rows were added after the job was
            done, it is about all rows together, and ``.batches`` has each batch's own guarantee.
        """
        with self._engine.reading() as state:
            return guarantee(state)

    @thread_safe
    def shares(self) -> "DataFrame":
        """Estimate each class's share of all rows, from the answers and the audit. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by class: the ``estimate``, and the ``low`` and ``high`` ends of an interval.
            Each interval holds with the campaign's confidence.
        """
        with self._engine.reading() as state:
            is_audited = state.audit is not None and state.audit.is_begun
            if not is_audited and stage_without_plan(state) != "done":
                raise ValueError(
                    "There is no audit yet, and counting predictions would mislead. Go on with "
                    "ask(), or label the rows that audit(n) gives."
                )
        prediction = self._prediction_for_result()
        with self._engine.reading() as state:
            return results.shares(state, prediction)

    @thread_safe
    def quality(self) -> "DataFrame":
        """Estimate how good the `result` is for each class. It needs pandas.

        The `guarantee` is about all rows together, so a small class may be much worse.

        Returns
        -------
        pandas.DataFrame
            Indexed by class: its ``rows`` in the result, the share of them that are right as
            ``precision``, and the share of the class's true rows that have its label as ``recall``.
            ``precision_low``, ``precision_high``, ``recall_low`` and ``recall_high`` come from the
            audit alone, and each such interval holds with the campaign's confidence. The estimates
            also lean on the model. ``weak`` marks a class with either share under 80%: it is
            "audit" if the interval shows that, and "model" if only the estimate says so.

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> campaign = mg.Campaign(X, recheck=False, random_state=0)
        >>> while rows := campaign.ask(20):
        ...     campaign.label({row: y[row] for row in rows})
        >>> int(campaign.quality()["rows"].sum())
        150
        """
        self._engine.deliver()
        with self._engine.reading() as state:
            is_on_record = state.batches.is_delivered
        prediction = None if is_on_record else self._engine.predict()
        with self._engine.reading() as state:
            return results.quality_frame(state, prediction)

    def report(self, path: str | PathLike[str], *, examples: bool = True) -> None:
        """Write one HTML page on the job, for people who did not run it. It needs pandas.

        It has the `guarantee` and what it means, each class's share and `quality`, the commonest
        confusions, the people, the corrections, the unclear rows, a chart of progress, and a
        paragraph on the method. It needs no network and no script, and can be printed.

        Parameters
        ----------
        path : str or Path
            The file, which is replaced in one step if it exists.
        examples : bool, default=True
            Whether to show some rows. If false, the page has no row's text, cells, picture or
            name. It still names the classes and the people.

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> campaign = mg.Campaign([[0], [1], [10], [11]], labels=list("aabb"), recheck=False)
        >>> with TemporaryDirectory() as folder:
        ...     campaign.report(Path(folder, "report.html"))
        ...     page = Path(folder, "report.html").read_text(encoding="utf-8")
        >>> "At least 100% of the 4 labels are right" in page
        True
        """
        check_flag("examples", examples)
        path = report_path(path, self._engine.store)
        replace_file(path, self._report_page(examples).encode(), 0o666)

    @thread_safe
    def _report_page(self, examples: bool = True, display: RowDisplay | None = None) -> str:
        """The page of `report`. Its examples are the campaign's own rows, or the `display`'s."""
        frozen = self._frozen()
        dataset = frozen._engine.dataset
        if not examples:
            display = None
        elif display is None:
            display = RowDisplay(Source(dataset.graph), None, None, dataset.table)
        return report_page(frozen, frozen._engine, display)

    @thread_safe
    def rename(self, mapping: Mapping[Label, Label]) -> None:
        """Rename classes, and merge those that get one name. Audits stay in force.

        Parameters
        ----------
        mapping : mapping
            From a class to its new name.
        """
        if not hasattr(mapping, "items"):
            raise TypeError(f"mapping must lead from old names to new ones; got {mapping!r}.")
        with self._engine.writing() as (state, write):
            if renames := read_renames(state, mapping):
                write(state.step("rename", details={"classes": tuple(renames.items())}))

    @property
    @thread_safe
    def model(self) -> Classifier:
        """An estimator that is fitted to all the labels so far, for new rows."""
        return self._engine.dataset.model(self._prediction("A model learns from labels"))

    @thread_safe
    def disagreements(self) -> "DataFrame":
        """Make a table of the rows whose answers differ, ties and unclear rows first.

        It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by row: the ``label`` that stands, which is None in a tie, and the ``answers``
            as a dict by person, with a list where one gave several. To settle a row, `label` it
            without a name.
        """
        with self._engine.reading() as state:
            return results.disagreements(state)

    @thread_safe
    def unclear(self) -> list[Hashable]:
        """List the rows on which people could not agree, though they were asked five times or more.

        Returns
        -------
        list
            Rows' names. `disagreements` has their answers.
        """
        with self._engine.reading() as state:
            return self._engine.names(state.unclear)

    @thread_safe
    def corrections(self) -> "DataFrame":
        """Make a table of the starting labels that people have changed. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by row: what its label ``was``, and its ``label`` now.

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> campaign = mg.Campaign([[0], [1], [10], [11]], labels=["low", "high", "high", "high"])
        >>> campaign.label({1: "low"})
        >>> campaign.corrections()
            was label
        1  high   low
        """
        with self._engine.reading() as state:
            return results.corrections(state)

    @thread_safe
    def annotators(self) -> "DataFrame":
        """Make a table of the named people, and how often each is right. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by person: their ``answers``, how often one was ``compared`` with another
            person's answer to the same row, the share of those in ``agreement``, and their
            ``accuracy``: the estimated share of their answers that are right. Hard rows are asked
            most, so it is lower than on rows at random.
        """
        consensus = self._engine.predictor.consensus(self._engine.snapshot())
        with self._engine.reading() as state:
            return results.annotators(state, consensus)

    @thread_safe
    def add_rows(self, X: "RowsLike") -> list[Hashable]:
        """Add more rows, and build the graph again. The answers and audits stay.

        If the job was done, they are a new batch with a guarantee of its own, and the delivered
        labels stay as they are. Otherwise they join the batch that is under way.

        Parameters
        ----------
        X : array, table or sparse matrix
            Rows with the columns of the first. A pandas frame needs an index of new names.

        Returns
        -------
        list
            The new rows' names. Rows without names are numbered on from the last.
        """
        self._engine.deliver(may_upgrade=True)
        with self._engine.reading() as state:
            dataset = state.dataset.with_rows(X, self._engine.store)
            self._engine.use_rows(dataset)
            return list(dataset.nodes[state.n_rows :])

    @thread_safe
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
        engine = self._engine
        prediction = engine.predict()
        with engine.reading() as state:
            graph = state.dataset.graph
            excluded = ~state.free | state.audited
        rows = choose_rows(graph, graph.near_copies, prediction, int(n), excluded, engine.seed)
        engine.start_round(rows)
        return engine.names(rows)

    @thread_safe
    def audit(self, n: int) -> list[Hashable]:
        """Put the predictions on record, and draw rows at random whose labels will judge them.

        It takes each answer to be right, so it serves `accuracy` and `accept`, and counts for the
        `guarantee` only with ``recheck=False``.

        Each audit replaces the last, and must clear a higher bar, so make the first one large.

        Parameters
        ----------
        n : int
            How many, from the rows that are neither labelled nor skipped. About 300 suit a
            precision of 0.95.

        Returns
        -------
        list
            Rows' names, to label or skip. While an audit is open, those that it still needs.
        """
        check_count("n", n)
        engine = self._engine
        with engine.reading() as state:
            is_open = len(state.pending) > 0
            snapshot = Snapshot.of(state)
        if not is_open:
            prediction = self._prediction("An audit judges predictions")
            doubts = doubts_of(snapshot, Belief(prediction))
            if doubts is None:
                doubts = -prediction.confidence
            surest_first = np.argsort(doubts, kind="stable")

        with engine.writing() as (state, write):
            steps = []
            if len(state.pending):  # Another process may have drawn one during the fit.
                steps = resize_steps(state, n, engine.audit_seed)
            elif not is_open:
                if n > state.free.sum():
                    warn(f"n={n}, but only {counted(int(state.free.sum()), 'row')} can be audited.")
                steps = exact_audit_steps(state, prediction, surest_first, n, engine.audit_seed)
            for step in steps:
                write(step)
            if any(audit.checks for audit in state.own_audits):  # Only replies count in a check.
                write(state.step("hold", state.pending))
            engine.start_round(state.pending)
            return engine.names(state.pending)

    @thread_safe
    def accuracy(self) -> Accuracy:
        """Estimate the share of the last audit's predictions that a single answer agrees with.

        Returns
        -------
        named tuple of (estimate, low, high)
            With the ends of an exact 90% interval. An audited row without a label counts as wrong
            for `low`, and as right for `high`.
        """
        advice = "An audit of 70 rows gives the accuracy within 10 points, and 270 within 5."
        with self._engine.reading() as state:
            return accuracy_of(answered_audit(state, advice))

    @thread_safe
    def accept(self, precision: float, *, confidence: float = 0.9) -> dict[Hashable, Label]:
        """Take as many predictions as the last audit can vouch for.

        Parameters
        ----------
        precision : float
            The share of them that a single answer must agree with, between 0 and 1.
        confidence : float, default=0.9
            The chance that this promise holds, over all of the campaign's audits together.

        Returns
        -------
        dict
            From row to class, surest first, as predicted when the audit was drawn. It leaves out
            the audited rows, those labelled or skipped before, and any that a label has since
            refuted or whose class is gone. It is empty, with a warning, if the audit shows too
            little.
        """
        check_between("precision", precision, 0, 1)
        check_between("confidence", confidence, 0, 1)
        with self._engine.reading() as state:
            number = state.audit.number if state.audit else 1
            audit = answered_audit(state, rows_needed(precision, 1 - confidence, number))
            stands = state.stands(audit)
            if audit.checks is not None:  # Its list has the answered rows too.
                stands &= ~state.labeled[audit.positions]
            places = accepted(audit, precision, confidence, stands)
            if not len(places):
                explain_refusal(audit, precision, confidence)
            rows = self._engine.names(audit.positions[places])
            return dict(zip(rows, audit.predictions[places], strict=True))

    @thread_safe
    def to_frame(self) -> "DataFrame":
        """Make a table of every row's prediction from all the labels so far. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names: ``prediction``, which is the label where there is one,
            ``confidence``, ``novelty``, ``reached``, ``labeled``, ``skipped`` and ``audited``.
        """
        return self._as_source(final=False).to_frame()

    @thread_safe
    def suspects(self) -> "DataFrame":
        """Find the labels that are probably wrong. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by row, worst first: the ``given`` class, the ``proposed`` one, and as
            ``score`` the chance that the label is wrong. It ends where that falls to 15%.
        """
        pd = import_extra("pandas", "pandas")
        prediction = self._engine.predictor.from_all_labels(self._engine.snapshot())
        if prediction is None or not prediction.labels.labeled.any():
            return pd.DataFrame(columns=["given", "proposed", "score"])
        suspects = find_suspects(prediction)
        labels = prediction.labels
        given = labels.classes[labels.codes[suspects.positions]]
        columns = {"given": given, "proposed": suspects.proposed, "score": suspects.scores}
        return pd.DataFrame(columns, row_index(self._engine.names(suspects.positions)))

    @thread_safe
    def history(self) -> "DataFrame":
        """Make a table of the figures after each round. It needs pandas.

        A round is one call of `label`, or all the calls that answer one batch. If more than a
        few rounds were never fitted, those have only their time and counts.

        Returns
        -------
        pandas.DataFrame
            Indexed by round: its ``time``, the ``labels`` and ``classes`` so far, and for the
            unlabelled rows the ``expected_accuracy``, how many predictions ``changed`` since the
            line above, and the share that is ``novel``, or like no known class.
        """
        pd = import_extra("pandas", "pandas")
        frame = pd.DataFrame(self._history(), columns=HistoryLine._fields)
        return frame.assign(time=pd.to_datetime(frame["time"], utc=True)).set_index("round")

    @thread_safe
    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the `history` against the number of labels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_history(self._history(), len(self._engine.dataset.nodes), ax)

    @thread_safe
    def widget(
        self,
        *,
        text: object = None,
        images: object = None,
        data: object = None,
        classes: Iterable[Label] | None = None,
        batch_size: int = 10,
        by: str | None = None,
    ) -> "LabelWidget":
        """Show the labelling screen in a notebook. It needs the extra ``explore``.

        It follows `ask` to the end. Each answer is stored before the next row shows.

        Parameters
        ----------
        text, images, data : optional
            What to show of each row, as for `explore`. By default, the campaign's own rows.
        classes : iterable or mapping, optional
            More classes to offer before any row has them, perhaps each with a description. Others
            can be added on the way.
        batch_size : int, default=10
            How many rows to hold for a person at a time.
        by : str, optional
            Who answers. By default, a name that the browser makes up and remembers.

        Returns
        -------
        anywidget.AnyWidget
        """
        import_extra("anywidget", "explore")
        from .widget import LabelWidget

        session = Session(self, self._engine, Shown(text, images, data), classes, batch_size)
        return LabelWidget(session, read_person(by))

    def serve(
        self,
        *,
        text: object = None,
        images: object = None,
        data: object = None,
        classes: Iterable[Label] | None = None,
        batch_size: int = 10,
        host: str = "127.0.0.1",
        port: int = 0,
        secret: str | None = None,
        block: bool = True,
    ) -> "Server":
        """Serve the labelling screen to browsers, and print its link. It needs the extra ``serve``.

        Whoever has the link can read the rows and answer. Each person gets different rows.

        Parameters
        ----------
        text, images, data, classes, batch_size : optional
            As for `widget`.
        host : str, default="127.0.0.1"
            The address to listen on. "0.0.0.0" lets other machines in.
        port : int, optional
            By default, any free one.
        secret : str, optional
            The secret in the link, by default a new one. Give it and `port` to keep a link.
        block : bool, default=True
            Serve until Ctrl+C, or until the kernel is interrupted. Otherwise return at once.

        Returns
        -------
        object
            The server, with its ``url`` and a method ``stop``.

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> campaign = mg.Campaign([[0], [1], [2], [10], [11], [12]], classes=["low", "high"])
        >>> server = campaign.serve(text=list("abcdef"), block=False)  # doctest: +ELLIPSIS
        Open this link to label: http://127.0.0.1:...
        >>> server.stop()
        """
        shown = Shown(text, images, data)
        server = self._start_server(shown, classes, batch_size, host, port, secret)
        print(f"Open this link to label: {server.url}", flush=True)
        if block:
            server.wait()
        return server

    def _start_server(
        self,
        shown: Shown,
        classes: Iterable[Label] | None = None,
        batch_size: int = 10,
        host: str = "127.0.0.1",
        port: int = 0,
        secret: str | None = None,
        download: Callable[[], Download] | None = None,
    ) -> "Server":
        """Start a server, and print nothing. `download` makes the file that the screen offers."""
        for name in "starlette", "uvicorn":
            import_extra(name, "serve")
        from .server import Server

        session = Session(self, self._engine, shown, classes, batch_size, download)
        return Server(session, host, port, secret)

    _saved: SavedCampaign

    @cached_property
    def _engine(self) -> Engine:
        """The constructor sets it, so this runs only for a campaign that came from a pickle."""
        return restore(self._saved)

    def _record(self) -> dict[str, object]:
        return self._fields_to_pickle()

    def _fields_to_pickle(self) -> dict[str, object]:
        """All of it is record, since its predictions are fitted when they are needed."""
        return {"_saved": save(self._engine)}

    def __copy__(self) -> "Campaign":
        engine = self._engine
        state = open_state(engine.dataset, engine.steps)
        twin = Engine(engine.store, state, engine.seed, engine.seeds_audits)
        twin.descriptions = engine.descriptions
        twin.predictor.last = engine.predictor.last
        return with_fields(type(self), {"_engine": twin})

    def _frozen(self) -> "Campaign":
        """A copy of this moment, which sees no later answer."""
        with self._engine.reading():
            twin = copy(self)
        if isinstance(twin._engine.store, FileStore):
            twin._engine.store = FrozenStore(twin._engine.store.path)
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> "Campaign":
        return copy(self)  # Nothing that the two share is ever changed.

    @thread_safe
    def _table(self) -> Table:
        engine = self._engine
        engine.deliver()
        engine.refresh_plan()
        with engine.reading() as state:
            return status_table(state, engine.plan, engine.predictor.last)

    @thread_safe
    def _as_source(self, final: bool = True) -> Source:
        """If `final`, the columns hold the labels of `result`, and else the latest predictions."""
        prediction = self._engine.predict()
        with self._engine.reading() as state:
            columns = results.columns(state, prediction, final)
            snapshot = Snapshot.of(state)
        dataset = snapshot.dataset
        # Whoever inspects the labels must find them all, also those that the learner left out.
        whole = self._engine.predictor.from_all_labels(snapshot)
        if final and whole is not None:
            # Novelty is no part of the result, so it comes from the fit that gives the reasons.
            columns["novelty"] = whole.novelty
        return Source(dataset.graph, None, whole, columns, dataset.unlabeled)

    def _prediction_for_result(self) -> Prediction | None:
        """A fit, unless every row has a label or a prediction on record."""
        self._engine.deliver()
        with self._engine.reading() as state:
            must_fit = results.needs_prediction(state)
        return self._engine.predict() if must_fit else None

    def _history(self) -> list[HistoryLine]:
        self._engine.predict()
        with self._engine.reading() as state:
            dataset = state.dataset
            steps = list(state.steps)
        return self._engine.predictor.history(State(dataset, steps))

    def _prediction(self, purpose: str) -> Prediction:
        prediction = self._engine.predict()
        if prediction is None:
            raise NoLabelError(f"{purpose}, and there is no label yet. Begin with ask().")
        return prediction

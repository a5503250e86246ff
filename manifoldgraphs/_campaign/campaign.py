"""The campaign: it asks, people answer, and it ends when the whole result is shown to be good."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from .._inputs.features import are_named
from .._inputs.labels import NoLabelError, encode_labels
from .._inspection.suggest import choose_rows
from .._inspection.suspect import find_suspects
from .._inspection.tables import Report, Table, counted, some
from .._learners.prediction import Prediction
from .._networkx.source import Source
from .._utils.extras import import_extra
from .._utils.options import check_between, check_count, draw_seed, warn
from .._utils.process import thread_safe
from .._utils.stored import Recorded, State, with_fields
from . import people, results
from .answers import first_answers, read_answers, read_classes, unpack
from .audit import Accuracy, Audit, rows_needed
from .desk import Desk
from .pool import Pool
from .progress import COLUMNS
from .record import Record
from .saved import SavedCampaign
from .session import Session
from .stages import remaining, settled_stage
from .status import guarantee, plot_history, status
from .store import FileStore, MemoryStore, Step
from .targets import Evidence, Guarantee, target_of


class Campaign(Recorded, Report):
    """A labelling job, from no labels to a whole data set that is shown to be good enough.

    Answer the rows that `ask` gives until it gives none. It first learns, then audits a random
    sample, and then has you review the rows that the audit cannot vouch for. Print a campaign to
    see where it stands.

    Parameters
    ----------
    data : array, table, texts, pictures, networkx.Graph, fitted affinity or fitted model
        The rows, which a pandas frame names by its index and an array by position. A Graph is
        read once. A model lends its graph, its settings and its labels.
    labels : mapping, Series, array or str, optional
        Labels to start from, as for `GraphClassifier.fit`, or the name of a Graph's attribute.
        Where the file knows a row already, the file wins.
    target : float, default=0.95
        The share of all rows that must be right. With `find`, that class's recall.
    confidence : float, default=0.9
        The chance that the `guarantee` holds.
    find : class, optional
        A rare class to find. The likeliest rows are then asked first.
    classes : list or mapping, optional
        The classes' names, or a mapping from each to a description or a vector, as for
        `GraphClassifier`. A label outside them is taken, with a warning.
    guesses : optional
        What other models or rules say of the rows, as for `GraphClassifier.fit`. Like names,
        guesses improve the predictions, and never count as answers.
    encoder : optional
        How to read texts or pictures, as for `GraphClassifier`. The file keeps the vectors.
    overlap : float, default=0.1
        The share of a named person's rows that a second named person is asked too.
    model : GraphClassifier or LaplacianRLSClassifier, optional
        The settings of the graph and the learner. It is cloned.
    path : str or Path, optional
        An SQLite file, to which each answer and audit is committed before the call returns.
        If it exists, the campaign resumes. Several processes may share it. It remembers
        `target` with `find`, `confidence`, `classes` and `overlap`, for when they are left out.
    random_state : int or RandomState, optional
        Seeds the choice of rows and the audits. None is a fixed seed.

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
    >>> campaign = mg.Campaign(X, target=0.95)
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
        data: Any,
        labels: Any = None,
        *,
        target: float | None = None,
        confidence: float | None = None,
        find: Any = None,
        classes: Any = None,
        guesses: Any = None,
        encoder: Any = None,
        overlap: float | None = None,
        model: Any = None,
        path: Any = None,
        random_state: Any = None,
    ) -> None:
        settings = _check_settings(target, confidence, overlap)
        seed = draw_seed(random_state)
        # The file comes first, so that a wrong one is refused before the rows are read.
        store = MemoryStore() if path is None else FileStore.open(path)
        with store.begin(()) as transaction:
            steps = transaction.news
        pool, given = Pool.of(data, model, encoder, store)
        record = Record(pool, steps).check()
        self._desk = desk = Desk(store, record, seed)
        if absent := record.absent:
            warn(
                f"The data lacks {counted(len(absent), 'labelled row')}: {some(absent)}. The file "
                "keeps their labels, which count again when the rows are back."
            )
        if isinstance(labels, str):
            given = Source(pool.graph, data if hasattr(data, "nodes") else None).labels(labels)
        elif labels is not None:
            options = {"unlabeled": pool.unlabeled, "by_key": are_named(pool.nodes)}
            try:
                given = encode_labels(unpack(pool, labels), pool.nodes, **options)
            except NoLabelError:
                given = None
        if names := list(map(record.current, pool.take_hints(classes, guesses, store))):
            earlier = record.settings["classes"] if classes is None else ()
            settings["classes"] = tuple(dict.fromkeys([*earlier, *names]))
        if find is not None or target is not None:
            settings["find"] = (
                None if find is None else record.current(*_named(pool, [find], "find"))
            )
        declared = settings.get("classes", record.settings["classes"])
        if find is not None and declared and settings["find"] not in (*declared, *record.counts):
            raise ValueError(f"find={find!r} is not among the classes: {some(declared, 10)}.")
        desk.start()
        if any(record.settings[name] != value for name, value in settings.items()):
            desk.commit(lambda record: [record.step("settings", details=settings)])
        if given is not None:
            desk.label(first_answers(record, given))

    @thread_safe
    def ask(self, n: int, *, by: str | None = None) -> list[Hashable]:
        """Get the rows to answer next. Answer each with `label`, or `skip` it.

        Parameters
        ----------
        n : int
            How many at most.
        by : str, optional
            Who will answer. The rows are then held for that person for a quarter of an hour, and
            nobody else is asked for them.

        Returns
        -------
        list
            Rows' names. It is empty only if the job is `done`, or if all that is left is skipped
            or with other people.
        """
        check_count("n", n)
        return self._desk.ask(int(n), people.check_person(by))

    @thread_safe
    def label(self, mapping: Any, *, by: str | None = None) -> None:
        """Give, correct or withdraw answers. If any is refused, none is taken.

        Parameters
        ----------
        mapping : mapping or Series
            From row to class. A class may be new. None, NaN or "" withdraws your answer or skip.
        by : str, optional
            Who answers. Each person's answer is kept, and the majority decides. An answer without
            a name settles a row, whatever others say.
        """
        by = people.check_person(by)
        with self._desk.reading() as record:
            self._desk.label(read_answers(record, mapping, by), by)

    @thread_safe
    def skip(self, rows: Any, *, by: str | None = None) -> None:
        """Set rows aside that cannot be answered. The guarantee counts them as errors.

        Parameters
        ----------
        rows : row or iterable of rows
            Rows' names. They are not asked for again, but get predictions and may be labelled.
        by : str, optional
            Who skips them.
        """
        by = people.check_person(by)

        def steps(record: Record) -> list[Step]:
            new = [at for at in positions if by not in record.skippers.get(at, ())]
            return [record.step("skip", new, author=by)] if new else []

        with self._desk.reading() as record:
            pool = record.pool
            is_one = pool.has(rows) or isinstance(rows, str) or not hasattr(rows, "__iter__")
            if positions := dict.fromkeys(pool.positions([rows] if is_one else rows)):
                self._desk.commit(steps)

    @property
    def done(self) -> bool:
        """Whether the target is shown, and no audit is waiting for answers."""
        with self._desk.reading() as record:
            return settled_stage(record) == "done"

    @thread_safe
    def remaining(self) -> int:
        """Estimate the answers that are still needed. It is rough at first, and 0 when `done`.

        Returns
        -------
        int
        """
        self._desk.refresh()
        with self._desk.reading() as record:
            return remaining(record, self._desk.plan)

    @thread_safe
    def result(self) -> Any:
        """Make a table of every row's label. The `guarantee` speaks of it. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names, in the data's order: the ``label``, its ``source``, which
            is "given" or "predicted", and the ``confidence`` of a prediction. Before there is
            anything to learn from, all three are missing.
        """
        pd = import_extra("pandas", "pandas")
        with self._desk.reading() as record:
            must_fit = results.needs_prediction(record)
        prediction = self._desk.predict() if must_fit else None
        with self._desk.reading() as record:
            labels, confidences = results.final_labels(record, prediction)
            sources = np.where(record.labeled, "given", "predicted").astype(object)
            sources[pd.isna(labels)] = None
            columns = {"label": labels, "source": sources, "confidence": confidences}
            return pd.DataFrame(columns, pd.Index(record.pool.nodes)).infer_objects()

    @thread_safe
    def guarantee(self) -> Guarantee:
        """Tell what is shown of the `result` as it stands.

        It assumes nothing about the data or the learner, and takes the answers to be right. Until
        an audit vouches for a prediction, that counts as wrong.

        Returns
        -------
        named tuple of (low, confidence)
            At least the share `low` of all labels is right; with ``find``, at least that share of
            the class has been found. It prints as a sentence.
        """
        with self._desk.reading() as record:
            return guarantee(record)

    @thread_safe
    def shares(self) -> Any:
        """Estimate each class's share of all rows, from the answers and the audit. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by class: the ``estimate``, and the ``low`` and ``high`` ends of an interval.
            Each interval holds with the campaign's confidence.
        """
        with self._desk.reading() as record:
            if not (record.audit and record.audit.is_begun) and settled_stage(record) != "done":
                raise ValueError(
                    "There is no audit yet, and counting predictions would mislead. Go on with "
                    "ask(), or label the rows that audit(n) gives."
                )
            return results.shares(record)

    @thread_safe
    def rename(self, mapping: Mapping[Any, Any]) -> None:
        """Rename classes, and merge those that get one name. Audits stay in force.

        Parameters
        ----------
        mapping : mapping
            From a class to its new name.
        """
        if not hasattr(mapping, "items"):
            raise TypeError(f"mapping must lead from old names to new ones; got {mapping!r}.")

        def steps(record: Record) -> list[Step]:
            pairs = list(mapping.items())
            old, new = (_named(record.pool, [p[i] for p in pairs], "mapping") for i in (0, 1))
            known = {name for answers in record.answers.values() for name in answers.values()}
            known |= {*record.classes, record.settings["find"]}
            for name, to in zip(old, new, strict=True):
                if name not in known and record.renamed.get(name) != to:
                    raise ValueError(f"{name!r} is no class. They are {some(record.classes, 10)}.")
            names = tuple((a, b) for a, b in zip(old, new, strict=True) if a != b and a in known)
            return [record.step("rename", details={"classes": names})] if names else []

        self._desk.commit(steps)

    @property
    @thread_safe
    def model(self) -> Any:
        """An estimator that is fitted to all the labels so far, for new rows."""
        prediction = self._predicted("A model learns from labels")
        with self._desk.reading() as record:
            return record.pool.model(prediction)

    @thread_safe
    def disagreements(self) -> Any:
        """Make a table of the rows whose answers differ, with the ties first. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by row: the ``label`` that stands, which is None in a tie, and the ``answers``
            as a dict by person. To settle a row, `label` it without a name.
        """
        with self._desk.reading() as record:
            return people.disagreements(record)

    @thread_safe
    def annotators(self) -> Any:
        """Make a table of the named people, and how well they agree with others. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by person: their ``answers``, how often one was ``compared`` with another
            person's answer to the same row, and the share of those in ``agreement``.
        """
        with self._desk.reading() as record:
            return people.annotators(record)

    @thread_safe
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
        with self._desk.reading() as record:
            pool = record.pool.with_rows(X, self._desk.store)
            self._desk.replay(pool, record.steps)
            return list(pool.nodes[len(record.labeled) :])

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
        prediction = self._desk.predict()
        with self._desk.reading() as record:
            graph, excluded = record.pool.graph, ~record.free | record.audited
        rows = choose_rows(graph, graph.near_copies, prediction, int(n), excluded, self._desk.seed)
        return self._desk.hand_out(rows)

    @thread_safe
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
            Rows' names, to label or skip. While an audit is open, those that it still needs.
        """
        check_count("n", n)
        desk = self._desk

        def steps(record: Record) -> Iterable[Step]:
            if not len(pending := record.pending):
                if n > (n_free := int(record.free.sum())):
                    warn(f"n={n}, but only {counted(n_free, 'row')} can be audited.")
                return desk.audit_steps(record, prediction, ranked, n) if prediction else ()
            last = record.audits[-1]
            if last.is_begun or (last.positions < 0).any():
                warn(
                    f"The last audit still needs {counted(len(pending), 'row')}, so those are "
                    "returned. Label or skip them before you draw another."
                )
            elif len(last.sample) != min(n, len(last.drawn)):
                warn(f"An audit of {len(last.sample):,} rows was handed out. It now has {n:,}.")
                kept = last.positions[last.sample]
                return [desk.sample_step(record, last.number, last.positions, n, kept)]
            return ()

        with desk.reading() as record:
            is_open, target, evidence = len(record.pending), target_of(record), Evidence.of(record)
        if prediction := None if is_open else self._predicted("An audit judges predictions"):
            doubts = target.doubts(prediction.graph, prediction, evidence)
            ranked = np.argsort(-prediction.confidence if doubts is None else doubts, kind="stable")
        desk.commit(steps)
        with desk.reading() as record:
            return desk.hand_out(record.pending)

    @thread_safe
    def accuracy(self) -> Accuracy:
        """Estimate the share of predictions that were right when the last audit was drawn.

        Returns
        -------
        named tuple of (estimate, low, high)
            With the ends of an exact 90% interval. An audited row without a label counts as wrong
            for `low`, and as right for `high`.
        """
        needed = "An audit of 70 rows gives the accuracy within 10 points, and 270 within 5."
        with self._desk.reading() as record:
            return _answered_audit(record, needed).accuracy()

    @thread_safe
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
            refuted or whose class is gone. It is empty, with a warning, if the audit shows too
            little.
        """
        check_between("precision", precision, 0, 1)
        check_between("confidence", confidence, 0, 1)
        with self._desk.reading() as record:
            number = record.audit.number if record.audit else 1
            audit = _answered_audit(record, rows_needed(precision, 1 - confidence, number))
            places = audit.accept(precision, confidence, audit.stands(record.classes))
            return {record.pool.nodes[audit.positions[at]]: audit.predictions[at] for at in places}

    @thread_safe
    def to_frame(self) -> Any:
        """Make a table of every row's prediction from all the labels so far. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names: ``prediction``, which is the label where there is one,
            ``confidence``, ``novelty``, ``reached``, ``labeled``, ``skipped`` and ``audited``.
        """
        return self._as_source(final=False).to_frame()

    @thread_safe
    def suspects(self) -> Any:
        """Find the labels that are probably wrong. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by row, worst first: the ``given`` class, the ``proposed`` one, and as
            ``score`` the chance that the label is wrong. It ends where that falls to 15%.
        """
        pd = import_extra("pandas", "pandas")
        prediction = self._desk.predict()
        if prediction is None or not prediction.labels.labeled.any():
            return pd.DataFrame(columns=["given", "proposed", "score"])
        (positions, proposed, scores), labels = find_suspects(prediction), prediction.labels
        given = labels.classes[labels.codes[positions]]
        columns = {"given": given, "proposed": proposed, "score": scores}
        return pd.DataFrame(columns, pd.Index([prediction.graph.nodes[at] for at in positions]))

    @thread_safe
    def history(self) -> Any:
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
        frame = pd.DataFrame(self._history(), columns=COLUMNS)
        return frame.assign(time=pd.to_datetime(frame["time"], utc=True)).set_index("round")

    @thread_safe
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
        return plot_history(self._history(), len(self._desk.source.graph.nodes), ax)

    @thread_safe
    def widget(
        self,
        *,
        text: Any = None,
        images: Any = None,
        data: Any = None,
        classes: Any = None,
        batch_size: int = 10,
        by: str | None = None,
    ) -> Any:
        """Show the labelling screen in a notebook. It needs the extra ``explore``.

        It follows `ask` to the end. Each answer is stored before the next row shows.

        Parameters
        ----------
        text, images, data : optional
            What to show of each row, as for `explore`. By default, the campaign's own rows.
        classes : iterable, optional
            More classes to offer before any row has them. Others can be added on the way.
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

        session = Session(self, self._desk, text, images, data, classes, batch_size)
        return LabelWidget(session, people.check_person(by))

    def serve(
        self,
        *,
        text: Any = None,
        images: Any = None,
        data: Any = None,
        classes: Any = None,
        batch_size: int = 10,
        host: str = "127.0.0.1",
        port: int = 0,
        secret: str | None = None,
        block: bool = True,
    ) -> Any:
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
        object or None
            Unless it blocks, the running server, with its ``url`` and a method ``stop``.

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> campaign = mg.Campaign([[0], [1], [2], [10], [11], [12]], classes=["low", "high"])
        >>> server = campaign.serve(text=list("abcdef"), block=False)  # doctest: +ELLIPSIS
        Open this link to label: http://127.0.0.1:...
        >>> server.stop()
        """
        for name in "starlette", "uvicorn":
            import_extra(name, "serve")
        from .server import Server

        session = Session(self, self._desk, text, images, data, classes, batch_size)
        server = Server(session, host, port, secret)
        print(f"Open this link to label: {server.url}", flush=True)
        return server.wait() if block else server

    _saved: SavedCampaign

    @cached_property
    def _desk(self) -> Desk:
        """The constructor sets it, so this runs only after a pickle's cache was dropped."""
        return Desk.open(self._saved)

    def _record(self) -> State:
        saved = self._desk.saved() if "_desk" in vars(self) else self._saved
        return super()._record() | {"_saved": saved}

    def __copy__(self) -> "Campaign":
        with self._desk.reading() as record:
            desk = Desk(self._desk.store, Record(record.pool, record.steps), self._desk.seed)
        desk.progress.last = self._desk.progress.last
        return with_fields(type(self), {"_desk": desk})

    @thread_safe
    def _table(self) -> Table:
        self._desk.refresh()
        with self._desk.reading() as record:
            return status(record, self._desk.progress.last, self._desk.standing())

    @thread_safe
    def _as_source(self, final: bool = True) -> Source:
        """If `final`, the columns hold the labels of `result`, and else the latest predictions."""
        prediction = self._desk.predict()
        with self._desk.reading() as record:
            nothing = np.zeros(len(record.labeled))
            columns = {
                "prediction": np.full(len(nothing), None),
                "confidence": nothing + np.nan,
                "novelty": nothing + 1,
                "reached": nothing > 0,
                "labeled": nothing > 0,
            }
            columns = columns if prediction is None else prediction.columns()
            if final and record.audits:
                labels, confidences = results.final_labels(record, prediction)
                columns |= {"prediction": labels, "confidence": confidences}
            columns |= {"skipped": record.skipped, "audited": record.audited}
            return Source(record.pool.graph, None, prediction, columns, record.pool.unlabeled)

    def _history(self) -> list[dict[str, Any]]:
        self._desk.predict()
        with self._desk.reading() as record:
            pool, steps = record.pool, list(record.steps)
        return self._desk.progress.history(Record(pool, steps))

    def _predicted(self, purpose: str) -> Prediction:
        if (prediction := self._desk.predict()) is None:
            raise NoLabelError(f"{purpose}, and there is no label yet. Begin with ask().")
        return prediction


def _check_settings(target: Any, confidence: Any, overlap: Any) -> dict[str, Any]:
    """Those numbers that were given."""
    if target is not None and target != 1:
        check_between("target", target, 0, 1)
    if confidence is not None:
        check_between("confidence", confidence, 0, 1)
    if overlap is not None and not (isinstance(overlap, Real) and 0 <= float(overlap) <= 1):
        raise ValueError(f"overlap must be a share from 0 to 1; got {overlap!r}.")
    given = {"target": target, "confidence": confidence, "overlap": overlap}
    return {name: float(value) for name, value in given.items() if value is not None}


def _named(pool: Pool, names: Iterable[Any], option: str) -> list[Any]:
    if None in (classes := read_classes(pool, names)):
        raise ValueError(f"{option} holds a blank, and each class needs a name.")
    return classes


def _answered_audit(record: Record, needed: str) -> Audit:
    if (audit := record.audit) is None:
        raise ValueError(f"There is no audit yet: label the rows that audit(n) gives. {needed}")
    if audit.n_unknown == len(audit.sample):
        raise ValueError(f"None of the audit's {audit.n_unknown:,} rows has a label. {needed}")
    if n_pending := np.isin(record.pending, audit.positions[audit.sample]).sum():
        warn(
            f"The audit still needs {counted(n_pending, 'row')}. Until then they count as "
            "wrong in accept() and in the low end of accuracy()."
        )
    return audit

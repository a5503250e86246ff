"""What the report claims: the guarantee in plain words, and the method as a paper would give it."""

from collections import Counter

from ..._inspection.tables import counted
from ..audit import Audit
from ..guarantee import Guarantee, target_of
from ..state import State
from .facts import Progress, answers_by_person
from .markup import Html, at_least, join, listed, quoted, table, tag


def own_audits(state: State) -> list[Audit]:
    """The audits of all batches that count for the guarantee, and have got an answer."""
    return [audit for view in state.batch_views() for audit in view.own_audits if audit.is_begun]


def verdict(state: State, shown: Guarantee, is_done: bool) -> Html:
    """The box at the top: whether the job is done, and the guarantee."""
    settings = state.settings
    goal = join(f"{100 * settings.target:g}% of the labels right")
    if settings.find is not None:
        goal = join(f"{100 * settings.target:g}% of the rows of ", quoted(settings.find), " found")
    if len(shown.batches) > 1:
        goal = join(goal, ", in each batch")

    if is_done:
        status = join(tag("b", "Done."), " The target is met: ", goal, ".")
    else:
        status = join(tag("b", "Not finished."), " The target is ", goal, ".")
    if not state.given:
        sentence = "No row has been given a label yet, so nothing is shown."
    else:
        sentence = str(shown)
    # The claim ends with its confidence. What follows qualifies it.
    claim, ending, rest = sentence.partition("% confidence.")
    return tag(
        "div.verdict" if is_done else "div.verdict.open",
        tag("p", status),
        tag("p", tag("strong", claim, ending), rest),
    )


def meaning(state: State, shown: Guarantee, is_done: bool) -> Html:
    """What the guarantee means and what it assumes."""
    paragraphs = [_unfinished(state) if not is_done else None]
    if state.given:
        paragraphs += [_scope(state), _evidence(state), _old_labels(state)]
    return join(
        tag("h2", "What the guarantee means"),
        *(tag("p", paragraph) for paragraph in paragraphs if paragraph),
        _batches(state, shown),
        _assumptions(state),
    )


def _unfinished(state: State) -> str:
    if not state.given:
        return "A guarantee needs answers, and then an audit of rows that are drawn at random."
    unproven = "a label counts as wrong"
    if state.settings.find is not None:
        unproven = "a row counts as missed"
    return (
        "The job is not finished, so its labels may still change. The figure above is what has "
        f"been shown so far, and is no estimate: {unproven} until answers or an audit vouch for it."
    )


def _scope(state: State) -> Html:
    find = state.settings.find
    if find is None:
        return join(
            "The guarantee covers every label of the result, whether it was given or predicted by "
            "the model. It is about all rows together, so a small class may be much worse."
        )
    return join(
        "This job is a search for the rows of ",
        quoted(find),
        ". The guarantee limits how many of them were missed. It does not say that every row that "
        "was found belongs to the class, and says nothing of the other labels.",
    )


def _evidence(state: State) -> str | None:
    audits = own_audits(state)
    if not audits:
        if state.settings.recheck or not state.labeled.any():
            return None
        return "No sample has been checked. The figure rests on the rows that have an answer."
    confidence = state.settings.confidence
    n_drawn = sum(len(audit.sample) for audit in audits)
    return (
        f"It comes from a random sample, as an opinion poll does: {counted(n_drawn, 'row')} drawn "
        "by chance, to be answered without sight of their labels. If the result held many errors, "
        f"the sample would hardly hold few. “With {100 * confidence:g}% confidence” allows for bad "
        f"luck in the draw: at most one such guarantee in {_one_in(confidence)} is false."
    )


def _one_in(confidence: float) -> str:
    return f"{round(1 / (1 - confidence), 1):,g}"


def _n_starting(state: State) -> int:
    return int((state.dataset.locate(state.starting) >= 0).sum())


def _old_labels(state: State) -> str | None:
    n_starting = _n_starting(state)
    if not n_starting:
        return None
    start = f"The job began with {counted(n_starting, 'old label')}."
    if not state.settings.recheck:
        return f"{start} These were taken to be right, and the audit does not check them."
    if state.settings.find is not None:
        return f"{start} Each counts as one answer, which may be wrong."
    return (
        f"{start} None was taken on trust: those that look wrong are asked again, and the audit "
        "draws from them as from all others."
    )


def _batches(state: State, shown: Guarantee) -> Html | None:
    if len(shown.batches) == 1:
        return None
    rows = [
        (f"Batch {number}", f"{view.n_in_batch:,}", f"at least {at_least(batch.low)}")
        for number, (view, batch) in enumerate(
            zip(state.batch_views(), shown.batches, strict=True), 1
        )
    ]
    text = (
        f"The rows came in {len(rows)} batches, and each has a guarantee of its own, with "
        f"{100 * shown.confidence:g}% confidence. So one in {_one_in(shown.confidence)} of these "
        "may be false. The figure for all rows together allows for that, and may be lower than "
        "the target."
    )
    claim = "Labels right" if state.settings.find is None else "Share found"
    return join(tag("p", text), table("figures", ["Batch", "Rows", claim], rows))


def _assumptions(state: State) -> Html:
    if not state.settings.recheck:
        return tag(
            "p",
            "The guarantee assumes nothing of the data or the model. ",
            tag("b", "It takes every answer to be right,"),
            " as if it came from an instrument or a database. If people gave the answers, their "
            "mistakes are not counted, and the guarantee may well be false.",
        )
    points = [
        "They answer without seeing the label or an earlier answer, and as carefully the first "
        "time as when a row comes again.",
        "They skip a row for what it is, and change an answer only because it was a slip.",
        "What most of them would answer is right. A mistake that they all make cannot be seen, "
        "and counts as right.",
        "Where a row is a close call, its label is at least as often right as wrong.",
    ]
    people = set(answers_by_person(state))
    alone = None
    if len(people) == 1:
        who = "No answer has a name. If one person gave them all, the"
        if people != {None}:
            who = "One person gave all the answers, so the"
        alone = tag("p", f"{who} guarantee is about that person's settled view.")
    return join(
        tag(
            "p.lead",
            "The guarantee assumes nothing of the data or the model. Of people, it assumes:",
        ),
        tag("ul", *(tag("li", point) for point in points)),
        alone,
    )


def method(state: State, shown: Guarantee, progress: Progress, is_done: bool) -> Html | None:
    """A paragraph with this job's figures."""
    if not state.given:
        return None
    sentences = [
        _setting(state),
        *_stages(state, progress),
        _outcome(state, shown, is_done),
    ]
    return join(
        tag("h2", "Method"),
        tag("p.soft.lead", "This paragraph can be quoted in a paper."),
        tag("blockquote", listed(filter(None, sentences), " ")),
    )


def _setting(state: State) -> Html:
    rows = counted(state.n_rows, "item")
    if len(state.batches.present) > 1:
        rows += f", in {len(state.batches.present)} batches,"
    n_classes = len(state.counts)
    task = join(f"We labelled {rows} with {n_classes:,} {'class' if n_classes == 1 else 'classes'}")
    if state.settings.find is not None:
        task = join(f"We searched {rows} for the class ", quoted(state.settings.find))
    start = None
    if n_starting := _n_starting(state):
        start = f", starting from {counted(n_starting, 'existing label')}"
    return join(task, " by active learning, using the Python package manifoldgraphs", start, ".")


def _stages(state: State, progress: Progress) -> list[str]:
    n_answers = Counter(progress.purposes)
    sentences = []
    if n_answers["learning"]:
        answers = counted(n_answers["learning"], "answer")
        sentences.append(f"Training a semi-supervised classifier took {answers}.")
    if audits := own_audits(state):
        sentences.append(_audit_sentence(state, audits, n_answers["audit"]))
    elif n_answers["audit"]:
        answers = counted(n_answers["audit"], "answer")
        sentences.append(f"A sample that does not count for the bound took {answers}.")
    if n_answers["review"]:
        answers = counted(n_answers["review"], "answer")
        sentences.append(f"The review of the most doubtful items took {answers}.")
    if progress.purposes:
        sentences.append(f"In all, the work took {counted(len(progress.purposes), 'answer')}.")
    if n_predicted := state.n_rows - len(state.given):
        given = counted(len(state.given), "given label")
        sentences.append(f"The result has {given} and {counted(n_predicted, 'predicted one')}.")
    return sentences


def _audit_sentence(state: State, audits: list[Audit], n_answers: int) -> str:
    n_drawn = sum(len(audit.sample) for audit in audits)
    n_errors = 0
    for audit in audits:
        errors = audit.checks.is_overturned if audit.checks else target_of(state).errors(audit)
        n_errors += int(errors[audit.sample].sum())
    items = counted(n_drawn, "item")
    sample = f"a uniform random sample of {items}"
    if len(audits) > 1:
        sample = f"{len(audits)} uniform random samples, of {items} in all"
    found = (
        f"The audit took {counted(n_answers, 'answer')}, and found {counted(n_errors, 'error')}."
    )
    if not state.settings.recheck:
        return (
            f"The predictions for the unanswered items were then frozen, and audited on {sample}. "
            f"{found}"
        )
    return (
        f"All labels were then frozen, and audited blind on {sample}. Where an answer differed "
        "from the frozen label, the item was asked again until one side led by three answers, or "
        f"there were nine. {found}"
    )


def _outcome(state: State, shown: Guarantee, is_done: bool) -> Html:
    find = state.settings.find
    claim = join(f"at least {at_least(shown.low)} of all labels are correct")
    if find is not None:
        claim = join(
            f"at least {at_least(shown.low)} of the items of ", quoted(find), " were found"
        )
    basis = "Counting every item without a confirmed answer as an error, "
    if own_audits(state):
        basis = (
            "By a hypergeometric bound on the remaining errors, a form of PAC labelling (Candès, "
            "Ilyas and Zrnic, “Probably Approximately Correct Labels”, 2025), "
        )
    definition = "All answers and existing labels were taken to be correct."
    if state.settings.recheck:
        definition = (
            "A label counts as correct if fresh, blind answers would not vote it down, so an "
            "error that the annotators share is not detected."
        )
    ending = None if is_done else " The job was not finished."
    confidence = f", with {100 * shown.confidence:g}% confidence. "
    return join(basis, claim, confidence, definition, ending)

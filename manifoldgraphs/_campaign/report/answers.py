"""The report's parts on the answers: confusions, people, corrections and unclear rows.

Only `_example` shows anything of a row, and without a `RowDisplay` it is never called.
"""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..._inspection.tables import counted
from ..answers import Label
from ..display import RowDisplay
from ..state import State
from .facts import Confusion, answers_by_person, confusions
from .markup import DASH, Html, join, listed, own, percent, quoted, table, tag

if TYPE_CHECKING:
    from pandas import DataFrame

_PAIRS = 8
_EXAMPLES = 2  # Of each pair of classes.
_ROWS = 20
_CELLS = 6
_PICTURE_SIDE = 128
_ORIGINS = {"model": "by the model", "old label": "by an old label", "answer": "by an answer"}


def confusions_section(state: State, display: RowDisplay | None) -> Html | None:
    """The commonest pairs of an overturned class and the one that stands."""
    if not state.given:
        return None
    title = tag("h2", "Confusions")
    found = confusions(state)
    if not found:
        return join(title, tag("p", "No answer has overturned a prediction or another label."))
    text = (
        "Here answers overturned a prediction, an old label or another answer. These rows have "
        "their new labels, but similar rows that nobody saw may hold the same mistake. Doubtful "
        "rows are asked most, so the counts are no rates."
    )
    pairs = (_confusion(state, display, confusion) for confusion in found[:_PAIRS])
    return join(title, tag("p.lead", text), *pairs, _more(len(found) - _PAIRS, "rarer pair"))


def _confusion(state: State, display: RowDisplay | None, confusion: Confusion) -> Html:
    origins = [f"{n:,} {_ORIGINS[origin]}" for origin, n in confusion.origins.most_common()]
    heading = tag(
        "p",
        tag("b", quoted(confusion.label), " was taken for ", quoted(confusion.was)),
        tag("small", f"In {counted(len(confusion.positions), 'row')}: ", listed(origins)),
    )
    examples = []
    if display is not None:
        examples = [_example(state, display, at) for at in confusion.positions[:_EXAMPLES]]
    return tag("div.confusion", heading, tag("div.examples", *examples))


def people_section(state: State, annotators: "DataFrame | None") -> Html | None:
    """Each person's answers and accuracy. There are no `annotators` if nobody gave a name."""
    n_unnamed = answers_by_person(state)[None]
    unnamed = None
    if n_unnamed:
        unnamed = tag("p", f"No name came with {counted(n_unnamed, 'answer')}.")
    if annotators is None:
        return join(tag("h2", "People"), unnamed) if unnamed else None

    rows = []
    for person in annotators.sort_values("answers", ascending=False, kind="stable").itertuples():
        agreement = join(DASH)
        if person.compared:
            agreement = join(percent(person.agreement), tag("small", f"of {person.compared:,}"))
        rows.append((own(person.Index), f"{person.answers:,}", agreement, percent(person.accuracy)))
    text = (
        "Accuracy is the estimated share of a person's answers that are right. The hardest rows "
        "are asked most, so it is lower than on rows at random. Agreement is how often an answer "
        "matched a colleague's on the same row. It can be far lower, since it is mostly the "
        "disputed rows that are asked again."
    )
    header = ["Person", "Answers", "Agreement", "Accuracy"]
    if not state.settings.recheck:
        text += (
            " The guarantee does not use these figures, since it takes every answer to be right."
        )
    return join(tag("h2", "People"), tag("p.lead", text), table("figures", header, rows), unnamed)


def corrections_section(
    state: State, display: RowDisplay | None, corrections: "DataFrame"
) -> Html | None:
    """The old labels that have changed."""
    if not state.starting:
        return None
    n_changed = len(corrections)
    text = f"Answers changed {n_changed:,} of the {counted(len(state.starting), 'old label')}."
    title = join(tag("h2", "Corrections"), tag("p.lead", text))
    if not n_changed:
        return title
    if display is None:
        pairs = Counter(zip(corrections["was"], corrections["label"], strict=True))
        counts = [(own(was), own(now), f"{n:,}") for (was, now), n in pairs.most_common(_ROWS)]
        changes = table("pairs", ["Was", "Is now", "Rows"], counts)
        return join(title, changes, _more(len(pairs) - _ROWS, "rarer change"))
    rows = []
    for position in state.dataset.positions(corrections.index[:_ROWS]):
        was = state.starting[state.dataset.keys[position]]
        change = join(own(state.given[position]), tag("small", "was ", own(was)))
        rows.append((_example(state, display, position), change))
    changes = table("rows", ["Row", "Label"], rows)
    return join(title, changes, _more(n_changed - _ROWS, "more correction"))


def unclear_section(state: State, display: RowDisplay | None) -> Html | None:
    """The rows on which people could not agree, and those that they skipped."""
    unclear = state.unclear
    if not state.answers and not state.skippers:
        return None
    sentences = ["No row is unclear."]
    if unclear:
        sentences = [
            f"People could not agree on {counted(len(unclear), 'row')}, even after five answers or "
            "more. Such rows often show where the classes need a clearer definition."
        ]
    tied = sorted(state.tied.difference(unclear))
    if tied:
        sentences.append(f"A tie is not settled yet on {counted(len(tied), 'row')}.")
    if state.skippers:
        sentences.append(f"People skipped {counted(len(state.skippers), 'row')}.")
    title = join(tag("h2", "Unclear rows"), tag("p.lead", listed(sentences, " ")))
    positions = unclear + tied
    if display is None or not positions:
        return title
    rows = [
        (_example(state, display, at), _votes(each.label for each in state.answers_at(at)))
        for at in positions[:_ROWS]
    ]
    votes = table("rows", ["Row", "Answers"], rows)
    return join(title, votes, _more(len(positions) - _ROWS, "more row"))


def _votes(labels: Iterable[Label]) -> Html:
    votes = Counter(labels).most_common()
    return join(*(tag("div", f"{n} for ", quoted(name)) for name, n in votes))


def _more(count: int, noun: str) -> Html | None:
    if count <= 0:
        return None
    return tag("p.soft", f"Not shown: {counted(count, noun)}.")


def _example(state: State, display: RowDisplay, position: int) -> Html:
    row = display.describe(position, _PICTURE_SIDE)
    parts = [tag("small", "Row ", own(state.dataset.nodes[position]))]
    if row.text:
        parts.append(tag("div", own(row.text)))
    cells = [join(tag("span.soft", own(name), ": "), own(cell)) for name, cell in row.columns]
    if len(cells) > _CELLS:
        cells[_CELLS:] = [tag("span.soft", counted(len(cells) - _CELLS, "more column"))]
    if cells:
        parts.append(tag("div", listed(cells, " · ")))
    picture = tag("img", src=row.image, alt="The row's picture") if row.image else None
    return tag("div.example", picture, tag("div", *parts))

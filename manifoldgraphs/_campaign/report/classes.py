"""The report's part on the classes: their shares and quality, and the weak ones."""

import math
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ..._inspection.tables import counted
from ..answers import Label
from ..quality import WEAK
from ..state import State
from ..views import RESUME_WITH_FIND
from .charts import interval
from .markup import DASH, Html, at_least, at_most, join, listed, own, percent, quoted, table, tag

if TYPE_CHECKING:
    from pandas import DataFrame

_FIRST_CLASSES = 20  # The others come at the end, so that they do not bury the rest of the page.
_NAMED_WEAK = 5


class Share(NamedTuple):
    """An estimate, and the ends of its interval."""

    estimate: float
    low: float
    high: float


class ClassLine(NamedTuple):
    """What `Campaign.quality` and `Campaign.shares` say of a class."""

    name: Label
    n_rows: int
    share: Share
    precision: Share
    recall: Share
    weak: Literal["audit", "model"] | None


def class_lines(state: State, quality: "DataFrame", shares: "DataFrame") -> list[ClassLine]:
    """The class to find or the weak ones come first, the worst at the top, and then the largest."""
    find = state.settings.find
    lines = []
    for name, found, share in zip(
        state.classes, quality.itertuples(), shares.itertuples(), strict=True
    ):
        precision = Share(found.precision, found.precision_low, found.precision_high)
        recall = Share(found.recall, found.recall_low, found.recall_high)
        weak = None
        if find is None and found.weak in ("audit", "model"):  # A search has its own target.
            weak = found.weak
        size = Share(share.estimate, share.low, share.high)
        lines.append(ClassLine(name, found.rows, size, precision, recall, weak))

    def rank(line: ClassLine) -> tuple[bool, float, int]:
        worst = np.fmin(line.precision.estimate, line.recall.estimate) if line.weak else 1
        return line.name != find, worst, -line.n_rows

    return sorted(lines, key=rank)


def weak_classes(lines: list[ClassLine], is_done: bool) -> Html | None:
    """A box that names the weak classes, and the way to go on."""
    weak = [line for line in lines if line.weak]
    if not weak:
        return None
    points = [tag("li", _weakness(line)) for line in weak[:_NAMED_WEAK]]
    if len(weak) > _NAMED_WEAK:
        points.append(tag("li", f"The table of classes marks {len(weak) - _NAMED_WEAK:,} more."))
    advice = join("The job is not finished, so this may still change.")
    if is_done:
        advice = join(
            f"To mend a weak class, whoever runs the job can {RESUME_WITH_FIND}",
            quoted(weak[0].name),
            ". The job then looks for the rows that the class lacks. All answers are kept.",
        )
    title = "One class needs care" if len(weak) == 1 else f"{len(weak):,} classes need care"
    return tag("div.warning", tag("p", tag("b", title)), tag("ul", *points), tag("p", advice))


def _weakness(line: ClassLine) -> Html:
    faults = []
    if line.recall.estimate < WEAK:
        faults.append(f"about {percent(line.recall.estimate)} of its rows were found")
    if line.precision.estimate < WEAK:
        faults.append(f"about {percent(line.precision.estimate)} of its labels are right")
    source = " is weak, as the audit shows: "
    if line.weak == "model":
        source = " seems weak, by the model's estimate, which the audit does not prove: "
    return join(quoted(line.name), source, listed(faults, ", and "), ".")


def classes_section(state: State, lines: list[ClassLine]) -> Html:
    """The first classes, with a picture of each interval."""
    key = (
        "A class's share is its part of all rows. Its precision is how many of its labels are "
        "right, and its recall how many of its true rows have its label. A bar is the interval "
        f"from the audit, and each holds with {100 * state.settings.confidence:g}% confidence. It "
        "is wide where the sample held few such rows. A dot is the estimate, which for precision "
        f"and recall also leans on the model. The tick is at {WEAK:.0%}."
    )
    if state.settings.find is not None:
        key += " A search checks only its own class, so little is known of the others."
    elif any(line.weak for line in lines):
        key += " A class below it is called weak."
    elif any(min(line.precision.low, line.recall.low) < WEAK for line in lines):
        key += " No estimate is below it, but a class whose bar reaches below it may still be weak."
    more = None
    if len(lines) > _FIRST_CLASSES:
        link = tag("a", "at the end", href="#other-classes")
        more = tag("p.soft", f"The other {len(lines) - _FIRST_CLASSES:,} are ", link, ".")
    first = _table(lines[:_FIRST_CLASSES], lines)
    return join(tag("h2", "Classes"), tag("p.lead", key), first, more)


def other_classes(lines: list[ClassLine]) -> Html | None:
    """The classes for which `classes_section` has no room."""
    if len(lines) <= _FIRST_CLASSES:
        return None
    title = tag("h2", "The other classes", id="other-classes")
    return join(title, _table(lines[_FIRST_CLASSES:], lines))


def unaudited_classes(state: State) -> Html | None:
    """The labels so far, for a job whose shares and quality are not known yet."""
    if not state.classes:
        return None
    names = sorted(state.classes, key=lambda name: -state.counts[name])
    counts = [join(own(name), tag("small", counted(state.counts[name], "label"))) for name in names]
    text = (
        "There is no audit yet, so the classes' shares and quality are not known. These are the "
        "labels that were given so far. They are no random sample of the rows."
    )
    items = (tag("li", count) for count in counts)
    return join(tag("h2", "Classes"), tag("p.lead", text), tag("ul.counts", *items))


def _table(lines: list[ClassLine], all_lines: list[ClassLine]) -> Html:
    # Among many classes, all shares would be dots at the left end of a scale to 100%.
    largest_share = max(line.share.high for line in all_lines) or 1
    rows = [
        (
            _name_cell(line),
            _share_cell(line.share, scale=largest_share),
            _share_cell(line.precision, mark=WEAK),
            _share_cell(line.recall, mark=WEAK),
        )
        for line in lines
    ]
    return table("classes", ["Class", "Share", "Precision", "Recall"], rows)


def _name_cell(line: ClassLine) -> Html:
    flag = None
    if line.weak:
        source = "the audit" if line.weak == "audit" else "the model's estimate"
        flag = join(" · ", tag("span.weak", f"weak by {source}"))
    return join(own(line.name), tag("small", counted(line.n_rows, "row"), flag))


def _share_cell(share: Share, scale: float = 1, mark: float | None = None) -> Html:
    if any(map(math.isnan, share)):  # A class without rows has no precision.
        return join(DASH)
    ends = f"{at_least(share.low).removesuffix('%')}{DASH}{at_most(share.high)}"
    picture = interval(share.estimate / scale, share.low / scale, share.high / scale, mark)
    return join(percent(share.estimate), " ", tag("span.ends", ends), picture)

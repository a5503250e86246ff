"""The report's pictures. Their widths are in percent, so they fit any page and their text stays."""

from collections import Counter
from itertools import count, groupby, pairwise

from .facts import Progress
from .markup import Html, percent, tag

_HEIGHT = 180  # Pixels from 0% to 100%.
_STRIPES = 100


def _x(share: float) -> str:
    return f"{100 * share:.1f}%"


def _y(share: float) -> str:
    return f"{_HEIGHT * (1 - share):.1f}"


def interval(estimate: float, low: float, high: float, mark: float | None = None) -> Html:
    """A dot on a bar, along a line from 0 to 1 that may have a `mark`."""
    parts = [tag("line.track", x1=0, x2="100%", y1=5, y2=5)]
    if mark is not None:
        parts.append(tag("line.mark", x1=_x(mark), x2=_x(mark), y1=0, y2=10))
    parts.append(tag("line.range", x1=_x(low), x2=_x(high), y1=5, y2=5))
    parts.append(tag("circle", cx=_x(estimate), cy=5, r=3.5))
    return tag("svg.interval", *parts, aria_hidden="true")


def progress_chart(progress: Progress, target: float) -> Html:
    """The guarantee against the answers so far, over a strip that says what they were for."""
    n_answers = len(progress.purposes)
    parts = _axes(n_answers) + _strip(progress)
    parts.append(tag("line.target", x1=0, x2="100%", y1=_y(target), y2=_y(target)))
    parts.append(tag("text", f"Target: {100 * target:g}%", x=6, y=_y(target), dy=15))
    for start, end in pairwise(progress.points):
        if start.batch == end.batch:
            x1 = _x(start.n_answers / n_answers)
            x2 = _x(end.n_answers / n_answers)
            parts.append(tag("line.shown", x1=x1, x2=x2, y1=_y(start.low), y2=_y(end.low)))
    for end in {point.batch: point for point in progress.points}.values():
        parts.append(tag("circle", cx=_x(end.n_answers / n_answers), cy=_y(end.low), r=4))
    title = "The guarantee against the number of answers"
    chart = tag("svg.progress", *parts, height=_HEIGHT + 58, role="img", aria_label=title)
    keys = [
        tag("li", tag("svg", tag(f"rect.{name}", width=12, height=12)), f"{name.title()}: {n:,}")
        for name, n in Counter(progress.purposes).items()
    ]
    return tag("figure", chart, tag("ul.legend", *keys))


def _axes(n_answers: int) -> list[Html]:
    parts = []
    for share in 0, 0.25, 0.5, 0.75, 1:
        parts.append(tag("line.track", x1=0, x2="100%", y1=_y(share), y2=_y(share)))
        parts.append(tag("text", percent(share), x=-8, y=_y(share), dy=4, text_anchor="end"))
    round_numbers = (digit * 10**power for power in count() for digit in (1, 2, 5))
    spacing = next(number for number in round_numbers if 5 * number >= n_answers)
    for tick in range(0, n_answers + 1, spacing):
        x = _x(tick / n_answers)
        parts.append(tag("text", f"{tick:,}", x=x, y=_HEIGHT + 36, text_anchor="middle"))
    parts.append(tag("text", "Answers so far", x="50%", y=_HEIGHT + 54, text_anchor="middle"))
    return parts


def _strip(progress: Progress) -> list[Html]:
    """Stages overlap, so each stripe has the colour of most of its answers."""
    purposes = progress.purposes
    n_stripes = min(len(purposes), _STRIPES)
    edges = [len(purposes) * stripe // n_stripes for stripe in range(n_stripes + 1)]
    stripes = [Counter(purposes[start:end]).most_common(1)[0][0] for start, end in pairwise(edges)]
    parts = []
    left = 0.0
    for purpose, run in groupby(stripes):
        width = len(list(run)) / n_stripes
        parts.append(tag(f"rect.{purpose}", x=_x(left), width=_x(width), y=_HEIGHT + 8, height=12))
        left += width
    return parts

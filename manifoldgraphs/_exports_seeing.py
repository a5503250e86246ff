"""The public names for inspecting, drawing and exporting a graph."""

from ._drawing.covariances import draw_covariances
from ._drawing.directions import draw_directions
from ._drawing.explanation import draw_explanation
from ._drawing.layout import layout
from ._drawing.overview import draw
from ._graphs.graphml.files import read_graphml, write_graphml
from ._inspection.compare import GraphComparison, compare_graphs
from ._inspection.explain import Explanation, explain
from ._inspection.suggest import suggest_labels
from ._inspection.summary import GraphSummary, summary
from ._inspection.suspect import suspect_labels

__all__ = [
    "Explanation",
    "GraphComparison",
    "GraphSummary",
    "compare_graphs",
    "draw",
    "draw_covariances",
    "draw_directions",
    "draw_explanation",
    "explain",
    "layout",
    "read_graphml",
    "suggest_labels",
    "summary",
    "suspect_labels",
    "write_graphml",
]

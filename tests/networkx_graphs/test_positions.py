import io

import networkx as nx
import numpy as np
import pytest

import manifoldgraphs as mg

COLUMNS = {"x": [0, 1, 2], "y": [5.0, 6.0, 7.0]}
POINTS = np.column_stack(list(COLUMNS.values()))


def written(nodes, pos):
    """The file of a graph with these nodes, at these positions."""
    file = io.BytesIO()
    mg.write_graphml(nx.empty_graph(nodes), file, pos=pos)
    return file.getvalue()


@pytest.fixture(params=[("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")])
def frame(request):
    library, name = request.param
    return getattr(pytest.importorskip(library), name)


@pytest.mark.parametrize("nodes", [range(3), [2, 0, 1], [2, 1]])
def test_numbered_nodes_take_their_own_rows_from_any_frame(frame, nodes):
    assert written(nodes, frame(COLUMNS)) == written(nodes, POINTS[list(nodes)])


def test_named_nodes_go_by_the_index_or_else_in_order():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    indexed = pd.DataFrame(COLUMNS, index=list("cba"))
    assert written("abc", indexed) == written("abc", POINTS[::-1]) != written("abc", POINTS)
    assert written("abc", pl.DataFrame(COLUMNS)) == written("abc", POINTS)


@pytest.mark.parametrize("column", [[0.0, None, 1.0], list("abc")])
def test_gaps_and_text_are_refused(frame, column):
    with pytest.raises(ValueError, match="2 or 3"):
        written(range(3), frame({**COLUMNS, "x": column}))

"""NetworkX's own writer and PyTorch Geometric take our graphs, as the manual shows."""

import datetime
import io
import json
import os
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import manifoldgraphs as mg

X = np.random.default_rng(0).random((60, 3))
MANUAL = (Path(__file__).parents[2] / "docs" / "graphml.md").read_text(encoding="utf-8")


def through_networkx(G):
    file = io.BytesIO()
    nx.write_graphml(G, file)
    file.seek(0)
    return nx.read_graphml(file, node_type=int)


def run_examples(*headings):
    names = {}
    for heading in headings:
        section = MANUAL.partition(f"### {heading}\n")[2].partition("\n##")[0]
        for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
            exec(code, names)
    return names


@pytest.mark.parametrize("builder", [name for name in mg.__all__ if name.endswith("_graph")])
def test_networkx_writes_every_builders_graph_without_annotations(builder):
    G = getattr(mg, builder)(X, annotate=False, random_state=np.random.RandomState(0))
    again = through_networkx(G)
    assert dict(again.nodes(data=True)) == dict(G.nodes(data=True))
    assert nx.utils.edges_equal(again.edges(data=True), G.edges(data=True))
    assert G.graph.items() <= again.graph.items()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mg.GraphClassifier(), {0: "a", 1: "b"}),
        (mg.GraphClassifier(), {0: datetime.date(2020, 1, 1), 1: datetime.date(2021, 1, 1)}),
        (mg.GraphClassifier(), pd.DataFrame({"a": [0, 1] + [None] * 58, "b": [1, 0] * 30})),
        (mg.GraphRegressor(), {0: 0.5, 1: 2.5}),
        (mg.MultiManifoldClassifier(), {row: row % 2 for row in range(20)}),
    ],
)
def test_networkx_writes_a_models_graph_with_a_blank_row(model, y):
    rows = pd.DataFrame(X.copy())
    rows.iloc[-1] = np.nan
    G = model.fit(rows, y).to_graph(annotate=False)
    np.testing.assert_equal(dict(through_networkx(G).nodes(data=True)), dict(G.nodes(data=True)))
    for name, column in model.to_frame().items():
        shown = nx.get_node_attributes(G, name)
        assert all(str(shown[row]) == str(value) for row, value in column.dropna().items())


def test_the_manuals_way_for_an_annotated_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    G = run_examples("NetworkX's own writer")["G"]
    node = nx.read_graphml("again.graphml").nodes["7"]
    assert node["dimension"] == G.nodes[7]["dimension"]
    assert json.loads(node["tangent"]) == np.asarray(G.nodes[7]["tangent"]).tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_manuals_recipe_for_pytorch_geometric(tmp_path, monkeypatch):
    if not os.environ.get("REQUIRE_ENCODERS"):
        pytest.importorskip("torch_geometric", reason="needs `make encoders`")
    from torch_geometric.nn import SimpleConv

    monkeypatch.chdir(tmp_path)
    names = run_examples("NetworkX's own writer", "PyTorch Geometric")
    data = names["data"]
    assert data.validate()
    assert data.is_undirected()
    assert data.dimension.tolist() == [value for _, value in names["G"].nodes(data="dimension")]
    sums = SimpleConv()(data.x, data.edge_index, data.edge_weight)
    np.testing.assert_allclose(sums.numpy(), nx.to_numpy_array(names["G"]) @ names["X"], atol=1e-4)

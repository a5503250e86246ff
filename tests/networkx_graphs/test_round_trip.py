import bz2
import copy
import datetime
import gzip
import io
import json
import os
import re
import sys
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import sparse

import manifoldgraphs as mg
from manifoldgraphs._networkx.annotations import (
    Annotation,
    Covariance,
    Directions,
    SparseRow,
    Tangent,
)

SAMPLE = Path(__file__).with_name("version-1.graphml")
TANGENTS = Path(__file__).with_name("tangents.graphml")
RELEASE = Path(__file__).parents[3] / "shared" / "releases" / "cd13907"


def exact(value):
    """A form that is equal only for values of the same types and bits."""
    if isinstance(value, Annotation):
        parts = [exact(getattr(value, f.name)) for f in fields(value) if f.name != "data"]
        return type(value), parts, exact(np.asarray(value))
    if sparse.issparse(value):
        return type(value), exact(value.toarray())
    if isinstance(value, np.ndarray):
        content = exact(value.tolist()) if value.dtype == object else value.tobytes()
        return value.dtype, value.shape, content
    if isinstance(value, dict):
        return {key: (type(key), exact(item)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [exact(item) for item in value]
    if isinstance(value, np.bool_ | np.number | np.str_):
        value = value.item()
    return type(value), value if isinstance(value, set | frozenset) else repr(value)


def content(G):
    edges = {(u, v): exact(dict(data)) for u in G for v, data in G.adj[u].items()}
    return type(G), exact(list(G.nodes(data=True))), edges, exact(G.graph)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("graphml") / "graph.graphml"


def round_trip(G, path, **options):
    mg.write_graphml(G, path, **options)
    return mg.read_graphml(path)


texts = st.text(st.characters(), max_size=6) | st.sampled_from(
    ["", " ", "0", "a&b<c>", "é", "数据", "a\r\nb", "\x00", "\ud800", "]]>", "#0", "nan", "True"]
)
ids = st.recursive(
    texts | st.integers() | st.floats(allow_nan=False) | st.booleans(),
    lambda inner: st.tuples(inner, inner),
    max_leaves=3,
)
names = ids | st.sampled_from(
    [
        "x",
        "y",
        "label",
        "id",
        "key",
        "self",
        "weight",
        "node_default",
        "json:x",
        "mg:id",
        "mg:version",
    ]
)
arrays = hnp.arrays(
    st.sampled_from(["f8", "f4", "u1", "i8", "?", "c16", "U2", "M8[s]"]),
    hnp.array_shapes(min_dims=0, min_side=0, max_side=3),
)
values = st.recursive(
    st.none() | ids | st.floats() | st.binary(max_size=3) | st.dates() | arrays,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ids, inner, max_size=2),
    max_leaves=4,
)
records = st.dictionaries(names, values, max_size=3)


@st.composite
def graphs(draw):
    G = draw(st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]))()
    G.graph.update(draw(records))
    nodes = draw(st.lists(ids, unique=True, min_size=1, max_size=5))
    G.add_nodes_from((node, draw(records)) for node in nodes)
    ends = st.sampled_from(nodes)
    G.add_edges_from(draw(st.lists(st.tuples(ends, ends, records), max_size=5)))
    if G.is_multigraph():
        G.add_edges_from(draw(st.lists(st.tuples(ends, ends, ids, records), max_size=3)))
    column = st.floats() | st.integers() | st.booleans() | st.none() | texts
    nx.set_node_attributes(G, {node: draw(column) for node in nodes}, "mixed")
    return G


@pytest.mark.slow
@settings(max_examples=120)
@given(graphs(), st.booleans())
def test_any_graph_is_restored_unchanged_and_opens_elsewhere(path, G, with_pos):
    before = content(G)
    pos = np.random.default_rng(0).random((len(G), 2)) if with_pos else None
    assert content(round_trip(G, path, pos=pos)) == before == content(G)
    other = pytest.importorskip("igraph").Graph.Read_GraphML(str(path))
    assert (other.vcount(), other.ecount()) == (len(G), G.number_of_edges())
    assert nx.read_graphml(path).number_of_edges() == G.number_of_edges()


BUILDERS = [mg.knn_graph, mg.manifold_fitted_graph, mg.hellinger_graph, mg.adaptive_graph]


@pytest.mark.slow
@given(
    st.sampled_from(BUILDERS),
    st.sampled_from([np.float64, np.float32, np.uint8, sparse.csr_array]),
    st.sampled_from(["euclidean", "cosine"]),
    st.integers(0, 1000),
    st.integers(1, 30),
)
def test_random_annotated_graphs_and_their_parts_are_restored(path, build, form, metric, seed, n):
    X = np.random.default_rng(seed).uniform(1, 200, (30, 4))
    X[7] = X[2]
    G = build(form(X), metric=metric)
    G.add_node("stray")
    with pytest.warns(UserWarning, match="unreached"):
        mg.propagate(G, {0: "a", 1: 2}, "gfhf").write_to(G)
    G = nx.relabel_nodes(G, {0: ("first", 0)}).subgraph([("first", 0), "stray", *range(1, n)])
    again = round_trip(G, path)
    assert content(again) == content(G) == content(round_trip(again, path))


def test_decision_sets_and_composed_graphs_are_restored(path):
    X, y = mg.datasets.make_dollar_sign(200, random_state=0)
    y[40:] = np.nan
    G = mg.MultiManifoldRegressor(n_sets=2).fit(X, y).to_graph()
    G = nx.compose(G, nx.relabel_nodes(mg.manifold_fitted_graph(X[:30] + 1), str))
    assert content(round_trip(G, path)) == content(G)


def test_the_kept_files_have_every_kind_of_annotation():
    nodes = [*mg.read_graphml(SAMPLE).nodes.values(), *mg.read_graphml(TANGENTS).nodes.values()]
    values = [value for data in nodes for value in data.values()]
    kinds = {type(value).__name__ for value in values if isinstance(value, Annotation)}
    # A dataclass with slots replaces the class that it decorates, so go by name.
    assert kinds == {cls.__name__ for cls in Annotation.__subclasses__()}


def test_data_is_stored_once_and_only_where_needed(path):
    X = np.random.default_rng(0).random((150, 2600))
    G = mg.manifold_fitted_graph(X, 5, 3)
    again = round_trip(G, path)
    assert path.stat().st_size < 1.6 * X.nbytes
    assert b"mg:data:1" in path.read_bytes()  # The rows are too many for one text.
    assert content(again) == content(G)
    assert again.nodes[0]["directions"].data is again.nodes[9]["directions"].data
    first = round_trip(G.subgraph([0]), path).nodes[0]
    needed = {*first["tangent"].rows, *first["directions"].candidates}
    assert set(np.flatnonzero(first["tangent"].data.any(axis=1))) == needed
    assert path.stat().st_size < 1.4 * (len(needed) + 1) * X[0].nbytes  # Base 64 adds a third.
    light = round_trip(G, path, annotate=False)
    assert path.stat().st_size < 0.1 * X.nbytes
    assert light.nodes[3] == {name: G.nodes[3][name] for name in ("row", "residual", "dimension")}
    G.nodes[3]["x"] = G.nodes[3]["x"] + 1
    np.testing.assert_array_equal(round_trip(G, path).nodes[3]["x"], X[3] + 1)


def sample_graph():
    """What the kept file holds. Neither may change."""
    data = np.array([[0.0, 1.0], [2.0, 0.5], [9.0, 9.0], [3.0, 3.0]])
    fit = Directions(data, 0, np.array([1, 3]), np.array([1.25, -0.25]), np.array([1, 3]), False)
    G = nx.Graph(builder="sample", n_neighbors=None, id="g")
    G.add_node(0, row=0, x=data[0].copy(), directions=fit, prediction="$a&b<c>", labeled=True)
    G.add_node("0", covariance=Covariance(data, np.array([0, 1, 3]), 0.01, True), prediction=None)
    G.add_node(("é", 1.5), x=SparseRow(sparse.csr_array(data), 3), prediction=7, note="a\x00b")
    G.add_edge(0, "0", weight=1e-310)
    G.add_edge(0, ("é", 1.5), weight=1, distance=0.1)
    G.graph[3] = [
        {"set": {1}, "frozen": frozenset("a"), "bytes": b"\xff", "complex": 1j, "inf": -np.inf},
        (datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC)),
        (Decimal("0.10"), UUID(int=5), np.datetime64("2020-01-02"), 2**70),
        (np.array([None, "a"]), sparse.csc_matrix(np.eye(2, dtype=np.int8))),
    ]
    return G


def sample_of_tangents():
    """What the kept file of tangents holds. Neither may change."""
    data = np.array([[0.0, 1.0], [3.0, 5.0], [6.0, 9.0]])
    G = nx.Graph()
    G.add_node(0, dimension=1, tangent=Tangent(data, np.arange(3), 1, np.array([1, 0.5]), False))
    return G


def test_a_file_of_version_1_still_opens(path):
    assert content(mg.read_graphml(TANGENTS)) == content(sample_of_tangents())
    np.testing.assert_allclose(mg.read_graphml(TANGENTS).nodes[0]["tangent"], [[0.6, 0.8]])
    assert content(mg.read_graphml(SAMPLE)) == content(sample_graph())
    assert content(round_trip(sample_graph(), path)) == content(sample_graph())


@pytest.mark.skipif(not RELEASE.is_dir(), reason="the first release's files are absent")
@pytest.mark.parametrize(
    ("name", "annotation"),
    [("adaptive", None), ("manifold_fitted", "directions"), ("hellinger", "covariance")],
)
def test_the_first_releases_files_open_whole(name, annotation):
    G, expected = mg.read_graphml(RELEASE / f"{name}.graphml.gz"), np.load(RELEASE / "expected.npz")
    np.testing.assert_array_equal(nx.to_numpy_array(G), expected[name])
    np.testing.assert_array_equal([x for _, x in G.nodes(data="x")], expected["X"])
    if annotation:
        np.testing.assert_allclose(np.asarray(G.nodes["r7"][annotation]), expected[annotation])


def test_numpy_and_pandas_scalars(path):
    pd = pytest.importorskip("pandas")
    day = pd.Timestamp("2021-03-04 05:06:07.000000008+01:00")
    G = nx.Graph([(np.int64(1), np.str_("1")), (day, 1)])
    G.graph.update(flag=np.bool_(True), text=np.str_("t"), gap=pd.NA, never=pd.NaT)
    again = round_trip(G, path)
    assert list(again) == [1, "1", day]
    assert again.graph == {"flag": True, "text": "t", "gap": pd.NA, "never": pd.NaT}


def test_networkx_and_igraph_see_plain_typed_keys(path):
    igraph = pytest.importorskip("igraph")
    G = mg.manifold_fitted_graph([[0, 0], [1, 0], [2, 1], [4, 1], [5, 3]], 3, 2)
    G.remove_edges_from(list(G.edges))
    G.add_weighted_edges_from([(0, 1, 1), (1, 2, 0.5), (2, 3, np.float64(2)), (3, 4, 1e-310)])
    mg.propagate(G, {0: "a&b", 2: "<c>", 4: "<c>"}, "gfhf").write_to(G)
    mg.write_graphml(G, path, pos=mg.layout(G))

    assert path.read_text().count('attr.name="weight"') == 1
    assert 'attr.name="weight" attr.type="double"' in path.read_text()
    assert 'id="d3"' not in path.read_text()
    plain, other = nx.read_graphml(path), igraph.Graph.Read_GraphML(str(path))
    weights = [1, 0.5, 2, sys.float_info.min]
    assert [w for *_, w in plain.edges(data="weight")] == other.es["weight"] == weights
    assert other.vs["prediction"][0] == plain.nodes["0"]["prediction"] == "a&b"
    assert other.vs["label"] == list("01234")
    assert other.vs["x"] == sorted(other.vs["x"])
    assert np.ptp(other.vs["y"]) / np.ptp(other.vs["x"]) == pytest.approx(3 / 5, abs=1e-4)
    nx.write_graphml(plain, path)
    assert content(mg.read_graphml(path)) == content(G)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_networkx_and_igraph_read_the_annotations_as_numbers(path, metric):
    igraph = pytest.importorskip("igraph")
    X = np.random.default_rng(0).random((40, 3))
    fitted = nx.relabel_nodes(mg.manifold_fitted_graph(X, 6, 3, metric=metric), '<é "{}">'.format)
    G = nx.union(fitted.subgraph(list(fitted)[:30]), mg.hellinger_graph(X, metric=metric))
    G.nodes[0]["directions_to"] = "the user's own"
    mg.write_graphml(G, path, readable=True, pos=mg.layout(G))
    assert content(mg.read_graphml(path)) == content(G)

    other = igraph.Graph.Read_GraphML(str(path))
    for nodes in nx.read_graphml(path).nodes, {v["id"]: v.attributes() for v in other.vs}:
        for node, record in G.nodes.items():
            name = "directions" if node in fitted else "covariance"
            assert json.loads(nodes[str(node)][name]) == np.asarray(record[name]).tolist()
            if node in fitted:
                fit, seen = record[name], nodes[node]
                ends = [f'<é "{row}">' if row < 30 else None for row in fit.rows]
                assert json.loads(seen["directions_to"]) == ends
                assert json.loads(seen["directions_coefficients"]) == fit.coefficients.tolist()
                assert not seen.get("covariance")


@pytest.mark.parametrize(("shape", "size"), [((200, 256), "288 MB"), ((12, 700), "10.78 MB")])
def test_huge_readable_annotations_are_refused_with_their_size(tmp_path, shape, size):
    G, X = nx.empty_graph(shape[0]), np.zeros(shape)
    nx.set_node_attributes(G, Covariance(X, np.arange(3), 1.0, False), "covariance")
    with pytest.raises(ValueError, match=size):
        mg.write_graphml(G, tmp_path / "huge.graphml", readable=True)
    assert not list(tmp_path.iterdir())


def test_an_edit_made_in_another_program_wins(path):
    mg.write_graphml(nx.Graph([(0, 1, {"weight": 1}), (1, 2, {"weight": 0.5})]), path)
    plain = nx.read_graphml(path)
    plain["0"]["1"]["weight"] = 7.0
    nx.write_graphml(plain, path)
    assert mg.read_graphml(path)[0][1] == {"weight": 7}


def test_values_and_their_order_suit_java_programs(path):
    G = nx.Graph(title="t")
    G.add_nodes_from((v, {"v": v, "ok": True}) for v in (np.nan, np.inf, -np.inf))
    G.add_node("nan", z=1.0, y=2.0, x=3.0, word="nan")
    for pos in None, np.eye(4, 3):
        mg.write_graphml(G, path, pos=pos)
        text = path.read_text()
        assert all(f">{word}<" in text for word in ("NaN", "Infinity", "-Infinity", "true", "nan"))
        assert text.index(">t<") < text.index("<node")
        keys = dict(re.findall('id="(.*?)" for="node" attr.name="([xyz])"', text))
        used = [keys[key] for key in re.findall('data key="(.*?)"', text) if key in keys]
        assert list(keys.values()) == used[-3:] == list("xyz")


@pytest.mark.parametrize("encoding", [None, "utf-8", "cp1252", "utf-16"])
def test_open_files_work_both_ways_and_stay_open(path, encoding):
    G = sample_graph()
    with open(path, "w+" if encoding else "w+b", encoding=encoding) as stream:
        mg.write_graphml(G, stream)
        stream.seek(0)
        assert content(mg.read_graphml(stream)) == content(G)
        assert not stream.closed
    assert content(mg.read_graphml(path)) == content(G)


@pytest.mark.parametrize("buffer", [io.BytesIO, io.StringIO])
def test_a_buffer_gets_a_whole_graph_or_nothing(buffer):
    with pytest.raises(TypeError):
        mg.write_graphml(nx.Graph([(0, 1, {"bad": object()})]), stream := buffer())
    assert not stream.getvalue()
    mg.write_graphml(sample_graph(), stream)
    assert content(mg.read_graphml(buffer(stream.getvalue()))) == content(sample_graph())


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", gzip), ("gzip", gzip), ("GraphMLz", gzip), ("bz2", bz2)]
)
def test_a_suffix_compresses_repeatably(tmp_path, path, suffix, codec):
    G, first, second = sample_graph(), tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    assert content(round_trip(G, first)) == content(G)
    mg.write_graphml(G, str(second))
    mg.write_graphml(G, path)
    assert first.read_bytes() == second.read_bytes()
    assert codec.decompress(first.read_bytes()) == path.read_bytes()


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (object(), TypeError, "'bad' of 1: a value of type object"),
        (np.ma.masked_array([1]), TypeError, "MaskedArray"),
        (np.zeros(1, "i4,i4"), TypeError, "an array of type"),
        (endless(), ValueError, "more than 32 levels"),
    ],
)
def test_a_refused_value_leaves_the_old_file(tmp_path, value, error, words):
    G, target = nx.path_graph(2), tmp_path / "old.graphml"
    target.write_text("old")
    G.nodes[1]["bad"] = value
    with pytest.raises(error, match=words):
        mg.write_graphml(G, target)
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])


def test_a_full_disk_leaves_the_old_file_and_the_graph(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    G, target = sample_graph(), tmp_path / "old.graphml"
    before = copy.deepcopy(G)
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        mg.write_graphml(G, target)
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])
    assert content(G) == content(before)


@pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")
def test_a_write_keeps_links_and_modes(tmp_path):
    target, link = tmp_path / "real.graphml", tmp_path / "link.graphml"
    target.touch(mode=0o600)
    link.symlink_to(target)
    mg.write_graphml(nx.path_graph(2), link)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, len(mg.read_graphml(target))) == (0o600, 2)


def test_bad_targets_graphs_and_positions_are_refused(tmp_path, path):
    G = nx.path_graph(2)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        mg.write_graphml(G, tmp_path / "no" / "g.graphml")
    with pytest.raises(PermissionError, match="not a regular file"):
        mg.write_graphml(G, tmp_path)
    with pytest.raises(TypeError, match="edge key"):
        mg.write_graphml(nx.MultiGraph([(0, 1, object(), {})]), path)
    with pytest.raises(TypeError, match="Relabel"):
        mg.write_graphml(nx.empty_graph([object()]), path)
    with pytest.raises(ValueError, match="no position for the node 1"):
        mg.write_graphml(G, path, pos={0: (0, 0)})

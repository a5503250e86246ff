"""Small files in the manner of each program's writer, and of the specification."""

import io
import math
from decimal import Decimal
from pathlib import Path
from xml.sax.saxutils import escape

import networkx as nx
import pytest

import manifoldgraphs as mg

pytestmark = pytest.mark.filterwarnings("error")

FOLDER = Path(__file__).with_name("dialects")


def content(G):
    edges = {(u, v): G.adj[u][v] for u in G for v in G.adj[u]}
    edges = {
        ends: {k: dict(v) if G.is_multigraph() else v for k, v in found.items()}
        for ends, found in edges.items()
    }
    return type(G), G.graph, list(G.nodes(data=True)), edges


def read(source):
    """The graph of a file, once it has been seen to survive a round trip."""
    G = mg.read_graphml(source)
    mg.write_graphml(G, stream := io.BytesIO())
    assert content(mg.read_graphml(io.BytesIO(stream.getvalue()))) == content(G)
    return G


def parse(body, keys="", default="undirected"):
    return read(
        io.StringIO(f'<graphml>{keys}<graph edgedefault="{default}">{body}</graph></graphml>')
    )


def value(kind, text):
    key = f'<key id="k" for="node" attr.name="v" attr.type="{kind}"/>'
    return parse(f'<node id="a"><data key="k">{escape(text)}</data></node>', key).nodes["a"]["v"]


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("float", "0x1p-1", 0.5),
        ("double", " -0X1.8P+1\n", -3.0),
        ("double", "-INF", -math.inf),
        ("Double", "1.0E-3", 0.001),
        ("int", "3.0", 3),
        ("long", "9.007199254740993E15", 2**53 + 1),
        ("short", " +7 ", 7),
        ("biginteger", str(10**30), 10**30),
        ("bigdecimal", "0.10", 0.1),
        ("bigdecimal", "0.12345678901234567890123", Decimal("0.12345678901234567890123")),
        ("bool", "TRUE", True),
        ("char", " ", " "),
        ("string", " 3 ", " 3 "),
        ("", "3", "3"),
        ("vector_float", "0x1.8p+0, 2", [1.5, 2.0]),
        ("vector_boolean", "1, 0", [True, False]),
        ("vector_int", "", []),
        ("vector_string", r"a,\ b, c\\d, e,f", ["a, b", "c\\d", "e,f"]),
        ("vector_string", "(f(x), b)", ["f(x)", "b"]),
        ("vector_string", "(a), (b)", ["(a)", "(b)"]),
        ("liststring", r"""[a b, "c, \"d\"", 'e, f', null]""", ["a b", 'c, "d"', "e, f", None]),
        ("liststring", "a|b", ["a", "b"]),
        ("liststring", "a;b, c", ["a;b", "c"]),
        ("liststring", "<empty>", []),
        ("listint", "[1, 2]", [1, 2]),
        ("double[]", "[]", []),
    ],
)
def test_values_by_type(kind, text, expected):
    assert repr(value(kind, text)) == repr(expected)


@pytest.mark.parametrize("text", ["3.5", "1e999999999", "NaN", "3.0000000000000000001", "three"])
def test_an_integer_is_never_rounded_or_guessed(text):
    with pytest.raises(ValueError, match=f"int key 'k' holds '{text}', as 'v' of the node 'a'"):
        value("int", text)


@pytest.mark.parametrize(
    ("kind", "text"), [("date", "2020-01-02"), ("string[]", "[Ljava.lang.String;@1b6d3586")]
)
def test_what_has_no_known_meaning_stays_text(kind, text):
    with pytest.warns(UserWarning, match="'v'.*kept as text"):
        assert value(kind, text) == text


def test_graph_tool():
    with pytest.warns(UserWarning, match="'state' has the unknown type 'python_object'"):
        G = read(FOLDER / "graph-tool.graphml")
    assert G.graph == {"id": "G", "year": 2020}
    assert G.nodes["n0"] == {"pos": [1.5, -math.inf], "tags": ["a", "b"], "state": "gAVOLg=="}
    assert G["n0"]["n1"] == {"e0": {"weight": 0.1}, "e1": {"weight": 0.5}}


def test_gephi():
    with pytest.warns(UserWarning, match="mixes directed and undirected"):
        G = read(FOLDER / "gephi.graphml")
    assert G.nodes["1"] == {"label": "Ada", "Tags": ["a", "b, c"], "Sum": 2.5, "x": -3.5, "y": 2}
    both = {"id": "8", "weight": 2, "directed": False}
    assert list(G.edges(data=True)) == [
        ("1", "2", {"id": "7", "weight": 1, "label": "knows"}),
        ("2", "3", both),
        ("3", "2", both),
    ]


def test_neo4j():
    G = read(FOLDER / "neo4j.graphml")
    assert G.nodes["n0"] == {
        "labels": ":Person",
        "TYPE": ":Person",
        "id": 5,
        "alias": ["Zoë", "a,b"],
    }
    assert G["n0"]["n1"] == {"label": "KNOWS", "id": "five", "graphml:id": "e0", "years": [1, 2]}


def test_netlogo():
    with pytest.warns(UserWarning, match="'WEALTH' that are no double are kept as text"):
        G = read(FOLDER / "netlogo.graphml")
    assert G.nodes["turtle 0"] == {"WHO": "0", "WEALTH": 3, "MOOD": "calm"}
    assert G.nodes["turtle 1"]["WEALTH"] == "nobody"
    assert G["turtle 1"]["turtle 0"] == {"WEALTH": True}


def test_cytoscape():
    G = read(FOLDER / "cytoscape.graphml")
    assert (G.graph, G.nodes["61"]) == ({"id": "My network"}, {"score": 7, "selected": False})
    assert G["61"]["62"] == {"score": 0.5, "interaction": "pp"}


def test_yed():
    G = read(FOLDER / "yed.graphml")
    inner = dict(G.nodes["n0::n0"])
    assert 'color="#FFCC00"' in inner.pop("nodegraphics")
    assert inner == {"parent": "n0", "label": "In", "x": 1, "y": 2, "shape_type": "ellipse"}
    assert (G.nodes["n0"]["label"], G.nodes["n1"]) == ("Group", {"description": "a <b>"})
    assert G["n0::n0"]["n1"]["label"] == "to"


def test_osmnx_and_networkx_multigraphs_are_read_as_networkx_reads_them(tmp_path):
    G, path = nx.MultiDiGraph(crs="epsg:4326"), tmp_path / "streets.graphml.bz2"
    G.add_nodes_from([(7, {"y": "52.5", "x": "13.4"}), (8, {"y": "52.6", "x": "13.5"})])
    G.add_edges_from([(7, 8, {"osmid": "[1, 2]"}), (7, 8, {"osmid": "3"}), (8, 7), (8, 8, "k", {})])
    nx.write_graphml(G, path)
    assert content(read(path)) == content(nx.relabel_nodes(G, str))


@pytest.mark.parametrize(
    "ids", [("", ""), ('id="0"', 'id="0"'), ("", 'id="0"'), ('id="7"', 'id="07"')]
)
def test_parallel_edges_are_never_merged(ids):
    edges = "".join(
        f'<edge {id_} source="{u}" target="{v}"><data key="key">k</data>'
        f'<data key="n">{u}</data></edge>'
        for id_, (u, v) in zip(ids, ["ab", "ba"], strict=True)
    )
    G = parse(edges)
    assert [(data["key"], data["n"]) for data in G["a"]["b"].values()] == [("k", "a"), ("k", "b")]


@pytest.mark.parametrize(
    ("default", "word", "directed"),
    [("undirected", "1", True), ("directed", "0", False), ("undirected", " True ", True)],
)
def test_an_edge_overrides_the_default_direction(default, word, directed):
    G = parse(f'<edge source="a" target="b" directed="{word}"/>', default=default)
    assert (G.is_directed(), list(G.edges(data=True))) == (directed, [("a", "b", {})])


def test_a_nested_graph_has_its_own_default_direction():
    inner = (
        '<node id="g"><graph edgedefault="directed"><edge source="a" target="b"/></graph></node>'
    )
    assert list(parse(inner).in_edges) == [("a", "b")]
    with pytest.warns(UserWarning, match="mixes"):
        G = parse(inner + '<edge source="b" target="a"/><edge source="g" target="g"/>')
    assert sorted(G.edges()) == [("a", "b"), ("a", "b"), ("b", "a"), ("g", "g")]


def test_defaults_are_values_like_any_other():
    keys = "".join(
        f'<key id="{kind}" for="node" attr.type="{kind}"><default> 1 </default></key>'
        for kind in ("string", "int", "boolean", "vector_int")
    )
    G = parse('<node id="a"/><edge source="a" target="b"/>', keys)
    assert (
        G.nodes["a"]
        == G.nodes["b"]
        == {"string": " 1 ", "int": 1, "boolean": True, "vector_int": [1]}
    )
    assert G.nodes["a"]["vector_int"] is not G.nodes["b"]["vector_int"]
    assert G["a"]["b"] == G.graph == {}


def test_keys_and_nodes_may_come_late_or_never():
    text = (
        '<graphml><data key="by">me</data><graph><edge source="b" target="c"/><node id="a"/>'
        '<node id="b"><desc>Bee</desc><data key="k">1</data><data key="name">2</data></node>'
        '</graph><key id="k" attr.name="late" attr.type="int"/></graphml>'
    )
    G = read(io.StringIO(text))
    assert (list(G), G.graph) == (["a", "b", "c"], {"by": "me"})
    assert G.nodes["b"] == {"desc": "Bee", "late": 1, "name": "2"}


@pytest.mark.parametrize("kind", ["string", "int"])
def test_xml_in_a_value_is_kept_as_text(kind):
    xml = 'a &amp; <b c="d">e<node id="z" /></b> f'
    G = parse(
        f'<node id="a"><data key="k">{xml}</data></node>', f'<key id="k" attr.type="{kind}"/>'
    )
    assert dict(G.nodes(data="k")) == {"a": xml}


@pytest.mark.parametrize(
    ("inside", "words"),
    [
        ('<port name="north"><data key="k">1</data></port>', "<port> elements are dropped"),
        ('<locator href="other.graphml"/>', "<locator> elements are dropped"),
        ('<graph><data key="k">1</data></graph>', "data of nested graphs is dropped"),
        ('<data key="k">1</data><data key="k">2</data>', "'k' is given twice"),
        ('<data key="k">1</data><data key="twin">2</data>', "'k' is given twice"),
        ("".join(f"<x{n}/>" for n in range(25)), "and 15 more"),
    ],
)
def test_what_is_dropped_is_named(inside, words):
    with pytest.warns(UserWarning, match=words):
        G = parse(f'<node id="a">{inside}</node>', '<key id="twin" attr.name="k"/>')
    assert G.nodes["a"] == ({"k": "2"} if "twice" in words else {})

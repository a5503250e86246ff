import bz2
import gc
import gzip
import io
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest

import manifoldgraphs as mg

NAMESPACE = 'xmlns="http://graphml.graphdrawing.org/xmlns"'
PAIR = '<node id="a"/><node id="b"/>'
WEIGHT = '<key id="w" for="edge" attr.name="weight" attr.type="double"/>'


def document(body, keys="", root=NAMESPACE):
    return f'<graphml {root}>\n{keys}<graph edgedefault="undirected">\n{body}</graph></graphml>'


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.graphml", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return mg.read_graphml(tmp_path / name, **options)

    return read


@pytest.fixture
def ours(tmp_path):
    G = mg.manifold_fitted_graph(np.arange(8.0).reshape(4, 2) ** 2, 2, 2)
    G.graph["note"] = "café\nbar"
    mg.write_graphml(G, tmp_path / "ours.graphml")
    return (tmp_path / "ours.graphml").read_text("utf-8")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("utf-8", "utf-16").encode("utf-16"),
        lambda text: text.replace("utf-8", "iso-8859-1").encode("latin-1"),
    ],
)
def test_other_encodings_and_line_ends(read, ours, save):
    G = read(save(ours))
    assert (list(G), G.graph["note"]) == ([0, 1, 2, 3], "café\nbar")


def test_files_from_networkx_and_igraph(tmp_path):
    G, path = nx.Graph([("a", "b", {"weight": 0.5})], title="t"), tmp_path / "other.graphml"
    nx.write_graphml(G, path)
    assert nx.utils.graphs_equal(mg.read_graphml(path), G)
    pytest.importorskip("igraph").Graph.from_networkx(G).write_graphml(str(path))
    assert list(mg.read_graphml(path).edges(data="weight")) == [("n0", "n1", 0.5)]


def test_a_file_in_gephis_style_keeps_its_positions(read):
    keys = "".join(
        f'<key attr.name="{name}" attr.type="{kind}" for="node" id="{name}"/>'
        for name, kind in [("label", "string"), ("x", "float"), ("y", "float"), ("r", "int")]
    )
    node = '<node id="1"><data key="label">A</data><data key="x">-3.5</data><data key="y">2</data>'
    G = read(document(f'{node}<data key="r">153</data></node>', keys))
    assert G.nodes["1"] == {"label": "A", "x": -3.5, "y": 2, "r": 153}
    assert mg.layout(G)["1"].tolist() == [-3.5, 2]


def test_defaults_blanks_padding_and_a_missing_namespace(read):
    keys = WEIGHT.replace("/>", "><default>3</default></key>")
    keys += '<key id="ok" for="all" attr.type="boolean"/>'
    edge = '<edge source="a" target="b"><data key="w"/><data key="ok">\n true </data></edge>'
    assert read(document(PAIR + edge, keys, root=""))["a"]["b"] == {"weight": 3, "ok": True}


def test_a_second_graph_is_not_dropped_in_silence(read):
    with pytest.warns(UserWarning, match="2 graphs"):
        assert list(read(document(PAIR + "</graph><graph>"))) == ["a", "b"]


LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
BAD_WEIGHT = '<edge source="a" target="b"><data key="w">0,5</data></edge>'


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "truncated, damaged or not GraphML"),
        ("<html/>", "no GraphML graph"),
        (document(PAIR + PAIR), "'a' occurs twice"),
        (document("<node/>"), "no id"),
        (document('<edge source="a"/>'), "lacks its source or its target"),
        (document("<hyperedge/>"), "hyperedges"),
        (document("<data/>"), "has no key"),
        (document('<edge source="a" target="b" directed="up"/>'), "directed='up'"),
        (document(PAIR).replace("undirected", "both"), "edgedefault is 'both'"),
        (document(PAIR) + "<graphml/>", "junk after"),
        (document('<data key="k">' + "<a>" * 100 + "</a>" * 100 + "</data>"), "than 64 levels"),
        (document(PAIR + BAD_WEIGHT, WEIGHT), "'0,5'"),
        (document(PAIR + BAD_WEIGHT, WEIGHT.replace("double", "boolean")), "boolean key 'w'"),
        (document("<a>" * 100 + "</a>" * 100), "more than 64 levels"),
        (f'<!DOCTYPE g [<!ENTITY e0 "ha">{LAUGHS}]>' + document("&e10;"), "amplification"),
    ],
)
def test_bad_documents_are_refused_by_cause(read, content, words):
    with pytest.raises(ValueError, match=f"Cannot read .*file.graphml: .*{words}"):
        read(content)


def test_another_file_is_never_pulled_in(read, tmp_path):
    (tmp_path / "other.txt").write_text(PAIR)
    entity = f'<!DOCTYPE g [<!ENTITY e SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>'
    with pytest.raises(ValueError, match="entity"):
        read(entity + document("&e;"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"d4">1<', '"d4">2<', "format version is 2.*upgrade"),
        ('{"directions":', '{"os.system":', "'os.system' is no known kind"),
        ('"dtype":"&lt;f8"', '"dtype":"O"', "type object cannot be read"),
        ('"n_rows":4', '"n_rows":4000000000000000', "would need about"),
        ('"candidates"', '"others"', "malformed"),
        ('"cosine":false', '"cosine":' + "[" * 40 + "]" * 40, "more than 32 levels"),
        pytest.param('"cosine":false', '"cosine":' + "[" * 10**5, "nested too deeply", id="deep"),
        ("</graphml>", "", "truncated"),
    ],
)
def test_a_damaged_file_of_ours_is_refused_by_cause(read, ours, old, new, words):
    with pytest.raises(ValueError, match=words):
        read(ours.replace(old, new))


def test_the_size_limit_counts_decompressed_bytes(read):
    text = document(PAIR + " " * 100_000).encode()
    for content, name in (text, "a"), (gzip.compress(text), "a.gz"), (bz2.compress(text), "a.bz2"):
        assert len(read(content, name, max_bytes=len(text))) == 2
        with pytest.raises(ValueError, match="larger than max_bytes"):
            read(content, name, max_bytes=len(text) - 1)
    with pytest.raises(ValueError, match="truncated"):
        read(gzip.compress(text)[:-20], "cut.graphml.gz")
    with pytest.raises(ValueError, match="damaged"):
        read(text, "plain.graphml.bz2")
    assert len(mg.read_graphml(io.BytesIO(text), max_bytes=len(text))) == 2
    with pytest.raises(ValueError, match=f"{len(text):,} bytes, it is larger than max_bytes"):
        mg.read_graphml(io.BytesIO(text), max_bytes=len(text) - 1)


def test_running_out_of_memory_names_the_size_and_the_limit(read, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(nx.Graph, "add_edges_from", fail)
    with pytest.raises(ValueError, match=f"{len(document(PAIR))} bytes.*max_bytes") as caught:
        read(document(PAIR))
    assert isinstance(caught.value, MemoryError)
    assert caught.value.__context__ is None


def test_a_fault_of_the_disk_is_not_blamed_on_the_file(tmp_path):
    class Failing:
        def read(self, size):
            raise OSError(5, "Input/output error")

    with pytest.raises(OSError, match="Input/output"):
        mg.read_graphml(Failing())
    with pytest.raises(FileNotFoundError):
        mg.read_graphml(tmp_path / "absent.graphml")


def test_reading_takes_less_than_8_times_the_size():
    stream = io.BytesIO()
    nx.write_graphml(nx.gnm_random_graph(1000, 10_000, seed=0), stream)
    stream.seek(0)
    tracemalloc.start()
    try:
        mg.read_graphml(stream)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * stream.tell()


def test_threads_agree_and_leave_the_process_as_it_was(ours):
    def copy(_):
        mg.write_graphml(mg.read_graphml(io.StringIO(ours)), stream := io.BytesIO())
        return stream.getvalue().decode(), gc.isenabled()

    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(copy, range(40))) == {(copy(0)[0], True)}
    assert warnings.filters == filters

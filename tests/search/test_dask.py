import os

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from benchmarks.protocol import draw_labels

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


@pytest.fixture(scope="module")
def data():
    X, y = make_blobs(3000, 20, centers=4, cluster_std=4, random_state=0)
    X[2990:], y[2990:] = X[0], y[0]
    return X, y


@pytest.mark.parametrize("neighbors", ["exact", "approximate"])
@pytest.mark.parametrize(
    "affinity", [mg.KNNAffinity, mg.ManifoldFittedAffinity, mg.AdaptiveAffinity]
)
def test_the_cluster_builds_the_local_graph(client, data, affinity, neighbors):
    X = data[0]
    local = affinity(neighbors=neighbors).fit(X)
    remote = affinity(neighbors=neighbors).fit(da.from_array(X, chunks=(700, 15)))
    assert abs(local.adjacency_ - remote.adjacency_).max() < 1e-5
    assert abs(local.extend(X[:20] + 0.1) - remote.extend(X[:20] + 0.1)).max() < 1e-5


def test_the_cluster_builds_the_local_graph_of_wide_rows(client, data):
    X = data[0] @ np.random.default_rng(0).normal(size=(20, 300))
    local, remote = (
        mg.KNNAffinity(neighbors="approximate").fit(rows).adjacency_
        for rows in (X, da.from_array(X, chunks=(700, -1)))
    )
    assert abs(local - remote).max() < 1e-5


def test_the_classifier_never_loads_a_chunk_in_the_client(client, data):
    X, y = data
    given, home = draw_labels(y, 3, 0), os.getpid()

    def guard(chunk):
        assert os.getpid() != home
        return chunk

    lazy = da.from_array(X, chunks=(700, -1)).map_blocks(guard, meta=X[:0])
    local, remote = (mg.GraphClassifier().fit(rows, given) for rows in (X, lazy))
    np.testing.assert_array_equal(remote.transduction_, local.transduction_)
    np.testing.assert_array_equal(remote.predict(lazy[:900]), local.transduction_[:900])
    G = remote.to_graph()
    u, v, distance = max(G.edges(data="distance"), key=lambda edge: edge[2])
    assert distance == pytest.approx(np.linalg.norm(X[u] - X[v]))
    assert "x" not in G.nodes[0]


def test_bad_dask_input_names_its_cause(client, data):
    X = data[0].copy()
    X[2000, 3] = np.nan
    lazy = da.from_array(X, chunks=(700, -1))
    with pytest.raises(ValueError, match="NaN"):
        mg.KNNAffinity().fit(lazy)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        mg.KNNAffinity().fit(lazy[lazy[:, 0] > 0])
    with pytest.raises(TypeError, match="in memory"):
        mg.hellinger_graph(lazy)


def test_a_source_that_changed_after_the_fit_is_refused(client, data, tmp_path):
    X, path = data[0], tmp_path / "rows.npy"
    np.save(path, X)
    lazy = da.from_delayed(pytest.importorskip("dask").delayed(np.load)(path), X.shape, X.dtype)
    affinity = mg.KNNAffinity().fit(lazy)
    np.save(path, X[::-1])
    with pytest.raises(ValueError, match="source must not change"):
        affinity.extend(X[:5])
    model = mg.GraphClassifier(mg.KNNAffinity()).fit(lazy, {0: "a", 1: "b"})
    np.save(path, X)
    with pytest.raises(ValueError, match="source must not change"):
        model.to_graph()


def test_a_lost_worker_changes_nothing(client, data, tmp_path):
    lazy = da.from_array(data[0], chunks=(500, -1))
    affinity = mg.ManifoldFittedAffinity(neighbors="approximate")
    expected = affinity.fit(lazy).adjacency_
    loads, ended = tmp_path / "loads", tmp_path / "ended"

    def end_a_worker_once(chunk):
        with loads.open("ab") as file:
            file.write(b".")
        if loads.stat().st_size > 20 and not ended.exists():
            ended.touch()
            os._exit(1)
        return chunk

    found = affinity.fit(lazy.map_blocks(end_a_worker_once, meta=data[0][:0])).adjacency_
    assert ended.exists()
    assert (found != expected).nnz == 0

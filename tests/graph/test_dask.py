import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

import manifoldgraphs as mg
from benchmarks.protocol import draw_labels, error
from tests.storage.other_code import pickled_by_other_code

pytestmark = pytest.mark.slow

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


def test_a_named_method_never_loads_a_chunk_in_the_client(client, data, sampling):
    X, y = data
    given, home = draw_labels(y, 3, 0), os.getpid()

    def guard(chunk):
        assert os.getpid() != home
        return chunk

    lazy = da.from_array(X, chunks=(700, -1)).map_blocks(guard, meta=X[:0])
    local, remote = (mg.GraphClassifier(method="poisson").fit(rows, given) for rows in (X, lazy))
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


def test_a_source_that_changed_after_the_fit_is_refused(client, data, sampling, tmp_path):
    X, path = data[0], tmp_path / "rows.npy"
    np.save(path, X)
    lazy = da.from_delayed(pytest.importorskip("dask").delayed(np.load)(path), X.shape, X.dtype)
    affinity = mg.KNNAffinity().fit(lazy)
    np.save(path, X[::-1])
    with pytest.raises(ValueError, match="source must not change"):
        affinity.extend(X[:5])
    model = mg.GraphClassifier(mg.KNNAffinity(), method="gfhf").fit(lazy, {0: "a", 1: "b"})
    np.save(path, X)
    with pytest.raises(ValueError, match="source must not change"):
        model.to_graph()


def ending_a_worker(lazy, folder):
    """The same rows, but the worker that loads a chunk for the 21st time dies."""
    loads, ended = folder / "loads", folder / "ended"

    def end_a_worker_once(chunk):
        with loads.open("ab") as file:
            file.write(b".")
        if loads.stat().st_size > 20 and not ended.exists():
            ended.touch()
            os._exit(1)
        return chunk

    return lazy.map_blocks(end_a_worker_once, meta=np.empty((0, 0)))


def test_a_lost_worker_changes_nothing(client, data, tmp_path):
    lazy = da.from_array(data[0], chunks=(500, -1))
    affinity = mg.ManifoldFittedAffinity(neighbors="approximate")
    expected = affinity.fit(lazy).adjacency_
    found = affinity.fit(ending_a_worker(lazy, tmp_path)).adjacency_
    assert (tmp_path / "ended").exists()
    assert (found != expected).nnz == 0


def chunked(X):
    return da.from_array(X, chunks=((700, 0, 1, 1299, 1000), -1))


def test_workers_give_the_answers_of_rows_in_memory(client, data, sampling):
    X, y = data
    given = draw_labels(y, 3, 0)
    home = os.getpid()

    def guard(chunk):
        assert os.getpid() != home
        return chunk

    remote = mg.GraphClassifier().fit(chunked(X).map_blocks(guard, meta=X[:0]), given)
    local = mg.GraphClassifier().fit(X, given)
    assert remote.choices_["sample_rows"] == local.choices_["sample_rows"] <= 612
    np.testing.assert_array_equal(remote.transduction_, local.transduction_)
    np.testing.assert_allclose(remote.label_distributions_, local.label_distributions_, atol=1e-5)
    np.testing.assert_allclose(remote.novelty_, local.novelty_, atol=1e-5)
    assert error(remote.transduction_, y, given) < 1


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("task", ["classes", "tags", "target"])
def test_every_task_learns_from_a_dask_array_as_from_memory(data, task, is_large, request):
    if is_large:
        request.getfixturevalue("sampling")
    X, classes = data
    targets = {"classes": classes, "tags": X[:, :2] > 0, "target": X[:, 0]}
    y = targets[task].astype(float)
    y[60:] = np.nan
    estimator = mg.GraphRegressor if task == "target" else mg.GraphClassifier
    remote = estimator().fit(chunked(X), y)
    local = estimator().fit(X, y)
    assert ("sample_rows" in remote.choices_) == is_large
    assert remote.choices_["weights"]["kernel"] > 0
    np.testing.assert_allclose(remote.transduction_, local.transduction_, atol=1e-4)


@pytest.mark.parametrize("case", ["guesses", "knn", "given neighbours", "wide", "many labels"])
def test_neither_the_options_nor_the_chunks_part_dask_from_memory(data, sampling, case):
    X, y = data
    given = draw_labels(y, 3, 0)
    graph = None
    guesses = None
    if case == "guesses":
        guesses = np.where(np.arange(3000) % 4, y, 0)
    if case == "knn":
        graph = mg.KNNAffinity()
    if case == "given neighbours":
        graph = mg.KNNAffinity(10, neighbors=kneighbors_graph(X, 10, mode="distance"))
    if case == "wide":
        X = np.pad(X, ((0, 0), (0, 64)))
    if case == "many labels":
        given[:1000] = y[:1000]
    remote = mg.GraphClassifier(graph).fit(da.from_array(X, (140, -1)), given, guesses=guesses)
    local = mg.GraphClassifier(graph).fit(X, given, guesses=guesses)
    assert remote.choices_.get("sample_rows") == local.choices_.get("sample_rows")
    assert remote.choices_["weights"]["kernel"] > 0
    np.testing.assert_allclose(remote.label_distributions_, local.label_distributions_, atol=1e-3)


def test_workers_that_run_other_code_give_the_same_answers(data, sampling):
    import cloudpickle
    import dask

    class OtherWorkers(ThreadPoolExecutor):
        def submit(self, *task):
            return super().submit(*pickle.loads(pickled_by_other_code(task, cloudpickle.dumps)))

    X = data[0][:1200]
    targets = dict(enumerate(X[:60, 0]))
    with OtherWorkers(1) as workers, dask.config.set(scheduler=workers):
        remote = mg.GraphRegressor().fit(da.from_array(X, chunks=(600, -1)), targets).transduction_
    np.testing.assert_allclose(remote, mg.GraphRegressor().fit(X, targets).transduction_, atol=1e-4)


def test_labels_in_any_form_and_refit_give_one_answer(data, sampling):
    X, given = chunked(data[0]), draw_labels(data[1], 3, 0)
    model = mg.GraphClassifier(random_state=np.random.RandomState(1)).fit(X, given)
    expected = model.label_distributions_
    mapping = {row: given[row] for row in np.flatnonzero(given >= 0)}
    assert model.refit(
        {row: code % 2 for row, code in mapping.items()}
    ).label_distributions_.shape == (3000, 2)
    for y in mapping, da.from_array(given, 900):
        np.testing.assert_array_equal(model.refit(y).label_distributions_, expected)
    for key in -1, 3000, 0.5, "0":
        with pytest.raises(ValueError, match="not a node or row"):
            model.refit({key: "a", 1: "b"})


def test_every_label_reaches_the_sample(data, sampling):
    given = np.where(np.arange(3000) < 700, data[1], -1)
    given[1234] = 4
    model = mg.GraphClassifier().fit(chunked(data[0]), given)
    assert 700 < model.choices_["sample_rows"] < 3000
    np.testing.assert_array_equal(model.transduction_[given >= 0], given[given >= 0])


def test_rows_far_from_all_labels_are_flagged_and_counted(data, sampling):
    X, given = data[0].copy(), draw_labels(data[1][:2000], 3, 0)
    X[2000:] += 1000
    with pytest.warns(UserWarning, match="^1000 of 3000 rows are unreached"):
        model = mg.GraphClassifier().fit(chunked(X), np.r_[given, [-1] * 1000])
    np.testing.assert_array_equal(model.reached_, np.arange(3000) < 2000)


def test_a_sampled_model_builds_its_graph_on_demand_and_pickles(data, sampling):
    X, given = data[0], draw_labels(data[1], 3, 0)
    model = mg.GraphClassifier().fit(X[:100], data[1][:100]).fit(chunked(X), given)
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.label_distributions_, model.label_distributions_)
    assert abs(loaded.affinity_.adjacency_ - mg.AdaptiveAffinity().fit(X).adjacency_).max() < 1e-5
    assert model.affinity_.adjacency_.shape == (3000, 3000)
    why = mg.explain(loaded, 5)
    assert why.label == model.transduction_[5]
    assert why.class_shares[why.label] == pytest.approx(model.label_distributions_[5].max())
    named = mg.GraphClassifier(method="gfhf").fit(X, given).label_distributions_
    loaded.set_params(method="gfhf").refit(given)
    np.testing.assert_allclose(loaded.label_distributions_, named, atol=1e-4)


@pytest.mark.parametrize("form", [chunked, np.asarray])
def test_workers_write_the_results(client, data, sampling, tmp_path, form):
    pd, zarr = pytest.importorskip("pandas"), pytest.importorskip("zarr")
    given = draw_labels(data[1], 3, 0)
    names = {row: "abcd"[given[row]] for row in np.flatnonzero(given >= 0)}
    model = mg.GraphClassifier().fit(form(data[0]), names)
    frame, probabilities = model.to_dask()
    frame.to_parquet(tmp_path / "frame")
    probabilities.rechunk(1000).to_zarr(tmp_path / "probabilities")
    written = pd.read_parquet(tmp_path / "frame")
    pd.testing.assert_frame_equal(
        written, model.to_frame().rename_axis("row"), check_dtype=False, check_index_type=False
    )
    np.testing.assert_array_equal(zarr.load(tmp_path / "probabilities"), model.label_distributions_)


def test_a_sampled_fit_refuses_bad_rows_and_a_changed_source(data, sampling, tmp_path):
    X, given, path = data[0].copy(), draw_labels(data[1], 3, 0), tmp_path / "rows.npy"
    np.save(path, X)
    lazy = da.from_delayed(pytest.importorskip("dask").delayed(np.load)(path), X.shape, X.dtype)
    model = mg.GraphClassifier().fit(lazy, given)
    np.save(path, X[::-1])
    with pytest.raises(ValueError, match="source must not change"):
        model.label_distributions_  # noqa: B018
    X[1500] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(chunked(X), given)


def test_a_worker_lost_in_a_sampled_fit_changes_nothing(client, data, sampling, tmp_path):
    lazy, given = da.from_array(data[0], chunks=(250, -1)), draw_labels(data[1], 3, 0)
    expected = mg.GraphClassifier().fit(lazy, given)
    # Drawing the anchors takes the first 12 loads, so the worker dies while rows are linked.
    found = mg.GraphClassifier().fit(ending_a_worker(lazy, tmp_path), given)
    assert (tmp_path / "ended").exists()
    np.testing.assert_array_equal(found.transduction_, expected.transduction_)
    np.testing.assert_array_equal(found.label_distributions_, expected.label_distributions_)


def test_workers_do_not_keep_all_rows_results_until_the_end(client, data, sampling):
    X, y = data
    client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.transition_log.clear())
    mg.GraphClassifier().fit(da.from_array(X, (len(X) // 40, -1)), draw_labels(y, 5, 0))
    log = client.run_on_scheduler(
        lambda dask_scheduler: [step[:3] for step in dask_scheduler.transition_log]
    )
    changes = [
        (after == "memory") - (before == "memory")
        for key, before, after in log
        if str(key).startswith("labelling")
    ]
    assert changes.count(1) >= 40 and np.cumsum(changes).max() < 30

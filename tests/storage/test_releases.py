"""What a release stored keeps opening: its results exactly, and its predictions nearly."""

import gzip
import json
import lzma
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldgraphs as mg
from manifoldgraphs._cli.command import main
from tests.storage import store
from tests.storage.other_code import pickled_by_other_code

RELEASES = Path(__file__).parents[3] / "shared" / "releases"
HERE = Path(__file__).parent
SAMPLES = {
    f"{path.stem}-{name}": sample
    for path in sorted(HERE.glob("models-*.xz"))
    for name, sample in pickle.loads(lzma.decompress(path.read_bytes())).items()
}


def folder_of(release):
    if not (RELEASES / release).exists():
        pytest.skip("the samples of earlier releases are not beside this checkout")
    return RELEASES / release


@pytest.fixture(params=["cd13907", "867fcb7", "5f93a58"])
def release(request):
    return folder_of(request.param)


def load(release, name="objects"):
    return pickle.loads(gzip.decompress((release / f"{name}.pickle.gz").read_bytes()))


def reopened(stored):
    """As it opened; saved again before and after it was used; and saved again by other code."""
    untouched = pickle.dumps(stored)
    yield stored
    yield pickle.loads(untouched)
    yield pickle.loads(pickle.dumps(stored))
    yield pickle.loads(pickled_by_other_code(stored))


def assert_nearly_as_before(found, before, true_numbers=None, true_classes=None):
    """95% of classes stay, and numbers move by a tenth of their spread, unless they improve."""
    found, before = np.asarray(found), np.asarray(before)
    assert found.shape == before.shape
    if before.dtype.kind != "f":
        if true_classes is None or (found == true_classes).sum() <= (before == true_classes).sum():
            assert (found == before).mean() >= 0.95
    elif (
        true_numbers is None or abs(found - true_numbers).sum() >= abs(before - true_numbers).sum()
    ):
        assert abs(found - before).mean() < 0.1 * before.std()


def test_stored_models_predict_as_they_did_and_answer_questions(release):
    objects = load(release)
    new = pd.DataFrame(objects["new"], columns=objects["columns"])
    for name, first in objects["models"].items():
        for model in reopened(first):
            assert_nearly_as_before(
                model.predict(new).tolist(), objects["predictions"][name], new["a"]
            )
        if name != "kmeans":
            why = mg.explain(model, "r100")
            assert why.label == first.transduction_[100] == model.to_frame()["prediction"]["r100"]
            assert sum(why.sources.values()) == pytest.approx(1)
            assert len(model.to_graph()) == len(model.reached_)
            labels = dict(zip(model.to_frame().index[:30], model.transduction_[:30], strict=True))
            assert model.refit(labels).to_frame()["labeled"].sum() == 30


def test_a_stored_model_gives_the_graph_that_it_gave(release):
    objects = load(release)
    for model in reopened(objects["models"]["classifier"]):
        found, before = model.to_graph(), objects["graphs"]["adaptive"]
        assert list(found.edges(data="weight")) == list(before.edges(data="weight"))
        for node, attributes in before.nodes(data=True):
            for name, value in attributes.items():
                assert_array_equal(found.nodes[node][name], value)


def test_a_stored_affinity_keeps_its_annotations(release):
    objects = load(release)
    before = objects["graphs"]["manifold_fitted"].nodes(data="directions")
    for model in reopened(objects["models"]["fitted_lgc"]):
        assert list(model.to_graph().nodes(data="directions")) == list(before)


@pytest.mark.parametrize("form", ["pickle", "graphml"])
def test_stored_graphs_are_whole(release, form):
    expected, graphs = np.load(release / "expected.npz"), load(release)["graphs"]
    if form == "graphml":
        graphs = {name: mg.read_graphml(release / f"{name}.graphml.gz") for name in graphs}
    nodes = [f"r{i}" for i in range(180)]
    for name, G in graphs.items():
        assert_allclose(mg.adjacency(G, nodes).toarray(), expected[name])
        assert_allclose([G.nodes[node]["x"] for node in nodes], expected["X"])
    assert_allclose(graphs["manifold_fitted"].nodes["r7"]["directions"], expected["directions"])
    assert_allclose(graphs["hellinger"].nodes["r7"]["covariance"], expected["covariance"])


@pytest.mark.parametrize("name", ["867fcb7", "5f93a58"])
def test_the_samples_of_tables_and_tags_predict_as_they_did(name):
    folder = folder_of(name)
    table = pd.read_csv(folder / "table.csv", index_col="name")[360:]
    expected = json.loads((folder / "expected.json").read_text())["predictions"]
    for kind, first in load(folder, "models").items():
        for model in reopened(first):
            found = model.predict(table[model.feature_names_in_])
            assert_nearly_as_before(found.tolist(), expected[kind], table["a"])


def test_the_samples_of_crossings_and_guesses_predict_as_they_did():
    for first, transduction, new, predicted in load(folder_of("5f93a58"), "more_models").values():
        for model in reopened(first):
            assert model.to_frame()["prediction"].tolist() == transduction
            assert_nearly_as_before(model.predict(new).tolist(), predicted)


def test_the_texts_of_an_old_pickle_are_kept():
    folder = folder_of("5f93a58")
    note = pd.read_csv(folder / "table.csv")["note"][100]
    for model in reopened(load(folder, "more_models")["guesses"][0]):
        assert note in str(mg.explain(model, 100))


@pytest.mark.parametrize("name", [name for name in SAMPLES if "campaign" not in name])
def test_a_committed_model_answers_as_it_did(name):
    saved, (predicted, fitted) = SAMPLES[name]
    X, table, y = store.data()
    new = (table if name.endswith("table") else X)[110:]
    predicted, fitted = np.array(predicted), np.array(fitted)
    for model in reopened(pickle.loads(saved)):
        found, own = map(np.array, store.outputs(model, new))
        if name.endswith(("sampled", "coarsened")):  # A large model stored no probabilities.
            assert_nearly_as_before(own.argmax(axis=1), fitted.argmax(axis=1))
        else:
            assert_array_equal(own, fitted)
        if not hasattr(model, "classes_"):
            truth = X[110:, :2] if found.ndim == 2 else X[110:, 0]
            assert_nearly_as_before(found, predicted, truth)
        elif model.transduction_.ndim == 2:
            assert_nearly_as_before(found > 0.5, predicted > 0.5)
        else:
            assert_nearly_as_before(
                found.argmax(axis=1), predicted.argmax(axis=1), true_classes=y[110:]
            )
    if model.transduction_.ndim == 1:
        assert mg.explain(model, 100).label == model.transduction_[100]
        assert model.refit(model.transduction_).to_frame()["labeled"].all()


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0", "0.4.0"])
def test_a_committed_campaign_opens_whole(version, tmp_path):
    X, _, y = store.data()
    saved, accuracy = SAMPLES[f"models-{version}-campaign"]
    path = shutil.copy(HERE / f"campaign-{version}.db", tmp_path)

    def check(campaign):
        frame = campaign.to_frame()
        assert frame["labeled"].sum() == 72 and frame["skipped"].sum() <= 1
        assert (frame["prediction"] == y)[frame["labeled"]].all()
        assert list(campaign.accuracy()) == pytest.approx(accuracy)

    check(mg.Campaign(X, path=path))
    for campaign in reopened(pickle.loads(saved)):
        check(campaign)


@pytest.mark.parametrize("version", ["0.3.0", "0.4.0"])
def test_a_finished_campaign_keeps_its_labels_and_its_guarantee(version, tmp_path):
    path = shutil.copy(HERE / f"finished-{version}.db", tmp_path)
    campaign = mg.Campaign(store.data()[0], path=path)
    found = [str(campaign.guarantee()), campaign.result()["label"].tolist()]
    assert found == SAMPLES[f"models-{version}-finished_campaign"][1] and not campaign.ask(10)


@pytest.mark.parametrize("version", ["0.4.0"])
def test_a_committed_clusterer_and_its_graph_are_whole(version):
    saved, labels = pickle.loads(lzma.decompress((HERE / f"clusterer-{version}.xz").read_bytes()))
    G = mg.read_graphml(HERE / f"graph-{version}.graphml.gz")
    assert [manifold for _, manifold in G.nodes(data="manifold")] == labels
    assert all(node["tangent"].shape == (node["dimension"], 3) for node in G.nodes.values())
    for clusterer in reopened(pickle.loads(saved)):
        assert clusterer.labels_.tolist() == labels
        assert_nearly_as_before(clusterer.predict(store.data()[0][:60]), labels)


@pytest.mark.parametrize("version", ["0.4.0"])
def test_a_committed_job_of_the_command_keeps_its_options(version, tmp_path, capsys):
    for file in HERE.glob(f"job-{version}.csv*"):
        shutil.copy(file, tmp_path)
    assert (
        main(["export", str(tmp_path / f"job-{version}.csv"), "-o", str(tmp_path / "o.csv")]) == 0
    )
    assert "to learn from: a, b, note." in capsys.readouterr().err
    found = pd.read_csv(tmp_path / "o.csv")
    assert found.kind.notna().all() and (found.source == "given").sum() == 12


@pytest.mark.slow
def test_the_samples_of_the_next_release_can_be_stored_once(tmp_path):
    store.main(tmp_path)
    X, table, _ = store.data()
    samples = pickle.loads(lzma.decompress((tmp_path / f"models-{mg.__version__}.xz").read_bytes()))

    saved, accuracy = samples.pop("campaign")
    filed = mg.Campaign(X, path=tmp_path / f"campaign-{mg.__version__}.db")
    assert list(pickle.loads(saved).accuracy()) == list(filed.accuracy()) == accuracy
    _, (guarantee, labels) = samples.pop("finished_campaign")
    finished = mg.Campaign(X, path=tmp_path / f"finished-{mg.__version__}.db")
    assert finished.done and str(finished.guarantee()) == guarantee
    assert finished.result()["label"].tolist() == labels
    for name, (saved, (predicted, _)) in samples.items():
        new = (table if name == "table" else X)[110:]
        assert store.outputs(pickle.loads(saved), new)[0] == predicted

    with pytest.raises(FileExistsError, match="Raise the version"):
        store.main(tmp_path)

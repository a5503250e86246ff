"""The two promises: released calls keep working, and what a release stored keeps opening."""

import gzip
import inspect
import json
import lzma
import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifoldgraphs as mg
from manifoldgraphs._utils import stored
from tests.storage import store

RELEASES = Path(__file__).parents[3] / "shared" / "releases"
HERE = Path(__file__).parent
SIGNATURES = {
    (path.stem, name): arguments
    for path in sorted(HERE.glob("signatures-*.json"))
    for name, arguments in json.loads(path.read_text()).items()
}
SAMPLES = {
    f"{path.stem}-{name}": sample
    for path in sorted(HERE.glob("models-*.xz"))
    for name, sample in pickle.loads(lzma.decompress(path.read_bytes())).items()
}


@pytest.mark.parametrize("name", SIGNATURES, ids="-".join)
def test_released_arguments_keep_their_names_and_places(name):
    target = mg
    for part in name[1].split("."):
        target = getattr(target, part)
    signature, (by_position, by_keyword, needed) = inspect.signature(target), SIGNATURES[name]
    bound = signature.bind(*by_position.split(), **{key: key for key in by_keyword.split()})
    assert all(key == value for key, value in bound.arguments.items())
    signature.bind(**dict.fromkeys(needed.split()))


@pytest.mark.parametrize("name", [name for name in mg.__all__ if name.endswith("Affinity")])
def test_a_builder_shows_every_option_of_its_affinity(name):
    affinity = getattr(mg, name)
    builders = {key.replace("_", ""): key for key in mg.__all__}
    builder = getattr(mg, builders[name.lower().replace("affinity", "graph")])
    own = {key: (p.kind, p.default) for key, p in inspect.signature(builder).parameters.items()}
    del own["X"], own["annotate"]
    assert own == {
        k: (p.kind, p.default) for k, p in inspect.signature(affinity).parameters.items()
    }


@pytest.fixture(params=["cd13907", "867fcb7"])
def release(request):
    if not (RELEASES / request.param).exists():
        pytest.skip("the samples of earlier releases are not beside this checkout")
    return RELEASES / request.param


def load(release):
    return pickle.loads(gzip.decompress((release / "objects.pickle.gz").read_bytes()))


@pytest.mark.slow
@pytest.mark.parametrize("saved_again", [False, True])
def test_stored_models_predict_as_they_did_and_answer_questions(release, saved_again):
    objects = pickle.loads(pickle.dumps(load(release))) if saved_again else load(release)
    new = pd.DataFrame(objects["new"], columns=objects["columns"])
    for name, model in objects["models"].items():
        expected = pd.Series(objects["predictions"][name])
        pd.testing.assert_series_equal(pd.Series(model.predict(new).tolist()), expected, rtol=1e-9)
        if name != "kmeans":
            why = mg.explain(model, "r100")
            assert why.label == model.transduction_[100] == model.to_frame()["prediction"]["r100"]
            assert sum(why.sources.values()) == pytest.approx(1)
            assert len(model.to_graph()) == len(model.reached_)
            labels = dict(zip(model.to_frame().index[:30], model.transduction_[:30], strict=True))
            assert model.refit(labels).to_frame()["labeled"].sum() == 30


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


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SAMPLES if "campaign" not in name])
def test_a_committed_model_answers_as_it_did(name):
    (saved, expected), (X, table, _) = SAMPLES[name], store.data()
    new = (table if name.endswith("table") else X)[110:]
    for model in (first := pickle.loads(saved)), pickle.loads(pickle.dumps(first)):
        for found, wanted in zip(store.outputs(model, new), expected, strict=True):
            assert_allclose(found, wanted, atol=1e-5)
    if model.transduction_.ndim == 1:
        assert mg.explain(model, 100).label == model.transduction_[100]
        assert model.refit(model.transduction_).to_frame()["labeled"].all()


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_a_committed_campaign_opens_whole(version, tmp_path):
    (X, _, y), (saved, accuracy) = store.data(), SAMPLES[f"models-{version}-campaign"]
    path = shutil.copy(HERE / f"campaign-{version}.db", tmp_path)
    for campaign in mg.Campaign(X, path=path), pickle.loads(saved):
        frame = campaign.to_frame()
        assert frame["labeled"].sum() == 72 and frame["skipped"].sum() <= 1
        assert (frame["prediction"] == y)[frame["labeled"]].all()
        assert list(campaign.accuracy()) == pytest.approx(accuracy)


@pytest.mark.parametrize("version", ["0.3.0"])
def test_a_finished_campaign_keeps_its_labels_and_its_guarantee(version, tmp_path):
    path = shutil.copy(HERE / f"finished-{version}.db", tmp_path)
    campaign = mg.Campaign(store.data()[0], path=path)
    found = [str(campaign.guarantee()), campaign.result()["label"].tolist()]
    assert found == SAMPLES[f"models-{version}-finished_campaign"][1] and not campaign.ask(10)


def test_the_larger_samples_of_tables_and_tags_predict_as_they_did():
    if not (folder := RELEASES / "867fcb7").exists():
        pytest.skip("the samples of earlier releases are not beside this checkout")
    table = pd.read_csv(folder / "table.csv", index_col="name")[360:]
    expected = json.loads((folder / "expected.json").read_text())["predictions"]
    models = pickle.loads(gzip.decompress((folder / "models.pickle.gz").read_bytes()))
    for name, model in models.items():
        found = model.predict(table[model.feature_names_in_]).tolist()
        assert found == (pytest.approx(expected[name]) if "regressor" in name else expected[name])


def test_a_stored_class_may_be_renamed_moved_and_given_other_fields(monkeypatch):
    for table in "CLASSES", "RENAMED", "UPGRADES":
        monkeypatch.setattr(stored, table, getattr(stored, table).copy())

    def define(name, module):
        return type(name, (stored.Stored,), {"__module__": f"manifoldgraphs.{module}"})

    saved, version = pickle.dumps(stored.bare(define("Old", "here"), size=2)), stored.STATE_VERSION
    del stored.CLASSES["Old"]
    moved = define("Old", "there")
    assert type(pickle.loads(saved)) is moved

    del stored.CLASSES["Old"]
    monkeypatch.setattr(stored, "STATE_VERSION", version + 1)
    with pytest.raises(ValueError, match="no stored class 'Old'"):
        pickle.loads(saved)
    new, namesake = define("New", "there"), define("Old", "elsewhere")
    stored.renamed(version, Old=new)
    stored.upgrades(version, new)(lambda cls, state: {"area": state["size"] ** 2})
    for opened in pickle.loads(saved), pickle.loads(pickle.dumps(pickle.loads(saved))):
        assert type(opened) is new and vars(opened) == {"area": 4}
    assert type(pickle.loads(pickle.dumps(namesake()))) is namesake


def test_new_pickles_name_no_private_module(digits):
    X, y = digits[0][:200], dict(enumerate(digits[1][:40]))
    objects = [
        mg.GraphClassifier().fit(X, y),
        mg.GraphRegressor(mg.ManifoldFittedAffinity(neighbors="approximate")).fit(X, y),
        mg.LaplacianRLSClassifier().fit(X, y),
        mg.MultiManifoldClassifier(n_sets=2, geodesic=True, routing="nearest").fit(X, y),
        mg.SizeConstrainedSpectralClustering(2).fit(X),
        G := mg.hellinger_graph(X),
        *(mg.propagate(G, y), mg.summary(G), mg.explain(G, y, 99)),
    ]
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(objects)) if type(text) is str}
    assert {text for text in texts if text.startswith("manifoldgraphs")} == {"manifoldgraphs"}


def test_a_state_from_a_newer_release_is_refused(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(stored, "STATE_VERSION", stored.STATE_VERSION + 1)
        saved = pickle.dumps(mg.GraphClassifier())
    with pytest.raises(ValueError, match="newer release"):
        pickle.loads(saved)

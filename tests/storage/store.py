"""Save small samples with the release that is installed: ``python store.py``.

Run it once for each release, and commit what it writes. The data is generated.
"""

import inspect
import json
import lzma
import pickle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import manifoldgraphs as mg
from manifoldgraphs._campaign.server import Server
from manifoldgraphs._cli.command import main as command
from manifoldgraphs._learners.default import sample

HERE = Path(__file__).parent


def data():
    """Rows, a table of them with a category and a text, and their classes."""
    rng, y = np.random.RandomState(0), np.arange(140) % 3
    X = (rng.normal(size=(140, 3)) + 2.5 * np.eye(3)[y]).round(3)
    words = np.array([["lost", "card", "my"], ["late", "refund", "my"], ["reset", "code", "my"]])
    notes = [" ".join(rng.choice(words[code], 5)) for code in y]
    table = pd.DataFrame(X, columns=list("abc")).assign(
        city=rng.choice(list("pq"), 140), note=notes
    )
    return X, table, y


def outputs(model, new):
    """What a model says of new rows and of its own, as plain lists."""
    if not hasattr(model, "predict_proba"):
        return [model.predict(new).tolist(), model.transduction_.tolist()]
    return [model.predict_proba(new).tolist(), model.label_distributions_.tolist()]


def models(X, table, y):
    import dask.array as da

    labels, targets = dict(enumerate(y[:24].tolist())), dict(enumerate(X[:24, 0]))
    yield "default", mg.GraphClassifier().fit(X, labels)
    yield "regressor", mg.GraphRegressor().fit(X, targets)
    yield "multi_manifold", mg.MultiManifoldClassifier(n_sets=2).fit(X, labels)
    yield "subspace", mg.GraphClassifier(mg.SubspaceAffinity()).fit(X, labels)
    yield "laplacian_rls", mg.LaplacianRLSClassifier().fit(X, labels)
    yield "approximate", mg.GraphClassifier(mg.KNNAffinity(neighbors="approximate")).fit(X, labels)
    tags = np.column_stack([y == 0, X[:, 1] > 0, X[:, 2] > 0]).astype(float)
    tags[30:, :2] = tags[:90, 2] = np.nan
    yield "table", mg.GraphClassifier().fit(table, labels)
    yield "prior", mg.GraphClassifier(class_prior={0: 0.5, 1: 0.3, 2: 0.2}).fit(X, labels)
    yield "tags", mg.GraphClassifier().fit(X, tags)
    yield "named_tags", mg.GraphClassifier(method="lgc").fit(X, tags)
    yield "targets", mg.GraphRegressor().fit(X, np.where(tags[:, :2] >= 0, X[:, :2], np.nan))
    yield "one_class", mg.GraphClassifier().fit(X, {0: "only"})
    names = dict(enumerate(2.5 * np.eye(3)))
    yield "hints", mg.GraphClassifier(classes=names).fit(X, labels, guesses=X.argmax(axis=1))
    copies = np.tile(X, (4, 1)) + np.random.RandomState(0).normal(0, 1e-4, (4 * len(X), 3))
    yield "near_copies", mg.GraphClassifier().fit(copies, labels)
    shape, sets = mg.datasets.make_surface_helix(1000, random_state=0)
    yield "crossing", mg.GraphClassifier().fit(shape, dict(enumerate(sets[:20].tolist())))
    # The path for large data, with its limits lowered.
    with patch.multiple(sample, SAMPLE_ROWS=60, ANCHORS=60):
        yield "sampled", mg.GraphClassifier().fit(da.from_array(X, chunks=(60, 3)), labels)
        yield "in_memory_sampled", mg.GraphClassifier().fit(X, labels)


def signatures():
    """For each public function, class and method: positional, keyword and required arguments."""
    found = {name: getattr(mg, name) for name in mg.__all__ if name != "datasets"}
    for name, cls in list(found.items()):
        for key, method in inspect.getmembers(cls, inspect.isfunction):
            if inspect.isclass(cls) and key[0] != "_" and "manifoldgraphs" in method.__module__:
                found[f"{name}.{key}"] = method
    for name, target in found.items():
        every = inspect.signature(target).parameters.values()
        named = [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        kinds = (
            [p for p in named if p.kind != p.KEYWORD_ONLY],
            [p for p in named if p.kind == p.KEYWORD_ONLY],
            [p for p in named if p.default is p.empty],
        )
        yield name, [" ".join(p.name for p in kind) for kind in kinds]


def store_graph(folder, X):
    """A clusterer, and its Graph with the nodes' manifolds and tangents."""
    clusterer = mg.ManifoldClustering(3).fit(X)
    mg.write_graphml(clusterer.to_graph(), folder / f"graph-{mg.__version__}.graphml.gz")
    saved = pickle.dumps(clusterer), clusterer.labels_.tolist()
    (folder / f"clusterer-{mg.__version__}.xz").write_bytes(lzma.compress(pickle.dumps(saved)))


def store_job(folder, table, y):
    """A file, and the campaign and the options that the command keeps beside it."""
    file = folder / f"job-{mg.__version__}.csv"
    table.assign(kind=np.where(np.arange(len(y)) < 12, y.astype(str), "")).to_csv(file, index=False)
    with patch.object(Server, "wait", Server.stop):
        command(["label", str(file), "--label", "kind", "--columns", "a", "b", "note"])
    options = file.with_name(f"{file.name}.labels.db.json")
    options.write_text(json.dumps(json.loads(options.read_text()) | {"secret": None, "port": None}))


def main(folder=HERE):
    if any(folder.glob(f"*-{mg.__version__}.*")):
        raise FileExistsError(f"{mg.__version__} has its samples. Raise the version first.")
    X, table, y = data()
    store_graph(folder, X[:60])
    store_job(folder, table[:40], y[:40])
    stored = {}
    lines = ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in signatures())
    (folder / f"signatures-{mg.__version__}.json").write_text(f"{{\n{lines}\n}}\n")
    for path in None, folder / f"campaign-{mg.__version__}.db":
        campaign = mg.Campaign(X, dict(enumerate(y[:12].tolist())), path=path, random_state=0)
        campaign.skip([20])
        campaign.label({row: int(y[row]) for row in campaign.audit(60)})
        if path is None:
            stored["campaign"] = pickle.dumps(campaign), list(campaign.accuracy())
    path = folder / f"finished-{mg.__version__}.db"
    for n_rows in 100, len(X):  # Two batches.
        finished = mg.Campaign(X[:n_rows], target=0.8, path=path, random_state=0)
        while rows := finished.ask(10, by="first"):
            finished.label({row: int(y[row]) for row in rows}, by="first")
    result = [str(finished.guarantee()), finished.result()["label"].tolist()]
    stored["finished_campaign"] = None, result
    for name, model in models(X[:120], table[:120], y[:120]):
        stored[name] = pickle.dumps(model), outputs(model, (table if name == "table" else X)[110:])
    (folder / f"models-{mg.__version__}.xz").write_bytes(lzma.compress(pickle.dumps(stored)))


if __name__ == "__main__":
    main()

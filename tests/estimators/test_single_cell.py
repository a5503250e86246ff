import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs

import manifoldgraphs as mg

TYPES = ["T", "Unknown", "B", "NK", "absent"]
X, CODES = make_blobs(150, 6, centers=3, cluster_std=2, random_state=0)
TRUTH = np.array(["T", "B", "NK"], object)[CODES]
GIVEN = np.where(np.arange(150) < 15, TRUTH, "Unknown")
NOISE = np.random.default_rng(0).normal(size=(150, 8))
WEIGHTS = mg.KNNAffinity(40).fit(X).adjacency_


@pytest.fixture
def adata():
    cells = anndata.AnnData(sparse.csr_matrix(NOISE), obsm={"X_pca": X})
    cells.obs["type"] = pd.Categorical(GIVEN, TYPES, ordered=True)
    cells.uns["type_colors"] = ["red", "grey", "blue", "green", "black"]
    return cells


def confidence(adata, **options):
    found = mg.label_anndata(adata, "type", unlabeled="Unknown", copy=True, **options)
    return found.obs["type_confidence"]


def expected(rows, **options):
    model = mg.GraphClassifier(mg.AdaptiveAffinity(rescale=False, **options), unlabeled="Unknown")
    return model.fit(rows, GIVEN).to_frame()


def test_it_writes_the_classifiers_answer_as_scanpy_would(adata):
    adata.obs_names = ["same"] * 150
    assert mg.label_anndata(adata, "type", unlabeled="Unknown") is None
    assert adata.obs["type_prediction"].dtype == adata.obs["type"].dtype
    assert list(adata.uns["type_prediction_colors"]) == adata.uns["type_colors"]
    assert_array_equal(adata.obs["type"], GIVEN)
    assert_array_equal(adata.obs["type_prediction"], expected(X)["prediction"])
    for column in "confidence", "novelty":
        assert_allclose(adata.obs[f"type_{column}"], expected(X)[column])
    assert adata.uns["type_prediction"]["params"]["use_rep"] == "X_pca"


def test_it_follows_what_scanpy_left(adata):
    adata.obsm["X_scvi"], adata.obsp["connectivities"] = X[:, ::-1], WEIGHTS
    params = {"use_rep": "X_scvi", "n_pcs": 3, "metric": "cosine"}
    adata.uns["neighbors"] = {"params": params}
    assert_allclose(confidence(adata), expected(X[:, :2:-1], metric="cosine")["confidence"])
    assert_allclose(confidence(adata, use_rep="X"), expected(NOISE)["confidence"])

    def on_graph(**options):
        return mg.propagate(WEIGHTS, GIVEN, unlabeled="Unknown", **options).probabilities.max(1)

    assert_allclose(confidence(adata, neighbors_key="neighbors"), on_graph())
    both = confidence(adata, neighbors_key="neighbors", use_rep="X_pca")
    assert_allclose(both, on_graph(features=X))
    adata.uns["neighbors"] = {"params": params | {"bbknn": {}}}
    assert_allclose(confidence(adata), on_graph())
    del adata.uns["neighbors"], adata.obsm["X_pca"]
    assert_allclose(confidence(adata), on_graph())
    del adata.obsp["connectivities"]
    assert_allclose(confidence(adata), expected(NOISE)["confidence"])
    assert list(adata.obs) == ["type"]


@pytest.mark.parametrize("column", [TRUTH, CODES, CODES.astype(float), CODES == 1])
def test_missing_values_in_a_column_of_any_type(adata, column):
    adata.obs["known"] = pd.Series(column, adata.obs_names).where(GIVEN != "Unknown")
    mg.label_anndata(adata, "known", key_added="new")
    assert (adata.obs["new_prediction"].to_numpy() == column).mean() > 0.95


def test_a_type_without_labels_is_novel_and_may_be_unreached(adata):
    adata.obs["type"] = np.where(TRUTH == "NK", None, np.where(GIVEN == "Unknown", None, GIVEN))
    mg.label_anndata(adata, "type")
    novelty = adata.obs["type_novelty"]
    assert novelty[TRUTH == "NK"].median() > novelty[TRUTH != "NK"].quantile(0.95)
    adata.obsp["k_connectivities"] = WEIGHTS.multiply(CODES[:, None] == CODES).tocsr()
    with pytest.warns(UserWarning, match="50 of 150 cells get no type"):
        mg.label_anndata(adata, "type", neighbors_key="k")
    assert_array_equal(adata.obs["type_prediction"].isna(), TRUTH == "NK")


def test_a_missed_marker_is_noticed(adata):
    with pytest.warns(UserWarning, match="Every cell has a label"):
        mg.label_anndata(adata, "type")
    adata.obs["type"] = adata.obs["type"].where(np.arange(150) < 100)
    with pytest.warns(UserWarning, match="marks no cell"):
        mg.label_anndata(adata, "type", unlabeled="unknown")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "kind"}, "key must be one of 'type'"),
        ({"use_rep": "X_umap"}, "use_rep must be one of 'X', 'X_pca'"),
        ({"neighbors_key": "neighbors"}, "Run scanpy.pp.neighbors"),
        ({"method": "knn"}, "method must be"),
        ({"adata": X}, "must be an AnnData"),
    ],
)
def test_an_error_changes_nothing(adata, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mg.label_anndata(**{"adata": adata, "key": "type", "unlabeled": "Unknown"} | options)
    assert list(adata.obs) == ["type"] and list(adata.uns) == ["type_colors"]


def test_an_estimator_points_here(adata):
    with pytest.raises(TypeError, match="label_anndata"):
        mg.GraphClassifier().fit(adata, GIVEN)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_genes", "params", "used"),
    [(50, {}, "X"), (51, {}, "X_pca"), (51, {"n_pcs": 0}, "X"), (8, {"use_rep": "X_pca"}, "X_pca")],
)
@pytest.mark.parametrize("backed", [False, True])
def test_it_takes_the_representation_that_scanpy_took(n_genes, params, used, backed, tmp_path):
    genes = sparse.csr_matrix(np.tile(NOISE, 7)[:, :n_genes])
    record = {"neighbors": {"params": {"n_neighbors": 15} | params}}
    with pd.option_context("future.infer_string", False):  # Or anndata 0.12.6 cannot write.
        cells = anndata.AnnData(genes, obsm={"X_pca": X}, uns=record)
        cells.obs["type"] = pd.Categorical(GIVEN)
        cells.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad", "r" if backed else None)
    rows = genes if used == "X" else X
    assert_allclose(confidence(cells), expected(rows)["confidence"])
    assert list(cells.obs) == ["type"]


def test_gaps_as_text_are_unlabelled_and_a_word_for_them_is_named_once(adata):
    adata.obs["type"] = np.where(np.arange(150) < 100, GIVEN, "nan")
    with pytest.warns(UserWarning, match="unlabeled='Unknown'") as caught:
        mg.label_anndata(adata, "type")
    assert len(caught) == 1 and "nan" not in set(adata.obs["type_prediction"])

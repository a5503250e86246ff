"""`label_anndata` on scanpy's pbmc68k_reduced, beside scanpy's ingest and logistic regression."""

import argparse
import warnings
from typing import Any

import numpy as np
import scanpy as sc
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import manifoldgraphs as mg

from .protocol import draw_labels, error, print_table, row_order

OPTIONS: dict[str, dict[str, str]] = {
    "Default": {},
    "scanpy's graph": {"neighbors_key": "neighbors"},
}


def answers(adata: Any, given: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each method's classes, and a score that should be high for cells of an unlabelled type."""
    known, found = given >= 0, []
    adata.obs["given"] = given
    for options in OPTIONS.values():
        mg.label_anndata(adata, "given", **options)
        found.append((adata.obs["given_prediction"].to_numpy(), adata.obs["given_novelty"]))

    reference, query = adata[known].copy(), adata.copy()
    reference.obs["given"] = reference.obs["given"].astype("category")
    del reference.obsm["X_umap"]  # The file lacks the settings that ingest wants with it.
    sc.pp.pca(reference, n_comps=min(50, known.sum() - 1))
    sc.pp.neighbors(reference, n_neighbors=5)  # Its default of 15 outvotes any small type.
    sc.tl.ingest(query, reference, obs="given", embedding_method="pca")
    found.append((query.obs["given"].to_numpy(), None))

    points = adata.obsm["X_pca"]
    model = LogisticRegression(max_iter=2000).fit(points[known], given[known])
    return [*found, (model.predict(points), -model.predict_proba(points).max(axis=1))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    seeds = range(parser.parse_args().draws)
    warnings.simplefilter("ignore", FutureWarning)
    adata = sc.datasets.pbmc68k_reduced()
    adata = adata[row_order(adata.n_obs)].copy()
    rows = []
    y = adata.obs["bulk_labels"].cat.codes.to_numpy().astype(int)
    for count in 2, 5, 10:
        draws = [draw_labels(y, count, seed) for seed in seeds]
        errors = [[error(found, y, given) for found, _ in answers(adata, given)] for given in draws]
        rows.append([f"Error, {10 * count} labels", *np.mean(errors, axis=0)])

    errors, areas = [], []
    for hidden in np.unique(y):
        given = np.where(y == hidden, -1, draw_labels(y, 5, hidden))
        found, free, rest = answers(adata, given), given < 0, y != hidden
        errors.append([error(classes[rest], y[rest], given[rest]) for classes, _ in found])
        areas.append(
            [np.nan if s is None else roc_auc_score(~rest[free], s[free]) for _, s in found]
        )
    rows.append(["One type unlabelled: error on the others", *np.mean(errors, axis=0)])
    means = ["No score" if np.isnan(area) else f"{area:.2f}" for area in np.mean(areas, axis=0)]
    rows.append(["Its cells found, AUC", *means])
    print_table(["", *OPTIONS, "`ingest`", "Logistic regression"], rows)


if __name__ == "__main__":
    main()

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

import manifoldgraphs as mg
from manifoldgraphs._graph.fitted import FittedGraph
from manifoldgraphs._learners.manifolds.gaussian_process import ManifoldProcess
from manifoldgraphs._learners.manifolds.patches import find_patches


def test_the_closed_form_matches_leaving_each_label_out():
    rng = np.random.default_rng(3)
    along = rng.uniform(-1, 1, 400)
    line = np.arange(400) % 2
    X = np.c_[along, np.where(line, 0.6 * along, -along)] + rng.normal(0, 0.004, (400, 2))
    patches = find_patches(FittedGraph.of(mg.AdaptiveAffinity().fit(X)))
    rows = np.flatnonzero(along < -0.3)[:8]
    targets = np.eye(2)[line[rows]]
    process = ManifoldProcess.fit(patches, rows, targets)
    held_out = process.held_out(np.zeros((400, 2)))

    for place, row in enumerate(rows):
        others = np.arange(8) != place
        without = replace(process, rows=rows[others], targets=targets[others])
        assert_allclose(held_out[row], without.predict(patches.fitted_rows)[row], atol=0.01)

    # A held-out answer owes nothing to the row's own label.
    flipped = targets.copy()
    flipped[0] = 1 - flipped[0]
    changed = replace(process, targets=flipped).held_out(np.zeros((400, 2)))
    assert_allclose(changed[rows[0]], held_out[rows[0]], atol=1e-6)

import numpy as np
import pytest

import manifoldgraphs as mg
from manifoldgraphs._learners.manifolds import assignment


@pytest.mark.slow
def test_clusters_that_bid_for_the_same_rows_leave_few_to_move(monkeypatch):
    flow, gaps = assignment._Flow, []

    def counted(regrets, labels, groups, quotas, n_nodes):
        gaps.append(assignment._gap(quotas, labels))
        assert gaps[-1] <= 3 * (100 + 2)  # The minimum sizes, added up.
        return flow(regrets, labels, groups, quotas, n_nodes)

    monkeypatch.setattr(assignment, "_Flow", counted)
    X, y = mg.datasets.make_dollar_sign(20_080, random_state=1000)
    y[80:] = np.nan
    graph = mg.HellingerAffinity(cover=True)
    mg.SizeConstrainedSpectralClustering(3, graph=graph, labeled_min=2, unlabeled_min=100).fit(X, y)
    assert gaps

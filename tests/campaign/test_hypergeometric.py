import numpy as np
import pytest
from scipy.stats import hypergeom

from manifoldgraphs._campaign.hypergeometric import chance_of, chance_of_at_most


@pytest.mark.parametrize(
    ("n_rows", "n"), [(1, 1), (7, 0), (60, 10), (60, 60), (4000, 3000), (10**6, 2000)]
)
def test_the_chances_are_scipys(n_rows, n):
    marked = np.linspace(0, n_rows, 13).astype(int)[:, None]
    near_mean = (marked * n / n_rows).astype(int) + np.array([-60, -20, -1, 0, 1, 20, 60])
    for found in near_mean.clip(0, n), np.linspace(0, n, 7).astype(int):
        sizes = found, n_rows, marked, n
        close = {"rtol": 1e-7, "atol": 1e-200}
        np.testing.assert_allclose(chance_of(*sizes), hypergeom.pmf(*sizes), **close)
        np.testing.assert_allclose(chance_of_at_most(*sizes), hypergeom.cdf(*sizes), **close)

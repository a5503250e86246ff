import pytest
from sklearn.datasets import make_blobs


@pytest.fixture
def blobs():
    return make_blobs(120, n_features=5, centers=3, cluster_std=0.5, random_state=3)

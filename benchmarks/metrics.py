"""The Jaccard graph of sparse fingerprints, beside scikit-learn's search."""

import argparse
import resource

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import manifoldgraphs as mg

from .speed import timed

PEER_QUERIES = 100  # All of them would take hours.


def make_fingerprints(n_rows: int, n_bits: int = 2048) -> sparse.csr_array:
    """About 50 bits a row: most from one of 200 scaffolds, and some bits common to all."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(5, n_bits + 5)
    scaffolds = rng.choice(n_bits, (200, 60), p=chances / chances.sum())
    bits = scaffolds[rng.integers(200, size=n_rows)]
    bits = np.where(rng.random(bits.shape) < 0.3, rng.integers(n_bits, size=bits.shape), bits)
    return sparse.csr_array((np.ones(bits.size), (np.arange(n_rows).repeat(60), bits.ravel()))) > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    X = make_fingerprints(parser.parse_args().rows)
    ours = timed(lambda: mg.AdaptiveAffinity(metric="jaccard").fit(X), 1)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    dense = X.toarray()  # scikit-learn takes no sparse rows for this metric.
    search = NearestNeighbors(n_neighbors=21, metric="jaccard", algorithm="brute").fit(dense)
    peer = timed(lambda: search.kneighbors(dense[:PEER_QUERIES]), 1)[0] * len(dense) / PEER_QUERIES
    print(f"The graph: {ours:.1f} s, peak {peak:.2f} GB")
    print(f"scikit-learn's search, from {PEER_QUERIES} rows: {peer:.0f} s, {peer / ours:.0f} times")


if __name__ == "__main__":
    main()

"""Peak memory and time of `read_graphml`, beside `networkx.read_graphml`. Linux only.

python -m benchmarks.graphml [--nodes N]
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import networkx as nx
import numpy as np

import manifoldgraphs as mg

from .protocol import print_table

TARGET = 8


def files(n_nodes: int, path: Path) -> Iterator[str]:
    """Write each kind of file to `path` in turn, and give its name."""
    rng = np.random.default_rng(0)
    G = mg.manifold_fitted_graph(rng.random((n_nodes // 4, 50)))
    mg.write_graphml(G, path)
    yield "Ours, annotated"
    G = nx.gnm_random_graph(n_nodes, 10 * n_nodes, seed=0)
    nx.write_graphml(G, path)
    yield "Bare edges"
    for *_, record in G.edges(data=True):
        record["weight"] = rng.random()
    nx.write_graphml(G, path)
    yield "Weighted edges"
    G = nx.MultiDiGraph(G.edges(data=True))
    G.add_edges_from(list(G.edges(data=True))[::10])
    nx.write_graphml(G, path)
    yield "Weighted multigraph"
    nx.write_graphml(nx.MultiGraph(list(G.edges())), path)
    yield "Bare multigraph"
    nx.write_graphml(nx.empty_graph(5 * n_nodes), path)
    yield "Bare nodes alone"


def resident(field: str) -> int:
    """Bytes of this process's memory, by the kernel's count."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(read: Callable[[Path], nx.Graph], path: Path) -> tuple[float, float]:
    """The growth to peak memory over the file's size, and the seconds of CPU time."""
    before, start = resident("VmRSS"), time.process_time()
    read(path)
    return (resident("VmHWM") - before) / path.stat().st_size, time.process_time() - start


def main() -> None:
    """Print a row for each kind of file. Each read has a new process."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=15_000)
    n_nodes, rows = parser.parse_args().nodes, []
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        path = Path(folder, "graph.graphml")
        for name in files(n_nodes, path):
            ours = pool.submit(measure, mg.read_graphml, path).result()
            theirs = pool.submit(measure, nx.read_graphml, path).result()
            rows.append([name, path.stat().st_size / 1e6, ours[0], theirs[0], ours[1], theirs[1]])
    print_table(["File", "MB", "Memory / size", "NetworkX", "Seconds", "NetworkX"], rows)
    print(f"Target: memory under {TARGET} times the size.")


if __name__ == "__main__":
    main()

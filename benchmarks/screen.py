"""How long five people wait for their next row, on a served campaign with a file."""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import numpy as np

import manifoldgraphs as mg

from .generated import ten_classes
from .protocol import print_table

N_PEOPLE = 5


def work(url: str, y: np.ndarray, person: int, seconds: float, pace: float) -> list[float]:
    """Answer as the script does; return the seconds from each answer to the next row."""
    address, rng, waits = urlsplit(url), np.random.default_rng(person), []

    def send(**message: Any) -> Any:
        connection = HTTPConnection(address.netloc)
        body = json.dumps(message | {"by": f"person {person}"})
        connection.request("POST", f"{address.path}api", body, {"Content-Type": "application/json"})
        view = json.load(connection.getresponse())
        connection.close()
        if "error" in view:
            raise RuntimeError(view["error"])
        if view["row"] or view["stage"] == "done":
            return view
        time.sleep(0.1 if view["busy"] else 1)
        return send(action="next")

    view = send(action="next")
    end = time.perf_counter() + seconds
    while view["row"] and time.perf_counter() < end:
        time.sleep(pace * rng.uniform(0.5, 1.5))
        row, start = view["row"]["at"], time.perf_counter()
        view = send(action="label", row=row, name=str(y[row]), new=False)
        waits.append(time.perf_counter() - start)
    return waits


def team(url: str, y: np.ndarray, seconds: float, pace: float) -> np.ndarray:
    """All the people's waits."""
    with ThreadPoolExecutor(N_PEOPLE) as threads:
        jobs = [threads.submit(work, url, y, person, seconds, pace) for person in range(N_PEOPLE)]
    return np.concatenate([job.result() for job in jobs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--pace", type=float, default=1, help="a person's seconds for a row")
    parser.add_argument("--answers", type=int, default=0, help="how many were given before")
    options = parser.parse_args()
    X, y = ten_classes("curved 8-dimensional", options.rows)
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as people:
        campaign = mg.Campaign(X, path=Path(folder, "labels.db"), target=0.99)
        for rows in np.arange(options.answers).reshape(-1, 10):
            campaign.label({row: y[row] for row in rows}, by=f"person {rows[0] // 10 % N_PEOPLE}")
        texts = [f"Row {row}" for row in range(len(X))]
        server = campaign.serve(text=texts, classes=range(10), block=False)
        waits = people.submit(team, server.url, y, options.seconds, options.pace).result()
        server.stop()
    seconds = np.quantile(waits, [0.5, 0.95, 1])
    print_table(
        ["Answers", "Within 0.3 s", "Median", "95th percentile", "Longest"],
        [[f"{len(waits)}", f"{np.mean(waits <= 0.3):.1%}", *(f"{s:.3f} s" for s in seconds)]],
    )


if __name__ == "__main__":
    main()

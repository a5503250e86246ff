"""The explorer in a browser: the size and speed of large pages, and the manual's pictures."""

import argparse
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Page, sync_playwright
from sklearn.datasets import load_digits

import manifoldgraphs as mg
from manifoldgraphs._visualization.explorer import Explorer

from .generated import ten_classes
from .protocol import draw_labels, load, load_column, print_table, shuffled

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAINTED = "async () => { for (let i = 0; i < 2; i++) await new Promise(requestAnimationFrame) }"


def open_page(page: Page, explorer: Explorer) -> float:
    """Save a page and open it. Return the file's size in megabytes."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "map.html"
        explorer.save(path)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate(PAINTED)
        return path.stat().st_size / 1e6


def visit(page: Page, model: mg.GraphClassifier, **details: object) -> list[str]:
    """Open a model's page, and click a row that has no label."""
    asked = time.perf_counter()
    explorer = mg.explore(model, **details)
    made = time.perf_counter()
    megabytes = open_page(page, explorer)
    opened = time.perf_counter()
    x, y = page.evaluate("view.spotOf(703)")
    page.click("#plot", position={"x": x, "y": y})
    page.wait_for_selector("#detail .large")
    page.evaluate(PAINTED)
    times = made - asked, opened - made, time.perf_counter() - opened
    return [f"{megabytes:.1f} MB", *(f"{seconds:.2f} s" for seconds in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--pictures", type=Path, default=Path("docs/images"))
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(offline=True, viewport={"width": 1200, "height": 680})
        X, y = shuffled(*load_digits(return_X_y=True))
        model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
        rows = [["1,797 digits, with images", *visit(page, model, images=X.reshape(-1, 8, 8))]]
        page.wait_for_timeout(1000)  # A click zooms in.
        page.click("#fit")
        page.wait_for_timeout(1000)
        page.screenshot(path=arguments.pictures / "explorer.png")

        X, _ = mg.datasets.make_surface_helix(5000, random_state=0)
        open_page(page, mg.explore(mg.ManifoldClustering(2).fit(X)))
        page.screenshot(path=arguments.pictures / "explorer-manifolds.png")

        X, y = load(arguments.data, "text/banking77")
        names = np.load(arguments.data / "text" / "banking77.npz")["names"]
        texts = load_column(arguments.data, "text/banking77", "texts")
        given = draw_labels(y, 5, 0)
        labels = np.where(given < 0, None, names[given])
        model = mg.GraphClassifier().fit(X.astype(np.float32), labels)
        rows.append(["banking77, with texts", *visit(page, model, text=texts)])

        X, y = ten_classes("curved 8-dimensional", 100_000)
        model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
        rows.append(["100,000 rows", *visit(page, model)])
    print_table(["Page", "File", "To make", "To open", "A click"], rows)


if __name__ == "__main__":
    main()

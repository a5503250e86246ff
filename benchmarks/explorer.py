"""The explorer in a browser: the size and speed of large pages, and the manual's picture."""

import argparse
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_digits

import manifoldgraphs as mg

from .generated import ten_classes
from .protocol import draw_labels, print_table

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAINTED = "async () => { for (let i = 0; i < 2; i++) await new Promise(requestAnimationFrame) }"


def visit(page: Any, model: mg.GraphClassifier, **details: Any) -> list[str]:
    """Open a model's page, and click a row that has no label."""
    with TemporaryDirectory() as folder:
        asked = time.perf_counter()
        mg.explore(model, **details).save(path := Path(folder) / "map.html")
        megabytes, start = path.stat().st_size / 1e6, time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
    page.evaluate(PAINTED)
    opened = time.perf_counter()
    box, (x, y) = page.locator("#plot").bounding_box(), page.evaluate("map.toScreen(703)")
    page.mouse.click(box["x"] + x, box["y"] + y)
    page.wait_for_selector("#detail .large")
    page.evaluate(PAINTED)
    times = start - asked, opened - start, time.perf_counter() - opened
    return [f"{megabytes:.1f} MB", *(f"{seconds:.2f} s" for seconds in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--picture", type=Path, default=Path("docs/images/explorer.png"))
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(offline=True, viewport={"width": 1200, "height": 680})
        X, y = load_digits(return_X_y=True)
        model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
        rows = [["1,797 digits, with images", *visit(page, model, images=X.reshape(-1, 8, 8))]]
        page.wait_for_timeout(1000)  # A click zooms in.
        page.click("#fit")
        page.wait_for_timeout(1000)
        page.screenshot(path=arguments.picture)

        bank = np.load(arguments.data / "text" / "banking77.npz")
        given = draw_labels(bank["y"], 5, 0)
        labels = np.where(given < 0, None, bank["names"][given])
        model = mg.GraphClassifier().fit(bank["X"].astype(np.float32), labels)
        rows.append(["banking77, with texts", *visit(page, model, text=bank["texts"])])

        X, y = ten_classes("curved 8-dimensional", 100_000)
        model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
        rows.append(["100,000 rows", *visit(page, model)])
    print_table(["Page", "File", "To make", "To open", "A click"], rows)


if __name__ == "__main__":
    main()

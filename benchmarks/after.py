"""After the job: what a new batch costs, and how well each class's quality is told.

python -m benchmarks.after DATA_FOLDER [--part batches|people|quality] [--seeds 3]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import precision_score, recall_score

import manifoldgraphs as mg

from .finishing import peer_result
from .people import answer_chances, load, work
from .protocol import print_table

SETS = ("banking77", "stackoverflow", "agnews")
QUALITY_SETS = ("tweets", "letter", *SETS)
FIRST = 4000
ADDED = 1000


def _add_batch(folder: Path, name: str, rate: float, seed: int) -> dict[str, float]:
    """Finish the first rows of a shuffled set, and then a batch of more."""
    warnings.simplefilter("ignore", UserWarning)
    data = load(folder, name)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data.y))[: FIRST + ADDED]
    X, y, person = data.X[rows], data.y[rows], answer_chances(data, rate)[rows]
    campaign = mg.Campaign(X[:FIRST], recheck=rate > 0, random_state=seed)
    work(campaign, [person], rng, stubborn=False)
    delivered = campaign.result()["label"]
    model = campaign.model
    guesses = pd.DataFrame(model.predict_proba(X[FIRST:]), columns=model.classes_)

    campaign.add_rows(X[FIRST:])
    found = {"answers": work(campaign, [person], rng, stubborn=False)}
    labels = campaign.result()["label"]
    shown = campaign.guarantee()
    found["changed"] = np.sum(labels[:FIRST] != delivered)
    found["batch true"] = np.mean(labels[FIRST:] == y[FIRST:]) >= shown.batches[1].low >= 0.95
    found["all true"] = np.mean(labels == y) >= shown.low
    found["all claimed"] = 100 * shown.low
    if not rate:
        separate = mg.Campaign(X[FIRST:], guesses=guesses, recheck=False, random_state=seed)
        found["separate"] = work(separate, [person[FIRST:]], rng, stubborn=False)
    return found


def _print_batches(options: argparse.Namespace, rate: float) -> None:
    lines = []
    for name in SETS:
        jobs = (delayed(_add_batch)(options.folder, name, rate, s) for s in range(options.seeds))
        runs = Parallel(options.jobs)(jobs)
        lines.append([name, *(f"{np.mean([run[key] for run in runs]):.4g}" for key in runs[0])])
    print_table(["Set", *runs[0]], lines)


def batches(options: argparse.Namespace) -> None:
    """Print a batch's exact answers, beside those of a campaign of its own with guesses."""
    _print_batches(options, 0.0)


def people(options: argparse.Namespace) -> None:
    """Print the same with people who err at 8%."""
    _print_batches(options, 0.08)


def _class_quality(folder: Path, name: str, rate: float, seed: int) -> list[float]:
    warnings.simplefilter("ignore", UserWarning)
    data = load(folder, name)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data.y))[:FIRST]
    X = data.X.iloc[rows].reset_index(drop=True) if hasattr(data.X, "iloc") else data.X[rows]
    y = data.y[rows]
    campaign = mg.Campaign(X, recheck=rate > 0, random_state=seed)
    work(campaign, [answer_chances(data, rate)[rows]], rng, stubborn=False)
    labels = campaign.result()["label"].to_numpy(int)
    told = campaign.quality()

    scoring = {"labels": told.index.to_numpy(int), "average": None, "zero_division": np.nan}
    precision, recall = precision_score(y, labels, **scoring), recall_score(y, labels, **scoring)
    covers = [
        ~((truth < told[f"{kind}_low"] - 1e-9) | (truth > told[f"{kind}_high"] + 1e-9))
        for kind, truth in [("precision", precision), ("recall", recall)]
    ]
    worst = np.fmin(precision, recall)
    is_named = told["weak"].notna().to_numpy()
    return [
        100 * np.mean(covers),
        100 * np.mean(told["recall_high"] - told["recall_low"]),
        np.sum(worst < 0.7),
        np.sum(is_named & (worst < 0.7)),
        np.sum(is_named & (worst > 0.9)),
        100 * recall_score(y, labels, average="macro"),
    ]


def quality(options: argparse.Namespace) -> None:
    """Print how often the intervals cover the truth, and which weak classes are named."""
    lines = []
    for name in QUALITY_SETS:
        for rate in 0.0, 0.08:
            seeds = range(options.seeds)
            jobs = (delayed(_class_quality)(options.folder, name, rate, seed) for seed in seeds)
            lines.append([name, f"{rate:.0%}", *np.mean(Parallel(options.jobs)(jobs), axis=0)])
    titles = "Covered", "Width of recall", "Under 70%", "Of those, named", "Named, though over 90%"
    print_table(["Set", "People err", *titles, "Mean recall"], lines)
    tweets = load(options.folder, "tweets")
    recalls = [
        recall_score(tweets.y, peer_result(tweets.X, tweets.y, seed), average="macro")
        for seed in range(options.seeds)
    ]
    print(f"The finishing peer's mean recall on tweets: {100 * np.mean(recalls):.1f}")


def main() -> None:
    """Run the chosen parts."""
    parts = {part.__name__: part for part in (batches, people, quality)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--seeds", type=int, default=3, help="campaigns on each set")
    parser.add_argument("--jobs", type=int, default=-1, help="processes")
    options = parser.parse_args()
    for name, part in parts.items():
        if options.part in (None, name):
            part(options)


if __name__ == "__main__":
    main()

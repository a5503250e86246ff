"""The main job: finish scikit-learn's digits to 95%, and count the answers beside a peer's."""

from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import manifoldgraphs as mg

from .peers import peer_answers
from .people import answer_truly

TARGET = 0.95


def write_files(campaign: mg.Campaign, images: np.ndarray, folder: Path) -> None:
    """Write the labels, and their picture, explorer and graph."""
    folder.mkdir(exist_ok=True)
    campaign.result().to_csv(folder / "digits.csv")
    figure, pos = Figure(figsize=(8, 6), layout="constrained"), mg.layout(campaign)
    mg.draw(campaign, pos=pos, ax=figure.subplots()).set_title("Digits; the answers have rings")
    figure.savefig(folder / "digits.png", dpi=110, bbox_inches="tight")
    mg.explore(campaign, images=images, pos=pos).save(folder / "digits.html")
    mg.write_graphml(campaign.model.to_graph(), folder / "digits.graphml")


def main(folder: Path = Path("demo-output")) -> tuple[int, int, int]:
    """Return the answers of a campaign, of one that trusts every answer, and of the peer."""
    X, y = load_digits(return_X_y=True)
    print(f"Labelling {len(y):,} handwritten digits from no labels, until {TARGET:.0%} are shown")
    print("to be right. The true classes stand in for the person who answers.\n", flush=True)

    campaign = mg.Campaign(X, target=TARGET, random_state=0)
    ours = len(answer_truly(campaign, y))
    trusting = len(answer_truly(mg.Campaign(X, target=TARGET, recheck=False, random_state=0), y))
    peer = peer_answers(X / X.max(), y, TARGET)
    print("Answers that a person had to give")
    print(f"  {'manifoldgraphs':<44}{ours:>6,}")
    print(f"  {'manifoldgraphs with recheck=False':<44}{trusting:>6,}")
    print(f"  {'Logistic regression on its least sure rows':<44}{peer:>6,}")
    print(f"  {'With no model':<44}{np.ceil(TARGET * len(y)):>6,.0f}")
    print("All three check themselves on a random sample. Only the first allows for people's")
    print("slips, which takes more answers. Logistic regression is told when to stop.")

    print("\n" + fill(str(campaign.guarantee()), width=88))
    print(f"In truth, {np.mean(campaign.result()['label'] == y):.1%} are right.\n")
    write_files(campaign, X.reshape(-1, 8, 8), folder)
    print(f"Wrote digits.csv, digits.png, digits.graphml and the explorer digits.html to {folder}")
    return ours, trusting, peer


if __name__ == "__main__":
    main()

import re
from pathlib import Path


def test_the_manual_runs_and_keeps_its_promise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "campaign.md").read_text(encoding="utf-8")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(block, names)
    accepted, y = names["accepted"], names["y"]
    assert sum(y[row] == label for row, label in accepted.items()) >= 0.95 * len(accepted) > 1000
    assert names["campaign"].to_frame()["labeled"].sum() == 380
    done, left = names["done"], names["left"]
    assert sorted([*done.index.get_level_values("row"), *left]) == list(range(1797))
    assert done["given"].tolist() == names["y"][done["given"].index].tolist()

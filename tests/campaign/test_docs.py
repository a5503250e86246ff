import re
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_manual_runs_and_keeps_its_promise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "campaign.md").read_text(encoding="utf-8")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(block, names)
    result, y = names["campaign"].result(), names["y"]
    assert (result["label"] == y).mean() >= 0.95 and (result["source"] == "given").sum() < 400
    assert (names["search"].result()["source"][y == 0] == "given").mean() >= 0.9
    assert names["rescaled"].result()["source"].equals(result["source"])

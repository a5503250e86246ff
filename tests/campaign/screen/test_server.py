import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import manifoldgraphs as mg
from manifoldgraphs._cli.command import main

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(40, 2))
LABEL = json.dumps({"action": "label", "by": "Ann", "row": 0, "name": "a", "new": True}).encode()


@pytest.fixture
def ann(serve, person):
    return person(serve(mg.Campaign(X), text=["private"] * 40).url, "Ann")


def test_it_listens_on_loopback_and_prints_a_new_secret_each_time(serve, capsys):
    first, second = (urlsplit(serve(mg.Campaign(X)).url) for _ in range(2))
    assert first.hostname == "127.0.0.1"
    assert first.path != second.path
    assert len(first.path) > 30
    assert first.geturl() in capsys.readouterr().out


def test_nothing_is_read_or_changed_without_the_secret_or_from_another_site(ann):
    root = ann.url.rsplit("/", 2)[0]
    for url in f"{root}/", f"{root}/api", f"{ann.url[:-2]}/api", f"{root}/%C3%A9/api":
        assert ann.fetch(url)[0] == ann.fetch(url, LABEL)[0] == 403
    for headers in {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Content-Type": "a/b"}:
        assert ann.fetch(f"{ann.url}api", LABEL, **headers)[0] == 403
    assert ann.look()["answers"] == 0
    assert ann.fetch(f"{ann.url}api", LABEL, Origin=root)[0] == 200
    assert ann.look()["answers"] == 1


def test_it_serves_no_file_but_its_own(ann):
    status, page = ann.fetch(ann.url[:-1])
    assert (status, b"private" in page) == (200, False)
    for name in "api", "../session.py", "%2e%2e/session.py", "page.html/":
        assert ann.fetch(ann.url + name)[0] == 404


@pytest.mark.parametrize("size", [("Content-Length", 10**9), ("Transfer-Encoding", "chunked")])
def test_an_oversized_request_is_refused_before_it_is_sent(ann, size):
    address = urlsplit(ann.url)
    connection = HTTPConnection(address.netloc, timeout=30)
    connection.putrequest("POST", f"{address.path}api")
    connection.putheader("Content-Type", "application/json")
    connection.putheader(*size)
    connection.endheaders()
    assert connection.getresponse().status == 413
    connection.close()


def test_what_is_no_message_is_refused(ann):
    for body in b"{", b"\xff", b"[" * 9000, b"3":
        assert ann.fetch(f"{ann.url}api", body)[0] == 400


def test_a_busy_port_and_a_weak_secret_are_named(serve):
    campaign = mg.Campaign(X)
    port = serve(campaign).port
    with pytest.raises(OSError, match=f"port {port}"):
        serve(campaign, port=port)
    with pytest.raises(ValueError, match="secret"):
        serve(campaign, secret="1234")


def test_one_broken_picture_does_not_end_the_labelling(serve, person, tmp_path):
    Image.new("RGB", (900, 600)).save(tmp_path / "a.jpg")
    images = [tmp_path / "a.jpg", tmp_path / "gone.jpg"] * 20
    ann = person(serve(mg.Campaign(X), images=images).url, "Ann")
    assert ann.send("open", row=0)["row"]["image"].startswith("data:image/")
    assert "gone.jpg" in ann.send("open", row=1)["row"]["columns"][0][1]


@pytest.mark.slow
def test_the_command_resumes_at_the_same_link_after_a_kill_and_exports(person, tmp_path):
    truth = np.where(X[:, 0] > 0, "=right", "left")
    frame = pd.DataFrame({"code": [f"{row:03}" for row in range(40)], "x": X[:, 0]})
    frame.to_csv(file := tmp_path / "a.csv", index=False)
    command, links, rows = [sys.executable, "-m", "manifoldgraphs"], [], []
    for options in ["--classes", "left,=right", "--columns", "x", "--target", "0.8"], []:
        with subprocess.Popen([*command, "label", file, *options], stdout=subprocess.PIPE) as run:
            try:
                links.append(run.stdout.readline().decode().split()[-1])
                ann = person(links[-1], "Ann")
                view = ann.look()
                assert (view["classes"], view["answers"]) == (["left", "=right"], len(rows))
                rows += [ann.answer(truth) for _ in range(6)]
            finally:
                run.kill()
    assert links[0] == links[1]

    assert main(["export", str(file), "-o", str(file)]) == 1
    assert main(["export", str(file), "-o", str(tmp_path / "b.xlsx")]) == 0
    found = pd.read_excel(tmp_path / "b.xlsx", dtype=str)
    assert list(found) == ["code", "x", "label", "source", "confidence"]
    assert found.code.tolist() == frame.code.tolist()
    assert found.query("source == 'given'").label.to_dict() == {row: truth[row] for row in rows}
    assert (found.label == truth).mean() > 0.8


def test_the_command_hides_guesses_and_keeps_given_labels(person, tmp_path, monkeypatch, capsys):
    truth = np.where(X[:, 0] > 1, "rare", "usual")
    frame = pd.DataFrame({"x": X[:, 0], "llm": truth, "Label": [*truth[:5], *[""] * 35]})
    frame.to_csv(file := tmp_path / "a.csv", index=False)
    views = []

    def work(server):
        views.append(person(server.url, "Ann").look())
        server.stop()

    monkeypatch.setattr("manifoldgraphs._campaign.server.Server.wait", work)
    assert main(["export", str(file), "-o", str(tmp_path / "b.csv")]) == 1
    assert main(["label", str(file), "--guesses", "llm", "--find", "rare"]) == 0
    assert ([name for name, _ in views[0]["row"]["columns"]], views[0]["answers"]) == (["x"], 0)
    capsys.readouterr()
    assert main(["export", str(file), "-o", str(tmp_path / "b.csv")]) == 0
    assert "'rare'" in capsys.readouterr().out
    found = pd.read_csv(tmp_path / "b.csv")
    assert found.source.tolist() == ["given"] * 5 + ["predicted"] * 35
    assert found.Label[:5].tolist() == truth[:5].tolist()


def test_the_command_shows_a_folder_of_pictures(person, tmp_path, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    for row in range(25):
        Image.new("L", (9, 9), 10 * row).save(folder / f"{row:02}.png")
    answered = []

    def work(server):
        ann = person(server.url, "Ann")
        assert ann.look()["row"]["image"].startswith("data:image/png")
        answered.append(f"{ann.answer(['grey'] * 25):02}.png")
        server.stop()

    monkeypatch.setattr("manifoldgraphs._campaign.server.Server.wait", work)
    assert main(["label", str(folder)]) == 0
    Image.new("L", (9, 9), 5).save(folder / "0.png")  # It moves the others down.
    assert main(["export", str(folder), "-o", str(tmp_path / "b.csv")]) == 0
    found = pd.read_csv(tmp_path / "b.csv")
    assert (len(found), found.query("source == 'given'").file.tolist()) == (26, answered)

import shutil

import pytest

from manifoldgraphs._campaign.server import Server
from manifoldgraphs._cli.command import main
from tests.conftest import DATA


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line, and give what it said. `label` stops as soon as it serves."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Server, "wait", Server.stop)

    def run_(line, status=0):
        found = main(line.split())
        said = "".join(capsys.readouterr())
        assert found == status, said
        return said

    return run_


@pytest.fixture
def release(run):
    """The folder of a job that release 0.3.0 began. Its files are copied to where `run` runs."""
    release = DATA.parent / "releases" / "5f93a58"
    if not release.exists():
        pytest.skip("the files of release 0.3.0 are not beside this checkout")
    for file in release.glob("mail.csv*"):
        shutil.copyfile(file, file.name)
    return release

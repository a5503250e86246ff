import pytest

from manifoldgraphs._campaign.server import Server
from manifoldgraphs._cli.command import main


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

import pytest

from deconfuse.cli import main


@pytest.fixture
def deconfuse(tmp_path, monkeypatch, capsys):
    """Return a function that runs the command in an empty directory and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def mock(deconfuse):
    deconfuse("simulate", "mock", "--side", 3, "--density", 20, "--maps", "spire_250")

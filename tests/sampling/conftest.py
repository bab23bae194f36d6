import os
from pathlib import Path

import pytest


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Works in a new folder, and gives a function that lists the calculations made so far."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALLS", str(log := tmp_path / "calls.log"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    log.touch()
    return lambda: log.read_text().splitlines()

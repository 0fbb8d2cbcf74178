import os
import sys

import pytest

from nkilib_ext.cli import main


@pytest.fixture
def command(capsys):
    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Writes `script.py`, for a `run` in this process."""
    monkeypatch.chdir(tmp_path)
    for owner, name in ((sys, "argv"), (sys, "path"), (os, "environ")):
        monkeypatch.setattr(owner, name, getattr(owner, name).copy())
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    return (tmp_path / "script.py").write_text

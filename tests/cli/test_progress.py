"""The line of progress, on a pseudo-terminal."""

import contextlib
import os
import pty
import re
import select

import pytest

from nkilib_ext.cli import main, progress, selftest

pytestmark = pytest.mark.embedded
SCRIPT = """
from nkilib_ext import nki, nl
from tests.cli.test_progress import Terminal

@nki.jit
def slow():
    nl.zeros((1, 1), nl.int8)
    Terminal.current.wait_for("Launch 1: 1 instructions of slow")
    print("hi")
    while "Launch" not in Terminal.current.read().partition("hi")[2]:
        nl.zeros((1, 1), nl.int8)

slow()
"""


class Terminal:
    current = None

    def __init__(self, descriptor):
        self.descriptor, self.text = descriptor, ""

    def read(self, seconds=0.01):
        while select.select([self.descriptor], [], [], seconds)[0]:
            self.text += os.read(self.descriptor, 4096).decode()
            seconds = 0
        return self.text

    def wait_for(self, words):
        assert any(words in self.read() for _ in range(3000)), self.text

    def screen(self):
        """What is left to see, once each carriage return has let the next text overwrite the line."""
        rows = []
        for row in self.read().split("\n"):
            shown = ""
            for part in row.split("\r"):
                shown = part + shown[len(part) :]
            rows.append(shown.rstrip())
        return rows


@contextlib.contextmanager
def on_a_terminal():
    ours, theirs = pty.openpty()
    with (
        open(ours),
        open(theirs, "w") as stream,
        contextlib.redirect_stdout(stream),
        contextlib.redirect_stderr(stream),
    ):
        Terminal.current = Terminal(ours)
        yield Terminal.current


@pytest.fixture
def no_delay(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0.005)


@pytest.mark.usefixtures("no_delay")
def test_run_counts_instructions_and_leaves_only_what_the_script_printed(script):
    script(SCRIPT)
    with on_a_terminal() as terminal:
        assert main(["run", "script.py"]) == 0
        assert terminal.screen() == ["hi", ""]


@pytest.mark.usefixtures("no_delay")
def test_selftest_counts_cases(monkeypatch):
    monkeypatch.setattr(selftest, "_failure", lambda *_: Terminal.current.wait_for("0 failed: ballot"))
    with on_a_terminal() as terminal:
        assert main(["selftest", "ballot"]) == 0
        assert re.search(r"Case 1 of \d+", terminal.read())
        assert terminal.screen()[0].startswith("nkilib-ext selftest on the embedded")


def test_nothing_shows_before_the_delay_or_in_a_pipe(command, script, monkeypatch):
    script("import nki, time\nnki.jit(lambda: time.sleep(0.05))()")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 100)
    with on_a_terminal() as terminal:
        assert (main(["run", "script.py"]), terminal.read()) == (0, "")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    assert command("run script.py") == (0, "", "")

"""Whatever a program or a script could use in release 0.1.0 is still there. Never regenerate the files read here."""

import json
import os
import sys
from pathlib import Path

import pytest

from nkilib_ext.catalog import selftest
from nkilib_ext.catalog.entry import Form
from nkilib_ext.cli import main
from tests.released.surface import key_paths, namespaces, parameters, small_report

pytestmark = pytest.mark.embedded
HERE = Path(__file__).parent


def released(name):
    return json.loads((HERE / f"{name}.json").read_text())


def broken_calls(before, now):
    """The ways in which a call that fitted the parameters `before` might not fit, or mean the same with, `now`."""
    for position, parameter in enumerate(before):
        name, _, default = parameter.removeprefix("keyword:").partition("=")
        has_position = not parameter.startswith(("keyword:", "**"))
        candidates = now[position : position + 1] if has_position else [each.removeprefix("keyword:") for each in now]
        found = [each for each in candidates if each.partition("=")[0] == name]
        if not found:
            yield f"{name} has gone or moved"
        elif default and found[0] != f"{name}={default}":
            yield f"{name}={default} has become {found[0]}"
    names_before = {each.removeprefix("keyword:").partition("=")[0] for each in before}
    for parameter in (each.removeprefix("keyword:") for each in now):
        if parameter not in names_before and "=" not in parameter and not parameter.startswith("*"):
            yield f"{parameter} is new and required"


@pytest.mark.parametrize("now", ["a", "b=1, a", "a, b", "a, b=2", "a, c=0, b=1", "a, b=1, c", "a, keyword:b=1"])
def test_a_changed_signature_is_noticed(now):
    assert list(broken_calls(["a", "b=1"], now.split(", ")))
    assert not list(broken_calls(["a", "b=1"], ["a=0", "b=1", "c=2"]))


def test_names_and_signatures():
    spaces, problems = namespaces(), []
    for path, signature in released("signatures").items():
        space, _, name = path.rpartition(".")
        if not hasattr(spaces[space], name):
            problems.append(f"{path} has gone")
        elif signature is not None:
            before = signature.split(", ") if signature else []
            problems += [f"{path}: {each}" for each in broken_calls(before, parameters(getattr(spaces[space], name)))]
        if space in ("nkilib_ext", "nkilib_ext.reference") and name not in spaces[space].__all__:
            problems.append(f"{path} has left __all__")
    assert problems == []


def test_report_keys(tmp_path):
    report, keys = small_report(), released("report_keys")
    report.export_chrome_trace(tmp_path / "trace.json")
    assert report.to_dict()["version"] == 1
    assert set(keys["to_dict"]) - key_paths(report.to_dict()) == set()
    assert set(keys["chrome_trace"]) - key_paths(json.loads((tmp_path / "trace.json").read_text())) == set()


@pytest.mark.parametrize(("line", "keys"), released("commands").items(), ids=list(released("commands")))
def test_command_lines(line, keys, tmp_path, monkeypatch, capfd):
    (tmp_path / "script.py").write_text((HERE / "script.txt").read_text())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(selftest, "_TILES", [Form((8, 2), "float32")])  # tests/cli runs them all
    for owner, name in ((sys, "argv"), (sys, "path"), (os, "environ")):  # `run` changes these for its script
        monkeypatch.setattr(owner, name, getattr(owner, name).copy())
    try:
        status = main(line.split())
    except SystemExit as stop:
        status = stop.code
    out, error = capfd.readouterr()
    assert status == 0, error
    if keys:
        assert set(keys) - key_paths(json.loads(out)) == set()


@pytest.mark.parametrize("program", sorted((HERE / "manual").glob("*.txt")), ids=lambda path: path.stem)
def test_the_programs_of_the_manual(program, tmp_path, monkeypatch):
    """Each file is the Python of one page, which asserts its own results."""
    monkeypatch.chdir(tmp_path)
    exec(compile(program.read_text(), program.name, "exec"), {})

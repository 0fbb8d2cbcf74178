import functools
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from nkilib_ext import __version__
from nkilib_ext.catalog.entries import ENTRIES, PRIMITIVES
from nkilib_ext.cli import main
from tests.standins import install, python

pytestmark = pytest.mark.embedded
SCRIPT = """
import sys
import nki, nki.language as nl
import numpy as np

@nki.jit
def twice(x):
    y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    nl.store(y, nl.multiply(nl.load(x), 2.0))
    return y

if __name__ == "__main__":
    x = np.ones((2, 2), np.float32)
    print(twice(x).sum(), nki.simulate(twice)(x).sum(), sys.argv[1:])
"""


@pytest.fixture
def command(capsys):
    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_help_and_version(command):
    assert command("--version") == (0, f"nkilib-ext {__version__}\n", "")
    for line in ("--help", "explain --help", "run --help", "selftest --help"):
        status, out, _ = command(line)
        assert status == 0
        assert "--target" in out


@pytest.mark.parametrize("name", PRIMITIVES)
def test_every_primitive_can_be_explained(command, name, tmp_path):
    status, out, _ = command(f"explain {name} --svg {tmp_path}/picture.svg")
    steps = json.loads(command(f"explain {name} --json")[1])["steps"]
    has_baseline = "baseline: " in out and "No baseline" not in out
    assert (status, has_baseline, len(steps) > 0) == (0, bool(ENTRIES[name].baselines), True)
    assert f"{len(steps)}. {steps[-1]['name']}" in list(
        ElementTree.parse(tmp_path / "picture.svg").getroot().itertext()
    )


def test_explain_shows_which_lane_feeds_which(command):
    assert "10325476" in command("explain shuffle_xor --offset 1")[1]
    steps = json.loads(command("explain permute --shape 64x2 --lanes 40,KEEP,3 --json")[1])["steps"]
    assert sorted(pair for step in steps for pair in step["feeds"])[-1] == [40, 0]


def test_explain_prices_each_engine_beside_the_baselines(command):
    report = json.loads(command("--target trn3 explain all_reduce --shape 128x512 --dtype bfloat16 --op add --json")[1])
    times = {name: cost["modelled_ns"] for name, cost in report["costs"].items()}
    assert report["target"] == "trn3"
    assert list(times) == ["vector engine", "tensor engine", "baseline: plain butterfly", "baseline: ones matmul"]
    assert times["tensor engine"] < times["vector engine"] < times["baseline: plain butterfly"]
    out = command("explain all_reduce --dtype int32")[1]
    assert "at least" in out
    assert "No tensor engine" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("explain shake", "invalid choice"),
        ("explain flip --shape 129x4", "1 to 128 lanes"),
        ("explain flip --shape 128x99999999999", "does not fit"),
        ("explain flip --op add", "flip takes no --op"),
        ("explain flip --target trn9", "invalid choice"),
        ("explain reduce --width 0", "width must be from 1 to 128, got 0"),
        ("explain reduce --op bitwise_or", "needs integers"),
        ("explain topk --k 0", "from 1 to 128"),
        ("explain reduce --mask 0xZZ", "invalid mask"),
        ("explain flip --svg /nowhere/at/all.svg", "No such file"),
        ("run missing.py", "no script missing.py"),
        ("selftest --device", "needs AWS's SDK"),
    ],
)
def test_an_error_is_one_line(command, line, message):
    status, out, error = command(line)
    assert (status != 0, out, error.count("\n")) == (True, "", 1)
    assert message in error


@pytest.mark.parametrize("installed", [None, "placeholder", "sdk"])
def test_run_takes_a_script_that_imports_nki_first(tmp_path, installed):
    install(tmp_path, installed)
    (tmp_path / "script.py").write_text(SCRIPT)
    result = python(
        tmp_path, "-m", "nkilib_ext.cli", "run", "--profile", "--target", "trn1", "script.py", "--json", "a"
    )
    assert result.stdout.startswith("8.0 8.0 ['--json', 'a']"), result.stderr
    assert result.stdout.count("twice on trn1: 3 instructions") == 2


def test_run_with_json_keeps_stdout_for_the_reports_and_passes_on_a_failure(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT + "    twice(x.astype(float))\n")
    result = python(tmp_path, "-m", "nkilib_ext.cli", "run", "--json", "script.py")
    assert [report["kernel"] for report in json.loads(result.stdout)] == ["twice", "twice"]
    assert (result.returncode, "astype(np.float32)" in result.stderr, "runpy" in result.stderr) == (1, True, False)


def test_selftest_covers_every_primitive(command):
    status, out, _ = command("selftest --json --target trn1")
    report = json.loads(out)
    assert (status, report["failures"], tuple(report["primitives"])) == (0, [], PRIMITIVES)


def test_selftest_reports_a_wrong_result_and_a_crash(command, monkeypatch):
    for name, broken in (("flip", lambda *_: None), ("ballot", lambda *_: 1 / 0)):
        entry = ENTRIES[name]
        monkeypatch.setitem(ENTRIES, name, replace(entry, function=functools.wraps(entry.function)(broken)))
    status, out, _ = command("selftest flip ballot")
    assert status == 1
    assert "FAILED flip() on (128, 512) float32: dst[0, 0] is 0.0, expected" in out
    assert "FAILED ballot() on (7, 3) uint8: ZeroDivisionError" in out


@pytest.mark.parametrize(("options", "where"), [([], "AWS's simulator"), (["--device"], "a device")])
def test_selftest_on_a_stand_in_sdk(tmp_path, options, where):
    install(tmp_path, "sdk", "0.6.0")
    result = python(tmp_path, "-m", "nkilib_ext.cli", "selftest", "argmax", "flip", *options, STANDIN_DEVICE="1")
    assert (result.returncode, result.stdout.startswith(f"nkilib-ext selftest on {where};")) == (0, True), result.stderr

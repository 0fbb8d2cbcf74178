import functools
import json
import re
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from nkilib_ext import __version__, sdk
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import ENTRIES, PRIMITIVES
from nkilib_ext.catalog.entry import Case, Form
from nkilib_ext.catalog.pricing import baselines_for
from nkilib_ext.cli import explain
from tests.standins import fresh_python, install, python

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


def test_help_and_version(command):
    assert command("--version") == (0, f"nkilib-ext {__version__}\n", "")
    for line in ("--help", "explain --help", "run --help", "compare --help", "selftest --help"):
        status, out, _ = command(line)
        assert status == 0
        assert "--target" in out


@pytest.mark.parametrize("name", PRIMITIVES)
def test_every_primitive_can_be_explained(command, name, tmp_path):
    status, out, _ = command(f"explain {name} --svg {tmp_path}/picture.svg")
    steps = json.loads(command(f"explain {name} --json")[1])["steps"]
    has_baseline = "baseline: " in out and "No baseline" not in out
    entry = ENTRIES[name]
    one_applies = bool(baselines_for(Case(entry, Call(name), entry.nearest_tile(Form((128, 512), entry.dtypes[0])))))
    assert (status, has_baseline, len(steps) > 0) == (0, one_applies, True)
    assert f"{len(steps)}. {steps[-1]['name']}" in list(
        ElementTree.parse(tmp_path / "picture.svg").getroot().itertext()
    )


def test_explain_shows_which_lane_feeds_which(command):
    assert "10325476" in command("explain shuffle_xor --offset 1")[1]
    steps = json.loads(command("explain permute --shape 64x2 --lanes 40,KEEP,3 --json")[1])["steps"]
    assert sorted(pair for step in steps for pair in step["feeds"])[-1] == [40, 0]


def test_explain_prices_each_engine_beside_the_baselines(command):
    report = json.loads(command("--target trn3 explain all_reduce --shape 128x512 --dtype bfloat16 --op add --json")[1])
    times = {name: cost["modelled_ns"] for name, cost in report["costs"].items() if "refused" not in cost}
    assert report["target"] == "trn3"
    baselines = ["baseline: plain butterfly", "baseline: ones matmul", "baseline: tensor_partition_reduce"]
    assert [name for name in times if name != "default engine"] == ["vector engine", "tensor engine", *baselines]
    assert times["tensor engine"] < times["vector engine"] < times["baseline: plain butterfly"]
    assert "No tensor engine" in command("explain all_reduce --op maximum --dtype int32")[1]


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("all_reduce", r"engine=nisa.engine.tensor, \d+.\d\d times as fast .* can spoil its whole column"),
        ("all_reduce --op maximum --engine tensor", r"engine=nisa.engine.tensor, .* values are exact"),
        ("all_reduce --op maximum --dtype int32", "the default engine.* gives up no exactness"),
        ("ballot", "the default engine, the only one for this call"),
        ("copy_lanes --shape 128x2048 --dst-start 37 --src-start 3 --count 60", "engine=nisa.engine.dma, .* bit-exact"),
    ],
)
def test_explain_ends_with_the_fastest_engine_and_its_cost_in_exactness(command, line, ending):
    last_paragraph = " ".join(command(f"explain {line}")[1].split("\n\n")[-1].split())
    assert re.match(f"Fastest, as modelled: {ending}", last_paragraph)


def test_a_long_trace_is_cut_short_and_summed_up(command, monkeypatch):
    monkeypatch.setattr(explain, "_instruction_limit", lambda case: 10)
    monkeypatch.setattr(explain, "_LONGEST_LIST", 5)
    line = "explain topk --k 30 --shape 128x600"
    out = command(line)[1]
    assert all(words in out for words in ("A summary of its first 10 instructions", "over 10", "is not known"))
    part, whole = (
        json.loads(command(f"{line} --json {more}")[1])["costs"]["vector engine"] for more in ("", "--instructions")
    )
    assert (part["is_whole"], whole["is_whole"]) == (False, True)
    assert part["modelled_ns"] < whole["modelled_ns"]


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
        ("explain reduce --dtype bool", "bool"),
        (f"explain shuffle_up --fill {'9' * 400}", "at most 40 digits"),
        ("explain shuffle_up --fill 1e999", "too large for any dtype"),
        (f"explain flip --width {'9' * 5000}", "at most 40 digits"),
        ("explain ballot --predicate rows", "expected column or tile"),
        ("explain flip --engine tensor", "engine"),
        ("selftest shake", "no primitive 'shake'"),
        ("run", "required"),
        ("run missing.py", "no script missing.py"),
        ("selftest --device", "needs AWS's SDK"),
    ],
    ids=lambda text: text[:40],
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
    status, out, _ = command(f"selftest --json --target trn1 {' '.join(PRIMITIVES)}")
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


READY = sdk.environment() | {"NEURON_LOGICAL_NC_CONFIG": "1"}  # so that selftest need not start anew


def selftest_on_a_stand_in(folder, version, *options, **variables):
    install(folder, "sdk", version)
    result = python(folder, "-m", "nkilib_ext.cli", "selftest", "ballot", "flip", "--json", *options, **variables)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize(("entry_point", "cores"), [("call", ""), ("execute", "2")])
def test_selftest_on_a_stand_in_device_makes_the_cores_agree(tmp_path, entry_point, cores):
    variables = {"STANDIN_DEVICE": entry_point, "NEURON_LOGICAL_NC_CONFIG": cores}
    status, report = selftest_on_a_stand_in(tmp_path, "0.7.0", "--device", **variables)
    assert (status, report["ran_on"], report["cores"], report["failures"]) == (0, "a device", int(cores or 1), [])


def test_selftest_on_a_stand_in_simulator_also_asks_the_verifier(tmp_path):
    status, report = selftest_on_a_stand_in(tmp_path, "0.8.0", STANDIN_REJECTS="flip", **READY)
    assert (status, report["ran_on"], report["primitives"]["ballot"]["failed"]) == (1, "AWS's simulator", 0)
    assert report["failures"][0].endswith("TRACER rejects flip on trn2")


def test_selftest_on_a_stand_in_simulator_also_compiles(tmp_path):
    status, report = selftest_on_a_stand_in(tmp_path, "0.7.0", STANDIN_CANNOT_COMPILE="flip", **READY)
    assert (status, report["compiler"], report["primitives"]["ballot"]["failed"]) == (1, "run on every case", 0)
    assert report["failures"][0].endswith("no NEFF for flip on 1 of trn2")


@pytest.mark.parametrize(
    ("options", "variables", "step", "reason"),
    [
        ([], {"STANDIN_REJECTS": "_copy"}, "verifier", "AssertionError: TRACER rejects _copy on trn2"),
        ([], {"STANDIN_CANNOT_COMPILE": "_copy"}, "compiler", "AssertionError: no NEFF for _copy on 1 of trn2"),
        (["--no-compile"], {"STANDIN_CANNOT_COMPILE": "flip"}, "compiler", "--no-compile"),
    ],
)
def test_selftest_says_how_far_it_went(tmp_path, options, variables, step, reason):
    status, report = selftest_on_a_stand_in(tmp_path, "0.7.0", *options, **variables, **READY)
    wanted = dict.fromkeys(("verifier", "compiler"), "run on every case") | {step: f"not run: {reason}"}
    assert (status, {key: report[key] for key in wanted}) == (0, wanted)


@pytest.mark.parametrize("program", [["-m", "nkilib_ext.cli"], ["nkilib-ext"]])
def test_a_bad_backend_is_one_line(tmp_path, program):
    (tmp_path / "nkilib-ext").write_text("from nkilib_ext.cli import main")
    result = fresh_python(tmp_path, *program, "explain", "flip", NKILIB_EXT_BACKEND="cpu")
    assert (result.returncode, result.stderr) == (
        1,
        "nkilib-ext: NKILIB_EXT_BACKEND must be sdk or embedded, got 'cpu'\n",
    )


def test_a_script_that_changes_folder_sees_itself_as_under_python(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/s.py").write_text(
        "import os, sys, __main__\n"
        "os.chdir('sub')\n"
        "print(__file__, os.path.isfile(__main__.__file__), sys.argv, sys.path[0], __spec__, __package__)\n"
        "1 / 0\n"
    )
    ours, pythons = (fresh_python(tmp_path, *run, "./sub/s.py") for run in (["-m", "nkilib_ext.cli", "run"], []))
    assert "s.py True" in ours.stdout
    assert (ours.returncode, ours.stdout, ours.stderr) == (1, pythons.stdout, pythons.stderr)


@pytest.mark.parametrize(
    ("line", "is_old"),
    [
        ("import neuronxcc.nki as nki", True),
        ("from neuronxcc import nki", True),
        ("from neuronxcc.nki.language import par_dim", True),
        ("import neuronxcc.starfish", False),
        ("import nki_extras", False),
    ],
)
def test_run_says_that_the_old_dialect_was_removed(command, script, monkeypatch, line, is_old):
    monkeypatch.setitem(sys.modules, "neuronxcc", None)
    script(line)
    status, _, error = command("run script.py")
    assert (status, "AWS removed" in error, "docs/simulator.md" in error) == (1, is_old, is_old)


@pytest.mark.parametrize("words", ["-- a", "a -- b", "-- --", "--= --help --target", "run", ""])
def test_run_hands_the_script_its_arguments_untouched(command, script, words):
    script("import sys; print(*sys.argv)")
    assert command(f"run --target trn1 ./script.py {words}")[:2] == (0, f"./script.py {words}".strip() + "\n")


def test_nothing_that_a_script_prints_corrupts_the_json(tmp_path):
    noise = """    import atexit, os
    os.system("echo child")
    os.write(1, b"descriptor")
    print("original", file=sys.__stdout__)
    atexit.register(print, "at exit")
"""
    (tmp_path / "script.py").write_text(SCRIPT + noise)
    result = fresh_python(tmp_path, "-m", "nkilib_ext.cli", "run", "--json", "script.py")
    assert len(json.loads(result.stdout)) == 2
    assert all(word in result.stderr for word in ("child", "descriptor", "original", "at exit"))


def test_the_report_survives_a_narrow_encoding_and_a_closed_stdout(tmp_path):
    (tmp_path / "\u6838.py").write_text(SCRIPT + "    sys.stdout.close()\n")
    result = fresh_python(tmp_path, "-m", "nkilib_ext.cli", "run", "--profile", "\u6838.py", PYTHONIOENCODING="latin-1")
    assert (result.returncode, "\\u6838.py:" in result.stdout) == (0, True), result.stderr


def test_explain_keeps_tfloat32_and_one_core(command, monkeypatch):
    steps = json.loads(command("explain flip --dtype tfloat32 --json")[1])["steps"]
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2")
    assert json.loads(command("explain flip --dtype tfloat32 --json")[1])["steps"] == steps
    assert "tfloat32" in {
        step["dtype"] for step in json.loads(command("explain reduce --dtype tfloat32 --json")[1])["steps"]
    }

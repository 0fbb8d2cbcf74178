"""The manual is held to the code: its examples run, its generated parts are fresh, and its links lead somewhere."""

import ast
import doctest
import inspect
import re

import numpy as np
import pytest

import nkilib_ext
from docs.generate import generated, sections
from nkilib_ext import KEEP, nisa, nl
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import ENTRIES, PRIMITIVES
from nkilib_ext.sim.machine import options as sim_options
from tests.running import check
from tests.standins import ROOT, python

pytestmark = pytest.mark.embedded
PUBLIC = {
    prefix + name: getattr(module, name)
    for prefix, module in (("", nkilib_ext), ("block.", nkilib_ext.block), ("ops.", nkilib_ext.ops))
    for name in module.__all__
    if callable(getattr(module, name))
}
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Each block in that language, and the output shown in a text block right after it."""
    return re.findall(rf"```{language}\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text(), re.DOTALL)


def lines(text):
    return [line.rstrip() for line in text.splitlines()]


@pytest.mark.parametrize("page", [page for page in MANUAL if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for source, shown in blocks(page, "python"):
        exec(compile(source, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert lines(shown) in ([], lines(printed))


@pytest.mark.parametrize("session", [session for page in MANUAL for session, _ in blocks(page, "console")])
def test_commands_run(session, tmp_path):
    command, *shown = lines(session)
    words = command.replace("$ nkilib-ext", "-m nkilib_ext.cli").removeprefix("$ python").split()
    result = python(tmp_path, *words, NKILIB_EXT_BACKEND="embedded")
    assert result.returncode == 0, result.stderr
    assert shown in ([], lines(result.stdout))


def test_the_api_reference_and_the_pictures_are_fresh():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], "run `make docs`"
    assert {name for functions in sections().values() for name in functions} >= set(PUBLIC)


@pytest.mark.parametrize("name", [name for name, each in PUBLIC.items() if not inspect.isclass(each)])
def test_a_docstring_has_its_arguments_and_a_call_to_copy(name):
    function = PUBLIC[name]
    named = [each.name for each in inspect.signature(function).parameters.values() if "*" not in str(each)]
    assert re.findall(r"^    (\w+): ", inspect.getdoc(function).partition("Args:")[2], re.MULTILINE) == named
    assert re.search(rf"{name}[(\[)]", function.__doc__)


def test_links_lead_to_files_and_headings():
    for page in MANUAL:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / path if path else page).read_text()
            headings = [re.sub(r"[^\w -]", "", each) for each in re.findall(r"^#+ (.*)", text, re.MULTILINE)]
            assert anchor in ("", *(each.lower().replace(" ", "-") for each in headings)), (
                f"{page.name}: {path}#{anchor}"
            )


def test_each_listed_assumption_has_its_test():
    listed = re.findall(
        r"^\| `(\w+)` \|", (ROOT / "docs/verification.md").read_text().split("## Hardware")[1], re.MULTILINE
    )
    module = ast.parse((ROOT / "tests/test_assumptions.py").read_text())
    tests = [node.name for node in module.body if getattr(node, "name", "").startswith("test_")]
    assert sorted(tests) == sorted(f"test_{name}" for name in listed)


def test_the_list_of_modelled_instructions_is_whole():
    row = re.search(r"^\| `nki.isa` \|(.*)", (ROOT / "docs/simulator.md").read_text(), re.MULTILINE)[1]
    assert set(re.findall(r"`(\w+)`", row)) == {
        name for name in nisa.__all__ if inspect.isfunction(getattr(nisa, name))
    }


def test_the_limits_on_size_are_stated():
    page = (ROOT / "docs/simulator.md").read_text()
    limits = [each for each in vars(sim_options).values() if isinstance(each, sim_options.Limit)]
    assert re.findall(r"^\| `(NKILIB_EXT_MAX_\w+)` \| ([\d,]+) ", page, re.MULTILINE) == [
        (limit.variable, f"{limit.default:,}") for limit in limits
    ]


def number_in(cell):
    """A picture's rows are named after the operands. A letter stands for some value, and a dot for "left alone"."""
    return int(cell, 36) if cell.isalpha() else float(cell)


@pytest.mark.parametrize("name", [name for name in PRIMITIVES if "lane  " in getattr(nkilib_ext, name).__doc__])
def test_a_docstrings_picture_is_what_the_primitive_does(name):
    picture = re.search(r"^ *lane  .*?\n\n", getattr(nkilib_ext, name).__doc__ + "\n\n", re.DOTALL | re.MULTILINE)[0]
    heading, *rows = (re.split(r" {2,}", line.strip()) for line in picture.strip().splitlines())
    options = eval(f"dict({''.join(heading[2:])})", {"KEEP": KEEP, "nl": nl})
    if "op" in options:
        options["op"] = options["op"].__name__
    entry, cells = ENTRIES[name], {row[0]: [cell for cell in row[1].split() if cell != "|"] for row in rows}
    dtype = "int32" if "int32" in entry.dtypes else "float32"
    inputs = {each.name: [list(map(number_in, cells[each.name]))] for each in entry.inputs if each.name in cells}
    main, *others = (np.array(row).T.astype(dtype) for row in inputs.values())
    call = Call(name, **options, **dict(zip(list(inputs)[1:], others, strict=True)))
    results = check(call, main)
    for output, got in zip(entry.outputs, results if len(entry.outputs) > 1 else [results], strict=True):
        pairs = zip(cells[output.name], got[:, 0].tolist(), strict=True)
        assert got[:, 0].tolist() == [value if cell == "." else number_in(cell) for cell, value in pairs]


def test_docstring_examples():
    assert doctest.testmod(inspect.getmodule(nkilib_ext.lane_mask)) == (0, 2)


def test_the_demo(tmp_path):
    result = python(tmp_path, "-m", "benchmarks.demo", NKILIB_EXT_BACKEND="embedded")
    ours, by_hand = (float(line.split()[-4]) for line in result.stdout.splitlines()[-4:-2])
    assert 1.5 * ours < by_hand
    assert "ops.cumsum of 250,000 float32 equals NumPy's" in result.stdout

"""The benchmark: its figures in the manual are fresh, its two checks can fail, and its parts measure what they say."""

import re

import pytest

from benchmarks import __main__ as command
from benchmarks import baselines, charts, library_kernels, pages, rivals, tracing
from benchmarks.tables import ROOT, Table, with_tables
from benchmarks.times import Times
from nkilib_ext import nisa, nl, simulate
from tests import running

pytestmark = pytest.mark.embedded
ROWS_CHECKED = 3  # of each table, unless the tests are run with `--thorough`


@pytest.mark.parametrize("make", command.MODELLED, ids=lambda make: make.__name__)
def test_the_modelled_figures_are_fresh(make):
    section = make()
    recorded = pages.recorded(section.key)
    labels = [row.label for row in section.rows]
    assert len(set(labels)) == len(labels)
    assert (recorded.headings, [row[0] for row in recorded.rows]) == (section.headings, labels), "run `make bench`"
    step = 1 if running.thorough else max(len(labels) // ROWS_CHECKED, 1)
    assert section._replace(rows=section.rows[::step]).table().rows == recorded.rows[::step], "run `make bench`"


@pytest.mark.parametrize("turn", range(3))
def test_no_default_is_behind_its_baseline(turn):
    """Each job at two widths, which differ from job to job. The benchmark tries them all."""
    widths = baselines.SWEEP_COLUMNS if running.thorough else baselines.SWEEP_COLUMNS[:-3]
    for index, label in list(enumerate(baselines.checked()))[turn::3]:
        some = widths if running.thorough else (widths[index % 8], widths[-1 - index % 7])
        assert list(baselines.behind([label], some)) == []


def test_a_default_that_is_behind_fails(monkeypatch, capsys):
    line = ["sweep", "--only", "all_reduce add, int32", "--columns", "8"]
    assert command.main(line) == 0
    monkeypatch.setattr(baselines, "_LEVEL", 0.1)
    assert command.main(line) == 1
    assert re.search(r"Behind: all_reduce add, int32 takes [\d.]+ times as long", capsys.readouterr().out)


@pytest.fixture
def page_with(tmp_path, monkeypatch):
    """A manual whose only table has one row, `flip`, with its first time scaled by a factor."""
    section = command.primitives.primitives().only("flip")
    monkeypatch.setattr(command, "MODELLED", (primitives := lambda: section,))
    primitives.__name__ = "primitives"
    monkeypatch.setattr(pages, "PAGES", [tmp_path / "page.md"])
    monkeypatch.setattr(library_kernels, "_RECORD", tmp_path / "record.json")

    def write(factor):
        ((label, first, *others),) = section.table().rows
        table = Table(section.key, section.headings, [[label, f"{float(first) * factor:.2f}", *others]])
        pages.PAGES[0].write_text(with_tables("<!-- primitives --><!-- /primitives -->", [table]))
        return pages.PAGES[0].read_text()

    return write


@pytest.mark.parametrize(("factor", "flag", "status"), [(1.2, "--write", 0), (0.9, "--write", 1), (0.9, "--accept", 0)])
def test_a_time_that_has_grown_fails_and_is_not_written_unless_accepted(page_with, capsys, factor, flag, status):
    fresh, old = page_with(1), page_with(factor)
    assert command.main(["primitives", flag]) == status
    assert ("Slower: flip (F = 8)" in capsys.readouterr().out) == (factor < 1)
    assert pages.PAGES[0].read_text() == (old if status else fresh)


def test_a_part_of_the_grid_has_engines_baselines_and_experts(capsys):
    assert command.main(["grid", "--only", "inclusive_scan add", "--columns", "8"]) == 0
    out = capsys.readouterr().out
    assert all(name in out for name in ("Default", "Tensor Engine", "by hand: plain ladder", "by hand: triangle"))
    assert "all_reduce" not in out


@pytest.mark.parametrize("line", ["nothing", "block --only nothing", "ops --only sum --write", "grid --columns 0"])
def test_a_bad_command_line_is_refused(line):
    with pytest.raises(SystemExit, match="2"):
        command.main(line.split())


def test_a_lead_within_the_models_error_is_a_draw():
    edge = 100 * (1 + rivals.HELD_OUT_ERROR)
    assert rivals.lead(100, edge - 1) == rivals.lead(edge - 1, 100) == "a draw"
    assert rivals.lead(100, edge + 1).endswith("faster")
    assert (rivals.lead(100, 250), rivals.lead(2500, 100)) == ("2.5x faster", "25x slower")


def test_a_lead_over_a_measured_time_says_so():
    comparison = rivals.Comparison("", lambda: Times(1, 1000, 1000, 2000), "", lambda: (3000, 9000), measured=4000)
    cells = rivals._figures(comparison)[3:]
    assert cells == ["3.00 modelled; 4.00 measured", "3.0x faster", "2.0x faster, against the measured time"]


def test_the_readme_gives_the_models_error():
    assert rivals.headline().note in (ROOT / "README.md").read_text(), "run `make bench`"


def test_the_chart_has_the_op_its_rival_and_the_floor(tmp_path):
    panel = charts.PANELS[-1]._replace(lengths=(256, 1024), rival_lengths=(256, 1024))
    charts.write_chart(file := tmp_path / "chart.svg", [panel])
    assert all(label in file.read_text() for label in ("ops.cumsum", "AWS's cumsum", "floor"))


def test_lines_are_counted_outside_the_simulator_only():
    def three_lines(tile):
        for _ in range(1):
            nisa.memset(tile, 0)

    def kernel():
        tile = nl.ndarray((128, 8), nl.float32)
        return tracing.lines_run(lambda: three_lines(tile))

    assert simulate(kernel)() == 1 + 3


def test_without_a_checkout_the_recorded_times_stand_in(monkeypatch, tmp_path):
    monkeypatch.setattr(library_kernels, "_fresh", {})
    monkeypatch.delenv("NKI_LIBRARY_CHECKOUT", raising=False)
    rival = library_kernels.cascaded_max(1, 65536)
    assert rival.times() == library_kernels.RECORDED["`cascaded_max`, 1 x 65536, trn2"]
    with pytest.raises(SystemExit, match="no time is recorded"):
        rival.times("trn1")
    monkeypatch.setenv("NKI_LIBRARY_CHECKOUT", str(tmp_path))
    with pytest.raises(SystemExit, match="has no src/nkilib_src"):
        rival.times()

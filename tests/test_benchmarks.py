"""The benchmark's command and its charts. Its goals are held in tests/primitives/test_costs.py."""

import pytest

from benchmarks import __main__ as command
from benchmarks import charts, goals
from benchmarks.tables import Table
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import FAMILIES

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize(("limit", "status"), [(100, 0), (0.01, 1)])
def test_a_missed_modelled_goal_fails(monkeypatch, capsys, limit, status):
    monkeypatch.setattr(goals, "_TIME_LIMITS", [("`flip`", Call("flip"), {8: limit})])
    assert command.main(["goals", "--only", "flip"]) == status
    assert ("MISSED" in capsys.readouterr().out) == bool(status)


@pytest.mark.parametrize(("known_ratio", "status"), [(2, 0), (1.03, 1)])
def test_a_known_miss_fails_only_if_it_gets_worse(monkeypatch, capsys, known_ratio, status):
    monkeypatch.setattr(goals, "_NARROW_SCAN_RATIO", known_ratio)
    assert command.main(["sweep", "--only", "inclusive_scan", "--columns", "1"]) == status
    assert ("MISSED" if status else "known miss") in capsys.readouterr().out


def test_a_missed_wall_clock_goal_is_only_reported(monkeypatch, capsys):
    slow = Table("simulator", ["What", ""], [["a slow machine", "MISSED"]])
    monkeypatch.setitem(command._SECTIONS, "simulator", lambda args: [slow])
    assert (command.main(["simulator"]), "MISSED" in capsys.readouterr().out) == (0, True)


def test_a_part_of_the_grid_has_routes_baselines_and_experts(capsys):
    assert command.main(["grid", "--only", "inclusive_scan add", "--columns", "8"]) == 0
    out = capsys.readouterr().out
    assert all(name in out for name in ("Default", "Tensor Engine", "by hand: plain ladder", "by hand: triangle"))
    assert "all_reduce" not in out


@pytest.mark.parametrize("line", ["nothing", "goals --only nothing", "goals --only flip --write", "grid --columns 0"])
def test_a_bad_command_line_is_refused(line):
    with pytest.raises(SystemExit, match="2"):
        command.main(line.split())


def test_a_chart_has_the_same_bytes_each_time(monkeypatch, tmp_path):
    scans = next(family for family in FAMILIES if family.title == "Scans")
    monkeypatch.setattr(charts, "FAMILIES", [scans])
    monkeypatch.setattr(charts, "_COLUMNS", (1, 8))
    monkeypatch.setattr(charts, "_charted", lambda family: charts.subjects(family)[:1])
    (tmp_path / "pictures").mkdir()
    drawn = []
    for _ in range(2):
        charts.write_charts(tmp_path)
        drawn.append((tmp_path / charts.chart_file(scans)).read_text())
    assert drawn[0] == drawn[1]
    assert "by hand: plain ladder" in drawn[0]

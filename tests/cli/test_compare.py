"""`compare`, on fresh reports and on those in `reports`, which the releases of those names wrote."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.embedded
FIRST, SECOND = (Path(__file__).parent / "reports" / f"{release}.json" for release in ("0.1.0", "0.2.0"))
SCRIPT = """
import numpy as np
from nkilib_ext import all_reduce, nki, nl

@nki.jit
def column_sums(x):
    tile = nl.load(x)
    all_reduce(tile, tile, nl.add)
    nl.store(x, tile)

column_sums(np.ones((2, 4), np.float32))
"""


@pytest.fixture
def saved(command, script):
    def save(name, source):
        script(source)
        Path(name).write_text(command("run --json script.py")[1])

    return save


def test_a_new_line_shows_and_the_lines_that_it_moved_do_not(command, saved):
    saved("old.json", SCRIPT)
    saved("new.json", SCRIPT.replace("    all_reduce", "    # and a comment\n    tile = nl.exp(tile)\n    all_reduce"))
    [changes] = json.loads(command("compare old.json new.json --json")[1])
    [line], engine = changes["lines"], changes["engines"][0]
    assert (line["old"], line["new"]["line"], line["new"]["instructions"]) == (None, 9, 1)
    assert (engine["engine"], engine["change_ns"]) == ("scalar", pytest.approx(line["change_ns"]))
    assert line["change_ns"] > 0
    status, out, _ = command("compare new.json old.json")
    rows = [row.split() for row in out.splitlines()]
    busy = f"{line['change_ns'] / 1000:.2f}"
    assert f"script.py:9 - 1 -> 0 {busy} us 0.00 us -{busy} us".split() in rows
    assert f"{changes['old']['modelled_ns'] / changes['new']['modelled_ns'] - 1:+.1%}" in out
    assert (status, "releases" in out) == (0, False)
    assert "No line's busy time changed" in command("compare old.json old.json")[1]


def test_launches_are_paired_by_name_and_order(command, saved):
    saved("old.json", SCRIPT)
    saved("new.json", SCRIPT.replace("column_sums(np", "nki.jit(lambda: None)()\ncolumn_sums(np"))
    added, kept = json.loads(command("compare old.json new.json --json")[1])
    assert (added["old"], added["new"]["kernel"], kept["old"]) == (None, "<lambda>", kept["new"])
    assert "<lambda> on trn2: only in the new file" in command("compare old.json new.json")[1]
    saved("none.json", "")
    assert "only in the old file" in command("compare old.json none.json")[1]
    assert command("compare none.json none.json")[:2] == (0, "No kernel ran in either file.\n")


def test_it_reads_every_release(command, saved):
    saved("new.json", SCRIPT)
    out = command(f"compare {FIRST} {SECOND}")[1]
    assert "releases 0.1.0 and 0.2.0" in out
    assert ["Modelled", "time", "3.12", "us", "3.03", "us", "-2.7%"] in [row.split() for row in out.splitlines()]
    for old in (FIRST, SECOND):
        [changes] = json.loads(command(f"compare {old} new.json --json")[1])
        assert (changes["old"]["hbm_bytes"], changes["new"]["hbm_bytes"]) == (None, 64)
        assert all(line["old"]["line"] - line["new"]["line"] == 3 for line in changes["lines"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_come_from_any_shell(command, tmp_path, encoding):
    (tmp_path / "new.json").write_text(SECOND.read_text(), encoding, newline="\r\n")
    assert command(f"compare {FIRST} {tmp_path}/new.json") == command(f"compare {FIRST} {SECOND}")


def test_names_stay_text(command, tmp_path):
    text = SECOND.read_text()
    for name in ("column_sums", "script.py", "vector", "trn2"):
        text = text.replace(name, f"[bold]\\u001b[2J\\ud800{name[:2]}")
    (tmp_path / "new.json").write_text(text)
    out = command(f"compare {FIRST} {tmp_path}/new.json")[1]
    assert "\x1b" not in out
    assert all(f"[bold]\\x1b[2J\\ud800{start}" in out for start in ("co", "ve", "tr"))
    assert "[bold]" in out.partition("Old line")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no JSON"),
        ("\xff\xfe\xfd", "no JSON"),
        (SECOND.read_text()[:500], "no JSON"),
        ("[" * 100_000, "recursion"),
        ('{"traceEvents": []}', "dict in place of list"),
        ("[3]", "int in place of dict"),
        ('[{"version": 2}]', "its version is 2"),
        (SECOND.read_text().replace('"engines"', '"motors"'), "'engines' is missing"),
        (SECOND.read_text().replace("3032.3999999999996", "NaN"), "nan in place of a time"),
        (SECOND.read_text().replace("600.0", '"600"'), "'600' in place of a time"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_anything_else_is_one_line_that_names_the_file(command, tmp_path, text, message):
    (tmp_path / "other.json").write_text(text, "latin-1")
    status, out, error = command(f"compare {FIRST} {tmp_path}/other.json")
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert "other.json is not what `nkilib-ext run --json` writes" in error
    assert message in error

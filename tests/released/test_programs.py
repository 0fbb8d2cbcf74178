"""The programs in the users' pages of release 0.2.0 still run. Edit one only by a step of the changelog."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.embedded
PROGRAMS = sorted((Path(__file__).parent / "manual").glob("*.txt"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_programs_of_the_manual(program, tmp_path, monkeypatch):
    """Each file is the Python of one page, which asserts its own results."""
    monkeypatch.chdir(tmp_path)
    exec(compile(program.read_text(encoding="utf-8"), program.name, "exec"), {})

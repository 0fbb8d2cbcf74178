"""The report says why a kernel takes its time: the critical path, what bounds it, regions, and the page."""

import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from nkilib_ext import nisa, nl, profile
from nkilib_ext.cli import main
from tests.standins import python

pytestmark = pytest.mark.embedded


def t(shape=(128, 512), dtype=nl.float32, **placement):
    return nl.ndarray(shape, dtype, **placement)


def hbm(shape=(128, 512), dtype=nl.float32):
    return nl.ndarray(shape, dtype, nl.hbm)


def report_of(kernel):
    return profile(kernel, "trn2")()[1]


def round_trip():
    nisa.dma_copy(tile := t(), hbm(), dge_mode=nisa.dge_mode.hwdge)
    nisa.memset(t(), 0.0)
    nisa.reciprocal(tile, tile)
    nisa.dma_copy(hbm(), tile, dge_mode=nisa.dge_mode.hwdge)


def test_the_critical_path_gives_each_line_its_time_and_what_it_waited_for():
    facts, first = report_of(round_trip).to_dict(), round_trip.__code__.co_firstlineno
    path = {
        line["line"] - first: (
            line["running_ns"],
            [(each["ns"], each["name"], each["line"] - first) for each in line["stalls"]],
        )
        for line in facts["critical_path"]
    }
    moving = pytest.approx(8 * (6 + 2048 / 23))
    assert path == {
        1: (moving, []),
        3: (pytest.approx(152 + 6.25 * 512 - 83), [(pytest.approx(1300 + 35), "dma_copy", 1)]),
        4: (moving, [(pytest.approx(1080), "dma_copy", 4), (pytest.approx(83 + 35), "reciprocal", 3)]),
    }
    assert [row["critical"] for row in facts["instructions"]] == [True, False, True, True]
    assert [row["waited_for"] for row in facts["instructions"]][1:3] == [None, {"reason": "data", "instruction": 0}]


def repeated(step, times=12):
    def kernel():
        for _ in range(times):
            step()

    return kernel


def through_hbm():
    tile, spill = t((128, 16)), hbm((128, 16))
    for _ in range(6):
        nl.store(spill, tile)
        tile = nl.load(spill)


def chain():
    tile = t((128, 8))
    for _ in range(12):
        nisa.tensor_tensor(tile, tile, tile, nl.add)


def changing_functions():
    tile = t((128, 8))
    for function in (nl.exp, nl.sqrt) * 3:
        nisa.activation(tile, function, tile)


def large_tiles(**placement):
    def kernel():
        for _ in range(3):
            tile = t((8, 28_000), **placement)
            nisa.dma_copy(tile, hbm(tile.shape))
            nisa.reciprocal(tile, tile)

    return kernel


def matmul():
    nisa.nc_matmul(t(buffer=nl.psum), t((128, 128)), t())


def transposing_load():
    nisa.dma_copy(t((128, 128), nl.bfloat16), hbm((128, 128), nl.bfloat16).ap([[1, 128], [128, 128]]))


@pytest.mark.parametrize(
    ("kernel", "causes"),
    [
        (repeated(lambda: nisa.reciprocal(t(), t())), ["vector"]),
        (repeated(lambda: nl.load(hbm((128, 16))), 30), ["dma_issue"]),
        (repeated(lambda: nl.load(hbm((128, 2048)))), ["dma_bandwidth"]),
        (repeated(lambda: nl.load(hbm((1, 16_384)))), ["dma_lanes"]),
        (repeated(lambda: nisa.reciprocal(t((31, 512)), t((31, 512)))), ["few_lanes"]),
        (repeated(lambda: nisa.activation(t(), nl.copy, t((128, 2048))[:, ::4])), ["wide_strides"]),
        (repeated(lambda: nisa.activation(t(), nl.copy, t((128, 1024))[:, ::2])), ["scalar"]),
        (repeated(matmul, 4), ["warm_up"]),
        (repeated(matmul, 60), ["tensor"]),
        (transposing_load, ["dma_descriptors"]),
        (through_hbm, ["dma_latency", "dma_issue"]),
        (chain, ["dependencies", "small_instructions"]),
        (changing_functions, ["table"]),
        (large_tiles(), ["space", "few_lanes"]),
        (large_tiles(address=(0, 0)), ["reuse", "few_lanes"]),
    ],
)
def test_the_report_ends_with_what_bounds_the_kernel(kernel, causes):
    report = report_of(kernel)
    facts = report.to_dict()
    assert [bound["cause"] for bound in facts["bounds"]] == causes
    assert sum(line["ns"] for line in facts["critical_path"]) == pytest.approx(facts["modelled_ns"])
    assert " ".join(str(report).split()).endswith(" ".join(bound["text"] for bound in facts["bounds"]))


def test_the_report_says_when_its_time_relies_on_reordering():
    report = report_of(repeated(round_trip))
    assert f"If the compiler reorders nothing: {report.to_dict()['in_order_ns'] / 1000:.2f} us" in str(report)
    assert "reorders" not in str(report_of(chain))


def test_only_transfers_that_are_bound_by_descriptors_are_flagged():
    def kernel():
        nl.load(hbm())
        nl.load(hbm((128, 4)))
        transposing_load()

    report = report_of(kernel)
    (flagged,) = report.to_dict()["descriptor_bound"]
    assert flagged["line"] == transposing_load.__code__.co_firstlineno + 1
    assert (flagged["descriptors"], flagged["bytes"]) == (128 * 128, 2 * 128 * 128)
    assert "Bound by descriptors" in str(report)
    assert "descriptors" not in str(report_of(round_trip))


def in_regions(label="inner"):
    nl.profiler_region_open("outer", color="#4CAF50")
    tile = nl.load(hbm())
    for _ in range(2):
        nl.profiler_region_open(label, color=f'"{label}')
        nisa.reciprocal(tile, tile)
        nl.profiler_region_close()
    nl.profiler_region_close()
    nl.store(hbm(), tile)


def test_regions_nest_and_span_their_instructions(tmp_path):
    report = report_of(in_regions)
    facts = report.to_dict()
    rows, outer, inner = facts["instructions"], facts["regions"]["outer"], facts["regions"]["inner"]
    assert [row["regions"] for row in rows] == [["outer"], ["outer", "inner"], ["outer", "inner"], []]
    assert (outer["instructions"], outer["start_ns"], outer["end_ns"]) == (3, 0, rows[2]["result_ns"])
    assert (inner["start_ns"], inner["busy_ns"]) == (rows[1]["start_ns"], pytest.approx(2 * rows[1]["duration_ns"]))
    assert "region inner" in str(report)
    report.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "regions"] == ["outer", "inner", "inner"]


class Page(HTMLParser):
    """The tags of a page, its visible text, and the data of its timelines."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.timelines = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data
        elif self.tags[-1][1].get("type") == "application/json":
            self.timelines.append(json.loads(data))


def test_the_page_is_the_notebooks_and_needs_no_other_file(tmp_path):
    report = report_of(in_regions)
    report.export_html(tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    page = Page(html)
    assert report._repr_html_() in html
    assert not re.search(r"https?:|url\(|@import|\b(src|href)=", html)
    assert report.to_dict()["bounds"][0]["text"] in page.text
    assert [(track["name"], track["instructions"], len(track["spans"])) for track in page.timelines[0]["tracks"]] == [
        ("outer", [], 1),
        ("inner", [], 2),
        ("DMA", [0, 3], 0),
        ("Tensor", [], 0),
        ("Vector", [1, 2], 0),
        ("Scalar", [], 0),
        ("GpSimd", [], 0),
    ]


def test_a_users_names_stay_text_on_the_page(tmp_path):
    name = '</title></script><!--<img src=x onerror="alert(1)">&amp;'
    namespace = {"nl": nl, "in_regions": in_regions}
    exec(compile("def kernel(x, name): nl.load(x); in_regions(name)", "<img>\udcff.py", "exec"), namespace)
    namespace["kernel"].__name__ = name
    profile(namespace["kernel"])(np.ones((128, 8), np.float32), name)[1].export_html(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text())
    assert [tag for tag, _ in page.tags if tag in ("img", "script")] == ["script", "script"]
    assert f"{name} on trn2" in page.text
    assert f"region {name}" in page.text
    assert "<img>\\udcff.py:1" in page.text
    assert page.timelines[0]["tracks"][1]["spans"][0]["label"] == name


SCRIPT = """
import os, nki, nki.language as nl

@nki.jit
def kernel():
    nl.zeros((4, 4), nl.float32)

os.chdir("..")
kernel()
kernel()
"""


def test_the_command_saves_one_page_for_all_the_kernels_of_a_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = python(tmp_path, "-m", "nkilib_ext.cli", "run", "--profile", "--html", "page.html", "script.py")
    assert result.stdout.count("Bound by") == len(Page((tmp_path / "page.html").read_text()).timelines) == 2


@pytest.mark.parametrize(("page", "problem"), [("no/page.html", "a folder that exists"), ("script.py", "overwrite")])
def test_the_command_refuses_a_bad_page_before_it_runs_the_script(page, problem, tmp_path, capsys):
    (tmp_path / "script.py").write_text("print('ran')")
    assert main(["run", "--html", str(tmp_path / page), str(tmp_path / "script.py")]) == 1
    printed = capsys.readouterr()
    assert (printed.out, problem in printed.err) == ("", True)

import gc
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from nkilib_ext import all_reduce, nisa, nl, profile
from nkilib_ext.catalog.device import stored
from nkilib_ext.profiler.pictures import svg

pytestmark = pytest.mark.embedded
X = np.ones((128, 512), np.float32)


def summed(x):
    tile = nl.load(x)
    all_reduce(tile, tile, nl.add, engine=nisa.engine.tensor)
    return stored(tile)


def test_each_instruction_has_its_engine_line_and_primitive():
    result, report = profile(summed, "trn3")(x=X)
    facts = json.loads(json.dumps(report.to_dict()))
    first = summed.__code__.co_firstlineno
    assert (result == 128).all()
    assert (facts["version"], facts["kernel"], facts["target"]) == (1, "summed", "trn3")
    assert [
        (row["name"], row["engine"], row["primitive"], row["file"], row["line"] - first)
        for row in facts["instructions"][:4]
    ] == [
        ("dma_copy", "dma", None, __file__, 1),
        ("memset", "vector", "all_reduce", __file__, 2),
        ("nc_matmul", "tensor", "all_reduce", __file__, 2),
        ("tensor_copy", "scalar", "all_reduce", __file__, 2),
    ]
    memset, matmul, copy = (57 + 0.83 * 128) * 0.8, 1024 / 1.2, 7 + 0.833 * 512
    assert facts["primitives"]["all_reduce"]["busy_ns"] == pytest.approx(memset + matmul + copy)
    assert facts["engines"]["dma"]["instructions"] == 2


def test_peak_memory_follows_lifetimes_and_counts_shared_addresses_once():
    def kernel(x, address):
        tile = nl.load(x)
        for _ in range(10):
            following = nl.ndarray(x.shape, x.dtype, address=address)
            nisa.tensor_copy(following, tile)
            tile = following
        nl.zeros((128, 10), nl.float32, nl.psum)

    for address in (None, (0, 0)):
        assert profile(kernel, "trn1")(X, address)[1].to_dict()["memory"] == {
            "sbuf": {"peak_bytes": 4096, "capacity_bytes": 180_216},
            "psum": {"peak_bytes": 40, "capacity_bytes": 16_384},
        }


def test_tiles_that_do_not_fit_together_are_flagged():
    def kernel():
        nisa.tensor_copy(*(nl.ndarray((1, 3000), nl.float32, nl.psum) for _ in range(2)))

    assert "PSUM 24,000 of 16,384 (does not fit)" in str(profile(kernel)()[1])


def test_a_long_kernel_prints_on_one_screen_unless_asked(capsys):
    namespace = {"nl": nl, "all_reduce": all_reduce}
    exec("def long(x):\n t = nl.load(x)\n" + " t = nl.exp(t); all_reduce(t, t, nl.minimum)\n" * 40, namespace)
    _, report = profile(namespace["long"])(X[:, :4])
    report.show()
    assert len(capsys.readouterr().out.splitlines()) <= 26
    report.show(instructions=True)
    transposes = [row for row in report.to_dict()["instructions"] if row["name"] == "nc_transpose"]
    assert len(re.findall("^nc_transpose ", capsys.readouterr().out, re.MULTILINE)) == len(transposes) >= 40


def test_the_chrome_trace_has_a_track_for_each_engine(tmp_path):
    _, report = profile(summed)(X)
    report.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = [event for event in events if event["ph"] == "X"]
    assert [tracks[event["tid"]] for event in slices] == ["dma", "vector", "tensor", "scalar", "dma"]
    assert slices[2]["dur"] == pytest.approx(1024 / 1.2 / 1000)


def test_a_users_names_stay_text(tmp_path):
    name = '[red]<b>"x"[/oops]\x1b[2J'
    namespace = {"nl": nl}
    exec(compile("def kernel(x): nl.load(x)", "[bold]a.py", "exec"), namespace)
    namespace["kernel"].__name__ = name
    _, report = profile(namespace["kernel"])(X)
    assert '[red]<b>"x"[/oops]\\x1b[2J on trn2' in str(report)
    assert "[bold]a.py:1" in str(report)
    assert report.to_dict()["kernel"] == name
    report.export_chrome_trace(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"][0]["args"]["name"].startswith(name)
    assert '<b>"x"' in "".join(ElementTree.fromstring(svg(name, [])).itertext())


def test_an_empty_or_failing_kernel_leaves_nothing_behind():
    assert "0 instructions" in str(profile(lambda: None)()[1])
    with pytest.raises(ZeroDivisionError):
        profile(lambda: 1 / 0)()
    assert gc.isenabled()

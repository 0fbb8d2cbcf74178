import importlib
import re
import runpy

import numpy as np
import pytest

from benchmarks.whole_kernels import CASES, KERNELS
from kernels.checking import DEVICE_TOLERANCE
from nkilib_ext import backend_name, nisa, nl, profile
from tests.running import FLOATS, TARGETS, a_share_of, assert_same_bits, bfloat16, random_bits, run
from tests.standins import ROOT

VECTOR, TENSOR = nisa.engine.vector, nisa.engine.tensor
SHAPES = [(1, 1), (127, 3), (129, 1030), (5000, 5), (300, 129), (1, 2100)]
NAMES = sorted({case.kernel.__name__ for case in CASES})
KEEP_STRIPS = ("`column_softmax`", "`column_rmsnorm`")  # in SBUF, between two passes
WALK_THE_ROWS = (*KEEP_STRIPS, "`scale_bias`", "`divergent`")  # by themselves, and not by an op
# The embedded simulator's activations are nearly exact, so there the tests can ask for more than a device promises.
FLOAT32_TOLERANCE = 1e-5 if backend_name() == "embedded" else DEVICE_TOLERANCE


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def kernel_named(name):
    return getattr(importlib.import_module(f"kernels.{name}"), name)


def check(name, *args, engine=None, cores=1, target=None, scale=1.0, has_nan=False):
    """Within a last place of the output's dtype, and of float32 at ``scale``, the size of the partial results."""
    kernel = kernel_named(name)
    results = run(kernel, *args, *[engine] * (engine is not None), target=target, cores=cores)
    wanted = importlib.import_module(f"kernels.{name}").reference(*args)
    for got, expected in zip(results, wanted, strict=True) if isinstance(wanted, tuple) else [(results, wanted)]:
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        rtol = {"float32": FLOAT32_TOLERANCE, "bfloat16": 2**-7, "float16": 2**-10}.get(got.dtype.name, 0)
        atol = max(scale * 1e-6, 2**-24 * (got.dtype == np.float16)) * (rtol > 0)
        np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol, atol, equal_nan=has_nan)
    return results


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("engine", [VECTOR, TENSOR])
def test_any_shape(shape, engine):
    turn = SHAPES.index(shape) + (engine == TENSOR)
    for dtype in a_share_of(FLOATS, turn):
        check_all_but_rope(shape, dtype, engine, cores=1 + turn % 2, target=TARGETS[turn // 2 % 3])


def check_all_but_rope(shape, dtype, engine, cores, target):
    rows, columns = shape
    x, row = normal(shape, dtype), normal((1, columns), dtype, 1)
    options = {"engine": engine, "cores": cores, "target": target}
    check("scale_bias", x, row, row[:, ::-1].astype(np.float32), **options)
    check("column_reduce", x, nl.add, scale=rows, **options)
    check("column_reduce", x, nl.maximum, scale=0, **options)
    check("column_reduce", x, nl.minimum, scale=0, **options)
    check("column_softmax", x * dtype(4), scale=1e-6, **options)
    check("column_rmsnorm", x, normal((rows, 1), dtype, 2), 1e-5, **options)
    check("column_cumsum", x, scale=rows, **options)
    check("column_argmax", np.round(x), scale=0, **options)
    check("router_topk", np.round(x[:128] * dtype(4)), min(rows, 8), **options)
    check("divergent", x, cores=cores, target=target)


@pytest.mark.parametrize("head", [64, 128])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_rope(head, interleaved, dtype):
    for tokens, cores in ((1, 2), (1100, 1)):
        x, angles = normal((head, tokens), dtype), normal((head // 2, tokens), seed=1)
        got = check("rope", x, np.cos(angles), np.sin(angles), interleaved, cores=cores)
        repeated = np.repeat(angles, 2, axis=0) if interleaved else np.tile(angles, (2, 1))
        assert_same_bits(check("rope", x, np.cos(repeated), np.sin(repeated), interleaved), got)


@pytest.mark.parametrize(
    ("engine", "shape", "target"),
    [(engine, (300, 6), target) for engine in (VECTOR, TENSOR) for target in ("trn1", "trn3")]
    + [(TENSOR, (4300, 513), "trn2")],  # a strip too long to keep
)
def test_softmax_is_stable_and_gives_zero_for_minus_infinity(engine, shape, target):
    x = normal(shape) + np.resize([0, 1e4, -1e4, 1e30], shape[1]).astype(np.float32)
    x[::3], x[:, 5] = -np.inf, -np.inf
    y = check("column_softmax", x, engine=engine, target=target, scale=1e-6)
    assert not y[np.isinf(x)].any()
    _, _, weights = check("router_topk", x[:9], 8, engine=engine, target=target)
    assert not weights[6:].any()


@pytest.mark.parametrize("engine", [VECTOR, TENSOR])
@pytest.mark.parametrize("target", TARGETS)
def test_the_selecting_kernels_take_nan_and_infinities(engine, target):
    options = {"engine": engine, "target": target}
    _, experts, weights = check("router_topk", np.full((16, 2), np.nan, np.float32), 4, **options)
    assert experts.T.tolist() == [[0, 1, 2, 3]] * 2
    assert not weights.any()
    logits = np.array([[1, 1], [-np.inf, np.nan], [3, 3], [2, 2]], np.float32)
    assert check("router_topk", logits, 3, **options)[1].T.tolist() == [[2, 3, 0]] * 2

    values, _ = check("column_argmax", np.array([[np.inf, 1, 2], [0, 3, 4]], np.float32), **options)
    assert values.tolist() == [[np.inf, 3, 4]]
    x = np.full((1100, 300), np.nan, np.float32)  # several blocks
    x[[0, 2, 3], 0], x[1099, 1], x[7, 2] = (2, 9, 4), -5, -np.inf
    values, rows = check("column_argmax", x, **options)
    assert (values[0, :4].tolist(), rows[0, :4].tolist()) == ([9, -5, -np.inf, -np.inf], [2, 1099, 0, 0])


@pytest.mark.parametrize("engine", [VECTOR, TENSOR])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_nan_and_infinities_stay_in_their_column(engine, target, dtype):
    options = {"engine": engine, "target": target}
    x = normal((140, 6), dtype)
    x[3, 0], x[130, 1], x[5, 2], x[:, 3] = np.inf, -np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        y = check("column_softmax", x, scale=1e-6, has_nan=True, **options)
    assert np.isnan(y).all(axis=0).tolist() == [True, False, True, False, False, False]
    for op, defined in ((nl.maximum, [0, 1, 3, 4, 5]), (nl.minimum, [0, 1, 3, 4, 5]), (nl.add, [4, 5])):
        got = run(kernel_named("column_reduce"), x, op, engine, target=target)
        wanted = getattr(np, op.__name__).reduce(x[:, defined].astype(np.float32))
        np.testing.assert_allclose(got[0, defined].astype(np.float32), wanted, 2**-8 * (op == nl.add))

    x[[1, 8], 4] = np.inf
    _, experts, weights = check("router_topk", x[:9], 3, **options)
    assert (experts[:2, 4].tolist(), weights[:, 4].tolist(), weights[:, 0].tolist()) == (
        [1, 8],
        [0.5, 0.5, 0],
        [1, 0, 0],
    )


@pytest.mark.parametrize("engine", [VECTOR, TENSOR])
@pytest.mark.parametrize("target", TARGETS)
def test_the_largest_floats_do_not_tie_with_the_infinities(engine, target):
    largest = np.finfo(np.float32).max
    logits = np.full((8, 3), -np.inf, np.float32)
    logits[0:2] = [[largest, -np.inf, largest], [np.inf, -largest, largest]]
    _, experts, weights = check("router_topk", logits, 2, engine=engine, target=target)
    assert (experts.T.tolist(), weights.T.round(3).tolist()) == ([[1, 0], [1, 0], [0, 1]], [[1, 0], [1, 0], [0.5, 0.5]])


def zeros_among_lower_values(shape, dtype):
    return np.random.default_rng(shape).choice(np.array([0.0, -0.0, -1, -1, -1, -1], dtype), shape)


@pytest.mark.parametrize("shape", [(3, 2), (3000, 1), (3000, 4), (3000, 20), (1500, 32), (1500, 33), (300, 600)])
@pytest.mark.parametrize("turn", range(3))
def test_argmax_gives_a_zero_the_sign_that_it_has_in_its_row(shape, turn):
    x = zeros_among_lower_values(shape, FLOATS[(turn + shape[1]) % 3])
    x[: shape[0] * turn // 3] = -1
    options = {"engine": (None, TENSOR, None)[turn], "target": TARGETS[turn], "cores": 1 + turn // 2}
    for each in (x, np.where(x == 0, -x, x)):
        values, rows = check("column_argmax", each, **options)
        assert_same_bits(values, np.take_along_axis(each, rows, axis=0))


@pytest.mark.parametrize(("target", "cores"), [("trn1", 1), ("trn2", 2), ("trn3", 1)])
@pytest.mark.parametrize("shape", [(128, 130), (700, 5)])
def test_by_default_infinities_and_nan_reach_only_what_depends_on_them(target, cores, shape):
    x, row, column = normal(shape), normal((1, shape[1]), seed=1), normal((shape[0], 1), seed=2)
    x[40, 0], x[100, 1], x[70, 2], row[0, 3], column[9] = np.inf, -np.inf, np.nan, np.inf, np.inf
    options = {"target": target, "cores": cores, "has_nan": True}
    with np.errstate(invalid="ignore"):
        check("scale_bias", x, row, row[:, ::-1].copy(), **options)
        check("column_reduce", x, nl.add, scale=shape[0], **options)
        check("column_cumsum", x, scale=shape[0], **options)
        check("column_rmsnorm", x, column, 1e-6, **options)
        check("divergent", x, **options)
        check("rope", x[:128], normal((64, shape[1]), seed=3), normal((64, shape[1]), seed=4), **options)


@pytest.mark.parametrize("target", TARGETS)
def test_subnormals_are_not_flushed_from_maxima_and_sums(target):
    x = np.float32([[3e-45], [1e-45]])
    assert_same_bits(check("column_reduce", x, nl.maximum, target=target), x[:1])
    assert_same_bits(check("column_cumsum", x, target=target), x.cumsum(axis=0))


@pytest.mark.parametrize("engine", [VECTOR, TENSOR])
@pytest.mark.parametrize("target", TARGETS)
def test_rmsnorm_over_its_stated_range(engine, target):
    x = np.tile(np.float32([1e-15, 1, 5e14, 1e17, -1e19]), (3000, 1))
    y = check("column_rmsnorm", x, np.ones((3000, 1), np.float32), 0.0, engine=engine, target=target)
    np.testing.assert_allclose(y, np.sign(x), FLOAT32_TOLERANCE)


@pytest.mark.parametrize(
    ("engine", "target", "shape"),
    [
        (VECTOR, "trn3", (513, 256)),
        (TENSOR, "trn2", (513, 256)),
        (VECTOR, "trn2", (9001, 3)),
        (TENSOR, "trn3", (13_000, 9)),
    ],
)
def test_two_cores_that_split_the_rows(engine, target, shape):
    options = {"engine": engine, "cores": 2, "target": target}
    x = normal(shape, bfloat16)
    check("column_reduce", x, nl.add, scale=shape[0], **options)
    check("column_reduce", x, nl.maximum, scale=0, **options)
    check("column_softmax", x, scale=1e-6, **options)
    check("column_rmsnorm", x, normal((shape[0], 1)), 1e-5, **options)
    check("column_cumsum", x, scale=shape[0], **options)
    check("column_cumsum", random_bits(shape, np.int32), cores=2, target=target)


@pytest.mark.parametrize("columns", [1, 4, 5, 40])
@pytest.mark.parametrize("cores", [1, 2])
def test_argmax_finds_the_first_of_two_peaks_wherever_they_are(columns, cores):
    rng = np.random.default_rng([columns, cores])
    rows = (600_000 if columns == 4 else 290_000) // columns + 77  # whole blocks, a shallower one, and few lanes
    for first in a_share_of((0, rows // 2 - 1, rows // 2, rows - 200, rows - 3), columns + cores):
        x = rng.choice(np.array([-2, -np.inf, np.nan], bfloat16), (rows, columns))
        x[first] = x[rng.integers(first, rows, columns), range(columns)] = -1
        engine, target = (TENSOR, VECTOR)[first % 2], TARGETS[first % 3]
        assert (check("column_argmax", x, engine=engine, cores=cores, target=target)[1] == first).all()


ROUTINGS = [(8, 1, 8), (9, 2200, 1), (61, 257, 3), (7, 5, 2), (20, 5, 9), (256, 300, 8), (1024, 130, 20), (300, 3, 300)]


@pytest.mark.parametrize(("experts", "tokens", "k"), ROUTINGS)
def test_the_router(experts, tokens, k):
    for turn in a_share_of(range(6), tokens):
        logits = np.round(normal((experts, tokens), FLOATS[(turn + k) % 3]))
        logits[logits == 1], logits[logits == -1] = np.nan, -np.inf
        check("router_topk", logits, k, target=TARGETS[turn % 3], cores=1 + turn % 2)


def test_narrow_floats_accumulate_in_float32():
    ones = np.ones((4096, 2), bfloat16)
    assert check("column_reduce", ones, nl.add).tolist() == [[4096, 4096]]
    assert check("column_cumsum", ones)[-1].tolist() == [4096, 4096]


@pytest.mark.parametrize("shape", [(1, 2), (129, 3), (9000, 2)])
def test_integer_prefix_sums_are_exact(shape):
    check("column_cumsum", random_bits(shape, np.int32))


@pytest.mark.parametrize("dtype", FLOATS)
def test_argmax_over_a_vocabulary_is_exact_and_takes_the_first(dtype):
    x = np.zeros((150_000, 5), dtype)
    x[149_999, 0] = x[[511, 70_001], 1] = x[[27_000, 26_111], 2] = 1
    x[:, 4] = -np.inf
    assert check("column_argmax", x)[1].tolist() == [[149_999, 511, 26_111, 0, 0]]
    assert check("column_argmax", x[:512, 1:2])[1].item() == 511


@pytest.mark.embedded
@pytest.mark.parametrize("label", KERNELS)
def test_awkward_arrays_give_the_same_and_stay_unchanged(label):
    kernel, arguments, _ = KERNELS[label]
    clean = [normal(each.shape, seed=1) if isinstance(each, np.ndarray) else each for each in arguments(128, 40)]
    awkward = [np.repeat(each.T, 2, axis=0)[::2].T if isinstance(each, np.ndarray) else each for each in clean]
    awkward[0].flags.writeable = False
    np.testing.assert_equal(run(kernel, *awkward), run(kernel, *clean))
    assert_same_bits(awkward[0].copy(), normal((128, 40), seed=1))
    for dtype, cast in ((np.float64, "np.float32"), (np.int64, "np.int32")):
        with pytest.raises(AssertionError, match=rf"astype\({cast}\)"):
            run(kernel, clean[0].astype(dtype), *clean[1:])


X = np.zeros((64, 4), np.float32)


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("scale_bias", lambda x, row: (x, row, x), r"bias must have shape \(1, 4\), got \(64, 4\)"),
        ("scale_bias", lambda x, row: (x, row, row, nisa.engine.dma), "engine must be"),
        ("column_reduce", lambda x, row: (x, nl.multiply), "op must be"),
        ("column_reduce", lambda x, row: (x[0], nl.add), r"two axes, got shape \(4,\)"),
        ("column_softmax", lambda x, row: (x.view(nl.int32),), "got int32"),
        ("column_rmsnorm", lambda x, row: (x, row, 1e-6), r"gamma must have shape \(64, 1\)"),
        ("column_rmsnorm", lambda x, row: (x, x[:, :1], -1.0), "eps must be a number from 0 up, got -1.0"),
        ("column_rmsnorm", lambda x, row: (x, x[:, :1], TENSOR), "eps must be a number"),
        ("column_rmsnorm", lambda x, row: (x, x[:, :1], True), "eps must be a number"),
        ("column_cumsum", lambda x, row: (x.view(nl.uint8),), "got uint8"),
        ("column_argmax", lambda x, row: (x[0],), "two axes"),
        ("router_topk", lambda x, row: (x, 65), "from 1 to 64, got 65"),
        ("router_topk", lambda x, row: (x, np.float32(2)), "k must be an int"),
        ("router_topk", lambda x, row: (row.broadcast(0, 1025), 2), "at most 1024 experts"),
        ("rope", lambda x, row: (x[:32], x[:16], x[:16]), "64 or 128"),
        ("rope", lambda x, row: (x, x[:32], x), r"sin must have shape \(32, 4\)"),
        ("rope", lambda x, row: (x, x, x, row), "interleaved must be True or False"),
        ("divergent", lambda x, row: (3.0,), "x must be an array"),
    ],
)
def test_misuse_is_named_before_any_instruction(name, arguments, message):
    def outer(x, row):
        with pytest.raises(AssertionError, match=f"^{name}: .*{message}"):
            kernel_named(name)(*arguments(x, row))

    assert profile(outer, "trn1")(X, X[:1])[1].to_dict()["instruction_count"] == 0


@pytest.mark.embedded
@pytest.mark.parametrize("label", [*KEEP_STRIPS, *a_share_of(each for each in KERNELS if each not in KEEP_STRIPS)])
def test_the_largest_strips_fit_the_smallest_chip(label):
    kernel, arguments, (rows, _) = KERNELS[label]
    shape = (min(rows, 4096 if label in KEEP_STRIPS else 1024), 4096 if rows == 128 else 1024)
    args = [each.astype(np.float32) if isinstance(each, np.ndarray) else each for each in arguments(*shape)]
    memory = profile(kernel, "trn1")(*args)[1].to_dict()["memory"]
    assert all(use["peak_bytes"] <= use["capacity_bytes"] for use in memory.values())


@pytest.mark.embedded
@pytest.mark.parametrize("label", a_share_of(WALK_THE_ROWS))
def test_sbuf_use_does_not_grow_with_the_rows(label):
    kernel, arguments, _ = KERNELS[label]
    rows = 17_408 if label in KEEP_STRIPS else 6144  # more than any of them keeps, or loads ahead
    short, long = (profile(kernel)(*arguments(each, 256))[1].to_dict() for each in (rows, rows + 4096))
    assert long["memory"] == short["memory"]
    assert long["modelled_ns"] / (rows + 4096) < 1.025 * short["modelled_ns"] / rows


@pytest.mark.embedded
def test_a_dma_to_or_from_run_time_addresses_has_one_lane_or_a_multiple_of_16(monkeypatch):
    """AWS's library says that it must, but AWS's pages do not, so the simulator lets others pass."""
    lanes, dma_copy = [], nisa.dma_copy

    def counting(dst, src, **options):
        if dst.is_indirect() or src.is_indirect():
            lanes.append(dst.shape[0] if dst.buffer == nl.sbuf else src.shape[0])
        dma_copy(dst, src, **options)

    monkeypatch.setattr(nisa, "dma_copy", counting)
    run(kernel_named("moe_dispatch"), normal((130, 3)), np.zeros((130, 1), np.int32), 4)
    run(kernel_named("sample"), normal((1, 2000)), np.float32([[0.5]]), 1.0, 50, 0.9)
    run(kernel_named("column_argmax"), normal((9, 5)))
    run(kernel_named("decode_attention"), normal((1, 8)), *normal((2, 1, 100, 8)), np.int32([[70]]))
    assert {16} <= set(lanes) <= {1, *range(16, 129, 16)}


@pytest.mark.embedded
@pytest.mark.parametrize(("label", "columns"), a_share_of([(label, each) for label in KERNELS for each in (1, 3)]))
def test_narrow_inputs_can_be_profiled(label, columns):
    kernel, arguments, (rows, _) = KERNELS[label]
    assert profile(kernel[2])(*arguments(min(rows, 4099), columns))[1].to_dict()["lane_slots"]["useful"] > 0


@pytest.mark.embedded
@pytest.mark.parametrize("name", NAMES)
def test_each_file_runs_alone(name, capsys):
    path = ROOT / "kernels" / f"{name}.py"
    assert not re.search(r"^from (\.|kernels)", path.read_text(), re.MULTILINE)
    runpy.run_path(str(path), run_name="__main__")
    assert "matches NumPy" in capsys.readouterr().out

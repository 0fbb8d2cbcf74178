"""For each rule of the simulator, kernels that keep it and kernels that break it by one argument."""

import numpy as np
import pytest

from nkilib_ext import nisa, nl, simulate
from nkilib_ext.sim.machine.errors import Rule

pytestmark = pytest.mark.embedded
SBUF, PSUM, HBM, F32 = nl.sbuf, nl.psum, nl.shared_hbm, nl.float32
VECTOR, SCALAR, GPSIMD = nisa.engine.vector, nisa.engine.scalar, nisa.engine.gpsimd


def t(*shape, dtype=F32, buffer=SBUF):
    return nl.zeros(shape or (128, 4), dtype, buffer)


def new(*shape, dtype=F32, buffer=SBUF, address=None):
    return nl.ndarray(shape or (128, 4), dtype, buffer, address=address)


def out(tile):
    result = new(*tile.shape, dtype=tile.dtype, buffer=HBM)
    nl.store(result, tile)
    return result


def copy_columns(first):
    tile = t(128, 8)
    nisa.dma_copy(tile[:, first : first + 4], tile[:, 0:4])


def matmul_twice(first):
    sums = nl.ones((4, 4), F32, PSUM)
    nisa.nc_matmul(sums, t(), t(), accumulate=first)
    nisa.nc_matmul(sums, t(), t(), accumulate=True)


def store_lanes(count):
    tile = new()
    nisa.memset(tile[0:32], 1.0)
    return out(tile[0:count])


# rule, a kernel of one argument, a good argument, a bad one
CASES = [
    (Rule.START_LANE, lambda a: nisa.memset(t()[a : a + 8], 0.0), 96, 48),
    (Rule.START_LANE, lambda a: nisa.tensor_copy(t(48, 4), t()[a : a + 48]), 64, 32),
    (Rule.START_LANE, lambda a: nisa.nc_stream_shuffle(t(64, 4), t()[a : a + 1], [255] * 32), 64, 32),
    (Rule.START_LANE, lambda a: new(64, 4, address=(a, 0)), 64, 32),
    (Rule.SAME_START, lambda a: nisa.tensor_tensor(t()[64:], t()[:64], t()[a : a + 64], nl.add), 0, 64),
    (Rule.SAME_START, lambda a: nisa.tensor_scalar(t(32, 4), t()[:32], nl.add, t()[a : a + 32, :1]), 0, 32),
    (Rule.SAME_START, lambda a: nisa.tensor_tensor(t(32, 4), t()[:32], t(buffer=a)[32:64], nl.add), PSUM, SBUF),
    (Rule.BUFFER, lambda a: nisa.tensor_copy(t(), new(buffer=a)), PSUM, HBM),
    (Rule.BUFFER, lambda a: nisa.dma_copy(t(), new(buffer=a)), HBM, PSUM),
    (Rule.BUFFER, lambda a: nisa.tensor_tensor(t(), t(buffer=PSUM), t(buffer=a), nl.add), SBUF, PSUM),
    (Rule.BUFFER, lambda a: nisa.tensor_copy(t(), t(buffer=PSUM), a), VECTOR, GPSIMD),
    (Rule.BUFFER, lambda a: nisa.nc_matmul(new(4, 4, buffer=a), t(), t()), PSUM, SBUF),
    (Rule.BUFFER, lambda a: nl.load(new(buffer=a)), HBM, SBUF),
    (Rule.DTYPE, lambda a: nisa.nc_stream_shuffle(t(), t(dtype=a), [0] * 32), F32, nl.int32),
    (Rule.DTYPE, lambda a: nisa.memset(new(dtype=nl.int32), a), 2, 2.0),
    (Rule.DTYPE, lambda a: nisa.tensor_scalar(t(), t(), nl.add, t(128, 1, dtype=a)), F32, nl.int32),
    (Rule.DTYPE, lambda a: nisa.tensor_tensor(*[t(dtype=a)] * 3, nl.bitwise_or), nl.int16, F32),
    (Rule.DTYPE, lambda a: nisa.tensor_copy_predicated(t(), t(), t(dtype=a)), nl.uint8, F32),
    (Rule.DTYPE, lambda a: nisa.nc_matmul(new(4, 4, buffer=PSUM), t(dtype=a), t(dtype=a)), nl.float16, nl.int8),
    (Rule.DTYPE, lambda a: nisa.nc_matmul(new(4, 4, buffer=PSUM), t(), t(dtype=a)), nl.tfloat32, nl.bfloat16),
    (Rule.DTYPE, lambda a: new(dtype=a), F32, np.float32),
    (Rule.RANK, lambda a: nisa.tensor_tensor(*[t(*[2] * a)] * 3, nl.add), 4, 5),
    (Rule.RANK, lambda a: new(*a), (128, 1), (128,)),
    (Rule.SIZE, lambda a: nisa.tensor_tensor(t(), t(), t(a, 4), nl.add), 128, 1),
    (Rule.SIZE, lambda a: nisa.tensor_tensor(t(), t(), t(128, a), nl.add), 4, 1),
    (Rule.SIZE, lambda a: nisa.nc_transpose(t(4, a), t(a, 4), VECTOR), 32, 33),
    (Rule.SIZE, lambda a: nisa.nc_matmul(new(4, a, buffer=PSUM), t(), t(128, a)), 512, 513),
    (Rule.SIZE, lambda a: nisa.memset(new(1, a, dtype=nl.uint8), 0), 65535, 65536),
    (Rule.SIZE, lambda a: nisa.memset(new(1, 2, a, dtype=nl.uint8)[:, :, :1], 0), 32767, 32768),
    (Rule.SIZE, lambda a: nisa.max8(t(128, 8), t(128, a)), 8, 7),
    (Rule.SIZE, lambda a: nisa.dma_copy(t(4, 128), new(a, 4, buffer=HBM)), 128, 127),
    (Rule.SIZE, lambda a: nisa.iota(t(), [[1, a]]), 4, 3),
    (Rule.RANGE, lambda a: nl.copy(t()[:, 0:a]), 4, 5),
    (Rule.RANGE, lambda a: nisa.dma_copy(t(1, 4), t()[a]), 127, 128),
    (Rule.RANGE, lambda a: nl.copy(t().ap([[4, 128], [2, 2]], offset=a)), 1, 2),
    (Rule.ALIGNMENT, lambda a: t(dtype=nl.bfloat16)[:, a : a + 2].view(nl.int32), 2, 1),
    (Rule.ALIGNMENT, lambda a: t(128, a, dtype=nl.bfloat16)[:, :2].view(nl.int32), 4, 3),
    (Rule.ALIGNMENT, lambda a: new(buffer=PSUM, address=(0, a)), 2048, 1024),
    (Rule.LANE_STRIDE, lambda a: t()[::a], 1, 2),
    (Rule.LANE_STRIDE, lambda a: t().ap([[a, 2], [1, 4]]), 4, 0),
    (Rule.LANE_STRIDE, lambda a: t(1, 1).broadcast(a, 8), 1, 0),
    (Rule.LAYOUT, lambda a: t(128, 2, 4)[:, :, :a].flatten_dims(1, 2), 4, 3),
    (Rule.LAYOUT, lambda a: t()[:, ::a].view(nl.uint8), 1, 2),
    (Rule.SHUFFLE_MASK, lambda a: nisa.nc_stream_shuffle(t(), t(), [0] * a), 32, 31),
    (Rule.SHUFFLE_MASK, lambda a: nisa.nc_stream_shuffle(t(), t(), [a] * 32), 255, 32),
    (Rule.SHUFFLE_MASK, lambda a: nisa.nc_stream_shuffle(new(128, 4)[0:32], t(64, 4), [a] * 32), 31, 32),
    (Rule.ARGUMENT, lambda a: nisa.nc_matmul(new(4, 4, buffer=PSUM), nl.full((8, 4), a, F32), t(8, 4), True), 1.0, 0.5),
    (Rule.SHUFFLE_MASK, lambda a: nisa.nc_stream_shuffle(t(), t(), [a] * 32), 1, 1.0),
    (Rule.SHUFFLE_MASK, lambda a: nisa.nc_stream_shuffle(t(a, 4), t(1, 4), [0] * 32), 32, 128),
    (Rule.OVERLAP, copy_columns, 4, 2),
    (Rule.CAPACITY, lambda a: new(128, a), 53246, 53247),
    (Rule.CAPACITY, lambda a: new(128, a, buffer=PSUM), 4096, 4097),
    (Rule.CAPACITY, lambda a: new(a, 4), 128, 129),
    (Rule.CAPACITY, lambda a: new(address=(0, a)), 212968, 212972),
    (Rule.ACCUMULATE, matmul_twice, False, True),
    (Rule.ENGINE, lambda a: nisa.memset(t(), 0.0, a), GPSIMD, SCALAR),
    (Rule.ENGINE, lambda a: nisa.tensor_scalar(t(), t(), a, 1.0, engine=SCALAR), nl.add, nl.maximum),
    (Rule.ARGUMENT, lambda a: nisa.tensor_tensor(t(), t(), t(), a), nl.multiply, nl.divide),
    (Rule.ARGUMENT, lambda a: nisa.tensor_tensor(t(), t(), t(), a), nl.add, np.add),
    (Rule.ARGUMENT, lambda a: nisa.tensor_reduce(t(128, 1), nl.add, t(), a), 1, 0),
    (Rule.ARGUMENT, lambda a: nisa.tensor_partition_reduce(t(1, 4), a, t()), nl.maximum, nl.minimum),
    (Rule.ARGUMENT, lambda a: nisa.tensor_copy_predicated(t(), t(), t(dtype=nl.uint8), a), False, True),
    (Rule.ARGUMENT, lambda a: a(t(), t()), nl.multiply, nl.divide),
    (Rule.ARGUMENT, lambda a: nl.power(t(), a()), t, float),
    (Rule.ARGUMENT, lambda a: nisa.tensor_scalar(t(), t(), nl.abs, a), None, 5.0),
    (Rule.ARGUMENT, lambda a: nisa.tensor_scalar(t(), t(), nl.add, 1.0, a), np.True_, "yes"),
    (Rule.SIZE, lambda a: nisa.memset(new(1, a, dtype=nl.uint8, buffer=PSUM), 0), 4096, 4097),
    (Rule.RANGE, lambda a: nisa.nc_n_gather(t(), t(), nl.full((128, 4), a, nl.uint32)), 3, 4),
    (Rule.BUFFER, lambda a: nl.rsqrt(t(buffer=a)), SBUF, PSUM),
    (Rule.RANK, lambda a: nisa.max8(t(128, *a), t(128, 8)), (2, 4), (2, 2, 2)),
    (Rule.ENGINE, lambda a: nisa.dma_copy(t(), t(), dge_mode=nisa.dge_mode[a], engine=SCALAR), "hwdge", "swdge"),
    (Rule.UNINITIALISED, store_lanes, 32, 33),
    (Rule.LAUNCH, lambda a: out(t()) if a else t(), True, False),
    (Rule.PYTHON_VALUE, lambda a: t() == a, None, 0),
    (Rule.NAME, lambda a: getattr(nisa, a), "max8", "max9"),
    (Rule.NOT_MODELLED, lambda a: a((128, 4), F32), nl.zeros, nl.rand),
]


@pytest.mark.parametrize(("rule", "kernel", "good", "bad"), CASES, ids=[case[0].name for case in CASES])
def test_a_rule_stops_the_bad_kernel_at_its_line_and_lets_the_good_one_run(rule, kernel, good, bad):
    about_outputs = rule in (Rule.UNINITIALISED, Rule.LAUNCH)
    run = simulate(kernel if about_outputs else lambda argument: kernel(argument) is None)
    run(good)
    with pytest.raises(AssertionError) as caught:
        run(bad)
    _, where, source, named, way_out = str(caught.value).splitlines()
    assert where.startswith(f"  at {__file__}:")
    assert source.strip()
    assert named == f"  rule: {rule.value}"
    assert way_out.removeprefix("  way out: ")


def test_every_rule_has_a_case():
    tested_elsewhere = {
        Rule.TRACED_ONCE,
        Rule.PLACEMENT,
        Rule.DIFFERS_ON_DEVICE,
        Rule.NAN,
        Rule.SPREAD_NAN,
        Rule.LARGE_INTEGER,
        Rule.LIMIT,
        Rule.DEADLOCK,
        Rule.RACE,
        Rule.SAME_BRANCHES,
    }
    assert {case[0] for case in CASES} == set(Rule) - tested_elsewhere


@pytest.mark.parametrize(
    ("kernel", "oldest", "older"),
    [
        (lambda: nisa.tensor_copy(t(), t(), SCALAR), "trn2", "trn1"),
        (lambda: nisa.activation(t(), nl.exp, t(), bias=1.0), "trn2", "inf2"),
        (lambda: nisa.activation(t(), nl.reciprocal, t(), bias=nl.ones((128, 1), F32)), "trn2", "trn1"),
        (lambda: nisa.nc_transpose(new(4, 128, dtype=nl.float16, buffer=PSUM), t(dtype=nl.float16)), "trn2", "trn1"),
        (lambda: nisa.tensor_scalar(t(), t(), nl.relu, None), "trn3", "trn2"),
        (lambda: nisa.nc_matmul(new(4, 4, buffer=PSUM), *[t(dtype=nl.float8_e4m3fn)] * 2), "trn3", "trn2"),
        (lambda: nisa.nc_matmul(new(4, 4, dtype=nl.bfloat16, buffer=PSUM), t(), t()), "trn3", "trn2"),
        (lambda: nisa.activation(t(), nl.copy, t(), bias=t(128, 1)), "trn2", "trn1"),
        (lambda: new(128, 50000), "trn2", "trn1"),
        (lambda: nisa.nc_matmul(new(4, 4096, buffer=PSUM), t(), t(128, 4096)), "trn3", "trn2"),
        (lambda: matmul_twice(True), "trn3", "trn2"),
    ],
)
def test_what_a_later_chip_adds_is_refused_on_an_earlier_one(kernel, oldest, older):
    simulate(lambda: kernel() is None, oldest)()
    with pytest.raises(AssertionError, match="rule:"):
        simulate(lambda: kernel() is None, older)()


@pytest.mark.parametrize(
    ("action", "name"),
    [
        (lambda: nisa.rng(t()), "nki.isa.rng"),
        (lambda: nl.dropout(t(), 0.5), "nki.language.dropout"),
        (lambda: __import__("nki.collectives").collectives.all_gather_v(), "nki.collectives.all_gather_v"),
        (lambda: new(dtype=nl.float8_e5m2_x4), "MX format nl.float8_e5m2_x4"),
        (lambda: t()[:, ::2].indirect(t(dtype=nl.uint16)), "on a view with gaps"),
        (lambda: t() * t(), "use nl.multiply"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(action, name):
    with pytest.raises(AssertionError, match=f"{name}.*is not modelled"):
        simulate(action)()

"""The rules that belong to one compute instruction: a call that keeps each, and one that breaks it by one argument."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nl, simulate
from nkilib_ext.sim.machine.errors import Rule
from tests.sim.on_tiles import new, t

pytestmark = pytest.mark.embedded
COMMAND, ENGINE = nisa.reduce_cmd, nisa.engine
F32, I32, FP8 = nl.float32, nl.int32, nl.float8_e5m2


def reduced(op0=nl.add, reduce_op=nl.add, **options):
    nisa.tensor_scalar_reduce(t(), t(), op0, 1.0, reduce_op, t(128, 1), **options)


def cumulative(dtype=F32, op1=nl.add, **options):
    nisa.tensor_scalar_cumulative(t(), t(dtype=dtype), nl.add, op1, 1.0, **options)


def in_range(compare=nl.less, dtype=F32, **options):
    nisa.range_select(t(), t(), compare, nl.less, t(128, 1), t(128, 1, dtype=dtype), **options)


def activated(op=nl.exp, op0=nl.multiply, op1=nl.add, imm0=1.0, imm1=1.0, **options):
    nisa.activate2(t(), op, t(), imm0, imm1, op0, op1, **options)


def fused(op0=nl.add, op1=nl.add, **options):
    nisa.scalar_tensor_tensor(t(dtype=I32), t(dtype=I32), op0, 1, op1, t(dtype=I32), **options)


def gather(lanes=16, index=0, columns=1, run=1, width=None, **options):
    indices = nl.full((lanes, columns), index, nl.uint16)
    options.setdefault("num_valid_indices", 16 * columns)
    nisa.local_gather(t(lanes, width or 16 * columns * run), t(lanes, 8), indices, run, **options)


def top(lanes=16, n=32, k=8, columns=2, dtype=nl.bfloat16, **options):
    values, places = new(lanes, k, dtype=nl.bfloat16), new(lanes, k, dtype=nl.uint32)
    nisa.topk(values, places, t(lanes, columns, dtype=dtype), n, **options)


def nonzero(width=5, **options):
    nisa.nonzero_with_count(t(128, width, dtype=I32), t(), **options)


def tiled(position=(0, 0), size=(64, 64), lanes=32, columns=32):
    dst = new(columns, 4, buffer=nl.psum)
    nisa.nc_matmul(dst, t(lanes, columns), t(lanes, 4), tile_position=position, tile_size=size)


def double_row(dtype=FP8, shape=(2, 4), perf_mode="double_row", **options):
    inputs = t(32, *shape, dtype=dtype), t(32, 2, 4, dtype=dtype)
    nisa.nc_matmul(new(4, 4, buffer=nl.psum), *inputs, perf_mode=perf_mode, **options)


def transposed_bytes(width=16, start=0, step=2):
    places = new(4, width, dtype=FP8, buffer=nl.psum)
    nisa.nc_transpose(places[:, start : start + 7 * step + 1 : step], t(8, 4, dtype=FP8))


def summed(dtype=F32, buffer=nl.sbuf, **options):
    nisa.tensor_reduce(t(128, 1), nl.add, t(dtype=dtype, buffer=buffer), 1, engine=ENGINE.gpsimd, **options)


# rule, a kernel of one argument, a good argument, a bad one
CASES = [
    (Rule.ARGUMENT, lambda a: reduced(op0=a), nl.maximum, nl.bitwise_or),
    (Rule.ARGUMENT, lambda a: reduced(reduce_op=a), nl.min, nl.subtract),
    (Rule.ARGUMENT, lambda a: reduced(reverse0=a), False, True),
    (Rule.ARGUMENT, lambda a: reduced(reduce_cmd=a), COMMAND.reduce, COMMAND.idle),
    (Rule.ARGUMENT, lambda a: reduced(reduce_cmd=COMMAND.load_reduce, reduce_init=a), 0.0, None),
    (Rule.ARGUMENT, lambda a: reduced(reduce_cmd=a, reduce_init=1.0), COMMAND.load_reduce, COMMAND.reduce),
    (Rule.DTYPE, lambda a: cumulative(dtype=a), nl.int16, I32),
    (Rule.ARGUMENT, lambda a: cumulative(op1=a), nl.subtract, nl.logical_or),
    (Rule.ARGUMENT, lambda a: cumulative(reduce_cmd=COMMAND.load_reduce, imm1=a), 0.0, None),
    (Rule.ARGUMENT, lambda a: nisa.exponential(t(), t(), reduce_init=a), 0.0, 1.0),
    (Rule.DTYPE, lambda a: nisa.exponential(t(dtype=a), t()), I32, nl.uint32),
    (Rule.ARGUMENT, lambda a: in_range(compare=a), nl.equal, nl.not_equal),
    (Rule.DTYPE, lambda a: in_range(dtype=a), F32, I32),
    (Rule.ARGUMENT, lambda a: in_range(on_false_value=a), -3.4028235e38, -9984.0),
    (Rule.RANGE, lambda a: in_range(range_start=a), 2**24 - 3, 2**24 - 2),
    (Rule.ARGUMENT, lambda a: activated(op0=nl.add, op1=a), nl.bypass, nl.add),
    (Rule.ARGUMENT, lambda a: activated(op1=a, reverse1=True), nl.subtract, nl.bypass),
    (Rule.ARGUMENT, lambda a: activated(op1=a, imm1=None), nl.bypass, nl.add),
    (Rule.DTYPE, lambda a: activated(imm0=t(128, 1), imm1=t(128, 1, dtype=a)), F32, nl.bfloat16),
    (Rule.ARGUMENT, lambda a: activated(reduce_op=a, reduce_cmd=COMMAND.reduce), nl.abs_min, nl.multiply),
    (Rule.ENGINE, lambda a: activated(engine=a), ENGINE.gpsimd, ENGINE.unknown),
    (Rule.ENGINE, lambda a: activated(op=a, engine=ENGINE.gpsimd), nl.silu, nl.tanh),
    (Rule.ENGINE, lambda a: activated(op=nl.log1p, engine=a), ENGINE.gpsimd, ENGINE.scalar),
    (Rule.ENGINE, lambda a: activated(reduce_res=t(128, 1), engine=a), ENGINE.scalar, ENGINE.gpsimd),
    (Rule.BUFFER, lambda a: nisa.activation(t(), nl.exp, t(buffer=a), engine=ENGINE.gpsimd), nl.sbuf, nl.psum),
    (Rule.ARGUMENT, lambda a: nisa.activation(t(), a, t()), nl.relu, nl.prelu),
    (Rule.RANK, lambda a: nisa.activation(t(2, 16), nl.exp, t(*a)), (2, 2, 2, 4), (2, 2, 2, 2, 2)),
    (Rule.RANK, lambda a: nisa.select_reduce(t(*a), t(2, 8, dtype=nl.uint8), t(2, 8), 0.0), (2, 2, 4), (2, 2, 2, 2)),
    (Rule.DIFFERS_ON_DEVICE, lambda a: gather(run=2, width=a), 32, 40),
    (Rule.DIFFERS_ON_DEVICE, lambda a: nisa.activation(t(), nl.sin, nl.full((128, 4), a, F32)), 3.0, 4.0),
    (Rule.ARGUMENT, lambda a: fused(nl.bitwise_or, a), nl.bitwise_and, nl.add),
    (Rule.ARGUMENT, lambda a: fused(a, a, reduce_res=t(128, 1)), nl.add, nl.bitwise_or),
    (Rule.ARGUMENT, lambda a: fused(reduce_op=a), nl.add, nl.maximum),
    (Rule.ARGUMENT, lambda a: summed(negate=a), False, True),
    (Rule.BUFFER, lambda a: summed(buffer=a), nl.sbuf, nl.psum),
    (Rule.NOT_MODELLED, lambda a: summed(dtype=a), nl.int16, I32),
    (Rule.SIZE, lambda a: nisa.bn_stats(t(128, 6), t(128, a)), 512, 513),
    (Rule.SIZE, lambda a: nisa.bn_aggr(t(128, 2), t(128, a)), 9, 8),
    (Rule.SIZE, lambda a: gather(lanes=a), 48, 40),
    (Rule.RANGE, lambda a: gather(index=a, run=2), 6, 7),
    (Rule.ARGUMENT, lambda a: gather(run=a), 4, 3),
    (Rule.SIZE, lambda a: gather(columns=a), 256, 257),
    (Rule.SIZE, lambda a: gather(num_valid_indices=a), 16, 17),
    (Rule.SIZE, lambda a: gather(width=a), 16, 15),
    (Rule.SIZE, lambda a: top(lanes=a), 32, 24),
    (Rule.SIZE, lambda a: top(n=a), 32, 33),
    (Rule.SIZE, lambda a: top(n=a, k=1), 8, 7),
    (Rule.SIZE, lambda a: top(n=a, columns=4096), 65535, 65536),
    (Rule.SIZE, lambda a: top(k=a), 32, 33),
    (Rule.SIZE, lambda a: top(n=9000, k=8193, columns=600, sorted=a), False, True),
    (Rule.DTYPE, lambda a: top(dtype=a), nl.bfloat16, F32),
    (Rule.SIZE, lambda a: nonzero(width=a), 5, 4),
    (Rule.DTYPE, lambda a: nonzero(padding_val=a), 2**31 - 1, 2**31),
    (Rule.SIZE, lambda a: nisa.sequence_bounds(t(a, 2, 4), t(a, 4)), 1, 2),
    (Rule.RANGE, lambda a: nisa.sequence_bounds(t(1, 2, 4), nl.full((1, 4), a, F32)), 1.0, -1.0),
    (Rule.RANGE, lambda a: nisa.sequence_bounds(t(1, 2, 4), nl.full((1, 4), a, F32)), 1.0, 1.5),
    (Rule.ARGUMENT, lambda a: tiled(position=a), (64, 64), ()),
    (Rule.ARGUMENT, lambda a: tiled(position=a), (0, 64), (0, 32)),
    (Rule.ARGUMENT, lambda a: tiled(position=a), (64, 0), (128, 0)),
    (Rule.ARGUMENT, lambda a: tiled(position=a), [0, 0], np.zeros(3)),
    (Rule.ARGUMENT, lambda a: tiled(size=a), (32, 128), (40, 128)),
    (Rule.SIZE, lambda a: tiled(lanes=a), 64, 65),
    (Rule.SIZE, lambda a: tiled(columns=a), 64, 65),
    (Rule.DTYPE, lambda a: double_row(dtype=a), FP8, nl.bfloat16),
    (Rule.SIZE, lambda a: double_row(shape=a), (2, 2, 2), (4, 2)),
    (Rule.ARGUMENT, lambda a: double_row(perf_mode=a), "double_row", "double"),
    (Rule.ARGUMENT, lambda a: double_row(tile_position=(0, 0), tile_size=a), (64, 128), (128, 64)),
    (Rule.ARGUMENT, lambda a: double_row(is_transpose=a), False, True),
    (Rule.ALIGNMENT, lambda a: transposed_bytes(step=a), 2, 1),
    (Rule.ALIGNMENT, lambda a: transposed_bytes(width=20, start=a), 4, 1),
    (Rule.ALIGNMENT, lambda a: transposed_bytes(width=a), 16, 15),
]


def run(kernel, target="trn3"):
    simulate(lambda: kernel() is None, target)()


@pytest.mark.parametrize(("rule", "kernel", "good", "bad"), CASES, ids=[case[0].name for case in CASES])
def test_a_rule_stops_the_bad_call_and_lets_the_good_one_run(rule, kernel, good, bad):
    run(lambda: kernel(good))
    with pytest.raises(SimulationError) as caught:
        run(lambda: kernel(bad))
    assert f"rule: {rule.value}" in str(caught.value)


@pytest.mark.parametrize(
    ("kernel", "oldest", "older"),
    [
        (in_range, "trn2", "trn1"),
        (nonzero, "trn2", "trn1"),
        (double_row, "trn2", "trn1"),
        (summed, "trn2", "trn1"),
        (lambda: tiled(size=(32, 128)), "trn2", "trn1"),
        (lambda: nisa.activation(t(), nl.exp, t(), engine=ENGINE.gpsimd), "trn2", "trn1"),
        (activated, "trn3", "trn2"),
        (lambda: nisa.exponential(t(), t()), "trn3", "trn2"),
        (lambda: nl.log1p(t()), "trn3", "trn2"),
    ],
)
def test_what_a_later_chip_adds_is_refused_on_an_earlier_one(kernel, oldest, older):
    run(kernel, oldest)
    with pytest.raises(SimulationError, match=Rule.ENGINE.value):
        run(kernel, older)

"""One case for every price, with figures worked out by hand from its source."""

import functools

from nkilib_ext import nisa, nl
from nkilib_ext.chips import CHIPS
from nkilib_ext.prices import Kind
from nkilib_ext.sim.machine.launching.launch import as_kernel, launch
from nkilib_ext.sim.machine.options import Options

BF16, F16, F32, I32, PSUM = nl.bfloat16, nl.float16, nl.float32, nl.int32, nl.psum
N = 512
hardware_dma = functools.partial(nisa.dma_copy, dge_mode=nisa.dge_mode.hwdge)
vector_scalar = functools.partial(nisa.tensor_scalar, engine=nisa.engine.vector)


def t(dtype=F32, buffer=nl.sbuf, shape=(128, N)):
    return nl.ndarray(shape, dtype, buffer)


def hbm(dtype=F32, shape=(128, N)):
    return nl.ndarray(shape, dtype, nl.hbm)


@functools.cache
def trace(kernel):
    """Traced on Trn3, which accepts the most, and then priced for any target."""
    return launch(as_kernel(kernel), (), {}, Options("trn3", record=True))[1].instructions


def of(kernel, kind=None, engine=None, **cost):
    """The kernel's instructions, if need be relabelled as another kind of work."""
    return lambda: [
        each._replace(cost=each.cost._replace(kind=kind or each.cost.kind, **cost), engine=engine or each.engine)
        for each in trace(kernel)
    ]


def copy():
    nisa.tensor_copy(t(), t())


def load():
    hardware_dma(t(), hbm())


def load_at_an_offset():
    hardware_dma(t(), hbm().ap([[N, 128], [1, N]], scalar_offset=nl.zeros((1, 1), I32), indirect_dim=0))


def gather():
    nisa.nc_n_gather(t()[:, :128], t(shape=(128, 1024)), nl.zeros((128, 128), nl.uint32))


def within_sbuf():
    hardware_dma(t(), t())


def within_hbm():
    hardware_dma(hbm(), hbm())


def tiny_load(mode):
    return of(lambda: nisa.dma_copy(t()[:, :4], hbm()[:, :4], dge_mode=mode))


def matmul(dtype, lanes=128, **hints):
    return of(lambda: nisa.nc_matmul(t(F32, PSUM), t(dtype)[:lanes, :128], t(dtype)[:lanes], **hints))


# What is expected of a target is a pair: when the last result is ready, and for how long the last instruction is busy.
def on_trn1(cycles, clock=1.12):
    return (cycles + 100) / clock, cycles / clock


def vector(ns, trn1_cycles=None, hold=None):
    """Measured on Trn2. The others take as many cycles, unless AWS has a formula for Trn1."""
    trn2 = ns, ns - 83 if hold is None else hold
    trn1 = on_trn1(trn1_cycles) if trn1_cycles else tuple(each * 0.96 / 1.12 for each in trn2)
    return {"trn1": trn1, "trn2": trn2, "trn3": tuple(each * 0.96 / 1.2 for each in trn2)}


def scalar(ns, trn1_cycles=N, trn3_hold=7 + 0.833 * N):
    return {"trn1": on_trn1(trn1_cycles, 1.4), "trn2": (ns, ns - 83), "trn3": (trn3_hold + 108, trn3_hold)}


def gpsimd(ns):
    return {"trn1": (ns * 1.2 / 1.4,) * 2, "trn2": (ns, ns), "trn3": (ns, ns)}


def tensor(cycles, latency):
    """A first instruction finds the engine cold, and so at half speed, except on Trn1."""
    trn2 = latency + 2 * cycles / 2.4, 2 * cycles / 2.4
    return {"trn1": (trn2[0] * 2.4 / 2.8, cycles / 2.8), "trn2": trn2, "trn3": trn2}


def everywhere(result, busy):
    return dict.fromkeys(("trn1", "trn2", "trn3"), (result, busy))


def dma(latencies, moving, issues=(600, 600, 165)):
    """Each argument has a figure for Trn1, Trn2 and Trn3. A single time for moving holds for all three."""
    moving = moving if isinstance(moving, list) else [moving] * 3
    figures = zip(("trn1", "trn2", "trn3"), latencies, moving, issues, strict=True)
    return {target: (latency + ns, max(issue, ns)) for target, latency, ns, issue in figures}


def moving(rates=(17, 23, 33), size=4 * N, rows=8):
    """The busiest DMA engine moves ``rows`` descriptors of ``size`` bytes."""
    return [rows * (descriptor + size / rate) for descriptor, rate in zip((6, 6, 3.4), rates, strict=True)]


LOAD, STORE, IN_SBUF = (1300, 1300, 590), (1080, 1080, 590), (1100, 1100, 590)
HBM_RATES = 17, 23, 38.3
ONE_A_CYCLE = 155 + 1.04 * N
NAMES = [chip.name for chip in CHIPS]
HALF_ON_TRN3 = {"trn3": (115 + 0.417 * N, 7 + 0.417 * N)}
ACTIVATION = scalar(205 + 0.83 * N, trn3_hold=18 + 0.833 * N)
CASES = {
    "shuffle": (
        of(lambda: nisa.nc_stream_shuffle(t(BF16), t(BF16), [0] * 32)),
        vector(143 + 1.05 * N, N, hold=169 + 1.05 * N),
    ),
    "copy": (of(copy), vector(154 + 0.53 * N, N)),
    "tiny copy": (of(lambda: nisa.tensor_copy(t()[:, :3], t()[:, :3])), vector(154 + 0.53 * 3, 64)),
    "narrowing copy": (of(lambda: nisa.tensor_copy(t(BF16), t())), vector(154 + 0.53 * N, N)),
    "widening copy": (of(lambda: nisa.tensor_copy(t(), t(BF16))), vector(153 + 0.8 * N, N)),
    "16-bit copy": (of(lambda: nisa.tensor_copy(t(BF16), t(F16))), vector(156 + 0.27 * N, N)),
    "16-bit integer copy": (of(lambda: nisa.tensor_copy(t(nl.int16), t(nl.int16))), vector(156 + 0.27 * N, N)),
    "strided 16-bit copy": (
        of(lambda: nisa.tensor_copy(t(BF16)[:, ::2], t(BF16)[:, :256])),
        vector(156 + 0.53 * 256, 256),
    ),
    "widely strided copy": (
        of(lambda: nisa.tensor_copy(t(), t(shape=(128, 8 * N))[:, ::8])),
        vector(156 + 1.05 * N, 2 * N),
    ),
    "copy from PSUM": (
        of(lambda: nisa.tensor_copy(t(), t(F32, PSUM))),
        vector(156 + 1.05 * N, N) | {"trn3": (532.5, 439.5)},
    ),
    "copy to PSUM": (of(lambda: nisa.tensor_copy(t(F32, PSUM), t())), vector(156 + 1.05 * N, N)),
    "tensor_scalar": (of(lambda: vector_scalar(t(), t(), nl.add, 1.0)), vector(154 + 0.53 * N, N)),
    "by a column": (of(lambda: vector_scalar(t(), t(), nl.add, t()[:, :1])), vector(219 + 0.53 * N, N)),
    "16-bit tensor_scalar": (of(lambda: vector_scalar(t(F16), t(F16), nl.add, 1.0)), vector(156 + 0.27 * N, N)),
    "PSUM tensor_scalar": (of(lambda: vector_scalar(t(), t(F32, PSUM), nl.add, 1.0)), vector(156 + 1.05 * N, N)),
    "16-bit PSUM tensor_scalar": (
        of(lambda: vector_scalar(t(BF16), t(BF16, PSUM), nl.add, 1.0)),
        vector(156 + 0.53 * N, N),
    ),
    "tensor_tensor": (of(lambda: nisa.tensor_tensor(t(), t(), t(), nl.add)), vector(157 + 1.02 * N, 2 * N)),
    "PSUM tensor_tensor": (of(lambda: nisa.tensor_tensor(t(), t(), t(F32, PSUM), nl.add)), vector(157 + 1.02 * N, N)),
    "bfloat16 sum": (of(lambda: nisa.tensor_tensor(t(BF16), t(BF16), t(BF16), nl.add)), vector(161 + 0.52 * N, N)),
    "float16 maximum": (
        of(lambda: nisa.tensor_tensor(t(F16), t(F16), t(F16), nl.maximum)),
        vector(161 + 0.52 * N, 2 * N),
    ),
    "scalar_tensor_tensor": (
        of(lambda: nisa.scalar_tensor_tensor(t(), t(), nl.add, 1.0, nl.add, t())),
        vector(ONE_A_CYCLE, 2 * N),
    ),
    "bfloat16 scalar_tensor_tensor": (
        of(lambda: nisa.scalar_tensor_tensor(t(BF16), t(BF16), nl.subtract, 1.0, nl.multiply, t(BF16))),
        vector(ONE_A_CYCLE, N),
    ),
    "predicated": (of(lambda: nisa.tensor_copy_predicated(t(), t(), t(nl.uint8))), vector(ONE_A_CYCLE, 2 * N)),
    "predicated from PSUM": (
        of(lambda: nisa.tensor_copy_predicated(t(), t(F32, PSUM), t(nl.uint8))),
        vector(ONE_A_CYCLE, N),
    ),
    "predicated number": (
        of(lambda: nisa.tensor_copy_predicated(t(), 1.0, t(nl.uint8))),
        vector(156 + 1.11 * N, 2 * N),
    ),
    "select": (of(lambda: nisa.select_reduce(t(), t(nl.uint8), t(), 0.0)), vector(ONE_A_CYCLE)),
    "select with its maximum": (
        of(lambda: nisa.select_reduce(t(), t(nl.uint8), t(), 0.0, t()[:, :1], nisa.reduce_cmd.reset_reduce)),
        vector(ONE_A_CYCLE + 67),
    ),
    "reduce": (of(lambda: nisa.tensor_reduce(t()[:, :1], nl.add, t(), 1)), vector(153 + 1.04 * N, N)),
    "bfloat16 reduce": (
        of(lambda: nisa.tensor_reduce(t(BF16)[:, :1], nl.maximum, t(BF16), 1)),
        vector(153 + 1.04 * N, N / 2),
    ),
    "scan": (of(lambda: nisa.tensor_tensor_scan(t(), t(), t(), 0.0, nl.multiply, nl.add)), vector(1224.4, 2 * N)),
    "reciprocal": (of(lambda: nisa.reciprocal(t(), t())), vector(152 + 6.25 * N, 8 * N)),
    "max8": (of(lambda: nisa.max8(t()[:, :8], t())), vector(170 + 1.04 * N, N)),
    "statistics": (of(copy, Kind.STATISTICS), vector(ONE_A_CYCLE)),
    "merged statistics": (of(lambda: nisa.bn_aggr(t()[:, :2], t()[:, :300])), vector(155 + 300 * 13 / 3 / 0.96)),
    "tensor_scalar with its sum": (
        of(lambda: nisa.tensor_scalar_reduce(t(), t(), nl.add, 1.0, nl.add, t()[:, :1])),
        vector(156 + 1.05 * N + 67, N + 64.32),
    ),
    "exponential": (of(copy, Kind.EXPONENTIAL), vector(ONE_A_CYCLE) | {"trn3": (327.5, 234.5)}),
    "memset": (of(lambda: nisa.memset(t(), 0.0)), vector(57 + 0.83 * N, N, hold=57 + 0.83 * N)),
    "16-bit zeros": (of(lambda: nisa.memset(t(F16), 0.0)), vector(57 + 0.83 * N, N / 2, hold=57 + 0.83 * N)),
    "vector transpose": (of(lambda: nisa.nc_transpose(t()[:32, :32], t()[:32, :32])), vector(233, 64, hold=234)),
    "scalar copy": (of(copy, engine="scalar"), scalar(189 + 0.84 * N)),
    "scalar copy from PSUM": (of(lambda: nisa.tensor_copy(t(), t(F32, PSUM)), engine="scalar"), scalar(167 + 0.84 * N)),
    "widely strided scalar copy": (
        of(lambda: nisa.tensor_copy(t(), t(shape=(128, 4 * N))[:, ::4]), engine="scalar"),
        scalar(189 + 0.84 * 2 * N, 2 * N, trn3_hold=7 + 0.833 * 2 * N),
    ),
    "16-bit scalar copy": (
        of(lambda: nisa.tensor_copy(t(F16), t(F16)), engine="scalar"),
        scalar(189 + 0.84 * N) | HALF_ON_TRN3,
    ),
    "scalar tensor_scalar": (of(copy, Kind.TENSOR_SCALAR, "scalar"), scalar(205 + 0.83 * N)),
    "16-bit scalar tensor_scalar": (
        of(lambda: nisa.tensor_copy(t(F16), t(F16)), Kind.TENSOR_SCALAR, "scalar"),
        scalar(205 + 0.83 * N) | HALF_ON_TRN3,
    ),
    "activation": (of(lambda: nisa.activation(t(), nl.square, t())), ACTIVATION),
    "with a bias": (
        of(lambda: nisa.activation(t(), nl.square, t(), t()[:, :1])),
        scalar(296 + 0.83 * N, trn3_hold=19 + 0.833 * N),
    ),
    "tensor_scalar that names no engine": (of(lambda: nisa.tensor_scalar(t(), t(), nl.multiply, 2.0)), ACTIVATION),
    "by a column, with no engine named": (
        of(lambda: nisa.tensor_scalar(t(), t(), nl.multiply, t()[:, :1])),
        scalar(387 + 0.83 * N, trn3_hold=20 + 0.833 * N),
    ),
    "with a table": (
        of(lambda: nisa.activation(t(), nl.exp, t())),
        {target: (1283 + ns, busy) for target, (ns, busy) in ACTIVATION.items()},
    ),
    "with its sum": (
        of(lambda: nisa.activation_reduce(t(), nl.square, t(), nl.add, t()[:, :1])),
        scalar(205 + 293 + 0.83 * N, N + 64, trn3_hold=18 + 293 + 0.833 * N),
    ),
    "matmul": (matmul(BF16), tensor(N, 203)),
    "matmul of one column": (
        of(lambda: nisa.nc_matmul(t(F32, PSUM)[:, :1], t(BF16)[:, :128], t(BF16)[:, :1])),
        {"trn1": (tensor(1, 203)["trn1"][0], 64 / 2.8)} | dict.fromkeys(("trn2", "trn3"), (203.8, 26.67)),
    ),
    "float32 matmul": (matmul(F32), tensor(4 * N, 381)),
    "matmul of tfloat32 with float32": (
        of(lambda: nisa.nc_matmul(t(F32, PSUM), t(nl.tfloat32)[:, :128], t())),
        tensor(4 * N, 381),
    ),
    "widely strided matmul": (
        of(lambda: nisa.nc_matmul(t(F32, PSUM), t()[:, :128], t(shape=(128, 4 * N))[:, ::4])),
        tensor(8 * N, 381),
    ),
    "onezero matmul": (matmul(F32, is_stationary_onezero=True), tensor(2 * N, 381)),
    "short matmul": (matmul(F32, 64), tensor(4 * N, 381) | dict.fromkeys(("trn2", "trn3"), (2765, 1707))),
    "short onezero matmul": (
        matmul(F32, 64, is_stationary_onezero=True),
        tensor(2 * N, 381) | dict.fromkeys(("trn2", "trn3"), (1573, 853.5)),
    ),
    "tensor transpose": (
        of(lambda: nisa.nc_transpose(t(BF16, PSUM)[:, :128], t(BF16)[:, :128])),
        tensor(128, 203) | {"trn3": (309.7, 53.33)},
    ),
    "float32 tensor transpose": (
        of(lambda: nisa.nc_transpose(t(F32, PSUM)[:, :128], t()[:, :128])),
        {"trn1": tensor(512, 381)["trn1"], "trn2": (479, 213), "trn3": (479, 106.5)},
    ),
    # Cold, 16 of these start within the 6800 ns of warming up.
    "matmuls until the engine is warm": (
        lambda: matmul(BF16)() * 20,
        {"trn1": ((19 * N + 2 * N + 203 * 2.4) / 2.8, N / 2.8)}
        | dict.fromkeys(("trn2", "trn3"), (203 + (16 * 2 + 3 + 2) * N / 2.4, N / 2.4)),
    ),
    "iota": (of(lambda: nisa.iota(t(), [[1, N]])), gpsimd((150 + N) / 1.2)),
    "affine_select": (
        of(copy, Kind.AFFINE_SELECT, "gpsimd"),
        gpsimd(177 + 0.85 * N) | {"trn1": ((150 + N) / 1.4,) * 2},
    ),
    "GpSimd float32 sum": (of(copy, Kind.TENSOR_TENSOR, "gpsimd"), gpsimd(1271)),
    "int32 sum": (of(lambda: nisa.tensor_tensor(t(I32), t(I32), t(I32), nl.add)), gpsimd(1271)),
    "GpSimd tensor_scalar": (of(copy, Kind.TENSOR_SCALAR, "gpsimd"), gpsimd(1271)),
    "GpSimd activation": (of(copy, Kind.ACTIVATION, "gpsimd"), gpsimd(1271)),
    "GpSimd copy": (of(copy, engine="gpsimd"), gpsimd(177 + 0.85 * N)),
    "GpSimd memset": (of(copy, Kind.MEMSET, "gpsimd"), gpsimd(177 + 0.85 * N)),
    "gather": (lambda: trace(gather)[-1:], gpsimd(177 + 3.33 * (128 + 1024 / 4))),
    "nonzero": (of(copy, Kind.NONZERO, "gpsimd"), gpsimd(177 + 3.33 * N)),
    "partition reduce": (of(lambda: nisa.tensor_partition_reduce(t()[:1], nl.add, t())), gpsimd(177 + 13.33 * N)),
    "topk": (of(copy, Kind.TOPK, "gpsimd", searched=8000), gpsimd((150 + 4 * 8000 / 16 + N) / 1.2)),
    "register": (of(copy, Kind.REGISTER, "sync"), everywhere(100, 100)),
    "barrier": (of(copy, Kind.BARRIER, "gpsimd"), gpsimd(275)),
    "a reader": (
        of(lambda: nisa.tensor_copy(t(), nl.zeros((128, N), F32))),
        {
            "trn1": ((2 * N + 200) / 1.12, N / 1.12),
            "trn2": (482 + 35 + 425.4, 342.4),
            "trn3": ((482 + 425.4) * 0.8 + 35, 342.4 * 0.8),
        },
    ),
    "load": (of(load), dma(LOAD, moving(HBM_RATES))),
    "load of 3 lanes": (of(lambda: hardware_dma(t()[:3], hbm()[:3])), dma(LOAD, moving(HBM_RATES, rows=3))),
    "store": (of(lambda: hardware_dma(hbm(), t())), dma(STORE, moving(HBM_RATES))),
    "DMA within SBUF": (of(within_sbuf), dma(IN_SBUF, moving())),
    "DMA within HBM": (of(within_hbm), dma(LOAD, moving((8.5, 11.5, 15.6), 512 * N, rows=1 / 16))),
    "repeating load": (
        of(lambda: hardware_dma(t(), hbm().ap([[0, 128], [0, 4], [1, 128]]))),
        dma(LOAD, moving(HBM_RATES, size=512, rows=32)),
    ),
    "strided load": (of(lambda: hardware_dma(t()[:, :256], hbm()[:, ::2])), dma(LOAD, 8 * 256 * 12)),
    "transposing load of 2-byte elements": (
        of(lambda: hardware_dma(t(BF16)[:, :100], hbm(BF16).ap([[1, 128], [N, 100]]))),
        dma(LOAD, 12_800 * 3.6),
    ),
    "store of 2 bytes a lane": (of(lambda: hardware_dma(hbm(BF16)[:, :1], t(BF16)[:, :1])), dma(STORE, 128 * 26)),
    "store of 8 bytes a lane": (of(lambda: hardware_dma(hbm()[:, :2], t()[:, :2])), dma(STORE, 128 * 11)),
    "tiny load": (tiny_load(nisa.dge_mode.hwdge), dma(LOAD, 96)),
    "static descriptors": (tiny_load(nisa.dge_mode.none), dma(LOAD, 96, issues=(170, 170, 120))),
    "descriptors from GpSimd": (tiny_load(nisa.dge_mode.swdge), dma((1850, 1850, 1569), 96, issues=(1206, 1206, 1240))),
    "many descriptors from GpSimd": (
        of(lambda: nisa.dma_copy(t()[:, :4], hbm()[:, :8:2], dge_mode=nisa.dge_mode.swdge)),
        dma((1850, 1850, 1569), 384, issues=(1494, 1494, 1528)),
    ),
    "run-time address": (
        lambda: trace(load_at_an_offset)[-1:],
        dma((1950, 1950, 1240), moving(HBM_RATES), issues=(1250, 1250, 815)),
    ),
    "loads on two cores": (
        lambda: [*trace(load), trace(load)[0]._replace(program=1)],
        dma(LOAD, moving((17 * 657 / 736, 657 / 32, 38.3))),
    ),
    "dma_transpose": (
        of(load, Kind.DMA_TRANSPOSE, descriptors="none"),
        dma(LOAD, moving([0.9 * rate for rate in HBM_RATES], 512 * N, rows=1 / 16), issues=(170, 170, 120)),
    ),
    "dma_transpose within SBUF": (
        of(within_sbuf, Kind.DMA_TRANSPOSE),
        dma((1817, 1817, 1742), moving((8.5, 11.5, 16.5)), issues=[1317] * 3),
    ),
    "dma_compute": (of(load, Kind.DMA_COMPUTE), dma(LOAD, moving(HBM_RATES))),
    "exchange": (of(within_sbuf, Kind.EXCHANGE), dma([1300] * 3, moving())),
    "collective": (of(within_hbm, Kind.COLLECTIVE), dma([7200] * 3, 512 * N / 223)),
}

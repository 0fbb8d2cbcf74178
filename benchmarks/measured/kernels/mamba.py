"""The three versions of the state-space scan in AWS's Mamba tutorial, for one sequence and 16 states."""

from functools import partial

import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Case, Input, Source
from .steps import BANK, LANES, Tensor, activate, combine, like, load, on_every_lane, output, spans


def scan(decay: Tensor, drive: Tensor, initial: Tensor | float = 0.0) -> Tensor:
    states = like(decay)
    nisa.tensor_tensor_scan(states, decay, drive, initial=initial, op0=nl.multiply, op1=nl.add)
    return states


def _times_row(tile: Tensor, row: Tensor, ones: Tensor) -> Tensor:
    return combine(tile, nl.multiply, on_every_lane(row, ones))


@nki.jit
def untiled(delta: Tensor, u: Tensor, a: Tensor, b: Tensor, c: Tensor, *, reload: bool) -> Tensor:
    """Version 1 loads ``delta`` and ``u`` again for every state, and version 2 does not."""
    result = output(delta.shape, delta.dtype)
    ones = nl.ones((1, LANES), nl.float32)
    for channels in spans(delta.shape[0], LANES):
        total = nl.zeros((LANES, delta.shape[1]), delta.dtype)
        for index, state in enumerate(spans(a.shape[1], 1)):
            if reload or index == 0:
                steps, inputs = load(delta[channels, :]), load(u[channels, :])
            decay = activate(nl.exp, steps, scale=load(a[channels, state]))
            b_row = load(b[state, :])
            states = scan(decay, _times_row(combine(steps, nl.multiply, inputs), b_row, ones))
            nisa.tensor_tensor(total, total, _times_row(states, load(c[state, :]), ones), op=nl.add)
        nisa.dma_copy(result[channels, :], total)
    return result


@nki.jit
def tiled(delta: Tensor, u: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Version 3 scans 512 positions at a time, and carries the last state over."""
    result = output(delta.shape, delta.dtype)
    ones = nl.ones((1, LANES), nl.float32)
    for channels in spans(delta.shape[0], LANES):
        total = nl.zeros((LANES, delta.shape[1]), delta.dtype)
        steps, inputs = load(delta[channels, :]), load(u[channels, :])
        for state in spans(a.shape[1], 1):
            rate = load(a[channels, state])
            carried = nl.zeros((LANES, 1), delta.dtype)
            for part in spans(delta.shape[1], BANK):
                decay = activate(nl.exp, steps[:, part], scale=rate)
                b_row = load(b[state, part])
                drive = _times_row(combine(steps[:, part], nl.multiply, inputs[:, part]), b_row, ones)
                states = scan(decay, drive, carried)
                nisa.tensor_copy(carried, states[:, BANK - 1 : BANK])
                weighted = _times_row(states, load(c[state, part]), ones)
                nisa.tensor_tensor(total[:, part], total[:, part], weighted, op=nl.add)
        nisa.dma_copy(result[channels, :], total)
    return result


def reference(delta: Array, u: Array, a: Array, b: Array, c: Array) -> Array:
    state, result = np.zeros_like(a), np.empty_like(u)
    for t in range(u.shape[1]):
        state = np.exp(delta[:, t, None] * a) * state + np.outer(delta[:, t] * u[:, t], b[:, t])
        result[:, t] = state @ c[:, t]
    return result


def operands(channels: int, length: int, states: int) -> list[Input]:
    """Positive steps and negative rates make the state decay."""
    delta, u = Input((channels, length), low=0), Input((channels, length))
    return [delta, u, Input((channels, states), high=0), Input((states, length)), Input((states, length))]


SOURCE = Source(
    credit="AWS's Mamba tutorial",
    repository="aws-neuron/aws-neuron-sdk",
    revision="81ce03ae261e12925e53437a0f690478e6366155",
    path="nki/guides/tutorials/fused_mamba.rst",
    timing="The profiler's total time. The page does not name its device; Trn1 is inferred",
    includes_launch=True,
)
_case = partial(
    Case,
    source=SOURCE,
    target="trn1",
    reference=reference,
    operands=operands,
    sizes={"channels": 4096, "length": 512, "states": 16},
    samples={"channels": (128, 256)},
    small={"channels": 256, "length": 32, "states": 2},
)
CASES = [
    _case(
        name="Mamba, version 1, 256 x 512",
        measured_us=172.93,
        kernel=untiled,
        options={"reload": True},
        sizes={"channels": 256, "length": 512, "states": 16},
        samples={},
    ),
    _case(name="Mamba, version 1, 4096 x 512", measured_us=2340, kernel=untiled, options={"reload": True}),
    _case(name="Mamba, version 2, 4096 x 512", measured_us=1610, kernel=untiled, options={"reload": False}),
    _case(
        name="Mamba, version 3, 4096 x 2048",
        measured_us=6600,
        kernel=tiled,
        sizes={"channels": 4096, "length": 2048, "states": 16},
        small={"channels": 128, "length": 1024, "states": 2},
    ),
]

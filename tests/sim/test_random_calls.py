"""Random views, dtypes and special values, thrown at every instruction: only a result or a SimulationError will do."""

import contextlib
import inspect
import random

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nl, profile, simulate
from nkilib_ext.sim.machine.dtypes import OF_THE_ENGINES, SIZE
from tests.sim.samples import SAMPLES, T

pytestmark = [pytest.mark.embedded, pytest.mark.filterwarnings("ignore::nkilib_ext.SimulationWarning")]
CALLS = 50  # of each instruction
NUMBERS = [0, 1, -1, 3, 255, 2**31, -(2**31), 2**70, 10**400, 0.0, -0.0, 0.5, 1e39, np.inf, -np.inf, np.nan, True]
ODDITIES = [None, "one", (), [1, 2], [[0, 8]], np.ones(3), np.float32(2), np.int8(3), nl.add, nl.exp, np.add]
OPERATORS = [nl.add, nl.multiply, nl.maximum, nl.less, nl.bitwise_xor, nl.left_shift, nl.power, nl.abs, nl.invert]
ENUMS = [*nisa.engine, *nisa.reduce_cmd, *nisa.dge_mode, *nisa.oob_mode, *nisa.matmul_perf_mode]
SPECIAL_WORDS = np.array([0, 1, 0x80000000, 0x7F800000, 0xFF800000, 0x7FC07FC0, 0x7F7FFFFF, 0xFFFFFFFF], np.uint32)


def random_view(rng, spec):
    """A view of the given shape, usually, whose tile holds special values."""
    if rng.random() < 0.4:
        return spec.make()
    dtype = rng.choice(sorted(OF_THE_ENGINES)) if rng.random() < 0.2 else spec.dtype
    buffer = rng.choice([nl.sbuf, nl.psum, nl.private_hbm]) if rng.random() < 0.15 else spec.buffer
    count = int(np.prod(spec.free_shape)) if rng.random() < 0.95 else rng.choice([1, 3, 8, 130])
    lanes = spec.lanes if rng.random() < 0.95 else rng.choice([1, 5, 33, 128])
    words = np.random.default_rng(rng.randrange(99)).choice(SPECIAL_WORDS, (128, 3 * count))
    tile = nl.ndarray(words.shape, nl.uint32, buffer)
    if rng.random() < 0.9:
        tile[...] = nl.load(nl.shared_constant(words)) if rng.random() < 0.7 else nl.ones(words.shape, nl.uint32)
    start = rng.choice([0, 7, 32, 64]) if rng.random() < 0.1 else 0
    wide = tile.view(dtype)[start : start + lanes]
    pitch = 12 * count // SIZE[dtype]
    return rng.choice(
        [
            lambda: wide[:, :count],
            lambda: wide[:, 1 : 1 + 2 * count : 2],
            lambda: wide[:, :1].broadcast(1, count),
            lambda: wide[:, :count].reshape((lanes, 1, count)),
            lambda: wide[:, :count].reshape((lanes, 2, count // 2)).permute((0, 2, 1)) if count % 2 == 0 else wide,
            lambda: tile.view(dtype).ap([[pitch, lanes], [-1, count]], offset=count),
        ]
    )()


def random_arguments(rng, sample):
    arguments = {
        name: random_view(rng, each) if isinstance(each, T) else each for name, each in sample.arguments.items()
    }
    parameters = [each for each in inspect.signature(sample.call).parameters.values() if each.kind != each.VAR_KEYWORD]
    tensors = [each for each in arguments.values() if isinstance(each, nl.NkiTensor)]
    for name in rng.choices([*arguments, *(each.name for each in parameters)], k=rng.choice([0, 1, 1, 2])):
        fitting = OPERATORS if "op" in name else ENUMS if name.endswith(("engine", "mode", "cmd")) else NUMBERS
        arguments[name] = rng.choice(rng.choice([fitting, fitting, ODDITIES, tensors or NUMBERS]))
    return arguments


@pytest.mark.parametrize("name", SAMPLES)
def test_an_instruction_gives_a_result_or_a_simulation_error(name):
    sample, results = SAMPLES[name], 0
    for seed in range(CALLS):
        kernel = sample.kernel(lambda seed=seed: sample.call(**random_arguments(random.Random(seed), sample)) and None)
        target = random.Random(seed).choice(["trn1", "trn3", sample.target, sample.target])
        run = profile(kernel, target) if seed % 4 == 0 else simulate(kernel, target, seed % 4 == 1, seed % 4 == 2)
        with contextlib.suppress(SimulationError):
            run()
            results += 1
    assert results > 0

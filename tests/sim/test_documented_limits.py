"""The declarations and the data flows, against a second reading of AWS's pages that shares nothing with them."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nl, peek, profile, simulate
from nkilib_ext.catalog.device import stored
from nkilib_ext.sim.isa.definition import DEFINITIONS
from nkilib_ext.sim.machine.dtypes import STORAGE
from tests.sim.samples import SAMPLES

pytestmark = pytest.mark.embedded

# The most axes of each operand that is a whole tile, by the pages of NKI 0.7.
RANKS = {
    "tensor_copy": {"dst": 5, "src": 5},
    "nc_stream_shuffle": {"dst": 5, "src": 5},
    "memset": {"dst": 5},
    "iota": {"dst": 5},
    "tensor_copy_predicated": {"dst": 4, "src": 4, "predicate": 4},
    "tensor_tensor": {"dst": 4, "data1": 4, "data2": 4},
    "tensor_scalar": {"dst": 4, "data": 4},
    "scalar_tensor_tensor": {"dst": 3, "data": 3, "operand1": 3},
    "tensor_tensor_scan": {"dst": 3, "data0": 3, "data1": 3},
    "tensor_reduce": {"dst": 5, "data": 5},
    "tensor_partition_reduce": {"dst": 5, "data": 5},
    "nc_transpose": {"dst": 2, "data": 5},
    "nc_matmul": {"dst": 4, "stationary": 4, "moving": 4},
    "affine_select": {"dst": 3, "on_true_tile": 3},
    "max8": {"dst": 3, "src": 5},
}
NOT_BOTH_IN_PSUM = {
    "tensor_copy_predicated": {"src", "predicate"},
    "tensor_tensor": {"data1", "data2"},
    "scalar_tensor_tensor": {"data", "operand1"},
    "tensor_tensor_scan": {"data0", "data1"},
    "select_reduce": {"on_true", "predicate"},
}
DTYPES = {
    ("tensor_copy_predicated", "predicate"): {"uint8", "uint16", "uint32"},
    ("select_reduce", "predicate"): {"int8", "uint8", "int16", "uint16"},
    ("select_reduce", "on_true"): set(STORAGE) - {"int32", "uint32", "tfloat32"},
    ("select_reduce", "on_false"): {"float32"},
    ("activation", "scale"): {"float32"},
    ("nc_find_index8", "dst"): {"uint16", "uint32"},
    ("nc_n_gather", "indices"): {"uint32"},
}
ONLY_ON_GPSIMD = ["iota", "affine_select", "tensor_partition_reduce", "nc_n_gather"]


def test_the_declarations_say_what_aws_does():
    for name, ranks in RANKS.items():
        assert {role: DEFINITIONS[name].operands[role].rank for role in ranks} == ranks, name
    for name, pair in NOT_BOTH_IN_PSUM.items():
        assert set(DEFINITIONS[name].not_both_in_psum or ()) == pair, name
    for (name, role), dtypes in DTYPES.items():
        assert set(DEFINITIONS[name].operands[role].dtypes) == dtypes, name
    assert {DEFINITIONS[name].engine for name in ONLY_ON_GPSIMD} == {"gpsimd"}


def test_an_uninitialised_index_stops_a_gather():
    sample = SAMPLES["nc_n_gather"]
    with pytest.raises(SimulationError, match=r"indices .* is uninitialised"):
        sample.run(lambda: sample.issue(indices=sample.arguments["indices"].but(fill=None)) and None)


def test_hardware_descriptors_exist_from_trn2_on():
    sample = SAMPLES["dma_copy"]
    simulate(lambda: sample.issue(dge_mode=nisa.dge_mode.hwdge) and None, "trn2")()
    with pytest.raises(SimulationError, match="from Trn2 on"):
        simulate(lambda: sample.issue(dge_mode=nisa.dge_mode.hwdge) and None, "trn1")()


def new(lanes, columns, buffer=nl.sbuf):
    return nl.ndarray((lanes, columns), nl.float32, buffer)


def by(instruction, result, *args, **kwargs):
    instruction(result, *args, **kwargs)
    return result


def ones(lanes=4, columns=8):
    return nl.ones((lanes, columns), nl.float32)


def product(stationary, moving):
    return by(nisa.nc_matmul, new(8, 8, nl.psum), stationary, moving)


def accumulated(tile):
    return by(nisa.nc_matmul, product(ones(), tile), ones(), ones(), accumulate=True)


def gathered(tile):
    indices = nl.ndarray((4, 8), nl.uint32)
    nisa.iota(indices, [[-1, 8]], offset=7)
    return by(nisa.nc_n_gather, new(4, 8), tile, indices)


def summed_aside(tile):
    total = new(4, 1)
    nisa.activation_reduce(new(4, 8), nl.exp, tile, nl.add, total)
    return total


# An instruction on a (4, 8) tile, its target, and the part of its result that element [1, 2] of the tile reaches.
REACHES = {
    "elementwise": (lambda tile: nl.add(ones(), tile), "trn2", np.s_[1, 2]),
    "scan": (lambda x: by(nisa.tensor_tensor_scan, new(4, 8), x, ones(), 0.0, nl.add, nl.add), "trn2", np.s_[1, 2:]),
    "reduce": (lambda tile: nl.sum(tile.reshape((4, 4, 2)), 2), "trn2", np.s_[1, 1]),
    "across lanes": (lambda tile: by(nisa.tensor_partition_reduce, new(1, 8), nl.add, tile), "trn2", np.s_[0, 2]),
    "max8": (lambda tile: by(nisa.max8, new(4, 8), tile), "trn2", np.s_[1]),
    "accumulator": (summed_aside, "trn2", np.s_[1]),
    "gather": (gathered, "trn2", np.s_[1, 5]),
    "shuffle": (lambda x: by(nisa.nc_stream_shuffle, new(4, 8), x, [1, 0, 3, 1] + [255] * 28), "trn2", np.s_[::3, 2]),
    "transpose": (lambda tile: by(nisa.nc_transpose, new(8, 4, nl.psum), tile), "trn2", np.s_[2, 1]),
    "transpose by matmul": (lambda tile: by(nisa.nc_transpose, new(8, 4, nl.psum), tile), "trn1", np.s_[2]),
    "stationary": (lambda tile: product(tile, ones()), "trn2", np.s_[2]),
    "moving": (lambda tile: product(ones(), tile), "trn2", np.s_[:, 2]),
    "accumulated": (accumulated, "trn2", np.s_[:, 2]),
}


@pytest.mark.parametrize(("instruction", "target", "reached"), REACHES.values(), ids=REACHES)
def test_one_unwritten_byte_spoils_just_what_it_reaches(instruction, target, reached):
    def kernel():
        tile = ones()
        nisa.dma_copy(tile.view(nl.uint8)[1:2, 10:11], nl.ndarray((1, 1), nl.uint8))  # a byte of element [1, 2]
        return np.ma.getmaskarray(peek(instruction(tile)))

    spoiled = simulate(kernel, target)()
    wanted = np.zeros_like(spoiled)
    wanted[reached] = True
    assert np.array_equal(spoiled, wanted)


@pytest.mark.parametrize(
    ("name", "useful"), [("scan", 4), ("reduce", 2), ("max8", 8), ("stationary", 4), ("moving", 4), ("accumulated", 4)]
)
def test_one_stored_element_makes_useful_just_what_it_depends_on(name, useful):
    def kernel():
        return stored(nl.copy(REACHES[name][0](nl.maximum(ones(), 0.0)))[0:1, 3:4])

    rows = profile(kernel)()[1].to_dict()["instructions"]
    assert next(row for row in rows if row["op"] == "maximum")["lane_slots"]["useful"] == useful

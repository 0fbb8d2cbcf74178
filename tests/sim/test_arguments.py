"""Arguments and results in containers, arguments that share memory, records, and the options of a launch."""

from collections import OrderedDict, namedtuple
from dataclasses import InitVar, dataclass, field
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nki, nl, simulate

pytestmark = [pytest.mark.embedded, pytest.mark.filterwarnings("error")]
Pair = namedtuple("Pair", "x other")


@dataclass(frozen=True, slots=True)
class Frozen:
    x: object


class Record(nl.NKIObject):
    x: object


CONTAINERS = [
    (lambda x: Pair(x, 1), lambda box: box.x),
    (Frozen, lambda box: box.x),
    (Record, lambda box: box.x),
    (lambda x: SimpleNamespace(x=x), lambda box: box.x),
    (lambda x: OrderedDict(x=x), lambda box: box["x"]),
    (lambda x: ((1, [{"k": Frozen(x)}]),), lambda box: box[0][1][0]["k"].x),
]


def fill(tensor, value):
    nl.store(tensor, nl.full(tensor.shape, value, tensor.dtype))


@pytest.mark.parametrize(("pack", "unpack"), CONTAINERS)
def test_arrays_go_in_and_come_out_of_any_container(pack, unpack):
    def kernel(box):
        out = nl.ndarray((2, 2), nl.float32, nl.shared_hbm)
        nl.store(out, nl.load(unpack(box)))
        fill(unpack(box), 5)
        return pack(out)

    x = np.ones((2, 2), np.float32)
    box = pack(x)
    with pytest.warns(SimulationWarning, match="box holds arrays"):
        result = simulate(kernel)(box)
    assert type(result) is type(box)
    assert unpack(result).tolist() == [[1, 1], [1, 1]]
    assert unpack(box) is x
    assert (x == 5).all()


@pytest.mark.parametrize(("pack", "unpack"), CONTAINERS)
def test_and_are_checked_there(pack, unpack):
    with pytest.raises(SimulationError, match=r"box\S+ is float64"):
        simulate(lambda box: None)(pack(np.ones(2)))
    with pytest.raises(SimulationError, match="uninitialised"):
        simulate(lambda: pack(nl.ndarray((2, 2), nl.float32, nl.shared_hbm)))()
    with pytest.raises(SimulationError, match="returns a tensor in sbuf"):
        simulate(lambda: pack(nl.ones((2, 2), nl.float32)))()


def test_a_container_without_arrays_is_the_callers_own_even_if_it_holds_itself():
    log = []
    log.append(log)
    table = MappingProxyType({"x": np.ones(3, np.int8)})
    with pytest.warns(SimulationWarning, match="table holds arrays"):
        assert simulate(lambda given, table: (given is log, table["x"].shape))(log, table) == (True, (3,))


def test_a_constant_passed_in_a_container_still_loads():
    with pytest.warns(SimulationWarning, match=r"table holds arrays|table\['x'\], which is in HBM already") as caught:
        got = simulate(lambda table: nl.shared_constant(table["x"]))({"x": np.arange(3, dtype=np.int8)})
    assert (got.tolist(), len(caught)) == ([0, 1, 2], 2)


def test_a_kernel_without_an_output_gets_a_warning():
    def forgetful(x):
        nl.store(nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.load(x))

    x = np.ones((2, 2), np.float32)
    with pytest.warns(SimulationWarning, match="forgetful returns nothing .*NCC_INKI003") as caught:
        simulate(forgetful)(x)
    assert [each.filename for each in caught] == [__file__]
    simulate(lambda x: fill(x, 5))(x)


def two_stores(a, b):
    fill(a[0:1], 1)
    fill(b[1:2], 2)


def test_the_same_memory_seen_the_same_way_is_one_tensor():
    a = np.zeros((2, 1), np.float32)
    simulate(two_stores)(a, a[:])
    assert a.tolist() == [[1], [2]]


@pytest.mark.parametrize("other", [lambda a: a[1:], lambda a: a.T, lambda a: a.view(np.int32), lambda a: a[::-1]])
def test_writing_to_memory_that_another_argument_shares_is_refused_but_reading_is_not(other):
    a = np.zeros((4, 4), np.float32)
    with pytest.raises(SimulationError, match="writes to a, which shares memory with b"):
        simulate(two_stores)(a, other(a))
    assert not a.any()
    simulate(lambda a, b: nl.load(a) is nl.load(b))(a, other(a))
    simulate(two_stores)(a, other(a).copy())


def test_interleaved_arguments_share_nothing():
    a = np.zeros((2, 2), np.float32)
    simulate(two_stores)(a[:, ::2], a[:, 1::2])
    assert a.tolist() == [[1, 0], [0, 2]]


def test_an_argument_that_overlaps_itself_cannot_be_written():
    window = np.lib.stride_tricks.sliding_window_view(np.zeros(4, np.float32), 2, writeable=True)
    with pytest.raises(SimulationError, match="whose elements share memory"):
        simulate(lambda a: fill(a, 1))(window)


def test_a_dataclass_record_takes_omitted_and_undeclared_fields():
    @dataclass(frozen=True)
    class Sizes(nl.NKIObject):
        rows: int
        columns: int
        scale: InitVar[int] = 1
        notes: list = field(default_factory=list)

    @dataclass(frozen=True)
    class More(Sizes):
        depth: int = field(kw_only=True)

    assert vars(Sizes(3, extra=5)) == {"rows": 3, "columns": None, "notes": [], "extra": 5}
    assert vars(More(columns=2)) == {"rows": None, "columns": 2, "notes": [], "depth": None}
    assert Sizes(1, 2) == Sizes(columns=2, rows=1) != Sizes(1)


def test_an_initialiser_that_the_user_wrote_keeps_pythons_rules():
    @dataclass
    class Own(nl.NKIObject):
        def __init__(self, size):
            self.size = size

    with pytest.raises(TypeError, match="size"):
        Own()


def test_the_options_of_jit_are_accepted_and_checked():
    from nki.compiler import Allocation, CompileConfig, OptLevel, SpecializationConfig

    config = CompileConfig(allocation=Allocation.LINEAR, scheduling=True, opt_level=OptLevel.O2)
    decorate = nki.jit(compile_config=config, specialization_config=SpecializationConfig(), mode="auto")
    assert simulate(decorate(lambda: 7))() == 7
    with pytest.raises(SimulationError, match=r"pass an nki\.compiler\.CompileConfig"):
        nki.jit(compile_config={})
    with pytest.raises(TypeError, match=r"opt_level must be an nki\.compiler\.OptLevel"):
        CompileConfig(opt_level="O2")
    with pytest.raises(ValueError, match="needs allocation"):
        CompileConfig(scheduling=True)
    with pytest.warns(SimulationWarning, match="NEURON_PLATFORM_TARGET_OVERRIDE"):
        nki.jit(platform_target="trn1")
    with pytest.warns(SimulationWarning, match="did you mean compile_config="):
        nki.jit(compiler_config=config)


def test_the_environment_sets_the_cores_unless_the_launch_does(monkeypatch):
    kernel = nki.jit(lambda: (nl.program_ndim(), nl.num_programs()))
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2")
    assert [simulate(kernel)(), simulate(kernel[1])(), simulate(kernel, "trn1")()] == [(1, 2), (1, 1), (0, 1)]
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "3")
    with pytest.raises(ValueError, match="must be 1 or 2"):
        simulate(kernel)()

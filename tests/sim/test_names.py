"""Every name of NKI can be imported, and one that is missing says why."""

import importlib

import pytest

from nkilib_ext import SimulationError, nisa, nki, nl, simulate
from nkilib_ext.sim.machine.names import NKI_NAMES

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize("module", [owner for owner in NKI_NAMES if owner.startswith("nki")])
def test_names_that_are_not_modelled_can_be_imported(module):
    exec(f"from {module} import {', '.join(NKI_NAMES[module])}", {})


def test_so_can_the_modules_and_the_spellings_of_aws_library():
    from nki.isa import constants, quantize_mx
    from nki.isa.constants import oob_mode

    assert constants.oob_mode is oob_mode is nisa.oob_mode
    assert nl.bool == nl.bool_
    for name in ("collectives", "compiler", "isa", "language", "typing"):
        assert importlib.import_module(f"nki.{name}") is getattr(nki, name)
    assert not isinstance(1, quantize_mx | None)
    with pytest.raises(SimulationError, match=r"nki\.isa\.quantize_mx is not modelled"):
        quantize_mx()


@pytest.mark.parametrize(
    ("action", "problem", "way_out"),
    [
        (lambda: nisa.tensor_tensr, "nki.isa has no 'tensor_tensr'", "did you mean nisa.tensor_tensor?"),
        (lambda: nl.sofmax, "nki.language has no 'sofmax'", "did you mean nl.softmax?"),
        (lambda: nl.memset, "nki.language has no 'memset'", "write nisa.memset"),
        (lambda: nisa.float32, "nki.isa has no 'float32'", "write nl.float32"),
        (lambda: nl.tile_size.p_max, "has no 'p_max'", "nl.tile_size.pmax?"),
        (lambda: nl.ones((1, 1), nl.int8).expand_dimm, "has no 'expand_dimm'", "expand_dim?"),
        (lambda: nisa.engine.vectr, "nisa.engine has no 'vectr'", "nisa.engine.vector?"),
        (lambda: nl.zzzz, "has no 'zzzz'", "check the spelling"),
        (lambda: nl.mgrid, "nki.language.mgrid was removed", "slices"),
        (lambda: nl.par_dim, "nki.language.par_dim was removed", "lanes first"),
        (lambda: nki.baremetal, "nki.baremetal was removed", "nki.jit"),
        (lambda: nisa.tensor_copy_dynamic_src, "was removed", "scalar_offset"),
        (lambda: nl.ones((1, 1), nl.int8).astype, "was removed", "nl.copy"),
    ],
)
def test_a_name_that_nki_lacks_is_not_called_unmodelled(action, problem, way_out):
    with pytest.raises(SimulationError) as caught:
        simulate(action)()
    lines = str(caught.value).splitlines()
    assert problem in lines[0]
    assert way_out in lines[-1]
    assert "model" not in str(caught.value)
    assert isinstance(caught.value, AttributeError)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("from nki.language import par_dim", "(?s)was removed.*lanes first"),
        ("from nki.isa import tensor_tensr", "did you mean nisa.tensor_tensor"),
        ("from nki import baremetal", "was removed"),
    ],
)
def test_importing_such_a_name_keeps_the_way_out(line, message):
    with pytest.raises(ImportError, match=message):
        exec(line, {})

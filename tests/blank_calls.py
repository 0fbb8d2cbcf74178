"""Makes a case's call on blank tiles, to see what it asks for or refuses. Embedded simulator only."""

import pytest

from nkilib_ext import nisa, nl, profile
from nkilib_ext.catalog.device import issue
from nkilib_ext.catalog.pricing import price_kernel
from nkilib_ext.catalog.trials import invocation
from nkilib_ext.sim.machine.dtypes import SIZE
from tests import running


def scratch_requests(case, margin=0, limit=None):
    """The buffer and the bytes a lane of each request to the allocator, and the engines that the call uses.

    With a limit, only as far as that many instructions, unless the tests are run with `--thorough`.
    """
    requests, real = [], nl.ndarray

    def tile(form):
        parent = real((*form.shape[:-1], form.shape[-1] + margin), form.dtype)
        nisa.memset(parent, 0)
        return parent[..., : form.shape[-1]]

    def alloc(shape, dtype, buffer, /):
        assert shape[0] == 128, "scratch is asked for in tiles of 128 lanes"
        requests.append((buffer, shape[1] * SIZE[dtype]))
        return real(shape, dtype, buffer)

    def only_in_hbm(shape, dtype, buffer=nl.sbuf, **options):
        assert not nl.is_on_chip(buffer), "a primitive allocated for itself"
        return real(shape, dtype, buffer, **options)

    def kernel():
        tiles = [tile(case.form(operand)) for operand in case.operands]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(nl, "ndarray", only_in_hbm)
            issue(invocation(case), tiles, alloc)

    instructions = price_kernel(kernel, (), "trn2", None if running.thorough else limit).instructions
    return requests, {each.engine for each in instructions if each.primitive is not None}


def assert_refused(case, message, **spoil):
    """The call fails by name before its first instruction. ``spoil`` makes an operand from its form, by its name."""

    def kernel():
        makers = {operand: spoil.get(operand.name, lambda form: nl.ndarray(*form)) for operand in case.operands}
        tiles = [make(case.form(operand)) for operand, make in makers.items()]
        with pytest.raises(AssertionError, match=f"(?s)^{case.entry.name}: .*{message}"):
            issue(invocation(case), tiles, None)

    assert profile(kernel)()[1].to_dict()["instructions"] == []

"""Runs one job of nki-library's tests on our simulator and profiler, and judges it by the library's own rule."""

import json

import numpy as np

from nkilib_ext import nki, profile, simulate

MAX_INPUT_BYTES = 2**28


class TooLarge(BaseException):
    """The case is past the survey's limits. Not an Exception, which the library's tests may swallow."""


class Mismatch(AssertionError):
    """The kernel ran, and its result is not the reference's."""


class Runner:
    """Takes the place of the library's ``test_manager``, which compiles a job and sends it to a device."""

    trace_mode = None

    def __init__(self):
        self.verdict = "is meant to fail"  # if the test passes, and yet no kernel ran to its end

    def execute(self, job):
        kernel = nki.jit(job.kernel_func)[job.compiler_input.logical_nc_config]
        target = job.compiler_input.platform_target.get_compile_target()
        ranks = job.inference_args.collective_ranks
        if ranks > 1:
            inputs = [((), arguments) for arguments in _arguments(job, ranks)]
            results = nki.multi_rank_simulate(kernel, world_size=ranks, per_rank_inputs=inputs)
        else:
            results = [simulate(kernel, target)(**_arguments(job)[0])]
            profiled, report = profile(kernel, target)(**_arguments(job)[0])
            assert [each.tobytes() for each in _arrays(profiled)] == [each.tobytes() for each in _arrays(results[0])]
            assert json.dumps(report.to_dict(), allow_nan=False)
            assert str(report)
        self.verdict = "runs, with no reference"
        for rank, result in enumerate(results):
            if job.validation_args is not None:
                self._compare(_arrays(result), job.validation_args, rank)

    def _compare(self, outputs, check, rank):
        from test.integration.nkilib.utils.comparators import maxAllClose
        from test.utils.common_dataclasses import LazyGoldenGenerator, normalize_golden_output

        names = normalize_golden_output(check.golden_output, rank)
        references = check.golden_output.golden if isinstance(check.golden_output, LazyGoldenGenerator) else names
        by_name = dict(zip(names, outputs, strict=False))
        for name, reference in (references or {}).items():
            if hasattr(reference, "validator"):
                matches = reference.validator(None).validate(np.frombuffer(by_name[name].tobytes(), np.uint8).copy())
            else:
                wanted = np.asarray(reference).astype(np.float32)
                got = by_name[name].astype(np.float32).reshape(wanted.shape)
                matches = maxAllClose(got, wanted, check.relative_accuracy, check.absolute_accuracy, verbose=1)
            if not matches:
                raise Mismatch(f"{name} differs from the reference")
            self.verdict = "matches"


def _arguments(job, ranks=1):
    """Fresh arguments for each rank, since a kernel may write to them."""
    given = job.kernel_input or {}
    copies, size = [], 0
    for rank in range(ranks):
        arguments = given.for_rank(rank) if hasattr(given, "for_rank") else given
        size += sum(value.nbytes for value in arguments.values() if isinstance(value, np.ndarray))
        if size > MAX_INPUT_BYTES:
            raise TooLarge
        copies.append({name.removesuffix(".must_alias_input"): _copy(value) for name, value in arguments.items()})
    return copies


def _copy(value):
    return value.copy() if isinstance(value, np.ndarray) else value


def _arrays(result):
    return [each for each in (result if isinstance(result, list | tuple) else [result]) if each is not None]

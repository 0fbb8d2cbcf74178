"""Runs the cores of a launch interleaved, one at a time, and lets them wait for each other.

A core runs until it ends or has to wait, and then the lowest core that can run goes on, so every launch takes the same
course. A core needs a thread of its own only when it starts while another is waiting.
"""

import contextvars
import heapq
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from .errors import Rule, Site, find_caller, refuse

__tracebackhide__ = True  # pytest shows the user's frames, not these


class CoreId(NamedTuple):
    rank: int  # which chip
    program: int  # which core of it


Parties = frozenset[CoreId]  # which keeps its hash, so that a meeting of many costs each no more than one of two


class Meeting(NamedTuple):
    """What cores wait at. Their n-th calls for the same purpose, among the same cores, are the same meeting."""

    purpose: Hashable
    parties: Parties
    number: int


class _Stopped(BaseException):
    """Unwinds a core because another has failed. A kernel's own ``except Exception`` does not catch it."""


class _Task:
    """One core's program, and how far it has come."""

    def __init__(self, job: Callable[[], Any]) -> None:
        self.job = job
        self.context = contextvars.copy_context()
        self.started = self.done = False
        self.in_heap = True
        self.result: Any = None
        self.awaited: Meeting | None = None
        self.contributions: dict[CoreId, Any] = {}  # of its latest meeting
        self.waiting_at: tuple[str, Site] | None = None  # the NKI call, and its line
        self.thread: threading.Thread | None = None  # None on the thread that launched the kernel
        self.its_turn = threading.Semaphore(0)

    def execute(self) -> None:
        self.started = True
        try:
            self.result = self.context.run(self.job)
        finally:
            self.done = True


class Turns:
    def __init__(self) -> None:
        self.stopping = False
        self._tasks: dict[CoreId, _Task] = {}
        self._woken: list[CoreId] = []  # a heap with every core that can run, and some that no longer can
        self._contributions: dict[Meeting, dict[CoreId, Any]] = defaultdict(dict)
        self._calls: Counter[tuple[CoreId, Hashable, Parties]] = Counter()
        self._failure: BaseException | None = None
        self._turn_is_over = threading.Semaphore(0)

    def run(self, jobs: dict[CoreId, Callable[[], Any]]) -> dict[CoreId, Any]:
        """Run every core to its end. If one fails, stop the others and raise its error."""
        self._tasks = {core: _Task(job) for core, job in jobs.items()}
        self._woken = sorted(jobs)
        try:
            for task in self._tasks.values():
                if not task.started:
                    task.execute()
                while not task.done:
                    self._give_a_turn()
        except _Stopped:
            pass
        finally:
            self._stop_threads()
        if self._failure is not None:
            raise self._failure
        return {core: task.result for core, task in self._tasks.items()}

    def arrive(self, core: CoreId, purpose: Hashable, parties: Parties, contribution: Any) -> Meeting:
        """Come to a meeting with a contribution for the other parties. The core must then ``wait``."""
        self._calls[core, purpose, parties] += 1
        meeting = Meeting(purpose, parties, self._calls[core, purpose, parties])
        task, caller = self._tasks[core], find_caller()
        task.awaited, task.waiting_at = meeting, (caller.nki_function, caller.site)
        task.contributions = self._contributions[meeting]
        task.contributions[core] = contribution
        if len(task.contributions) == len(parties):
            del self._contributions[meeting]
            for party in parties:
                self._wake(party)
        return meeting

    def wait(self, core: CoreId) -> dict[CoreId, Any]:
        """Let other cores run until all the parties have arrived, and return what each of them brought."""
        task = self._tasks[core]
        while task.awaited is not None:
            if self._lowest_that_can_run() is None:
                self._refuse_deadlock(core, sorted(task.awaited.parties - task.contributions.keys()))
            if task.thread is None:
                self._give_a_turn()
            else:
                self._turn_is_over.release()
                task.its_turn.acquire()
                self.check()
        return task.contributions

    def check(self) -> None:
        """Unwind the calling core if the launch is being stopped."""
        if self.stopping:
            raise _Stopped

    def _wake(self, core: CoreId) -> None:
        task = self._tasks[core]
        if not task.in_heap:
            heapq.heappush(self._woken, core)
        task.awaited, task.in_heap = None, True

    def _lowest_that_can_run(self) -> _Task | None:
        while self._woken:
            task = self._tasks[self._woken[0]]
            if not task.done and task.awaited is None:
                return task
            heapq.heappop(self._woken)
            task.in_heap = False
        return None

    def _give_a_turn(self) -> None:
        """Let one other core run until it ends or waits. If none can, a waiting one wakes to report the deadlock."""
        task = self._lowest_that_can_run() or next(each for each in self._tasks.values() if not each.done)
        if task.thread is None:
            self._start_thread(task)
        else:
            task.its_turn.release()
        self._turn_is_over.acquire()
        self.check()

    def _start_thread(self, task: _Task) -> None:
        thread = threading.Thread(target=self._run_on_thread, args=(task,), daemon=True)
        task.thread = thread  # before it runs, since it asks which thread it is on
        try:
            thread.start()
        except RuntimeError as error:
            task.thread = None
            threads = sum(each.thread is not None for each in self._tasks.values())
            problem = f"each waiting core takes a thread, and the system refused one after {threads} ({error})"
            refuse(Rule.LIMIT, problem, "run fewer ranks, or raise the system's limits on threads and on memory")

    def _run_on_thread(self, task: _Task) -> None:
        try:
            task.execute()
        except _Stopped:
            pass
        except BaseException as error:
            self._failure = self._failure or error
            self.stopping = True
        finally:
            self._turn_is_over.release()

    def _stop_threads(self) -> None:
        self.stopping = True
        for task in self._tasks.values():
            if task.thread is not None:
                task.its_turn.release()
                task.thread.join()

    def _refuse_deadlock(self, core: CoreId, absent: list[CoreId]) -> None:
        reasons = []
        for other in absent:
            task = self._tasks[other]
            if task.done or task.waiting_at is None:
                reasons.append(f"{self.name_of(other)}, which has finished")
            else:
                reasons.append(f"{self.name_of(other)}, which waits in {task.waiting_at[0]} at {task.waiting_at[1]}")
        problem = f"deadlock: {self.name_of(core)} waits for {', and for '.join(reasons)}"
        refuse(Rule.DEADLOCK, problem, "make the same calls, in the same order, on every core that takes part")

    def name_of(self, core: CoreId) -> str:
        several_ranks = any(each.rank for each in self._tasks)
        return f"core {core.program} of rank {core.rank}" if several_ranks else f"core {core.program}"

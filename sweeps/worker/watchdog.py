"""Notice that a game, or a user's network or loss, has stopped returning, and fail its job.

While a job trains, a thread looks at the stack once a second. The job is stuck when it finds the same call out of
qsweep for much longer than any before it. So training pays nothing, and a slow game sets its own limit. Time is counted
in looks, and not by the clock, so a machine that slept or a process that was suspended has lost none.
"""

import faulthandler
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from types import FrameType

from qsweep.rl.imports import is_library
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.stuck_runs import StuckRun, note_name, read_note
from qsweep.sweeps.worker import failures
from qsweep.sweeps.worker.job import Job, Report, WorkerOptions
from qsweep.sweeps.worker.training import Training

_PACE_FACTOR = 10  # a call may take this many times as long as the longest before it
_START_FACTOR = 5  # on the least limit, while a job starts and has no pace yet
_NAMED_SHARE = 0.25  # of the limit, after which the job is named as stuck
_STOP_SECONDS = 8.0  # that a job has to reach its next report, once the sweep is stopping
_MOST_SIGNALS = 10
# Nothing else sends it, and a process without a handler ignores it.
_SIGNAL = signal.SIGURG
_CALLERS = ("qsweep.rl.games.", "qsweep.rl.agents.", "qsweep.rl.networks.")
_UNHURRIED = {"numba", "importlib", "bdb", "pydevd"}  # a compiler, an import and debuggers


class _Interrupted(BaseException):
    """Not an Exception, so that a game's own handlers let it pass."""


class WatchedTraining:
    """A `Training` whose calls end even if the user's code does not."""

    def __init__(self, job: Job, options: WorkerOptions, stopping: Callable[[], bool] | None) -> None:
        """`stopping` is given where the driver shares this process. Without it, the process can be replaced."""
        self._training, self._job, self._least = Training(job, options), job, options.stuck_seconds
        self._storage, self._note = open_storage(options.location, patient=True), note_name(job.trial, job.seeds[0])
        self._stopping = stopping
        self._may_have_note = job.resumed
        self._longest = 0.0
        self._verdict: Report | None = None  # what the interrupted step reports
        self._interrupts = False

    def step(self) -> Report:
        if self._may_have_note:
            self._may_have_note = False
            with suppress(OSError):  # the step meets the same error
                if note := read_note(self._storage, self._note):
                    self._storage.delete(self._note)
                    if note.error:
                        return Report(error=note.error, traceback=note.traceback)
        self._verdict = None
        with self._watched():
            return self._training.step()
        return self._verdict or Report()

    def save(self) -> None:
        with self._watched():
            self._training.save()

    def close(self) -> None:
        with self._watched():
            self._training.close()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        def interrupt(number: int, frame: FrameType | None) -> None:
            if self._interrupts and _outside_call(frame):
                raise _Interrupted

        ended = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[threading.get_ident(), ended], daemon=True)
        with ExitStack() as stack, suppress(_Interrupted):
            if threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, _SIGNAL, signal.signal(_SIGNAL, interrupt) or signal.SIG_DFL)
            if not self._stopping:
                stack.callback(faulthandler.cancel_dump_traceback_later)
            self._interrupts = False
            self._postpone_death()
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(ended.set)
            yield

    def _watch(self, thread: int, ended: threading.Event) -> None:
        pause = min(1.0, self._least / 20)
        call, lasted, stopped_for, signals, is_named = None, 0.0, 0.0, 0, False
        # After one interruption, the game's `close` gets only as long as a stop would give it.
        is_given_up = self._verdict is not None
        while not ended.wait(pause):
            self._postpone_death()
            frame = sys._current_frames()[thread]
            before, call = call, _outside_call(frame)
            if call and call is before:
                lasted += pause
            else:
                self._longest, lasted, signals = max(self._longest, lasted), 0.0, 0
            stopped_for += pause * (is_given_up or bool(self._stopping and self._stopping()))
            if is_named != (lasted > _NAMED_SHARE * self._limit):
                self._leave_note(self._describe(frame) if (is_named := not is_named) else None)
            if lasted > self._limit and not self._verdict:
                stuck = self._describe(frame)
                self._verdict = Report(error=self._error(stuck, lasted), traceback=stuck.traceback)
            elif not call or not (self._interrupts or stopped_for > _STOP_SECONDS + 2 * self._longest):
                continue
            self._verdict = self._verdict or Report()
            if (signals := signals + 1) > _MOST_SIGNALS:
                self._end_process(self._describe(frame))
            self._interrupts = True
            signal.pthread_kill(thread, _SIGNAL)
        if is_named:
            self._leave_note(None)

    @property
    def _limit(self) -> float:
        return max(self._least * (_START_FACTOR if self._training.is_starting else 1), _PACE_FACTOR * self._longest)

    def _postpone_death(self) -> None:
        """Native code that hangs with the GIL stops the watching thread too. This timer needs no GIL."""
        if not self._stopping:
            faulthandler.dump_traceback_later(_START_FACTOR * self._limit, file=2, exit=True)

    def _end_process(self, stuck: StuckRun) -> None:
        """The call is in native code, which no exception can reach."""
        error = (self._verdict and self._verdict.error) or ""
        self._leave_note(stuck._replace(error=error))
        print(f"error: {stuck}, and cannot be interrupted\n{stuck.traceback}", end="", file=sys.stderr, flush=True)
        os._exit(1)

    def _leave_note(self, stuck: StuckRun | None) -> None:
        with suppress(OSError):
            stuck.write(self._storage, self._note) if stuck else self._storage.delete(self._note)

    def _describe(self, frame: FrameType) -> StuckRun:
        stack = traceback.extract_stack(frame)
        # The user's own line says more than one in the library that it waits for.
        own = [entry for entry in stack[_depth(_outside_call(frame)) - 1 :] if not is_library(entry.filename)]
        last = (own or stack)[-1]
        shown = stack[max(index for index, entry in enumerate(stack) if entry.filename == __file__) + 1 :]
        text = "Stack (most recent call last):\n" + failures.relative("".join(traceback.format_list(shown)))
        return StuckRun(self._job.trial, f"{Path(last.filename).name}, line {last.lineno}, in {last.name}", text)

    def _error(self, stuck: StuckRun, lasted: float) -> str:
        return (
            f"stuck for {lasted:,.0f} s at {stuck.where}, though no call before took over {self._longest + 2:,.0f} s. "
            "If it needs such a pause, set QSWEEP_STUCK_SECONDS higher"
        )


def _outside_call(frame: FrameType | None) -> FrameType | None:
    """The frame by which the code that runs now was entered from qsweep, if that code may be the user's."""
    for callee, caller in pairwise(entry for entry, _ in traceback.walk_stack(frame)):
        if _module(callee).partition(".")[0] in {"qsweep", *_UNHURRIED}:
            return None
        if (module := _module(caller)).startswith("qsweep."):
            return callee if module.startswith(_CALLERS) else None
    return None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _depth(frame: FrameType | None) -> int:
    return sum(1 for _ in traceback.walk_stack(frame))

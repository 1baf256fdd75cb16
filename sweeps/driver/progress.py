"""What a run shows on stderr: a bar with the time left, and each environment's leader."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.search import ranking
from qsweep.sweeps.spec.labels import label
from qsweep.sweeps.store.stuck_runs import StuckRun
from qsweep.sweeps.wording import clock, counted, printable, printable_lines

_REDRAW_SECONDS = 0.5
_LINE_SECONDS = 30.0  # where stderr is a file or a pipe
_TIMING_SECONDS = 2.0  # of training, from which the time left is first worked out
_FAILURES_SHOWN = 5


class Progress:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._live: Live | None = None
        self._started = time.monotonic()
        self._first: tuple[float, float] | None = None  # the time and work at the first report, after the start-up
        self._due = 0.0
        self._failures = 0
        self._stuck: list[StuckRun] = []

    def note(self, text: str) -> None:
        with suppress(OSError):  # the terminal has hung up, and the sweep has yet to save
            self._console.print(printable_lines(text), soft_wrap=True)

    def name_stuck(self, runs: list[StuckRun]) -> None:
        for run in set(runs) - set(self._stuck):
            self.note(str(run))
        self._stuck = runs

    @contextmanager
    def showing(self, queue: JobQueue) -> Iterator[None]:
        self._queue = queue
        if self._console.is_interactive:
            self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False)
            self._live.start()
        else:
            self._due = time.monotonic() + _LINE_SECONDS
        try:
            self.show()
            yield
        finally:
            self._due = 0.0
            self.show()
            if self._live:
                with suppress(OSError):
                    self._live.stop()

    def show(self) -> None:
        """Redraw, if it is time to."""
        queue = self._queue
        for trial, error in queue.jobs.failures[self._failures : _FAILURES_SHOWN]:
            self.note(
                f"trial {trial.id} failed ({trial.env}, {label(queue.spec, trial.settings, trial.variant)}): {error}"
            )
        self._failures = len(queue.jobs.failures)
        if not self._first and queue.jobs.has_trained:
            self._first = time.monotonic(), queue.work()[0]
            self._due = min(self._due, time.monotonic() + _TIMING_SECONDS + 0.5)  # say soon how long it will take
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (_REDRAW_SECONDS if self._live else _LINE_SECONDS)
        share, summary = self._summary()
        leaders = self._leaders()
        if not self._live:
            self.note("; ".join([summary, *(f"{env} {score} ({name})" for env, score, name in leaders)]))
            return
        top, rows = Table.grid(padding=(0, 1)), Table.grid(padding=(0, 2))
        top.add_row(ProgressBar(1, share, width=20), Text(summary, no_wrap=True))
        for env, score, name in leaders:
            rows.add_row(Text(env, "bold"), Text(score, justify="right"), Text(name))
        with suppress(OSError):
            self._live.update(Group(top, rows), refresh=True)

    def _summary(self) -> tuple[float, str]:
        queue, now = self._queue, time.monotonic()
        done, left = queue.work()
        share = 1.0 if queue.finished else done / max(done + left, 1)
        is_open, limit = queue.spec.is_open_ended, math.inf
        if queue.clock.left < math.inf and not queue.finished:
            limit, by_clock = max(0, queue.clock.limit - queue.clock.used), queue.clock.used / queue.clock.limit
            share = min(0.99, by_clock if is_open else max(share, by_clock))
        trials = counted(queue.settled, "trial") if is_open else f"{queue.settled:,}/{queue.planned:,} trials"
        parts = [f"{math.floor(100 * share)}%", trials]
        if queue.jobs.failures:
            parts.append(f"{len(queue.jobs.failures):,} failed")
        if stuck := sorted({run.trial for run in self._stuck} & {job.trial for job in queue.jobs.running}):
            parts.append(f"stuck: {printable(stuck[0])}" + f" and {len(stuck) - 1:,} more" * (len(stuck) > 1))
        parts.append(clock(queue.clock.used if queue.spec.time else now - self._started))
        if queue.finished:
            return share, ", ".join(parts)
        if queue.stopping or queue.error:
            parts.append("stopping" if queue.jobs.running else "stopped")
        elif not self._first:
            parts.append("starting")
        elif is_open and limit < math.inf:
            parts.append(f"{clock(limit)} left")
        elif done > self._first[1] and now - self._first[0] > _TIMING_SECONDS:
            bound = "at most " if queue.spec.scheduler else ""  # what ASHA will cut is still counted
            parts.append(f"{bound}{clock(min(limit, left * (now - self._first[0]) / (done - self._first[1])))} left")
        if any(search.candidates and not search.decided for search in queue.searches.values()):
            parts.append("confirming")
        return share, ", ".join(parts)

    def _leaders(self) -> list[tuple[str, str, str]]:
        """Each environment's leader, or until a trial has finished, its best so far."""
        queue, rows = self._queue, []
        for env, search in queue.searches.items():
            running = [queue.trials[job.trial] for job in queue.jobs.running if job.config.env == env]
            for best in [search.leader] if search.leader else ranking.rank(running)[:1]:
                remark = ", confirmed" if best.is_confirmed else "" if search.leader else ", so far"
                scores = best.scores_of("confirm") if best.is_confirmed else best.results or best.scores_of("search")
                if scores:
                    name = label(queue.spec, best.settings, best.variant) + remark
                    rows.append((printable(env), f"{statistics.fmean(scores):.1f}", printable(name)))
        return rows

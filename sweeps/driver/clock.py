"""How long drivers have run a sweep, and how much of its time limit must be kept for confirmation."""

import math
import time
from collections.abc import Callable, Hashable, Sequence

from qsweep.sweeps.store.records import ClockRecord

_REPORT_SECONDS = 2.0
_SHUTDOWN_SECONDS = 2.5  # for Ray to end, and for the table
_SAFETY = 1.1
_CHANGEOVER_REPORTS = 3
_MOST_RESERVE = 0.5  # of the time for training. Past that, finalists get fewer fresh seeds
_MEMORY = 0.1  # of the limit: how far back the machine's speed is remembered


class Clock:
    """Time passes only while a driver runs, and not while a laptop sleeps."""

    def __init__(
        self, limit: float | None, held: ClockRecord, started: float, now: Callable[[], float] = time.monotonic
    ) -> None:
        """`held` is what earlier drivers left, and `started` is when the user gave this command."""
        self.limit, self.ended, self._now, self._zero = limit or math.inf, held.ended, now, started - held.seconds
        self.before = held.seconds
        self._recorded, self._planned = self.used, -math.inf
        self.report_seconds = min(_REPORT_SECONDS, max(0.2, self.limit / 150))
        self.reserve = 0.0  # the seconds that confirmation would take
        self._heard: dict[Hashable, tuple[float, float | None]] = {}  # of each job: when, and its CPU seconds then
        self._start_up = 0.0  # the seconds until this driver first heard from a job
        self._cpu = self._wall = self._measured = 0.0

    @property
    def used(self) -> float:
        return self._now() - self._zero

    @property
    def left(self) -> float:
        """Until all training must stop. Workers then have one more report, at which they save."""
        if self.ended == "finish":
            return math.inf
        return self.limit - min(_SHUTDOWN_SECONDS, self.limit / 20) - self.report_seconds - self.used

    @property
    def search_left(self) -> float:
        return self.left - self.reserve

    def patience(self, seconds: float) -> float:
        """The value of `used` that long from now, or at the workers' last report if that is sooner."""
        return self.used + min(seconds, max(0.0, self.left) + self.report_seconds)

    def is_due_to_record(self) -> bool:
        """A kill leaves no more than this period uncounted."""
        if is_due := self.used >= self._recorded + min(10.0, max(1.0, self.limit / 200)):
            self._recorded = self.used
        return is_due

    def is_due_to_plan(self) -> bool:
        if is_due := not self.ended and self.limit < math.inf and self.used >= self._planned + self.limit / 500:
            self._planned = self.used
        return is_due

    def start(self, job: Hashable, is_new: bool) -> None:
        """A job that is not new may have trained before, or be waiting for its worker to load."""
        self._heard[job] = self.used, 0.0 if is_new else None

    def hear(self, job: Hashable, cpu_seconds: float) -> None:
        """Learn how much of a core a job gets, which is less on a busy machine or with a game that waits."""
        now, (then, before) = self.used, self._heard[job]
        self._heard[job], self._start_up = (now, cpu_seconds), self._start_up or now - self.before
        if before is not None and cpu_seconds >= before:
            kept = math.exp((self._measured - now) / (_MEMORY * self.limit))
            self._cpu, self._wall = kept * self._cpu + cpu_seconds - before, kept * self._wall + now - then
            self._measured = now

    def forget(self, job: Hashable) -> None:
        del self._heard[job]

    def plan(self, jobs: Sequence[float], cores: int) -> None:
        """Keep time for jobs of these CPU seconds."""
        longest, slowness = max(jobs, default=0.0), self._wall / self._cpu if self._cpu else 1.0
        # The last job ends about half its length after the cores' mean, if there are several.
        seconds = max(longest, sum(jobs) / cores + longest / 2 * (1 - 1 / cores))
        # However short the jobs, they wait for the search's to report and leave, and for their workers to take them.
        changeover = _CHANGEOVER_REPORTS * self.report_seconds if jobs else 0.0
        self.reserve = min(_SAFETY * slowness * seconds + changeover, _MOST_RESERVE * (self.limit - self._start_up))

"""The jobs that are ready or running: how far each has got, what it costs, and what is recorded of each attempt."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from qsweep.sweeps.driver import history
from qsweep.sweeps.driver.clock import Clock
from qsweep.sweeps.search.state import FINAL, Status
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.store.recorder import Attempt, Recorder
from qsweep.sweeps.store.records import RunRecord, pending_run, run_state
from qsweep.sweeps.worker.job import Decision, Job, Report

_DISMISSAL_SECONDS = 10.0  # that a dismissed job has to report, before its worker is ended


@dataclass
class JobState:
    position: int = 0
    checkpointed: int = 0
    deaths: int = 0  # of its workers, since its last checkpoint
    first: tuple[int, float] | None = None  # the position and the CPU seconds of this attempt's first report
    runs: dict[int, RunRecord] = field(default_factory=dict)


class OpenJobs:
    def __init__(self, trials: Mapping[str, Trial], bases: set[str], recorder: Recorder, clock: Clock) -> None:
        """`trials` is the queue's own mapping, which grows. `bases` are the ids of those that are fitted."""
        self._trials, self._bases, self._recorder, self._clock = trials, bases, recorder, clock
        self.states: dict[Job, JobState] = {}
        self.ready: dict[str, deque[Job]] = defaultdict(deque)  # by environment
        self.running: dict[Job, Attempt] = {}
        self.dismissed: dict[Job, tuple[Decision, float]] = {}  # what each is told at its next report, and by when
        self.failures: list[tuple[Trial, str]] = []
        self._counts: Counter[str] = Counter()  # by trial
        self._fitting: dict[str, Job] = {}  # by basis
        self._started = 0
        self._work_ended = self._work_saved = 0.0  # under this driver: by jobs that ended, and found in checkpoints

    @property
    def busy(self) -> int:
        """Jobs that hold a worker."""
        return len(self.running) + len(self.dismissed)

    @property
    def overdue(self) -> list[Job]:
        """Dismissed jobs whose workers are no longer waited for."""
        return [job for job, (_, due) in self.dismissed.items() if self._clock.used > due]

    @property
    def has_trained(self) -> bool:
        return bool(self._work_ended) or any(state.position for state in self.states.values())

    def add(self, jobs: list[Job]) -> None:
        self.states |= {job: JobState() for job in jobs}
        self._counts.update(job.trial for job in jobs)

    def start(self, env: str, cores: int) -> Job | None:
        """The environment's next ready job. The first that needs a basis fits it, and the others wait."""
        if not self.ready[env]:
            return None
        job = self.ready[env][0]
        if job.basis and job.basis not in self._bases and self._fitting.setdefault(job.basis, job) is not job:
            return None
        stale = job.open_seeds if job.resumed else []
        self.running[self.ready[env].popleft()] = Attempt(job.trial, self._trials[job.trial].board, stale)
        self._started += 1
        self._clock.start(job, is_new=not job.resumed and self._started > cores)
        return job

    def release_basis(self, job: Job, is_fitted: bool) -> None:
        if job.basis and self._fitting.get(job.basis) is job:
            del self._fitting[job.basis]
            if is_fitted:
                self._bases.add(job.basis)

    def hear(self, job: Job, report: Report) -> None:
        """Take how far a job has got, what a run costs, and how much of a core the job gets."""
        trial, state = self._trials[job.trial], self.states[job]
        if report.checkpointed > state.checkpointed:
            if not state.position:
                self._work_saved += self._work(job, report.checkpointed)
            state.checkpointed, state.deaths = report.checkpointed, 0
        if errors := _errors(report.runs).keys() - _errors(state.runs).keys():  # a trainer's seeds fail one by one
            self.failures.append((trial, _errors(report.runs)[min(errors)]))
        state.position, state.runs = report.position, report.runs or state.runs
        self._clock.hear(job, cpu := sum(run["cpu_seconds"] for run in report.runs.values()))
        if not report.runs:
            return
        first_position, first_cpu = state.first = state.first or (report.position, cpu)
        if report.done:
            if report.position > first_position:  # the first step may have gone on loading the learner's code
                cpu = min(cpu, (cpu - first_cpu) * report.position / (report.position - first_position))
            trial.cpu_seconds = cpu / len(report.runs)

    def record(self, job: Job, report: Report, rungs: bytes | None) -> None:
        """Of an attempt that goes on."""
        self._record(job, report, report.runs, rungs, last=False)

    def leave(self, job: Job, report: Report, status: Status, rungs: bytes | None = None) -> None:
        """End an attempt. Its runs that have not ended by themselves get `status`."""
        self.release_basis(job, is_fitted=False)
        runs = dict(self.states[job].runs)
        for seed, run in runs.items():
            if run["status"] not in (*FINAL, "failed"):
                runs[seed] = {**run, "status": status, "error": report.error}
                if report.traceback:
                    runs[seed]["traceback"] = report.traceback
        self._record(job, report, runs, rungs, last=True)
        del self.running[job]
        self.states[job].first = None
        self._clock.forget(job)

    def fail(self, job: Job, report: Report) -> None:
        self.failures.append((self._trials[job.trial], str(report.error)))
        state = self.states[job]
        state.runs = {seed: pending_run(seed) for seed in job.open_seeds} | state.runs
        self.leave(job, report, "failed")

    def retry(self, job: Job) -> None:
        """It goes first in line, to run again from its checkpoint."""
        self.leave(job, Report(), "pending")
        state = self.states.pop(job)
        ended = job.ended | {seed for seed, run in state.runs.items() if run["status"] in (*FINAL, "failed")}
        self.states[again := replace(job, resumed=True, ended=ended if job.config.trainer else job.ended)] = state
        self.ready[job.config.env].appendleft(again)

    def suspend(self) -> None:
        """Record the jobs that were cut short without a last report."""
        for job in list(self.running):
            self.leave(job, Report(), "pending")

    def dismiss(self, jobs: Iterable[Job]) -> list[Job]:
        """End their attempts at once, since a worker may be long in reporting."""
        for job in (jobs := list(jobs)):
            if job in self.running:
                self.leave(job, Report(), "pending")
                self.dismissed[job] = Decision.STOP, self._clock.patience(_DISMISSAL_SECONDS)
            else:
                self.ready[job.config.env].remove(job)
        return jobs

    def end(self, job: Job, keep_checkpoints: bool) -> bool:
        """Returns whether it was the last job of its trial."""
        trial, state = self._trials[job.trial], self.states.pop(job)
        if keep_checkpoints and job in self.dismissed:
            self.dismissed[job] = Decision.SAVE_AND_STOP, self.dismissed[job][1]
        self._work_ended += self._work(job, job.config.budget)
        if job.resumed or state.checkpointed:
            trial.checkpoints = trial.checkpoints or []
            if not keep_checkpoints:
                self._recorder.delete_folder(trial.id, job.checkpoints)
        self._counts[trial.id] -= 1
        if self._counts[trial.id]:
            return False
        del self._counts[trial.id]
        history.clear_checkpoints(trial, self._recorder)
        return True

    def work(self) -> tuple[float, float]:
        """The work done under this driver, counting a pruned trial as whole, and what the open jobs have left."""
        done = sum(self._work(job, state.position) for job, state in self.states.items())
        left = sum(self._work(job, job.config.budget - state.position) for job, state in self.states.items())
        return done + self._work_ended - self._work_saved, left

    def _work(self, job: Job, position: int) -> float:
        return self._trials[job.trial].work * len(job.seeds) * position / job.config.budget

    def _record(self, job: Job, report: Report, runs: dict[int, RunRecord], rungs: bytes | None, last: bool) -> None:
        runs = {seed: run.copy() for seed, run in runs.items()}
        for run in runs.values():
            if run["status"] not in FINAL:
                run.pop("logs", None)  # their checksums, which hold only once the logs have stopped growing
        self._trials[job.trial].update({seed: run_state(run, job.config.unit) for seed, run in runs.items()})
        self._recorder.take(self.running[job], report.logs, runs, rungs, last)


def _errors(runs: dict[int, RunRecord]) -> dict[int, str]:
    return {seed: str(run["error"]) for seed, run in runs.items() if run["status"] == "failed"}

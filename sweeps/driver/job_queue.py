"""The driver's jobs: which is next, whether one goes on, and when a search ends. It knows nothing of Ray.

All of its state is read from the directory when it starts, so to resume a sweep is to make a new queue.
"""

import itertools
import math
from collections import deque
from collections.abc import Collection

from qsweep.sweeps.driver import history
from qsweep.sweeps.driver.clock import Clock
from qsweep.sweeps.driver.division import basis_id, divide
from qsweep.sweeps.driver.env_search import EnvSearch
from qsweep.sweeps.driver.open_jobs import OpenJobs
from qsweep.sweeps.driver.provenance import Code
from qsweep.sweeps.driver.winners import Winners
from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.samplers import samplers
from qsweep.sweeps.search.state import Phase, phase_of
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.labels import board_folder
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import untuned_point
from qsweep.sweeps.store.directory import CLOCK, WINNERS, Directory, trial_folder
from qsweep.sweeps.store.recorder import Recorder
from qsweep.sweeps.store.records import ClockRecord, TrialRecord, pending_run, rungs_json, to_json
from qsweep.sweeps.store.storage import StorageError
from qsweep.sweeps.worker.job import Decision, Job, Report

DEATHS = 5
"""A job has failed when this many of its workers have died with no new checkpoint in between."""
_CONFIRM_JOBS = 5  # for each finalist under a time limit, so that the limit can cost it only a part of its seeds
_PHASES: tuple[Phase, ...] = ("search", "confirm")


class JobQueue:
    def __init__(self, spec: Spec, code: Code, directory: Directory, recorder: Recorder, clock: Clock) -> None:
        self.spec, self.code, self.clock, self._recorder = spec, code, clock, recorder
        self._cores = 0
        self.stopping = False
        self._halt: BaseException | None = None
        self._winners = Winners(spec, directory, recorder)

        stored = directory.verified_trials(spec.objective.measure, damaged := list[str]())
        self._damaged = {name.split("/")[1] for name in damaged}
        retried = self._retried(stored)
        self.trials = {
            record.id: history.reopen(spec, record, directory, recorder, retried.get(record.settings["env"], ()))
            for record in stored
        }
        self._next_order = max((record.order + 1 for record in stored), default=0)
        known: dict[str, list[Trial]] = {env: [] for env in spec.envs}
        for trial in self.trials.values():
            known.get(trial.env, []).append(trial)
        rules, reduction = history.rules_of(spec), spec.asha.reduction if spec.asha else 1
        self.searches = {
            env: EnvSearch(rules, reduction, own, known[env], self._untuned(env))
            for env, own in samplers(spec, known).items()
        }
        bases = {name.removesuffix(".npz") for name in directory.storage.names("bases")}
        self.jobs = OpenJobs(self.trials, bases, recorder, clock)
        self._turns = deque(spec.envs)

    def _retried(self, stored: list[TrialRecord]) -> dict[str, Collection[Phase]]:
        """For each environment, the phases that go on. Failures in the others stay as they are."""
        if self.clock.left <= 0:
            return {}
        states = (record.state(history.rules_of(self.spec)) for record in stored if self.clock.ended)
        finished = {trial.id for trial in ranking.by_search(states)}
        ended = {record.settings["env"] for record in stored if record.id in finished}
        return {env: ("confirm",) if env in ended else _PHASES for env in self.spec.envs}

    def _untuned(self, env: str) -> str | None:
        trial = Trial.at(self.spec, point) if (point := untuned_point(self.spec, env)) else None
        return trial.id if trial else None

    def begin(self) -> None:
        """Name the winners of the searches that have ended, and withdraw those of the others."""
        self._close_phases()
        for env, search in self.searches.items():
            if not (self._conclude(env) or search.candidates is not None):
                self._winners.withdraw(env)
                for trial, phase in search.waiting if self.spec.race else ():
                    self._record_pending(trial, phase)
        self.record_clock()

    def tick(self) -> None:
        """Call this many times a second: it keeps the time limit."""
        clock = self.clock
        if self.stopping or self.error or self.finished:
            return
        if self._cores and clock.is_due_to_plan():
            parts = max(_CONFIRM_JOBS, self._cores)
            clock.plan([job for search in self.searches.values() for job in search.confirm_costs(parts)], self._cores)
        is_searching = any(search.candidates is None for search in self.searches.values())
        if is_searching and not clock.ended and clock.search_left <= 0:
            clock.ended = "time"
        if self._close_phases() or clock.is_due_to_record():
            self.record_clock()

    def finish(self) -> None:
        """End each search as soon as it can name a winner, and confirm without a time limit."""
        self.clock.ended = "finish"
        self.tick()
        self.record_clock()

    def stop_trial(self, trial_id: str) -> None:
        if (trial := self.trials.get(trial_id)) and not trial.is_halted:
            jobs = self.jobs.dismiss(job for job in self.jobs.states if job.trial == trial_id)
            self.searches[trial.env].halt(trial)
            self._end_dismissed(jobs)
            history.clear_checkpoints(trial, self._recorder)
            self._conclude(trial.env)

    def record_clock(self) -> None:
        closed = {env: list(search.closed) for env, search in self.searches.items() if search.closed}
        seconds = self.clock.used if self._cores else self.clock.before  # to look at a finished sweep takes no time
        self._recorder.write(WINNERS, CLOCK, ClockRecord(seconds, self.clock.ended, closed).as_json())

    def _close_phases(self) -> bool:
        """End what the time limit or `finish` ends. Returns whether that was anything."""
        clock, is_over = self.clock, self.clock.left <= 0
        if not (clock.ended or is_over):
            return False
        closing = {
            (env, phase)
            for env, search in self.searches.items()
            for phase in (_PHASES if is_over else _PHASES[:1])
            if phase not in search.closed and (is_over or search.has_answer)
        }
        if not closing:
            return False
        clock.ended = clock.ended or "time"
        jobs = self.jobs.dismiss(job for job in self.jobs.states if (job.config.env, phase_of(job.seeds[0])) in closing)
        for env, phase in sorted(closing):
            self.searches[env].close(phase)
        self.record_clock()  # before any winner is named
        self._end_dismissed(jobs)
        for env in self.searches:
            self._conclude(env)
        return True

    def _end_dismissed(self, jobs: list[Job]) -> None:
        """A job whose seeds would go on in a longer search keeps its place in a checkpoint."""
        for job in jobs:
            self._end(job, keep_checkpoints=not set(job.seeds).isdisjoint(self.trials[job.trial].unfinished("search")))

    @property
    def planned(self) -> int:
        left = 0 if self.spec.is_open_ended else sum(search.sampler.left for search in self.searches.values())
        return len(self.trials) + left

    @property
    def settled(self) -> int:
        return sum(search.settled for search in self.searches.values())

    @property
    def finished(self) -> bool:
        return all(search.decided for search in self.searches.values())

    @property
    def error(self) -> BaseException | None:
        """What stops the whole sweep."""
        return self._halt or self._recorder.error

    def halt(self, error: BaseException) -> None:
        self._halt = self._halt or error

    def next_job(self, cores: int) -> Job | None:
        """A job to start, if there is one now. Environments take turns. `cores` is how many can run at once."""
        self._cores = cores
        self.tick()
        if self.stopping or self.error:
            return None
        for _ in range(len(self._turns)):
            ready = self.jobs.ready[env := self._turns[0]]
            self._turns.rotate(-1)
            if not ready:
                ready += self._new_jobs(self.searches[env], cores)
            if job := self.jobs.start(env, cores):
                return job
        for env in self.searches:
            self._conclude(env)  # a sampler may just have run out of new points
        return self.next_job(cores) if not self.jobs.running and not self.finished else None

    def _new_jobs(self, search: EnvSearch, cores: int) -> list[Job]:
        jobs = self._next_trials_jobs(search, cores)
        if not (self.spec.time and search.candidates):
            return jobs
        # The finalists take turns, so that each has some fresh seeds if time runs out.
        others = list(iter(lambda: self._next_trials_jobs(search, cores), []))
        return [job for turn in itertools.zip_longest(jobs, *others) for job in turn if job]

    def _next_trials_jobs(self, search: EnvSearch, cores: int) -> list[Job]:
        unstarted = sum(other.unstarted for other in self.searches.values())
        if not (taken := search.take()):
            return []
        trial, phase = taken
        if trial.id not in self.trials:
            self._enter(trial)
        share = math.ceil((cores - len(self.jobs.states)) / max(1, unstarted))
        share = max(share, _CONFIRM_JOBS) if self.spec.time and phase == "confirm" else share
        jobs = divide(self.spec, trial, phase, share, self.code.files(trial.settings))
        self.jobs.add(jobs)
        if phase == "search":
            self._record_pending(trial, phase)
        return jobs

    def _record_pending(self, trial: Trial, phase: Phase) -> None:
        unrecorded = [seed for seed in trial.unfinished(phase) if seed not in trial.recorded]
        self._recorder.write_runs(trial.id, {seed: pending_run(seed) for seed in unrecorded})

    def _enter(self, trial: Trial) -> None:
        config = trial.config
        trial.order, trial.board = self._next_order, board_folder(self.spec, config, trial.id, trial.variant)
        self._next_order += 1
        if trial.id in self._damaged:  # its record was unreadable, but its logs may be there
            trial.recorded = frozenset(trial.search)
        self.trials[trial.id] = trial
        record = {"settings": config.settings, "unit": config.unit, **self.code.record(config.settings)}
        record |= {"order": trial.order, "basis": basis_id(config), "board": trial.board}
        record |= {"point": trial.point, "variant": trial.variant}
        self._recorder.write(trial.id, f"{trial_folder(trial.id)}/trial.json", to_json(record))

    def accept(self, job: Job, report: Report) -> Decision:
        """Record a report, and tell its worker what to do."""
        jobs, trial = self.jobs, self.trials[job.trial]
        if job in jobs.dismissed:
            return jobs.dismissed.pop(job)[0]
        jobs.release_basis(job, is_fitted=not report.error)
        if report.storage_error:
            self.halt(StorageError(report.storage_error))
            jobs.leave(job, report, "pending")
            return Decision.STOP
        if report.error:
            self._fail(job, report)
            return Decision.STOP
        jobs.hear(job, report)
        known_rungs, search = len(trial.rungs), self.searches[job.config.env]
        judged = job.judged and not report.done
        cut = judged and (report.diverged or not search.judge(trial, report.position, report.rung_scores))
        rungs = rungs_json(trial.rungs, job.config.unit) if len(trial.rungs) > known_rungs else None
        if cut or report.done:
            jobs.leave(job, report, "pruned", rungs)
            self._end(job)
            return Decision.STOP
        if self.stopping or self.error:
            jobs.leave(job, report, "pending", rungs)
            return Decision.SAVE_AND_STOP
        jobs.record(job, report, rungs)
        return Decision.GO_ON

    def lose(self, job: Job, cause: str) -> None:
        """The job's worker has died."""
        if self.jobs.dismissed.pop(job, None):
            return
        state = self.jobs.states[job]
        state.deaths += 1
        if state.deaths >= DEATHS and not self.stopping:
            self._fail(job, Report(error=f"its worker died {DEATHS} times. The last time: {cause}"))
        else:
            self.jobs.retry(job)

    def _fail(self, job: Job, report: Report) -> None:
        self.jobs.fail(job, report)
        self._end(job, keep_checkpoints=True)

    def _end(self, job: Job, keep_checkpoints: bool = False) -> None:
        if self.jobs.end(job, keep_checkpoints):
            self.searches[job.config.env].end(self.trials[job.trial])
            self._conclude(job.config.env)

    def _conclude(self, env: str) -> bool:
        if concluded := self.searches[env].conclude():
            for trial, phase in self.searches[env].waiting:
                self._record_pending(trial, phase)
            self._winners.record(env, self.searches[env])
        return concluded

    def work(self) -> tuple[float, float]:
        """The work done under this driver, and an estimate of what is left."""
        done, left = self.jobs.work()
        return done, left + sum(search.work for search in self.searches.values())

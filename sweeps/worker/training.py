"""A job on a worker, in steps. It writes only bases, checkpoints and policies; the driver writes all records."""

import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.revision import REVISION
from qsweep.sweeps.search.state import Status, phase_of
from qsweep.sweeps.store.directory import MANIFEST, basis_file, run_folder
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.records import Provenance, RunRecord
from qsweep.sweeps.store.storage import StorageError
from qsweep.sweeps.store.versions import versions
from qsweep.sweeps.worker import failures
from qsweep.sweeps.worker.checkpoints import Checkpoints
from qsweep.sweeps.worker.job import Job, Report, WorkerOptions
from qsweep.sweeps.worker.run_log import RunLog

if TYPE_CHECKING:
    from qsweep.rl.lockstep import Lockstep

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CHECKPOINT_SHARE = 0.025  # of the time, at most: a very large replay is saved less often


@cache
def limit_threads(threads: int) -> None:
    """Hold libraries to the reserved cores: those yet to load by the environment, the others directly."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    threadpool_limits(threads)


@cache
def starter(threads: int) -> Callable[[Config, Sequence[int], Basis | None], Lockstep]:
    """Loads torch, which neither the driver nor the fit of a basis should wait for."""
    import torch

    from qsweep.rl.lockstep import start

    torch.set_num_threads(threads)
    return start


_parse_basis = lru_cache(maxsize=1)(Basis.from_bytes)


class Training:
    def __init__(self, job: Job, options: WorkerOptions) -> None:
        self._job, self._options = job, options
        self._storage = open_storage(options.location, patient=True)
        self._provenance = Provenance(revision=REVISION, code=job.code, versions=versions())
        self._checkpoints = Checkpoints(self._storage, job.checkpoints, self._provenance)
        self._run: Lockstep | None = None
        self._known_basis: Basis | None = None
        self._logs: dict[int, RunLog] = {}
        self._rung_scores: dict[int, list[float | None]] = {}
        self._cpu_before = self._cpu_start = self._due = 0.0
        self._saved = 0
        self._sound = False  # a step that raised may have left the run half-way through an update

    @property
    def is_starting(self) -> bool:
        return self._run is None

    def step(self) -> Report:
        """Train for a few seconds, and never past a rung."""
        try:
            self._sound = False
            if self._run is None:
                limit_threads(self._options.threads)
                if not self._storage.remote and self._storage.find(MANIFEST) is None:
                    raise StorageError(f"{socket.gethostname()} cannot see the sweep at {self._options.location}")
                if self._fit_basis():
                    return Report()  # at once: other jobs are held back until the basis is there
                self._run = self._start()
            elif time.monotonic() >= self._due:
                self._save(self._run)
            return self._advance(self._run)
        except StorageError as error:
            return Report(storage_error=str(error))
        except (Exception, SystemExit) as error:
            return Report(error=failures.one_line(error), traceback=failures.whole_traceback(error))

    def save(self) -> None:
        """Write a checkpoint, if there is anything new to go on from."""
        if self._sound and self._run and self._run.position > self._saved and not self._run.done:
            with suppress(StorageError):  # the checkpoint before this one stands
                self._save(self._run)

    def close(self) -> None:
        if run := self._run:
            self._run = None
            with suppress(Exception, SystemExit):  # the run's outcome is recorded, whatever its game does on closing
                run.close()

    def _basis(self) -> Basis | None:
        content = self._storage.find(basis_file(self._job.basis)) if self._job.basis else None
        try:
            return _parse_basis(content) if content else None
        except ValueError:
            return None

    def _fit_basis(self) -> bool:
        """Fit and store the job's basis, if it is missing or damaged."""
        self._known_basis = self._basis()
        if not self._job.basis or self._known_basis:
            return False
        from qsweep.rl.sampling import fit_basis

        self._storage.write(basis_file(self._job.basis), fit_basis(self._job.config).to_bytes())
        if not self._basis():
            raise StorageError(f"{basis_file(self._job.basis)} cannot be read back from {self._options.location}")
        return True

    def _start(self) -> Lockstep:
        job, start = self._job, starter(self._options.threads)
        self._cpu_start = time.process_time()
        self._due = time.monotonic() + self._options.checkpoint_seconds
        self._logs = {seed: RunLog(job, seed, self._options.measure) for seed in job.seeds}
        for checkpoint in self._checkpoints.intact() if job.resumed else ():
            run = start(job.config, job.seeds, self._known_basis)
            try:
                with self._storage.open(checkpoint.state) as file:
                    run.load(file)
            except ValueError:
                run.close()
                del run  # two replays may not fit in memory
                continue
            for seed, log in self._logs.items():
                log.restore(checkpoint.logs[seed], run.position)
            self._cpu_before, self._saved = checkpoint.cpu_seconds, run.position
            return run
        return start(job.config, job.seeds, self._known_basis)

    def _cpu_seconds(self) -> float:
        return self._cpu_before + time.process_time() - self._cpu_start

    def _save(self, run: Lockstep) -> None:
        started = time.monotonic()
        files = {seed: log.files for seed, log in self._logs.items()}
        self._checkpoints.save(run.position, run.save, files, self._cpu_seconds())
        self._saved, now = run.position, time.monotonic()
        self._due = now + max(self._options.checkpoint_seconds, (now - started) / _CHECKPOINT_SHARE)

    def _advance(self, run: Lockstep) -> Report:
        job = self._job
        until = next((rung for rung in job.rungs if rung > run.position), job.config.budget)
        before, started = run.position, time.perf_counter()
        logs = run.advance(until, min(self._options.report_seconds, self._options.checkpoint_seconds))
        rate = (run.position - before) / (time.perf_counter() - started)
        report = Report(run.position, run.done, self._saved)
        for index, (seed, log, diverged) in enumerate(zip(job.seeds, logs, run.diverged, strict=True)):
            position = run.position if diverged is None else diverged
            self._logs[seed].add(log, position, rate)
            if seed in job.ended:
                continue
            status: Status = "diverged" if diverged is not None else "finished" if run.done else "running"
            if status == "finished" and (policy := run.policy(index)):
                self._storage.write(f"{run_folder(job.trial, seed)}/policy.pt", policy)
            report.logs |= {(seed, name): tail for name, tail in self._logs[seed].unsent().items()}
            report.runs[seed] = self._record(seed, status, *run.counts(index))
        report.diverged = any(update is not None for update in run.diverged)
        for rung in job.rungs:
            if rung <= run.position and rung not in self._rung_scores and not report.diverged:
                self._rung_scores[rung] = [log.score(rung) for log in self._logs.values()]
        report.rung_scores = dict(self._rung_scores)
        self._sound = True
        return report

    def _record(self, seed: int, status: Status, updates: int, steps: int) -> RunRecord:
        log = self._logs[seed]
        return RunRecord(
            status=status,
            phase=phase_of(seed),
            updates=updates,
            steps=steps,
            score=log.score(),
            cpu_seconds=round(self._cpu_seconds() / len(self._job.seeds), 3),
            error=None,
            host=socket.gethostname(),
            metrics=log.metrics,
            logs=log.checksums(),
            provenance=self._provenance,
        )

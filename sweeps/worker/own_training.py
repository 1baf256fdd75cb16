"""A job of a user's own trainer, in steps. Its seeds take turns on the job's cores, each as far as the next rung."""

import math
import socket
import time
from typing import Any

from qsweep.rl.log import Evaluation, Log, Scalar
from qsweep.rl.revision import REVISION
from qsweep.sweeps.search.state import Status, phase_of
from qsweep.sweeps.store.records import Provenance, RunRecord
from qsweep.sweeps.store.versions import versions
from qsweep.sweeps.worker import failures
from qsweep.sweeps.worker.job import Job, Report, WorkerOptions
from qsweep.sweeps.worker.run_log import RunLog
from qsweep.sweeps.worker.seed_process import Launcher, SeedProcess
from qsweep.sweeps.worker.training import limit_threads

OUTPUT = "output.txt"
_MOST_OUTPUT = 1_000_000  # bytes of what a run prints
_LAST_OUTPUT = 4000  # bytes that stand in for the traceback of a crash


class SeedRun:
    """One seed, and what it has reported."""

    def __init__(self, job: Job, seed: int, measure: str) -> None:
        self.job, self.seed, self.log = job, seed, RunLog(job, seed, measure)
        self.status: Status = "running"
        self.step, self.scored = 0, -1  # of its last report, and of the last that had a score
        self.cpu_seconds = 0.0
        self.rung_scores: dict[int, float | None] = {}
        self._process: SeedProcess | None = None
        self._waits = self._diverged = False
        self.error: str | None = None
        self._traceback = self._last_output = ""

    def advance(self, launcher: Launcher, until: float, deadline: float) -> None:
        """Let it run until it reports a score at or past the rung `until`, or ends, or the deadline has passed."""
        self._process = process = self._process or launcher.start(self.job.config, self.seed, self.job.rungs)
        if self._waits:
            self._waits = False
            process.go_on()
        log, before, started = Log(), self.step, time.monotonic()
        while not (self._waits or process.ended) and (left := deadline - time.monotonic()) > 0:
            messages, output = process.read(left)
            self._keep_output(output)
            for message in messages:
                self._take(message, log)
            self._waits = until <= self.scored < self.job.config.budget and not self._diverged
        self.log.add(log, self.step, (self.step - before) / max(time.monotonic() - started, 1e-9))
        if process.ended:
            self._end(process)
        for rung in self.job.rungs:
            if rung not in self.rung_scores and (rung <= self.scored or self.status == "finished"):
                self.rung_scores[rung] = self.log.score(self.log.next_test(rung))

    def is_before(self, rung: float) -> bool:
        """Whether it has yet to run, if all are to reach `rung`. Past its budget, it has only to return."""
        return self.status == "running" and not (self._waits and self.scored >= rung)

    def record(self, provenance: Provenance) -> RunRecord:
        record = RunRecord(
            status=self.status,
            phase=phase_of(self.seed),
            updates=0,
            steps=self.step,
            score=self.log.score(),
            cpu_seconds=round(self.cpu_seconds, 3),
            error=self.error if self.status == "failed" else None,
            host=socket.gethostname(),
            logs=self.log.checksums(),
            provenance=provenance,
        )
        if self.status == "failed" and self._traceback:
            record["traceback"] = self._traceback
        return record

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.close()

    def _take(self, message: dict[str, Any], log: Log) -> None:
        if "error" in message:
            self.error, self._traceback = message["error"], message["traceback"]
            return
        self.step, self.cpu_seconds = message["step"], message.get("cpu", self.cpu_seconds)
        if "returned" in message:
            self.step = max(self.step, self.job.config.steps or 1)
        others = message.get("others", {})
        log.scalars += [Scalar(0, name, value, self.step) for name, value in others.items() if math.isfinite(value)]
        if (score := message.get("returned", message.get("score"))) is None:
            return
        if not math.isfinite(score):
            self._diverged = True
        elif not self._diverged:
            self.scored = self.step
            log.evaluations.append(Evaluation(0, score, 1, self.step))

    def _keep_output(self, output: bytes) -> None:
        if output:
            self._last_output = (self._last_output + output.decode(errors="replace"))[-_LAST_OUTPUT:]
            kept = self.log.files.setdefault(OUTPUT, bytearray())
            if (room := _MOST_OUTPUT - len(kept)) > 0:
                kept += output[:room] + b"\n[The rest is left out.]\n" * (len(output) >= room)

    def _end(self, process: SeedProcess) -> None:
        trainer = self.job.config.trainer
        self.cpu_seconds = process.cpu_seconds or self.cpu_seconds
        if process.crash and not self.error:
            self.error, self._traceback = f"{trainer} crashed: {process.crash}", failures.relative(self._last_output)
        if self.scored < 0 and not self.error:
            self.error = f"{trainer} ended without a score. It must call report(step=..., score=...)"
        self.status = "diverged" if self._diverged else "failed" if self.error else "finished"
        self.close()


class OwnTraining:
    def __init__(self, job: Job, options: WorkerOptions, launcher: Launcher) -> None:
        self._job, self._options, self._launcher = job, options, launcher
        self._provenance = Provenance(revision=REVISION, code=job.code, versions=versions())
        self._runs = [SeedRun(job, seed, options.measure) for seed in job.open_seeds]
        self._reached = 0  # the last rung that all seeds have reached

    def step(self) -> Report:
        """Train for a few seconds, and never past a rung."""
        try:
            limit_threads(self._options.threads)
            self._advance(time.monotonic() + self._options.report_seconds)
            return self._report()
        except Exception as error:
            return Report(error=failures.one_line(error), traceback=failures.whole_traceback(error))

    def save(self) -> None:
        """A function has no checkpoint. Its unfinished seeds start again."""

    def close(self) -> None:
        """One at a time, since a function may work on its way out."""
        for run in self._runs:
            run.close()

    def _advance(self, deadline: float) -> None:
        rung = next((rung for rung in self._job.rungs if rung > self._reached), math.inf)
        for run in self._runs:
            if run.is_before(rung):
                run.advance(self._launcher, rung, deadline)
                # The driver hears at once of a seed that has ended, so that no kill can lose it.
                if run.is_before(rung) or run.status != "running":
                    break
        if rung < math.inf and not any(run.is_before(rung) for run in self._runs):
            self._reached = int(rung)

    def _report(self) -> Report:
        job, runs = self._job, self._runs
        done = all(run.status != "running" for run in runs)
        # A seed overshoots a rung, but the job is not past it until the driver has said so.
        limit = next((rung - 1 for rung in job.rungs if rung > self._reached), job.config.budget)
        at_rung = self._reached and not any(run.is_before(self._reached) for run in runs)
        mean = sum(min(run.step, limit) if run.status == "running" else limit for run in runs) // len(runs)
        report = Report(self._reached if at_rung else max(mean, self._reached), done)
        report.diverged = any(run.status == "diverged" for run in runs)
        for run in runs:
            report.logs |= {(run.seed, name): tail for name, tail in run.log.unsent().items()}
            report.runs[run.seed] = run.record(self._provenance)
        scores = {run.seed: run.rung_scores for run in runs}
        for rung in job.rungs:
            if rung <= self._reached and not report.diverged:
                report.rung_scores[rung] = [scores.get(seed, {}).get(rung) for seed in job.seeds]
        return report

"""One run's logs on the worker: its CSV files and TensorBoard events, and the rows that it is scored on."""

import io
import math
from array import array
from collections.abc import Iterator

import numpy as np

from qsweep.rl.log import Log
from qsweep.sweeps.search.objective import score
from qsweep.sweeps.store.directory import COLUMNS, EVENTS, phase_of
from qsweep.sweeps.worker import events
from qsweep.sweeps.worker.job import Job

_METRIC_TAGS = ("learner/loss", "learner/sample_q", "learner/epsilon", "learner/lr")
_POINTS = 1000  # TensorBoard keeps no more of a curve
_NARROWEST_BIN = 50
_SCORES = 20  # each takes a pass over all episodes


class RunLog:
    def __init__(self, job: Job, seed: int, measure: str) -> None:
        self._config, self._measure = job.config, measure
        self._bin = max(_NARROWEST_BIN, job.config.budget // _POINTS)
        self._drawn = 0  # the end of the last bin that has its point
        # Flat rows of three, which grow in place and are viewed as arrays without a copy.
        self._rows = {"episodes.csv": array("d"), "evaluations.csv": array("d")}
        self._sent: dict[str, int] = {}
        group = job.trial if phase_of(seed) == "search" else f"{job.trial}-confirm"
        self.files = {EVENTS: bytearray(events.opening(group, job.varied))}

    def restore(self, files: dict[str, bytes], position: int) -> None:
        self.files = {name: bytearray(content) for name, content in files.items()}
        self._drawn = position - position % self._bin
        for name in self._rows.keys() & files.keys():
            self._rows[name] = array(
                "d", np.loadtxt(io.BytesIO(files[name]), delimiter=",", skiprows=1, usecols=(0, 1, 2)).tobytes()
            )

    def add(self, log: Log, position: int, rate: float) -> None:
        """Take in what a run logged on its way to `position`, at `rate` updates a second."""
        new: dict[str, list] = {
            "episodes.csv": log.episodes,
            "metrics.csv": log.metrics,
            "evaluations.csv": log.evaluations,
        }
        for name, rows in new.items():
            if rows:
                if name not in self.files:
                    self.files[name] = bytearray(",".join(COLUMNS[name]).encode() + b"\n")
                line = ",".join(["%s"] * len(COLUMNS[name])) + "\n"
                self.files[name] += "".join([line % tuple(row) for row in rows]).encode()
                if name in self._rows:
                    self._rows[name].extend([value for row in rows for value in row[:3]])
        points = dict(self._binned(position, rate))
        for update, *values in log.metrics:
            points.setdefault(update, {}).update(zip(_METRIC_TAGS, values, strict=False))
        for update, mean, *_ in log.evaluations:
            points.setdefault(update, {})["episode/test_return"] = mean
        for step in sorted(points):
            self.files[EVENTS] += events.scalars(step, points[step])

    def _binned(self, position: int, rate: float) -> Iterator[tuple[int, dict[str, float]]]:
        """A point for each completed bin of updates, so that the steps do not depend on when a run was interrupted."""
        budget, episodes = self._config.budget, self._table("episodes.csv")
        score_every = self._bin * max(1, budget // self._bin // _SCORES)
        while self._drawn < (end := min(self._drawn + self._bin, budget)) <= position:
            first, last = np.searchsorted(episodes[:, 0], (self._drawn or -1, end), side="right")
            point = {"speed/updates_per_second": rate}
            if last > first:
                _, point["episode/return"], point["episode/length"] = episodes[first:last].sum(axis=0) / (last - first)
            if (end % score_every == 0 or end == budget) and (value := self.score(end)) is not None:
                point["episode/score"] = value
            self._drawn = end
            yield end, point

    def _table(self, name: str) -> np.ndarray:
        return np.frombuffer(self._rows[name]).reshape(-1, 3)

    def score(self, until: float = math.inf) -> float | None:
        tables = self._table("episodes.csv"), self._table("evaluations.csv")
        return score(self._measure, *tables, until, self._config.kind.learns)

    def unsent(self) -> dict[str, bytes]:
        """What each file has gained since the last call."""
        tails = {name: bytes(content[self._sent.get(name, 0) :]) for name, content in self.files.items()}
        self._sent = {name: len(content) for name, content in self.files.items()}
        return {name: tail for name, tail in tails.items() if tail}

"""One run's logs on the worker: its CSV files and TensorBoard events, and the rows that it is scored on."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from qsweep.rl.log import Log
from qsweep.sweeps.search.objective import Logs, score
from qsweep.sweeps.search.state import phase_of
from qsweep.sweeps.store import format_1, logs
from qsweep.sweeps.store.logs import COLUMNS, EVENTS, TABLES
from qsweep.sweeps.worker import events
from qsweep.sweeps.worker.job import Job

_METRIC_TAGS = {f"learner/{name}": name for name in ("loss", "sample_q", "epsilon", "lr")}
_POINTS = 1000  # TensorBoard keeps no more of a curve
_NARROWEST_BIN = 50
_SCORES = 20  # each takes a pass over all episodes


class RunLog:
    def __init__(self, job: Job, seed: int, measure: str) -> None:
        self._config, self._measure = job.config, measure
        self._position = logs.position_column(job.config.unit)
        self._bin = max(_NARROWEST_BIN, job.config.budget // _POINTS)
        self._drawn = 0  # the end of the last bin that has its point
        # Flat rows of three, which grow in place and are viewed as arrays without a copy.
        self._tables = {kind: array("d") for kind in Logs._fields}
        self._sent: dict[str, int] = {}
        self.metrics: dict[str, float | None] = {}  # the newest row
        group = job.trial if phase_of(seed) == "search" else f"{job.trial}-confirm"
        self.files = {EVENTS: bytearray(events.opening(group, job.varied))}

    def restore(self, files: dict[str, bytes], position: int) -> None:
        self._drawn = position - position % self._bin
        for name, content in files.items():
            self.files[name] = bytearray(content := format_1.upgraded_log(name, content, self._config.settings))
            if name in COLUMNS:
                self._keep(name, [tuple(row.values()) for row in logs.read_rows(content)])

    def add(self, log: Log, position: int, rate: float) -> None:
        """Take in what a run logged on its way to `position`, at `rate` units of its budget a second."""
        scalars = [row._replace(name=_plain(row.name), value=float(row.value)) for row in log.scalars]
        new: dict[str, Sequence[Any]] = dict(
            zip(COLUMNS, (log.episodes, log.metrics, log.evaluations, scalars), strict=True)
        )
        for name, rows in new.items():
            if rows:
                self.files.setdefault(name, bytearray(logs.header(name))).extend(logs.lines(name, rows))
                self._keep(name, rows)
        points = dict(self._binned(position, rate))

        def point(row: Any) -> dict[str, float]:
            return points.setdefault(getattr(row, self._position), {})

        for metrics in log.metrics:
            point(metrics).update({tag: getattr(metrics, name) for tag, name in _METRIC_TAGS.items()})
        for evaluation in log.evaluations:
            point(evaluation)["episode/test_return"] = evaluation.mean
        for scalar in scalars:
            point(scalar)[f"user/{scalar.name}"] = scalar.value
        for step in sorted(points):
            self.files[EVENTS] += events.scalars(step, points[step])

    def _keep(self, name: str, rows: Sequence[Sequence[Any]]) -> None:
        for kind, table in self._tables.items():
            file, *columns = TABLES[kind]
            if file == name:
                wanted = itemgetter(*map(COLUMNS[name].index, (self._position, *columns)))
                table.extend([value for row in rows for value in wanted(row)])
        if name == "metrics.csv" and rows:
            self.metrics = logs.as_json(dict(zip(COLUMNS[name], rows[-1], strict=True)))

    def _binned(self, position: int, rate: float) -> Iterator[tuple[int, dict[str, float]]]:
        """A point for each completed bin, so that the points do not depend on when a run was interrupted."""
        budget, episodes = self._config.budget, self._logs().episodes
        score_every = self._bin * max(1, budget // self._bin // _SCORES)
        speed = "speed/steps_per_second" if self._position == "step" else "speed/updates_per_second"
        while self._drawn < (end := min(self._drawn + self._bin, budget)) <= position:
            first, last = np.searchsorted(episodes[:, 0], (self._drawn or -1, end), side="right")
            point = {speed: rate}
            if last > first:
                _, point["episode/return"], point["episode/length"] = episodes[first:last].sum(axis=0) / (last - first)
            if (end % score_every == 0 or end == budget) and (value := self.score(end)) is not None:
                point["episode/score"] = value
            self._drawn = end
            yield end, point

    def _logs(self) -> Logs:
        return Logs(*(np.frombuffer(table).reshape(-1, 3) for table in self._tables.values()))

    def score(self, until: float = math.inf) -> float | None:
        return score(self._measure, self._logs(), until, self._config.kind.learns)

    def next_test(self, position: int) -> float:
        return self._logs().next_test(position)

    def checksums(self) -> dict[str, logs.Checksum]:
        return {name: logs.checksum(self.files[name]) for name in COLUMNS if name in self.files}

    def unsent(self) -> dict[str, bytes]:
        """What each file has gained since the last call."""
        tails = {name: bytes(content[self._sent.get(name, 0) :]) for name, content in self.files.items()}
        self._sent = {name: len(content) for name, content in self.files.items()}
        return {name: tail for name, tail in tails.items() if tail}


def _plain(name: str) -> str:
    """A user's name for a number, with nothing that a CSV reader or a spreadsheet would act on."""
    return re.sub(r"[^\w./-]|^-", "_", name)[:100]

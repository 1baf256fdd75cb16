"""TensorBoard's event files, as CleanRL and Stable-Baselines3 write them. Each folder of them is a run."""

import posixpath
import re
import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import masked_crc32c
from tensorboard.util.tensor_util import make_ndarray

from qsweep.analysis.readers.libraries import LibrarySweep, typed
from qsweep.analysis.values import without_addresses
from qsweep.rl.spelling import suggestion
from qsweep.sweeps.search.objective import NO_LOG, Logs
from qsweep.sweeps.store.storage import Storage, StorageError

_EPISODES = ("charts/episodic_return", "rollout/ep_rew_mean")
_TESTS, _LAST_TEST = "eval/mean_reward", "eval/episodic_return"
_SETTINGS = "hyperparameters/text_summary"
_RENAMED = {"env_id": "env", "gym_id": "env", "exp_name": "method", "total_timesteps": "steps"}
_NOT_SETTINGS = ("track", "wandb_", "capture_video", "save_model", "upload_model", "hf_entity", "cuda", "torch_determ")
_HEADER, _FOOTER = 12, 4  # bytes around a record: its length with a checksum of that, and its own checksum

Series = dict[str, list[tuple[int, Any]]]
"""For each tag, its steps and values."""


class TensorBoardSweep(LibrarySweep):
    layout = "TensorBoard"

    def __init__(self, storage: Storage, names: Collection[str], metric: str | None) -> None:
        super().__init__(storage)
        self.quantity, self.takes_metric = metric or self.quantity, True
        self._episode_tags = (metric.removeprefix("-"),) if metric else _EPISODES
        self._tags = (*self._episode_tags, _SETTINGS, *(() if metric else (_TESTS, _LAST_TEST)))
        self._found: set[str] = set()
        folders = defaultdict(list)
        for name in sorted(names):  # a file's name starts with the time
            if "tfevents" in posixpath.basename(name):
                folders[posixpath.dirname(name) or "."].append(name)
        for folder, files in sorted(folders.items()):
            try:
                self._add(folder, files)
            except StorageError:
                raise
            except (OSError, ValueError) as error:
                self.add(folder, {}, error)
        if not self._found - {_SETTINGS} and (tags := self._scalar_tags(next(iter(folders.values()))[0])):
            problem = f"has no tag {self._episode_tags[0]!r}" + ("" if metric else ", so it needs --metric")
            hint = (metric and suggestion(metric, tags)) or f" It has: {', '.join(tags[:30])}."
            raise ValueError(f"{storage.location} {problem}.{hint}")

    def notes(self) -> list[str]:
        note = f"In {self.name}, {_EPISODES[1]} stands for the episodes. It is a mean of the latest ones, so it lags."
        return super().notes() + [note] * (self.quantity == "return" and _EPISODES[1] in self._found)

    def _add(self, folder: str, files: list[str]) -> None:
        series: Series = defaultdict(list)
        reached = 0
        for file in files:
            own, last = _read(self.storage.read(file), self._tags)
            reached = last or reached
            for tag, rows in own.items():
                # A run that was started again repeats steps, and the later file holds.
                series[tag] = [row for row in series[tag] if row[0] < rows[0][0]] + rows
        if not series:
            return
        self._found |= series.keys()
        episodes = _log(next((series[tag] for tag in self._episode_tags if tag in series), []))
        episodes[:, 1] *= -1 if self.quantity.startswith("-") else 1
        reached = int(episodes[:, 0].max(initial=reached))
        tests = _log(series[_TESTS])
        if last_test := series[_LAST_TEST]:  # CleanRL numbers these episodes, and plays them after training
            tests = np.array([[reached, _log(last_test)[:, 1].mean(), len(last_test)]])
        settings = _settings(series[_SETTINGS][-1][1]) if series[_SETTINGS] else {}
        run = self.add(folder, settings, Logs(episodes, tests), reached)
        rollout = [settings.get(name) for name in ("num_envs", "num_steps")]
        batch = np.prod([own for own in rollout if isinstance(own, int)])
        self.unlogged[run] = 2 * episodes[:, 2].max(initial=0) + batch

    def _scalar_tags(self, file: str) -> list[str]:
        try:
            values = [value for record in _records(self.storage.read(file)) for value in _event(record).summary.value]
        except ValueError:
            return []
        return sorted({value.tag for value in values if isinstance(_content(value), float)})


def _read(content: bytes, tags: Collection[str]) -> tuple[Series, int]:
    """The values of `tags`, and the step of the last event. Only records that hold a tag's name are parsed."""
    series: Series = defaultdict(list)
    has_tag = re.compile(b"|".join(re.escape(tag.encode()) for tag in tags)).search
    record = b""
    for record in _records(content):
        if has_tag(record):
            event = _event(record)
            for value in event.summary.value:
                if (tag := value.tag) in tags and isinstance(
                    own := _content(value), str if tag == _SETTINGS else float
                ):
                    series[tag].append((event.step, own))
    return series, _event(record).step


def _records(content: bytes) -> Iterator[bytes]:
    """All but a last one that is cut off. TensorBoard's own reader is slow: it checksums each byte in Python."""
    place, end = 0, len(content)
    while place + _HEADER <= end:
        start = place + _HEADER
        if (length := _length(content[place:start])) is None:
            if content[place:].strip(b"\0"):  # a crash can leave zeros at the end
                raise ValueError(f"its event file is damaged at byte {place:,}")
            return
        if (place := start + length + _FOOTER) <= end:
            yield content[start : start + length]


@cache
def _length(header: bytes) -> int | None:
    length, checksum = struct.unpack("<QI", header)
    return length if checksum == masked_crc32c(header[:8]) else None


def _event(record: bytes) -> Any:
    try:
        return Event.FromString(record)
    except DecodeError:
        raise ValueError("its event file is damaged") from None


def _content(value: Any) -> float | str | None:
    if value.HasField("simple_value"):
        return value.simple_value
    if not value.HasField("tensor") or any(dimension.size != 1 for dimension in value.tensor.tensor_shape.dim):
        return None
    if value.tensor.string_val:
        return value.tensor.string_val[0].decode(errors="replace")
    try:
        return float(make_ndarray(value.tensor).item())
    except TypeError, KeyError, ValueError:
        return None


def _log(rows: list[tuple[int, Any]]) -> np.ndarray:
    """An episode's length is taken to be the steps since the one before."""
    log = np.array(rows, float) if rows else NO_LOG[:, :2]
    log = log[np.argsort(log[:, 0], kind="stable")]
    return np.column_stack([log, np.diff(log[:, 0], prepend=-1)])


def _settings(table: str) -> dict[str, Any]:
    """From CleanRL's Markdown table."""
    rows = (line.strip()[1:-1].partition("|") for line in table.splitlines()[2:])
    settings = {_RENAMED.get(name, name): typed(without_addresses(text)) for name, _, text in rows if name}
    if isinstance(settings.get("steps"), float):
        settings["steps"] = int(settings["steps"])
    return {name: value for name, value in settings.items() if not name.startswith(_NOT_SETTINGS)}

"""A run's CSV logs: their columns, their text, and the checksum that shows a finished one to be whole."""

import csv
import io
import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import numpy as np

COLUMNS = {
    "episodes.csv": ("update", "return", "length", "step"),
    "metrics.csv": (
        *("update", "loss", "sample_q", "epsilon", "lr", "step"),
        *("q_limit", "running_return", "running_length"),
    ),
    "evaluations.csv": ("update", "return", "episodes", "step"),
    "scalars.csv": ("update", "name", "value", "step"),
}
TABLES = {
    "episodes": ("episodes.csv", "return", "length"),
    "evaluations": ("evaluations.csv", "return", "episodes"),
    "running": ("metrics.csv", "running_return", "running_length"),
    "metrics": ("metrics.csv", "loss", "sample_q"),
}
"""The (n, 3) arrays that are read from the logs: the file, and the two columns that follow the position."""
WHOLE_NUMBERS = ("update", "step", "length", "episodes", "running_length")
EVENTS = "events"
"""Stands for a run's TensorBoard file among its logs."""


class Checksum(TypedDict):
    bytes: int
    crc32: int


def position_column(unit: str) -> str:
    return "step" if unit == "steps" else "update"


def header(file: str) -> bytes:
    return ",".join(COLUMNS[file]).encode() + b"\n"


def lines(file: str, rows: Iterable[Sequence[Any]]) -> bytes:
    line = ",".join("%d" if name in WHOLE_NUMBERS else "%s" for name in COLUMNS[file]) + "\n"
    return "".join([line % tuple(row) for row in rows]).encode()


def read_rows(content: bytes) -> list[dict[str, Any]]:
    """A log's whole lines, by column. Raises ValueError if it holds anything else."""
    text = content[: content.rfind(b"\n") + 1].decode("utf-8-sig")
    try:
        rows = csv.DictReader(io.StringIO(text, newline=""))
        return [{name: value if name == "name" else float(value) for name, value in row.items()} for row in rows]
    except (csv.Error, TypeError) as error:
        raise ValueError(str(error)) from None


def table(rows: Iterable[dict[str, Any]], kind: str, unit: str) -> np.ndarray:
    names = position_column(unit), *TABLES[kind][1:]
    return np.array([[row[name] for name in names] for row in rows], float).reshape(-1, 3)


def checksum(content: bytes | bytearray) -> Checksum:
    return Checksum(bytes=len(content), crc32=zlib.crc32(content))


def is_whole(file: str, content: bytes, expected: Checksum) -> bool:
    """Whether it has the rows that it was finished with. Another program may have saved them in its own way."""
    if checksum(content) == expected:
        return True
    try:
        rows = ([row[name] for name in COLUMNS[file]] for row in read_rows(content))
        return checksum(header(file) + lines(file, rows)) == expected
    except ValueError, KeyError, OverflowError:
        return False


def as_json(row: dict[str, Any]) -> dict[str, float | None]:
    """JSON has no number that is not finite."""
    return {
        name: int(value) if name in WHOLE_NUMBERS else value if math.isfinite(value) else None
        for name, value in row.items()
    }

"""Three columns of a sweep's CSV logs, quickly enough for ten thousand of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import csv

from qsweep.analysis.runs import whole_lines
from qsweep.sweeps.search.objective import NO_LOG
from qsweep.sweeps.store.logs import WHOLE_NUMBERS

_BATCH_BYTES = 8 << 20


def parse_logs(
    contents: Iterable[bytes | Exception], file: str, names: Sequence[str]
) -> Iterator[np.ndarray | Exception]:
    """For each of `contents`, an (n, 3) array of the columns `names`, or why there is none."""
    batch: list[bytes | Exception] = []
    size = 0
    for content in contents:
        batch.append(content)
        size += len(content) if isinstance(content, bytes) else 0
        if size >= _BATCH_BYTES:
            yield from _parse_batch(batch, file, names)
            batch, size = [], 0
    yield from _parse_batch(batch, file, names)


def _parse_batch(batch: list[bytes | Exception], file: str, names: Sequence[str]) -> Iterator[np.ndarray | Exception]:
    """Files as qsweep writes them are parsed as one, at under half the cost. Others, or after an error, one by one."""
    header = next((own[: own.find(b"\n") + 1] for own in batch if isinstance(own, bytes) and b"\n" in own), b"\n")
    bodies = {
        place: content[len(header) : content.rfind(b"\n") + 1]
        for place, content in enumerate(batch)
        if isinstance(content, bytes) and content.startswith(header) and b"\r" not in content
    }
    parsed = {}
    with suppress(pa.ArrowException):
        rows = _read(b"".join([header, *bodies.values()]), names, strict=True)
        ends = np.cumsum([body.count(b"\n") for body in bodies.values()], dtype=int)
        parsed = dict(zip(bodies, np.split(rows, ends), strict=False))
    for place, content in enumerate(batch):
        yield (
            parsed[place]
            if place in parsed
            else content
            if isinstance(content, Exception)
            else _parse(content, file, names)
        )


def _parse(content: bytes, file: str, names: Sequence[str]) -> np.ndarray | Exception:
    try:
        return _read(whole_lines(content).getvalue(), names, strict=False) if b"\n" in content else NO_LOG
    except (pa.ArrowException, UnicodeError) as error:
        return ValueError(f"{file} is damaged: {str(error)[:120]}")


def _read(content: bytes, names: Sequence[str], strict: bool) -> np.ndarray:
    """If `strict`, every line is one row."""
    types = {name: pa.int64() if strict and name in WHOLE_NUMBERS else pa.float64() for name in names}
    table = csv.read_csv(
        pa.py_buffer(content),
        csv.ReadOptions(use_threads=len(content) > _BATCH_BYTES // 4),
        csv.ParseOptions(quote_char=False, ignore_empty_lines=False) if strict else None,
        csv.ConvertOptions(column_types=types, include_columns=names, null_values=[]),
    )
    if not table.num_rows:
        return NO_LOG
    # Through a tensor, because a column's own to_numpy imports pandas.
    return table.combine_chunks().to_batches()[0].to_tensor(row_major=False).to_numpy()

"""Nested state as a stream of `.npy` arrays, the first of which is JSON that refers to the rest. Nothing is pickled."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.format import read_array, write_array

_ARRAY = "__array__"


def write(file: BinaryIO, state: dict[str, Any], chunks: Iterable[np.ndarray] = ()) -> None:
    arrays = []

    def refer(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(value)
        return {_ARRAY: True}

    head = np.frombuffer(json.dumps(state, default=refer).encode(), np.uint8)
    for array in itertools.chain([head], arrays, chunks):
        write_array(file, array, allow_pickle=False)


def read(file: BinaryIO) -> tuple[dict[str, Any], Iterator[np.ndarray]]:
    """The state, and the chunks that follow it. Raises ValueError where the stream is cut short."""
    arrays = (read_array(file, allow_pickle=False) for _ in itertools.count())
    state = json.loads(next(arrays).tobytes(), object_hook=lambda node: next(arrays) if _ARRAY in node else node)
    return state, arrays

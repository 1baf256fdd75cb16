"""The state of the processor and the allocator that learning runs fastest in."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@functools.cache
def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps smaller ones, and no update faults its pages in again."""
    np.empty(30 << 20, np.uint8)


@contextmanager
def fast_numerics() -> Iterator[None]:
    """Flush denormals, which decaying weights and moments are full of. A diverging seed overflows quietly."""
    _keep_freed_memory()
    torch.set_flush_denormal(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        torch.set_flush_denormal(False)

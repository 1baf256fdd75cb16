"""The machine under a timing, and the table that reports it."""

import os
import platform
import re
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil


def pin(cores: int) -> None:
    """Keep this process and its children to `cores` cores, one thread each. Call it before importing numpy or torch."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ |= {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


def sgemm_rate() -> float:
    """Floating-point operations a second in a large product: the best of numpy's BLAS and torch's."""
    import torch

    side = 1024
    tensor = torch.rand(side, side)
    seconds = []
    for left, right in [(tensor, tensor.clone()), (tensor.numpy(), tensor.numpy().copy())] * 8:
        start = time.process_time()
        left @ right
        seconds.append(time.process_time() - start)
    return 2 * side**3 / min(seconds)


def hardware(*libraries: str) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    versions = "".join(f", {name} {version(name)}" for name in ("torch", *libraries))
    return (
        f"{cores} core{'s' * (cores > 1)} of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}{versions}."
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as it comes."""
    print(f"| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()

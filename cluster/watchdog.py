"""End a driver whose cluster has gone.

Ray's calls then block for ever or abort the process, and no exception can reach them. A sweep directory is safe
against a crash at any moment, so the driver says what happened and exits. Only the command line and the process that
`qsweep.run` starts for its driver are watched, never a user's own program.
"""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qsweep.cluster.addresses import answers

LOST_SECONDS = 15
LOST_EXIT = 2


@contextmanager
def watching(head: str, node: str, scratch: Path) -> Iterator[None]:
    """`node` is the HOST:PORT of the node that carries the driver's messages."""
    ended = threading.Event()

    def watch() -> None:
        silent_since = None
        while not ended.wait(2):
            if answers(head, seconds=2) and answers(node, seconds=2):
                silent_since = None
            elif time.monotonic() - (silent_since := silent_since or time.monotonic()) > LOST_SECONDS:
                print(f"\nerror: lost the cluster at {head}. `qsweep resume` goes on", file=sys.stderr, flush=True)
                shutil.rmtree(scratch, ignore_errors=True)
                os._exit(LOST_EXIT)

    threading.Thread(target=watch, name="watchdog", daemon=True).start()
    try:
        yield
    finally:
        ended.set()

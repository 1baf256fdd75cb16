"""One driver for each sweep directory. A folder has the kernel's lock; a bucket has a lease that is renewed."""

import fcntl
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.storage import Storage, StorageError

LOCK = "sweep.lock"
RENEW_SECONDS = 2.0
LAPSE_SECONDS = 15.0


class Lock(NamedTuple):
    token: str
    guard: Callable[[], None]  # raises StorageError if another driver has taken over


def _holder(content: bytes | None) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(content or b"{}"))
    return {}


def _claim(token: str) -> bytes:
    return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "token": token, "time": time.time()}).encode()


def _refusal(storage: Storage) -> StorageError:
    holder = _holder(storage.find(LOCK))
    who = f" (process {holder.get('pid')!r} on {holder.get('host')!r})" if holder else ""
    return StorageError(f"another driver is running the sweep in {storage.location}{who}. Wait for it, or stop it")


@contextmanager
def locked(storage: Storage, note: Callable[[str], None]) -> Iterator[Lock]:
    with (_lease if storage.remote else _flock)(storage, secrets.token_hex(8), note) as lock:
        yield lock


def is_live(storage: Storage) -> bool:
    """Whether a driver holds the directory. Changes nothing."""
    if storage.remote:
        renewed = _holder(storage.find(LOCK)).get("time")
        return isinstance(renewed, float) and time.time() - renewed < 2 * LAPSE_SECONDS
    with suppress(FileNotFoundError), Path(storage.location, LOCK).open("rb") as file:
        return not _try_flock(file.fileno(), fcntl.LOCK_SH)
    return False


def probe(location: str, token: str) -> None:
    """On a node: raise unless it sees the directory that this driver holds, and can write there."""
    storage = open_storage(location)
    if _holder(storage.find(LOCK)).get("token") != token:
        raise StorageError(f"{location} is not shared with the driver")
    storage.write(name := f".probe-{secrets.token_hex(4)}.tmp", b"")
    storage.delete(name)


def _try_flock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _flock(storage: Storage, token: str, note: Callable[[str], None]) -> Iterator[Lock]:
    Path(storage.location).mkdir(parents=True, exist_ok=True)
    with Path(storage.location, LOCK).open("ab", buffering=0) as file:
        if not _try_flock(file.fileno(), fcntl.LOCK_EX):
            time.sleep(0.5)  # `qsweep status` holds it for an instant
            if not _try_flock(file.fileno(), fcntl.LOCK_EX):
                raise _refusal(storage)
        try:
            file.truncate(0)
            file.write(_claim(token))
        except OSError as error:
            raise StorageError(f"cannot write in {storage.location}: {error.strerror}") from error
        yield Lock(token, lambda: None)
        file.truncate(0)


@contextmanager
def _lease(storage: Storage, token: str, note: Callable[[str], None]) -> Iterator[Lock]:
    # Clocks differ between machines, so a lease has lapsed when it is seen not to change.
    if seen := storage.find(LOCK):
        note(f"another driver has held this sweep; waiting up to {LAPSE_SECONDS:.0f} s for a sign of life")
        for _ in range(round(2 * LAPSE_SECONDS / RENEW_SECONDS)):
            time.sleep(RENEW_SECONDS / 2)
            if (now := storage.find(LOCK)) is None:
                break
            if now != seen:
                raise _refusal(storage)
    storage.write(LOCK, _claim(token))
    time.sleep(RENEW_SECONDS / 4)  # of two drivers that start together, the later writer wins
    renewed, turn, ended = -LAPSE_SECONDS, threading.Lock(), threading.Event()

    def renew(age: float) -> None:
        nonlocal renewed
        if time.time() - renewed < age:
            return
        with turn:
            started = time.time()
            if _holder(storage.find(LOCK)).get("token") != token:
                raise _refusal(storage)
            storage.write(LOCK, _claim(token))
            renewed = started

    def keep() -> None:
        with suppress(OSError):  # the guard meets the same error, where it can be reported
            while not ended.wait(RENEW_SECONDS):
                renew(0)

    renew(0)
    (keeper := threading.Thread(target=keep, name="lease", daemon=True)).start()
    try:
        yield Lock(token, lambda: renew(LAPSE_SECONDS / 2))
    finally:
        ended.set()
        keeper.join(RENEW_SECONDS)
        with suppress(OSError):
            if not keeper.is_alive() and _holder(storage.find(LOCK)).get("token") == token:
                storage.delete(LOCK)

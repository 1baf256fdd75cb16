"""One driver for each sweep directory.

`sweep.lock` names the driver that holds the directory, and is written only when a driver takes it. That driver keeps
rewriting a heartbeat file of its own, and each time reads `sweep.lock` to see that it is still named there. So a driver
that stalls and wakes has no file of its successor's to overwrite. This needs neither `flock` nor a conditional write,
only that a file which has been written can be listed and read from every machine.

Where `flock` works, it spares the wait for a heartbeat: it shows at once whether a driver on this machine lives.
"""

import fcntl
import json
import os
import random
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.storage import Storage, StorageError

LOCK = "sweep.lock"
RENEW_SECONDS = 2.0
LAPSE_SECONDS = 30.0
"""A heartbeat that stays unchanged for this long is that of a driver which has gone."""
_HEARTBEAT = re.compile(re.escape(LOCK) + r"\.[0-9a-f]{16}")


@contextmanager
def locked(storage: Storage, note: Callable[[str], None]) -> Iterator[str]:
    """Hold the directory for the block, and give its token. If another driver takes over, `storage`'s writes raise."""
    with ExitStack() as stack:
        lease = _Lease(open_storage(storage.location, patient=True))
        stack.callback(lease.release)
        lease.acquire(None if storage.remote else _flock_folder(storage, stack), note)
        stack.callback(setattr, storage, "guard", storage.guard)
        storage.guard = lease.guard
        yield lease.token


def is_live(storage: Storage) -> bool:
    """Whether a driver holds the directory. Changes nothing."""
    holder = _record(storage.find(LOCK))
    if not storage.remote:
        # Without the file there is no holder, and without `flock` the heartbeat decides.
        with suppress(OSError), Path(storage.location, LOCK).open("rb") as file:
            if not _try_flock(file, fcntl.LOCK_SH):
                return True
            if holder.get("host") == socket.gethostname():
                return False
    if not _HEARTBEAT.fullmatch(heartbeat := _heartbeat(holder.get("token"))):
        return False
    renewed = _record(storage.find(heartbeat)).get("time")
    return isinstance(renewed, float) and time.time() - renewed < LAPSE_SECONDS


def probe(location: str, token: str) -> None:
    """On a node: raise unless it sees the directory that this driver holds, and can write there."""
    storage = open_storage(location)
    if _record(storage.find(LOCK)).get("token") != token:
        raise StorageError(f"{location} is not shared with the driver")
    storage.write(name := f".probe-{secrets.token_hex(4)}.tmp", b"")
    storage.delete(name)


class _Lease:
    def __init__(self, storage: Storage) -> None:
        self.token = secrets.token_hex(8)
        self._storage = storage
        self._renewed = 0.0  # by the wall clock, which goes on while a laptop sleeps
        self._lost: StorageError | None = None
        self._turn, self._ended = threading.Lock(), threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, name="lease", daemon=True)

    def acquire(self, dead: str | None, note: Callable[[str], None]) -> None:
        """`dead` is the heartbeat of a driver that is known to have ended."""
        while True:
            lapsed = self._others()
            if lapsed.keys() - {dead}:
                note(f"another driver has held this sweep; waiting up to {LAPSE_SECONDS:.0f} s for a sign of life")
                lapsed = self._await_lapse(lapsed)
            # Each driver writes before it looks, so of two that overlap, at least one sees the other.
            started = time.monotonic()
            self._beat()
            if self._others() == lapsed:
                self._write(LOCK, {"host": socket.gethostname(), "pid": os.getpid(), "token": self.token})
                if self._others() == lapsed:
                    break
            self._storage.delete(_heartbeat(self.token))
            time.sleep(random.SystemRandom().uniform(0, 8 * (time.monotonic() - started)))  # to fall out of step
        for name in lapsed:
            self._storage.delete(name)
        self._renewer.start()

    def guard(self) -> None:
        """Return when the lease has 20 s or more to run, which outlasts a request to S3. Raise if it is lost."""
        while not self._is_fresh():
            with self._turn:
                if not self._is_fresh():
                    self._renew()

    def release(self) -> None:
        self._ended.set()
        if self._renewer.is_alive():
            self._renewer.join(RENEW_SECONDS)
        if not self._renewer.is_alive():  # or else the storage is away, and the lease will lapse
            with suppress(OSError):
                self._storage.delete(_heartbeat(self.token))

    def _await_lapse(self, seen: dict[str, bytes]) -> dict[str, bytes]:
        """Clocks differ between machines, so a heartbeat has lapsed when it is seen not to change."""
        deadline = time.monotonic() + LAPSE_SECONDS
        while seen and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 2)
            now = self._others()
            if any(seen.get(name, content) != content for name, content in now.items()):
                raise _refusal(self._storage)
            if now.keys() - seen.keys():
                deadline = time.monotonic() + LAPSE_SECONDS
            seen = now
        return seen

    def _others(self) -> dict[str, bytes]:
        names = set(filter(_HEARTBEAT.fullmatch, self._storage.names())) - {_heartbeat(self.token)}
        return {name: content for name in names if (content := self._storage.find(name)) is not None}

    def _is_fresh(self) -> bool:
        return not self._lost and 0 <= time.time() - self._renewed < LAPSE_SECONDS / 3

    def _renew(self) -> None:
        if not self._lost:
            started = time.time()
            self._beat()
            holder = _record(self._storage.find(LOCK))
            if holder.get("token") == self.token:
                self._renewed = started
                return
            cause = f"another driver{_who(holder)} has taken it over" if holder else f"its {LOCK} is gone"
            self._lost = StorageError(f"this driver no longer holds {self._storage.location}: {cause}")
        raise self._lost

    def _keep_renewing(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with suppress(OSError), self._turn:  # the guard meets the same error, where it can be reported
                self._renew()

    def _beat(self) -> None:
        self._write(_heartbeat(self.token), {"time": time.time()}, durable=False)

    def _write(self, name: str, record: dict[str, Any], durable: bool = True) -> None:
        # In place, since `flock` would stay with a file that is replaced. NFS sends a file to its server as it closes.
        self._storage.grow(name, json.dumps(record).encode(), 0, durable)


def _flock_folder(storage: Storage, stack: ExitStack) -> str | None:
    """Raise if `flock` shows a driver. Returns the heartbeat of a driver that it shows to have ended."""
    try:
        Path(storage.location).mkdir(parents=True, exist_ok=True)
        file = stack.enter_context(Path(storage.location, LOCK).open("ab"))  # noqa: SIM115
    except OSError as error:
        raise StorageError(f"cannot write in {storage.location}: {error.strerror}") from error
    try:
        if not (free := _try_flock(file, fcntl.LOCK_EX)):
            time.sleep(0.5)  # `qsweep status` holds it for an instant
            free = _try_flock(file, fcntl.LOCK_EX)
    except OSError:  # Lustre may have no `flock`, and NFS no lock server
        return None
    if not free:
        raise _refusal(storage)
    # On a network file system, a free lock may say nothing of other machines.
    holder = _record(storage.find(LOCK))
    return _heartbeat(holder.get("token")) if holder.get("host") == socket.gethostname() else None


def _try_flock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _heartbeat(token: object) -> str:
    return f"{LOCK}.{token}"


def _record(content: bytes | None) -> dict[str, Any]:
    with suppress(ValueError, TypeError, RecursionError):
        return dict(json.loads(content or b"{}"))
    return {}


def _who(holder: dict[str, Any]) -> str:
    return f" (process {holder.get('pid')!r} on {holder.get('host')!r})" if holder else ""


def _refusal(storage: Storage) -> StorageError:
    who = _who(_record(storage.find(LOCK)))
    return StorageError(f"another driver is running the sweep in {storage.location}{who}. Wait for it, or stop it")

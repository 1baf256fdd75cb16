"""One driver at a time: on S3, and in folders whose `flock` works, is missing, or is local to each machine."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest

from qsweep.sweeps.store import lock
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.lock import LOCK, is_live, locked, probe
from qsweep.sweeps.store.storage import Folder, StorageError

RENEW, LAPSE = 0.2, 1.0

# A driver that writes what it is told to. Its `flock` is not the test's.
DRIVER = f"""
import fcntl, socket, sys
from qsweep.sweeps.store import lock
lock.RENEW_SECONDS, lock.LAPSE_SECONDS = {RENEW}, {3 * LAPSE}  # it trusts a renewal for a third of that
if sys.argv[2] == "elsewhere":
    fcntl.flock, socket.gethostname = lambda *_: None, lambda: "elsewhere"
with lock.locked(storage := lock.open_storage(sys.argv[1]), print):
    print("holding", flush=True)
    try:
        storage.write("record", input().encode())
    except OSError as error:
        print(error)
"""


@contextmanager
def driver(location, host="elsewhere"):
    command = [sys.executable, "-P", "-c", DRIVER, location, host]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "holding\n"
            yield process
        finally:
            process.kill()


@contextmanager
def taken_over(storage):
    """Only the wait is short, so that a busy machine cannot make a live driver look dead."""
    with ExitStack() as stack:
        with mock.patch.object(lock, "LAPSE_SECONDS", LAPSE):
            held = stack.enter_context(locked(storage, print))
        yield held


def missing_flock(*_):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


@pytest.fixture(params=["local flock", "no flock", "s3"])
def location(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", RENEW)
    if request.param == "no flock":
        monkeypatch.setattr("fcntl.flock", missing_flock)
    return request.getfixturevalue("s3").location if request.param == "s3" else str(tmp_path)


def test_one_driver_at_a_time(tmp_path):
    storage = Folder(tmp_path)
    with locked(storage, print) as token:
        assert is_live(storage)
        probe(storage.location, token)
        with pytest.raises(StorageError, match="not shared"):
            probe(str(tmp_path / "elsewhere"), token)
        with pytest.raises(StorageError, match=f"another driver.*process {os.getpid()}"), locked(storage, print):
            pass
        assert is_live(storage)
    assert not is_live(storage) and storage.names() == [LOCK]


def test_a_driver_that_was_killed_on_this_machine_is_not_waited_for(tmp_path):
    with driver(tmp_path, "here"):
        assert is_live(Folder(tmp_path))
    assert not is_live(Folder(tmp_path))
    with locked(Folder(tmp_path), pytest.fail):
        pass
    assert Folder(tmp_path).names() == [LOCK]


def test_the_token_is_synced_before_any_node_is_asked_for_it(tmp_path, monkeypatch):
    """NFS shows other machines a write only once it is synced, or its file closed."""
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((tmp_path / LOCK).read_text()))
    with locked(Folder(tmp_path), print) as token:
        assert any(token in text for text in synced)


def test_a_driver_elsewhere_keeps_others_out_until_it_stalls_and_then_overwrites_nothing(location):
    storage = open_storage(location)
    with driver(location) as first:
        assert is_live(storage)
        with pytest.raises(StorageError, match=r"another driver .* on 'elsewhere'"), locked(storage, print):
            pass
        first.send_signal(signal.SIGSTOP)
        with taken_over(storage) as second:
            storage.write("record", b"second")
            first.send_signal(signal.SIGCONT)
            assert "has taken it over" in first.communicate("first\n")[0]
            assert storage.read("record") == b"second"
            probe(location, second)
    assert not is_live(storage) and storage.names() == ["record", LOCK]


def test_of_drivers_that_start_together_one_gets_in(location):
    start, answered = threading.Barrier(4), threading.Barrier(4)

    def enter(_):
        start.wait()
        try:
            with locked(open_storage(location), print):
                answered.wait(60)
                return True
        except StorageError:
            answered.wait(60)
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(enter, range(4))) == 1


@pytest.mark.parametrize("location", ["s3"], indirect=True)
def test_a_write_that_waits_out_an_outage_is_dropped_if_another_driver_has_come(location, s3):
    with driver(location) as first:
        (heartbeat,) = set(open_storage(location).names()) - {LOCK}
        cut_off = threading.Event()

        def fails(request):
            if request.path.endswith("record"):
                cut_off.set()
            return cut_off.is_set() and request.bytes and request.path.endswith(("record", heartbeat))

        s3.fails = fails
        print("first", file=first.stdin, flush=True)
        assert cut_off.wait(60)
        with taken_over(storage := open_storage(location)):
            s3.fails = lambda request: False
            assert "has taken it over" in first.stdout.read()
            assert storage.find("record") is None


def test_a_driver_whose_directory_was_removed_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LAPSE_SECONDS", LAPSE)
    with locked(storage := Folder(tmp_path), print):
        (tmp_path / LOCK).unlink()
        time.sleep(LAPSE / 2)
        with pytest.raises(StorageError, match=r"sweep\.lock is gone"):
            storage.write("record", b"")

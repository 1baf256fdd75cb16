"""Storage on an S3 server that is slow, and fails."""

import itertools
import random
import shutil
import signal
import threading
import time

import pytest

from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.store import bucket, recorder
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.recorder import Attempt, Recorder
from qsweep.sweeps.store.records import from_json, pending_run
from qsweep.sweeps.store.storage import Folder, StorageError

from .s3_servers import Proxy, seaweedfs

LARGE = random.Random(0).randbytes(2**20 + 1) * 21  # three parts
RUNNING = pending_run(0) | {"status": "running"}

WIDE = """
import os, signal, gymnasium, numpy

class Wide(gymnasium.Env):
    '''100 KB an observation. It stops its own run at the step STOP_AT.'''

    observation_space = gymnasium.spaces.Box(0, 1, (25_000,))
    action_space = gymnasium.spaces.Discrete(2)
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(25_000, numpy.float32), {}

    def step(self, action):
        self.steps += 1
        if self.steps == int(os.environ.get("STOP_AT", 0)):
            os.kill(os.getpid(), signal.SIGTERM)
        observation = self.np_random.random(25_000, numpy.float32)
        return observation, float(action == (observation[0] > 0.5)), observation[1] < 0.05, False, {}

gymnasium.register("Wide-v0", Wide)
"""


def stream(file):
    """As a checkpoint is written: in pieces, from memory that is then used again."""
    piece = bytearray()
    for start in range(0, len(LARGE), 11 << 20):
        piece[:] = LARGE[start : start + (11 << 20)]
        file.write(memoryview(piece))


def is_second_part(request):
    return "partNumber=2" in request.path


def test_a_part_that_meets_a_503_is_sent_again_alone(s3):
    failures = iter([True, True])
    s3.fails = lambda request: is_second_part(request) and next(failures, False)
    (storage := open_storage(s3.location)).write("large", stream)
    assert sum("partNumber=1" in request.path for request in s3.requests) == 1
    assert sum(map(is_second_part, s3.requests)) == 3
    with storage.open("large") as file:
        assert file.read() == LARGE


@pytest.mark.parametrize("content", [LARGE, stream], ids=["bytes", "stream"])
def test_an_upload_that_lacks_a_part_leaves_the_old_object(s3, monkeypatch, content):
    monkeypatch.setattr(bucket, "_PART_RETRIES", 0)
    (storage := open_storage(s3.location)).write("large", b"old")
    s3.fails, storage.patience = is_second_part, 0
    with pytest.raises(StorageError, match="cannot use s3://"):
        storage.write("large", content)
    assert storage.read("large") == b"old"


def test_a_stream_that_raises_leaves_no_cut_off_object(s3):
    def half(file):
        file.write(b"ha")
        raise RuntimeError("no more")

    with pytest.raises(RuntimeError, match="no more"):
        (storage := open_storage(s3.location)).write("cut", half)
    assert storage.find("cut") is None


def test_patience_counts_from_the_failure_and_not_from_the_start(s3):
    failures = iter([True])
    s3.delay, s3.fails = 0.3, lambda request: next(failures, False)
    (storage := open_storage(s3.location)).patience = 0.2
    storage.write("late", b"whole")
    s3.delay = 0
    assert storage.read("late") == b"whole"


def test_a_sweep_on_a_server_that_fails_equals_one_in_a_folder(s3, tiny, tmp_path, results):
    count = itertools.count()
    s3.fails = lambda request: next(count) % 11 == 0
    spec = tiny({"lr": [0.01, 0.001]}, scheduler={"grace": 100})
    run_in_process(spec, s3.location, quiet=True)
    run_in_process(spec, tmp_path / "folder", quiet=True)
    storage, copy = open_storage(s3.location), Folder(tmp_path / "copy")
    for name, content in zip(names := list(storage.sizes()), storage.find_many(names), strict=True):
        copy.write(name, content, durable=False)
    assert results(tmp_path / "copy") == results(tmp_path / "folder")


def test_the_bytes_sent_are_in_proportion_to_a_runs_length(s3, monkeypatch):
    monkeypatch.setattr(recorder, "_REMOTE_SECONDS", 0)
    writer, attempt, tail = Recorder(storage := open_storage(s3.location)), Attempt("t", "board", []), b"x" * 100
    for count in range(1, 201):
        writer.take(attempt, {(0, "episodes.csv"): tail}, {}, None, last=count == 200)
        attempt.writing.result()
    sizes = [request.bytes for request in s3.requests if request.path.endswith("episodes.csv")]
    assert storage.read("trials/t/seed-0/episodes.csv") == tail * 200
    assert sum(sizes) <= 12 * sizes[-1]  # sent whole each time, it would be 100 times
    assert all(later <= 1.1 * earlier + len(tail) for earlier, later in itertools.pairwise(sizes))


def test_a_server_that_hangs_does_not_hold_up_reports_and_none_is_lost(s3, monkeypatch):
    monkeypatch.setattr(recorder, "_REMOTE_SECONDS", 0)
    answering = threading.Event()
    s3.fails = lambda request: not answering.wait(10)
    writer, attempt = Recorder(storage := open_storage(s3.location)), Attempt("t", "board", [])
    started = time.monotonic()
    for count in range(1, 3001):
        runs = {0: RUNNING | {"updates": count}}
        writer.take(attempt, {(0, "episodes.csv"): b"%d\n" % count}, runs, None, last=count == 3000)
    assert time.monotonic() - started < 10, "it waited for the server"
    answering.set()
    writer.close()
    assert storage.read("trials/t/seed-0/episodes.csv").split() == [b"%d" % count for count in range(1, 3001)]
    assert from_json(storage.read("trials/t/seed-0/run.json"))["updates"] == 3000


@pytest.mark.drill
@pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS")
def test_a_run_goes_on_from_a_checkpoint_of_1_gb_through_delays_and_failures(tmp_path, qsweep, monkeypatch):
    (tmp_path / "wide.py").write_text(WIDE)
    train = ["train", "env=wide:Wide-v0", "layers=4", "batch_size=4", "steps=25000", "replay_size=11000", "--out"]
    monkeypatch.setenv("QSWEEP_CHECKPOINT_SECONDS", "10000")
    with seaweedfs() as port, Proxy(port) as s3:
        for name, value in s3.variables.items():
            monkeypatch.setenv(name, value)
        storage = open_storage(s3.new_bucket())
        s3.degrade()
        assert qsweep(*train, storage.location, env={"STOP_AT": "11000"}).wait() == 128 + signal.SIGTERM
        (size,) = (size for name, size in storage.sizes().items() if name.endswith(".state"))
        parts = [request.bytes for request in s3.requests if "partNumber" in request.path]
        print(f"a checkpoint of {size:,} bytes took {len(parts)} requests and {sum(parts):,} bytes")
        assert 10**9 < size < sum(parts) < 1.1 * size, "a part failed, and only that was sent again"
        # At most 14,000 steps are left. A run that started again from nothing would be stopped again.
        assert qsweep(*train, storage.location, env={"STOP_AT": "15000"}).wait() == 0
        assert qsweep(*train, "undisturbed").wait() == 0
        logs = {str(path.relative_to(tmp_path / "undisturbed")): path.read_bytes() for path in tmp_path.rglob("*.csv")}
        assert any(name.endswith("episodes.csv") for name in logs)
        assert {name: storage.read(name) for name in logs} == logs

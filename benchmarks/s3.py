"""How many reports a second a driver takes on S3: SeaweedFS, behind a proxy that adds 40 ms and fails 2% of requests.

python -m benchmarks.s3 records    500 jobs of three seeds report every 10 s, straight to the driver's recorder
python -m benchmarks.s3 driver     the whole driver, with a few workers that report as often as they can

It needs `weed` on the PATH. The proxy and the server take more CPU than the driver, so use a quiet machine.
"""

import argparse
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.scaling import workers
from qsweep.cluster.environment import environment
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.logs import EVENTS
from qsweep.sweeps.store.recorder import Attempt, Recorder
from qsweep.sweeps.store.records import pending_run
from tests.sweeps.store.s3_servers import Proxy, seaweedfs

JOBS, SEEDS, PERIOD = 500, 3, 10.0
LOGS = ("episodes.csv", "metrics.csv", "evaluations.csv", EVENTS)


def serve(link: Connection) -> None:
    """In a process of its own, so that its CPU time is not the driver's. It answers with its count of requests."""
    with seaweedfs() as port, Proxy(port) as proxy:
        location = proxy.new_bucket()
        proxy.degrade()
        link.send((location, proxy.variables))
        while link.recv():
            link.send(len(proxy.requests))


@contextmanager
def slow_s3() -> Iterator[tuple[str, Connection]]:
    link, theirs = multiprocessing.Pipe()
    (server := multiprocessing.get_context("spawn").Process(target=serve, args=[theirs])).start()
    theirs.close()
    try:
        location, variables = link.recv()
        with environment(**variables):
            yield location, link
    finally:
        link.send(False)
        server.join()


def records(location: str, server: Connection) -> None:
    attempts = [Attempt(f"trial-{job}", f"tensorboard/game/{job}", []) for job in range(JOBS)]
    runs = {seed: pending_run(seed) | {"status": "running"} for seed in range(SEEDS)}
    for label, size in (("every log has grown by a tenth", 2000), ("no log has", 100)):
        recorder, tails = Recorder(open_storage(location)), {(s, log): bytes(size) for s in runs for log in LOGS}
        server.send(True)
        before, cpu, started = server.recv(), time.process_time(), time.monotonic()
        for job, attempt in enumerate(attempts):
            time.sleep(max(0, started + PERIOD * job / JOBS - time.monotonic(), attempt.due - time.monotonic()))
            recorder.take(attempt, tails, runs, None, last=False)
        taken = time.monotonic() - started
        recorder.close()
        if recorder.error:
            raise recorder.error
        stored, cpu = time.monotonic() - started, time.process_time() - cpu
        server.send(True)
        print(
            f"{label}: {JOBS / taken:.0f} reports a second taken, all stored {stored - taken:.1f} s after the last; "
            f"{(server.recv() - before) / JOBS:.1f} requests and {cpu / JOBS * 1e3:.1f} ms of CPU for each"
        )


def driver(location: str, server: Connection) -> None:
    with TemporaryDirectory() as folder, mock.patch("qsweep.sweeps.driver.clock._REPORT_SECONDS", 0.002):
        workers(Path(folder), count=4, out=location, results=2000)


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (records, driver)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    with slow_s3() as (location, server):
        measure(location, server)

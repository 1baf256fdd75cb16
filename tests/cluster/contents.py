"""Print what a sweep directory holds, as JSON. It runs on a test host, since only those reach the S3 server."""

import hashlib
import json
import struct
import sys

from qsweep.sweeps.store.directory import Directory


def points(content):
    """The tag and step of each value in an event file."""
    from tensorboard.compat.proto.event_pb2 import Event

    found, at = [], 0
    while at < len(content):
        (size,) = struct.unpack_from("<Q", content, at)
        event = Event.FromString(content[at + 12 : at + 12 + size])
        found += [(value.tag, event.step) for value in event.summary.value if "return" in value.tag]
        at += size + 16
    return found


directory = Directory(sys.argv[1])
storage, trials = directory.storage, directory.trials()
contents = {"runs": {f"{trial.id}/{seed}": run for trial in trials for seed, run in trial.runs.items()}}
if "--logs" in sys.argv:
    names = sorted(storage.sizes())
    contents["logs"] = {name: hashlib.sha256(storage.read(name)).hexdigest() for name in names if name.endswith(".csv")}
    contents["board"] = [points(storage.read(name)) for name in names if "tfevents" in name]
print(json.dumps(contents))

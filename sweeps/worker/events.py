"""TensorBoard's event records, as bytes. Its own writers are not used, as they would own the file."""

import io
import time
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter


def _record(event: Event) -> bytes:
    RecordWriter(buffer := io.BytesIO()).write(event.SerializeToString())
    return buffer.getvalue()


def opening(group: str, hparams: Mapping[str, Any]) -> bytes:
    """The start of a run's file. The HParams tab shows the runs of a `group` as one row, with their mean."""
    now = time.time()
    return _record(Event(wall_time=now, file_version="brain.Event:2")) + _record(
        Event(wall_time=now, summary=hparams_pb(dict(hparams), trial_id=group))
    )


def scalars(step: int, values: Mapping[str, float]) -> bytes:
    event = Event(wall_time=time.time(), step=step)
    for tag, value in values.items():
        event.summary.value.add(tag=tag, simple_value=value)
    return _record(event)

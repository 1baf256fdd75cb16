"""From a location that a user typed to its storage."""

import os
import re

from qsweep.sweeps.store.storage import Folder, Storage


def open_storage(location: str | os.PathLike[str], patient: bool = False) -> Storage:
    """The storage at a path or an `s3://` URI. `patient`: it is known to exist, so silence means an outage."""
    text = os.fspath(location)
    if text.lower().startswith("s3://"):
        from qsweep.sweeps.store.bucket import Bucket

        return Bucket(text, patient)
    if re.match(r"\w+://|s3:/", text):
        raise ValueError(f"{text} is neither a folder nor s3://BUCKET/PREFIX")
    return Folder(text)

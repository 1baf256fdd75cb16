"""TensorBoard on a sweep directory, listening on loopback."""

import io
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from pathlib import Path

from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.store.storage import Folder, Storage

BOARD = "tensorboard"
_MIRROR_SECONDS = 5.0


def serve_board(location: str, port: int | None, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. Without a port, take the first free one from 6006."""
    (directory := Directory(location)).manifest()
    storage = directory.storage
    if not storage.remote:
        _serve(Path(storage.location, BOARD), port, announce, lambda: None)
        return
    # TensorBoard reads S3 only with TensorFlow or boto3, so it is given a local copy.
    with tempfile.TemporaryDirectory(prefix="qsweep-board-") as scratch:
        _serve(Path(scratch, BOARD), port, announce, lambda: mirror(storage, Folder(scratch)))


def mirror(source: Storage, copy: Folder) -> None:
    """Bring the copy's event files up to date by appending, since TensorBoard keeps them open."""
    theirs, ours = source.sizes(BOARD), copy.sizes(BOARD)
    for name in ours.keys() - theirs.keys():
        copy.delete(name)
    grown = [name for name, size in theirs.items() if size > ours.get(name, 0) and ".." not in name.split("/")]
    for name, content in zip(grown, source.find_many(grown), strict=True):
        if content:
            copy.grow(name, content, ours.get(name, 0))


def _serve(folder: Path, port: int | None, announce: Callable[[str], None], refresh: Callable[[], None]) -> None:
    from tensorboard import program

    for name in ("werkzeug", "tensorboard"):
        logging.getLogger(name).setLevel(logging.ERROR)
    board = program.TensorBoard()
    board.configure(logdir=str(folder), host="127.0.0.1", port=port, load_fast="auto", window_title="qsweep")
    try:
        with redirect_stderr(io.StringIO()):  # it advises flags that this command lacks
            url = board.launch()
    except program.TensorBoardServerException as error:
        raise OSError(error.msg) from None
    announce(url)
    while True:
        with suppress(OSError):  # an outage ends, and the board catches up
            refresh()
        time.sleep(_MIRROR_SECONDS)

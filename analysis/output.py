"""Files that a command writes for the user: a report, a figure, a GIF or an exported policy.

Each carries a comment with a checksum of the rest of it. Only a file whose checksum holds is ever replaced, so one that
somebody else wrote is safe, and so is one of ours that has been edited.
"""

import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from qsweep.sweeps.store.storage import Folder


class _Comment(NamedTuple):
    """How a format holds a line of text that its readers pass over."""

    wrap: Callable[[bytes], bytes]
    before: bytes = b""
    """The comment goes before the last of these in the file, or else at the end."""


def _png_text(text: bytes) -> bytes:
    data = b"Comment\0" + text
    return len(data).to_bytes(4) + b"tEXt" + data + zlib.crc32(b"tEXt" + data).to_bytes(4)


_COMMENTS = dict.fromkeys((".html", ".htm", ".svg"), _Comment(lambda text: b"\n<!-- %s -->\n" % text)) | {
    ".png": _Comment(_png_text, b"\0\0\0\0IEND"),
    ".pdf": _Comment(lambda text: b"%% %s\n" % text, b"startxref"),
    ".gif": _Comment(lambda text: b"!\xfe%c%s\0" % (len(text), text), b";"),
    ".onnx": _Comment(lambda text: b"\x32%c%s" % (len(text), text)),  # the model's doc_string, which is field 6
}
_REPORT_WITHOUT_CHECKSUM = re.compile(rb"<footer>Made with qsweep 0\.1\.0\.</footer>\s*</body>\s*</html>\Z")


def check_output(path: Path) -> None:
    """Raises FileExistsError if writing `path` would lose something. Call it before the slow work."""
    file = path.expanduser()
    if file.exists() and not (file.is_file() and _is_replaceable(file.read_bytes(), _COMMENTS[path.suffix.lower()])):
        raise FileExistsError(
            f"{path} exists, and is not a file as qsweep wrote it, so it is kept. "
            "Move or delete it, or choose another name with --out"
        )


def write_output(path: Path, content: bytes) -> None:
    """Writes `content`, in the format that the suffix names, whole or not at all. Missing folders are made."""
    check_output(path)
    file = path.expanduser().resolve()
    Folder(file.parent).write(file.name, _marked(content, _COMMENTS[path.suffix.lower()]))


def _mark(content: bytes, comment: _Comment) -> bytes:
    return comment.wrap(b"Made with qsweep, checksum %08x" % zlib.crc32(content))


def _marked(content: bytes, comment: _Comment) -> bytes:
    place = content.rfind(comment.before)
    return content[:place] + _mark(content, comment) + content[place:]


def _is_replaceable(content: bytes, comment: _Comment) -> bool:
    end = content.rfind(comment.before)
    unmarked = content[: end - len(_mark(b"", comment))] + content[end:]
    return not content or content == _marked(unmarked, comment) or bool(_REPORT_WITHOUT_CHECKSUM.search(content))

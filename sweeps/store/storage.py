"""Files under one root: a folder, or a prefix on S3. Names are relative, with `/` between their parts."""

import os
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# Bytes, or a function that streams them. The function may be called again after a failed attempt.
Content = bytes | Callable[[BinaryIO], object]


class StorageError(OSError):
    """The storage refused a write or cannot be reached. No trial is to blame."""


class Storage(ABC):
    location: str
    """The root as an absolute path or a URI, from which any machine can open it."""
    remote: bool

    def __init__(self) -> None:
        self.guard: Callable[[], None] = lambda: None
        """Called just before each change. The lock sets one that raises if this driver may no longer write."""

    @abstractmethod
    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError if there is no such file."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """A seekable stream, for a file too large to hold twice."""

    @abstractmethod
    def write(self, name: str, content: Content, durable: bool = True) -> None:
        """A reader sees the old file or the whole new one. If `durable`, that holds after a power cut too.

        On S3, a function that raises by itself leaves no file at all.
        """

    @abstractmethod
    def grow(self, name: str, content: bytes | bytearray, stored: int, durable: bool = False) -> None:
        """Make a log equal `content`, whose first `stored` bytes it has. A reader may see a cut-off last line."""

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """The files and folders directly in a folder, sorted. A missing folder has none."""

    @abstractmethod
    def sizes(self, folder: str = "") -> dict[str, int]:
        """Every file at any depth under a folder, by its name from the root."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def delete_folder(self, folder: str) -> None:
        """Remove a folder and all in it, if it is there."""

    def find(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError, NotADirectoryError:
            return None

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        return self.sizes(name.rpartition("/")[0]).get(name)

    def find_many(self, names: Iterable[str]) -> Iterator[bytes | None]:
        """`find` for each name, in order."""
        return map(self.find, names)


class Folder(Storage):
    remote = False

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__()
        self.location = str(Path(path).expanduser().resolve())

    # Reads go by strings: building a Path costs as much as reading a small file.
    def read(self, name: str) -> bytes:
        with open(f"{self.location}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()

    def open(self, name: str) -> BinaryIO:
        return Path(self.location, name).open("rb")

    def write(self, name: str, content: Content, durable: bool = True) -> None:
        path = Path(self.location, name)
        self.guard()
        draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                file.write(content) if isinstance(content, bytes) else content(file)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            self.guard()  # again, since a write to a network file system may have waited for long
            draft.replace(path)
        except BaseException as error:
            with suppress(OSError):
                draft.unlink()
            # torch reports a failed write as a RuntimeError, raised while it handles the OSError.
            cause = error if isinstance(error, OSError) else error.__context__
            if isinstance(cause, OSError) and not isinstance(cause, StorageError):
                raise _refusal(path, cause) from error
            raise

    def grow(self, name: str, content: bytes | bytearray, stored: int, durable: bool = False) -> None:
        path = Path(self.location, name)
        self.guard()
        try:
            if not stored:
                path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if stored else "wb") as file:
                file.write(content[stored:])
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            raise _refusal(path, error) from error

    def names(self, folder: str = "") -> list[str]:
        try:
            return sorted(os.listdir(f"{self.location}/{folder}"))  # noqa: PTH208
        except FileNotFoundError, NotADirectoryError:
            return []

    def sizes(self, folder: str = "") -> dict[str, int]:
        found = {}
        for parent, _, files in os.walk(Path(self.location, folder)):
            for file in files:
                with suppress(FileNotFoundError):
                    path = f"{parent}/{file}"
                    found[path[len(self.location) + 1 :]] = os.lstat(path).st_size
        return found

    def size(self, name: str) -> int | None:
        try:
            return os.stat(f"{self.location}/{name}").st_size  # noqa: PTH116
        except OSError:
            return None

    def delete(self, name: str) -> None:
        self.guard()
        Path(self.location, name).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        self.guard()
        shutil.rmtree(Path(self.location, folder), ignore_errors=True)


def _refusal(path: Path, error: OSError) -> StorageError:
    return StorageError(f"cannot write {path}: {error.strerror or error}")

"""Storage on S3, where nothing is appended or renamed and the server may be away for a while."""

import io
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property
from typing import BinaryIO
from urllib.parse import parse_qsl

import pyarrow
from pyarrow import fs

from qsweep.sweeps.store.storage import Content, Storage, StorageError

OUTAGE_SECONDS = 180.0
"""How long a server that has answered before is waited for."""
_FIRST_CONTACT_SECONDS = 5.0
_READERS = 16
_CONNECTIONS = 64
_ONE_REQUEST_BYTES = 8 << 20  # pyarrow sends an object of 10 MiB or more in parts
_BUFFER_BYTES = 80 << 20  # of an upload, waiting in memory
_PART_RETRIES = 10  # over about 25 s
_OPTIONS = ("endpoint_override", "region", "scheme")


@cache
def _connect(retries: int | None, **endpoint: str | None) -> fs.S3FileSystem:
    """A client for the whole process, so that jobs share its connections and credentials.

    Without `retries` it tries each request once, and the caller decides when to try again. With them it is for uploads
    in parts: only with background writes does pyarrow refuse to complete one that lacks a part.
    """
    # A client keeps as many connections as pyarrow may have threads for I/O, and at least 25.
    pyarrow.set_io_thread_count(max(_CONNECTIONS, pyarrow.io_thread_count()))
    once = retries is None
    return fs.S3FileSystem(
        **endpoint,
        connect_timeout=5,
        request_timeout=15,
        retry_strategy=fs.AwsStandardS3RetryStrategy(1) if once else fs.AwsDefaultS3RetryStrategy(retries),
        background_writes=not once,
        allow_delayed_open=True,  # a small file is then one request
    )


class Bucket(Storage):
    """`s3://BUCKET/PREFIX`. The endpoint and region come from the URI's query, or else from AWS's usual variables."""

    remote = True

    def __init__(self, uri: str, patient: bool = False) -> None:
        super().__init__()
        root, _, query = uri[len("s3://") :].partition("?")
        self._root = root.strip("/")
        self._options = dict(parse_qsl(query))
        if "@" in self._root.split("/")[0] or set(self._options) - set(_OPTIONS):
            raise ValueError(
                f"an s3:// address takes only the options {', '.join(_OPTIONS)}. "
                "Give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if not self._root:
            raise ValueError("an s3:// address needs a bucket: s3://BUCKET/PREFIX")
        self.location = f"s3://{self._root}" + (f"?{query}" if query else "")
        self.patience = OUTAGE_SECONDS if patient else _FIRST_CONTACT_SECONDS

    @property
    def _client(self) -> fs.S3FileSystem:
        return _connect(None, **self._endpoint)

    @cached_property
    def _endpoint(self) -> dict[str, str | None]:
        env = os.environ
        options = {
            "endpoint_override": env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL"),
            "region": env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION"),
        } | self._options
        if options["endpoint_override"]:
            # Another maker's server has no use for a role from EC2's metadata address.
            env.setdefault("AWS_EC2_METADATA_DISABLED", "true")
            options["region"] = options["region"] or "us-east-1"
        options["region"] = options["region"] or fs.resolve_s3_region(self._root.split("/")[0])
        return options

    def _ask[T](self, request: Callable[[str], T], name: str, changes: bool = False) -> T:
        """Try until the server has been failing for longer than our patience."""
        first_failure, pause = None, 0.05
        while True:
            if changes:
                self.guard()  # each time, since another driver may have taken over during an outage
            try:
                answer = request(f"{self._root}/{name}".rstrip("/"))
            except FileNotFoundError:
                self.patience = OUTAGE_SECONDS
                raise
            except OSError as error:
                first_failure = first_failure or time.monotonic()
                # A server that denies access is not away.
                patience = (
                    min(self.patience, _FIRST_CONTACT_SECONDS) if "ACCESS_DENIED" in str(error) else self.patience
                )
                if time.monotonic() - first_failure + pause > patience:
                    self.patience = 0  # so that the requests queued behind this one do not each wait in turn
                    raise StorageError(f"cannot use {self.location}: {error}") from error
                time.sleep(pause)
                pause = min(2 * pause, 2.0)
            else:
                self.patience = OUTAGE_SECONDS
                return answer

    def read(self, name: str) -> bytes:
        def get(path: str) -> bytes:
            # The size comes from one request and the bytes from another. A file replaced in between would be cut.
            for _ in range(5):
                with self._client.open_input_file(path) as file:
                    content, version = file.read(), file.metadata().get("ETag")
                with self._client.open_input_file(path) as file:
                    if file.metadata().get("ETag") == version:
                        break
            return bytes(content)

        return self._ask(get, name)

    def find_many(self, names: Iterable[str]) -> Iterator[bytes | None]:
        remaining = iter(names)
        with ThreadPoolExecutor(_READERS) as pool:
            while batch := list(itertools.islice(remaining, 16 * _READERS)):
                yield from pool.map(self.find, batch)

    def open(self, name: str) -> BinaryIO:
        return io.BufferedReader(_Ranges(self, name), 8 << 20)

    def write(self, name: str, content: Content, durable: bool = True) -> None:
        def put(path: str) -> None:
            with self._client.open_output_stream(path, compression=None) as file:
                file.write(content)

        def upload(path: str) -> None:
            client = _connect(_PART_RETRIES, **self._endpoint)
            parts = _Parts(file := client.open_output_stream(path, compression=None))
            try:
                parts.write(content) if isinstance(content, bytes) else content(parts)  # type: ignore[arg-type]
            except BaseException:
                # pyarrow cannot call off an upload. Closing fails if a part did, and otherwise stores what it has.
                with suppress(OSError):
                    file.close()
                    client.delete_file(path)
                if parts.error:
                    raise parts.error from None  # torch wraps it in a RuntimeError
                raise
            file.close()

        is_small = isinstance(content, bytes) and len(content) <= _ONE_REQUEST_BYTES
        self._ask(put if is_small else upload, name, changes=True)

    def grow(self, name: str, content: bytes | bytearray, stored: int, durable: bool = False) -> None:
        if len(content) > stored or not stored:
            self.write(name, bytes(content))

    def _list(self, folder: str, recursive: bool) -> list[fs.FileInfo]:
        return self._ask(lambda path: self._client.get_file_info(fs.FileSelector(path, True, recursive)), folder)

    def names(self, folder: str = "") -> list[str]:
        return sorted(entry.base_name for entry in self._list(folder, recursive=False))

    def sizes(self, folder: str = "") -> dict[str, int]:
        entries = self._list(folder, recursive=True)
        return {entry.path[len(self._root) + 1 :]: entry.size for entry in entries if entry.is_file}

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._ask(lambda path: self._client.delete_file(path), name, changes=True)

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):  # as when an attempt succeeded and its answer was lost
            if self.names(folder):
                self._ask(lambda path: self._client.delete_dir(path), folder, changes=True)


class _Parts(io.RawIOBase):
    """An upload that holds only a few parts in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self.error: OSError | None = None
        self._file, self._unsent = file, 0

    def writable(self) -> bool:
        return True

    def write(self, data: bytes | memoryview) -> int:  # type: ignore[override]
        view = memoryview(data)
        view = view.cast("B") if view.nbytes else memoryview(b"")
        try:
            for start in range(0, len(view), _ONE_REQUEST_BYTES):
                # A copy, because pyarrow reads it later, and the caller may reuse its memory.
                self._unsent += self._file.write(bytes(view[start : start + _ONE_REQUEST_BYTES]))
                if self._unsent >= _BUFFER_BYTES:
                    self._file.flush()
                    self._unsent = 0
        except OSError as error:
            self.error = error
            raise
        return len(view)


class _Ranges(io.RawIOBase):
    """One object, read in ranges that each wait out an outage."""

    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket, self._name, self._position = bucket, name, 0
        self._file = bucket._ask(lambda path: bucket._client.open_input_file(path), name)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size())[whence]
        return self._position

    def readall(self) -> bytes:
        """The inherited one would make a request for every 8 KB."""
        return b"".join(iter(lambda: self.read(min(64 << 20, max(0, self._file.size() - self._position))), b""))

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = min(len(buffer), 64 << 20, self._file.size() - self._position)
        if count <= 0:
            return 0
        content = self._bucket._ask(lambda _: self._file.read_at(count, self._position), self._name)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

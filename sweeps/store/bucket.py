"""Storage on S3, where nothing is appended or renamed and the server may be away for a while."""

import io
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import BinaryIO, TypeVar
from urllib.parse import parse_qsl

from pyarrow import fs

from qsweep.sweeps.store.storage import Content, Storage, StorageError

T = TypeVar("T")

OUTAGE_SECONDS = 180.0
"""How long a server that has answered before is waited for."""
_FIRST_CONTACT_SECONDS = 5.0
_READERS = 16
_OPTIONS = ("endpoint_override", "region", "scheme")


class Bucket(Storage):
    """`s3://BUCKET/PREFIX`. The endpoint and region come from the URI's query, or else from AWS's usual variables."""

    remote = True

    def __init__(self, uri: str, patient: bool = False) -> None:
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

    @cached_property
    def _client(self) -> fs.S3FileSystem:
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
        return fs.S3FileSystem(
            **options,
            connect_timeout=5,
            request_timeout=15,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
            allow_delayed_open=True,  # a small file is then one request
            background_writes=False,  # or a large checkpoint queues up in memory
        )

    def _ask(self, request: Callable[[str], T], name: str) -> T:
        started, pause = time.monotonic(), 0.1
        while True:
            try:
                answer = request(f"{self._root}/{name}".rstrip("/"))
            except FileNotFoundError:
                self.patience = OUTAGE_SECONDS
                raise
            except (OSError, RuntimeError) as error:  # torch wraps a failed write in a RuntimeError
                if time.monotonic() - started + pause > self.patience:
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
                file.write(content) if isinstance(content, bytes) else content(file)

        self._ask(put, name)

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
        try:
            self._ask(lambda path: self._client.delete_file(path), name)
        except FileNotFoundError:
            return

    def delete_folder(self, folder: str) -> None:
        if self.names(folder):
            self._ask(lambda path: self._client.delete_dir(path), folder)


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

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = min(len(buffer), 64 << 20, self._file.size() - self._position)
        if count <= 0:
            return 0
        content = self._bucket._ask(lambda _: self._file.read_at(count, self._position), self._name)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

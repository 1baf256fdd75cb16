"""A job's checkpoints. Each is a streamed `.state` file, then a `.zip` of the logs with the state's checksum."""

import io
import json
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from qsweep.sweeps.store.records import Provenance
from qsweep.sweeps.store.storage import Storage

_KEPT = 2


class Checkpoint(NamedTuple):
    state: str  # the name of a file whose checksum holds
    logs: dict[int, dict[str, bytes]]  # by seed and file name
    cpu_seconds: float


class _Summing(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.crc = file, 0

    def writable(self) -> bool:
        return True

    def write(self, data: memoryview) -> int:  # type: ignore[override]
        self.crc = zlib.crc32(data, self.crc)
        return self._file.write(data)


class Checkpoints:
    def __init__(self, storage: Storage, folder: str, provenance: Provenance) -> None:
        self._storage, self._folder, self._provenance = storage, folder, provenance
        # Only these are ever deleted, so a worker that was given up for dead cannot touch its successor's.
        self._own: list[str] = []

    def save(
        self, position: int, state: Callable[[BinaryIO], None], logs: dict[int, dict[str, bytearray]], cpu: float
    ) -> None:
        stem, crc = f"{self._folder}/{position:011}-{secrets.token_hex(4)}", 0

        def write_state(file: BinaryIO) -> None:
            nonlocal crc
            state(summing := _Summing(file))  # type: ignore[arg-type]
            crc = summing.crc

        self._storage.write(f"{stem}.state", write_state)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr(
                "checkpoint.json", json.dumps({"crc32": crc, "cpu_seconds": cpu, "provenance": self._provenance})
            )
            for seed, files in logs.items():
                for name, content in files.items():
                    archive.writestr(f"{seed}/{name}", content)
        self._storage.write(f"{stem}.zip", buffer.getvalue())
        self._own.append(stem)
        while len(self._own) > _KEPT:
            stem = self._own.pop(0)
            self._storage.delete(f"{stem}.zip")
            self._storage.delete(f"{stem}.state")

    def intact(self) -> Iterator[Checkpoint]:
        """Those of earlier attempts, newest first. The damaged and the half-written are passed over and removed."""
        names = self._storage.names(self._folder)
        self._own = [f"{self._folder}/{name.removesuffix('.zip')}" for name in names if name.endswith(".zip")]
        for name in names:
            if f"{self._folder}/{name.rpartition('.')[0]}" not in self._own:
                self._storage.delete(f"{self._folder}/{name}")
        while self._own:
            if checkpoint := self._read(self._own[-1]):
                yield checkpoint
            stem = self._own.pop()
            self._storage.delete(f"{stem}.zip")
            self._storage.delete(f"{stem}.state")

    def _read(self, stem: str) -> Checkpoint | None:
        content = self._storage.find(f"{stem}.zip") or b""
        logs: dict[int, dict[str, bytes]] = {}
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                record = json.loads(archive.read("checkpoint.json"))
                for member in archive.namelist()[1:]:
                    seed, name = member.split("/")
                    logs.setdefault(int(seed), {})[name] = archive.read(member)
        except Exception:  # zipfile has no one exception for damage
            return None
        crc = 0
        try:
            with self._storage.open(f"{stem}.state") as file:
                while block := file.read(8 << 20):
                    crc = zlib.crc32(block, crc)
        except FileNotFoundError:
            return None
        return Checkpoint(f"{stem}.state", logs, record["cpu_seconds"]) if crc == record["crc32"] else None

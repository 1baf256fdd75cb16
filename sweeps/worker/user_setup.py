"""A user's own code on its way to another process."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from qsweep.rl.config import Config
from qsweep.rl.games.gymnasium.transfer import pack_definitions, unpack_definitions
from qsweep.rl.imports import is_library
from qsweep.sweeps.spec.snapshot import Snapshot
from qsweep.sweeps.spec.user_code import files_to_send, use_code


@dataclass(frozen=True)
class UserSetup:
    folder: Path  # where the modules lie on the driver's machine
    modules: list[str]
    snapshot: Snapshot
    definitions: bytes | None  # of what exists only in the driver's process, as in a notebook
    files: dict[str, bytes] | None = None  # the modules themselves, for another machine
    path: tuple[str, ...] = ()  # the user's own folders on the driver's sys.path, such as that of their script

    @classmethod
    def of(cls, folder: Path, modules: list[str], configs: Iterable[Config], snapshot: Snapshot) -> Self:
        """Raises ValueError if a definition cannot be sent."""
        path = tuple(
            own for entry in sys.path if Path(entry).is_dir() and not is_library(own := str(Path(entry).resolve()))
        )
        return cls(folder.resolve(), modules, snapshot, pack_definitions(configs), path=path)

    def for_other_machines(self) -> Self:
        return replace(self, files=files_to_send(self.folder, self.modules, self.snapshot.sources))

    def apply(self, scratch: str | None = None) -> Self:
        """Let this process import the code. Files that came along go into a new folder in `scratch`.

        Returns the setup for other processes on this machine.
        """
        if self.files:
            folder = Path(mkdtemp(dir=scratch))
            for name, content in self.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            return replace(self, folder=folder, files=None).apply()
        use_code(self.folder, self.modules)
        sys.path += [entry for entry in self.path if entry not in sys.path]
        self.snapshot.install()
        if self.definitions:
            unpack_definitions(self.definitions)
        return self

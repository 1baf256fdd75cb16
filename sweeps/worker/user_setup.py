"""A user's own code on its way to another process."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from qsweep.rl.config import Config
from qsweep.rl.games.gymnasium.transfer import pack_definitions, unpack_definitions
from qsweep.sweeps.spec.snapshot import Snapshot
from qsweep.sweeps.spec.user_code import files_to_send, use_code


@dataclass(frozen=True)
class UserSetup:
    folder: Path  # where the modules lie on the driver's machine
    modules: list[str]
    snapshot: Snapshot
    definitions: bytes | None  # of what exists only in the driver's process, as in a notebook
    files: dict[str, bytes] | None = None  # the modules themselves, for another machine

    @classmethod
    def of(cls, folder: Path, modules: list[str], configs: Iterable[Config], snapshot: Snapshot) -> Self:
        """Raises ValueError if a definition cannot be sent."""
        return cls(folder.resolve(), modules, snapshot, pack_definitions(configs))

    def for_other_machines(self) -> Self:
        return replace(self, files=files_to_send(self.folder, self.modules, self.snapshot.sources))

    def apply(self, scratch: str | None = None) -> None:
        """Let this process import the code. Files that came along go into a new folder in `scratch`."""
        if self.files is None:
            use_code(self.folder, self.modules)
            self.snapshot.install()
        elif self.files:
            folder = Path(mkdtemp(dir=scratch))
            for name, content in self.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            use_code(folder, self.modules)
        if self.definitions:
            unpack_definitions(self.definitions)

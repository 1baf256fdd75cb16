"""A sweep packed to run elsewhere, and the shell text that runs it. Whatever a user wrote is quoted here."""

import base64
import io
import math
import re
import zipfile
from dataclasses import dataclass
from pathlib import PurePosixPath
from shlex import quote

SPEC_FILE = "spec.yaml"
# Kubernetes holds 1 MiB in a ConfigMap, and Slurm's default limit on a script is 4 MiB.
SCRIPT_BYTES = 1_000_000
# Of a node's memory, what Ray and the driver take.
OVERHEAD_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Bundle:
    name: str
    out: str  # an absolute path or an s3:// address
    files: dict[str, bytes]  # the spec as SPEC_FILE, and the user's own games beside it
    trial_cpus: int
    trial_bytes: int
    same_code: bool = False

    def node_memory(self, cpus: int, given: int | None) -> int:
        """The memory to ask for on a node with `cpus` cores: `given`, or enough to keep them all busy."""
        if cpus < self.trial_cpus:
            raise ValueError(f"a trial reserves {self.trial_cpus} cores, and --cpus is {cpus}")
        if given and given < self.trial_bytes + OVERHEAD_BYTES:
            least = math.ceil((self.trial_bytes + OVERHEAD_BYTES) / 2**30)
            raise ValueError(f"--memory is too small for Ray and the largest trial; give {least}G or more")
        return given or math.ceil((cpus // self.trial_cpus * self.trial_bytes + OVERHEAD_BYTES) / 2**30) * 2**30

    @property
    def label(self) -> str:
        """The name as Ray, Slurm and Kubernetes all accept it."""
        label = re.sub("[^a-z0-9]+", "-", self.name.lower()).strip("-")
        return (label if label[:1].isalpha() else f"sweep-{label}")[:30].rstrip("-")

    def run_arguments(self, folder: str) -> str:
        """Python's arguments. `folder` is shell text for the folder that holds the files."""
        return f"-P -m qsweep run {folder}/{SPEC_FILE} --out={quote(self.out)}" + " --same-code" * self.same_code

    def archive(self, folder: str) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in self.files.items():
                archive.writestr(f"{folder}/{name}", content)
        return buffer.getvalue()

    def unpack_commands(self, folder: str) -> str:
        """Shell commands that write the files into `folder`, which is shell text."""
        parents = sorted({str(PurePosixPath(name).parent) for name in self.files} - {"."})
        lines = [f"mkdir -p {folder}/{quote(parent)}" for parent in parents]
        for name, content in self.files.items():
            text = content.decode(errors="replace")
            if "\ufffd" not in text and text.replace("\n", "").isprintable():
                lines.append(f"printf %s {quote(text)} >{folder}/{quote(name)}")
            else:
                lines.append(f"printf %s {base64.b64encode(content).decode()} | base64 -d >{folder}/{quote(name)}")
        commands = "\n".join(lines)
        if len(commands.encode()) > SCRIPT_BYTES:
            raise ValueError("the spec and its games are over 1 MB; install the games as a package on every node")
        return commands

"""A worker's hold on the processes of a user's trainer, whose own side is `seed_program.py`."""

import json
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.worker.seed_program import GRACE_SECONDS
from qsweep.sweeps.worker.user_setup import UserSetup

_BLOCK = 1 << 16
_PROGRAM = "from qsweep.sweeps.worker.seed_program import serve; serve()"


class SeedProcess:
    """One seed of a trainer. It ends with this process, however that ends."""

    def __init__(self, link: socket.socket, life: socket.socket, output: int) -> None:
        self.ended = False
        self.crash: str | None = None  # how it ended, unless that was by returning
        self.cpu_seconds: float | None = None  # once it has ended
        self._link, self._life, self._output = link, life, output
        self._unread = b""
        self._selector = selectors.DefaultSelector()
        for file in (link.fileno(), life.fileno(), output):
            os.set_blocking(file, False)
            self._selector.register(file, selectors.EVENT_READ)

    def read(self, seconds: float) -> tuple[list[dict[str, Any]], bytes]:
        """Its new messages and what it has printed. Waits up to `seconds` for something to happen."""
        self._selector.select(seconds)
        # Its end is looked at first, so that all that came before is read.
        if (ending := self._take(self._life.fileno(), 1)) or self._life.fileno() not in self._selector.get_map():
            self._end(ending)
        blocks = 1024 if self.ended else 1
        *lines, self._unread = (self._unread + self._take(self._link.fileno(), blocks)).split(b"\n")
        return list(map(json.loads, lines)), self._take(self._output, blocks)

    def go_on(self) -> None:
        """Let it pass the rung at which it waits."""
        with suppress(OSError):  # it has died there, as `read` will find
            self._link.send(b".")

    def close(self) -> None:
        """Have its `report` raise, and wait until it is gone. If it does not end by itself, it is killed."""
        self._link.close()
        self._life.settimeout(2 * GRACE_SECONDS)
        with suppress(OSError):
            self._life.shutdown(socket.SHUT_WR)
            self._life.recv(_BLOCK)
        self._life.close()
        self._selector.close()
        os.close(self._output)

    def _take(self, file: int, blocks: int) -> bytes:
        taken: list[bytes] = []
        while file in self._selector.get_map() and len(taken) < blocks:
            try:
                taken.append(os.read(file, _BLOCK))
            except BlockingIOError:
                break
            except ConnectionResetError:
                taken.append(b"")
            if not taken[-1]:
                self._selector.unregister(file)
        return b"".join(taken)

    def _end(self, ending: bytes) -> None:
        self.ended = True
        code, self.cpu_seconds = json.loads(ending) if ending else (None, None)
        if code is None:
            self.crash = "the process that started it has died"
        elif code > 0:
            self.crash = f"its process exited with code {code}"
        elif code < 0:
            self.crash = f"its process was ended by signal {-code} ({signal.strsignal(-code)})"
            self.crash += ", as happens when memory runs out" * (code == -signal.SIGKILL)


class Launcher:
    """Starts seeds from a template process, which it keeps from job to job, because libraries take seconds to load."""

    def __init__(self, setup: UserSetup) -> None:
        self._setup = setup
        self._template: tuple[str | None, subprocess.Popen[bytes], socket.socket] | None = None

    def start(self, config: Config, seed: int, rungs: Sequence[int] = ()) -> SeedProcess:
        """The seed waits at each of `rungs`."""
        if not self._template or self._template[0] != config.trainer or self._template[1].poll() is not None:
            self.close()
            self._template = config.trainer, *self._start_template(config.trainer)
        (link, their_link), (life, their_life) = socket.socketpair(), socket.socketpair()
        output, their_output = os.pipe()
        with their_link, their_life, os.fdopen(their_output, "wb"):
            socket.send_fds(self._template[2], [b"."], [their_link.fileno(), their_life.fileno(), their_output])
        request = {"params": config.trainer_params, "seed": seed, "rungs": list(rungs), "budget": config.budget}
        link.sendall(json.dumps(request).encode() + b"\n")
        return SeedProcess(link, life, output)

    def close(self) -> None:
        if self._template:
            _, process, requests = self._template
            self._template = None
            requests.close()
            process.kill()
            process.wait()

    def _start_template(self, trainer: str | None) -> tuple[subprocess.Popen[bytes], socket.socket]:
        requests, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _PROGRAM, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C reaches the driver alone, which decides what stops
            )
        assert process.stdin
        with process.stdin:
            pickle.dump((trainer, sys.path, pickle.dumps(self._setup)), process.stdin)
        return process, requests

"""The processes that run a user's trainer. `seed_process.py` starts them, and is the other end of their sockets.

A template process imports the trainer's libraries once. For each seed it forks a guard, which forks the seed's own
process. The guard runs none of the user's code, so it can always tell how the seed ended, and end it with the worker.
"""

import ast
import atexit
import faulthandler
import gc
import json
import math
import os
import pickle
import random
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from qsweep.rl.imports import blame, is_library
from qsweep.rl.own_trainer import import_trainer
from qsweep.sweeps.worker.failures import whole_traceback

GRACE_SECONDS = 2.0  # that a seed has to clean up, once it is to stop


class Stopped(BaseException):
    """The run is to stop. It is no Exception, so that `except Exception` does not swallow it."""


class Reporter:
    """The trainer's `report`."""

    def __init__(self, link: socket.socket, rungs: list[int], budget: int) -> None:
        self._link, self._rungs, self._budget = link, rungs, budget
        self._step, self._scored = 0, -1  # of the last report, and of the last that had a score

    def __call__(self, step: int, score: float | None = None, **others: float) -> None:
        step, score = _whole(step), None if score is None else _number("score", score)
        numbers = {name: _number(name, value) for name, value in others.items() if value is not None}
        if step < self._step:
            raise ValueError(f"report: step went back from {self._step} to {step}. Count from the start of the run")
        if self._budget <= self._scored < step:
            raise Stopped("the run has taken all its steps")
        self._step = step
        self.send(step=step, score=score, others=numbers, cpu=time.process_time())
        if score is None:
            return
        if not math.isfinite(score):
            raise Stopped("the score is not finite")
        before, self._scored = self._scored, step
        if step < self._budget and any(before < rung <= step for rung in self._rungs):
            with suppress(OSError):
                if self._link.recv(1):  # the other seeds catch up, and ASHA decides
                    return
            raise Stopped("the sweep has stopped this run")

    def __deepcopy__(self, memo: object) -> Reporter:
        return self

    def send(self, **message: Any) -> None:
        try:
            self._link.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            raise Stopped("the sweep has stopped this run") from None

    def conclude(self, returned: Any) -> None:
        """A function that has reported no score may return one."""
        if self._scored < 0 and returned is not None:
            with suppress(TypeError):
                self.send(returned=_number("score", returned), step=self._step)


def _number(name: str, value: Any) -> float:
    """Of Python, numpy, torch or JAX."""
    with suppress(TypeError, ValueError, RuntimeError):
        if not isinstance(value, str | bytes):
            return float(value.item() if hasattr(value, "item") else value)
    raise TypeError(f"report: {name} must be one number, not {value!r:.80}")


def _whole(step: Any) -> int:
    if not (0 <= (number := _number("step", step)) < 2**53 and number.is_integer()):
        raise ValueError(f"report: step must be a whole number from 0, not {step!r}")
    return int(number)


def _train(name: str, link: socket.socket) -> None:
    with link.makefile("rb", buffering=0) as file:
        request = json.loads(file.readline())
    seed, report = request["seed"], Reporter(link, request["rungs"], request["budget"])
    try:
        try:
            _seed_globals(seed)  # a fork has the template's, and the module may draw as it is imported
            function = import_trainer(name)
            _seed_globals(seed)  # of any library that it has just loaded
            report.conclude(function(request["params"], seed, report))
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            if not (isinstance(error, SystemExit) and not error.code):
                _leave_out_report(error)
                said = f"{name} ran out of memory" if isinstance(error, MemoryError) else blame(error, f"{name} failed")
                report.send(error=str(said)[:2000], traceback=whole_traceback(error))
    except Stopped:
        pass


def _leave_out_report(error: BaseException) -> None:
    """If `report` raised, end the traceback at the user's line that called it."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        if entry.tb_next.tb_frame.f_code is Reporter.__call__.__code__:
            entry.tb_next = None
        entry = entry.tb_next


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _guard(name: str, link: socket.socket, life: socket.socket, output: int) -> None:
    """Run a seed, and say on `life` how it ended. When the worker closes `life`, or dies, end the seed."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def seed() -> None:
        os.setpgid(0, 0)
        life.close()
        for stream in (1, 2):
            os.dup2(output, stream)
        faulthandler.enable()
        _train(name, link)
        gc.collect()  # so that files which the function left open are written out
        atexit._run_exitfuncs()

    def end_group() -> None:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)

    def end_with_worker() -> None:
        with suppress(OSError):
            life.recv(1)
        time.sleep(GRACE_SECONDS)
        end_group()

    pid = _fork(seed)
    link.close()
    threading.Thread(target=end_with_worker, daemon=True).start()
    _, status, usage = os.wait4(pid, 0)
    end_group()  # whatever the seed has started
    with suppress(OSError):
        life.sendall(json.dumps([os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime]).encode())


def _fork(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    code = 1
    try:
        work()
        code = 0
    finally:
        os._exit(code)


def _import_libraries(module: str, seen: set[str]) -> bool:
    """Import the libraries that a module imports before it does anything else. Returns whether it does nothing else.

    The user's own code is left for each seed to run, so that a seed starts as it would in a new interpreter.
    """
    if module in seen or module in sys.modules:
        return True
    seen.add(module)
    parent = module.rpartition(".")[0]
    if (parent and not _import_libraries(parent, seen)) or (spec := _find(module)) is None:
        return False
    if spec.origin is None:  # a folder with no __init__.py
        return True
    if not spec.has_location or is_library(spec.origin):
        import_module(module)
        return True
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        match node:
            case ast.Import(aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(str(name), level=0):
                names = [name]
            case ast.FunctionDef() | ast.ClassDef() | ast.Expr(ast.Constant()):
                names = []
            case _:
                return False
        if not all(_import_libraries(name, seen) for name in names):
            return False
    return True


def _find(module: str) -> ModuleSpec | None:
    """As `find_spec`, but without importing a package of the user's."""
    parent, _, name = module.rpartition(".")
    if not parent or parent in sys.modules:
        return find_spec(module)
    package = _find(parent)
    return package and PathFinder.find_spec(name, list(package.submodule_search_locations or ()))


def serve() -> None:
    """The template. Its argument is a socket, on which come the sockets of each seed."""
    name, sys.path[:], pickled = pickle.load(sys.stdin.buffer)  # from the worker that started this process
    requests = socket.socket(fileno=int(sys.argv.pop()))
    pickle.loads(pickled).apply()
    with suppress(Exception):  # each seed meets the fault again, and reports it
        _import_libraries(name.partition(":")[0], set())
        if "torch" in sys.modules:
            import_module("torch._dynamo")  # which every optimizer loads when it is first made, in a second or so
    gc.freeze()  # or each seed's collector would copy the libraries' memory
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while files := socket.recv_fds(requests, 1, 3)[1]:

        def guard(files: list[int] = files) -> None:
            requests.close()
            for file in files:
                os.set_inheritable(file, False)
            _guard(name, socket.socket(fileno=files[0]), socket.socket(fileno=files[1]), files[2])

        _fork(guard)
        for file in files:
            os.close(file)
    os._exit(0)

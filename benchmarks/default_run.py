"""What test phases and logging add to a default run of `qsweep train`."""

import io
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from benchmarks.machine import hardware, print_table
from qsweep.cli import app
from qsweep.rl.learner import Learner

GAMES = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3", "FrozenLake-v1", "Taxi-v4")


def _train(*settings: str) -> dict[str, float]:
    """The CPU seconds of the whole command, and of some of the learner's methods within it."""
    seconds: Any = Counter()

    def timed(name: str, function: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            started = time.process_time()
            result = function(*arguments, **keywords)
            seconds[name] += time.process_time() - started
            return result

        return call

    with ExitStack() as stack:
        out = Path(stack.enter_context(TemporaryDirectory()), "out")
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        for name in ("advance", "_test", "_measure", "_log_episode"):
            stack.enter_context(mock.patch.object(Learner, name, timed(name, getattr(Learner, name))))
        if timed("command", app)(["train", *settings, "--out", str(out)], standalone_mode=False):
            raise OSError(f"qsweep train {' '.join(settings)} failed")
    return seconds


def _row(env: str) -> list[str]:
    """Whatever a full run takes outside the learner, beyond what the shortest run takes there, counts as logging."""
    _, short, full = (_train(f"env={env}", *budget) for budget in (["steps=100"], ["steps=100"], []))
    tests, measuring = full["_test"], full["_measure"] + full["_log_episode"]
    learning = full["advance"] - tests - measuring
    logging = measuring + (full["command"] - full["advance"]) - (short["command"] - short["advance"])
    return [env, f"{learning:.2f}", *(f"{part / learning:.1%}" for part in (tests, logging, tests + logging))]


def shares(games: Sequence[str]) -> None:
    print_table(["Game", "Learning, CPU seconds", "Tests add", "Logging adds", "Both"], map(_row, games or GAMES))
    print(hardware("gymnasium"))

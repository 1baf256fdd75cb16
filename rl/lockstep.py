"""The seeds of one configuration in lockstep, as whatever drives them sees them."""

from collections.abc import Sequence
from typing import BinaryIO, Protocol

from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.devices import check_device
from qsweep.rl.learner import Learner
from qsweep.rl.log import Log
from qsweep.rl.random_player import RandomPlayer


class Lockstep(Protocol):
    """What a seed does depends neither on the seeds beside it nor on where the run pauses."""

    diverged: list[int | None]  # for each seed, the position at which it was found not finite

    @property
    def position(self) -> int:
        """How far the run is, in `config.unit`. It ends at `config.budget`."""

    @property
    def done(self) -> bool: ...

    def counts(self, i: int) -> tuple[int, int]:
        """The `update` and `step` that seed i's next row would have if it were logged now."""

    def advance(self, until: int, seconds: float = ...) -> list[Log]:
        """Go on to position `until`, or for about `seconds`. Returns what is new for each seed."""

    def save(self, file: BinaryIO) -> None: ...

    def load(self, file: BinaryIO) -> None: ...

    def policy(self, i: int) -> bytes | None:
        """Seed i's `policy.pt`, if it has one."""

    def close(self) -> None: ...


def start(config: Config, seeds: Sequence[int], basis: Basis | None) -> Lockstep:
    check_device(config)
    return Learner(config, seeds, basis) if config.kind.learns else RandomPlayer(config, seeds)

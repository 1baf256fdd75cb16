"""What the driver asks for trials to train."""

from typing import Protocol

from qsweep.sweeps.search.trial import Trial


class Sampler(Protocol):
    @property
    def left(self) -> int:
        """New trials yet to be handed out."""

    @property
    def work(self) -> float:
        """What is yet to be handed out, if each trial began with one seed."""

    @property
    def is_done(self) -> bool:
        """Whether it has nothing more to hand out, as things stand."""

    def ask(self) -> Trial | None:
        """A trial that is not in the directory, or in a race, one that has just gained pending seeds."""

    def tell(self, trial: Trial) -> None:
        """The search seeds that a trial was handed out with have all ended."""

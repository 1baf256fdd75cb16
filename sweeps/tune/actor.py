"""The Tune actor. It is reused from job to job, because loading torch takes longer than a short trial."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune

from qsweep.sweeps.worker.user_setup import UserSetup
from qsweep.sweeps.worker.worker import Worker


@dataclass(frozen=True)
class ActorSetup:
    """What an actor needs once, before its first job."""

    inspect: Callable[[], str | None]  # says what is wrong with the node
    user: UserSetup


class SweepTrainable(tune.Trainable):
    """Its config holds a `job`, its `resources`, the `options` and a reference to the `setup`."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return config["resources"]

    def setup(self, config: dict[str, Any]) -> None:
        setup: ActorSetup = ray.get(self.config["setup"])
        if fault := setup.inspect():
            raise OSError(f"this node cannot run the sweep: {fault}")
        self._worker = Worker(setup.user.apply(self.logdir))
        self._training = self._worker.training(config["job"], config["options"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._training.close()
        with suppress(OSError):
            Path(self.logdir).rmdir()  # Tune makes one for every trial, and a cluster may live for months
        self._training = self._worker.training(new_config["job"], new_config["options"])
        return True

    def step(self) -> dict[str, Any]:
        return {"report": self._training.step()}

    def save_training(self) -> None:
        self._training.save()

    def cleanup(self) -> None:
        self._training.close()
        self._worker.close()

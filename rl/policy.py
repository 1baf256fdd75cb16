"""One seed's trained networks, with all that they need to act."""

import io
import pickle
from collections.abc import Iterator
from contextlib import closing
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qsweep.pca.basis import Basis
from qsweep.rl import evaluation
from qsweep.rl.actor import Actor, Observer
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import make_games, to_frame
from qsweep.rl.games.interface import Games
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.network import MeanValues
from qsweep.rl.networks.parameters import views
from qsweep.rl.replay.encoders import Encoder
from qsweep.rl.replay.scaling import Scaling
from qsweep.rl.streams import Purpose, generators, sequences


class Policy:
    """It runs on the CPU, wherever it was trained."""

    def __init__(
        self,
        config: Config,
        tensors: dict[str, Tensor],
        observed: tuple[int, ...],
        actions: int,
        basis: Basis | None,
        scaling: Scaling,
    ) -> None:
        self.config, self.observed = config, observed
        self.encoder = Encoder(config, observed, basis)
        self.scaling, self.scaler = scaling, self.encoder.scaler(1, np.dtype(scaling.dtype))
        if self.scaler:
            self.scaler.terms[0] = scaling.terms
        architecture = Architecture(config, self.encoder.shape, actions, self.encoder.format)
        weights = torch.zeros(1 + config.twins, architecture.size)
        for name, view in views(architecture, weights).items():
            view.copy_(tensors[name])
        self.values = MeanValues(architecture, weights[:, None])
        self.observer: Observer | None = None

    @staticmethod
    def pack(
        architecture: Architecture,
        tensors: dict[str, Tensor],
        observed: tuple[int, ...],
        basis: Basis | None,
        scaling: Scaling,
    ) -> bytes:
        """`policy.pt`, from an agent's `policy_tensors`."""
        file = io.BytesIO()
        content = {
            "settings": architecture.config.settings,
            "tensors": tensors,
            "observed": observed,
            "scaling": scaling._asdict(),
            "actions": architecture.actions,
            "basis": torch.frombuffer(bytearray(basis.to_bytes()), dtype=torch.uint8) if basis else None,
        }
        torch.save(content, file)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            saved = torch.load(io.BytesIO(content), weights_only=True)
            basis = None if saved["basis"] is None else Basis.from_bytes(saved["basis"].numpy().tobytes())
            config = Config.from_settings(saved["settings"])
            return cls(
                config,
                saved["tensors"],
                tuple(saved["observed"]),
                saved["actions"],
                basis,
                Scaling(**saved.get("scaling", {})),
            )
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, TypeError, IndexError) as error:
            raise ValueError("the policy file is damaged, or holds more than tensors and settings") from error

    def reset(self) -> None:
        """Forget the frames seen so far. Call it between episodes."""
        self.observer = None

    def act(self, observation: np.ndarray) -> int:
        """The greedy action, to be held for `config.frame_skip` steps, from a rendered frame or a state vector."""
        observations = self._as_observed(np.asarray(observation))[None]
        if self.observer is None:
            self.observer = Observer(self.config, self.encoder, self.scaler, observations)
        else:
            self.observer.add(np.zeros(1, np.int64), np.zeros(1), np.zeros(1, bool), observations)
        return int(self.values(self.observer.current()).argmax())

    def _as_observed(self, observation: np.ndarray) -> np.ndarray:
        if self.config.observation == "state":
            if observation.size == self.observed[0]:
                return observation.astype(np.float32).ravel()
            raise ValueError(f"this policy acts on a state of {self.observed[0]} numbers, not {observation.shape}")
        if observation.dtype == np.uint8 and observation.shape in (self.observed, (*self.observed, 1)):
            return observation.reshape(self.observed).copy()
        if observation.dtype == np.uint8 and observation.shape[2:] == (3,):
            return np.array(to_frame(self.config, observation))
        raise ValueError(
            f"this policy acts on uint8 frames, in RGB or in grey at {self.observed},"
            f" not on {observation.dtype} of shape {observation.shape}"
        )

    def _games(self, seed: int, stock: bool, pictures: bool = False) -> closing[Games]:
        return closing(
            make_games(self.config, sequences([seed], Purpose.TEST_GAME), compiled=not stock, pictures=pictures)
        )

    def play(self, episodes: int, epsilon: float, seed: int, stock: bool = False) -> list[evaluation.Episode]:
        """With `stock`, a compiled game is played in gymnasium's own code and renderer."""
        with self._games(seed, stock) as games:
            actor, randoms = (
                Actor(self.config, games, self.encoder, self.scaler),
                generators([seed], Purpose.TEST_CHOICES),
            )
            return evaluation.score(actor, self.values, epsilon, randoms, np.ones(1, bool), episodes)[0]

    def pictures(self, epsilon: float, seed: int, stock: bool = False) -> Iterator[np.ndarray]:
        """One episode, as the RGB picture before each action."""
        with self._games(seed, stock, pictures=True) as games:
            actor, randoms = (
                Actor(self.config, games, self.encoder, self.scaler),
                generators([seed], Purpose.TEST_CHOICES),
            )
            yield games.picture(0)
            for ended in evaluation.play(actor, self.values, epsilon, randoms, np.ones(1, bool)):
                if ended:
                    return
                yield games.picture(0)

"""One seed's trained networks, with all that they need to act."""

import io
import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from qsweep.pca.basis import Basis
from qsweep.rl import evaluation
from qsweep.rl.actor import Actor, Observer
from qsweep.rl.config import Config
from qsweep.rl.export import PolicyModule
from qsweep.rl.games.catalog import make_games, to_frame
from qsweep.rl.games.frames import as_rgb
from qsweep.rl.games.interface import GameInfo
from qsweep.rl.games.translation import Description, Translation
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.network import MeanValues
from qsweep.rl.networks.modules import ModuleValues, load_modules
from qsweep.rl.networks.parameters import rows_of
from qsweep.rl.networks.values import Values
from qsweep.rl.replay.encoders import Encoder
from qsweep.rl.replay.scaling import Scaling
from qsweep.rl.streams import Purpose, generators, sequences

_CHUNK = 256  # states of a batch that are computed together, which bounds the memory of a CNN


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
        translation: Description | None,
        masked: bool,
    ) -> None:
        self.config, self.tensors, self.observed, self.basis = config, tensors, observed, basis
        self.translation, self.masked = Translation(translation) if translation else None, masked
        self.window = config.history + (config.observation == "pixels")  # observations that make one state
        self.dtype = np.dtype(np.uint8 if config.observation in ("frames", "pixels") else scaling.dtype)
        self.encoder = Encoder(config, observed, basis)
        self.scaling, self.scaler = scaling, self.encoder.scaler(1, self.dtype)
        if self.scaler:
            self.scaler.terms[0] = scaling.terms
        self.architecture = architecture = Architecture(config, self.encoder.shape, actions, self.encoder.format)
        self.values: Values = (
            ModuleValues(architecture, load_modules(architecture, tensors))
            if config.needs_torch
            else MeanValues(architecture, rows_of(architecture, tensors)[:, None])
        )
        self.observer: Observer | None = None
        self._arguments = config, tensors, observed, actions, basis, scaling, translation, masked

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or a policy that is sent to another process, starts between episodes."""
        return type(self), self._arguments

    @staticmethod
    def pack(
        architecture: Architecture, tensors: dict[str, Tensor], game: GameInfo, basis: Basis | None, scaling: Scaling
    ) -> bytes:
        """`policy.pt`, from an agent's `policy_tensors`."""
        file = io.BytesIO()
        content = {
            "settings": architecture.config.settings,
            "tensors": tensors,
            "observed": tuple(map(int, game.shape)),
            "scaling": scaling._asdict(),
            "actions": architecture.actions,
            "translation": game.translation,
            "masked": game.masked,
            "basis": torch.frombuffer(bytearray(basis.to_bytes()), dtype=torch.uint8) if basis else None,
        }
        torch.save(content, file)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, network: str | None = None) -> Self:
        """A user's own network is imported from `network`, and never from what the file names."""
        try:
            saved = torch.load(io.BytesIO(content), weights_only=True)
            basis = None if saved["basis"] is None else Basis.from_bytes(saved["basis"].numpy().tobytes())
            trained = saved["settings"].get("network")
            if trained and not network:
                raise ValueError(
                    f"the policy's network is {trained!r}, and code is imported only if you name it."
                    f" If it is code that you trust, add --network {trained}, or network={trained!r} in Python"
                )
            if network and not trained:
                raise ValueError(f"the policy has the built-in network, not {network}")
            config = Config.from_settings(saved["settings"] | {"network": network})
            later = Scaling(**saved.get("scaling", {})), saved.get("translation"), saved.get("masked", False)
            return cls(config, saved["tensors"], tuple(saved["observed"]), saved["actions"], basis, *later)
        except (
            pickle.UnpicklingError,
            RuntimeError,
            EOFError,
            OSError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            raise ValueError("the policy file is damaged, or holds more than tensors and settings") from error

    def reset(self) -> None:
        """Forget the observations seen so far. Call it between episodes."""
        self.observer = None

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The game's own form of the best legal action, to be held for `config.frame_skip` steps."""
        observations, legal = self.to_array(observation)[None], self._legal(observation, mask)
        if self.observer is None:
            self.observer = Observer(self.config, self.encoder, self.scaler, observations.copy())
        else:
            self.observer.observations[...] = observations
            self.observer.add(np.zeros(1, np.int64), np.zeros(1), np.zeros(1, bool), np.zeros(1, bool))
        return self._own_action(np.where(legal, self.values(self.observer.current()).ravel(), -np.inf).argmax())

    def q_values(self, states: Sequence[Any], masks: Sequence[Any] | None = None) -> np.ndarray:
        """(batch, actions), in the units of the rewards that were learnt from; -inf for an illegal action.

        A state is an observation, or if `window` is above 1, that many of them, oldest first.
        """
        windows = [[state] if self.window == 1 else state for state in states]
        if any(len(window) != self.window for window in windows):
            raise ValueError(f"each state of this policy is a sequence of {self.window} observations, oldest first")
        if masks is not None and len(masks) != len(windows):
            raise ValueError(f"there are {len(windows)} states and {len(masks)} masks")
        q = np.empty((len(windows), self.architecture.actions), np.float32)
        for start in range(0, len(windows), _CHUNK):
            arrays = np.array([list(map(self.to_array, window)) for window in windows[start : start + _CHUNK]])
            rows = self.encoder.states(arrays, 1)
            q[start : start + _CHUNK] = self.values(self.scaler(rows) if self.scaler else rows)[0].T
        for i, window in enumerate(windows):
            q[i, ~self._legal(window[-1], None if masks is None else masks[i])] = -np.inf
        return q * np.float32(self.scaling.reward)

    def act_batch(self, states: Sequence[Any], masks: Sequence[Any] | None = None) -> np.ndarray:
        """The best legal action in each of `states`, as `q_values` takes them. Nothing is remembered."""
        return np.array([self._own_action(best) for best in self.q_values(states, masks).argmax(1)])

    def module(self) -> PolicyModule:
        """A new torch module, in evaluation mode, from a batch of what `to_array` gives to its `q_values`."""
        networks = load_modules(self.architecture, self.tensors)
        own = np.array([self._own_action(action) for action in range(self.architecture.actions)])
        example = np.zeros((2, *[self.window] * (self.window > 1), *self.observed), self.dtype)
        return PolicyModule(
            self.architecture, networks, self.basis, self.scaler, self.scaling.reward, example, own
        ).eval()

    def to_array(self, observation: Any) -> np.ndarray:
        """The game's own observation, or for a model of frames its picture, as an array of shape `observed`."""
        if self.config.observation in ("frames", "pixels"):
            return self._frame(np.asarray(observation))
        flattened = isinstance(observation, np.ndarray) and observation.shape == self.observed[:1] == self.observed
        if self.translation and not flattened:
            return self.translation.observation(observation)
        if (array := np.asarray(observation)).size != np.prod(self.observed):
            raise ValueError(f"this policy acts on a state of {np.prod(self.observed)} numbers, not {array.shape}")
        return array.astype(self.dtype).reshape(self.observed)

    def _frame(self, picture: np.ndarray) -> np.ndarray:
        if picture.dtype == np.uint8 and picture.shape in (self.observed, (*self.observed, 1)):
            return picture.reshape(self.observed).copy()
        try:
            return np.array(to_frame(self.config, as_rgb(picture)))
        except ValueError as error:
            raise ValueError(f"this policy acts on what the game renders, not on {error}") from None

    def _legal(self, observation: Any, mask: Any) -> np.ndarray:
        """(actions,) bool"""
        actions = self.architecture.actions
        if mask is None and self.translation and isinstance(observation, dict):
            mask = observation.get(self.translation.mask_key)
        if mask is None:
            if self.masked:
                raise ValueError("this policy learnt only the legal actions, so it needs the game's action mask too")
            return np.ones(actions, bool)
        legal = self.translation.mask(mask) if self.translation else np.asarray(mask, bool)
        if legal.shape != (actions,) or not legal.any():
            raise ValueError(f"a mask needs a flag for each of the {actions} actions, and at least one that is legal")
        return legal

    def _own_action(self, action: int | np.integer) -> Any:
        return self.translation.action(int(action)) if self.translation else int(action)

    @contextmanager
    def _actor(self, seed: int, compiled: bool, pictures: bool = False) -> Iterator[Actor]:
        games = make_games(self.config, sequences([seed], Purpose.TEST_GAME), compiled=compiled, pictures=pictures)
        with closing(games):
            if games.actions != self.architecture.actions:
                raise ValueError(f"the policy has {self.architecture.actions} actions, and its game {games.actions}")
            randoms = generators([seed], Purpose.TEST_CHOICES)
            yield Actor(self.config, games, self.encoder, self.scaler, self.values, randoms)

    def play(self, episodes: int, epsilon: float, seed: int, compiled: bool = True) -> list[evaluation.Episode]:
        """Without `compiled`, a compiled game is played in gymnasium's own code and renderer."""
        with self._actor(seed, compiled) as actor:
            return evaluation.score(actor, epsilon, episodes)[0]

    def pictures(self, epsilon: float, seed: int, compiled: bool = True) -> Iterator[np.ndarray]:
        """One episode, as the RGB picture before each action."""
        with self._actor(seed, compiled, pictures=True) as actor:
            yield actor.games.picture(0)
            while not actor.act(epsilon):
                yield actor.games.picture(0)

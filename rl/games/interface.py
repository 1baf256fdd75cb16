"""What the learner asks of a game."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from qsweep.rl.games.settings import GameSettings


class GameInfo(NamedTuple):
    actions: int
    shape: tuple[int, ...]
    """Of one observation."""
    dtype: np.dtype
    limit: int
    """Steps of the game after which an episode is cut."""
    image: tuple[int, ...] | None = None
    """The (channels, height, width) that `observation: image` gives. None if the game observes no image."""
    masked: bool = False
    """Some actions are illegal at times, and `Games.masks` says which."""
    one_hot: int = 0
    """How many one-hot codes an observation consists of. 0 if it holds anything else."""
    translation: dict[str, Any] | None = None
    """The JSON of a `Translation`, from the game's own observations and to its own actions. None if none is needed."""
    remarks: tuple[str, ...] = ()
    """Sentences for the user, about what is not an error."""

    @classmethod
    def of(cls, config: GameSettings, actions: int, state_size: int) -> GameInfo:
        """Of a game that shows a vector or grey frames, and needs no translation."""
        if config.observation == "state":
            return cls(actions, (state_size,), np.dtype(np.float32), config.step_limit)
        return cls(actions, (config.frame_side, config.frame_side), np.dtype(np.uint8), config.step_limit)


class Games(Protocol):
    """One independent game for each seed, stepped together. The arrays are written in place, and never replaced."""

    info: GameInfo
    actions: int
    """Actions are 0 to `actions` - 1."""
    draw: bool
    """While False, `step` and `reset` may leave `observations` stale, which is faster."""
    observations: np.ndarray
    """(n, side, side) uint8 grey frames; (n, d) float32 for `observation: state`; or (n, channels, height, width)
    for `observation: image`, as uint8 in which 255 stands for 1, or as float32."""
    masks: np.ndarray | None
    """(n, actions) bool: the legal actions at `observations`, of which there is at least one. None without masks."""
    rewards: np.ndarray
    """(n,) float64 to learn from: after the wrappers, summed over skipped frames, unclipped."""
    scores: np.ndarray
    """(n,) float64: the game's own reward, from which returns are summed. Without wrappers it is `rewards` itself."""
    terminal: np.ndarray
    """(n,) bool. Do not bootstrap: the game is lost or won, or a life is lost under the 2015 Atari protocol."""
    over: np.ndarray
    """(n,) bool. The episode ended or was cut; the caller then resets that game."""
    steps: np.ndarray
    """(n,) int64 steps of the game in the current episode."""

    def reset(self, i: int) -> None:
        """Start an episode. `rewards`, `scores`, `terminal` and `over` still describe the last step."""

    def step(self, actions: np.ndarray) -> None:
        """Play (n,) int64 actions for `frame_skip` steps. A negative one leaves its game as it is."""

    def picture(self, i: int) -> np.ndarray:
        """The game as a person would see it, in RGB."""

    def state(self) -> dict[str, Any]:
        """Arrays and JSON values, nested in dicts and lists; random streams included."""

    def restore(self, state: dict[str, Any]) -> bool:
        """False if this game cannot go on where it was; the caller then resets every game."""

    def close(self) -> None: ...


class GameArrays:
    """The arrays of `Games`, and their part of its saved state."""

    _SAVED = ("observations", "rewards", "terminal", "over", "steps")

    def __init__(self, info: GameInfo, count: int, draw: bool) -> None:
        self.info = info
        self.actions = info.actions
        self.draw = draw
        self.observations = np.zeros((count, *info.shape), info.dtype)
        self.masks = np.ones((count, info.actions), bool) if info.masked else None
        self.rewards = self.scores = np.zeros(count)
        self.terminal = np.zeros(count, bool)
        self.over = np.zeros(count, bool)
        self.steps = np.zeros(count, np.int64)

    def _copy_arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name).copy() for name in self._SAVED}

    def _restore_arrays(self, state: dict[str, Any]) -> None:
        for name in self._SAVED:
            getattr(self, name)[...] = state[name]


def random_actions(games: Games, stream: np.random.Generator) -> np.ndarray:
    """(n,) actions, each uniform over the legal ones."""
    if games.masks is None:
        return stream.integers(games.actions, size=len(games.steps))
    return np.where(games.masks, stream.random(games.masks.shape), -1).argmax(axis=1)

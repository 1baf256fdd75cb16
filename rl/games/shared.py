"""What compiled code sees of `Games`."""

from qsweep.rl.games.interface import Games
from qsweep.rl.native.structs import Bools1, Bools2, Doubles1, Ints1, MaybeNone, Struct, callback


class SharedGames(Struct):
    """The same arrays as `Games` has. A game in Python is stepped by calling back into the interpreter."""

    masks: Bools2 | MaybeNone
    rewards: Doubles1
    scores: Doubles1
    terminal: Bools1
    over: Bools1
    steps: Ints1

    def __init__(self, games: Games) -> None:
        self.masks, self.rewards, self.scores = games.masks, games.rewards, games.scores
        self.terminal, self.over, self.steps = games.terminal, games.over, games.steps
        vars(self).update(step=games.step, reset=games.reset)  # which spares each of them a call

    @callback
    def step(self, actions: Ints1) -> None: ...

    @callback
    def reset(self, i: int) -> None: ...


def shared(games: Games) -> SharedGames:
    return games if isinstance(games, SharedGames) else SharedGames(games)

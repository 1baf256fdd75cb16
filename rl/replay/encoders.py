"""From what a game shows to what replay holds. A frame is reduced once, when it is seen."""

import math

import numpy as np

from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.native.pointers import at
from qsweep.rl.native.structs import inner
from qsweep.rl.replay.batches import States
from qsweep.rl.replay.formats import RowFormat, row_format, stored_dtype, stored_shape
from qsweep.rl.replay.projector import DenseProjector, Projector
from qsweep.rl.replay.scaling import ObservationScaler, flag_factor


@inner
def find_ones(codes: np.ndarray, places: np.ndarray) -> None:
    """What an `Encoder` does to one-hot codes (games, classes), for compiled code."""
    for game in range(len(codes)):
        row, place = at(codes[game], 0), 0
        for i in range(places.shape[1]):
            while not row[place] and place + 1 < codes.shape[1]:
                place += 1
            places[game, i], place = place, min(place + 1, codes.shape[1] - 1)


class Encoder:
    def __init__(self, config: Config, observed: tuple[int, ...], basis: Basis | None, one_hot: int = 0) -> None:
        self.config, self.format = config, row_format(config, one_hot)
        self.components = len(basis.components) if basis else 0
        self.shape = stored_shape(config, observed, self.components)
        self.size = one_hot or math.prod(self.shape)  # of a row
        self.classes = observed[0] if one_hot else 0
        self.subtracts = config.kind.uses_pca and config.observation == "pixels"  # before it projects
        self.project: Projector | DenseProjector | None = None
        self.rebuild: _Rebuilder | None = None
        if not config.kind.uses_pca:
            return
        if basis is None:
            raise ValueError(f"{config.model} needs a PCA basis")
        if config.kind.input == "rebuilt":
            self.rebuild = _Rebuilder(basis, self.format)
        projector = DenseProjector if config.observation == "image" else Projector
        self.project = projector(basis, np.ones(self.components) if self.rebuild else basis.scales(config.pca_whiten))

    def __call__(self, observations: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
        """(games, size). `previous` is given if the encoder `subtracts`."""
        if self.classes:
            return observations.nonzero()[1].reshape(len(observations), -1).astype(np.float32)
        if self.project is None:
            return observations.reshape(len(observations), -1)
        codes = np.zeros((len(observations), self.components if self.rebuild else self.size), np.float32)
        self.project(observations, previous, codes[:, : self.components])
        return self.rebuild(codes) if self.rebuild else codes

    def scaler(self, seeds: int, observed: np.dtype) -> ObservationScaler | None:
        """What stands between replay and the network, if anything does. Unscaled, an image's bytes count 1/255 each."""
        config = self.config
        if config.scale_observations and self.classes:
            return ObservationScaler(seeds, self.classes, adapts=False, factor=flag_factor(self.classes, self.size))
        if config.scale_observations:
            return ObservationScaler(seeds, self.shape[0], adapts=True)
        if stored_dtype(config, observed) != self.format.dtype:
            return ObservationScaler(seeds, self.shape[0], adapts=False, factor=1 / 255)
        return None

    def states(self, windows: np.ndarray, seeds: int) -> States:
        """Runs of `history + 1` observations (count, history + 1, ...) as the same states for every seed."""
        count, length = windows.shape[:2]
        observations = windows.reshape(count * length, *windows.shape[2:])
        rows = self(observations, np.roll(observations, 1, axis=0) if self.subtracts else None)
        slots = np.arange(count * length).reshape(count, length)[:, -self.format.window :]
        return States(
            np.tile(np.pad(rows, ((0, 1), (0, 0))), (seeds, 1, 1)), np.tile(slots, (seeds, 1, 1)), self.classes
        )


class _Rebuilder:
    """Images from components, as floats or rounded to signed bytes. Pixels that no component touches are the mean's."""

    def __init__(self, basis: Basis, row: RowFormat) -> None:
        unit, self.rounds = row.unit, row.dtype == "int8"
        self.moving = np.flatnonzero(basis.components.any(0))
        self.components, self.mean = np.ascontiguousarray(basis.components[:, self.moving] / unit), basis.mean / unit

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        images = np.tile(self.mean, (len(codes), 1))
        # A stack of single rows: one product of all of them would round differently for each number of seeds.
        images[:, self.moving] += np.matmul(codes[:, None], self.components)[:, 0]
        return np.rint(images).clip(-127, 127).astype(np.int8) if self.rounds else images

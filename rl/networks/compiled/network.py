"""One Q-network for each seed, computed together."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from qsweep.rl.native.pointers import at, copy
from qsweep.rl.native.structs import Bytes3, Floats3, MaybeNone, Struct, callback, compiled
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.dense import CompiledLayers, fits_cache, input_size
from qsweep.rl.networks.compiled.sparse import SparseConvolutions
from qsweep.rl.networks.compiled.stem import Mode, Stem, Vectors
from qsweep.rl.networks.compiled.wide import WideLayers
from qsweep.rl.networks.parameters import views
from qsweep.rl.networks.values import ValueWriter
from qsweep.rl.replay.batches import States

_MODES = list(Mode)


def is_small_mlp(architecture: Architecture) -> bool:
    """Such a network never leaves compiled code."""
    return not architecture.convolutions and fits_cache(architecture)


class Inputs(Struct):
    """A batch of states as any network of the architecture takes them, and room for that network's results."""

    vectors: Floats3  # (seeds, batch, features), for a small MLP; of one-hot codes, the places of the ones
    level: float  # what such a one is worth
    bytes: Bytes3  # of `vectors`
    read: Any  # what the stem of any other network read
    outputs: Floats3  # of the head, (seeds, outputs, batch)
    q: Floats3  # (seeds, actions, batch), for whoever needs a place for them

    def __init__(self, architecture: Architecture, seeds: int, batch: int) -> None:
        self.vectors = np.zeros((seeds, batch, input_size(architecture) * is_small_mlp(architecture)), np.float32)
        self.bytes = self.vectors.view(np.uint8)
        self.outputs = np.zeros((seeds, architecture.widths[-1], batch), np.float32)
        self.q = np.zeros((seeds, architecture.actions, batch), np.float32)


class Network(Struct):
    """A stem, dense layers and a head on `weights` (seeds, size). `backward` fills `gradients` (seeds, trainable).

    A small MLP computes the seeds from `first` up to `last`. Any other network computes all of them.
    """

    mlp: CompiledLayers | MaybeNone  # the layers of a small MLP
    _nothing: Floats3 | MaybeNone

    def __init__(self, architecture: Architecture, weights: Tensor, gradients: Tensor | None = None) -> None:
        tensors = views(architecture, weights)
        slopes = {} if gradients is None else views(architecture, gradients)
        self.stem: Stem = Vectors()
        if architecture.convolutions:
            self.stem = stem = SparseConvolutions(architecture, tensors, slopes)
            architecture = stem.rest
        self.layers: Any = (
            CompiledLayers(architecture, weights.numpy(), None if gradients is None else gradients.numpy())
            if fits_cache(architecture)
            else WideLayers(architecture, tensors, slopes)
        )
        self.mlp = self.layers if is_small_mlp(architecture) else None
        self._nothing = None

    @compiled
    def read(self, states: States, inputs: Inputs, first: int, last: int) -> None:
        if self.mlp:
            states.gather_into(inputs.bytes, first, last)
            inputs.level = states.level
        else:
            self._read(states, inputs)

    @compiled
    def forward(self, inputs: Inputs, mode: int, q: Floats3, first: int, last: int) -> None:
        """A dueling head has one output more than `q` has actions. It adds that to the others less their mean."""
        outputs, (_, actions, batch) = inputs.outputs, q.shape
        if self.mlp:
            self.mlp.apply(inputs.vectors, inputs.level, mode == Mode.LEARN, outputs, first, last)
        else:
            self._forward(inputs, mode)
        for seed in range(first, last):
            head, out = at(outputs, seed * outputs.shape[1] * batch), at(q, seed * actions * batch)
            if outputs.shape[1] == actions:
                copy(head, out, actions * batch)
                continue
            value, share = at(head, actions * batch), np.float32(1 / actions)
            for action in range(actions):
                for i in range(batch):
                    value[i] -= head[action * batch + i] * share
            for action in range(actions):
                for i in range(batch):
                    out[action * batch + i] = head[action * batch + i] + value[i]

    @compiled
    def backward(self, inputs: Inputs, g: Floats3, first: int, last: int) -> None:
        """From the gradient of the Q-values of the last `Mode.LEARN` pass, which took `inputs`."""
        outputs, (_, actions, batch) = inputs.outputs, g.shape
        for seed in range(first, last):
            head, slopes = at(outputs, seed * outputs.shape[1] * batch), at(g, seed * actions * batch)
            if outputs.shape[1] == actions:
                copy(slopes, head, actions * batch)
                continue
            value, share = at(head, actions * batch), np.float32(1 / actions)
            copy(slopes, value, batch)
            for action in range(1, actions):
                for i in range(batch):
                    value[i] += slopes[action * batch + i]
            for action in range(actions):
                for i in range(batch):
                    head[action * batch + i] = slopes[action * batch + i] - value[i] * share
        if self.mlp:
            self.mlp.differentiate(outputs, self._nothing, first, last)
        else:
            self._backward(inputs)

    @callback
    def measure(self, inputs: Inputs) -> None:
        """Take batch norm's statistics for the `Mode.VALUE` passes that follow."""
        self.stem.forward(inputs.read, Mode.MEASURE)

    @callback
    def _read(self, states: States, inputs: Inputs) -> None:
        inputs.read = self.stem.read(states)

    @callback
    def _forward(self, inputs: Inputs, mode: int) -> None:
        inputs.outputs[...] = self.layers.forward(self.stem.forward(inputs.read, _MODES[mode]), _MODES[mode])

    @callback
    def _backward(self, inputs: Inputs) -> None:
        self.stem.backward(self.layers.backward(inputs.outputs, self.stem.trainable))


class MeanValues(ValueWriter):
    """The mean Q-values (seeds, actions, batch) of one network or of twins. `weights` is (networks, seeds, size)."""

    network: Network
    twin: Network | None
    _inputs: Inputs

    def __init__(self, architecture: Architecture, weights: Tensor) -> None:
        self.network = Network(architecture, weights[0])
        self.twin = Network(architecture, weights[1]) if len(weights) > 1 else None
        self._inputs_for = lru_cache(4)(partial(Inputs, architecture, weights.shape[1]))
        self._make_room(1)

    def __call__(self, states: States) -> np.ndarray:
        self.write(states, q := np.empty_like(self._inputs_for(states.slots.shape[1]).q))
        return q

    @callback
    def _make_room(self, batch: int) -> None:
        self._inputs = self._inputs_for(batch)

    @compiled
    def write(self, states: States, q: Floats3) -> None:
        if self._inputs.q.shape[2] != q.shape[2]:
            self._make_room(q.shape[2])
        inputs = self._inputs
        self.network.read(states, inputs, 0, len(q))
        self.network.forward(inputs, Mode.ACT, q, 0, len(q))
        if self.twin:
            self.twin.forward(inputs, Mode.ACT, inputs.q, 0, len(q))
            mean, second = at(q, 0), at(inputs.q, 0)
            for i in range(q.size):
                mean[i] = (mean[i] + second[i]) / np.float32(2)

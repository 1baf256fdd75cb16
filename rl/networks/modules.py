"""A configuration's network as a torch module, be it the built-in one or a user's, and the input that it takes."""

import copy
import itertools
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qsweep.rl.imports import blaming, import_attribute
from qsweep.rl.networks.architecture import Architecture, aligned
from qsweep.rl.networks.layers import NoisyLinear
from qsweep.rl.networks.parameters import rows_of
from qsweep.rl.networks.q_network import QNetwork, tensors_in
from qsweep.rl.replay.batches import States

MODULE_SEED = ".seed"  # among a policy's tensors, under a name that no parameter can have


def seed_generators(seed: int) -> None:
    """The global generators of torch on the CPU, of numpy and of Python."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def forked_generators() -> Iterator[None]:
    """Leave those generators as they were."""
    states = torch.get_rng_state(), np.random.get_state(legacy=False), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])


def make_module(architecture: Architecture, seed: int) -> nn.Module:
    """A module on the CPU, in evaluation mode. All that it draws as it is made follows from `seed`."""
    config = architecture.config
    kind = config.network and import_attribute(config.network)
    with forked_generators():
        if not kind:
            return QNetwork(architecture).eval()
        seed_generators(seed)
        shape, actions = architecture.state_shape, architecture.actions
        with blaming(f"making {config.network}(shape={shape}, actions={actions}, params) failed"):
            module = kind(shape, actions, copy.deepcopy(config.params))
        if not isinstance(module, nn.Module):
            raise ValueError(f"{config.network} must make a torch.nn.Module, not a {type(module).__name__}")
        module.eval()
        with blaming(f"{config.network} failed on states of shape {(2, *shape)}"), torch.no_grad():
            q = module(torch.zeros(2, *shape))  # which also gives lazy layers their weights
    if not isinstance(q, Tensor) or q.shape != (2, actions):
        raise ValueError(
            f"{config.network} must return Q-values of shape (batch, actions), here {(2, actions)}, not {described(q)}."
            " Give its other outputs a method of their own"
        )
    for name, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter):
            raise ValueError(f"{config.network}: forward does not reach the lazy {name}. Call it once in __init__")
        if parameter.requires_grad and parameter.dtype != torch.float32:
            raise ValueError(f"{config.network}: {name} is {parameter.dtype}. Parameters that learn must be float32")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise ValueError(f"{config.network} has no parameters to learn. Keep a list of layers in an nn.ModuleList")
    return module


def described(value: Any) -> str:
    return str(tuple(value.shape)) if isinstance(value, Tensor) else f"a {type(value).__name__}"


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Its parameters and its buffers."""
    return dict(itertools.chain(module.named_parameters(), module.named_buffers()))


class RowLayout:
    """Where a module's tensors lie in a flat row. Of a user's module, a row holds only the parameters that learn."""

    def __init__(self, architecture: Architecture, module: nn.Module) -> None:
        self.architecture = architecture
        self.shapes = {name: tensor.shape for name, tensor in module.named_parameters() if tensor.requires_grad}
        *self.starts, size = itertools.accumulate((aligned(shape.numel()) for shape in self.shapes.values()), initial=0)
        self.built_in = architecture.config.network is None
        self.size, self.trainable = (architecture.size, architecture.trainable) if self.built_in else (size, size)

    def views(self, row: Tensor) -> dict[str, Tensor]:
        if self.built_in:
            return tensors_in(self.architecture, row)
        places = zip(self.shapes.items(), self.starts, strict=True)
        return {name: row[start : start + shape.numel()].view(shape) for (name, shape), start in places}

    def row_of(self, module: nn.Module) -> Tensor:
        row, tensors = torch.zeros(self.size), named_tensors(module)
        for name, view in self.views(row).items():
            view.copy_(tensors[name].detach())
        return row

    def bind(self, module: nn.Module, row: Tensor) -> None:
        """Make the module compute on `row` itself, so that whatever changes the row changes the module."""
        tensors = named_tensors(module)
        for name, view in self.views(row).items():
            tensors[name].data = view


class Modes:
    """Switches modules between `learn` (training mode), `act` (evaluation mode, but with noise) and `test`."""

    def __init__(self, modules: list[nn.Module]) -> None:
        self.modules, self.mode = modules, "test"
        layers = [layer for module in modules for layer in module.modules()]
        self.noisy = [layer for layer in layers if isinstance(layer, NoisyLinear)]
        # `train` takes a tenth of a small network's update. Unless a layer overrides it, all it does is set a flag.
        plain = all(type(layer).train is nn.Module.train and "training" in vars(layer) for layer in layers)
        self.flags = [vars(layer) for layer in layers] if plain else None

    def set(self, mode: str) -> None:
        if mode == self.mode:
            return
        self.mode, learns = mode, mode == "learn"
        for attributes in self.flags or ():
            attributes["training"] = learns
        for module in () if self.flags else self.modules:
            module.train(learns)
        for layer in self.noisy:
            layer.train(mode != "test")


def network_input(architecture: Architecture, rows: Tensor) -> Tensor:
    """Floats (batch, *state_shape), from each state's rows of replay, end to end."""
    held = architecture.row_format
    states = rows if held.unit == 1 and rows.is_floating_point() else rows * held.unit
    if held.subtracts:
        frames = states.unflatten(1, (held.window, -1))
        states = frames[:, 1:] - frames[:, :-1]
    return states if states.shape[1:] == architecture.state_shape else states.reshape(-1, *architecture.state_shape)


def load_modules(architecture: Architecture, tensors: dict[str, Tensor]) -> list[nn.Module]:
    """The network or the twins in an agent's `policy_tensors`, as new modules that own their weights."""
    config, modules = architecture.config, []
    for i in range(1 + config.twins):
        if config.network is None:
            module, saved = make_module(architecture, 0), tensors_in(architecture, rows_of(architecture, tensors)[i])
        else:
            module = make_module(architecture, int(tensors[MODULE_SEED][i]))
            saved = {name: stacked[i] for name, stacked in tensors.items() if name != MODULE_SEED}
        own = named_tensors(module)
        if config.network and (
            differing := {(k, v.shape) for k, v in own.items()} ^ {(k, v.shape) for k, v in saved.items()}
        ):
            raise ValueError(f"{config.network} is not the network that was trained: its {min(differing)[0]} differs")
        for name, tensor in saved.items():
            own[name].data.copy_(tensor)
        modules.append(module)
    return modules


def mean_q(modules: list[nn.Module], states: Tensor) -> Tensor:
    """The Q-values of one network, or the mean of twins."""
    return modules[0](states) if len(modules) == 1 else (modules[0](states.clone()) + modules[1](states)) / 2


class ModuleValues:
    """The Q-values (1, actions, batch) of one seed's modules."""

    def __init__(self, architecture: Architecture, modules: list[nn.Module]) -> None:
        self.architecture, self.modules = architecture, modules

    def __call__(self, states: States) -> np.ndarray:
        inputs = network_input(self.architecture, torch.tensor(states.gather()[0]))
        with torch.no_grad(), blaming(f"{self.architecture.config.network or 'the network'} failed"):
            return np.ascontiguousarray(mean_q(self.modules, inputs).numpy(force=True).T[None], np.float32)

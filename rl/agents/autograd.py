"""The definition of an update: torch modules, a loss function and autograd, for one seed after another.

It runs users' networks and losses, whatever has no compiled form, and everything on a GPU.
"""

import copy
import gc
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.agents.graphs import Graphed
from qsweep.rl.agents.losses import loss_function
from qsweep.rl.agents.settings import LOSSES
from qsweep.rl.agents.stack import Agent
from qsweep.rl.agents.targets import Transitions
from qsweep.rl.imports import blame, blaming
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.modules import (
    MODULE_SEED,
    Modes,
    RowLayout,
    described,
    forked_generators,
    make_module,
    mean_q,
    named_tensors,
    network_input,
    seed_generators,
)
from qsweep.rl.networks.parameters import initial, views
from qsweep.rl.networks.q_network import QNetwork
from qsweep.rl.replay.batches import Batch, States


class TorchAgent(Agent):
    """`modules[network][seed]` computes on `weights[network, seed]`.

    The global generators are seeded before each use, from the seed and a count of the steps of training. So dropout and
    noise depend neither on other seeds nor on test phases, and that count is all that a checkpoint needs of them.
    """

    def __init__(self, architecture: Architecture, randoms: Sequence[np.random.Generator]) -> None:
        self.architecture, config = architecture, architecture.config
        self.loss, self.own_loss = loss_function(config), config.loss not in LOSSES
        self.keys = [int(random.spawn(1)[0].integers(2**62)) for random in randoms]
        count = 2 if config.twins or config.target_update else 1
        # A seed's modules are made alike, so they agree in whatever they hold outside parameters and buffers.
        self.modules = [[make_module(architecture, key) for key in self.keys] for _ in range(count)]
        self.layout = RowLayout(architecture, self.modules[0][0])
        rows = [
            torch.stack([self._initial(*pair, twin) for pair in zip(randoms, self.keys, strict=True)])
            for twin in range(1 + config.twins)
        ]
        if config.device == "cuda":
            gc.collect()  # the graphs of earlier trials
        weights = torch.stack(rows * 2 if config.target_update else rows).to(config.device)
        super().__init__(config, weights, self.layout.trainable)
        for network, modules in enumerate(self.modules):
            for module, row in zip(modules, weights[network], strict=True):
                self.layout.bind(module.to(config.device), row)
                for parameter in module.parameters() if network else ():
                    parameter.requires_grad_(False)

        seeds = range(len(randoms))
        self._parameters = [
            [found[name] for name in self.layout.shapes] for found in map(named_tensors, self.modules[0])
        ]
        self._slopes = [
            [found[name] for name in self.layout.shapes] for found in map(self.layout.views, self.gradients)
        ]
        self._has_buffers = not self.layout.built_in and any(True for _ in self.modules[0][0].buffers())
        self._first_shapes = {(name, tensor.shape) for name, tensor in self._outside_rows().items()}
        self._params = [copy.deepcopy(config.params) for _ in seeds]
        self._all_legal = torch.ones(config.batch_size, architecture.actions, dtype=torch.bool, device=config.device)
        self._sums: dict[str, list[list[float]]] = {}  # of each logged number: each seed's total and count
        # A user's second network stays in evaluation mode. The built-in one draws noise and measures as the first does.
        self._modes = Modes([module for modules in self.modules[: 1 + self.layout.built_in] for module in modules])
        self._steps = self._looks = 0  # calls that train, and calls of `values` since the last of those
        self.updates = [Graphed(partial(self._update, seed), weights.device) for seed in seeds]
        self._q = {
            mode: [Graphed(partial(self._mean_q, seed), weights.device) for seed in seeds] for mode in ("test", "act")
        }

    def _initial(self, random: np.random.Generator, key: int, twin: int) -> Tensor:
        if self.layout.built_in:
            return initial(self.architecture, random)
        module = make_module(self.architecture, key + twin)
        if RowLayout(self.architecture, module).shapes != self.layout.shapes:
            raise ValueError(f"{self.architecture.config.network} must have the same parameters each time it is made")
        return self.layout.row_of(module)

    def _seed(self, seed: int, all_generators: bool = False) -> None:
        key = hash((self.keys[seed], self._steps, self._looks)) % 2**63  # a hash of integers is the same in any process
        (seed_generators if all_generators else torch.default_generator.manual_seed)(key)
        if self.config.device == "cuda":
            torch.cuda.manual_seed(key)  # a graph reads the generator's state at each replay

    def values(self, states: States) -> np.ndarray:
        self._looks += 1
        return self._values(states, "test")

    def explore(self, states: States) -> np.ndarray:
        self._steps, self._looks = self._steps + 1, 0
        return self._values(states, "act")

    def _values(self, states: States, mode: str) -> np.ndarray:
        self._modes.set(mode)
        results = []
        with torch.no_grad():
            for seed, rows in enumerate(states.gather()):
                self._seed(seed)
                try:
                    results.append(self._q[mode][seed](rows))
                except (Exception, SystemExit) as error:
                    self._fail(seed, error, f"{self.config.network or 'the network'} failed")
                    results.append(self.weights.new_full((len(rows), self.architecture.actions), torch.nan))
            return np.ascontiguousarray(torch.stack(results).numpy(force=True).transpose(0, 2, 1), np.float32)

    def _mean_q(self, seed: int, rows: Tensor) -> Tensor:
        acting = [modules[seed] for modules in self.modules[: 1 + self.config.twins]]
        return mean_q(acting, network_input(self.architecture, rows))

    def _fail(self, seed: int, error: BaseException, failure: str) -> None:
        """Code may well raise on numbers that are not finite. That seed has diverged, and the others go on."""
        if self.weights[:, seed].isfinite().all():
            raise blame(error, failure) from error

    def learn(self, batch: Batch, lr: float, coins: np.ndarray) -> np.ndarray:
        self._choose_twins(coins)
        self._modes.set("learn")
        self._steps, self._looks = self._steps + 1, 0
        arrays = [
            batch.states.gather(),
            batch.next_states.gather(),
            batch.actions[:, 0],
            batch.returns[:, :, 0].swapaxes(0, 1),
        ]
        arrays += [masks.swapaxes(1, 2) for masks in (batch.masks, batch.next_masks) if masks is not None]
        errors, unused = np.full(batch.actions.shape, np.nan, np.float32), []
        own_code = self.own_loss or not self.layout.built_in
        with forked_generators() if own_code else nullcontext(), torch.enable_grad():
            results = [self._try_update(seed, own_code, arrays) for seed in range(len(errors))]
        for seed, result in enumerate(results):
            if result:
                errors[seed, 0] = result[0].numpy(force=True)
                self._add_scalars(seed, result[1])
                unused += [(parameter, parameter.detach().clone()) for parameter in result[2]]
        self.optimizer.step(lr, self.learning)
        for parameter, before in unused:  # as under torch's optimizers, not even weight decay moves them
            parameter.data.copy_(before)
        return errors

    def _try_update(self, seed: int, own_code: bool, arrays: list[np.ndarray]) -> Any:
        self._seed(seed, own_code)
        try:
            return self.updates[seed](*(array[seed] for array in arrays))
        except _BadLoss:
            raise
        except (Exception, SystemExit) as error:
            code = [name for name in (self.config.network, self.own_loss and self.config.loss) if name]
            return self._fail(seed, error, f"an update{' with ' * bool(code)}{' and '.join(code)} failed")

    def _update(
        self, seed: int, rows: Tensor, next_rows: Tensor, actions: Tensor, returns: Tensor, *masks: Tensor
    ) -> tuple[Tensor, dict[str, Tensor], list[Tensor]]:
        """Fill a seed's gradients. Returns its errors, what the loss logged, and the parameters that it did not use."""
        config, online, target = self.config, self.modules[0][seed], self.modules[-1][seed]
        states, next_states = network_input(self.architecture, rows), network_input(self.architecture, next_rows)
        rewards, discounts, importance = returns.unbind()
        legal, next_legal = (self._all_legal, self._all_legal, *masks)[-2:]
        batch = Transitions(states, actions, rewards, discounts, next_states, legal, next_legal, config)
        if config.batch_norm and self.architecture.convolutions:
            # A built-in loss begins with the pass that learns, which measures too.
            for module in dict.fromkeys((online, target)):
                if isinstance(module, QNetwork) and (self.own_loss or module is not online):
                    module.measure(states)

        losses = self.loss(batch, online, target, self._params[seed])
        self._check(losses, batch)
        parameters = self._parameters[seed]
        slopes = torch.autograd.grad(losses, parameters, importance / config.batch_size, allow_unused=True)
        for view, slope in zip(self._slopes[seed], slopes, strict=True):
            view.zero_() if slope is None else view.copy_(slope)
        losses = losses.detach()
        self.losses[seed].addcmul_(losses, importance)
        errors = losses if batch.errors is None or config.quantiles else batch.errors.detach()
        return errors, batch.logged, [p for p, slope in zip(parameters, slopes, strict=True) if slope is None]

    def _check(self, losses: Any, batch: Transitions) -> None:
        config = self.config
        if not isinstance(losses, Tensor) or losses.shape != (config.batch_size,):
            wanted = f"one value for each transition, of shape {(config.batch_size,)}"
            raise _BadLoss(f"{config.loss} must return {wanted}, not {described(losses)}. Do not take their mean")
        if not losses.requires_grad:
            raise _BadLoss(f"{config.loss} has no gradient. It must call online outside torch.no_grad()")
        if config.munchausen and batch.errors is None:
            raise _BadLoss(f"munchausen has no effect, because {config.loss} does not call batch.td_errors")

    def _add_scalars(self, seed: int, logged: dict[str, Tensor]) -> None:
        for name, value in logged.items():
            sums = self._sums.setdefault(name, [[0.0, 0] for _ in self.keys])[seed]
            sums[:] = sums[0] + value.item(), sums[1] + 1

    def take_scalars(self) -> dict[str, np.ndarray]:
        sums, self._sums = sorted(self._sums.items()), {}
        return {name: np.array([total / count if count else np.nan for total, count in rows]) for name, rows in sums}

    def _buffer_pairs(self, seed: int) -> list[tuple[Tensor, Tensor]]:
        """The buffers of a user's two modules. They are looked up anew, since a module may replace them."""
        if not self._has_buffers:
            return []
        second = dict(self.modules[1][seed].named_buffers())
        return [
            (buffer.data, second[name].data) for name, buffer in self.modules[0][seed].named_buffers() if name in second
        ]

    def _swap_twins(self, seed: int) -> None:
        super()._swap_twins(seed)
        for first, second in self._buffer_pairs(seed):
            spare = first.clone()
            first.copy_(second)
            second.copy_(spare)

    def update_target(self) -> None:
        super().update_target()
        for seed in range(len(self.keys)):
            for online, target in self._buffer_pairs(seed):
                target.copy_(online)

    def policy_tensors(self, seed: int) -> dict[str, Tensor]:
        if self.layout.built_in:
            return {name: view.clone() for name, view in views(self.architecture, self.acting[:, seed].cpu()).items()}
        found = [named_tensors(modules[seed]) for modules in self.modules[: len(self.acting)]]
        stacked = {name: torch.stack([tensors[name].detach().cpu() for tensors in found]) for name in found[0]}
        return stacked | {MODULE_SEED: torch.tensor([self.keys[seed]] * len(found))}

    def _outside_rows(self) -> dict[str, Tensor]:
        """The buffers and the frozen parameters of a user's modules."""
        return {
            f"{network}/{seed}/{name}": tensor.data
            for network, modules in enumerate(() if self.layout.built_in else self.modules)
            for seed, module in enumerate(modules)
            for name, tensor in named_tensors(module).items()
            if name not in self.layout.shapes
        }

    def state(self) -> dict[str, Any]:
        tensors, network = self._outside_rows(), self.config.network
        if changed := {(name, tensor.shape) for name, tensor in tensors.items()} ^ self._first_shapes:
            name = min(changed)[0].rpartition("/")[2]
            raise ValueError(f"{network} changed the shape of its buffer {name}. Give it its final shape in __init__")
        with blaming(f"the buffers of {network} cannot be saved"):
            buffers = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
        return super().state() | {"steps": self._steps, "scalars": self._sums, "buffers": buffers}

    def restore(self, state: dict[str, Any]) -> None:
        """From the state of either path."""
        with blaming(f"the checkpoint does not fit {self.config.network or 'the network'}"):
            super().restore(state)
            for name, tensor in self._outside_rows().items():
                tensor.copy_(torch.from_numpy(state["buffers"][name]))
        self._steps, self._sums = state.get("steps", 0), state.get("scalars", {})


class _BadLoss(ValueError):
    """What a loss returned cannot be learnt from. The message is complete as it is."""

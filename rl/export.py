"""A policy as one torch module, with its PCA and its scaling inside, and that module in ONNX."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qsweep.pca.basis import Basis
from qsweep.rl.imports import blame
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.modules import mean_q, network_input
from qsweep.rl.replay.scaling import ObservationScaler


class Projection(nn.Module):
    """What `Encoder` does for a PCA model: observations (batch, window, pixels) to rows of replay."""

    mean: Tensor
    components: Tensor

    def __init__(self, architecture: Architecture, basis: Basis, unit: float) -> None:
        super().__init__()
        self.architecture, self.unit, config = architecture, unit, architecture.config
        scales = 1 if config.kind.input == "rebuilt" else basis.scales(config.pca_whiten)[:, None]
        self.register_buffer("mean", torch.tensor(basis.mean))
        self.register_buffer("components", torch.tensor(basis.components * scales))

    def forward(self, x: Tensor) -> Tensor:
        config, held = self.architecture.config, self.architecture.row_format
        if config.observation == "pixels":
            x = x[:, 1:] - x[:, :-1]
        codes = F.linear(x * self.unit - self.mean, self.components)
        if config.kind.input == "mini":
            return F.pad(codes, (0, self.architecture.shape[0] ** 2 - len(self.components)))
        if config.kind.input != "rebuilt":
            return codes
        images = (codes @ self.components + self.mean) / held.unit
        return images.round().clamp(-127, 127) if held.dtype == "int8" else images


class PolicyModule(nn.Module):
    """`networks` holds the one network, or the twins whose mean acts. `example` is a batch of two blank states."""

    terms: Tensor | None
    own_actions: Tensor

    def __init__(
        self,
        architecture: Architecture,
        networks: list[nn.Module],
        basis: Basis | None,
        scaler: ObservationScaler | None,
        reward_scale: float,
        example: np.ndarray,
        own_actions: np.ndarray,
    ) -> None:
        super().__init__()
        config = architecture.config
        self.architecture, self.networks, self.reward_scale = architecture, nn.ModuleList(networks), reward_scale
        self.example, self.window = torch.tensor(example), config.history + (config.observation == "pixels")
        self.projection = Projection(architecture, basis, 1 / 255) if basis else None
        self.clip = float(scaler.clip) if scaler else np.inf
        self.register_buffer("terms", torch.tensor(scaler.terms[0])[..., None] if scaler else None)
        self.register_buffer("own_actions", torch.tensor(own_actions))

    def forward(self, states: Tensor, masks: Tensor | None = None) -> Tensor:
        """Q-values (batch, actions), with -inf where `masks` is false."""
        if states.shape[1:] != self.example.shape[1:]:
            raise ValueError(f"each state must have the shape {tuple(self.example.shape[1:])}, not {states.shape[1:]}")
        rows = states.float().flatten(1).unflatten(1, (self.window, -1))
        if self.projection:
            rows = self.projection(rows)
        if self.terms is not None:
            rows = (rows.unflatten(2, (self.terms.shape[1], -1)) - self.terms[0]) * self.terms[1]
            rows = rows.clamp(-self.clip, self.clip) if self.clip < np.inf else rows
        q = mean_q(list(self.networks), network_input(self.architecture, rows.flatten(1))) * self.reward_scale
        return q if masks is None else q.masked_fill(~masks.bool(), -torch.inf)


class _Acting(nn.Module):
    def __init__(self, policy: PolicyModule) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, states: Tensor, masks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        q = self.policy(states, masks)
        return self.policy.own_actions[q.argmax(1)], q


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter lists libraries that it could also have served, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def to_onnx(module: PolicyModule, masked: bool, metadata: dict[str, str]) -> bytes:
    """A model from `states`, and if `masked` from `masks`, to `actions` and `q_values`, for a batch of any size."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ValueError("exporting needs the `onnx` extra. Install it with: pip install onnx onnxscript")
    inputs = {"states": module.example}
    if masked:
        inputs["masks"] = torch.ones(len(module.example), module.architecture.actions, dtype=torch.bool)
    batch = torch.export.Dim("batch")
    try:
        with _quiet():
            program = torch.onnx.export(
                _Acting(module).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["actions", "q_values"],
                dynamic_shapes=[{0: batch} for _ in inputs],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(blame(error.__cause__ or error, "the network cannot be exported")).partition("\n")[0]
        raise ValueError(f"{cause:.400}. It must suit torch.export, which allows no `if` on a tensor") from error
    assert program is not None
    if (shape := program.model.graph.inputs[0].shape) is None or shape.is_static():
        raise ValueError("the network would be exported for one size of batch only. Write x.shape[0], not len(x)")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(metadata)
    return program.model_proto.SerializeToString()

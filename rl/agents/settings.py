"""The settings of the network, its targets, its loss and its optimizer."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer, WrapValidator

from qsweep.rl.games.settings import GameSettings
from qsweep.rl.settings import MOST, Condition
from qsweep.rl.spelling import Real, Sizes, Whole, fold, one_of

# The built-in losses, by where their functions are, so that reading a setting does not import torch.
LOSSES = {
    "Huber": "qsweep.rl.agents.losses:huber",
    "MSE": "qsweep.rl.agents.losses:squared",
}
ACTIVATIONS = {"leaky_relu": "LeakyReLU", "relu": "ReLU", "tanh": "Tanh", "elu": "ELU", "gelu": "GELU", "silu": "SiLU"}
_COMPILED = {"loss": ("Huber", "MSE"), "activation": ("leaky_relu", "relu"), "device": ("cpu",)}
_BUILT_IN_NETWORK = (
    "layers channels kernels strides batch_norm pool head_layers"
    " activation leak layer_norm dueling noisy quantiles init"
)


def _code_name(name: str) -> str:
    if not re.fullmatch(r"[^\W\d][\w.]*:[^\W\d][\w.]*", name) or ".py:" in name:
        raise ValueError("must name your code as module:attribute, such as mine:Net for the class Net in mine.py")
    return name


def _network_name(name: Any) -> str | None:
    return None if fold(str(name)) == "none" else _code_name(str(name))


def _loss_name(name: Any, built_in: Any) -> str:
    if ":" in str(name):
        return _code_name(name)
    try:
        return built_in(name)
    except ValueError:
        raise ValueError(f"must be one of {', '.join(LOSSES)}, or your own function as module:attribute") from None


def _auto(value: Any, sizes: Any) -> Any:
    return "auto" if isinstance(value, str) and fold(value) == "auto" else sizes(value)


SizesOrAuto = Annotated[Sizes, WrapValidator(_auto), PlainSerializer(lambda v: v if v == "auto" else list(v))]


class AgentSettings(GameSettings):
    """None of these applies to the Random model."""

    network: Annotated[str | None, BeforeValidator(_network_name)] = None
    """Your own torch module, as `module:attribute`, or none for the built-in network."""
    params: dict[str, JsonValue] = Field(default={})
    """Values for your own network and loss, each set as `params.NAME`."""
    layers: Sizes = (128, 64)
    """Hidden layers of the MLP."""
    channels: SizesOrAuto = (8, 16, 16)
    """Output channels of each convolution. `auto`: 16, then 32 for as long as the map is 16 or more a side."""
    kernels: SizesOrAuto = (8, 4, 4)
    """Kernel size of each convolution. `auto`: 8 from a side of 48, 4 from 16, else 3. The Mini models use 4."""
    strides: SizesOrAuto = (4, 2, 1)
    """Stride of each convolution. `auto`: half the kernel, rounded down. The Mini models use 1."""
    batch_norm: bool = True
    """Batch normalisation after each convolution."""
    pool: Whole = Field(default=2, ge=1, le=84)
    """Max pooling after the last convolution; 1 for none."""
    head_layers: Sizes = ()
    """Hidden layers between the convolutions and the Q-values."""
    activation: Annotated[str, one_of(*ACTIVATIONS, aliases={"leakyrelu": "leaky_relu", "swish": "silu"})] = (
        "leaky_relu"
    )
    """The function after each hidden layer."""
    leak: Real = Field(default=0.001, ge=0, lt=1)
    """Slope of the leaky ReLU below zero."""
    layer_norm: bool = False
    """Layer normalisation in each hidden dense layer, before its activation."""
    dueling: bool = False
    """Split the last layer into a value and advantages."""
    noisy: bool = False
    """Explore by learnt, factorised noise in the dense layers (Fortunato et al., 2018), as well as by epsilon."""
    quantiles: Whole = Field(default=0, ge=0, le=1000)
    """Learn this many quantiles of each action's return (QR-DQN; Dabney et al., 2018); 0 to learn its mean."""
    init: Annotated[str, one_of("uniform", "sprague")] = "uniform"
    """`uniform`: torch's ±1/√fan-in. `sprague`: normal weights of deviation 0.01, and biases of 0.1."""

    double: Annotated[str, one_of("twin", "target")] = "twin"
    """`twin`: two networks that value each other's choices. `target`: a target network values them."""
    target_update: Whole = Field(default=0, ge=0, le=MOST)
    """The period of copies to the target network; 0 for no target network. 1000 if unset with `double: target`."""
    tau: Real = Field(default=1.0, gt=0, le=1)
    """The share of the way that the target network moves at each copy. Below 1, `target_update` is 1 if unset."""
    munchausen: bool = False
    """Soft targets, with the scaled log-probability of the action added to its reward (Vieillard et al., 2020)."""
    munchausen_alpha: Real = Field(default=0.9, ge=0, le=1)
    """The scale of that log-probability."""
    munchausen_temperature: Real = Field(default=0.03, gt=0)
    """The temperature of the softmax policy."""
    loss: Annotated[str, one_of(*LOSSES), WrapValidator(_loss_name)] = "Huber"
    """The loss on the TD error, or your own function as `module:attribute`."""
    huber_delta: Real = Field(default=1.0, gt=0)
    """The TD error at which the Huber loss turns from quadratic to linear."""

    optimizer: Annotated[str, one_of("RMSProp", "Adam", "RMSProp-Sprague", "RMSProp-2015")] = "RMSProp"
    """`RMSProp` and `Adam` are torch's. Sprague's divides by √(r + 1e-6); the 2015 form is centred, with 0.01."""
    lr: Real = Field(default=0.001, gt=0)
    """The learning rate at the start."""
    lr_anneal: Annotated[
        str,
        one_of(
            "exponential",
            "linear",
            "none",
            aliases=dict.fromkeys(("true", "yes", "on", "exp"), "exponential")
            | dict.fromkeys(("false", "no", "off"), "none"),
        ),
    ] = "exponential"
    """`exponential` falls as exp(-updates / `lr_decay`) to `lr_end`. `linear` falls to zero at the last update."""
    lr_decay: Real = Field(default=10_000.0, gt=0)
    """The time constant of exponential annealing."""
    lr_end: Real = Field(default=0.0005, ge=0)
    """The floor of exponential annealing. It never raises a rate that starts lower."""
    rms_decay: Real = Field(default=0.99, ge=0, lt=1)
    """The decay of RMSProp's mean square."""
    adam_eps: Real = Field(default=1e-8, gt=0)
    """Added to the root of Adam's mean square."""
    weight_decay: Real = Field(default=0.0001, ge=0)
    """L2 penalty, added to the clamped gradient."""
    grad_clip: Real = Field(default=1.0, ge=0)
    """Each gradient is clamped to ± this; 0 for no clamp."""
    max_grad_norm: Real = Field(default=0.0, ge=0)
    """All gradients together are scaled down to this norm, before `grad_clip`; 0 for no limit."""

    device: Annotated[str, one_of("cpu", "cuda")] = "cpu"
    """Where the networks live."""

    @property
    def twins(self) -> bool:
        return self.kind.double and self.double == "twin"

    @property
    def slope(self) -> float:
        """Of a ReLU or a leaky ReLU, below zero."""
        return self.leak if self.activation == "leaky_relu" else 0.0

    @property
    def needs_torch(self) -> tuple[str, ...]:
        """The settings whose values have no compiled form. With none, a run takes the compiled path."""
        switches = [name for name in ("network", "noisy", "quantiles", "munchausen") if getattr(self, name)]
        return (*switches, *(name for name, compiled in _COMPILED.items() if getattr(self, name) not in compiled))

    @property
    def path(self) -> str:
        """What computes the networks, in words: `compiled kernels`, or such as `plain torch, for noisy`."""
        return f"plain torch, for {' and '.join(self.needs_torch)}" if self.needs_torch else "compiled kernels"

    def convolutions(self, height: int, width: int) -> list[tuple[int, int, int]]:
        """The output channels, kernel and stride of each convolution on an image of this size."""
        channels, kernels, strides = (() if s == "auto" else s for s in (self.channels, self.kernels, self.strides))
        count, side = max(map(len, (channels, kernels, strides))), min(height, width)
        layers: list[tuple[int, int, int]] = []
        while (i := len(layers)) < (count or 1) or (not count and side >= 16):
            kernel = kernels[i] if kernels else 8 if side >= 48 else 4 if side >= 16 else min(3, side)
            stride = strides[i] if strides else max(1, kernel // 2)
            layers.append((channels[i] if channels else 32 if i else 16, kernel, stride))
            if (side := (side - kernel) // stride + 1) < self.pool:
                raise ValueError(
                    f"kernels, strides and pool leave nothing of a frame of {height}x{width} pixels."
                    " Make them smaller, or set kernels and strides to auto and pool to 1"
                )
        return layers

    def _derived_defaults(self) -> dict[str, Any]:
        defaults = super()._derived_defaults()
        if self.tau < 1:
            defaults |= {"target_update": 1, "double": "target"}
        elif self.kind.double and self.double == "target":
            defaults |= {"target_update": 1000}
        return defaults

    def _conditions(self) -> Iterator[Condition]:
        yield from super()._conditions()
        kind, own_loss = self.kind, self.loss not in LOSSES
        hidden = self.head_layers if kind.convolves else self.layers
        yield Condition(_BUILT_IN_NETWORK, self.network is None, "to the built-in network, which network: replaces")
        yield Condition("params", self.network is not None or own_loss, "to your own network or loss")
        yield Condition("layers", not kind.convolves, "to a model without convolutions; a CNN has head_layers")
        yield Condition("channels batch_norm head_layers", kind.convolves, "to a model with convolutions")
        yield Condition("kernels strides pool", kind.input in ("image", "rebuilt"), "to a CNN that sees whole images")
        yield Condition("leak", self.activation == "leaky_relu", "with activation: leaky_relu")
        yield Condition("layer_norm", bool(hidden), "to hidden dense layers, which are layers or a CNN's head_layers")
        yield Condition("double", kind.double, "to the double models, whose names start with DD")
        yield Condition("target_update tau", not self.twins, "with a target network, which double: twin does not have")
        yield Condition("munchausen_alpha munchausen_temperature", self.munchausen, "with munchausen: true")
        quantile_loss = self.quantiles and self.network is None and not own_loss
        yield Condition("loss", not quantile_loss, "without quantiles, which bring their own loss")
        yield Condition("huber_delta", self.loss == "Huber" and not quantile_loss, "with loss: Huber, and no quantiles")
        yield Condition("lr_decay lr_end", self.lr_anneal == "exponential", "with lr_anneal: exponential")
        yield Condition("rms_decay", self.optimizer != "Adam", "to the RMSProp optimizers")
        yield Condition("adam_eps", self.optimizer == "Adam", "with optimizer: Adam")

    def _contradictions(self) -> Iterator[str]:
        yield from super()._contradictions()
        kind = self.kind
        if kind.double and self.double == "target" and not self.target_update:
            yield "double: target needs a target_update above 0"
        if self.tau < 1 and not self.target_update:
            yield "a tau below 1 needs a target_update above 0"
        if kind.convolves and not self.channels:
            yield "channels needs at least one convolution"
        if kind.input == "mini" and self.channels == "auto":
            yield "the Mini models need channels as numbers, such as 8-16-16"
        if kind.input in ("image", "rebuilt") and self.network is None:
            if len({len(sizes) for sizes in (self.channels, self.kernels, self.strides) if sizes != "auto"}) > 1:
                yield "channels, kernels and strides must have one value for each convolution, or be auto"
            if self.observation != "image":  # the size of a game's own image is known only once the game is made
                self.convolutions(self.frame_side, self.frame_side)

    def _code(self) -> Iterator[str]:
        yield from super()._code()
        yield from (name for name in (self.network, self.loss) if name and name not in LOSSES)

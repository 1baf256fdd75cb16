"""The settings of the network, its targets, its loss and its optimizer."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from qsweep.rl.games.settings import GameSettings
from qsweep.rl.settings import MOST, Condition
from qsweep.rl.spelling import Real, Sizes, Whole, one_of


class AgentSettings(GameSettings):
    """None of these applies to the Random model."""

    layers: Sizes = (128, 64)
    """Hidden layers of the MLP."""
    channels: Sizes = (8, 16, 16)
    """Output channels of each convolution."""
    kernels: Sizes = (8, 4, 4)
    """Kernel size of each convolution. The Mini models use 4."""
    strides: Sizes = (4, 2, 1)
    """Stride of each convolution. The Mini models use 1."""
    batch_norm: bool = True
    """Batch normalisation after each convolution."""
    pool: Whole = Field(default=2, ge=1, le=84)
    """Max pooling after the last convolution; 1 for none."""
    head_layers: Sizes = ()
    """Hidden layers between the convolutions and the Q-values."""
    leak: Real = Field(default=0.001, ge=0, lt=1)
    """Slope of the leaky ReLU below zero."""
    dueling: bool = False
    """Split the last layer into a value and advantages."""
    init: Annotated[str, one_of("uniform", "sprague")] = "uniform"
    """`uniform`: torch's ±1/√fan-in. `sprague`: normal weights of deviation 0.01, and biases of 0.1."""

    double: Annotated[str, one_of("twin", "target")] = "twin"
    """`twin`: two networks that value each other's choices. `target`: a target network values them."""
    target_update: Whole = Field(default=0, ge=0, le=MOST)
    """The period of copies to the target network; 0 for no target network. 1000 if unset with `double: target`."""
    loss: Annotated[str, one_of("Huber", "MSE")] = "Huber"
    """The loss on the TD error."""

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
    weight_decay: Real = Field(default=0.0001, ge=0)
    """L2 penalty, added to the clamped gradient."""
    grad_clip: Real = Field(default=1.0, ge=0)
    """Each gradient is clamped to ± this; 0 for no clamp."""

    device: Annotated[str, one_of("cpu", "cuda")] = "cpu"
    """Where the networks live."""

    @property
    def twins(self) -> bool:
        return self.kind.double and self.double == "twin"

    def _derived_defaults(self) -> dict[str, Any]:
        defaults = super()._derived_defaults()
        return defaults | {"target_update": 1000} if self.kind.double and self.double == "target" else defaults

    def _conditions(self) -> Iterator[Condition]:
        yield from super()._conditions()
        kind = self.kind
        yield Condition("layers", not kind.convolves, "to a model without convolutions; a CNN has head_layers")
        yield Condition("channels batch_norm head_layers", kind.convolves, "to a model with convolutions")
        yield Condition("kernels strides pool", kind.input in ("image", "rebuilt"), "to a CNN that sees whole images")
        yield Condition("double", kind.double, "to the double models, whose names start with DD")
        yield Condition("target_update", not self.twins, "with a target network, which double: twin does not have")
        yield Condition("lr_decay lr_end", self.lr_anneal == "exponential", "with lr_anneal: exponential")
        yield Condition("rms_decay", self.optimizer != "Adam", "to the RMSProp optimizers")

    def _contradictions(self) -> Iterator[str]:
        yield from super()._contradictions()
        kind = self.kind
        if kind.double and self.double == "target" and not self.target_update:
            yield "double: target needs a target_update above 0"
        if kind.convolves and not self.channels:
            yield "channels needs at least one convolution"
        if kind.input in ("image", "rebuilt"):
            if not len(self.channels) == len(self.kernels) == len(self.strides):
                yield "channels, kernels and strides must have one value for each convolution"
            side = self.frame_side
            for kernel, stride in zip(self.kernels, self.strides, strict=True):
                side = (side - kernel) // stride + 1
            if side < self.pool:
                yield f"kernels, strides and pool leave nothing of a frame of {self.frame_side} pixels a side"

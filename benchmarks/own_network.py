"""The built-in MLP as a user would write it, for the row that times the torch path."""

from typing import Any

from torch import Tensor, nn


class Net(nn.Module):
    def __init__(self, shape: tuple[int, ...], actions: int, params: dict[str, Any]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(shape[0], 128),
            nn.LeakyReLU(0.001),
            nn.Linear(128, 64),
            nn.LeakyReLU(0.001),
            nn.Linear(64, actions),
        )

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states)

"""A network of your own: residual blocks with layer norm and dropout. `residual.yaml` sweeps it."""

from torch import nn


class Residual(nn.Module):
    def __init__(self, shape, actions, params):
        super().__init__()
        width, dropout = params.get("width", 64), params.get("dropout", 0.0)
        self.embed = nn.Sequential(nn.Flatten(), nn.LazyLinear(width))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, width)
            )
            for _ in range(params.get("blocks", 1))
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, actions))

    def forward(self, states):
        x = self.embed(states)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)

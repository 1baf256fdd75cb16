"""The models by name: what each one's network eats, and whether it learns double."""

from typing import Literal, NamedTuple

Input = Literal["image", "components", "rebuilt", "mini", "state", "nothing"]


class ModelKind(NamedTuple):
    input: Input
    double: bool = False

    @property
    def learns(self) -> bool:
        return self.input != "nothing"

    @property
    def uses_pca(self) -> bool:
        return self.input in ("components", "rebuilt", "mini")

    @property
    def convolves(self) -> bool:
        return self.input in ("image", "rebuilt", "mini")


_SINGLE: dict[str, Input] = {
    "DQN-GS": "image",
    "DQN-PCA": "components",
    "DQCNN-PCA": "rebuilt",
    "DQCNN-PCA-Mini": "mini",
    "DQN": "state",
}
MODELS = {
    **{name: ModelKind(eats) for name, eats in _SINGLE.items()},
    **{f"D{name}": ModelKind(eats, double=True) for name, eats in _SINGLE.items()},
    "Random": ModelKind("nothing"),
}
ALIASES = {"DQCNN": "DQN-GS", "DDQCNN": "DDQN-GS"}

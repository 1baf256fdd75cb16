"""Whether this machine has a configuration's device."""

from qsweep.rl.config import Config


def check_device(config: Config) -> None:
    if config.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            cause = "sees no GPU" if torch.version.cuda else "is a build without CUDA"
            raise ValueError(f"device: cuda needs a GPU, but torch {torch.__version__} {cause}. Use device: cpu")

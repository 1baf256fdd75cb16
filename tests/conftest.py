import os
from pathlib import Path

import pytest
import torch

torch.set_num_threads(1)  # as on a worker. Beside another busy process, its threads would spin and wait for each other
os.environ.pop("COLUMNS", None)  # readline exports it, and commands would fit their tables to it

ON_RAY = [Path(__file__).parent / name for name in ("sweeps", "cluster")]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs two processes. Tests that start Ray want both cores, so they take turns in one of them."""
    for item in items:
        on_ray = any(item.path.is_relative_to(folder) for folder in ON_RAY)
        item.add_marker(pytest.mark.xdist_group("ray" if on_ray else "rest"))

"""The choice of what computes a configuration's networks."""

from collections.abc import Sequence

import numpy as np

from qsweep.rl.agents.autograd import TorchAgent
from qsweep.rl.agents.compiled import CompiledAgent
from qsweep.rl.agents.stack import Agent
from qsweep.rl.networks.architecture import Architecture


def make_agent(architecture: Architecture, randoms: Sequence[np.random.Generator]) -> Agent:
    """An agent with one seed for each of `randoms`, from which its weights and its noise are drawn."""
    return (TorchAgent if architecture.config.needs_torch else CompiledAgent)(architecture, randoms)

"""What a spec will cost, and every refusal that needs no Ray."""

from dataclasses import dataclass
from pathlib import Path

import psutil

from qsweep.rl.config import Config
from qsweep.rl.devices import check_device
from qsweep.rl.footprint import trial_bytes
from qsweep.rl.games.catalog import describe
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import probes, walk_grid
from qsweep.sweeps.spec.user_code import use_games


@dataclass(frozen=True)
class Estimate:
    """For a sampled search, `updates` and `trial_bytes` are upper bounds."""

    spec: Spec
    configurations: int
    updates: int  # over all seeds, before any pruning or confirming
    trial_bytes: int  # of the largest trial

    @property
    def runs(self) -> int:
        return self.configurations * self.spec.seeds

    def __str__(self) -> str:
        spec = self.spec
        bound = "at most " if spec.search.samples or spec.scheduler else ""
        rows = {
            "sweep": spec.name,
            "search": spec.search.method + (" with ASHA" if spec.scheduler else ""),
            "objective": spec.objective.measure,
            "environments": ", ".join(spec.envs),
            "configurations": f"{self.configurations:,}",
            "runs": f"{self.runs:,} ({spec.seeds} a configuration)",
            "updates": f"{bound}{self.updates:,}",
            "memory": f"{_size(self.trial_bytes)} for the largest trial",
        }
        if spec.confirm:
            rows["confirm"] = f"the best {spec.confirm.top} of each environment, on {spec.confirm.seeds} fresh seeds"
        return "\n".join(f"{name + ':':<16}{value}" for name, value in rows.items())


def plan(spec: Spec, *, here: bool = True) -> Estimate:
    """Check `spec` and count its work. `here`: trials run on this machine, so its memory and devices must do."""
    use_games(spec.folder, spec.envs)
    memory = _memory() if here else None
    sizes: dict[str, int] = {}

    def check(config: Config) -> int:
        # A rate or a probability changes no array's size, and large grids are mostly made of those.
        values = (getattr(config, name) for name in spec.space)
        shape = repr([bool(value) if isinstance(value, float) else value for value in values])
        if shape not in sizes:
            sizes[shape] = _fitting_size(config, spec.seeds, memory)
        return config.updates if config.kind.learns else 0

    # The corners first: they find nearly every fault without a walk through a large grid.
    corners = probes(spec)
    longest = max(map(check, corners))
    if here:
        for config in {config.device: config for config in corners}.values():
            check_device(config)
    if spec.search.samples:
        lengths = [longest] * (spec.search.samples * len(spec.envs))
    else:
        lengths = list(map(check, walk_grid(spec)))
    return Estimate(spec, len(lengths), sum(lengths) * spec.seeds, max(sizes.values()))


def _fitting_size(config: Config, seeds: int, memory: int | None) -> int:
    describe(config)
    needed = trial_bytes(config, seeds)
    if memory and needed > memory:
        raise MemoryError(
            f"a trial of {config.model} on {config.env} needs about {_size(needed)} of memory, and this machine has "
            f"{_size(memory)}. Lower replay_size ({config.replay_size:,}), seeds ({seeds}) or the size of the network"
        )
    return needed


def _memory() -> int:
    """The machine's memory, or its container's share."""
    limits = [Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")]
    given = [path.read_text().strip() for path in limits if path.exists()]
    return min([psutil.virtual_memory().total, *(int(text) for text in given if text.isdigit())])


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"

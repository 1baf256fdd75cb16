"""What a spec will cost, and every refusal that needs no Ray."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from qsweep.rl.config import Config
from qsweep.rl.devices import check_device
from qsweep.rl.footprint import trial_bytes
from qsweep.rl.games.catalog import describe
from qsweep.rl.own_trainer import import_trainer
from qsweep.rl.summary import summary
from qsweep.sweeps.driver.history import rules_of, stored_trial
from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec import effects, space
from qsweep.sweeps.spec.nested import is_part, value_of
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import LeftOut, config_id, start_points, walk_grid
from qsweep.sweeps.spec.user_code import use_code
from qsweep.sweeps.store.records import TrialRecord
from qsweep.sweeps.wording import counted, printable

_MOST_DESCRIBED = 6

Kind = tuple[str, str]
"""An environment, and a model or a trainer. Configurations of one kind train at about the same rate."""


@dataclass(frozen=True)
class Estimate:
    """Of the work that is left. For a sampled search, `updates`, `steps` and `trial_bytes` are upper bounds."""

    spec: Spec
    configurations: int  # that have runs left
    runs: int  # before any pruning or confirming
    done: int  # runs that the directory already has
    updates: int
    steps: Counter[Kind]
    confirm_steps: Counter[Kind]
    trial_bytes: int  # of the largest trial
    kinds: dict[Kind, Config]  # an example of each
    varied: set[Kind]  # those of which the example's description does not fit all
    notes: list[str]  # for the user, before anything trains

    def __str__(self) -> str:
        spec = self.spec
        bound = "at most " if spec.search.samples or spec.scheduler else ""
        seeds = f"1 to {len(spec.seeds)}" if spec.race else len(spec.seeds)
        runs = f"{'at most ' * bool(spec.race)}{self.runs:,} ({seeds} a configuration)"
        scheduler = " with ASHA" if spec.asha else " with a race" if spec.race else ""
        counts = [
            ("configurations", f"{self.configurations:,}"),
            ("runs", f"{self.runs:,} new, beside {self.done:,} that are done" if self.done else runs),
            *([("steps", f"{bound}{self.steps.total():,}")] if self.has_budget else []),
            *([] if any(spec.trainers) else [("updates", f"{bound}{self.updates:,}")]),
        ]
        if spec.is_open_ended:
            counts = [("configurations", f"as many as there is time for, with {seeds} seeds each")]
        rows = [
            ("sweep", spec.name),
            ("search", spec.search.method + scheduler),
            ("objective", spec.objective.measure),
            ("environments", ", ".join(spec.envs)),
            *([("variants", ", ".join(spec.variants))] if spec.variants else []),
            *(("trains", line) for line in self.descriptions()),
            *counts,
            *([] if all(spec.trainers) else [("memory", f"{_size(self.trial_bytes)} for the largest trial")]),
        ]
        if spec.confirm:
            each = "environment and variant" if spec.variants else "environment"
            each += ", and the untuned configuration" * spec.confirm.untuned
            rows.append(("confirm", f"the best {spec.confirm.top} of each {each}, on {spec.confirm.seeds} fresh seeds"))
        return "\n".join(f"{name + ':':<16}{printable(value)}" for name, value in rows)

    @property
    def has_budget(self) -> bool:
        """A trainer need not be given one."""
        return all(config.steps or not config.trainer for config in self.kinds.values())

    def descriptions(self) -> list[str]:
        """What will train on what."""
        shown = list(self.kinds.items())[:_MOST_DESCRIBED]
        lines = [_description(config) + "; the sweep varies this" * (kind in self.varied) for kind, config in shown]
        more = len(self.kinds) - len(lines)
        return lines + [f"{counted(more, 'more pair')} of a model and a game"] * bool(more)


def _description(config: Config) -> str:
    return summary(config) + (f", by {config.path}" if config.kind.learns else "")


def estimate(
    spec: Spec, stored: Sequence[TrialRecord] = (), held: Collection[str] = (), *, here: bool = True
) -> Estimate:
    """Check `spec`, and count the work that its `stored` trials leave. `held` names what their spec swept.

    `here`: trials run on this machine, so its memory and devices must do.
    """
    use_code(spec.code_folder, spec.modules)
    memory = _memory() if here else None
    sizes: dict[str, int] = {}
    swept, seeds = spec.swept, len(spec.seeds)

    def checked(config: Config) -> Config:
        # A rate or a probability changes no array's size, and large grids are mostly made of those.
        values = (value_of(config.settings, name) if is_part(name) else getattr(config, name) for name in swept)
        shape = repr([bool(value) if isinstance(value, float) else value for value in values])
        if shape not in sizes:
            sizes[shape] = _fitting_size(config, spec.first_seeds, memory)
        return config

    # The corners first: they find nearly every fault without a walk through a large grid.
    possible = space.corners(spec, left_out := LeftOut())
    corners = [checked(config) for _, config in possible]
    effects.check_swept(spec, possible, held)
    notes: list[str] = []
    starts = {config_id(config, swept): checked(config) for config in _start_configs(spec, notes)}
    if here:
        for config in {config.device: config for config in corners}.values():
            check_device(config)
    longest = {config.env: config for config in sorted(corners, key=_length)}
    trials = [stored_trial(spec, record) for record in stored]
    left = [(trial.config, count) for trial in trials if (count := len(trial.unfinished("search")))]
    if spec.search.method == "grid":
        ids, left_out = {trial.id for trial in trials}, []
        left += [(config, seeds) for start, config in starts.items() if start not in ids]
        ids |= starts.keys()
        new = (config for _, config in walk_grid(spec, left_out) if not ids or config_id(config, swept) not in ids)
        left += [(checked(config), seeds) for config in new]
    else:
        drawn = Counter((trial.env, trial.variant) for trial in trials)
        for env, config in longest.items():
            for variant in spec.variants_of(env):
                left += [(config, seeds)] * (spec.most_samples - drawn[env, variant] if spec.search.samples else 1)

    notes += effects.left_out_remark(spec, left_out, len(possible))
    kinds = {_kind(config): config for config in reversed(corners)}
    return Estimate(
        spec,
        configurations=len(left),
        runs=sum(count for _, count in left),
        done=sum(len(trial.search) - len(trial.unfinished("search")) for trial in trials),
        updates=sum(config.total_updates * count for config, count in left if config.kind.learns),
        steps=_steps(left),
        confirm_steps=_steps(_confirmation(spec, trials, longest, searching=bool(left))),
        trial_bytes=max(sizes.values()),
        kinds=dict(sorted(kinds.items(), key=lambda item: spec.envs.index(item[0][0]))),
        varied={_kind(config) for config in corners if _description(config) != _description(kinds[_kind(config)])},
        notes=notes + effects.unused(spec, possible) + _remarks(corners),
    )


def _start_configs(spec: Spec, notes: list[str]) -> Iterator[Config]:
    for env in spec.envs:
        for variant in spec.variants_of(env):
            points = list(start_points(spec, env, variant))
            if 0 < spec.most_samples < len(points):
                notes.append(f"{env} has {len(points)} start points, and samples for only {spec.most_samples} of them.")
            for point in points:
                try:
                    yield spec.config(point)
                except ValueError as error:
                    notes.append(f"A start point is left out: {error}")


def _confirmation(
    spec: Spec, trials: list[Trial], longest: dict[str, Config], searching: bool
) -> Iterator[tuple[Config, int]]:
    """For each environment, a configuration and how many fresh seeds are left to train."""
    rules = rules_of(spec)
    for env, config in longest.items():
        if searching:
            yield config, rules.confirm_top * rules.confirm_seeds * len(spec.variants_of(env))
            continue
        for trial in ranking.candidates([trial for trial in trials if trial.env == env], rules.confirm_top):
            trial.expect(rules, "confirm")
            yield trial.config, len(trial.unfinished("confirm"))


def _remarks(corners: list[Config]) -> list[str]:
    """From trying out the games, and any network or loss of the user's. A trainer is only imported."""
    for name in dict.fromkeys(config.trainer for config in corners if config.trainer):
        import_trainer(name)
    corners = [config for config in corners if not config.trainer]
    remarks = [remark for config in corners for remark in describe(config).remarks]
    own = {(c.env, c.network, c.loss, *c.params): c for c in corners if c.kind.learns and (c.network or ":" in c.loss)}
    if own:
        from qsweep.rl.agents.check import check_agent  # it loads torch

        remarks += [remark for config in own.values() for remark in check_agent(config)]
    return list(dict.fromkeys(remarks))


def _kind(config: Config) -> Kind:
    return config.env, config.trainer or config.model


def _length(config: Config) -> int:
    return config.total_steps if config.kind.learns else 0


def _steps(runs: Iterable[tuple[Config, int]]) -> Counter[Kind]:
    steps = Counter[Kind]()
    for config, seeds in runs:
        steps[_kind(config)] += _length(config) * seeds
    return steps


def _fitting_size(config: Config, seeds: int, memory: int | None) -> int:
    if config.trainer:  # its size is a guess, which is no ground for a refusal
        return 0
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

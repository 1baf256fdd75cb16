"""The learner as an ordinary Tune trainable, for Tune's own schedulers, searchers and loggers."""

from __future__ import annotations  # Ray reads the signatures, and some of their types are imported late

import json
import math
import os
import warnings
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, cast

from ray import tune

from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.revision import REVISION
from qsweep.sweeps.spec import effects
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.user_code import use_code
from qsweep.sweeps.worker.training import limit_threads, starter

if TYPE_CHECKING:
    from qsweep.rl.learner import Learner

_METRICS = ("loss", "sample_q", "epsilon", "lr")
# These give no array its shape or its meaning, so a checkpoint loads under other values of them.
_CHANGEABLE = (
    "steps updates device params env_kwargs wrappers loss lr lr_anneal lr_decay lr_end rms_decay adam_eps weight_decay"
    " grad_clip max_grad_norm gamma n_step n_step_cut update_every updates_per_action learning_starts"
    " target_update tau priority priority_beta munchausen munchausen_alpha munchausen_temperature epsilon_start"
    " epsilon_end epsilon_decay epsilon_schedule epsilon_hold eval_every eval_episodes eval_max_actions eval_actions"
    " eval_epsilon huber_delta"
)
_NOT_SWITCHABLE = ("priority", "target_update")  # at 0 there is no sum tree, and no target network


class Trainable(tune.Trainable):
    """One seed of one configuration. Its config holds settings, as a spec's `base` does, and may hold a `seed`.

    An iteration trains up to the next test phase, whose mean return is the result's `score`.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        """Tune calls this in the user's own process, where a warning is seen."""
        with suppress(ValueError):  # the trial itself raises it, and the others go on
            _, spec, settings = _read(config)
            for sentence in effects.unused(spec, [({}, settings)]):
                warnings.warn(sentence, stacklevel=1)
        return tune.PlacementGroupFactory([{"CPU": 1, "GPU": 0.25 if config.get("device") == "cuda" else 0}])

    def setup(self, config: dict[str, Any]) -> None:
        self._seed, _, self._settings = _read(config)
        self._run: Learner | None = None
        self._metrics = dict.fromkeys(_METRICS, math.nan)
        self._updates = 0

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        run, every = self._started(), self._settings.eval_every
        before = run.updates
        (log,) = run.advance((run.position // every + 1) * every)
        self._updates += run.updates - before
        self._metrics |= {name: getattr(row, name) for row in log.metrics for name in _METRICS}
        self._metrics |= {f"user/{scalar.name}": scalar.value for scalar in log.scalars}
        diverged = run.diverged[0] is not None
        return self._metrics | {
            "score": log.evaluations[-1].mean if log.evaluations and not diverged else math.nan,
            "episode_return": fmean(episode.total for episode in log.episodes) if log.episodes else math.nan,
            "steps": run.actions,
            "updates": self._updates,
            "progress": min(1.0, run.position / self._settings.budget),
            "qsweep_revision": REVISION,
            "done": run.done,
        }

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        run, folder = self._started(), Path(checkpoint_dir)
        with (folder / "learner.state").open("wb") as file:
            run.save(file)
        if run.basis:
            (folder / "basis.npz").write_bytes(run.basis.to_bytes())
        if policy := run.policy(0):
            (folder / "policy.pt").write_bytes(policy)
        record = {"settings": self._settings.settings, "updates": self._updates, "metrics": self._metrics}
        (folder / "checkpoint.json").write_text(json.dumps(record))

    def load_checkpoint(self, checkpoint_dir: Any) -> None:
        """The run goes on under this trial's own settings, as population-based training needs."""
        folder, config = Path(checkpoint_dir), self._settings
        record = json.loads((folder / "checkpoint.json").read_text())
        _check_fit(Config.from_settings(record["settings"]), config)
        self.cleanup()
        run = self._started(Basis.from_bytes((folder / "basis.npz").read_bytes()) if config.kind.uses_pca else None)
        with (folder / "learner.state").open("rb") as file:
            run.load(file)
        # The schedules count updates, of which these settings may have made more or fewer by now.
        run.updates = config.counts_at(run.position)[0]
        self._updates, self._metrics = record["updates"], record["metrics"]

    def cleanup(self) -> None:
        if run := self._run:
            self._run = None
            run.close()

    def _started(self, basis: Basis | None = None) -> Learner:
        """Not in `setup`, since a checkpoint may bring the basis."""
        if self._run is None:
            reserved = getattr(self.trial_resources, "required_resources", {})  # none outside a Tuner
            limit_threads(threads := max(1, int(reserved.get("CPU", 1))))
            if self._settings.kind.uses_pca and basis is None:
                from qsweep.rl.sampling import fit_basis

                basis = fit_basis(self._settings)
            self._run = cast("Learner", starter(threads)(self._settings, [self._seed], basis))
        return self._run


def _read(config: dict[str, Any]) -> tuple[int, Spec, Config]:
    """The seed and the settings, checked as those of a spec are."""
    settings = json.loads(json.dumps(config, default=_plain))
    if type(seed := settings.pop("seed", 0)) is not int or seed < 0:
        raise ValueError(f"seed is {seed!r}, but must be a whole number from 0")
    spec = load_spec({"base": settings, "objective": "evaluation"})
    use_code(Path(os.environ.get("TUNE_ORIG_WORKING_DIR", ".")), spec.modules)  # Tune has moved to the trial's folder
    if (checked := spec.config({})).trainer or not checked.kind.learns:
        raise ValueError("qsweep.Trainable is the built-in learner, so it takes neither trainer nor model: Random")
    return seed, spec, checked


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):  # as numpy's numbers have
        raise ValueError(f"{value!r:.80} is no value of a setting. Name your own code in text, as module:attribute")
    return value.tolist()


def _check_fit(saved: Config, config: Config) -> None:
    fixed = [name for name in saved.settings if name not in _CHANGEABLE.split()]
    changed = [name for name in fixed if saved.settings[name] != config.settings[name]]
    changed += [name for name in _NOT_SWITCHABLE if bool(getattr(saved, name)) != bool(getattr(config, name))]
    changed += ["steps"] * (saved.unit != config.unit)
    for name in changed:
        raise ValueError(
            f"a checkpoint made with {name}={saved.settings[name]} cannot go on with {name}={config.settings[name]}. "
            f"Give {name} one value in all trials that share checkpoints"
        )

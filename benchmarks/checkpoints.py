"""What a checkpoint costs, with replay full: python -m benchmarks.checkpoints [FOLDER]"""

import statistics
import sys
import time
from tempfile import TemporaryDirectory

from benchmarks.machine import hardware, print_table
from qsweep.rl.config import Config
from qsweep.rl.lockstep import start
from qsweep.rl.revision import REVISION
from qsweep.rl.sampling import fit_basis
from qsweep.sweeps.runner import CHECKPOINT_SECONDS
from qsweep.sweeps.store.records import Provenance
from qsweep.sweeps.store.storage import Folder
from qsweep.sweeps.store.versions import versions
from qsweep.sweeps.worker.checkpoints import Checkpoints

SEEDS = 5
TRIALS = [("DDQN-PCA", "CartPole-v0"), ("DDQN-PCA", "Acrobot-v1"), ("DDQN-GS", "Acrobot-v1")]


def row(model: str, env: str, storage: Folder) -> list[str]:
    config = Config(recipe="paper", model=model, env=env, learning_starts=Config(recipe="paper").replay_size)
    run = start(config, range(SEEDS), fit_basis(config) if config.kind.uses_pca else None)
    run.advance(1)
    checkpoints, seconds = (
        Checkpoints(storage, folder := f"{model}-{env}", Provenance(revision=REVISION, code={}, versions=versions())),
        [],
    )
    for position in range(5):
        started = time.perf_counter()
        checkpoints.save(position, run.save, {}, 0)
        seconds.append(time.perf_counter() - started)
    median = statistics.median(seconds)
    size = max(storage.sizes(folder).values())
    return [f"{model} on {env}", f"{size / 1e6:.1f}", f"{median:.3f}", f"{median / CHECKPOINT_SECONDS:.2%}"]


if __name__ == "__main__":
    with TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else ".") as scratch:
        titles = [f"Trial of {SEEDS} seeds", "MB", "Seconds", f"Share of {CHECKPOINT_SECONDS:.0f} s"]
        print_table(titles, (row(model, env, Folder(scratch)) for model, env in TRIALS))
    print(hardware())

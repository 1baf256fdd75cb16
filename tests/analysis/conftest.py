import json
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from qsweep.cli import main
from qsweep.sweeps.search.state import phase_of
from qsweep.sweeps.store.directory import FORMAT
from qsweep.sweeps.store.logs import COLUMNS

PAPER_DATA = Path(__file__).parents[3] / "shared" / "paper-data"


class SweepWriter:
    """Writes a sweep directory as docs/directory.md describes it, with returns that a test chooses."""

    def __init__(self, path, updates=1000, **spec):
        self.path, self.updates, self.trials = path, updates, {}
        path.mkdir(parents=True)
        self.manifest = {"format": FORMAT, "name": path.name, "spec": spec, "versions": {"qsweep": "0.1.0"}}
        (path / "sweep.json").write_text(json.dumps(self.manifest))

    def run(self, settings, returns, seed=0, status="finished", updates=None, tests=(), error=None):
        """Episodes and test phases are spread evenly over the updates. `settings` may name a `variant`."""
        settings = {"env": "CartPole-v0", "model": "DQN-PCA", "updates": self.updates} | settings
        order = self.trials.setdefault(json.dumps(settings), len(self.trials))
        folder = self.path / "trials" / f"t{order}" / f"seed-{seed}"
        folder.mkdir(parents=True)
        trial = {"variant": settings.pop("variant", None), "settings": settings, "order": order, "basis": None}
        (folder.parent / "trial.json").write_text(json.dumps(trial))
        updates = self.updates if updates is None else updates
        record = {"status": status, "phase": phase_of(seed), "updates": updates, "score": None, "cpu_seconds": 2.0}
        (folder / "run.json").write_text(json.dumps(record | {"error": error}))
        for file, values in (("episodes.csv", returns), ("evaluations.csv", tests)):
            if len(values):
                ends = [updates * i // len(values) for i in range(1, len(values) + 1)]
                lines = [f"{end},{value},10,{4 * end}" for end, value in zip(ends, values, strict=True)]
                (folder / file).write_text("\n".join([",".join(COLUMNS[file]), *lines, ""]))
        return folder

    def seeds(self, settings, scores, first=0, **record):
        """One run for each score, with every episode at that score."""
        return [self.run(settings, [score] * 4, seed, **record) for seed, score in enumerate(scores, first)]


@pytest.fixture
def sweep(tmp_path):
    return lambda name="sweep", **spec: SweepWriter(tmp_path / name, **spec)


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*arguments, columns=10_000):
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.delenv("QSWEEP_TRACEBACK", raising=False)
        monkeypatch.setattr(sys, "argv", ["qsweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    if not PAPER_DATA.is_dir():
        pytest.skip("needs Ge and Ouyang's logs")
    folder = tmp_path_factory.mktemp("paper")
    with tarfile.open(PAPER_DATA / "runs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return SimpleNamespace(data=folder / "data", expected=PAPER_DATA)

"""Users' own code and programs, across test hosts."""

import json
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.drill

EXAMPLES = Path(__file__).parents[2] / "examples"

TRAINER = """
import time
from pathlib import Path

from slope import SLOPE

def train(params, seed, report):
    for step in range(1, params["steps"] + 1):
        report(step=step, score=SLOPE * params["x"] + seed)
        while step == 5 and seed == 1 and Path(params["brake"]).exists():
            time.sleep(0.1)
"""

CALLER = """
import sys, qsweep
try:
    qsweep.run(sys.argv[1], "updates=500", out=sys.argv[2], address=sys.argv[3])
except ConnectionError as error:
    print("still here:", error)
"""


def test_c51_is_swept_against_the_baseline_from_a_laptop(lab):
    lab.head()
    lab.worker("one")
    lab.worker("two")
    laptop = lab.host("laptop")
    laptop.run("cp", EXAMPLES / "c51.py", EXAMPLES / "c51.yaml", ".")  # a home that no other host can see
    out = lab.shared / "c51"
    laptop.qsweep("cluster", "submit", "c51.yaml", "--seeds", 2, "--out", out, "--address", lab.address, "--follow")
    assert {run["host"] for run in laptop.runs(out).values()} == {"one", "two"}
    rows = json.loads(laptop.qsweep("table", out, "--format", "json").stdout)
    print(rows)
    assert {row["network"] for row in rows} == {None, "c51:Net"}
    assert all(row["status"] == "finished" and row["mean"] > 200 for row in rows)  # random play scores 22


def test_a_trainer_travels_and_its_seeds_end_with_their_worker(lab, folder, eventually):
    lab.head()
    worker, laptop = lab.worker("one"), lab.host("laptop")
    (brake := folder / "brake").touch()
    base = {"trainer": "mine:train", "steps": 9, "params.brake": str(brake)}
    spec = {"base": base, "space": {"params.x": [1, 2]}, "seeds": 2, "scheduler": {"grace": 3}}
    for name, text in {"mine.py": TRAINER, "slope.py": "SLOPE = 10", "mine.yaml": json.dumps(spec)}.items():
        laptop.run("sh", "-c", 'printf %s "$1" >"$2"', "sh", text, name)
    out = lab.shared / "mine"
    driver = laptop.spawn(
        sys.executable, "-P", "-m", "qsweep", "run", "mine.yaml", "--out", out, "--address", lab.address
    )

    def named(word):
        return [process for process in worker.processes() if word in " ".join(process.cmdline())]

    eventually(lambda: out.exists() and "finished" in {run["status"] for run in laptop.runs(out).values()}, pause=2)
    (kept,) = out.glob("trials/*/seed-0/evaluations.csv")
    written, seeds = kept.stat().st_mtime_ns, named("seed_program")
    assert len(seeds) == 3, "the template, a guard and the seed that waits at the brake"
    for actor in named("ray::SweepTrainable"):
        actor.kill()
    eventually(lambda: not set(seeds) & set(worker.processes()), seconds=30)
    brake.unlink()
    table, errors = driver.communicate(timeout=300)
    assert driver.returncode == 0, errors
    assert "20.50" in table and kept.stat().st_mtime_ns == written


def test_a_program_outlives_the_cluster_of_its_sweep(lab, walk, eventually):
    head, laptop = lab.head("head", "--no-jobs"), lab.host("laptop")
    lab.worker("one")
    walk.brake.touch()
    caller = laptop.spawn(sys.executable, "-c", CALLER, walk.spec, out := lab.shared / "sweep", lab.address)
    eventually(lambda: head.training(out), pause=2)
    head.cut_off()
    said, errors = caller.communicate(timeout=120)
    assert caller.returncode == 0 and "still here" in said and "lost its cluster" in said, errors
    eventually(lambda: not laptop.processes(), seconds=30)

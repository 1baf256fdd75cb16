import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "analysis": {"sweeps", "cluster", "rl", "pca"},
    "sweeps": {"cluster", "rl", "pca"},
    "cluster": set(),
    "rl": {"pca"},
    "pca": set(),
}
HEAVY = {"torch", "numba", "ray"}


def imports(package):
    """Each name that the package imports, at any depth of any file."""
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    return [found for path in paths for found in imports_of(path)]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((path.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_down(package):
    allowed = {f"qsweep.{name}" for name in {package, "jit"} | MAY_IMPORT[package]}
    ours = [(file, name) for file, name in imports(package) if name.split(".")[0] in {"qsweep", *MAY_IMPORT}]
    assert [(file, name) for file, name in ours if ".".join(name.split(".")[:2]) not in allowed] == []


@pytest.mark.parametrize("package", ["rl", "pca"])
def test_learning_knows_nothing_of_ray(package):
    assert [(file, name) for file, name in imports(package) if name.split(".")[0] == "ray"] == []


@pytest.mark.parametrize("depth", [1, 2])
def test_sweeps_has_no_import_circle_among_its_folders_or_its_modules(depth):
    needs = {}
    for path in (ROOT / "sweeps").rglob("[!_]*.py"):
        own = path.relative_to(ROOT / "sweeps").with_suffix("").parts[:depth]
        used = [tuple(name.split(".")[2:]) for _, name in imports_of(path) if name.startswith("qsweep.sweeps.")]
        folders = [parts[: depth if (ROOT / "sweeps" / parts[0]).is_dir() else 1] for parts in used]
        needs.setdefault(own, set()).update(set(folders) - {own})
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(needs)


def loaded_by(code):
    report = "import atexit, sys; atexit.register(lambda: print('\\n', *{name.split('.')[0] for name in sys.modules}))"
    output = subprocess.check_output([sys.executable, "-P", "-c", f"{report}\n{code}"], text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "qsweep" in loaded
    return loaded


def command(*arguments):
    return f"sys.argv = {['qsweep', *arguments]}; from qsweep.cli import main; main()"


def test_help_loads_nothing_slow():
    assert not loaded_by(command("--help")) & (HEAVY | {"numpy", "pandas", "pydantic"})


def test_a_dry_run_loads_nothing_slow():
    assert not loaded_by(command("run", "paper-models", "--dry-run")) & (HEAVY | {"pandas", "gymnasium"})


def test_analysis_loads_no_learner_and_no_ray():
    modules = [path.relative_to(ROOT).with_suffix("").parts for path in (ROOT / "analysis").rglob("[!_]*.py")]
    assert not loaded_by("\n".join(f"import qsweep.{'.'.join(parts)}" for parts in modules)) & HEAVY

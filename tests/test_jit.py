"""Compiled code is never stale or mixed. Each test has a small package of its own around our jit.py."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INNER = "from qsweep.jit import njit\n@njit(inline='always')\ndef bump(x):\n    return x + {}\n"
OUTER = """
from qsweep.jit import njit
from qsweep.pca.inner import bump

@njit(cache=True)
def twice(x):
    return 2 * bump(x)
"""
CALL = "from qsweep.rl.outer import twice; print(twice({}), len(twice.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    for name, text in {"__init__.py": "", "pca/inner.py": INNER.format(1), "rl/outer.py": OUTER}.items():
        (path := tmp_path / "site/qsweep" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    shutil.copy(ROOT / "qsweep/jit.py", tmp_path / "site/qsweep")
    return tmp_path / "site/qsweep"


@pytest.fixture
def start(package, tmp_path):
    def process(argument="1", **variables):
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
        env = kept | {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(package.parent), "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-P", "-B", "-c", CALL.format(argument)]
        return subprocess.Popen(command, env=env | variables, stdout=subprocess.PIPE, text=True)

    return process


def said(process):
    """The result, and 1 if the code came from the cache."""
    return process.communicate()[0].strip()


def test_an_upgrade_of_an_inlined_file_compiles_again_and_so_does_damage(package, start, tmp_path):
    assert [said(start()), said(start())] == ["4 0", "4 1"]
    (package / "pca/inner.py").write_text(INNER.format(2))
    assert said(start()) == "6 0"
    for path in tmp_path.rglob("twice-*"):
        path.write_bytes(path.read_bytes()[:-100])
    assert said(start()) == "6 0"


def test_workers_that_compile_at_the_same_moment_each_find_their_own_code(start):
    arguments = ["1", "0.25", "1j"]
    for hits in (0, 1):
        assert list(map(said, list(map(start, arguments)))) == [f"{result} {hits}" for result in (4, 2.5, 2 + 2j)]


def test_processors_do_not_share_code(start):
    assert [said(start()), said(start(NUMBA_CPU_NAME="generic")), said(start())] == ["4 0", "4 0", "4 1"]


def test_with_no_home_nothing_is_written_in_the_install_nor_read_where_others_can_write(package, start, tmp_path):
    before = sorted(package.rglob("*"))
    assert [said(start(HOME=os.devnull)), said(start(HOME=os.devnull))] == ["4 0", "4 1"]
    next(tmp_path.glob("qsweep-kernels-*")).chmod(0o777)
    assert said(start(HOME=os.devnull)) == "4 0"
    assert sorted(package.rglob("*")) == before


def test_nothing_is_compiled_but_through_our_njit():
    own = re.compile(r"^\s*(import numba\b|from numba\S* import .*\b(n?jit|cfunc|(gu)?vectorize)\b)", re.MULTILINE)
    sources = [path for folder in ("rl", "pca") for path in (ROOT / folder).rglob("*.py")]
    assert sources and own.search((ROOT / "qsweep/jit.py").read_text())
    assert [path for path in sources if own.search(path.read_text())] == []

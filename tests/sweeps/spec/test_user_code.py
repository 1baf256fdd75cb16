import subprocess
import sys

import pytest

from qsweep.sweeps.spec.user_code import files_to_send, modules_named, use_code


@pytest.fixture
def folder(tmp_path):
    files = {
        "maze.py": "import json\nimport walls\nfrom art.tiles import TILE\nSIZE = walls.SIZE + TILE",
        "walls.py": "SIZE, ENTRY_POINT = 4, 'rules:Maze'",
        "rules.py": "",
        "art/__init__.py": "",
        "art/tiles.py": "from pathlib import Path\nTILE = int(Path(__file__).with_name('tile.txt').read_text())",
        "art/tile.txt": "3",
        "art/.secret": "",
        "unrelated.py": "",
        "runs/sweep/planted.py": "",
    }
    for name, content in files.items():
        (tmp_path / "own" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "own" / name).write_text(content)
    return tmp_path / "own"


def test_a_game_travels_with_what_it_imports_and_nothing_else(folder, tmp_path):
    files = files_to_send(folder, modules_named(["maze:Maze-v0", "CartPole-v0", "ale_py:ALE/Pong-v5"]))
    assert set(files) == {"maze.py", "walls.py", "rules.py", "art/__init__.py", "art/tiles.py", "art/tile.txt"}
    worker = (
        "from pathlib import Path; from qsweep.sweeps.worker.user_setup import Snapshot, UserSetup\n"
        f"UserSetup(Path('elsewhere'), ['maze'], Snapshot({{}}, {{}}), None, {files!r}).apply({str(tmp_path)!r})\n"
        "import maze; print(maze.SIZE)"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", worker], text=True) == "7\n"


@pytest.mark.parametrize(("start", "env"), [(".", "runs.sweep.planted:X-v0"), ("runs/sweep", "planted:X-v0")])
def test_no_game_is_imported_from_a_sweep_directory(folder, start, env):
    with pytest.raises(ValueError, match="overlaps the sweep directory"):
        use_code(folder / start, modules_named(env), sweep=folder / "runs/sweep")

"""The specs that ship with qsweep. Each is a file in `presets/` whose first line says what it is."""

from pathlib import Path

from qsweep.rl.spelling import fold, suggestion

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.yaml"))}


def find_spec(source: str) -> tuple[Path, bool]:
    """The file that `source` names, and whether it is a preset. A folder of the same name does not hide a preset."""
    path = Path(source).expanduser()
    if path.exists() and not path.is_dir():
        return path, False
    if fold(source) in PRESETS:
        return PRESETS[fold(source)], True
    if path.is_dir():
        raise ValueError(f"{source} is a folder, not a spec. To go on with a sweep, use: qsweep resume {source}")
    hint = suggestion(source, [*PRESETS, *map(str, path.parent.glob("*.y*ml"))])
    raise ValueError(f"no file or preset is named {source!r}.{hint or ' See: qsweep presets'}")


def summary(name: str) -> str:
    return PRESETS[name].read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")

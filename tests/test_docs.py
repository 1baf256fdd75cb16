"""The reference pages say what the code does. `python tests/test_docs.py` prints the table of settings."""

import re
from pathlib import Path

from qsweep.rl.config import Config
from qsweep.sweeps.driver.estimate import plan
from qsweep.sweeps.spec.preset_files import PRESETS
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import probes
from qsweep.sweeps.spec.yaml_text import parse_yaml

DOCS = Path(__file__).parent.parent / "docs"


def rows(page):
    return [line for line in (DOCS / page).read_text(encoding="utf-8").splitlines() if line.startswith("| `")]


def setting_rows():
    def written(value):
        if isinstance(value, tuple):
            return "-".join(map(str, value)) or "none"
        return str(value).lower() if value is None or isinstance(value, bool) else str(value).removesuffix(".0")

    return [f"| `{name}` | `{written(f.default)}` | {f.description} |" for name, f in Config.model_fields.items()]


def test_every_setting_is_listed_with_its_default_and_meaning():
    assert rows("settings.md") == setting_rows()


def test_every_preset_is_listed_with_its_size():
    listed = {cells[1].strip(" `"): cells[2].strip() for cells in (row.split("|") for row in rows("spec.md"))}
    assert {name: listed.get(name) for name in PRESETS} == {
        name: str(plan(load_spec(name), here=False).configurations) for name in PRESETS
    }


def test_the_example_specs_are_valid():
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / "spec.md").read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        assert probes(load_spec(parse_yaml(example)))


if __name__ == "__main__":
    print(*setting_rows(), sep="\n")

"""The reference pages say what the code does. `python tests/test_docs.py` prints the table of settings."""

import re
from pathlib import Path

import pytest

from qsweep.rl.config import Config
from qsweep.sweeps.driver.estimate import estimate
from qsweep.sweeps.spec.other_names import COUNTERPARTS
from qsweep.sweeps.spec.preset_files import PRESETS
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.space import probes
from qsweep.sweeps.spec.yaml_text import parse_yaml

DOCS = Path(__file__).parent.parent / "docs"


def rows(page):
    return [line for line in (DOCS / page).read_text(encoding="utf-8").splitlines() if line.startswith("| `")]


def written(value):
    if isinstance(value, list | tuple):
        return "-".join(map(str, value)) or "none"
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 1000 else f"{value:g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def setting_rows():
    """The default under modern is that of the first of these configurations to which the setting applies."""
    cases = [{}, {"model": "DQN-GS"}, {"model": "DQN-PCA"}, {"env": "ALE/Pong-v5"}, {"lr_anneal": "exponential"}]
    cases = [Config(recipe="modern", **case) for case in [*cases, {"env": "FrozenLake-v1"}]]
    for name, field in Config.model_fields.items():
        modern = next((case.settings[name] for case in cases if name not in case.inapplicable), field.default)
        yield f"| `{name}` | `{written(modern)}` | `{written(field.default)}` | {field.description} |"


def test_every_setting_is_listed_with_its_defaults_and_meaning():
    listed = [row for row in rows("settings.md") if row.count("|") == 5 and row.split("|")[2].startswith(" `")]
    assert sorted(listed) == sorted(setting_rows())


def test_every_preset_is_listed_with_its_size():
    listed = {cells[1].strip(" `"): cells[2].strip() for cells in (row.split("|") for row in rows("spec.md"))}
    assert {name: listed.get(name) for name in PRESETS} == {
        name: str(estimate(load_spec(name), here=False).configurations) for name in PRESETS
    }


def test_the_names_of_other_libraries_are_listed_and_lead_to_ours():
    listed = rows("other-libraries.md")
    for names, setting, difference in COUNTERPARTS:
        assert setting in Config.model_fields.keys() | Spec.model_fields.keys()
        assert Config.model_fields.keys().isdisjoint(names)
        assert f"| `{'`, `'.join(names)}` | `{setting}` | {difference} |".replace("  ", " ") in listed


@pytest.mark.parametrize("page", ["spec.md", "other-libraries.md"])
def test_the_example_specs_are_valid(page):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        assert probes(load_spec(parse_yaml(example)))


if __name__ == "__main__":
    print(*setting_rows(), sep="\n")

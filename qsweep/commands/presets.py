"""`qsweep presets`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def presets(name: Annotated[str | None, typer.Argument(help="The preset to print.")] = None) -> None:
    """List the specs that ship with qsweep, or print one to start your own from."""
    from qsweep.rl.spelling import fold, suggestion
    from qsweep.sweeps.spec.preset_files import PRESETS, summary

    if name is None:
        width = max(map(len, PRESETS))
        print("\n".join(f"{preset:<{width}}  {summary(preset)}" for preset in PRESETS))
    elif fold(name) in PRESETS:
        print(PRESETS[fold(name)].read_text(encoding="utf-8"), end="")
    else:
        raise ValueError(f"no preset is named {name!r}.{suggestion(name, PRESETS) or ' See: qsweep presets'}")

"""`qsweep pca`: fit a basis, and draw it."""

import re
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

_FORMATS = (".png", ".pdf", ".svg")
_SHARES = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999)


@app.command()
def pca(
    env: Annotated[str, typer.Argument(metavar="ENV", help="A game, such as CartPole or ALE/Pong-v5.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as pca_components=32.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The figure: .png, .pdf or .svg. [default: pca-ENV.png]")
    ] = None,
) -> None:
    """Fit a game's PCA basis, print its spectrum, and draw what the models see."""
    from qsweep.analysis.output import check_output, write_output
    from qsweep.rl.games.catalog import describe
    from qsweep.sweeps.spec.schema import load_spec
    from qsweep.sweeps.spec.user_code import use_code

    spec = load_spec({"name": "pca", "base": {"env": env, "model": "DDQN-PCA"}}, overrides or [])
    if spec.space:
        raise ValueError(f"pca fits one basis: give {next(iter(spec.space))} one value")
    use_code(spec.code_folder, spec.modules)
    config = spec.config({})
    if not config.kind.uses_pca:
        raise ValueError(f"model {config.model} has no PCA basis. Use a PCA model, with an observation of images")
    out = out or Path(f"pca-{re.sub(r'[^A-Za-z0-9.-]+', '-', config.env)}.png")
    if out.suffix.lower() not in _FORMATS or out.is_dir():
        raise ValueError(f"--out {out} must be a file that ends in {', '.join(_FORMATS)}")
    check_output(out)
    describe(config)
    out.expanduser().parent.mkdir(parents=True, exist_ok=True)

    from qsweep.analysis.report.gallery import saved
    from qsweep.analysis.report.pca_figure import pca_figure
    from qsweep.rl.sampling import fit_basis

    basis = fit_basis(config)
    running = basis.spectrum.cumsum() / basis.total_variance
    print(f"{config.env}: {config.pca_states:,} states of {basis.mean.size:,} pixels\n\nvariance  components")
    for share in _SHARES:
        print(f"{share:8.1%}  {min(int(running.searchsorted(share)) + 1, len(running)):10,}")
    print(f"\n{len(basis.components):,} components keep {basis.kept:.1%}, and {basis.held_out:.1%} in other episodes.")
    convolutions = 3 if config.channels == "auto" else len(config.channels)
    write_output(out, saved(pca_figure(basis, config.env, convolutions), out.suffix.lower()[1:]))
    print(f"Figure: {out}")

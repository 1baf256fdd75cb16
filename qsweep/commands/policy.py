"""Commands that use a saved policy: eval, play and export."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.commands.results import Format, Where, format_name, parse_where, print_table

if TYPE_CHECKING:
    from qsweep.policies import Saved

app = typer.Typer()

Source = Annotated[
    str, typer.Argument(metavar="DIR", help="A sweep directory, for its best policy; or one run's folder or policy.pt.")
]
Env = Annotated[str | None, typer.Option(metavar="ID", help="One environment of the sweep; by default each.")]
Epsilon = Annotated[
    float | None, typer.Option(min=0, max=1, help="The chance of a random action; by default the run's eval_epsilon.")
]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the episodes. All are new to the policy.")]
Code = Annotated[
    Path, typer.Option("--code", "--games", metavar="FOLDER", help="Where your game, wrappers or network lie.")
]
Network = Annotated[
    str | None, typer.Option(metavar="MODULE:NAME", help="Import this network of yours, and choose among its runs.")
]


@app.command("eval")
def evaluate(
    source: Source,
    env: Env = None,
    where: Where = None,
    episodes: Annotated[int, typer.Option(min=1, max=10**6)] = 30,
    epsilon: Epsilon = None,
    seed: Seed = 0,
    gymnasium: Annotated[
        bool, typer.Option("--gymnasium", help="Score a compiled game on gymnasium's own physics and renderer too.")
    ] = False,
    network: Network = None,
    code: Code = Path(),
    form: Format = "text",
) -> None:
    """Score a saved policy, by default the best of each environment."""
    from qsweep.policies import score_table

    form = format_name(form)
    policies = _policies(source, env, where, network, code)
    for saved in policies:
        saved.find_game(code)
    print_table(score_table(policies, episodes, epsilon, seed, gymnasium), form)


@app.command()
def play(
    source: Source,
    env: Env = None,
    where: Where = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The GIF to write; by default ENV.gif.")] = None,
    frames: Annotated[int, typer.Option(min=1, max=5000, help="Cut the episode after this many actions.")] = 500,
    epsilon: Epsilon = None,
    seed: Seed = 0,
    gymnasium: Annotated[bool, typer.Option("--gymnasium", help="Play in gymnasium's own environment.")] = False,
    network: Network = None,
    code: Code = Path(),
) -> None:
    """Write a GIF of one episode of a saved policy, by default the best of each environment."""
    from qsweep.policies import write_gif

    for saved, file in _outputs(_policies(source, env, where, network, code), out, ".gif"):
        saved.find_game(code)
        write_gif(saved.policy, file, frames, epsilon, seed, gymnasium)
        print(file)


@app.command()
def export(
    source: Source,
    env: Env = None,
    where: Where = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The model to write; by default ENV.onnx.")] = None,
    network: Network = None,
    code: Code = Path(),
) -> None:
    """Write a saved policy in ONNX, with its scaling and PCA inside; by default the best of each environment."""
    from qsweep.policies import write_onnx

    for saved, file in _outputs(_policies(source, env, where, network, code), out, ".onnx"):
        print(f"{file}: {write_onnx(saved.policy, file)}")


def _policies(source: str, env: str | None, where: list[str] | None, network: str | None, code: Path) -> list[Saved]:
    from qsweep.policies import saved_policies

    named = {name: value for name, value in (("env", env), ("network", network)) if value}
    policies = saved_policies(source, parse_where(where) | named, code)

    import torch

    torch.set_num_threads(1)  # one observation at a time: more threads would only wait for each other
    return policies


def _outputs(policies: list[Saved], out: Path | None, suffix: str) -> list[tuple[Saved, Path]]:
    """Each policy with its file. Raises before anything is written if one of them may not be replaced."""
    from qsweep.analysis.output import check_output

    if out and out.suffix.lower() != suffix:
        raise ValueError(f"--out must end in {suffix}, and {out} does not")
    if out and len(policies) > 1:
        raise ValueError(f"--out is one file. Choose an --env: {', '.join(p.policy.config.env for p in policies)}")
    files = [out or Path(re.sub(r"[^\w-]+", "-", saved.policy.config.env) + suffix) for saved in policies]
    for file in files:
        check_output(file)
    return list(zip(policies, files, strict=True))

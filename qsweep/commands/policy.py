"""Commands that use a saved policy: eval and play."""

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
Games = Annotated[Path, typer.Option(metavar="FOLDER", help="Where the module of a module:id game lies.")]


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
    games: Games = Path(),
    form: Format = "text",
) -> None:
    """Score a saved policy, by default the best of each environment."""
    from qsweep.policies import score_table

    form = format_name(form)
    print_table(score_table(_policies(source, env, where, games), episodes, epsilon, seed, gymnasium), form)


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
    games: Games = Path(),
) -> None:
    """Write a GIF of one episode of a saved policy, by default the best of each environment."""
    from qsweep.policies import write_gif

    if out and out.suffix.lower() != ".gif":
        raise ValueError(f"--out must end in .gif, and {out} does not")
    policies = _policies(source, env, where, games)
    if out and len(policies) > 1:
        raise ValueError(f"--out is one file. Choose an --env: {', '.join(p.policy.config.env for p in policies)}")
    for saved in policies:
        file = out or Path(re.sub(r"[^\w-]+", "-", saved.policy.config.env) + ".gif")
        write_gif(saved.policy, file, frames, epsilon, seed, gymnasium)
        print(file)


def _policies(source: str, env: str | None, where: list[str] | None, games: Path) -> list["Saved"]:
    from qsweep.policies import saved_policies

    policies = saved_policies(source, parse_where(where) | ({"env": env} if env else {}))

    import torch

    torch.set_num_threads(1)  # one observation at a time: more threads would only wait for each other
    for saved in policies:
        saved.find_game(games)
    return policies

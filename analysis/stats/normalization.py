"""The scores that count as 0 and as 1 on each game, so that games can be taken together."""

import csv
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qsweep.analysis.runs import Run
from qsweep.analysis.stats.learning import untrained_returns
from qsweep.analysis.values import listed

Normalize = str | os.PathLike[str] | Mapping[str, Sequence[float]] | None
"""A CSV file, each game's two scores, `none` for scores as they are, or None for random play and the best run."""

_ZERO = ("random", "min", "low", "zero")
_ONE = ("human", "max", "high", "one", "best", "reference", "expert", "target")
_GAME = ("game", "env", "environment", "task", "name", "id")
_MOST_BYTES = 1 << 20


class Anchors(NamedTuple):
    zero: float
    one: float
    is_random: bool = True
    """Whether `zero` is the score of random play."""

    def normalized(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.zero) / (self.one - self.zero or 1)


def from_runs(runs: Sequence[Run], players: Sequence[Run]) -> Anchors:
    """Random play and the best of `runs`. Where none rose clearly above random play, 0 is the lowest of them.

    Dividing by a gain that is only noise would let that one game decide a mean.
    """
    scores = [run.summary.mean for run in runs if run.summary] or [0.0]
    returns, _ = untrained_returns([*players, *(run for run in runs if run.sweep.quantity == "return")])
    if len(returns) > 1 and max(scores) > returns.mean() + 2 * returns.std(ddof=1) / len(returns) ** 0.5:
        return Anchors(float(returns.mean()), max(scores))
    return Anchors(min(scores), max(scores), is_random=False)


def from_table(table: Normalize, games: Mapping[str, str]) -> dict[str, Anchors]:
    """For each of `games`, which maps a game's name to its environment."""
    assert table is not None
    source = "the table" if isinstance(table, Mapping) else str(table)
    rows = table.items() if isinstance(table, Mapping) else _read_table(Path(table))
    anchors = [(str(name), _anchors(pair, f"{source}, {name}")) for name, pair in rows]
    found = {}
    for game, env in games.items():
        exact = [{own for name, own in anchors if name.lower() == wanted.lower()} for wanted in (game, env)]
        similar = {own for name, own in anchors if _bare(name) == _bare(env) and not re.search(r"-v\d+$", name.lower())}
        if len(candidates := exact[0] or exact[1] or similar) > 1:
            raise ValueError(f"{source} has {len(candidates)} different rows for {game}")
        if candidates:
            found[game] = candidates.pop()
    if missing := [game for game in games if game not in found]:
        raise ValueError(f"{source} has no row for {listed(missing)}. Add one, or choose games with --where env=A,B")
    return found


def _bare(name: str) -> str:
    """`ALE/MsPacman-v5`, `MsPacmanNoFrameskip-v4` and `ms_pacman` are one game. MinAtar's Breakout is not Atari's."""
    return re.sub(r"^(\w+:)?(ale/)?|(noframeskip|deterministic)?-v\d+$|[\W_]", "", name.lower())


def _anchors(pair: Sequence[float], where: str) -> Anchors:
    try:
        zero, one = map(float, pair)
    except TypeError, ValueError:
        raise ValueError(f"{where}: give two numbers, the scores that count as 0 and as 1") from None
    if not (math.isfinite(zero) and math.isfinite(one) and zero < one):
        raise ValueError(f"{where}: the score that counts as 0, {zero:g}, must be below that for 1, {one:g}")
    return Anchors(zero, one)


def _read_table(path: Path) -> list[tuple[str, list[float]]]:
    try:
        with path.expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8") from None
    except OSError as error:
        raise OSError(f"cannot read {path}, the table for --normalize: {error.strerror}") from None
    if len(text) > _MOST_BYTES:
        raise ValueError(f"{path} is over 1 MB, which is too large for a table of games")
    for delimiter in ",;\t|":
        try:
            rows = [
                [cell.strip() for cell in row]
                for row in csv.reader(text.split("\n"), delimiter=delimiter, skipinitialspace=True)
            ]
        except csv.Error as error:
            raise ValueError(f"{path} is not a CSV file: {error}") from None
        for start, header in enumerate(rows, 1):
            if columns := _columns(header):
                body = [(f"{path}, line {line}", row) for line, row in enumerate(rows[start:], start + 1)]
                return list(_entries(body, len(header), columns, delimiter))
    raise ValueError(
        f"{path} needs a header such as game,random,human. The score that counts as 0 may be called "
        f"{', '.join(_ZERO)}, and that for 1 {', '.join(_ONE)}"
    )


def _entries(
    rows: list[tuple[str, list[str]]], width: int, columns: tuple[int, int, int], delimiter: str
) -> Iterator[tuple[str, list[float]]]:
    """Comments, rules and rows without scores are passed over."""
    game, *scores = columns
    for where, row in rows:
        row += [""] * width
        if any(row[column].strip("-:") for column in scores) and not row[0].startswith("#"):
            if any(row[width:]):
                raise ValueError(f"{where} has more cells than the header. Is there a comma inside a number?")
            yield row[game], [_number(row[column], delimiter, where) for column in scores]


def _columns(header: list[str]) -> tuple[int, int, int] | None:
    """Those of the game and of the scores for 0 and 1, if this row is the header."""

    def column(names: Sequence[str], taken: Sequence[int | None]) -> int | None:
        words = {place: re.findall("[a-z]+", cell.lower()) for place, cell in enumerate(header) if place not in taken}
        return next((place for name in names for place, own in words.items() if name in own), None)

    zero = column(_ZERO, [])
    one = column(_ONE, [zero])
    if zero is None or one is None or len(header) < 3:
        return None
    game = column(_GAME, [zero, one])
    return min({0, 1, 2} - {zero, one}) if game is None else game, zero, one


def _number(cell: str, delimiter: str, where: str) -> float:
    text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text) or (
        delimiter == ";" and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text)
    ):
        raise ValueError(f"{where}: {cell} may be in thousands or have three decimals. Add a 0, or drop the separator")
    if re.fullmatch(r"[-+]?\d{1,3}(,\d{3})+\.\d+|[-+]?\d{1,3}(,\d{3}){2,}", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+", text):
        text = text.replace(".", "").replace(",", ".")
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{where}: {cell!r} is not a number") from None

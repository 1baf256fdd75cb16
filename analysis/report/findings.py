"""The answers that lead a report, as sentences."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from qsweep.analysis.ranking import Entry
from qsweep.analysis.stats.glm import Model
from qsweep.analysis.stats.importance import Importance
from qsweep.analysis.stats.inference import LEVEL
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import score_text
from qsweep.analysis.values import is_number, listed, show
from qsweep.rl.config import Config
from qsweep.sweeps.search.ranking import can_win, confirmation_remark
from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.wording import counted

EDGE = 0.1
"""The share of a sampled range, at either end, that counts as its edge."""


def certainty(ranking: list[Entry]) -> str:
    best = ranking[0]
    if best.tier:
        return f"Not at all: no configuration has finished on all its seeds. This one is {best.status}."
    remark = confirmation_remark(ranking)
    if not can_win(best):
        return f"Not at all: there is no winner. {remark}"
    rivals = [entry for entry in ranking[1:] if entry.tier == Tier.FINISHED]
    fresh = [entry for entry in rivals if entry.is_confirmed]
    kind = "configuration" if len(rivals) == len(ranking) - 1 else "finished configuration"
    said = []
    if best.is_confirmed:
        said.append(
            f"On the fresh seeds it {_against(fresh, 'other finalist')}." if fresh else "It was the only finalist."
        )
        if rest := [entry for entry in rivals if not entry.is_confirmed]:
            said.append(f"On the tuning seeds it {_against(rest, f'other {kind}')}.")
    elif best.tied is None and rivals:
        said.append("With one seed each, luck cannot be told from merit. Run more seeds.")
    elif rivals:
        said.append(f"It {_against(rivals, f'other {kind}')}.")
        said += ["It ran only once."] * (len(best.runs) == 1)
    else:
        said.append("No other configuration finished." if ranking[1:] else "It is the only configuration.")
    if rivals and not best.is_confirmed:
        said.append("It was chosen for this score, so expect less on fresh seeds.")
    if best.status != "finished":
        said.append(f"Mind its status: {best.status}.")
    if remark:
        said.append(remark)
    if waiting := sum(entry.tier == Tier.UNFINISHED for entry in ranking):
        said.append(f"Yet to finish: {counted(waiting, 'configuration')}.")
    return " ".join(said)


def _against(rivals: list[Entry], noun: str) -> str:
    tied = sum(entry.tied is not False for entry in rivals)
    everyone = f"the one {noun}" if len(rivals) == 1 else f"all {counted(len(rivals), noun)}"
    if not tied:
        return f"is clearly ahead of {everyone}"
    if len(rivals) == 1:
        return f"cannot be told from {everyone}"
    return f"cannot be told from {'any' if tied == len(rivals) else f'{tied:,}'} of the {counted(len(rivals), noun)}"


def influence(model: Model) -> dict[str, float]:
    """The factors with a clear effect and their shares of the variance, the largest first."""
    fit = model.fit
    clear = {
        name: share + fit.bends.get(name, 0)
        for name, (share, p) in fit.shares.items()
        if p < 1 - LEVEL or name in fit.bends
    }
    return dict(sorted(clear.items(), key=lambda item: -item[1]))


def what_matters(model: Model, unit: str) -> str:
    if not model.fit.effects:
        return next(remark for remark in model.fit.remarks if remark.startswith("No fit"))
    end = f" No difference at all: {', '.join(model.fit.inert)}." if model.fit.inert else ""
    if model.budget:
        end += f" This is after {model.budget:,} {unit}, which all reached."
    if not (clear := influence(model)):
        return f"No setting has an effect that stands out from the noise.{end}"
    (first, share), *others = clear.items()
    said = f"{first} explains {_percent(share)} of the variance"
    said += f", then {listed(f'{name} ({_percent(share)})' for name, share in others)}." if others else "."
    if rest := [name for name in model.fit.shares if name not in clear and name not in model.fit.inert]:
        said += f" No clear effect: {', '.join(rest)}."
    return said + end


def what_matters_to_forest(result: Importance, unit: str) -> str:
    """In place of `what_matters`, for a sampled search."""

    def named(name: str) -> str:
        best = result.best(name)
        return f"{name} ({_percent(result.effects[name].share)}{f', best at {best}' if best else ''})"

    end = f" This is after {result.budget:,} {unit}, which all reached." if result.budget else ""
    if not (clear := [name for name, effect in result.effects.items() if effect.is_clear]):
        return f"No setting has an effect that stands out from the noise. {result.quality}{end}"
    said = f"{listed(map(named, clear))}."
    if result.interactions:
        said += f" These act together: {listed(f'{a} with {b}' for a, b in result.interactions)}."
    if rest := [name for name in result.effects if name not in clear]:
        said += f" No clear effect: {', '.join(rest)}."
    return f"{said} {result.quality}{end}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "under 1%"


def edges(study: Study, ranking: list[Entry]) -> str:
    """Whether a wider search might find better."""
    ends, pairs, inside = [], [], []
    for name in study.factors:
        value = ranking[0].settings[name]
        tried = sorted({entry.settings[name] for entry in ranking if is_number(entry.settings[name])})
        if not is_number(value) or len(tried) < 2:
            continue
        if scale := study.scales.get(name):
            place = scale.place(value)
            side = "low" if place <= EDGE else "high" if place >= 1 - EDGE else ""
            limit = scale.low if side == "low" else scale.high
            where = f"near the {side} end of {show(scale.low)} to {show(scale.high)}"
        else:
            side, limit = "low" if value == tried[0] else "high" if value == tried[-1] else "", value
            where = f"the {side}est of {len(tried)} values"
        if not side or _is_bound(name, limit, side) or _is_level(ranking, name):
            inside.append(name)
        elif len(tried) == 2 and not scale:
            pairs.append(f"{name} (the {side}er won)")
        else:
            ends.append(f"{name}={show(value)} is {where}")
    said = [f"Yes: {listed(ends)}. Search further that way."] if ends else []
    if inside and not ends:
        said.append(f"Not in {listed(inside)}.")
    if pairs:
        said.append(f"Only two values were tried of {listed(pairs)}.")
    return " ".join(said) or f"No numeric setting varies{' within a variant' * (study.factors != study.names)}."


def _is_level(ranking: list[Entry], name: str) -> bool:
    """Whether another value of the setting scores exactly as the winner's does, so that its place is an accident."""
    best, *others = ranking
    return any(
        entry.mean == best.mean and entry.settings | {name: best.settings[name]} == best.settings for entry in others
    )


def _is_bound(name: str, value: float, side: str) -> bool:
    """A weight decay of 0 is the lowest tried, but there is nothing beyond it."""
    rules = Config.model_fields[name].metadata if name in Config.model_fields else []
    return any(getattr(rule, "ge" if side == "low" else "le", None) == value for rule in rules)


class Compromise(NamedTuple):
    settings: dict[str, Any]
    entries: dict[str, Entry]


def compromise(study: Study) -> Compromise | None:
    """The setting with the best mean rank. Ranks, because rewards of different environments cannot be compared."""
    rankings = study.rankings
    # A setting that follows the environment, such as Atari's frame skip, is no choice.
    names = [n for n in study.names if any(len({e.settings[n] for e in r}) > 1 for r in rankings.values())]
    shared: dict[tuple[Any, ...], dict[str, Entry]] = defaultdict(dict)
    for env, ranking in rankings.items():
        for entry in ranking:
            if can_win(entry):
                shared[tuple(entry.settings[name] for name in names)][env] = entry

    places = {entry: place for ranking in rankings.values() for entry, place in _places(ranking)}

    def place(values: tuple[Any, ...]) -> tuple[float, float]:
        ranks = [places[entry] for entry in shared[values].values()]
        return round(sum(ranks), 9), max(ranks)

    best = min((values for values, entries in shared.items() if len(entries) == len(rankings)), key=place, default=None)
    return None if best is None else Compromise(dict(zip(names, best, strict=True)), shared[best])


def _places(ranking: list[Entry]) -> Iterator[tuple[Entry, float]]:
    """From 0 for the best towards 1. Neighbours that score exactly the same share the mean of their places."""
    for _, group in itertools.groupby(ranking, lambda entry: (entry.tier, entry.mean, entry.mean_of("confirm"))):
        level = list(group)
        yield from ((entry, ((level[0].rank + level[-1].rank) / 2 - 1) / len(ranking)) for entry in level)


def gives_up(entry: Entry, best: Entry) -> tuple[float, float, str]:
    """Its score, the best one's, and the difference: on fresh seeds if both have them, or else on the tuning seeds."""
    fresh = entry.is_confirmed and best.is_confirmed
    own, top = (float((side.confirmed if fresh else side.scores).mean()) for side in (entry, best))
    loss = "nothing" if own >= top else score_text(top - own)
    if own < top and entry.tied is not None:
        loss += ", within the noise" if entry.tied else ", a clear loss"
    return own, top, loss

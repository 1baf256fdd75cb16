"""The columns of a linear model of scores on settings, and which of them cannot be estimated."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qsweep.analysis.runs import Scale
from qsweep.analysis.values import is_number, levels, listed, show

SEED = ("the seed",)
"""The factors of a seed's term."""


@dataclass
class Term:
    factors: tuple[str, ...]
    level: Any
    reference: Any
    column: np.ndarray

    @property
    def factor(self) -> str:
        return ":".join(self.factors) or "Intercept"


def factor_terms(name: str, values: Sequence[Any], scale: Scale | None, references: Sequence[Any]) -> list[Term]:
    """The reference is the first of `references` among the values, or else the plainest value."""

    def indicator(level: Any, reference: Any) -> Term:
        return Term((name,), level, reference, np.array([value == level for value in values], float))

    if scale is None:
        present = levels(values)
        reference = next(level for level in (*references, *present) if level in present)
        return [indicator(level, reference) for level in present if level != reference]
    # Centred, so that the intercept, and the other effects under interactions, are those inside the range.
    centre = float(f"{scale.value(0.5):.3g}")
    numbers = np.array([value if is_number(value) else centre for value in values], float)
    column = np.log10(numbers / centre) if scale.log else numbers - centre
    slope = Term((name,), "per decade" if scale.log else "per unit", centre, column)
    return [slope, *(indicator(level, centre) for level in levels(values) if not is_number(level))]


def seed_terms(seeds: Sequence[Sequence[Hashable]], distinct: np.ndarray) -> list[Term]:
    """What each seed adds to every score, given the seeds that each score is the mean of. The additions sum to zero.

    Seeds that only one of the `distinct` scores has are taken together: a term for each would use that score up.
    """
    uses = Counter(seed for row in distinct for seed in seeds[row])
    shared = {seed: place for place, seed in enumerate(s for s, count in uses.items() if count > 1 and s is not None)}
    weights = np.zeros((len(seeds), len(shared) + 1))
    for row, own in enumerate(seeds):
        for seed in own:
            weights[row, shared.get(seed, -1)] += 1 / len(own)
    first, *others = (column for column in weights.T if column.any())
    return [Term(SEED, None, None, column - first) for column in others if np.ptp(column - first) > 1e-9]


def product(a: Term, b: Term) -> Term:
    level, reference = f"{show(a.level)}:{show(b.level)}", f"{show(a.reference)}:{show(b.reference)}"
    return Term(a.factors + b.factors, level, reference, a.column * b.column)


def independent(terms: list[Term]) -> tuple[list[Term], list[Term]]:
    """The terms that add something to those before them, and the ones that do not."""
    kept: list[Term] = []
    dropped: list[Term] = []
    basis = np.empty((len(terms), len(terms[0].column)))
    for term in terms:
        rest, known = term.column, basis[: len(kept)]
        for _ in range(2):  # one pass of Gram-Schmidt leaves rounding error that looks like a direction
            rest = rest - (known @ rest) @ known
        if (length := np.linalg.norm(rest)) > 1e-8 * np.linalg.norm(term.column):
            basis[len(kept)] = rest / length
            kept.append(term)
        else:
            dropped.append(term)
    return kept, dropped


def matrix(terms: Iterable[Term]) -> np.ndarray:
    """The design, with columns of unit length: a rate of 1e-5 and a replay size of 1e6 may stand side by side."""
    return np.column_stack([term.column / np.linalg.norm(term.column) for term in terms])


def why_dropped(term: Term, kept: list[Term]) -> str:
    weights = np.linalg.lstsq(matrix(kept), term.column)[0]
    used = [other.factor for other, weight in zip(kept, weights, strict=True) if abs(weight) > 1e-8 and other.factors]
    others = listed([name for name in dict.fromkeys(used) if name != term.factor] or ["the intercept"])
    if term.level is None:
        return f"{term.factor} does not apply to some runs. They count as {show(term.reference)}, and {others} " + (
            "accounts for the difference."
        )
    whole = all(other.factors != term.factors for other in kept)
    what = term.factor if whole else f"{term.factor}={show(term.level)}"
    return f"{what} is aliased with {others}: they change together, so the effect shown for {others} includes it."

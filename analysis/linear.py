"""A Gaussian linear model of scores on settings: its design, what cannot be estimated, and the fit."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qsweep.analysis.runs import Scale
from qsweep.analysis.statistics import LEVEL
from qsweep.analysis.values import is_number, levels, listed, show
from qsweep.sweeps.wording import counted

MOST_TERMS = 2000


@dataclass
class Term:
    factors: tuple[str, ...]
    level: Any
    reference: Any
    column: np.ndarray

    @property
    def factor(self) -> str:
        return ":".join(self.factors) or "Intercept"


@dataclass
class Fit:
    """A fit with no `effects` could not be made, and `remarks` say why."""

    size: int
    effects: list[dict[str, Any]] = field(default_factory=list)
    shares: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each factor, the share of the variance that only it explains, and the p-value of that."""
    bends: dict[str, float] = field(default_factory=dict)
    """For a number whose effect is clearly not a line, the further share that its square explains."""
    r2: float = 0.0
    adjusted_r2: float = 0.0
    residual: float = 0.0
    remarks: list[str] = field(default_factory=list)


def fit(
    scores: np.ndarray, factors: Mapping[str, Sequence[Any]], scales: Mapping[str, Scale], interactions: bool
) -> Fit:
    """Fit `scores` on `factors`: as numbers those that have a scale, and the others as categories."""
    size = len(scores)
    if not factors:
        return Fit(size, remarks=["No fit: no setting varies."])
    if not np.ptp(scores):
        return Fit(size, remarks=[f"No fit: every score is {show(float(scores[0]))}."])
    widths = [1 if name in scales else len(set(values)) - 1 for name, values in factors.items()]
    width = sum(widths) + interactions * sum(a * b for a, b in itertools.combinations(widths, 2))
    fewer = "Choose fewer with --factors" + (", or leave out --interactions." if interactions else ".")
    if width > MOST_TERMS:
        return Fit(size, remarks=[f"No fit: {width:,} terms are over the limit of {MOST_TERMS:,}. {fewer}"])

    main = [term for name, values in factors.items() for term in _terms(name, values, scales.get(name))]
    # An N/A level usually repeats what `model` says. Coming last, it is the one that is dropped.
    main.sort(key=lambda term: term.level is None)
    terms, dropped = _independent([Term((), None, None, np.ones(size)), *main])
    remarks = list(dict.fromkeys(_why_dropped(term, terms) for term in dropped))
    if interactions:
        pairs = [_product(a, b) for a, b in itertools.combinations(terms[1:], 2) if a.factors != b.factors]
        terms, dropped = _independent(terms + pairs)
        if dropped:
            names = listed(dict.fromkeys(term.factor for term in dropped))
            remarks.append(f"Some combinations were never run, so terms of {names} are left out.")
    if len(terms) >= size:
        return Fit(size, remarks=[f"No fit: {counted(size, 'score')} are too few for {width + 1} terms. {fewer}"])
    order = list(dict.fromkeys(term.factors for term in terms))
    terms.sort(key=lambda term: order.index(term.factors))
    result = _estimate(scores, terms)
    result.remarks += remarks
    if (freedom := size - len(terms)) < 3:
        result.remarks.append(f"Only {counted(freedom, 'degree')} of freedom to judge the noise by. Add seeds.")
    _find_bends(result, scores, terms, scales)
    return result


def _terms(name: str, values: Sequence[Any], scale: Scale | None) -> list[Term]:
    def indicator(level: Any, reference: Any) -> Term:
        return Term((name,), level, reference, np.array([value == level for value in values], float))

    if scale is None:
        reference, *others = levels(values)
        return [indicator(level, reference) for level in others]
    # Centred, so that the intercept, and the other effects under interactions, are those inside the range.
    centre = float(f"{scale.value(0.5):.3g}")
    numbers = np.array([value if is_number(value) else centre for value in values], float)
    column = np.log10(numbers / centre) if scale.log else numbers - centre
    slope = Term((name,), "per decade" if scale.log else "per unit", centre, column)
    return [slope, *(indicator(level, centre) for level in levels(values) if not is_number(level))]


def _product(a: Term, b: Term) -> Term:
    level, reference = f"{show(a.level)}:{show(b.level)}", f"{show(a.reference)}:{show(b.reference)}"
    return Term(a.factors + b.factors, level, reference, a.column * b.column)


def _independent(terms: list[Term]) -> tuple[list[Term], list[Term]]:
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


def _matrix(terms: Iterable[Term]) -> np.ndarray:
    """The design, with columns of unit length: a rate of 1e-5 and a replay size of 1e6 may stand side by side."""
    return np.column_stack([term.column / np.linalg.norm(term.column) for term in terms])


def _why_dropped(term: Term, kept: list[Term]) -> str:
    weights = np.linalg.lstsq(_matrix(kept), term.column)[0]
    used = [other.factor for other, weight in zip(kept, weights, strict=True) if abs(weight) > 1e-8 and other.factors]
    others = listed([name for name in dict.fromkeys(used) if name != term.factor] or ["the intercept"])
    if term.level is None:
        return f"{term.factor} does not apply to some runs. They count as {show(term.reference)}, and {others} " + (
            "accounts for the difference."
        )
    whole = all(other.factors != term.factors for other in kept)
    what = term.factor if whole else f"{term.factor}={show(term.level)}"
    return f"{what} is aliased with {others}: they change together, so the effect shown for {others} includes it."


def _estimate(scores: np.ndarray, terms: list[Term]) -> Fit:
    from statsmodels.regression.linear_model import OLS

    design = _matrix(terms)
    model = OLS(scores, design).fit()
    lengths = np.array([np.linalg.norm(term.column) for term in terms])
    numbers = np.column_stack([model.params, model.bse, model.conf_int(1 - LEVEL)]) / lengths[:, None]
    effects = [
        {
            "factor": term.factor,
            "level": term.level,
            "reference": term.reference,
            "p_value": float(np.nan_to_num(p, nan=1)),
        }
        | dict(zip(("coef", "std_err", "ci_low", "ci_high"), row, strict=True))
        for term, row, p in zip(terms, numbers.tolist(), model.pvalues, strict=True)
    ]

    # Type II sums of squares. Every sub-model is solved on the small triangle, which has the same residuals.
    triangle = np.asarray(np.linalg.qr(np.column_stack([design, scores]), mode="r"))
    shares = {}
    for factors in dict.fromkeys(term.factors for term in terms[1:]):
        without = [i for i, term in enumerate(terms) if not set(factors) <= set(term.factors)]
        own = [i for i, term in enumerate(terms) if term.factors == factors]
        gain = _leftover(triangle[:, without], triangle[:, -1]) - _leftover(triangle[:, without + own], triangle[:, -1])
        p = _f_test(gain, len(own), model.ssr, model.df_resid)
        shares[":".join(factors)] = max(gain, 0) / float(model.centered_tss), p
    quality = float(model.rsquared), float(model.rsquared_adj), float(model.scale**0.5)
    return Fit(len(scores), effects, shares, {}, *quality)


def _find_bends(result: Fit, scores: np.ndarray, terms: list[Term], scales: Mapping[str, Scale]) -> None:
    """A learning rate that is best in the middle of its range has no slope, and yet matters most."""
    slopes = [term for term in terms if term.factor in scales and str(term.level).startswith("per ")]
    freedom = len(scores) - len(terms) - 1
    if not slopes or freedom < 1:
        return
    straight = _leftover(_matrix(terms), scores)
    for term in slopes:
        bent = _leftover(_matrix([*terms, Term((), None, None, term.column**2)]), scores)
        share = (straight - bent) / (scores.var() * len(scores))
        if share >= 0.01 and _f_test(straight - bent, 1, bent, freedom) < 0.01:
            result.bends[term.factor] = float(share)
            result.remarks.append(
                f"The effect of {term.factor} is curved, which its slope hides: "
                f"its square would explain a further {share:.0%} of the variance."
            )


def _leftover(design: np.ndarray, scores: np.ndarray) -> float:
    return float(np.sum((scores - design @ np.linalg.lstsq(design, scores)[0]) ** 2))


def _f_test(gain: float, terms: int, leftover: float, freedom: float) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(terms, freedom, max(gain, 0) / terms / (max(leftover, 1e-300) / freedom)))

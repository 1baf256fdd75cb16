"""A Gaussian linear model of scores on settings, which allows for shared seeds and for scores that are copies."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qsweep.analysis.runs import Scale
from qsweep.analysis.stats.design import SEED, Term, factor_terms, independent, matrix, product, seed_terms, why_dropped
from qsweep.analysis.stats.inference import LEVEL
from qsweep.analysis.values import listed, show
from qsweep.sweeps.wording import counted

MOST_TERMS = 2000
_ROUNDING = 1e-9


@dataclass
class Fit:
    """A fit with no `effects` could not be made, and `remarks` say why."""

    size: int
    effects: list[dict[str, Any]] = field(default_factory=list)
    shares: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each factor, the share of the variance that only it explains, and the p-value of that."""
    bends: dict[str, float] = field(default_factory=dict)
    """For a number whose effect is clearly not a line, the further share that its square explains."""
    inert: list[str] = field(default_factory=list)
    """The factors whose levels only gave copies of the same runs."""
    r2: float = 0.0
    """The share of the variance that the settings explain, beyond the seeds."""
    adjusted_r2: float = 0.0
    seed_share: float = 0.0
    residual: float = 0.0
    remarks: list[str] = field(default_factory=list)


def fit(
    scores: np.ndarray,
    factors: Mapping[str, Sequence[Any]],
    scales: Mapping[str, Scale],
    interactions: bool,
    seeds: Sequence[Sequence[Hashable]] | None = None,
    originals: Sequence[Hashable] | None = None,
    references: Mapping[str, Sequence[Any]] | None = None,
) -> Fit:
    """Fit `scores` on `factors`: as numbers those that have a scale, and the others as categories.

    `seeds` gives the seeds that each score is the mean of. Scores with equal `originals` are copies of each other.
    `references` gives the levels of a factor that are preferred as its reference.
    """
    size = len(scores)
    if not factors:
        return Fit(size, remarks=["No fit: no setting varies."])
    if not np.ptp(scores):
        return Fit(size, remarks=[f"No fit: every score is {show(float(scores[0]))}."])
    widths = [1 if name in scales else len(set(values)) - 1 for name, values in factors.items()]
    width = sum(widths) + interactions * sum(a * b for a, b in itertools.combinations(widths, 2))
    fewer = "choose fewer with --factors" + (", or leave out --interactions." if interactions else ".")
    if width > MOST_TERMS:
        return Fit(size, remarks=[f"No fit: {width:,} terms are over the limit of {MOST_TERMS:,}: {fewer}"])

    numbers: dict[Hashable, int] = {}
    groups = np.array([numbers.setdefault(original, len(numbers)) for original in originals or range(size)])
    blocks = seed_terms(seeds, np.unique(groups, return_index=True)[1]) if seeds else []
    main = [
        term
        for name, values in factors.items()
        for term in factor_terms(name, values, scales.get(name), (references or {}).get(name, ()))
    ]
    # An N/A level usually repeats what `model` says. Coming last, it is the one that is dropped.
    main.sort(key=lambda term: term.level is None)
    terms, dropped = independent([Term((), None, None, np.ones(size)), *blocks, *main])
    remarks = list(dict.fromkeys(why_dropped(term, terms) for term in dropped if term.factors != SEED))
    main = [term for term in terms[1:] if term.factors != SEED]
    if not main:
        return Fit(size, remarks=["No fit: no two configurations were run on the same seed."])
    if interactions:
        pairs = [product(a, b) for a, b in itertools.combinations(main, 2) if a.factors != b.factors]
        terms, dropped = independent(terms + pairs)
        if dropped:
            names = listed(dict.fromkeys(term.factor for term in dropped))
            remarks.append(f"Some combinations were never run, so terms of {names} are left out.")
    order = list(dict.fromkeys(term.factors for term in terms))
    terms.sort(key=lambda term: order.index(term.factors))
    solution = _Solution(scores, terms, groups)
    if not solution.freedom:
        few = f"{counted(len(numbers), 'distinct score')} are too few for {len(terms)} terms"
        return Fit(size, remarks=[f"No fit: {few}. Add seeds, or {fewer}"])
    result = _estimate(solution)
    result.remarks += remarks
    if solution.freedom < 3:
        result.remarks.append(
            f"Only {counted(solution.freedom, 'degree')} of freedom to judge the noise by. Add seeds."
        )
    _find_bends(result, solution, scales)
    return result


class _Solution:
    """Least squares on every score, with errors that count each group of copies as one draw of the noise.

    The design is `basis @ triangle`, with an orthonormal basis. Every sub-model is solved on the small triangle.
    """

    def __init__(self, scores: np.ndarray, terms: list[Term], groups: np.ndarray) -> None:
        from statsmodels.regression.linear_model import OLS

        self.scores, self.terms, self.groups = scores, terms, groups
        basis, self.triangle = np.linalg.qr(matrix(terms))
        self.total = float(scores.var() * len(scores))

        counts = np.bincount(groups)
        sums = np.zeros((len(counts), len(terms)))
        np.add.at(sums, groups, basis)
        self.covariance = sums.T @ sums
        """Of the coordinates in the basis, for noise of variance 1. Without copies it is the identity."""
        rows, means = sums / counts[:, None], np.bincount(groups, scores) / counts
        weights, _, rank, _ = np.linalg.lstsq(rows, means, _ROUNDING)
        self.freedom = len(counts) - int(rank)
        leftover = float(np.sum((means - rows @ weights) ** 2))
        # A perfect fit leaves rounding error, which a coefficient that is rounding error too must not stand out from.
        self.variance = max(leftover / max(self.freedom, 1), _ROUNDING**2 * float(np.mean(scores**2)))

        model = OLS(scores, basis, hasconst=True)
        model.df_resid = max(self.freedom, 1)
        self.fitted = model.fit()
        """Its parameters are coordinates in the basis."""

    def test(self, own: list[int], given: list[int]) -> tuple[float, float | None]:
        """The share of the variance that the terms `own` add to `given`, and the p-value of Wald's F test of it.

        There is no p-value where they only tell copies apart.
        """
        directions = np.linalg.qr(self.triangle[:, given + own])[0][:, len(given) :]
        spreads, axes = np.linalg.eigh(directions.T @ self.covariance @ directions)
        if not (noisy := spreads > _ROUNDING).any():
            return 0.0, None
        test = self.fitted.f_test((directions @ axes[:, noisy]).T, cov_p=self.variance * self.covariance)
        return float(np.sum((self.fitted.params @ directions) ** 2) / self.total), float(test.pvalue)


def _estimate(solution: _Solution) -> Fit:
    terms, size = solution.terms, len(solution.scores)
    result = Fit(size, _effects(solution), residual=solution.variance**0.5)
    for factors in dict.fromkeys(term.factors for term in terms[1:] if term.factors != SEED):
        # Type II sums of squares.
        without = [i for i, term in enumerate(terms) if not set(factors) <= set(term.factors)]
        share, p = solution.test([i for i, term in enumerate(terms) if term.factors == factors], without)
        result.shares[":".join(factors)] = share, 1.0 if p is None else p
        if p is None and len(factors) == 1:
            result.inert += factors

    # The intercept comes first, then the seeds, then the settings.
    blocks = sum(term.factors == SEED for term in terms)
    explained = solution.fitted.params[1:] ** 2 / solution.total
    result.seed_share, result.r2 = float(explained[:blocks].sum()), float(explained[blocks:].sum())
    unexplained = 1 - result.seed_share - result.r2
    result.adjusted_r2 = 1 - result.seed_share - unexplained * (solution.groups.max() - blocks) / solution.freedom
    if blocks:
        result.remarks.append(
            "Configurations share their seeds, so they are compared within each seed. "
            f"The seeds explain {result.seed_share:.0%} of the variance."
        )
    return result


def _effects(solution: _Solution) -> list[dict[str, Any]]:
    inverse = np.linalg.inv(solution.triangle)
    # The other terms compare runs with their own copies, and so are exactly 0.
    noisy = np.sum(inverse @ solution.covariance * inverse, axis=1) > _ROUNDING * np.sum(inverse**2, axis=1)
    lengths = np.array([np.linalg.norm(term.column) for term in solution.terms])
    test = solution.fitted.t_test((inverse / lengths[:, None])[noisy], cov_p=solution.variance * solution.covariance)
    numbers = np.tile([0.0, 0, 0, 0, 1], (len(noisy), 1))
    numbers[noisy] = np.column_stack([test.effect, test.sd, test.conf_int(1 - LEVEL), test.pvalue])
    return [
        {"factor": term.factor, "level": term.level, "reference": term.reference}
        | dict(zip(("coef", "std_err", "ci_low", "ci_high", "p_value"), row, strict=True))
        for term, row in zip(solution.terms, numbers.tolist(), strict=True)
        if term.factors != SEED
    ]


def _find_bends(result: Fit, straight: _Solution, scales: Mapping[str, Scale]) -> None:
    """A learning rate that is best in the middle of its range has no slope, and yet matters most."""
    known = len(straight.terms)
    for term in straight.terms:
        if term.factor not in scales or not str(term.level).startswith("per "):
            continue
        terms, dropped = independent([*straight.terms, Term((), None, None, term.column**2)])
        if dropped or not (bent := _Solution(straight.scores, terms, straight.groups)).freedom:
            continue
        share, p = bent.test([known], list(range(known)))
        if share >= 0.01 and p is not None and p < 0.01:
            result.bends[term.factor] = share
            result.remarks.append(
                f"The effect of {term.factor} is curved, which its slope hides: "
                f"its square would explain a further {share:.0%} of the variance."
            )

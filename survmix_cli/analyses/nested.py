"""Whether one fit's model lies inside another's, and the likelihood-ratio test between them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from survmix_cli.analyses.fitted import Fitted
from survmix_cli.arrays import Array, count_combinations
from survmix_cli.data.terms import INTERCEPT
from survmix_cli.estimation.basis import null_space
from survmix_cli.estimation.design_df import ASYMPTOTIC
from survmix_cli.estimation.variances import mixture_tail
from survmix_cli.families import CATALOGUE


class LikelihoodRatio(NamedTuple):
    lr: float
    df: int
    df_den: float  # NaN where the reference is χ²
    p_value: float


def likelihood_ratio(larger: Fitted, smaller: Fitted) -> LikelihoodRatio:
    """Added variances get the boundary mixture, and terms between groups those groups' df."""
    one, two = larger.fit, smaller.fit
    if _limit_moves(larger, smaller):
        return LikelihoodRatio(np.nan, one.parameters - two.parameters, np.nan, np.nan)
    if one.robust:
        return _robust_wald(larger, smaller)
    statistic = max(2 * (one.loglik - two.loglik), 0.0)
    # What is infinite in both is no difference.
    same_rows = one.prepared.same_limits(two.prepared)
    df = (
        one.model.size - two.model.size
        if same_rows
        else one.prepared.whole.size - two.prepared.whole.size
    )
    if variances := len(one.model.effects) - len(two.model.effects):
        independent = len(one.model.entries[0]) - len(two.model.entries[0]) == variances
        return LikelihoodRatio(
            statistic, df, np.nan, mixture_tail(statistic, df, variances, independent)
        )
    strata = [
        larger.stratum(name, term)
        for name, design in larger.designs.items()
        for term in design.terms.terms
        if name not in smaller.designs
        or (kept := smaller.formulas[name].find(term)) is None
        or smaller.designs[name].of_term(kept).sum() < design.of_term(term).sum()
    ]
    stratum = min((s for s in strata if 0 < s.df < s.size), default=ASYMPTOTIC)
    below = np.nan if stratum is ASYMPTOTIC else stratum.df
    return LikelihoodRatio(
        statistic, df, below, float(stratum.p_value(statistic, df)) if df > 0 else 1.0
    )


def _limit_moves(larger: Fitted, smaller: Fitted) -> bool:
    """Whether a treatment without events is fitted as well by an endless wait as by its cure.

    The two fits then differ only on the other treatments, which is no test of the term.
    """
    if not larger.job.spec.incidence:
        return False
    k, aside = len(larger.designs) - 1, smaller.fit.prepared.aside
    one, two = (own.fit.prepared.limits.get(k) for own in (larger, smaller))
    return bool(one and ((one.sides < 0) & aside & (two.sides == 0 if two else True)).any())


def _robust_wald(larger: Fitted, smaller: Fitted) -> LikelihoodRatio:
    """In place of a likelihood ratio: the Wald test that the larger fit lies in the smaller model."""
    fit, blocks, strata = larger.fit, [], [ASYMPTOTIC]
    for k, (name, design) in enumerate(smaller.designs.items()):
        blocks.append(null_space(fit.directions(k, design.matrix()).T).T)
        strata += [larger.stratum(name, INTERCEPT)] * bool(len(blocks[-1]))
    hypothesis, stratum = block_diag(*blocks), min(strata)
    estimate, df = hypothesis @ fit.theta, len(hypothesis)
    if df < fit.parameters - smaller.fit.parameters:  # an infinite estimate has no Wald test
        return LikelihoodRatio(np.nan, fit.parameters - smaller.fit.parameters, np.nan, np.nan)
    if not df:
        return LikelihoodRatio(0.0, 0, np.nan, 1.0)
    statistic = float(
        estimate @ np.linalg.lstsq(hypothesis @ fit.covariance @ hypothesis.T, estimate)[0]
    )
    return LikelihoodRatio(statistic, *stratum.wald_test(statistic, df)[1:])


def is_nested(smaller: Fitted, larger: Fitted) -> bool:
    """Judged from the columns themselves, so pooled levels and a slope inside a factor count."""
    names = smaller.job.spec.distribution, larger.job.spec.distribution
    related = names[0] == names[1] or names[0] in CATALOGUE[str(names[1])].contains
    aligned = np.array_equal(smaller.job.dataset.rows, larger.job.dataset.rows)
    if not related or not aligned or smaller.fit.parameters >= larger.fit.parameters:
        return False
    if bool(smaller.job.spec.incidence) != bool(larger.job.spec.incidence):
        return False  # without a cured fraction, its terms mean nothing, and the ratio is not χ²
    if smaller.random.effects and smaller.fit.model.frailty != larger.fit.model.frailty:
        return False
    return _fixed_inside(smaller, larger) and _random_inside(smaller, larger)


def _fixed_inside(smaller: Fitted, larger: Fitted) -> bool:
    small, large = smaller.fit.prepared.whole, larger.fit.prepared.whole
    weights, zero = large.weights[0] / large.weights.sum(), np.zeros(large.rows)
    for k, name in enumerate(larger.designs):
        columns, offset = np.ones((1, large.rows)), None  # a predictor that it lacks is a constant
        if name in smaller.designs:
            own = list(smaller.designs).index(name)
            columns, offset = small.designs[own], small.offsets[own]
        one, two = (zero if part is None else part for part in (offset, large.offsets[k]))
        shift = one - two
        columns = np.vstack([columns, shift - shift @ weights * (name == "hazard")])
        if (
            np.abs(columns - (columns * weights) @ large.designs[k].T @ large.designs[k]).max()
            > 1e-6
        ):
            return False
    return True


def _random_inside(smaller: Fitted, larger: Fitted) -> bool:
    def same_groups(one: Array, two: Array) -> bool:
        return count_combinations(one, two) == one.max() + 1 == two.max() + 1

    small, large, blocks = smaller.random, larger.random, dict[int, int]()
    for name, effect in zip(small.names, small.effects, strict=True):
        twins = [
            other.block
            for other_name, other in zip(large.names, large.effects, strict=True)
            if name.split(":")[0] == other_name.split(":")[0]
            and np.array_equal(effect.covariate, other.covariate)
            and same_groups(
                small.groupings[effect.grouping].codes, large.groupings[other.grouping].codes
            )
        ]
        if (
            not twins or blocks.setdefault(effect.block, twins[0]) != twins[0]
        ):  # a correlation would be lost
            return False
    return True

"""Whether one fit's model lies inside another's, and the likelihood-ratio test between them."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from survmix_cli.arrays import Array, count_combinations
from survmix_cli.data.terms import Term, term_label
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fit_spec import refit_formulas
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families import CATALOGUE
from survmix_cli.inference.type_three import chi_squared
from survmix_cli.inference.variances import mixture_tail
from survmix_cli.model.design_df import ASYMPTOTIC, Stratum
from survmix_cli.model.model import Effect
from survmix_cli.numerics.basis import null_space
from survmix_cli.stats.ratio_distribution import RatioDistribution


class LikelihoodRatio(NamedTuple):
    lr: float
    df: int
    df_den: float  # NaN where the reference is χ²
    p_value: float


def likelihood_ratio(larger: Fitted, smaller: Fitted) -> LikelihoodRatio:
    """The test between nested fits. Added variances get the boundary mixture, and terms their stratum's df."""
    one, two = larger.maximised, smaller.maximised
    if _limit_moves(larger, smaller):
        return LikelihoodRatio(np.nan, one.parameters - two.parameters, np.nan, np.nan)
    if not larger.estimator.has_likelihood and len(one.model.effects) == len(two.model.effects):
        return _wald_between(larger, smaller)
    statistic = max(2 * (one.loglik - two.loglik), 0.0)
    # What is infinite in both is no difference.
    same_rows = one.prepared.same_limits(two.prepared)
    whole_df = one.prepared.whole.size - two.prepared.whole.size
    df = one.model.size - two.model.size if same_rows else whole_df
    vanishing = len(_vanishing(smaller, larger))
    if variances := len(one.model.effects) - len(two.model.effects) + vanishing:
        independent = len(one.model.entries[0]) - len(two.model.entries[0]) + vanishing == variances
        df = whole_df if vanishing else df
        p_value = mixture_tail(statistic, df, variances, independent)
        return LikelihoodRatio(statistic, df, np.nan, p_value)
    if df <= 0:
        return LikelihoodRatio(statistic, df, np.nan, 1.0)
    kept = _kept(larger, smaller) if larger.inference.strata else {}
    reference = larger.inference.ratio_distribution(kept, df)
    if reference.is_chi_squared and not same_rows:  # all that was dropped is infinite
        reference = RatioDistribution.of([(_coarsest_dropped(larger, smaller), df)], df)
    is_f = len(reference.shares) == 1 and not reference.is_chi_squared
    df_den = reference.shares[0][0].df if is_f else np.nan
    return LikelihoodRatio(statistic, df, df_den, reference.p_value(statistic))


def _coarsest_dropped(larger: Fitted, smaller: Fitted) -> Stratum:
    shared = [name for name in larger.formulas if name in smaller.formulas]
    terms = [(name, term) for name in shared for term in larger.formulas[name].terms]
    dropped = [(name, term) for name, term in terms if term not in smaller.formulas[name].terms]
    return min((larger.inference.stratum(*pair) for pair in dropped), default=ASYMPTOTIC)


def _kept(larger: Fitted, smaller: Fitted) -> dict[int, Array]:
    """For each predictor of the larger fit, the directions of its θ that the smaller model has."""
    none = np.zeros((0, larger.fit.prepared.whole.rows))
    matrices = {name: design.matrix() for name, design in smaller.designs.items()}
    columns = [matrices.get(name, none) for name in larger.designs]
    return {k: larger.fit.directions(k, matrix) for k, matrix in enumerate(columns)}


def _limit_moves(larger: Fitted, smaller: Fitted) -> bool:
    """Whether a treatment without events is fitted as well by an infinite time to the event as by its cure.

    The two fits then differ only on the other treatments, which is no test of the term.
    """
    if (k := larger.outcome.incidence) is None:
        return False
    aside = smaller.fit.prepared.aside
    one, two = (fitted.fit.prepared.limits.get(k) for fitted in (larger, smaller))
    return bool(one and ((one.sides < 0) & aside & (two.sides == 0 if two else True)).any())


def _wald_between(larger: Fitted, smaller: Fitted) -> LikelihoodRatio:
    """The Wald test that the larger fit lies in the smaller model, in place of a likelihood ratio."""
    fit, stratum = larger.fit, _coarsest_difference(larger, smaller)
    blocks = [null_space(kept.T).T for kept in _kept(larger, smaller).values()]
    df, lost = sum(map(len, blocks)), fit.parameters - smaller.fit.parameters
    if not df and not lost:
        return LikelihoodRatio(0.0, 0, np.nan, 1.0)
    if not df or df < lost:  # an infinite estimate has no Wald test
        return LikelihoodRatio(np.nan, lost, np.nan, np.nan)
    fixed = slice(fit.model.coefficients)
    statistic = chi_squared(block_diag(*blocks), fit.theta[fixed], fit.covariance[fixed, fixed])
    if len(blocks[0]) == df:
        return LikelihoodRatio(statistic, *larger.inference.wald_test(0, blocks[0], stratum)[1:])
    return LikelihoodRatio(statistic, *stratum.wald_test(statistic, df)[1:])


def _coarsest_difference(larger: Fitted, smaller: Fitted) -> Stratum:
    strata = [
        larger.inference.stratum(name, term)
        for name, design in larger.designs.items()
        for term in design.terms.terms
        if name not in smaller.designs
        or (kept := smaller.formulas[name].find(term)) is None
        or smaller.designs[name].of_term(kept).sum() < design.of_term(term).sum()
    ]
    return min((s for s in strata if s.df > 0), default=ASYMPTOTIC)


def _vanishing(smaller: Fitted, larger: Fitted) -> list[str]:
    """The larger model's predictors that the smaller has only in a limit, as a Poisson has a dispersion."""
    return [name for name in larger.outcome.vanishing_predictors if name not in smaller.designs]


def is_nested(smaller: Fitted, larger: Fitted) -> bool:
    """Whether one model lies inside the other, by their columns: pooled levels and a slope inside a factor count."""
    names = smaller.job.spec.distribution, larger.job.spec.distribution
    related = names[0] == names[1] or names[0] in CATALOGUE[str(names[1])].contains
    aligned = np.array_equal(smaller.job.dataset.rows, larger.job.dataset.rows)
    if not related or not aligned or smaller.fit.parameters >= larger.fit.parameters:
        return False
    if ("incidence" in smaller.designs) != ("incidence" in larger.designs):
        return False  # without a cured fraction, its terms mean nothing, and the ratio is not χ²
    if any(len(larger.designs[name].columns) > 1 for name in _vanishing(smaller, larger)):
        return False
    if set(smaller.designs) - set(larger.designs) or _form(smaller) != _form(larger):
        return False

    return _fixed_inside(smaller, larger) and _random_inside(smaller, larger)


def _form(fitted: Fitted) -> tuple[object, ...]:
    link = getattr(fitted.fit.model.family, "link_name", None)
    return link, "estimated" if fitted.delta else fitted.job.spec.transform


def _fixed_inside(smaller: Fitted, larger: Fitted) -> bool:
    small, large = smaller.fit.prepared.whole, larger.fit.prepared.whole
    weights = large.weights / large.weights.sum()
    for k, name in enumerate(larger.designs):
        columns, offset = np.ones((1, large.rows)), None  # a predictor that it lacks is a constant
        if name in smaller.designs:
            place = list(smaller.designs).index(name)
            columns, offset = small.designs[place], small.offsets[place]
        one, two = (0 if part is None else part for part in (offset, large.offsets[k]))
        shift = np.zeros(large.rows) + one - two
        columns = np.vstack([columns, shift - shift @ weights * (name == "hazard")])
        projected = (columns * weights) @ large.designs[k].T @ large.designs[k]
        if np.abs(columns - projected).max() > 1e-6:
            return False
    return True


def _random_inside(smaller: Fitted, larger: Fitted) -> bool:
    def same_groups(one: Array, two: Array) -> bool:
        return count_combinations(one, two) == one.max() + 1 == two.max() + 1

    small, large, blocks = smaller.random, larger.random, dict[int, int]()
    candidates = list(zip(large.names, large.effects, strict=True))
    if any(effect.law and name not in small.names for name, effect in candidates):
        return False  # without the effect its shape means nothing, and the ratio is not χ²
    for name, effect in zip(small.names, small.effects, strict=True):
        codes = small.groupings[effect.grouping].codes
        matches = [
            other.block
            for other_name, other in candidates
            if name.split(":")[0] == other_name.split(":")[0]
            and np.array_equal(effect.covariate, other.covariate)
            and _distribution_inside(effect, other)
            and same_groups(codes, large.groupings[other.grouping].codes)
        ]
        # A correlation would be lost.
        if not matches or blocks.setdefault(effect.block, matches[0]) != matches[0]:
            return False
    return True


def _distribution_inside(small: Effect, large: Effect) -> bool:
    normal_inside = bool(not small.law and large.law and large.law.regular)
    same = type(small.law) is type(large.law)
    return small.fixed_law == large.fixed_law and (same or normal_inside)


def ratio_test(fitted: Fitted, predictor: str, label: str) -> tuple[Any, ...] | None:
    """A row of the table `tests`: the likelihood-ratio test of a term that has no Wald test."""
    term = next((t for t in fitted.formulas[predictor].terms if term_label(t) == label), None)
    with suppress(EstimationError):
        if term and (refitted := fitted.inference.by_likelihood).estimator.has_likelihood:
            return _test_by_dropping(refitted, predictor, term)
    return None


def _test_by_dropping(fitted: Fitted, predictor: str, term: Term) -> tuple[Any, ...] | None:
    """Test a term by dropping it; from both parts of a cure model, if a treatment without events needs that."""
    for names in ([predictor], list(dict.fromkeys([predictor, fitted.job.spec.main]))):
        if any(fitted.formulas[name].protects(term) for name in names):
            return None
        dropped = {name: fitted.formulas[name].without(term) for name in names}
        test = likelihood_ratio(fitted, refit_formulas(fitted, fitted.formulas | dropped))
        if test.df and not np.isnan(test.lr):
            subject = f"{' and '.join(names)}, {term_label(term)}"
            return "likelihood-ratio", subject, test.lr, test.df, test.p_value, test.df_den
    return None

"""Tests of overdispersion. The commonest fault in a field trial's model is no room for plots to differ."""

import numpy as np
from scipy import special

from survmix_cli.arrays import Array, count_combinations, cross_codes
from survmix_cli.assembly.columns import cross, treatments
from survmix_cli.assembly.random_part import cluster_groups
from survmix_cli.checks.safeguards.doubt import random_line
from survmix_cli.errors import p_words
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.glms.glm import Glm
from survmix_cli.results import Results
from survmix_cli.spec.schema import EACH_ROW

LEAST_RATIO = 1.1  # with thousands of rows, a smaller excess is significant and harmless


def check_dispersion(fitted: Fitted, results: Results) -> None:
    fit, spec, model = fitted.fit, fitted.job.spec, fitted.fit.model
    assert isinstance(model.family, Glm)
    fixed_variance = "scale" not in fitted.designs
    # Robust errors hold whatever the variance is.
    if cluster_groups(fitted.job) or not (model.effects or fixed_variance):
        return
    (y, n, _), weights = model.response, model.weights
    eta = model.linear_predictors(fit.theta, fit.group_effects.means)
    mean, variance = model.family.moments(n, eta)
    errors = (y / n - mean) * n
    variance = np.maximum(variance, 1e-300) * n * n
    rows, used = weights.sum(), _parameters_used(fitted)
    finest = max((len(np.unique(g.codes)) for g in model.groupings), default=0)
    plots, name = _plots(fitted)
    count, pearson = plots.max() + 1, weights @ (errors**2 / variance)
    # Without that assumption, plots have been given their effect.
    if (
        spec.assumes("independent")
        and model.effects
        and finest < count < rows
        and count - used >= 1
    ):
        sums = np.bincount(plots, weights * errors)
        sizes = np.bincount(plots, weights * variance)
        between = sums @ (sums / sizes)
        within = pearson - between
        if not fixed_variance and within < 1e-9 * pearson:
            finding = "A weight makes that many copies of its row, and here a plot has no others."
            mend = "For a proportion out of so many, give `successes` and `trials`."
            results.warn("overdispersion", f"{finding} {mend}")
            return
        if fixed_variance and (n == 1).all() and model.family.bounded:
            ratio = between / (count - used)
            p_value, below = special.chdtrc(count - used, between), None
        else:  # against the rows of one plot, which may be overdispersed themselves
            ratio = between / (count - used) / max(within / (rows - count), 1e-300)
            p_value, below = special.fdtrc(count - used, rows - count, ratio), rows - count
        results.tests.append(("plot-variation", name, ratio, count - used, p_value, below))
        if p_value < 0.05 and ratio > LEAST_RATIO:
            results.warn(
                "overdispersion",
                f"Each {name} has several rows, and those plots vary {ratio:.2g} times as much as the model allows "
                f"({p_words(p_value)}), so its standard errors are too small. "
                f"Write {random_line(fitted.job.spec.random, name)}.",
            )
    can_vary = (n > 1).any() or not model.family.bounded
    if fixed_variance and finest < rows and rows - used >= 1 and can_vary:
        unit = name if count == rows else EACH_ROW
        _test_rows(fitted, pearson, rows - used, variance, unit, results)


def _test_rows(
    fitted: Fitted, statistic: float, df: float, variance: Array, name: str, results: Results
) -> None:
    """Test Pearson's χ². Small expected counts lengthen its tail, so its first two moments are matched."""
    model = fitted.fit.model
    n, weights = model.response[1], model.weights
    bounded = fitted.job.spec.support == "trials"
    kurtosis = 1 / np.maximum(variance, 0.02) - (6 / n if bounded else 0)
    inflation = max(1 + np.average(kurtosis, weights=weights) / 2, 0.5)
    p_value, ratio = special.chdtrc(df / inflation, statistic / inflation), statistic / df
    results.tests.append(("overdispersion", "rows", ratio, df, p_value))
    if p_value < 0.05 and ratio > LEAST_RATIO:
        other = "beta-binomial" if bounded else "negative-binomial"
        all_finite = not (fitted.estimator.keeps_finite or fitted.fit.prepared.limits)
        quasi = "`quasi: true`, or " * (len(fitted.designs) == 1 and all_finite)
        results.warn(
            "overdispersion",
            f"The rows vary {ratio:.2g} times as much as this model allows ({p_words(p_value)}), so its standard "
            f"errors may be {ratio**0.5:.2g} times too small and its p-values far too low. Write "
            f"{random_line(fitted.job.spec.random, name)}; or else {quasi}`distribution: {other}`.",
        )


def _parameters_used(fitted: Fitted) -> float:
    """Count parameters. A predicted effect counts by how little it is shrunk, less what the fixed terms took."""
    fit, used = fitted.fit, float(len(fitted.fit.model.designs[0]))
    variances = (fit.model.factor(fit.theta) ** 2).sum(axis=1)
    for d, effect in enumerate(fit.model.effects):
        if variances[d] and not effect.predictor:
            df, size, _ = fitted.design_strata.of_effect[d]
            reliability = 1 - fit.group_effects.deviations[d] ** 2 / variances[d]
            used += reliability.sum() * df / max(size, 1)
    return round(used, 2)


def _plots(fitted: Fitted) -> tuple[Array, str]:
    """The cells of the groups and the treatments together, and the fewest columns that tell them apart."""
    dataset, rows = fitted.job.dataset, fitted.fit.prepared.rows
    groups = [variable.label for group in fitted.random.groups for variable in group.term]
    names = list(dict.fromkeys([*groups, *treatments(dataset, fitted.formulas)]))
    codes = {name: cross(dataset, [name])[0][rows] for name in names}
    plots = cross_codes(list(codes.values()), len(rows))[0]
    for name in reversed(names):
        others = [column for other, column in codes.items() if other != name]
        if others and count_combinations(*others) == plots.max() + 1:
            del codes[name]
    return plots, ":".join(name if name.isidentifier() else f"`{name}`" for name in codes)

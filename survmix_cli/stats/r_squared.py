"""Piepho's (2023) R²: the share of the variation among rows that the fixed terms explain.

    R² = S/(S + tr CV),    S = β′X′CXβ − tr(X′CX·Φ),

on the first predictor's scale, where C centres the rows and V is their covariance there.
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.fit import Fit
from survmix_cli.model.separation import find_separation

LATENT = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}  # behind a binary response


def r_squared(fit: Fit, kept_finite: bool) -> float:
    """R²; NaN if an estimate is infinite, or only a penalty or a prior has `kept_finite`."""
    model, span, weights = fit.model, fit.model.spans[0], fit.model.weights
    sides = model.family.open_sides(model.response).get(0) if kept_finite else None
    separated = sides is not None and find_separation(model.designs[0], sides) is not None
    if 0 in fit.prepared.limits or separated:
        return np.nan
    count, beta = weights.sum(), fit.theta[span]
    mean = model.designs[0] @ weights / count
    centred = count * (np.eye(len(beta)) - np.outer(mean, mean))  # the design is orthonormal
    explained = beta @ centred @ beta - np.vdot(centred, fit.covariance[span, span])
    return explained / (explained + _of_effects(fit) + _residual_variance(fit) * (count - 1))


def _of_effects(fit: Fit) -> float:
    """tr(C·ZGZ′): the rows' variances, less that of their sum over N."""
    model, weights, total = fit.model, fit.model.weights, 0.0
    covariance = model.factor(fit.theta) @ model.factor(fit.theta).T
    for d, e in zip(*np.nonzero(covariance), strict=True):
        one, two = model.effects[d], model.effects[e]
        if not one.predictor and not two.predictor:
            codes = model.groupings[one.grouping].codes
            sums = [np.bincount(codes, weights * effect.covariate) for effect in (one, two)]
            products = weights @ (one.covariate * two.covariate)
            total += covariance[d, e] * (products - sums[0] @ sums[1] / weights.sum())
    return total


def _residual_variance(fit: Fit) -> float:
    """The mean residual variance. For a count or proportion it is that of the linearised response."""
    model, family, weights = fit.model, fit.model.family, fit.model.weights
    if not isinstance(family, Glm):
        assert isinstance(family, Lifetime)
        eta = model.fixed_part(fit.theta)[: len(family.susceptible.predictors)]
        return _of_log_time(family.susceptible, eta, weights)
    trials = model.response[1]
    if family.discrete and (trials == 1).all() and family.link_name in LATENT:
        return LATENT[family.link_name]
    eta = fit.linear_predictors
    mean, scale, _ = family.parameters(eta)
    if "natural_mortality" in family.predictors:
        mean = family.link.inverse(eta[0] * family.unit)
    variances = np.exp(family.log_variance(Jet(mean), trials, Jet(scale)).value)
    variances = variances / family.location_slope(eta[0]) ** 2
    return np.average(variances, weights=weights * (mean > 1e-12 if family.discrete else 1))


def _of_log_time(family: Lifetime, eta: list[Array], weights: Array) -> float:
    parameters = family.parameters([Jet(e) for e in eta])
    _, log_sigma, shape = (jet.value + 0 * weights for jet in parameters)
    log_hazard = np.linspace(-25, 4, 300)  # the log cumulative hazard has a Gumbel distribution
    chances = np.exp(log_hazard - np.exp(log_hazard))
    z = family.inverse_survival(-np.exp(log_hazard), np.array(np.average(shape, weights=weights)))
    return np.average(np.exp(2 * log_sigma), weights=weights) * np.cov(z, aweights=chances, ddof=0)

"""What the profile likelihood still says of an infinite estimate: one end of its interval, and a test."""

from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.fit import MaximumFit
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.separation import find_separation
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.stats.profile import Z_95, End, find_ends, linear, trace_profiles


def one_sided_intervals(fit: MaximumFit, k: int, contrasts: Array, ratios: list[float]) -> Array:
    """(low, high) for each combination of predictor k's coefficients; an open end is NaN.

    The other end is where the likelihood ratio reaches its entry of `ratios`.
    """
    maximum, searches = _searches(fit, k, contrasts)
    intervals = np.full((len(contrasts), 2), np.nan)
    ends = [replace(end, root=np.sqrt(ratios[place])) for place, end in searches.items()]
    for (place, end), value in zip(searches.items(), find_ends(maximum, ends), strict=True):
        intervals[place, int(end.side > 0)] = value if np.isfinite(value) else np.nan
    return intervals


def ratios_against(fit: MaximumFit, k: int, contrasts: Array, values: Array) -> Array:
    """The likelihood ratio against each infinite combination's having this value; NaN if none is found."""
    maximum, searches = _searches(fit, k, contrasts)
    ratios = np.full(len(contrasts), np.nan)
    ends = [replace(end, guess=values[i], scale=end.scale / 100) for i, end in searches.items()]
    ratios[list(searches)] = [ratio for _, ratio in trace_profiles(maximum, ends)]
    return ratios


def _searches(fit: MaximumFit, k: int, contrasts: Array) -> tuple[Maximum, dict[int, End]]:
    """The maximum with the likelihood of all rows, and a search for each combination of known sign."""
    prepared, limit, searches = fit.prepared, fit.prepared.limits[k], {}
    likelihood = fit.maximum.working.clone(prepared.whole)
    span = prepared.whole.spans[k]
    theta = _nearly_separated(fit, k, likelihood)
    _, gradient, hessian = likelihood.exactly(theta)
    covariance = positive_inverse(-hessian)[0]
    for place, contrast in enumerate(contrasts @ prepared.whole_bases[k].to_natural):
        if side := -limit.side(contrast):
            row = np.zeros(len(theta))
            row[span] = contrast
            slope = gradient[span] @ limit.direction / (contrast @ limit.direction)
            if not abs(slope) > 1e-6:  # the likelihood is flat in this direction
                continue
            scale = min(2 / abs(slope), np.sqrt(row @ covariance @ row))
            psi = float(row @ theta)
            inside, edge = -side * np.inf, psi + side * 100 * scale
            searches[place] = End(linear(row), side, theta, covariance, psi, scale, inside, edge)
    return fit.maximum._replace(working=likelihood), searches


def _nearly_separated(fit: MaximumFit, k: int, likelihood: Likelihood) -> Array:
    """The estimate, with its infinite part reduced until the likelihood starts to fall."""
    prepared = fit.prepared
    bases = zip(prepared.whole_bases, prepared.bases, fit.model.spans, strict=True)
    parts = [whole.coordinates @ basis.to_natural @ fit.theta[span] for whole, basis, span in bases]
    theta = np.concatenate([*parts, fit.theta[fit.model.coefficients :]])
    direction = np.zeros(len(theta))
    direction[prepared.whole.spans[k]] = prepared.limits[k].direction
    for other, limit in prepared.limits.items():
        if other != k:
            theta[prepared.whole.spans[other]] += 30 * limit.direction
    # An infinite time to the event may explain no events as well as cure does.
    if k and not fit.model.family.semiparametric:
        waiting = find_separation(prepared.whole.designs[0], prepared.aside * 1)
        theta[prepared.whole.spans[0]] += 30 * waiting.direction if waiting else 0

    def acceptable(distance: float) -> bool:
        value = likelihood(theta + distance * direction).value
        return value > fit.maximum.working_loglik - Z_95**2 / 2

    # Widened by steps, since far out the arithmetic overflows.
    near, far = -1.0, 1.0
    while far < 1000 and not acceptable(far):
        near, far = far, 1.5 * far + 1
    while near > -1000 and acceptable(near):
        near, far = 1.5 * near - 1, near
    for _ in range(12):
        middle = (near + far) / 2 + 1e-4
        near, far = (near, middle) if acceptable(middle) else (middle, far)
    return theta + far * direction

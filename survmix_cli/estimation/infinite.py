"""The one finite end of the interval of an infinite estimate."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.fit import Fit
from survmix_cli.estimation.likelihood import Likelihood
from survmix_cli.estimation.newton import positive_inverse
from survmix_cli.estimation.profile import Z_95, End, find_ends, linear


def one_sided_intervals(fit: Fit, contrasts: Array, ratios: list[float]) -> Array:
    """(low, high) for each combination of the location coefficients; an open end is NaN.

    The other end is where the likelihood ratio reaches its entry of `ratios`.
    """
    prepared, intervals = fit.prepared, np.full((len(contrasts), 2), np.nan)
    assert prepared.separation is not None
    whole = prepared.whole
    likelihood = fit.maximum.working.branch(1, whole)
    theta = _nearly_separated(fit, likelihood)
    _, gradient, hessian = likelihood.exactly(theta[None], np.zeros(1, int))
    covariance = positive_inverse(-hessian)[0][0]
    places, ends = [], []
    for place, contrast in enumerate(contrasts @ prepared.whole_bases[0].to_natural):
        if side := -prepared.separation.side(contrast):
            row = np.r_[contrast, np.zeros(whole.size - len(contrast))]
            direction = prepared.separation.direction
            slope = gradient[0, : len(contrast)] @ direction / (contrast @ direction)
            scale, psi = min(2 / abs(slope), np.sqrt(row @ covariance @ row)), row @ theta
            limit = psi + side * 100 * scale
            ends.append(
                End(linear(row), side, theta, covariance, psi, scale, -side * np.inf, limit)
            )
            ends[-1].root = np.sqrt(ratios[place])
            places.append((place, int(side > 0)))
    for cell, end in zip(
        places, find_ends(likelihood, fit.maximum.working_peak, ends), strict=True
    ):
        intervals[cell] = end if np.isfinite(end) else np.nan
    return intervals


def _nearly_separated(fit: Fit, likelihood: Likelihood) -> Array:
    """The estimate, with the infinite part brought in until the likelihood starts to object."""
    prepared = fit.prepared
    assert prepared.separation is not None
    parts = [
        whole.coordinates @ basis.to_natural @ fit.theta[span]
        for whole, basis, span in zip(
            prepared.whole_bases, prepared.bases, fit.model.spans, strict=True
        )
    ]
    theta = np.concatenate([*parts, fit.theta[fit.model.coefficients :]])
    direction = np.zeros(len(theta))
    direction[: len(parts[0])] = prepared.separation.direction
    near, far = -1000.0, 1000.0
    for _ in range(22):
        middle = (near + far) / 2 + 1e-4
        value = likelihood((theta + middle * direction)[None], np.zeros(1, int)).value[0]
        acceptable = value > fit.maximum.working_peak - Z_95**2 / 2
        near, far = (near, middle) if acceptable else (middle, far)
    return theta + far * direction

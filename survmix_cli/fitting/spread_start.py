"""A start for times, most of them exact, whose spread varies by group, by reweighted least squares.

A few rows with little spread then fix the location's slopes very closely. Away from those slopes the
likelihood is not concave, and Newton's method wanders; least squares goes straight to them.
"""

from dataclasses import dataclass

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.start import with_effects
from survmix_cli.model.model import Model

ROUNDS = 5
LOG_SIZE_MEAN, LOG_SIZE_VARIANCE = -0.635, 1.234  # of log|e|, for a standard normal e
LEAST_ROWS = 3  # in a group, on average


def spread_start(model: Model) -> Array | None:
    """A starting θ by reweighted least squares; None if the model is of another kind."""
    family, varied = model.family, sorted(effect.predictor for effect in model.effects)
    if not isinstance(family, Lifetime) or family.predictors[1:] not in (("scale",), ("shape",)):
        return None
    intercepts = all(effect.is_intercept for effect in model.effects)
    if varied != [0, 1] or len(model.groupings) > 1 or not intercepts:
        return None
    exact = model.response[0] == model.response[1]
    model = model if exact.all() else model.take(np.flatnonzero(exact))
    times = model.response[0]
    small = model.rows < LEAST_ROWS * model.groupings[0].levels
    if small or len(np.unique(times)) < 0.75 * len(exact):
        return None
    theta = _reweighted(model, family, times)
    return theta if np.isfinite(theta).all() else None


def _reweighted(model: Model, family: Lifetime, times: Array) -> Array:
    location, spread = _Regression(model, 0, times.var()), _Regression(model, 1, 0.25)
    at_one, at_e = (family.starts(size)[0, 1] for size in (1.0, np.e))
    if at_e == at_one:  # the second predictor is no spread
        return np.full(1, np.nan)
    sizes = np.full(model.rows, times.std())
    precision = np.full(model.rows, 1 / LOG_SIZE_VARIANCE)
    for _ in range(ROUNDS):
        target = times + family.starts(sizes)[0, 0]
        residuals = (target - location.fit(target, sizes**-2)) / np.sqrt(1 - location.leverage)
        log_sizes = np.log(np.abs(residuals) + sizes / 100) - LOG_SIZE_MEAN
        fitted = spread.fit(at_one + (at_e - at_one) * log_sizes, precision)
        sizes = np.exp((fitted - at_one) / (at_e - at_one))
    parts = location, spread
    deviations = np.sqrt([parts[effect.predictor].variance for effect in model.effects])
    return with_effects(model, np.concatenate([part.coefficients for part in parts]), deviations)


@dataclass
class _Regression:
    """One predictor as a linear model with random intercepts. Each fit moves their variance a step."""

    model: Model
    predictor: int
    variance: float

    def fit(self, target: Array, precision: Array) -> Array:
        x, codes = self.model.designs[self.predictor], self.model.groupings[0].codes
        offset = self.model.offsets[self.predictor]
        weights = self.model.weights * precision
        columns = np.vstack([x, target if offset is None else target - offset])
        weighted = columns * weights
        post_var = 1 / (np.bincount(codes, weights) + 1 / self.variance)
        sums = np.array([np.bincount(codes, column) for column in weighted])
        products = weighted @ columns.T - (sums * post_var) @ sums.T
        try:
            self.coefficients = np.linalg.solve(products[:-1, :-1], products[:-1, -1])
        except np.linalg.LinAlgError:
            self.coefficients = np.full(len(x), np.nan)
        effects = (sums[-1] - self.coefficients @ sums[:-1]) * post_var
        self.variance = (effects @ effects + post_var.sum()) / len(effects)
        self.leverage = np.minimum(precision * post_var[codes], 0.99)
        return target - columns[-1] + self.coefficients @ x + effects[codes]

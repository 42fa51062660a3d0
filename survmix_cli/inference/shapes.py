"""The shapes of random effects that are not normal: estimates, profile intervals and their test."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.effects.flexible import Shape
from survmix_cli.families.jet import Jet
from survmix_cli.fitting.fit import Fit, MaximumFit
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.stats.profile import Z_95, End, find_ends, linear_end


class ShapeParameter(NamedTuple):
    effect: int
    shape: Shape
    place: int  # in θ
    sign: float

    def reported(self, x: float | Array) -> Array:
        return self.shape.reported(self.sign * self.shape.bounded(Jet(x)).value)


def shape_parameters(fit: Fit) -> list[ShapeParameter]:
    parameters = []
    for d, law, span in fit.model.laws:
        signs = law.signs(fit.theta[fit.model.diagonal[d]], law.bounded(fit.theta[span]))
        for j, shape in enumerate(law.shapes):
            parameters.append(ShapeParameter(d, shape, span.start + j, signs[j]))
    return parameters


class Shapes:
    """Inference on the shapes. Any shape of an effect without variance, and any end past a bound, is NaN."""

    def __init__(self, fit: MaximumFit, normal_loglik: float) -> None:
        self.fit, self.parameters = fit, shape_parameters(fit)
        self.statistic = np.maximum(2 * (fit.loglik - normal_loglik), 0.0)

    @property
    def p_value(self) -> float:
        """The p-value against normal effects; NaN for a mixture, whose likelihood ratio is not χ²."""
        regular = all(law.regular for _, law, _ in self.fit.model.laws)
        return special.chdtrc(len(self.parameters), self.statistic) if regular else np.nan

    def on_bound(self, parameter: ShapeParameter) -> bool:
        return bool(parameter.shape.on_bound(self.fit.theta[parameter.place]))

    def estimate(self, parameter: ShapeParameter) -> tuple[float, float]:
        """The estimate of a shape, and its standard error."""
        fit, place = self.fit, parameter.place
        x = fit.theta[place]
        if not fit.theta[fit.model.diagonal[parameter.effect]]:
            return np.nan, np.nan
        slope = abs(parameter.reported(x + 1e-5) - parameter.reported(x - 1e-5)) / 2e-5
        known = not (self.on_bound(parameter) or fit.maximum.solution.held[place])
        error = slope * np.sqrt(fit.covariance[place, place]) if known else np.nan
        return float(parameter.reported(x)), error

    @cached_property
    def intervals(self) -> Array:
        """The profile-likelihood limits, as (parameters, 2)."""
        limits = np.full((len(self.parameters), 2), np.nan)
        searches = [(j, end) for j, p in enumerate(self.parameters) for end in self._searches(p)]
        reached = find_ends(self.fit.maximum, [end for _, end in searches])
        for (j, end), x in zip(searches, reached, strict=True):
            parameter = self.parameters[j]
            outward = parameter.reported(end.limit) > parameter.reported(end.inside)
            if np.isfinite(x) and (end.limit - x) * end.side > 0:
                limits[j, int(outward)] = parameter.reported(x)
        return limits

    def _searches(self, parameter: ShapeParameter) -> list[End]:
        """The searches for a shape's limits. There are none for a mixture that is no better than one normal."""
        fit, law = self.fit, self.fit.model.effects[parameter.effect].law
        assert law
        if np.isnan(self.estimate(parameter)[0]) or not (law.regular or self.statistic > Z_95**2):
            return []
        shape, x = parameter.shape, fit.theta[parameter.place]
        middle = shape.middle(x)
        row = np.eye(fit.model.size)[parameter.place]
        covariance = positive_inverse(0.01 * np.eye(len(row)) - fit.maximum.solution.hessian)[0]
        scale, ends = min(np.sqrt(row @ covariance @ row), 0.5), []
        for side in (-1, 1):
            inward = side * (x - middle) < 0
            if inward or not self.on_bound(parameter):
                limit = middle + side * shape.width / 2 * (not (inward and shape.is_size))
                end = linear_end(row, fit.theta, covariance, side)
                guess = x + side * min(Z_95 * scale, abs(limit - x))
                ends.append(replace(end, guess=guess, scale=scale, limit=limit))
        return ends

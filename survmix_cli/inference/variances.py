"""Variances and correlations of random effects: estimates, profile intervals and boundary tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.families.jet import Jet, exp, log
from survmix_cli.fitting.fit import MaximumFit
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.search import fixed_effects_maximum
from survmix_cli.fitting.start import effect_sizes, off_the_boundary, with_effects
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.model.model import Model, components_of
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.newton import NewtonResult
from survmix_cli.numerics.threads import in_threads
from survmix_cli.stats.profile import Z_95, End, Quantity, find_ends, trace_profiles

FISHER_LIMIT = 3.8  # a correlation of 0.999


class BoundaryTest(NamedTuple):
    statistic: float
    df: int
    p_value: float


@dataclass
class Component:
    """A variance (one effect) or a correlation (two). What does not exist is NaN."""

    effects: tuple[int, ...]
    estimate: float
    std_error: float = np.nan
    low: float = np.nan
    high: float = np.nan
    on_boundary: bool = False
    adjusted: float = np.nan  # for the degrees of freedom that the fixed terms took


class Variances:
    def __init__(self, fit: MaximumFit, estimator: Estimator) -> None:
        self.fit, self.model, self.estimator = fit, fit.model, estimator
        self._tests: dict[tuple[int, ...], BoundaryTest] = {}

    @cached_property
    def _fixed(self) -> Solution:
        if known := self.fit.without_effects:
            return known
        plain = self.model.without_effects()
        return fixed_effects_maximum(self.estimator.without_effects, plain)[0].solution

    def _refit(self, model: Model) -> Maximum:
        """The maximum of a model with other random effects, from a fresh search."""
        start = self._fixed.theta if self._fixed.converged else self.fit.theta[: model.coefficients]
        return self.estimator.mixed_maximum(model, start, self._fixed)

    @cached_property
    def as_normal(self) -> Variances | None:
        """The variances of the fit that has normal effects in the place of the others."""
        plain = self.model.with_normal_effects()
        prepared = replace(self.fit.prepared, model=plain)
        normal = MaximumFit(prepared, self._refit(plain), self._fixed)
        return Variances(normal, self.estimator) if normal.converged else None

    def test(self, dropped: tuple[int, ...]) -> BoundaryTest:
        """The likelihood ratio against the model without these effects.

        Without them their shapes mean nothing, which would spoil the ratio's distribution, so they are normal.
        """
        if not self.model.laws:
            return self._test(dropped)
        if not (normal := self.as_normal):
            return BoundaryTest(np.nan, len(dropped), np.nan)
        return normal.test(dropped)

    def _test(self, dropped: tuple[int, ...]) -> BoundaryTest:
        if dropped in self._tests:
            return self._tests[dropped]
        df = self.model.size - self.model.without(dropped).size
        varies = self.model.deviations(self.fit.theta)[list(dropped)].any()
        gain = self.fit.loglik - self._loglik_without(dropped) if varies else 0.0
        statistic, count = np.maximum(2 * gain, 0.0), len(dropped)
        test = BoundaryTest(statistic, df, mixture_tail(statistic, df, count, df == count))
        return self._tests.setdefault(dropped, test)

    def _loglik_without(self, dropped: tuple[int, ...]) -> float:
        """The maximum log-likelihood without these effects; NaN if there is none."""
        if result := self._refit_without(dropped):
            return result.value + result.gain if result.settled else np.nan
        reduced = self.model.without(dropped)
        solution = self._refit(reduced).solution if reduced.effects else self._fixed
        return solution.loglik if solution.levelled else np.nan

    def _refit_without(self, dropped: tuple[int, ...]) -> NewtonResult | None:
        theta, reduced = self.fit.theta, self.model.without(dropped)
        sizes = np.delete(self.model.deviations(theta), dropped)
        start = with_effects(reduced, theta[: reduced.coefficients], sizes)
        return self.estimator.refit_without(self.fit, dropped, off_the_boundary(reduced, start))

    @cached_property
    def _restricted(self) -> Variances:
        restricted = self.fit.restricted
        return self if restricted is self.fit else RestrictedVariances(restricted, self.estimator)

    @cached_property
    def components(self) -> list[Component]:
        """The method's estimates, with intervals that allow for the fixed terms if they should."""
        adjusts, components = self.estimator.allows_for_fixed_terms, []
        for c in self._restricted._profiled:
            point, adjusted = self._point(c.effects), c.estimate if adjusts else np.nan
            components.append(replace(point, low=c.low, high=c.high, adjusted=adjusted))
        return components

    @cached_property
    def _profiled(self) -> list[Component]:
        order = range(len(self.model.effects))
        components = [self._point(effects) for effects in components_of(self.model.effects, order)]
        tests = in_threads(self._test, list(zip(order)), self.fit.maximum.likelihood.cost)
        zero_inside = [test.statistic < Z_95**2 for test in tests]
        searches = []
        for component in components:
            doubtful = any(zero_inside[d] for d in component.effects)
            is_variance = len(component.effects) == 1
            if doubtful:  # at a variance of zero every correlation fits equally well
                component.low, component.high = (0.0, np.nan) if is_variance else (-1.0, 1.0)
            sides = ([1] if is_variance else []) if doubtful else [-1, 1]
            searches += [(component, self._end(component, side)) for side in sides]
        limits = find_ends(self.fit.maximum, [end for _, end in searches])
        for (component, end), psi in zip(searches, limits, strict=True):
            limit = self._natural(component.effects, psi)
            setattr(component, "low" if end.side < 0 else "high", limit)
        return components

    def profiles(self) -> list[list[tuple[float, float]]]:
        """For each effect, its variance and the likelihood ratio at points across its interval."""
        if self._restricted is not self:
            return self._restricted.profiles()
        curves = []
        for d, component in enumerate(self._profiled[: len(self.model.effects)]):
            widest = component.high if np.isfinite(component.high) else 9 * component.estimate or 1
            narrowest = np.nan_to_num(component.low)
            deviations = np.linspace(0.7 * narrowest**0.5, 1.25 * widest**0.5, 9)
            if component.high < 1.5 * component.low:  # so narrow a profile is all but a parabola
                deviations = np.sqrt([component.low * 0.98, component.high * 1.02])
            deviations = deviations[deviations > 0] * self.fit.prepared.effect_units[d]
            upper = self._end(component, 1)
            ends = [replace(upper, guess=np.log(sd), slope=0.0) for sd in deviations]
            curve = [(component.estimate, 0.0)]
            if component.low == 0 < component.estimate:
                curve.append((0.0, self._test((d,)).statistic))
            points = trace_profiles(self.fit.maximum, ends)
            curves.append(curve + [(self._natural((d,), psi), lr) for psi, lr in points])
        return curves

    def _natural(self, effects: tuple[int, ...], psi: float) -> float:
        """A correlation from its Fisher z, or a variance in the data's units from its log SD."""
        if len(effects) == 2:
            return np.tanh(psi)
        return np.exp(2 * psi) / self.fit.prepared.effect_units[effects[0]] ** 2

    def _quantity(self, effects: Sequence[int]) -> Quantity:
        """The scale on which a component is profiled: log SD, or Fisher's z."""
        if len(effects) == 1:
            return partial(_log_sd, self.model, effects[0])
        return partial(_fisher_z, self.model, effects[0], effects[1])

    def _point(self, effects: tuple[int, ...]) -> Component:
        model, theta = self.model, self.fit.theta
        if not model.deviations(theta)[list(effects)].all():
            return Component(effects, 0.0 if len(effects) == 1 else np.nan, on_boundary=True)
        value = float(model.component(theta, effects, self.fit.prepared.effect_units))
        if len(effects) == 2 and abs(value) > 1 - 1e-10:
            return Component(effects, np.sign(value), on_boundary=True)
        psi, gradient, _ = self._quantity(effects)(theta)
        value = self._natural(effects, psi)
        slope = 2 * value if len(effects) == 1 else 1 - value**2
        return Component(effects, value, slope * np.sqrt(gradient @ self.fit.covariance @ gradient))

    def _end(self, component: Component, side: int) -> End:
        model, solution = self.model, self.fit.maximum.solution
        quantity = self._quantity(component.effects)
        multimodal = not all(law.regular for _, law, _ in model.laws)
        is_shape = np.arange(model.size) >= model.factor_span.stop
        held_shapes = is_shape & (solution.held | multimodal)
        covariance = positive_inverse(np.diag(held_shapes * 1e6) - solution.hessian)[0]
        # ψ is infinite on the boundary, so begin a standard error or so inside it.
        diagonal = model.diagonal
        nudge = np.minimum(np.sqrt(np.diag(covariance)[diagonal]), 2 * effect_sizes(model))
        involved = np.isin(np.arange(len(diagonal)), component.effects)
        theta = solution.theta.copy()
        theta[diagonal] += np.where(theta[diagonal] == 0, nudge * np.where(involved, 0.5, 0.1), 0)
        psi, gradient, _ = quantity(theta)
        scale = min(np.sqrt(gradient @ covariance @ gradient), 0.6)
        inside = -side * np.inf if component.on_boundary else psi
        limit = side * FISHER_LIMIT if len(component.effects) == 2 else psi + side * 10
        guess = psi + side * Z_95 * scale
        end = End(quantity, side, theta, covariance, guess, scale, inside, limit)
        end.slope, end.logarithmic, end.multimodal = -side * Z_95 / scale, True, multimodal
        if len(component.effects) == 2 and side * component.estimate > np.tanh(FISHER_LIMIT):
            end.result = side * np.inf
        return end


class RestrictedVariances(Variances):
    """The variances under Cox and Reid's adjustment, which stays as it is when one is set to zero."""

    def _refit_without(self, dropped: tuple[int, ...]) -> NewtonResult:
        free = np.ones(self.model.size)
        free[self.model.factor_span] = ~np.isin(self.model.entries[0], dropped)
        start = free * off_the_boundary(self.model, self.fit.theta)
        likelihood = self.fit.maximum.likelihood.clone()
        return likelihood.optimise_within(np.diag(free), start, 1e-5)


def mixture_tail(statistic: float, df: int, variances: int, independent: bool) -> float:
    """P(LR ≥ statistic) when the null hypothesis lies on the boundary.

    Independent variances mix χ² distributions binomially. With covariances, an equal mixture of the two
    highest is exact for one effect (Stram and Lee 1994) and an upper bound for more.
    """
    if independent:
        shares = {df - k: comb(variances, k) / 2**variances for k in range(variances + 1)}
        return sum(share * special.chdtrc(k, statistic) for k, share in shares.items() if k)
    return (special.chdtrc(df - 1, statistic) + special.chdtrc(df, statistic)) / 2


def _covariance(model: Model, d: int, e: int, theta: Array) -> Jet:
    """Entry (d, e) of LL′."""
    places = model.factor(np.arange(model.size) + 1.0).astype(int) - 1
    shared = [(int(i), int(j)) for i, j in zip(places[d], places[e], strict=True) if min(i, j) >= 0]
    return sum((Jet.variable(theta[i], i) * Jet.variable(theta[j], j) for i, j in shared), Jet(0.0))


def _dense(jet: Jet, size: int) -> tuple[float, Array, Array]:
    gradient, hessian = np.zeros(size), np.zeros((size, size))
    for key in jet.terms:
        if len(key) == 1:
            gradient[key] = jet.derivative(*key)
        else:
            hessian[key] = hessian[key[::-1]] = jet.derivative(*key)
    return jet.value, gradient, hessian


def _log_sd(model: Model, d: int, theta: Array) -> tuple[float, Array, Array]:
    return _dense(0.5 * log(_covariance(model, d, d, theta)), len(theta))


def _fisher_z(model: Model, d: int, e: int, theta: Array) -> tuple[float, Array, Array]:
    variances = _covariance(model, d, d, theta) * _covariance(model, e, e, theta)
    correlation = _covariance(model, d, e, theta) * exp(-0.5 * log(variances))
    return _dense(0.5 * (log(1 + correlation) - log(1 - correlation)), len(theta))

"""Location-scale lifetimes, log T = μ + σZ, under every kind of censoring.

A response has the fields log lower, log upper and, with delayed entry, log entry. Equal bounds
are an exact time; an infinite bound is censoring on that side.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.family import (
    FEW_OBSERVATIONS,
    SPREADS,
    Family,
    Predictors,
    Restart,
    RoughData,
)
from survmix_cli.families.jet import Jet, Key, Part, by_rows, exp, log1mexp, through, where
from survmix_cli.families.lifetimes.restarts import with_far_shapes, with_little_spread

NORMAL_QUARTILE_RANGE = 1.349
HANDFUL = 15  # events, which their groups alone may account for


class Lifetime(Family):
    """A distribution states the law of Z in three methods; everything else follows here."""

    start_shapes: tuple[float, ...] = (0.0,)
    location_is = "the scale factor"
    """What a time ratio compares when the scale or shape differs too."""

    @abstractmethod
    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        """log f(z) on exact rows and log P(Z > z) on the rest: δ log h + log S."""

    @abstractmethod
    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        """log P(Z ≤ z)."""

    @abstractmethod
    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        """The z at which log P(Z > z) takes this value."""

    def parameters(self, eta: Sequence[Jet]) -> tuple[Jet, Jet, Jet]:
        """μ, log σ and the shape. One that has no predictor is zero."""
        named, zero = dict(zip(self.predictors, eta, strict=True)), Jet(0.0)
        return named["location"], named.get("scale", zero), named.get("shape", zero)

    def predictor_values(self, mu: Part, log_sigma: Part, shape: float) -> list[Part]:
        """The inverse of `parameters`, near enough for a start."""
        named = {"location": mu, "scale": log_sigma, "shape": shape}
        return [named[name] for name in self.predictors if name in named]

    def log_likelihood(self, response: Array, eta: Sequence[Jet]) -> Jet:
        lower, upper = response[0], response[1]
        parameters = self.parameters(eta)
        timed = (lower == upper) | (upper == np.inf)
        total = by_rows(timed, self._exact_or_right, self._bracketed, lower, upper, *parameters)
        if len(response) == 2:
            return total
        return total - self.log_survival_to_entry(response[2], parameters)

    def log_survival_to_entry(self, entry: Array, parameters: Sequence[Jet]) -> Jet:
        return by_rows(entry > -np.inf, self._survival, _certain, entry, *parameters)

    def _exact_or_right(self, t: Array, upper: Array, mu: Jet, log_sigma: Jet, shape: Jet) -> Jet:
        exact = t == upper
        law = partial(self.log_density_or_survival, exact=exact)
        standard = through(law, _standardise(t, mu, log_sigma), shape)
        return standard + (log_sigma + t) * np.where(exact, -1.0, 0.0)  # dz/dt = 1/(σt)

    def _bracketed(self, lower: Array, upper: Array, *parameters: Jet) -> Jet:
        return by_rows(lower == -np.inf, self._left, self._interval, lower, upper, *parameters)

    def _left(self, _: Array, upper: Array, mu: Jet, log_sigma: Jet, shape: Jet) -> Jet:
        return through(self.log_cdf, _standardise(upper, mu, log_sigma), shape)

    def _interval(self, lower: Array, upper: Array, *parameters: Jet) -> Jet:
        before = self._survival(lower, *parameters)
        after = self._survival(upper, *parameters)
        # Far in a tail the difference overflows or vanishes, and the nearer bound is all of it.
        late = after.value < before.value - 600
        inside = where(late, before, before + log1mexp(after - before))
        early = after.value > -1e-100
        return by_rows(
            early, self._early, lambda inside, *_: inside, inside, lower, upper, *parameters
        )

    def _early(self, _: Jet, lower: Array, upper: Array, *parameters: Jet) -> Jet:
        by_upper = self._left(lower, upper, *parameters)
        return by_upper + log1mexp(self._left(lower, lower, *parameters) - by_upper)

    def _survival(self, time: Array, mu: Jet, log_sigma: Jet, shape: Jet) -> Jet:
        law = partial(self.log_density_or_survival, exact=np.asarray(False))
        return through(law, _standardise(time, mu, log_sigma), shape)

    def log_survival(self, log_time: Array, eta: Sequence[Array]) -> Array:
        """log S(t), for any t from 0 to ∞."""
        finite = np.isfinite(log_time)
        parameters = self.parameters([Jet(values) for values in eta])
        inside = self._survival(np.where(finite, log_time, 0.0), *parameters).value
        return np.where(finite, inside, np.where(log_time > 0, -np.inf, 0.0))

    def log_time(self, log_survival: Array, eta: Sequence[Array]) -> Array:
        """The inverse of `log_survival`."""
        mu, log_sigma, shape = (p.value for p in self.parameters([Jet(values) for values in eta]))
        return mu + np.exp(log_sigma) * self.inverse_survival(log_survival, shape)

    def location_weights(self, response: Array, eta: Sequence[Jet]) -> Jet:
        """Observed, since the expected information depends on how follow-up would have ended."""
        order = max(x.order for x in eta)
        variables = [Jet.variable(x.value, k, 2 + order) for k, x in enumerate(eta)]
        terms = self.log_likelihood(response[:2], variables)
        slopes: dict[Key, Part] = {(k,): terms.derivative(0, 0, k) for k in range(len(eta) * order)}
        curvature = Jet(terms.derivative(0, 0), slopes, order)
        return -through(lambda *_: curvature, *eta) * exp(2 * self.parameters(eta)[1])

    def known_shifts(self, response: Array, eta: Sequence[Array]) -> tuple[Array, Array]:
        mu, log_sigma, _ = (p.value for p in self.parameters([Jet(values) for values in eta]))
        exact = response[0] == response[1]
        return np.where(exact, response[0] - mu, 0), np.where(exact, np.exp(-2 * log_sigma), 0)

    def rough_location(self, response: Array) -> Array:
        lower, upper = response[0], response[1]
        # A censored time lies somewhat beyond its bound.
        low = np.where(lower == -np.inf, upper - 1, lower)
        return (low + np.where(upper == np.inf, lower + 1, upper)) / 2

    def starts(self, spread: float | Array) -> Array:
        """For each start shape, match the median and quartiles of the residuals."""
        rows = []
        for shape in self.start_shapes:
            early, median, late = self.inverse_survival(np.log([0.75, 0.5, 0.25]), np.array(shape))
            sigma = spread * NORMAL_QUARTILE_RANGE / (late - early)
            values = self.predictor_values(-sigma * median, np.log(sigma), shape)
            rows.append(np.broadcast_arrays(*values))
        return np.array(rows)

    def open_sides(self, response: Array) -> dict[int, Array]:
        right, left = response[1] == np.inf, response[0] == -np.inf
        return {0: (right.astype(np.int8) - left) * self.lengthens}

    @property
    def susceptible(self) -> Lifetime:
        """The distribution of those who have the event in the end: everyone, unless some are cured."""
        return self

    def restarts(
        self, data: RoughData, eta: Predictors, coefficients: int, groups: int
    ) -> list[Restart]:
        lower, upper = data.response[:2]
        events, starts = data.weights @ (upper < np.inf), list[Restart]()
        if self.predictors[1:3] == ("scale", "shape") and events <= FEW_OBSERVATIONS:
            starts += with_far_shapes(self.susceptible, eta)
        few_exact = events <= HANDFUL and np.count_nonzero(lower == upper) <= coefficients + groups
        if groups and few_exact and SPREADS.intersection(self.predictors):
            starts.append(with_little_spread(self.susceptible, eta))
        return starts

    def log_spread(self, response: Array, eta: Sequence[Jet]) -> Array:
        return 2 * self.parameters(eta)[1].value

    def small_sample_share(self, k: int, response: Array, weights: Array) -> float:
        """Censoring makes Wald's test of a location cautious, by as much once half are censored."""
        seen = np.average(response[1] < np.inf, weights=weights)
        return 1.0 if self.predictors[k] in SPREADS else max(2 * seen - 1, 0) * (not k)


def _standardise(log_time: Array, mu: Jet, log_sigma: Jet) -> Jet:
    return (Jet(log_time) - mu) * exp(-log_sigma)


def _certain(*_: object) -> Jet:
    return Jet(0.0)

"""Distributions of a count, a proportion or a measurement, stated through their mean.

A response has the fields y, the number of trials n (1 if there are none), and each row's constant
in the log-likelihood. μ is the mean of y/n. The predictors, by name:

    location            link(μ), in multiples of `unit`
    scale               the distribution's own dispersion
    zero_inflation      logit of the chance of a structural zero
    natural_mortality   logit of c, where the chance of a response is c + (1 − c)μ
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.family import (
    FAR,
    FEW_OBSERVATIONS,
    PINNED,
    Family,
    Predictors,
    Restart,
    RoughData,
)
from survmix_cli.families.glms.links import LINKS, Link
from survmix_cli.families.jet import Jet, exp, log1mexp, softplus, through
from survmix_cli.families.mixture import log_mixture

NO_DISPERSION = -10.0  # on the log scale
STARTS = {"zero_inflation": -1.5, "natural_mortality": -2.5}


class Mean(NamedTuple):
    """μ in whichever form a distribution wants it."""

    link: Link
    eta: Jet
    natural: Jet | None = None

    @property
    def itself(self) -> Jet:
        return exp(self.log) if self.natural else self.link.mean(self.eta)

    @property
    def log(self) -> Jet:
        return log1mexp(self.log_rest) if self.natural else self.link.log_mean(self.eta)

    @property
    def log_rest(self) -> Jet:
        log_rest = self.link.log_rest(self.eta)
        return log_rest - softplus(self.natural) if self.natural else log_rest


class Glm(Family):
    discrete = False
    bounded = False  # μ is a proportion

    def __init__(self, predictors: tuple[str, ...], link: str = "identity") -> None:
        super().__init__(predictors)
        self.link_name = link

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def open_ended(self) -> bool:
        """Whether every location gives a possible mean."""
        return len(self.link.open_sides) > self.bounded

    @abstractmethod
    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        """Without the constant."""

    @abstractmethod
    def constant(self, y: Array, n: Array) -> Array: ...

    @abstractmethod
    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        """Of y/n."""

    @abstractmethod
    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array: ...

    @abstractmethod
    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array: ...

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> Array | None:
        """Each row's, scaled; None where μ = y is not the best fit to one row."""
        return None

    def start_scale(self, spread: float) -> float:
        return -1.0

    def encode(self, y: Array, n: Array) -> Array:
        return np.array(np.broadcast_arrays(y, n, self.constant(y, n)))

    def named(self, eta: Sequence[Jet]) -> tuple[Mean, Jet, Jet | None]:
        """The mean, the scale and the logit of a structural zero."""
        by_name = dict(zip(self.predictors, eta, strict=True))
        mean = Mean(self.link, by_name["location"] * self.unit, by_name.get("natural_mortality"))
        return mean, by_name.get("scale", Jet(0.0)), by_name.get("zero_inflation")

    def parameters(self, eta: Sequence[Array]) -> tuple[Array, Array, Array]:
        """μ, the scale and the chance of a structural zero, as plain arrays of one shape."""
        mean, scale, zero = self.named([Jet(values) for values in eta])
        chance = special.expit(zero.value) if zero else 0.0
        found = np.broadcast_arrays(mean.itself.value, scale.value, chance)
        return found[0], found[1], found[2]

    def log_likelihood(self, response: Array, eta: Sequence[Jet]) -> Jet:
        (y, n, constant), (mean, scale, zero) = response, self.named(eta)
        log_f = self.log_density(y, n, mean, scale) + constant
        return log_mixture(-zero, log_f, y == 0) if zero else log_f

    def moments(self, n: Array, eta: Sequence[Array]) -> tuple[Array, Array]:
        """The mean and variance of y/n, structural zeros included."""
        mu, scale, zero = self.parameters(eta)
        variance = np.exp(self.log_variance(Jet(mu), n, Jet(scale)).value)
        return (1 - zero) * mu, (1 - zero) * (variance + zero * mu * mu)

    def location_slope(self, location: Array) -> Array:
        return self.link.slope(location * self.unit) * self.unit

    def location_weights(self, response: Array, eta: Sequence[Jet]) -> Jet:
        plain = Jet(-PINNED if self.vanishing_scale else 0.0)
        log_variance = self.log_variance(self.named(eta)[0].itself, response[1], plain)
        mu = self.link.mean(Jet.variable(eta[0].value, 0) * self.unit)
        slope = Jet(mu.derivative(0), {(0,): mu.derivative(0, 0)}, 1)
        return through(lambda _: slope * slope, eta[0]) * exp(-log_variance)

    def at_most(self, y: Array, n: Array, eta: Sequence[Array]) -> Array:
        mu, scale, zero = self.parameters(eta)
        if not self.discrete:
            return self.cdf(y, n, mu, scale)
        return np.where(y < 0, 0, zero + (1 - zero) * self.cdf(np.maximum(y, 0), n, mu, scale))

    def simulate(self, n: Array, eta: Sequence[Array], rng: np.random.Generator) -> Array:
        """A mean outside the distribution's range, as some links allow, is brought to its edge."""
        mu, scale, zero = self.parameters(eta)
        if self.bounded or self.discrete or self.link_name != "identity":
            mu = np.clip(np.nan_to_num(mu), 1e-12, 1 - 1e-12 if self.bounded else 1e15)
        y = self.draw(n, mu, scale, rng).astype(float)
        return self.encode(y * (rng.random(y.shape) >= zero) if zero.any() else y, n)

    def rough_mean(self, response: Array) -> Array:
        """y/n, kept inside the range of μ."""
        y, n = response[:2]
        return (y + 0.5) / (n + self.bounded) if self.discrete else y

    def rough_location(self, response: Array) -> Array:
        return self.link.forward(self.rough_mean(response)) / self.unit

    def unit_for(self, response: Array) -> float:
        """A link that keeps the response's units would otherwise make the search depend on them."""
        if self.link.open_sides:
            return 1.0
        linked = self.link.forward(self.rough_mean(response))
        return float(linked.std()) if 0 < np.ptp(linked) < np.inf else 1.0

    def starts(self, spread: float) -> Array:
        constants = STARTS | {"location": 0.0, "scale": self.start_scale(spread)}
        return np.array([[constants[name] for name in self.predictors]])

    def open_sides(self, response: Array) -> dict[int, Array]:
        y, n = response[:2]
        lowest = (y == 0) & (-1 in self.link.open_sides)
        highest = (y == n) & (1 in self.link.open_sides)
        return {0: 1 * highest - lowest} if self.discrete else {}

    def can_be_certain(self, response: Array) -> Array:
        """A natural death may come at any dose, and a structural zero too."""
        other_cause = np.where(response[0] == 0, "natural_mortality", "zero_inflation")
        return ~np.isin(other_cause, self.predictors)

    def far_sides(self, response: Array, eta: list[Array]) -> dict[int, Array]:
        sides = {}
        for k, name in enumerate(self.predictors):
            if name in STARTS or (name == "scale" and self.vanishing_scale):
                sides[k] = 1 * ((eta[k] > FAR) & (name == "zero_inflation")) - (eta[k] < -FAR)
        if "natural_mortality" in self.predictors:  # a treatment may kill no more than nature does
            sides[0] = -1 * (self.link.log_mean(Jet(eta[0])).value < -FAR)
        return sides

    def start_predictors(self, data: RoughData, weights: Array | None = None) -> list[Predictors]:
        """If the link can leave the range of μ, a flat start is added, which is at least within it."""
        starts = super().start_predictors(data, weights)
        flat = [[np.full_like(location, location.mean()), *rest] for location, *rest in starts]
        return starts if self.open_ended else starts + flat

    def start_spread(self, data: RoughData) -> float:
        """Rough logits and logs of counts are mostly noise, so their spread is not used."""
        if self.discrete and self.link.open_sides:
            return 1.0
        return max(super().start_spread(data), 0.1 * self.discrete)

    def restarts(
        self, data: RoughData, eta: Predictors, coefficients: int, groups: int
    ) -> list[Restart]:
        """With few rows, the groups may account for all the variation that the dispersion took."""
        few = groups and len(data.weights) <= FEW_OBSERVATIONS
        if not (few and self.vanishing_scale) or eta[1].min() < NO_DISPERSION:
            return []
        return [Restart([eta[0], 0 * eta[1] + NO_DISPERSION, *eta[2:]])]

    def log_spread(self, response: Array, eta: Sequence[Jet]) -> Array:
        mean, scale, _ = self.named(eta)
        return self.log_variance(mean.itself, response[1], scale).value

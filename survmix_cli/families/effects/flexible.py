"""Laws that a fit can give a random intercept in place of the normal.

Each is the law of u, with mean 0 and variance 1, so that b = σu keeps the meaning of σ and of the
fixed intercept. At a shape of zero each is the normal.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, Part, exp, log, primitive, softplus, where
from survmix_cli.families.lifetimes import generalized_gamma
from survmix_cli.families.lifetimes.lognormal import log_normal_cdf, log_normal_density
from survmix_cli.families.special import polygamma

GRID = np.linspace(-14, 14, 701)  # wide and fine enough for any shape within the bounds


class Shape(NamedTuple):
    """A parameter of a law. The search moves x in bound·sin(x/bound), so a bound is an ordinary point."""

    name: str
    bound: float
    reported: Callable[[Array], Array]  # rises with the bounded value
    is_size: bool = False  # only its distance from zero matters

    def bounded(self, x: Jet) -> Jet:
        return _sin(x / self.bound) * self.bound

    def on_bound(self, x: Array) -> Array:
        return np.abs(np.sin(x / self.bound)) > 0.999

    def middle(self, x: float) -> float:
        """Of the stretch between two bounds that x is on."""
        return np.round(x / self.width) * self.width

    @property
    def width(self) -> float:
        return np.pi * self.bound

    def unbounded(self, value: float) -> float:
        return self.bound * np.arcsin(np.clip(value / self.bound, -1, 1))


class Flexible(ABC):
    shapes: tuple[Shape, ...]
    starts: tuple[tuple[float, ...], ...]
    parts = 1  # each has one peak, and is integrated on nodes of its own
    regular = True  # the likelihood ratio against the normal is χ²
    cost = 6.0  # about the degrees of freedom that its shape takes from a test, by simulation

    @abstractmethod
    def _log_density(self, u: Jet, part: Array, *shape: Jet) -> Jet: ...

    @abstractmethod
    def _draw(self, size: tuple[int, int], rng: np.random.Generator, *shape: float) -> Array: ...

    def signs(self, sigma: float, shape: list[Part]) -> Array:
        """What turns these shapes into those of the same effects with σ > 0."""
        return np.copysign([1.0], sigma)

    def _edge(self, *shape: Array) -> tuple[Array, Array] | None:
        """Where the density falls away on its short side, and over what width; negative on the right."""
        return None

    def warp(self, v: Jet, x: Part) -> tuple[Jet, Jet]:
        """u(v) and log du/dv. It slows down at the law's edge, which is then smooth in v."""
        if (edge := self._edge(*self.bounded(x))) is None:
            return v, 0 * v
        side, width = np.copysign(2, edge[1]), np.abs(edge[1])
        beyond = (v - (edge[0] + 0.7 * edge[1])) * side
        u = v + softplus(-beyond) * ((1 - width) / side)
        return u, log(1 - exp(-softplus(beyond)) * (1 - width))

    def bounded(self, x: Part) -> list[Part]:
        return [s.bounded(Jet(xj)).value for s, xj in zip(self.shapes, x, strict=True)]

    def log_ratio(self, u: Jet, part: Array, x: Sequence[Jet]) -> Jet:
        """The log of this part's density over the standard normal's."""
        shape = [s.bounded(xj) for s, xj in zip(self.shapes, x, strict=True)]
        return self._log_density(u, part, *shape) - log_normal_density(u)

    def density(self, u: Array, x: Array) -> Array:
        shape = [Jet(value) for value in self.bounded(x)]
        logs = [self._log_density(Jet(u), np.array(k), *shape).value for k in range(self.parts)]
        return np.exp(logs).sum(axis=0)

    def rule(self, x: Array, points: int) -> tuple[Array, Array]:
        """Gauss's nodes and weights for this law, as Golub and Welsch find them."""
        weights = np.sqrt(self.density(GRID, x))[:, None]
        polynomials = np.linalg.qr(hermevander(GRID, points - 1) * weights)[0]
        nodes, vectors = np.linalg.eigh(polynomials.T * GRID @ polynomials)
        return nodes, vectors[0] ** 2

    def draw(self, x: Array, size: tuple[int, int], rng: np.random.Generator) -> Array:
        return self._draw(size, rng, *self.bounded(x))


@primitive
def _sin(x: Part) -> Iterator[Part]:
    yield from (np.sin(x), np.cos(x), -np.sin(x), -np.cos(x))


@primitive
def _sinh(x: Part) -> Iterator[Part]:
    yield from [np.sinh(x), np.cosh(x)] * 2


def _log_gamma_skewness(q: Array) -> Array:
    k = 1 / np.maximum(q * q, 1e-16)
    return -np.sign(q) * special.polygamma(2, k) / special.polygamma(1, k) ** 1.5


class LogGamma(Flexible):
    """Minus the log of a gamma variable of shape 1/q², over q: skewed to the right if q > 0."""

    shapes = (Shape("skewness", 3.0, _log_gamma_skewness),)
    starts = ((0.4,), (-0.4,))

    @staticmethod
    def _moments(q: Jet) -> tuple[Jet, Jet]:
        """The mean and SD of Prentice's variable. Near q = 0 they are series."""
        small, square = np.abs(q.value) < 0.05, q * q
        away = where(small, Jet(1.0), q)
        k = exp(-log(away * away))
        mean = where(small, -q * (0.5 + square * (1 / 12)), (polygamma(0, k) - log(k)) * k * away)
        variance = where(small, 1 + square * (0.5 + square * (1 / 6)), polygamma(1, k) * k)
        return mean, exp(0.5 * log(variance))

    def _edge(self, *shape: Array) -> tuple[Array, Array]:
        (q,) = shape
        mean, sd = (moment.value for moment in self._moments(Jet(q)))
        return mean / sd, np.copysign(1 / (sd * np.sqrt(1 + q * q)), q)

    def _log_density(self, u: Jet, part: Array, *shape: Jet) -> Jet:
        (q,) = shape
        mean, sd = self._moments(q)
        return generalized_gamma.log_density(mean - sd * u, q) + log(sd)

    def _draw(self, size: tuple[int, int], rng: np.random.Generator, *shape: float) -> Array:
        q = np.copysign(max(abs(shape[0]), 1e-4), shape[0])
        mean, sd = self._moments(Jet(q))
        return (mean.value - np.log(rng.gamma(q**-2, q**2, size)) / q) / sd.value


def _skew_normal_skewness(x: Array) -> Array:
    mean = np.tanh(x) * np.sqrt(2 / np.pi)
    return (2 - np.pi / 2) * (mean / np.sqrt(1 - mean**2)) ** 3


class SkewNormal(Flexible):
    """The density 2φ(w)Φ(αw), with α = sinh x. The likelihood levels off at α = 0: try each side."""

    shapes = (Shape("skewness", 3.0, _skew_normal_skewness),)
    starts = ((1.3,), (-1.3,))

    @staticmethod
    def _moments(alpha: Jet) -> tuple[Jet, Jet]:
        mean = alpha * exp(-0.5 * log(1 + alpha * alpha)) * np.sqrt(2 / np.pi)
        return mean, exp(0.5 * log(1 - mean * mean))

    def _edge(self, *shape: Array) -> tuple[Array, Array]:
        (x,) = shape
        mean, sd = (moment.value for moment in self._moments(Jet(np.sinh(x))))
        return -mean / sd, np.copysign(1 / (sd * np.cosh(x)), x)

    def _log_density(self, u: Jet, part: Array, *shape: Jet) -> Jet:
        alpha = _sinh(shape[0])
        mean, sd = self._moments(alpha)
        w = mean + sd * u
        return log(2 * sd) + log_normal_density(w) + log_normal_cdf(alpha * w)

    def _draw(self, size: tuple[int, int], rng: np.random.Generator, *shape: float) -> Array:
        (x,) = shape
        mean, sd = self._moments(Jet(np.sinh(x)))
        w = np.tanh(x) * np.abs(rng.standard_normal(size)) + rng.standard_normal(size) / np.cosh(x)
        return (w - mean.value) / sd.value


class NormalMixture(Flexible):
    """Two normals of one variance. A share p of the groups is in the second, d of its SDs higher."""

    shapes = Shape("share", 4.0, special.expit), Shape("separation", 3.0, np.sinh, True)
    starts = (0.0, 1.5), (0.0, 2.6), (-1.3, 1.8), (1.3, 1.8), (-3.0, 2.1), (3.0, 2.1)
    parts, regular, cost = 2, False, 18.0

    def signs(self, sigma: float, shape: list[Part]) -> Array:
        return np.copysign(1.0, [sigma * shape[1], shape[1]])

    def _log_density(self, u: Jet, part: Array, *shape: Jet) -> Jet:
        logit, distance = shape[0], _sinh(shape[1])
        share = exp(-softplus(-logit))
        log_sd = 0.5 * log(1 + share * (1 - share) * distance * distance)  # of the whole
        within = u * exp(log_sd) - (part - share) * distance
        return logit * part - softplus(logit) + log_sd + log_normal_density(within)

    def _draw(self, size: tuple[int, int], rng: np.random.Generator, *shape: float) -> Array:
        share, distance = special.expit(shape[0]), np.sinh(shape[1])
        w = rng.standard_normal(size) + ((rng.random(size) < share) - share) * distance
        return w / np.sqrt(1 + share * (1 - share) * distance**2)


FLEXIBLE = {"log-gamma": LogGamma(), "skew-normal": SkewNormal(), "mixture": NormalMixture()}

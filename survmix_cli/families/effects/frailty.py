"""Frailties Z whose Laplace transform is known: L(s) = E exp(−sZ) = exp(−ψ(s)).

A group with n deaths and cumulative hazard s contributes Mₙ(s) = E[Zⁿ exp(−sZ)]. With κ = ψ′,

    Mₙ = L κⁿ Σⱼ Cₙⱼ yʲ,    j = 0 … n − 1,

where the Cₙⱼ are generalised Stirling numbers, which do not depend on s. No term is negative, so
the sum is safe in logs for any n. Each law has one parameter v ≥ 0, and at v = 0 Z is 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, Key, exp, expm1, log, log1p, through

LEAST = 1e-10  # added to v, since the formulas divide by it
MOST_PIECES = 200

LogMoments = Callable[[Jet, Jet], Jet]
"""log Mₙ for each group, given s and v."""


class Frailty(ABC):
    unseen = 0.0  # the log of the mean frailty, which a group that was never at risk keeps

    @abstractmethod
    def psi(self, s: Jet, v: Jet) -> Jet: ...

    @abstractmethod
    def log_kappa(self, s: Jet, v: Jet) -> Jet:
        """The log of the mean frailty among those who survive s."""

    @abstractmethod
    def log_sums(self, deaths: Array) -> LogMoments:
        """log Σ Cₙⱼ yʲ, for groups with these n."""

    @abstractmethod
    def draw(self, v: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array: ...

    def log_moments(self, deaths: Array) -> LogMoments:
        log_sums = self.log_sums(deaths)

        def log_moments(s: Jet, v: Jet) -> Jet:
            v = v + LEAST
            return self.log_kappa(s, v) * deaths - self.psi(s, v) + log_sums(s, v)

        return log_moments

    def kendall_tau(self, v: float) -> float:
        """1 − 4 ∫ s L′(s)² ds, by the trapezoid rule in log s."""
        log_s, spread = np.arange(-30, 600, 0.1), Jet(v + LEAST)
        s = Jet(np.exp(log_s))
        log_terms = 2 * (log_s + self.log_kappa(s, spread).value - self.psi(s, spread).value)
        return float(1 - 0.4 * np.exp(log_terms).sum()) if v else 0.0

    def draw_effects(self, sigma: float, size: tuple[int, int], rng: np.random.Generator) -> Array:
        """Draws of log Z, for v = σ²."""
        return np.log(self.draw(sigma**2, size, rng))


@dataclass(frozen=True)
class Gamma(Frailty):
    """Mean 1 and variance v."""

    def psi(self, s: Jet, v: Jet) -> Jet:
        return log1p(v * s) * exp(-log(v))

    def log_kappa(self, s: Jet, v: Jet) -> Jet:
        return -log1p(v * s)

    def log_sums(self, deaths: Array) -> LogMoments:
        before, n = np.maximum(np.arange(-1, deaths.max()), 0), deaths.astype(int)
        # Here the sum is the product (1 + v)(1 + 2v)…(1 + (n − 1)v).
        return lambda _, v: log1p(v * before).map(lambda part: np.cumsum(part)[n])

    def draw(self, v: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.gamma(1 / (v + LEAST), v + LEAST, shape)

    def kendall_tau(self, v: float) -> float:
        return v / (v + 2)


@dataclass(frozen=True)
class PowerVariance(Frailty):
    """Mean 1 and variance v. A power of −½ is the inverse Gaussian, and one above 0 compound Poisson."""

    power: float

    def psi(self, s: Jet, v: Jet) -> Jet:
        m, c = self.power, v * (1 / (self.power + 1))
        return expm1(log1p(c * s) * -m) * exp(-log(c)) * (-1 / m)

    def log_kappa(self, s: Jet, v: Jet) -> Jet:
        return log1p(v * s * (1 / (self.power + 1))) * -(self.power + 1)

    def log_sums(self, deaths: Array) -> LogMoments:
        m, polynomials = self.power, _Polynomials(deaths)

        def log_sums(s: Jet, v: Jet) -> Jet:
            c = v * (1 / (m + 1))
            return through(polynomials, log(c) + log1p(c * s) * m, Jet(m + 1))

        return log_sums

    def draw(self, v: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        m, c = self.power, (v + LEAST) / (self.power + 1)
        if m > 0:
            return rng.gamma(m * rng.poisson(1 / (m * c), shape), c)
        if m == -0.5:
            return rng.wald(1, 1 / (v + LEAST), shape)
        if (pieces := int(np.ceil(-1 / (m * c)))) > MOST_PIECES:  # too near the gamma to tell
            return Gamma().draw(v, shape, rng)
        # A sum of tilted stable pieces, each so small that over a third of its proposals are kept.
        total, size = np.zeros(shape).ravel(), (-m * c * pieces) ** (1 / m)
        for _ in range(pieces):
            waiting = np.arange(len(total))
            while len(waiting):
                proposed = size * _stable(-m, waiting.shape, rng)
                kept = proposed < rng.standard_exponential(waiting.shape)
                total[waiting[kept]] += c * proposed[kept]
                waiting = waiting[~kept]
        return total.reshape(shape)

    def kendall_tau(self, v: float) -> float:
        """A compound Poisson group may never die, and two infinite times have no order."""
        return super().kendall_tau(v) if self.power < 0 else np.nan


@dataclass(frozen=True)
class PositiveStable(Frailty):
    """ψ = sᵃ, with the index a = 1/(1 + v). It has no mean or variance."""

    def psi(self, s: Jet, v: Jet) -> Jet:
        return exp(log(s) * exp(-log1p(v)))

    def log_kappa(self, s: Jet, v: Jet) -> Jet:
        log_index = -log1p(v)
        return log_index + log(s) * expm1(log_index)

    def log_sums(self, deaths: Array) -> LogMoments:
        polynomials = _Polynomials(deaths)

        def log_sums(s: Jet, v: Jet) -> Jet:
            log_index = -log1p(v)
            return through(polynomials, -(log_index + log(s) * exp(log_index)), -expm1(log_index))

        return log_sums

    def draw(self, v: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return _stable(1 / (1 + v), shape, rng) if v else np.ones(shape)

    def kendall_tau(self, v: float) -> float:
        return v / (1 + v)

    unseen = np.nan  # there is no mean


def lognormal_tau(v: float) -> float:
    """Kendall's τ is E[((Z − Z′)/(Z + Z′))²] for two independent frailties."""
    z = np.linspace(-8, 8, 1601)
    return float(np.average(np.tanh(np.sqrt(v / 2) * z) ** 2, weights=np.exp(-z * z / 2)))


def load_frailty(name: str, power: float | None) -> Frailty | None:
    """None for `normal`, which has no closed form."""
    if name in ("normal", "positive-stable"):
        return None if name == "normal" else PositiveStable()
    power = {"gamma": 0, "inverse-gaussian": -0.5}.get(name, power)
    return PowerVariance(power) if power else Gamma()


def _stable(a: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Kanter's (1975) representation."""
    angle, wait = rng.uniform(0, np.pi, shape), rng.standard_exponential(shape)
    tail = (np.sin((1 - a) * angle) / wait) ** ((1 - a) / a)
    return np.sin(a * angle) / np.sin(angle) ** (1 / a) * tail


class _Polynomials:
    """log Σⱼ Cₙⱼ yʲ for each group. The terms of all groups lie end to end."""

    def __init__(self, deaths: Array) -> None:
        lengths = np.maximum(deaths, 1).astype(int)
        orders, kind = np.unique(lengths, return_inverse=True)
        self.orders, self.starts = tuple(orders.tolist()), np.cumsum(lengths) - lengths
        self.group = np.repeat(np.arange(len(lengths)), lengths)
        self.j = np.arange(len(self.group)) - self.starts[self.group]
        self.place = (np.cumsum(orders) - orders)[kind][self.group] + self.j

    def __call__(self, log_y: Jet, gap: Jet) -> Jet:
        """For `through`: derivative 0 is in log y, and 1 in the gap between the power and −1."""
        log_c, slope, curvature = _stirling(float(gap.value), self.orders)[:, self.place]
        terms = log_c + self.j * log_y.value[self.group]
        largest = np.maximum.reduceat(terms, self.starts)
        shares = np.exp(terms - largest[self.group])
        total = np.add.reduceat(shares, self.starts)

        def mean(values: Array) -> Array:
            return np.add.reduceat(shares * values, self.starts) / total

        by_y = mean(self.j)
        centred = self.j - by_y[self.group]
        taylor: dict[Key, Array] = {(0,): by_y, (0, 0): mean(centred**2) / 2}
        if gap.order:
            by_gap = taylor[(1,)] = mean(slope)
            taylor |= {(0, 1): mean(centred * slope), (1, 1): (mean(curvature) - by_gap**2) / 2}
        return Jet(largest + np.log(total), taylor, max(log_y.order, gap.order))


@lru_cache(maxsize=4)
def _stirling(gap: float, orders: tuple[int, ...]) -> Array:
    """log C, C′/C and C″/C for these n, from Cₙ₊₁,ⱼ = Cₙⱼ + (j − 1 + (n + 1 − j)·gap) Cₙ,ⱼ₋₁."""
    table, kept, wanted = np.zeros((3, orders[-1] + 1)), [], set(orders)
    table[0, 1:] = -np.inf
    counts = np.arange(orders[-1] + 1.0)
    for n in range(1, orders[-1] + 1):
        if n in wanted:
            kept.append(table[:, :n].copy())
        (log_c, slope, curvature), later = table[:, :n], table[:, 1 : n + 1]
        factor = counts[:n] + gap * counts[n:0:-1]
        added, log_slope = log_c + np.log(factor), counts[n:0:-1] / factor
        total = np.logaddexp(later[0], added)
        moved = np.array([slope + log_slope, curvature + 2 * log_slope * slope])
        later[1:] = later[1:] * np.exp(later[0] - total) + np.exp(added - total) * moved
        later[0] = total
    return np.concatenate(kept, axis=1)

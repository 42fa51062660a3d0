"""Continuous measurements."""

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.glms.glm import Glm, Mean
from survmix_cli.families.jet import Jet, exp, log
from survmix_cli.families.special import log_gamma


class Normal(Glm):
    """The scale is the log of the residual SD."""

    open_ended = True

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        z = (y - mean.itself) * exp(-scale)
        return z * z * -0.5 - scale

    def constant(self, y: Array, n: Array) -> Array:
        return np.array(-np.log(2 * np.pi) / 2)

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return scale * 2.0

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return special.ndtr((y - mu) * np.exp(-scale))

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        return rng.normal(mu, np.exp(scale))

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return ((y - mu) * np.exp(-scale)) ** 2

    def rough_mean(self, response: Array) -> Array:
        y = response[0]
        return y if self.link_name == "identity" else np.maximum(y, np.abs(y).mean() / 20)

    def start_scale(self, spread: float) -> float:
        return np.log(spread * self.unit)


class Gamma(Glm):
    """The variance is φμ², and the scale is log φ."""

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        shape, log_ratio = exp(-scale), np.log(y) - mean.log
        return shape * (log_ratio - exp(log_ratio) - scale) - log_gamma(shape)

    def constant(self, y: Array, n: Array) -> Array:
        return -np.log(y)

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return scale + 2 * log(mu)

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return special.gammainc(np.exp(-scale), y / mu * np.exp(-scale))

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        mu = np.maximum(mu, 1e-300)
        return np.maximum(rng.gamma(np.exp(-scale), mu * np.exp(scale)), 1e-300)

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return 2 * (y / mu - 1 - np.log(y / mu)) * np.exp(-scale)

    def start_scale(self, spread: float) -> float:
        return min(2 * np.log(spread), 0) if self.link_name == "log" else -1.0

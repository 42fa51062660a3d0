"""Counts without an upper limit."""

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.glms.glm import Glm, Mean
from survmix_cli.families.jet import Jet, exp, log, softplus
from survmix_cli.families.special import log_rising


class Poisson(Glm):
    discrete = True

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        return mean.log * y - mean.itself

    def constant(self, y: Array, n: Array) -> Array:
        return -special.gammaln(y + 1)

    def saturated(self, y: Array, n: Array) -> Array:
        """`log_density` at μ = y."""
        return special.xlogy(y, y) - y

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return scale + log(mu)

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return special.pdtr(y, mu)

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(mu)

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return 2 * special.kl_div(y, mu) * np.exp(-scale)


class NegativeBinomial(Poisson):
    """The variance is μ + kμ², and the scale is log k."""

    vanishing_scale = True

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        log_mu = mean.log
        return log_rising(-scale, y) + log_mu * y - softplus(log_mu + scale) * (exp(-scale) + y)

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return softplus(scale + log(mu)) + log(mu)

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        k = np.exp(np.maximum(scale, -20))
        return special.betaincc(y + 1, 1 / k, k * mu / (1 + k * mu))

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(np.minimum(rng.gamma(np.exp(-scale), mu * np.exp(scale)), 1e15))

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        size = np.exp(-scale)
        return 2 * (special.xlogy(y, y / mu) - (y + size) * np.log1p((y - mu) / (mu + size)))

"""A binomial or Poisson variance times φ. The scale is log φ.

That is no distribution. The extended quasi-likelihood stands in where a search needs one, and
residuals and simulations use the gamma or beta mixture that has the same mean and variance.
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.glms.counts import NegativeBinomial, Poisson
from survmix_cli.families.glms.glm import Glm, Mean
from survmix_cli.families.glms.proportions import BetaBinomial, Binomial
from survmix_cli.families.jet import Jet, exp


class Quasi(Glm):
    discrete = True

    def __init__(self, predictors: tuple[str, ...], link: str, bounded: bool) -> None:
        super().__init__(predictors, link)
        self.bounded = bounded
        self.plain = Binomial(predictors, link) if bounded else Poisson(predictors, link)
        self.mixed = (BetaBinomial if bounded else NegativeBinomial)(predictors, link)

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        kernel = self.plain.log_density(y, n, mean, scale) - self.plain.saturated(y, n)
        return kernel * exp(-scale) - scale * 0.5

    def constant(self, y: Array, n: Array) -> Array:
        return np.zeros(1)

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return self.plain.log_variance(mu, n, scale)

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> Array | None:
        return self.plain.deviance(y, n, mu, scale)

    def _mixed_scale(self, n: Array, mu: Array, scale: Array) -> Array:
        excess = np.maximum(np.expm1(scale), 1e-8)
        return np.log(excess / (np.maximum(n - 1 - excess, 0.01) if self.bounded else mu))

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return self.mixed.cdf(y, n, mu, self._mixed_scale(n, mu, scale))

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        return self.mixed.draw(n, mu, self._mixed_scale(n, mu, scale), rng)

    def start_scale(self, spread: float) -> float:
        return 0.5

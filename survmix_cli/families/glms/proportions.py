"""Successes out of n trials, and proportions that were not counted."""

import numpy as np
from scipy import special

from survmix_cli.arrays import Array, slices
from survmix_cli.families.glms.glm import Glm, Mean
from survmix_cli.families.jet import Jet, exp, log, softplus
from survmix_cli.families.special import log_gamma, log_rising

MOST_SUMMED = 2000  # trials; beyond this a beta-binomial is as good as a beta


class Binomial(Glm):
    discrete = bounded = True

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        if self.link_name == "logit" and not mean.natural:  # η is the log odds already
            return mean.eta * y + softplus(mean.eta) * -n
        return mean.log * y + mean.log_rest * (n - y)

    def constant(self, y: Array, n: Array) -> Array:
        return special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)

    def saturated(self, y: Array, n: Array) -> Array:
        """`log_density` at μ = y/n."""
        return special.xlogy(y, y / n) + special.xlogy(n - y, 1 - y / n)

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return scale + log(mu * (1 - mu) / n)

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return np.where(y < n, special.betaincc(y + 1, np.maximum(n - y, 1), mu), 1)

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(n.astype(int), mu)

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> Array | None:
        entropy = special.rel_entr(y, n * mu) + special.rel_entr(n - y, n - n * mu)
        return 2 * entropy * np.exp(-scale)


class BetaBinomial(Binomial):
    """Two trials of one row have the correlation ρ. The scale is logit ρ = −log(precision)."""

    vanishing_scale = True

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        log_p, log_q = mean.log, mean.log_rest
        rising = log_rising(log_p - scale, y) + log_rising(log_q - scale, n - y)
        return log_p * y + log_q * (n - y) + (rising - log_rising(-scale, n))

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return softplus(scale + np.log(n)) - softplus(scale) + log(mu * (1 - mu) / n)

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        precision = np.exp(-np.maximum(scale, -16))
        y, n, a, b = np.broadcast_arrays(y, n, mu * precision, (1 - mu) * precision)
        shrunk = (n - 1) / (n + a + b)  # gives a beta the same variance
        total = special.betainc(a * shrunk, b * shrunk, np.minimum((y + 0.5) / n, 1))
        few = np.flatnonzero(n <= MOST_SUMMED)
        counts = np.arange(y.ravel()[few].max(initial=0) + 1)
        for some in slices(len(few), 1_000_000 // len(counts)):
            y_, n_, a_, b_ = (v.ravel()[few[some], None] for v in (y, n, a, b))
            k = np.minimum(counts, n_)
            log_terms = self.constant(k, n_) + special.betaln(a_ + k, b_ + n_ - k)
            log_terms -= special.betaln(a_, b_)
            total.flat[few[some]] = (np.exp(log_terms) * (counts <= y_)).sum(axis=1)
        return np.minimum(total, 1)

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        precision = np.exp(-np.maximum(scale, -25))
        return rng.binomial(n.astype(int), rng.beta(mu * precision, (1 - mu) * precision))

    def deviance(self, y: Array, n: Array, mu: Array, scale: Array) -> None:
        return None

    def start_scale(self, spread: float) -> float:
        return -2.5


class Beta(Glm):
    """The variance is ρμ(1 − μ), and the scale is logit ρ = −log(precision)."""

    bounded = True

    def log_density(self, y: Array, n: Array, mean: Mean, scale: Jet) -> Jet:
        a, b = exp(mean.log - scale), exp(mean.log_rest - scale)
        minus_log_beta = log_gamma(exp(-scale)) - log_gamma(a) - log_gamma(b)
        return minus_log_beta + a * np.log(y) + b * np.log1p(-y)

    def constant(self, y: Array, n: Array) -> Array:
        return -np.log(y * (1 - y))

    def log_variance(self, mu: Jet, n: Array, scale: Jet) -> Jet:
        return log(mu * (1 - mu)) - softplus(-scale)

    def cdf(self, y: Array, n: Array, mu: Array, scale: Array) -> Array:
        return special.betainc(mu * np.exp(-scale), (1 - mu) * np.exp(-scale), y)

    def draw(self, n: Array, mu: Array, scale: Array, rng: np.random.Generator) -> Array:
        return np.clip(rng.beta(mu * np.exp(-scale), (1 - mu) * np.exp(-scale)), 1e-300, 1 - 1e-16)

    def start_scale(self, spread: float) -> float:
        return min(2 * np.log(spread) - 1.5, -1)

"""Residuals of counts, proportions and measurements. Each is positive for a high response."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.glms.glm import Glm
from survmix_cli.model.model import Model

KINDS = ("pearson", "deviance", "quantile")


def has_deviance(family: Glm) -> bool:
    one = np.ones(1)
    inflated = "zero_inflation" in family.predictors
    return not inflated and family.deviance(one, one, one / 2, one) is not None


def glm_residuals(
    kind: str, family: Glm, response: Array, eta: list[Array], rng: Generator
) -> Array:
    y, n = response[:2]
    if kind == "quantile":  # a count is spread at random over its step of the distribution function
        share = family.at_most(y, n, eta)
        if family.discrete:
            share = share - rng.random(share.shape) * (share - family.at_most(y - 1, n, eta))
        return special.ndtri(np.clip(share, 1e-15, 1 - 1e-15))
    if kind == "pearson":
        mean, variance = family.moments(n, eta)
        return (y / n - mean) / np.sqrt(np.maximum(variance, 1e-300))
    mu, scale, _ = family.parameters(eta)
    deviance = family.deviance(y, n, mu, scale)
    assert deviance is not None
    return np.sign(y / n - mu) * np.sqrt(np.maximum(deviance, 0))


def dispersion_and_zeros(family: Glm, response: Array, eta: list[Array], rows: int) -> Array:
    """For each data set of so many rows: the mean squared Pearson residual, and its zeros beyond those expected."""
    y, n = response[:2]
    squares = glm_residuals("pearson", family, response, eta, np.random.default_rng(0)) ** 2
    excess = (y == 0) - family.at_most(0 * y, n, eta) if family.discrete else 0 * y
    return np.c_[squares.reshape(-1, rows).mean(axis=1), excess.reshape(-1, rows).sum(axis=1)]


class ValueObserver(NamedTuple):
    residual: str | None
    family: Glm

    def draw(self, model: Model, eta: list[Array], rng: Generator) -> Array:
        return self.family.simulate(model.response[1], eta, rng)

    def measure(self, model: Model, response: Array, eta: list[Array], rng: Generator) -> Array:
        if not self.residual:
            return dispersion_and_zeros(self.family, response, eta, model.rows)
        return glm_residuals(self.residual, self.family, response, eta, rng).reshape(-1, model.rows)

"""Random effects that are conjugate to the response (Lee and Nelder 1996), as v = σu on the link's scale.

    gamma   exp v has mean 1 and variance σ²
    beta    logit⁻¹ v is beta(α, α), with α = 2/σ²

Each tends to the normal as σ falls, and σ² is about the variance of v.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, expm1, log1p
from survmix_cli.families.special import stirling_error


class Conjugate(NamedTuple):
    log_density: Callable[[Jet, Array], Jet]  # of u given σ, without the normal's constant
    draw: Callable[[float, tuple[int, int], np.random.Generator], Array]  # v, given σ

    def draw_effects(self, sigma: float, size: tuple[int, int], rng: np.random.Generator) -> Array:
        return self.draw(max(abs(sigma), LEAST_SIGMA), size, rng)


def _gamma_density(u: Jet, sigma: Array) -> Jet:
    return (u * sigma - expm1(u * sigma)) * sigma**-2 - stirling_error(Jet(sigma**2))


def _beta_density(u: Jet, sigma: Array) -> Jet:
    alpha, half = 2 / sigma**2, u * (sigma / 2)
    log_cosh = log1p(expm1(half) * expm1(-half) * -0.5)
    constant = stirling_error(Jet(0.5 / alpha)) - 2 * stirling_error(Jet(1 / alpha))
    return log_cosh * (-2 * alpha) + constant


def _draw_gamma(sigma: float, size: tuple[int, int], rng: np.random.Generator) -> Array:
    return _log_gamma(sigma**-2, size, rng)


def _draw_beta(sigma: float, size: tuple[int, int], rng: np.random.Generator) -> Array:
    return _log_gamma(2 / sigma**2, size, rng) - _log_gamma(2 / sigma**2, size, rng)


def _log_gamma(shape: float, size: tuple[int, int], rng: np.random.Generator) -> Array:
    return np.log(np.maximum(rng.gamma(shape, 1 / shape, size), 1e-300))


CONJUGATES = {
    "gamma": Conjugate(_gamma_density, _draw_gamma),
    "beta": Conjugate(_beta_density, _draw_beta),
}
LEAST_SIGMA = 1e-5  # the law is then normal to rounding error

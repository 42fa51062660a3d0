"""Nodes z and the logs of their weights. In q dimensions, each node is a row."""

from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from survmix_cli.arrays import Array

LATTICE_WIDTH = 1.4


@cache
def hermite_rule(points: int) -> tuple[Array, Array]:
    """Σ w f(z) ≈ ∫ f(z) dz / √(2π)."""
    nodes, weights = hermegauss(points)
    return nodes, np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2


@cache
def product_rule(points: int, q: int) -> tuple[Array, Array]:
    (nodes, log_weights), places = hermite_rule(points), np.indices([points] * q).reshape(q, -1).T
    return nodes[places], log_weights[places].sum(axis=1)


def lattice_rule(count: int, q: int) -> tuple[Array, Array]:
    """Many nodes, spread evenly in every coordinate: they stand for a density, not just its moments."""
    steps = [1 / count, (5**0.5 - 1) / 2, 2**0.5, 3**0.5][:q]
    z = special.ndtri(np.outer(np.arange(count) + 0.5, steps) % 1)
    return LATTICE_WIDTH * z, (z * z).sum(axis=1) / 2

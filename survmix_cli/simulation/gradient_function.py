"""The gradient function of Verbeke and Molenberghs (2013), and Drikvandi et al.'s (2017) statistic.

Δ(b) is the mean over groups of f(y | b)/f(y), which is also their mean posterior density at b over
the fitted density. Where it exceeds 1, moving some probability to b would raise the likelihood.
Effects are in units of their SD here.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.refit import TOLERANCE
from survmix_cli.likelihoods.likelihood import Likelihood, Replicates
from survmix_cli.model.model import Model
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.simulation.simulator import Simulator

REACH = 9.0
GRID, BINS = np.linspace(-6, 6, 121), np.linspace(-REACH, REACH, 901)
LEAST_DENSITY = 0.004  # the normal's, three SDs out
LEAST_BANDWIDTH, RESOLUTION = 0.1, 0.4


class Gradients(NamedTuple):
    """Gradient functions, as (data sets, effects, grid). `density` is zero where the fitted one is negligible."""

    values: Array
    density: Array

    @property
    def statistics(self) -> Array:
        """∫(Δ − 1)² dG."""
        return np.trapezoid((self.values - 1) ** 2 * self.density, GRID)

    @property
    def curves(self) -> Array:
        return np.where(self.density > 0, self.values, np.nan)


def bandwidths(model: Model, theta: Array, deviations: list[Array]) -> Array:
    """Each effect's smoothing bandwidth. Groups that are known closely would otherwise make Δ a row of spikes."""
    variances = model.deviations(theta) ** 2
    post_var = np.nan_to_num([np.median(sds) ** 2 for sds in deviations] / variances, nan=1)
    return np.sqrt(np.maximum(RESOLUTION**2 - post_var, LEAST_BANDWIDTH**2))


def gradients(fits: Iterable[tuple[Likelihood, Array]], widths: Array) -> Gradients:
    """Of some likelihoods, each at its θ."""
    posteriors, densities, sizes = [], list[list[Array]](), []
    for likelihood, theta in fits:
        model = likelihood.model
        sizes.append(model.deviations(theta))
        posteriors.append(np.zeros((len(widths), len(BINS))))
        for d, b, masses in likelihood.posterior_nodes(theta, widths.min()):
            _add_to_bins(
                posteriors[-1][d], b / sizes[-1][d], np.ascontiguousarray(np.atleast_2d(masses))
            )
        if model.laws or not densities:  # the normal is the same for all
            densities.append([model.law_density(d, theta, BINS) for d in range(len(widths))])
    kernels = _kernels(tuple(widths))

    def smoothed(masses: list[Any]) -> Array:
        mass = np.reshape(masses, (-1, len(widths), len(BINS)))
        shares = mass / mass.sum(axis=-1, keepdims=True)
        return (shares.swapaxes(0, 1) @ kernels).swapaxes(0, 1)

    posterior, density = smoothed(posteriors), smoothed(densities)
    shown = np.broadcast_to(density > LEAST_DENSITY, posterior.shape)
    # Without variance the data say nothing of the distribution.
    varies = np.reshape(sizes, (-1, len(widths), 1)) > 1e-6
    return Gradients(np.where(shown & varies, posterior / density, 1.0), density * shown)


@lru_cache(maxsize=1)
def _kernels(widths: tuple[float, ...]) -> Array:
    width = np.reshape(widths, (-1, 1, 1))
    return np.exp(-0.5 * ((BINS[:, None] - GRID) / width) ** 2) / (width * np.sqrt(2 * np.pi))


@kernel
def _add_to_bins(bins: Array, values: Array, masses: Array) -> None:
    """Each mass is shared between the two nearest. One row of masses may serve all the groups."""
    for g in range(len(values)):
        for node in range(values.shape[1]):
            place = (values[g, node] + REACH) * (len(bins) - 1) / (2 * REACH)
            place = min(place, len(bins) - 1.001) if place > 0 else 0.0
            above = (place - int(place)) * masses[g % len(masses), node]
            bins[int(place)] += masses[g % len(masses), node] - above
            bins[int(place) + 1] += above


@dataclass(frozen=True)
class GradientBootstrap:
    simulator: Simulator
    widths: Array

    def __call__(self, count: int, rng: np.random.Generator) -> Gradients:
        """The gradient functions of the simulations that could be refitted."""
        sim = self.simulator
        models = map(Replicates.of(sim.model, sim.responses(count, rng)).alone, range(count))
        refits = (sim.likelihood.refit(model, sim.start, TOLERANCE) for model in models)
        result = gradients((refit[:2] for refit in refits if refit[2].settled), self.widths)
        return Gradients(*(part[np.isfinite(result.values).all(axis=(1, 2))] for part in result))

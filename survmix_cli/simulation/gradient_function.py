"""The gradient function of Verbeke and Molenberghs (2013), and Drikvandi et al.'s (2017) statistic.

Δ(b) is the mean over groups of f(y | b)/f(y), which is also their mean posterior density at b over
the fitted density. Where it exceeds 1, moving some probability to b would raise the likelihood.
Effects are in units of their SD here.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.refit import refit
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.simulation.simulator import Simulator

GRID, BINS = np.linspace(-6, 6, 121), np.linspace(-9, 9, 901)
LEAST_DENSITY = 0.004  # the normal's, three SDs out
LEAST_BANDWIDTH, RESOLUTION = 0.1, 0.4


class Gradients(NamedTuple):
    """Gradient functions, as (members, effects, grid). `density` is zero where the fitted one is negligible."""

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


def gradients(likelihood: Likelihood, theta: Array, members: Array, widths: Array) -> Gradients:
    model = likelihood.model
    sizes = model.deviations(theta)
    posterior = np.zeros((*sizes.shape, len(BINS)))
    for batch, d, b, masses in likelihood.posterior_nodes(theta, members, widths.min()):
        posterior[batch, d] += _binned(b / sizes[batch, d, None, None], masses)
    kernels = np.exp(-0.5 * ((BINS[:, None] - GRID) / widths[:, None, None]) ** 2)
    kernels /= widths[:, None, None] * np.sqrt(2 * np.pi)

    def smoothed(mass: Array) -> Array:
        shares = mass / mass.sum(axis=-1, keepdims=True)
        return (shares.swapaxes(0, 1) @ kernels).swapaxes(0, 1)

    distinct, effects = theta if model.laws else theta[:1], range(len(model.effects))
    fitted = np.array([[model.law_density(d, point, BINS) for d in effects] for point in distinct])
    posterior, density = smoothed(posterior), smoothed(fitted)
    shown = np.broadcast_to(density > LEAST_DENSITY, posterior.shape)
    varies = sizes[..., None] > 1e-6  # without variance the data say nothing of the distribution
    return Gradients(np.where(shown & varies, posterior / density, 1.0), density * shown)


def _binned(values: Array, masses: Array) -> Array:
    """Each member's masses, shared between the two nearest bins."""
    place = np.nan_to_num((values - BINS[0]) / (BINS[1] - BINS[0])).clip(0, len(BINS) - 1.001)
    below, size = place.astype(int), len(values) * len(BINS)
    above = (place - below) * masses
    index = (below + len(BINS) * np.arange(len(values))[:, None, None]).ravel()
    sums = np.bincount(index, (masses - above).ravel(), size)
    sums += np.bincount(index + 1, above.ravel(), size)
    return sums.reshape(len(values), -1)


@dataclass(frozen=True)
class GradientBootstrap:
    simulator: Simulator
    widths: Array

    def __call__(self, count: int, rng: np.random.Generator) -> Gradients:
        """The gradient functions of the simulations that could be refitted."""
        sim = self.simulator
        refits = refit(sim.likelihood, sim.model, sim.start, sim.responses(count, rng))
        if not len(done := np.flatnonzero(refits.settled)):
            return Gradients(*np.zeros((2, 0, len(self.widths), len(GRID))))
        result = gradients(refits.likelihood, refits.theta[done], done, self.widths)
        return Gradients(*(part[np.isfinite(result.values).all(axis=(1, 2))] for part in result))

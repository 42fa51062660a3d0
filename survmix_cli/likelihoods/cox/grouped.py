"""Prentice and Gloeckler's (1978) likelihood, for events that are found at inspections.

With μ = exp(η)·h for an interval's baseline hazard h, a row that survives the interval contributes
−μ, and one that dies in it log(1 − exp(−μ)). Each h is at its best value for the given η.

To second order this is Breslow's likelihood, if a death counts as a little more or less than one
and bears only a share of its own interval's hazard. So everything that is made of a partial
likelihood's first two derivatives serves here unchanged.
"""

from copy import copy

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.risk_sets import RiskSets

CERTAIN = 40.0  # the μ of an interval that nobody survives
MOST_STEPS = 60


class Grouped(Partial):
    def __init__(self, risk: RiskSets, eta: Array) -> None:
        self.rates, died = risk.weights * np.exp(eta), risk.deaths > 0
        self.dead, self.step = np.flatnonzero(died), risk.last[died] - 1
        weights, hazards = risk.deaths[died], np.exp(eta[died])
        outlived = survivors(risk, risk.weights) > 0.5
        surviving = survivors(risk, self.rates) * outlived
        self.jumps = _best_jumps(self.step, weights, hazards, surviving)

        mu = hazards * self.jumps[self.step]
        slope, info = (part * outlived[self.step] for part in _derivatives(mu))
        share = np.where(died, 0.0, 1.0)
        share[died] = info / mu
        self.risk = _in_breslows_form(risk, share, weights * (slope + info))
        self.totals = np.where(outlived, self.risk.sums(self.rates), np.inf)
        self.exposure = self.risk.exposure(self.jumps)
        self.expected = self.rates * self.exposure
        self.residuals = self.risk.deaths - self.expected
        self._third = weights * (slope * (mu - info) - info * (mu + slope))  # beyond Breslow's
        value = weights @ np.log(-np.expm1(-mu)) - self.jumps @ surviving
        self.value = value if np.isfinite(value) else -np.inf

    def beyond_breslow(self, distances: Array) -> Array:
        excess = np.zeros(len(self.rates))
        excess[self.dead] = self._third * distances[self.dead]
        by_step = np.bincount(self.step, excess[self.dead]) / self.totals
        return excess - self.rates * self.risk.exposure(by_step)


def survivors(risk: RiskSets, values: Array) -> Array:
    """For each interval, the total of these values over the rows that came through it."""
    last = np.maximum(risk.last - (risk.deaths > 0), risk.first)
    exits, entries = (np.bincount(at, values, risk.size + 1) for at in (last, risk.first))
    return np.cumsum((exits - entries)[::-1])[-2::-1]


def _derivatives(mu: Array) -> tuple[Array, Array]:
    """The slope of log(1 − exp(−μ)) in log μ, and minus its curvature."""
    slope = mu / np.expm1(np.minimum(mu, 700))
    return slope, np.where(mu < 1e-5, mu / 2, slope * (mu + slope - 1))


def _best_jumps(step: Array, weights: Array, hazards: Array, surviving: Array) -> Array:
    """By Newton's method in log h, for all the intervals at once."""
    outlived = surviving > 0
    jumps = np.bincount(step, weights) / (surviving + np.bincount(step, weights * hazards) / 2)
    for _ in range(MOST_STEPS):
        slope, info = (np.bincount(step, weights * d) for d in _derivatives(hazards * jumps[step]))
        move = np.where(outlived, (slope - jumps * surviving) / (info + jumps * surviving), 0)
        jumps *= np.exp(np.clip(move, -2, 2))
        if not np.abs(move).max() > 1e-9:
            break
    least = np.full(len(jumps), np.inf)
    np.minimum.at(least, step, hazards)
    return np.where(outlived, jumps, CERTAIN / least)


def _in_breslows_form(risk: RiskSets, share: Array, deaths: Array) -> RiskSets:
    """Risk sets in which each row has only this share of its last interval."""
    clone, died, seen = copy(risk), risk.deaths > 0, risk.last > risk.first
    clone.__dict__.pop("_transposes", None)
    before = np.where(died, risk.last - 2, -1)
    channels = [risk.last * seen - 1, before, risk.first * seen - 1]
    clone.incidence = risk.matrix(channels, [share, 1 - share, -1])
    clone.deaths = np.zeros(len(share))
    clone.deaths[died] = deaths
    clone.counts = np.bincount(risk.last[died] - 1, deaths)
    return clone

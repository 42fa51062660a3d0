"""Prentice and Gloeckler's (1978) likelihood, for events that are found at inspections.

With μ = exp(η)·h for an interval's baseline hazard h, a row that survives the interval contributes
−μ, and one that dies in it log(1 − exp(−μ)). Each h is at its best value for the given η.

To second order this is Breslow's likelihood, if a death counts as a little more or less than one
and bears only a share of its own interval's hazard. So everything that is made of a partial
likelihood's first two derivatives serves here unchanged.
"""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.risk_sets import Changes, RiskSets, changes_at
from survmix_cli.numerics.compiler.kernel import inner

CERTAIN = 40.0  # the μ of an interval that nobody survives
MOST_STEPS = 60


def survivors(risk: RiskSets, values: Array) -> Array:
    """For each interval, the total of these values over the rows that came through it."""
    last = np.maximum(risk.last - (risk.deaths > 0), risk.first)
    exits, entries = (np.bincount(at, values, risk.size + 1) for at in (last, risk.first))
    return np.cumsum((exits - entries)[::-1])[-2::-1]


@inner
def _derivatives(mu: float) -> tuple[float, float]:
    """The slope of log(1 − exp(−μ)) in log μ, and minus its curvature."""
    slope = mu / math.expm1(min(mu, 700.0))
    return slope, mu / 2 if mu < 1e-5 else slope * (mu + slope - 1)


@inner
def _best_jump(risk: RiskSets, changes: Array, rates: Array, surviving: float) -> float:
    """Of one interval, by Newton's method in log h. With no survivors, it kills for certain."""
    deaths, dying, least = 0.0, 0.0, math.inf
    for row in changes:
        if row >= 0 and risk.died[row]:
            deaths, dying = deaths + risk.weights[row], dying + rates[row]
            least = min(least, rates[row] / risk.weights[row])
    if not surviving > 0:
        return CERTAIN / least
    jump = deaths / (surviving + dying / 2)
    for _ in range(MOST_STEPS):
        score, information = -jump * surviving, jump * surviving
        for row in changes:
            if row >= 0 and risk.died[row]:
                slope, curvature = _derivatives(jump * rates[row] / risk.weights[row])
                score += risk.weights[row] * slope
                information += risk.weights[row] * curvature
        jump *= math.exp(min(max(score / information, -2.0), 2.0))
        if not abs(score / information) > 1e-7:
            break
    return jump


@inner
def fit_intervals(
    risk: RiskSets, schedule: Changes, rates: Array, jumps: Array, excess: Array
) -> float:
    """Set the best jumps, and put the risk sets in Breslow's form. Returns the log-likelihood."""
    value = rate_at_risk = at_risk = 0.0
    for step in range(risk.size - 1, -1, -1):
        changes, dying, deaths = changes_at(schedule, step), 0.0, 0.0
        for change in changes:
            row, sign = (change, 1) if change >= 0 else (~change, -1)
            if change >= 0 and risk.died[row]:
                dying, deaths = dying + rates[row], deaths + risk.weights[row]
            else:
                rate_at_risk, at_risk = (
                    rate_at_risk + sign * rates[row],
                    at_risk + sign * risk.weights[row],
                )
        outlived = at_risk > 0.5
        jumps[step] = _best_jump(risk, changes, rates, rate_at_risk * outlived)
        value, risk.counts[step] = value - jumps[step] * rate_at_risk * outlived, 0
        for row in changes:
            if row >= 0 and risk.died[row]:
                weight = risk.weights[row]
                mu = jumps[step] * rates[row] / weight
                slope, curvature = _derivatives(mu) if outlived else (0.0, 0.0)
                risk.forgone[row], risk.deaths[row] = (
                    1 - curvature / mu,
                    weight * (slope + curvature),
                )
                excess[row] = weight * (slope * (mu - curvature) - curvature * (mu + slope))
                risk.counts[step] += risk.deaths[row]
                value += weight * math.log(-math.expm1(-mu))
        rate_at_risk, at_risk = rate_at_risk + dying, at_risk + deaths
    return value


@inner
def add_beyond_breslow(
    slopes: Array,
    by_step: Array,
    risk: RiskSets,
    schedule: Changes,
    excess: Array,
    distances: Array,
) -> None:
    """Each death's own part of `partial.beyond_breslow`, and their total in each interval."""
    for step in range(risk.size):
        by_step[step] = 0
        for row in changes_at(schedule, step):
            if row >= 0 and risk.died[row]:
                slopes[row] += excess[row] * distances[row]
                by_step[step] += excess[row] * distances[row]

"""Score tests of a Cox fit: of proportional hazards, and of differences between groups."""

from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.risk_sets import RiskSets


class Trend(NamedTuple):
    """The score for adding x·g(t) to the log hazard, allowing for all that was estimated."""

    score: Array
    covariance: Array
    by_row: Array  # each row's share of it, at fixed θ
    cross: Array  # minus its derivative in θ


def share_dead(baseline: Baseline) -> Array:
    """g at each step: 1 − the Kaplan–Meier estimate of all strata together, just before it."""
    model = baseline.model
    risk = RiskSets(model.response, model.weights, None, efron=False)
    survival = np.r_[1, np.cumprod(1 - risk.step_deaths / risk.sums(risk.weights))]
    return 1 - survival[np.searchsorted(risk.steps.times, baseline.partial.risk.steps.times)]


def trend_in_time(baseline: Baseline, covariance: Array) -> Trend:
    """The scores for trends in time. `covariance` is that of θ from the likelihood."""
    partial, x = baseline.partial, baseline.model.designs[0].T
    risk, means = partial.risk, partial.means(x)
    g = share_dead(baseline)[risk.step]
    g = g - np.average(g, weights=risk.counts)

    def derivative(weights: Array) -> Array:
        """Minus the derivative, in each row's η, of the score for x·weights."""
        jumps = (partial.jumps * weights)[:, None]
        return partial.rates[:, None] * (x * risk.exposure(jumps) - risk.exposure(jumps * means))

    by_eta = derivative(g)
    cross = by_eta.T @ baseline.drift
    information = x.T @ derivative(g * g) - by_eta.T @ baseline.latent(by_eta)
    information -= cross @ covariance @ cross.T
    by_row = partial.scores(x, g)
    score = by_row.sum(axis=0)
    by_row += partial.integrals(partial.means(baseline.latent(by_eta)))
    return Trend(score, (information + information.T) / 2, by_row, cross)


def schoenfeld(baseline: Baseline) -> Array:
    """At each step, the mean scaled residual of its deaths: an estimate of β(t) − β."""
    partial, x = baseline.partial, baseline.model.designs[0].T
    risk = partial.risk
    of_deaths = [np.bincount(risk.last, risk.deaths * column, risk.size + 1)[1:] for column in x.T]
    excess = np.transpose(of_deaths) - risk.by_step(risk.counts[:, None] * partial.means(x))
    scale = np.linalg.inv(partial.information(x)) * risk.step_deaths.sum()
    return excess @ scale / risk.step_deaths[:, None]


def commenges_andersen(partial: Partial, x: Array, groups: Array) -> tuple[float, float]:
    """T and its variance, from a Breslow fit without frailty (Commenges and Andersen 1995).

    With p a group's share of the risk and R its residual so far, Q is 2(R − p) less its p-weighted
    mean. Between one row's entry or exit and the next, a group's total rate y is constant and
    R = a − yΛ. So every sum over groups is a polynomial in Λ, whose coefficients are running sums.
    """
    risk, deaths, total = partial.risk, partial.risk.counts, partial.totals
    cumulative = np.r_[0, np.cumsum(partial.jumps)]
    spells = _spells(partial, cumulative, groups)
    y, a, b = spells.y, spells.a, cumulative[:-1] + 1 / total  # R − p = a − yb

    def over_groups(values: Array) -> Array:
        opened, closed = (np.bincount(at, values, risk.size + 1) for at in spells[2:4])
        return np.cumsum((closed - opened)[::-1])[-2::-1] / total

    mean = over_groups(y * a) - b * (squares := over_groups(y * y))
    second = over_groups(y * a * a) - 2 * b * over_groups(y * y * a) + b * b * over_groups(y**3)
    plain, by_b, by_mean = (np.r_[0, np.cumsum(partial.jumps * v)] for v in (1, b, mean))

    def in_spells(running: Array) -> Array:
        return running[spells.stop] - running[spells.start]

    q = 2 * (a * in_spells(plain) - y * in_spells(by_b) - in_spells(by_mean))
    entered, left = np.r_[0, np.cumsum(q)][spells.of_row]
    cross = (partial.rates * (left - entered)) @ x
    residuals = np.bincount(groups, partial.residuals)
    for_beta = cross @ np.linalg.solve(partial.information(x), cross)
    variance = 4 * deaths @ (second - mean**2) - for_beta
    return residuals @ residuals - deaths @ (1 - squares / total), variance


class _Spells(NamedTuple):
    y: Array
    a: Array
    start: Array
    stop: Array
    of_row: Array  # the spells that its entry and its exit begin


def _spells(partial: Partial, cumulative: Array, groups: Array) -> _Spells:
    risk, width = partial.risk, partial.risk.size + 1
    at, rates = np.r_[risk.first, risk.last], np.r_[partial.rates, -partial.rates]
    keys, spell = np.unique(np.tile(groups, 2) * width + at, return_inverse=True)
    group, start = np.divmod(keys, width)
    opens = np.r_[True, group[1:] != group[:-1]]
    opening = np.flatnonzero(opens)[np.cumsum(opens) - 1]

    def within_group(changes: Array) -> Array:
        running = np.r_[0, np.cumsum(np.bincount(spell, changes))]
        return running[1:] - running[opening]

    a = within_group(rates * cumulative[at] + np.r_[0 * risk.deaths, risk.deaths])
    stop = np.where(np.r_[opens[1:], True], start, np.r_[start[1:], 0])
    return _Spells(within_group(rates), a, start, stop, spell.reshape(2, -1))

"""Infinite hazard ratios, found from the data.

The partial likelihood rises for ever along a direction in which each death has the highest hazard
of all then at risk. A treatment without deaths gives one; so does a treatment that is all dead
before any other dies. In the limit, rows that the direction sets apart share no risk set.
"""

from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.likelihoods.cox.grouped import survivors
from survmix_cli.likelihoods.cox.risk_sets import RiskSets
from survmix_cli.likelihoods.cox.steps import Steps
from survmix_cli.model.model import Model
from survmix_cli.model.pooling import pooled
from survmix_cli.model.separation import SAMPLE, Separation, find_separation, is_pinned


def find_ordering(model: Model) -> tuple[Separation, Array] | None:
    """With each row's tier. Tier 0 has the most deaths; those that have none run to −∞."""
    comparisons = _with_thresholds if model.family.grouped else _comparisons
    if is_pinned(*comparisons(model.take(np.arange(0, model.rows, max(1, model.rows // SAMPLE))))):
        return None
    if (separation := find_separation(*comparisons(model))) is None:
        return None
    x = slice(len(model.designs[0]))
    separation = replace(separation, free=separation.free[x], direction=separation.direction[x])
    heights = (separation.free.T @ model.designs[0]).round(6)
    tiers = cross_codes([np.unique(h, return_inverse=True)[1] for h in heights], model.rows)[0]
    deaths = np.bincount(tiers, model.weights * (model.response[1] < np.inf))
    ranks = np.argsort(np.argsort(-deaths, kind="stable"))
    return replace(separation, sides=-1 * (deaths[tiers] == 0)), ranks[tiers]


def _comparisons(model: Model) -> tuple[Array, Array]:
    """Differences in x that must be zero (side 0) or not negative (side 1).

    Each row is compared with one death at its last step, and that death with the one before.
    """
    response, strata, x = model.response, model.baselines, model.designs[0]
    event = response[1] < np.inf
    steps = Steps(response[1][event], None if strata is None else strata[event])
    first, last = steps.spans(response, strata)
    reference = np.zeros(len(steps.times), int)
    reference[last[event] - 1] = np.flatnonzero(event)
    seen = np.flatnonzero(last > first)
    seen = seen[reference[last[seen] - 1] != seen]
    chained = np.flatnonzero(steps.strata[1:] == steps.strata[:-1])
    higher = np.r_[reference[last[seen] - 1], reference[chained]]
    lower = np.r_[seen, reference[chained + 1]]
    return x[:, higher] - x[:, lower], np.r_[~event[seen], np.ones(len(chained), int)]


def _with_thresholds(model: Model) -> tuple[Array, Array]:
    """The same for grouped times, where those who die together need not be alike.

    Each interval has a threshold, below its deaths and above its survivors and the next threshold.
    """
    model = pooled(model)
    x = model.designs[0]
    risk = RiskSets(model.response, model.weights, model.baselines, efron=False)
    outlived = survivors(risk, risk.weights) > 0.5
    threshold, died = np.eye(risk.size)[outlived], risk.deaths > 0
    dead = np.flatnonzero(died)[outlived[risk.last[died] - 1]]
    alive = np.flatnonzero(risk.last - died > risk.first)
    chained = np.flatnonzero((np.diff(risk.steps.strata) == 0) & outlived[1:] & outlived[:-1])
    of_x = [x[:, dead], -x[:, alive], np.zeros((len(x), len(chained)))]
    below, above = threshold[:, risk.last[dead] - 1], threshold[:, (risk.last - died)[alive] - 1]
    margins = np.block([of_x, [-below, above, threshold[:, chained] - threshold[:, chained + 1]]])
    return margins, np.ones(margins.shape[1], int)

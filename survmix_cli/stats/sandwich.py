"""Errors that hold however the rows of a cluster are related."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, slices, totals
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.fitting.fit import MaximumFit
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.resampling import Refitter
from survmix_cli.likelihoods.gee.equations import Marginal
from survmix_cli.model.model import Model

BATCH_ROWS = 60_000


class TooFewClusters(Exception):
    """The cluster `alone` decides a coefficient; if it is None, the clusters together are too few."""

    def __init__(self, alone: int | None = None, among_events: bool = False) -> None:
        self.alone, self.among_events = alone, among_events


@dataclass(frozen=True, kw_only=True)
class MarginalFit(MaximumFit):
    """The root of a marginal model's estimating equations, with robust errors."""

    influence: Array  # (clusters, θ): how far each cluster moves the estimates
    spread: Array  # R with covariance R′R; by cluster too, unless it is from a bootstrap
    correlations: list[Array]  # the working ones, for each predictor
    failed: int = 0  # the number of a bootstrap's refits that failed

    @cached_property
    def covariance(self) -> Array:
        return self.spread.T @ self.spread


def with_sandwich(prepared: Prepared, marginal: Marginal, root: Maximum) -> MarginalFit:
    """Liang and Zeger's (1986) covariance, J⁻¹(Σ UᵢUᵢ′)J⁻ᵀ, from each cluster's score Uᵢ."""
    state = marginal.state(root.solution.theta)
    assert state is not None
    equations, correlations = state.equations, state.equations.correlations
    changes = -np.linalg.solve(equations.jacobian(), equations.cluster_scores().T).T
    return MarginalFit(prepared, root, influence=changes, spread=changes, correlations=correlations)


def refuse_lone_clusters(model: Model) -> None:
    """A cluster that has a coefficient to itself is fitted exactly, and shows no error."""
    if len(np.unique(model.labels["cluster"])) < 3:
        raise TooFewClusters
    designs = list(model.designs)
    if model.family.semiparametric:
        designs[0] = np.vstack([np.ones(model.rows), designs[0]])
    checks = [(design, model.weights, False) for design in designs]
    if isinstance(model.family, Cure):  # the cured say nothing of timing
        checks.append((designs[0], model.weights * (model.response[1] < np.inf), True))
    for design, weights, among_events in checks:
        sizes = np.bincount(model.labels["cluster"], weights)
        sums = totals((design * weights).T, model.labels["cluster"])
        explained = np.vecdot(sums @ np.linalg.pinv((design * weights) @ design.T), sums)
        for cluster in np.flatnonzero((explained > sizes * (1 - 1e-8)) & (sizes > 0)):
            raise TooFewClusters(int(cluster), among_events)


def with_jackknife(fit: MarginalFit) -> MarginalFit:
    """The fit with jackknife errors. Where omitting a cluster makes an estimate infinite, its influence stands in."""
    model, maximum, influence = fit.model, fit.maximum, fit.influence
    present, refitter = np.unique(model.labels["cluster"]), Refitter.of(model, maximum)
    refits = [
        refitter.without_each(model.labels["cluster"], present[some], one_individual=False)
        for some in slices(len(present), BATCH_ROWS // model.rows)
    ]
    changes, count = maximum.solution.theta - np.concatenate(refits), len(present)
    changes = np.where(np.isnan(changes), influence[present] * count / (count - 1), changes)
    spread = np.zeros_like(influence)
    spread[present] = (changes - changes.mean(axis=0)) * np.sqrt((count - 1) / count)
    return replace(fit, spread=spread)

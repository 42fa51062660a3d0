"""Generalised estimating equations: a marginal model, with errors that are robust within clusters."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.assembly.columns import as_factor, treatments
from survmix_cli.assembly.random_part import cluster_groups
from survmix_cli.data.columns import Factor
from survmix_cli.data.design import Design
from survmix_cli.errors import EstimationError, quoted
from survmix_cli.estimators.bootstrap import cluster_bootstrap, finite_refits
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.fitting.fit import Fit, MaximumFit
from survmix_cli.fitting.maximum import maximum_from
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import highest_maximum
from survmix_cli.likelihoods.gee.glm import information_criterion
from survmix_cli.likelihoods.gee.working_correlation import STRUCTURES
from survmix_cli.results import Results
from survmix_cli.stats.sandwich import (
    MarginalFit,
    TooFewClusters,
    refuse_lone_clusters,
    with_jackknife,
    with_sandwich,
)

FEW_CLUSTERS = 30  # with fewer, the plain sandwich is too small
MOST_POSITIONS = 20  # of an unstructured correlation
BATCH = 10


class Gee(Estimator):
    inference = "sandwich:SandwichInference"
    population, ends_without_effects = "marginal", True
    why_no_simulation = (
        "a marginal model does not say how the rows of a cluster vary together, so nothing can be "
        "simulated from it. Check the same terms with `random` in place of `method`."
    )

    @cached_property
    def clusters(self) -> Factor:
        return cluster_groups(self.job)[0][1]

    @cached_property
    def positions(self) -> Factor | None:
        """Each row's place in its cluster, if the correlation needs that."""
        order = self.settings.order
        return as_factor(self.job.dataset.columns[order]) if order else None

    @property
    def cluster_name(self) -> str:
        return cluster_groups(self.job)[0][0]

    @property
    def correction(self) -> str:
        usual = "jackknife" if len(self.clusters.levels) < FEW_CLUSTERS else "none"
        return "bootstrap" if self.settings.bootstrap else self.settings.correction or usual

    def check(self) -> None:
        if not (positions := self.positions):
            return
        clusters, dataset, error = self.clusters, self.job.dataset, self.job.loaded.source.error
        cells = cross_codes([clusters.codes, positions.codes], len(clusters.codes))[0]
        for row in np.flatnonzero(np.bincount(cells, dataset.weights)[cells] > 1)[:1]:
            cluster, place = (factor.levels[factor.codes[row]] for factor in (clusters, positions))
            line = dataset.sheet.place(dataset.rows[row])
            at = f"{self.settings.order} = {place} (see {line})"
            reason = f"cluster {quoted(cluster)} has several individuals at {at}."
            mend = "Give each a place of its own, or use `correlation: exchangeable`."
            raise error(("method", "order"), f"{reason} {mend}")
        count, most = len(positions.levels), min(MOST_POSITIONS, len(clusters.levels) - 1)
        if self.settings.correlation == "unstructured" and count > most:
            reason = f"{count} places make {count * (count - 1) // 2} correlations."
            limit = f"at most {MOST_POSITIONS} places, and fewer than there are clusters"
            raise error(("method", "order"), f"{reason} `unstructured` takes {limit}. Use `ar1`.")

    def row_labels(self) -> dict[str, Array]:
        factors = {"cluster": self.clusters, "position": self.positions}
        return {name: factor.codes for name, factor in factors.items() if factor}

    def estimate(self, prepared: Prepared, designs: dict[str, Design], near: Fit | None) -> Fit:
        """Solve the equations, starting from the fit that takes the rows as independent."""
        try:
            refuse_lone_clusters(prepared.model)
        except TooFewClusters as failure:
            raise self.job.loaded.source.error(("method",), self._explain(failure)) from None
        fit = self._solve(highest_maximum(self, prepared, near))
        if total := self.settings.bootstrap:
            return self._with_bootstrap(fit, designs, total)
        return with_jackknife(fit) if self.correction == "jackknife" else fit

    def _solve(self, independent: MaximumFit) -> MarginalFit:
        correlation, root = self.settings.correlation, independent.maximum
        places = len(self.positions.levels) if self.positions else 0
        structure = partial(STRUCTURES[correlation], places=places)
        likelihood = root.likelihood
        equations = self.job.outcome.likelihoods.equations(likelihood, likelihood.model, structure)
        # Under independence, a Cox model's equations are those of its partial likelihood.
        if correlation != "independence" or not likelihood.model.family.semiparametric:
            root = maximum_from(equations, independent.theta)
        if not root.solution.converged:
            reason = "the estimating equations have no root near the estimates under independence."
            mend = "Use `correlation: independence`, whose robust errors hold too, or fewer terms."
            raise EstimationError(f"{reason} {mend}")
        return with_sandwich(independent.prepared, equations, root)

    def _with_bootstrap(self, fit: MarginalFit, designs: dict[str, Design], total: int) -> Fit:
        job, seed = self.job, np.random.SeedSequence(self.job.spec.seed)
        names = treatments(job.dataset, {name: design.terms for name, design in designs.items()})
        task = cluster_bootstrap(job, names, fit, fit.model.labels["cluster"])
        thetas = finite_refits(job, task, total, BATCH, seed, "Resampling clusters")
        if (failed := total - len(thetas)) > 0.2 * total:
            reason = f"{failed} of {total} resampled data sets had no finite estimate"
            mend = "Use `correction: jackknife` in its place."
            raise EstimationError(f"{reason}, so the bootstrap gives no errors to trust. {mend}")
        spread = (thetas - thetas.mean(axis=0)) * task.stretch / np.sqrt(len(thetas) - 1)
        return replace(fit, spread=spread, failed=failed)

    def _explain(self, failure: TooFewClusters) -> str:
        name = quoted(self.cluster_name)
        if failure.alone is None:
            reason = "robust errors come from differences between clusters, and need three or more."
            return (
                f"{reason} There are too few by {name}. Make it a fixed term, and remove `method`."
            )
        cluster = f"{name} {quoted(self.clusters.levels[failure.alone])}"
        if failure.among_events:
            reason = "so nothing shows how their timing varies between clusters"
            mend = "Take that term out of `hazard`, or use a `subset`."
            return f"{cluster} has all the events of its treatment, {reason}. {mend}"
        reason = f"{cluster} is the only one with its treatment, so nothing shows how such clusters vary."
        return f"{reason} Leave it out with `subset`, or use `random` in place of `method`."

    def summary(self, fitted: Fitted) -> dict[str, Any]:
        fit, known = fitted.fit, self.job.outcome.has_qic
        return {"qic": information_criterion(fit.model, fit.theta, fit.covariance)} if known else {}

    def criterion(self) -> str:
        if not self.job.outcome.has_qic:
            raise self.no_likelihood("method", "marginal", "`random`")
        return "qic"

    def words(self, fitted: Fitted) -> str:
        errors = {"none": "sandwich"}.get(self.correction, self.correction)
        working = self.settings.correlation.replace("ar1", "AR-1")
        ties = self.job.outcome.ties_words
        start = f"{ties}," if ties else " with"
        details = f"an {working} working correlation and cluster {errors} errors"
        return f"generalised estimating equations (GEE){start} {details}"

    def warn(self, fitted: Fitted, results: Results) -> None:
        assert isinstance(fitted.fit, MarginalFit)
        if failed := fitted.fit.failed:
            reason = (
                f"{failed} of the bootstrap's data sets had no finite estimate, and are left out."
            )
            results.warn("failed-refits", f"{reason} The errors may be too small.")

"""Fit a spec's model, by the method that suits it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import (
    Formulas,
    RandomPart,
    make_designs,
    make_model,
    make_random_part,
    spec_formulas,
)
from survmix_cli.assembly.slopes import undetermined
from survmix_cli.data.design import Design
from survmix_cli.data.terms import Term, contains
from survmix_cli.errors import EstimationError, listing, quoted
from survmix_cli.estimators.bayes import explain_chains
from survmix_cli.estimators.dispatcher import choose_method
from survmix_cli.estimators.failures import explain_clusters, explain_failure, refuse_unbounded
from survmix_cli.estimators.gee import check_order, with_bootstrap
from survmix_cli.estimators.piepho import Delta
from survmix_cli.families.family import SPREADS
from survmix_cli.fitting.fit import Fit
from survmix_cli.fitting.methods import RESTRICTED, Method
from survmix_cli.fitting.prepared import Prepared, prepare
from survmix_cli.fitting.search import NoMaximum, Unmixed, estimate
from survmix_cli.model.design_df import ASYMPTOTIC, ClusterErrorStrata, ErrorStrata, Stratum
from survmix_cli.numerics.arrowhead import TooManyCrossedGroups
from survmix_cli.outcomes.times.cox_checks import refuse_unsuited
from survmix_cli.outcomes.values.failures import (
    confounded_with_residual,
    explain_glm_failure,
    refuse_degenerate,
)
from survmix_cli.sampling.sampler import NoStart
from survmix_cli.spec.schema import EstimatedTransform
from survmix_cli.stats.ratio_distribution import RatioDistribution
from survmix_cli.stats.sandwich import TooFewClusters

FEW_LIFETIMES = 100  # with an estimated spread, z and χ² tests would be too bold
MOST_FOR_RATIOS = 10_000  # individuals; with more, Wald's test does as well


@dataclass(frozen=True)
class Fitted:
    job: Job
    designs: dict[str, Design]
    random: RandomPart
    fit: Fit
    why: str  # the method was chosen
    whole_strata: ErrorStrata | None = None  # of every row, if they were worked out on the way
    delta: Delta | None = None  # of Piepho's transformation, if it was estimated

    @property
    def formulas(self) -> Formulas:
        return {name: design.terms for name, design in self.designs.items()}

    @cached_property
    def design_strata(self) -> ErrorStrata:
        return (None if self.fit.prepared.limits else self.whole_strata) or ErrorStrata(
            self.fit.model
        )

    @cached_property
    def strata(self) -> ErrorStrata | None:
        """If the degrees of freedom are counted from the design."""
        fit, spec = self.fit, self.job.spec
        if fit.method.df == "asymptotic" or fit.small_sample:
            return None
        if fit.robust:
            return ClusterErrorStrata(fit.model, corrected=fit.method.correction != "none")
        has_spread = spec.is_lifetime and not SPREADS.isdisjoint(self.designs)
        few = has_spread and self.job.dataset.weights.sum() < FEW_LIFETIMES
        usual = self.random.effects or few or spec.quasi or spec.distribution == "normal"
        return self.design_strata if usual or fit.method.df == "containment" else None

    @property
    def tests_by_ratio(self) -> bool:
        """Whether the likelihood is too far from Wald's parabola for his test of a term."""
        model, bent = self.fit.model, self.job.spec.incidence or SPREADS.issubset(self.designs)
        small = model.weights.sum() <= MOST_FOR_RATIOS
        return model.penalised or bool(bent and small and self.fit.has_likelihood)

    def is_profiled(self, k: int) -> bool:
        """Whether that holds for this predictor's single contrasts too.

        With a free shape the location may lie far out in a tail, where it trades against the scale.
        """
        if self.fit.model.penalised or k or not SPREADS.issubset(self.designs):
            return self.fit.model.penalised
        spread = {column for name in SPREADS for column in self.formulas[name].columns}
        return self.tests_by_ratio and not spread.isdisjoint(self.formulas["location"].columns)

    def ratio_distribution(self, kept: dict[int, Array], df: int) -> RatioDistribution:
        """Against the model that keeps only these directions of some predictors' θ."""
        shares: list[tuple[Stratum, int]] = []
        if strata := self.strata:
            for k, own in kept.items():
                shares += (s for s in strata.shares(k, np.eye(len(own)), own) if s[1])
        return RatioDistribution.of(shares, df)

    @cached_property
    def by_likelihood(self) -> Fitted:
        """The same model by a method that has a likelihood, for what a Wald test cannot do."""
        if self.fit.has_likelihood or self.job.spec.lacks_likelihood:
            return self
        return fit_spec(self.job, self.formulas, comparable=True)

    def components(self, theta: Array) -> dict[tuple[int, ...], Array]:
        """Each variance and correlation, for a batch of θ."""
        factor = self.fit.model.factor(theta) / self.fit.prepared.effect_units[:, None]
        covariance, found = factor @ factor.mT, {}
        for effects in self.random.components:
            d, e = effects[0], effects[-1]
            sizes = 1 if d == e else np.sqrt(covariance[..., d, d] * covariance[..., e, e])
            found[effects] = covariance[..., d, e] / sizes
        return found

    @cached_property
    def _known_strata(self) -> dict[tuple[str, Term], Stratum]:
        return {}

    def stratum(self, predictor: str, term: Term) -> Stratum:
        """Where in the design this term is tested."""
        if (predictor, term) not in self._known_strata:
            self._known_strata[predictor, term] = self._stratum(predictor, term)
        return self._known_strata[predictor, term]

    def _stratum(self, predictor: str, term: Term) -> Stratum:
        design, k = self.designs[predictor], list(self.designs).index(predictor)
        own, columns = design.of_term(term), self.fit.prepared.bases[k].coordinates
        above = np.array([contains(column.term, term) for column in design.columns], bool)
        others = ~own & ~above & self.fit.prepared.whole_bases[k].independent
        if self.strata and self.whole_strata and not self._adds_to(columns, own, others):
            # All of the term is infinite, so only the whole design shows where it lies.
            columns = self.fit.prepared.whole_bases[k].coordinates
            return self.whole_strata.of_term(k, columns[:, own], columns[:, others])
        return self.stratum_of(k, columns[:, own], columns[:, others])

    def _adds_to(self, columns: Array, term: Array, others: Array) -> bool:
        if not self.fit.prepared.limits:
            return True
        return np.linalg.matrix_rank(columns[:, term | others]) > np.linalg.matrix_rank(
            columns[:, others]
        )

    def stratum_of(self, k: int, added: Array, others: Array) -> Stratum:
        """Of what some directions of predictor k's θ add to others."""
        if self.strata is None:
            return ASYMPTOTIC
        found = self.strata.of_term(k, added, others)
        return Stratum(found.df, found.df) if self.fit.method.name in RESTRICTED else found


def fit_spec(job: Job, formulas: Formulas | None = None, comparable: bool = False) -> Fitted:
    """The spec's model, or the spec with these formulas."""
    if not (job.spec.transform and job.spec.transform.free):
        return _fit_as_given(job, formulas, comparable)

    def at(delta: float, comparable: bool = True) -> Fitted:
        return _fit_as_given(
            job.with_spec(transform=EstimatedTransform(piepho=delta)), formulas, comparable
        )

    delta = Delta(lambda value: at(value).fit.loglik)
    fitted = at(delta.estimate, comparable)
    return replace(fitted, fit=replace(fitted.fit, outside=1), delta=delta)


def _fit_as_given(job: Job, formulas: Formulas | None, comparable: bool) -> Fitted:
    designs = make_designs(job, formulas or spec_formulas(job))
    random = make_random_part(job)
    method, why = choose_method(job, random, comparable)
    if method.sampling:
        terms = tuple(
            tuple(d.terms.terms.index(c.term) for c in d.columns) for d in designs.values()
        )
        priors = method.sampling.priors._replace(terms=terms)
        method = replace(method, sampling=method.sampling._replace(priors=priors))
    method = replace(
        method, estimates_only=job.estimates_only, as_published=job.spec.assumes("all")
    )
    prepared = _prepare(job, designs, random, method)
    strata = ErrorStrata(prepared.whole) if random.effects else None
    if strata:
        _check_groups(job, random, strata)
    return Fitted(job, designs, random, _estimate(job, designs, prepared, method), why, strata)


def refit_formulas(near: Fitted, formulas: Formulas, job: Job | None = None) -> Fitted:
    """A neighbouring model: the same rows, random effects and method."""
    job = job or near.job
    if near.delta:
        return fit_spec(job, formulas, near.fit.has_likelihood)
    designs = make_designs(job, formulas)
    fit = _estimate(
        job,
        designs,
        _prepare(job, designs, near.random, near.fit.method),
        near.fit.method,
        near.fit,
    )
    return Fitted(job, designs, near.random, fit, near.why)


def _prepare(job: Job, designs: dict[str, Design], random: RandomPart, method: Method) -> Prepared:
    if job.spec.is_lifetime and not job.dataset.lifetimes.event.any():
        raise EstimationError(
            "there is no event in the data: every row is censored, so nothing shows when events "
            "happen. Check that `response` marks the events, and not the survivors."
        )
    check_order(job)
    prepared = prepare(lambda: make_model(job, designs, random, method.name))
    if job.spec.is_cox:
        refuse_unsuited(job, designs["hazard"], random, prepared)
    elif not prepared.model.size:
        raise job.loaded.source.error(
            ("location",), "the model has nothing to estimate. Add a term."
        )
    if not job.spec.is_lifetime:
        refuse_degenerate(job, designs, prepared)
        return prepared
    if prepared.aside.all():
        raise EstimationError(
            "the terms in `location` tell exactly which rows had had their event, so every estimate "
            "is infinite. The data need a treatment in which some had it and some had not."
        )
    if prepared.tiered and not prepared.model.coefficients and prepared.model.baseline_count > 20:
        raise EstimationError(
            "the terms in `hazard` tell the exact order of the events, so every estimate is infinite. "
            "Use fewer terms, and check that none of them is worked out from the times."
        )
    refuse_unbounded(job, designs, prepared)
    return prepared


def _estimate(
    job: Job,
    designs: dict[str, Design],
    prepared: Prepared,
    method: Method,
    near: Fit | None = None,
) -> Fit:
    try:
        fit = estimate(prepared, method, near)
    except NoMaximum as failure:
        raise EstimationError(
            (explain_failure if job.spec.is_lifetime else explain_glm_failure)(
                job, designs, failure.prepared, failure
            )
        ) from None
    except NoStart:
        raise EstimationError(
            "the sampler found nowhere to start. Use fewer terms, or a simpler distribution."
        ) from None
    except Unmixed as failure:
        raise EstimationError(explain_chains(failure.draws)) from None
    except TooFewClusters as failure:
        raise job.loaded.source.error(("method",), explain_clusters(job, failure)) from None
    except TooManyCrossedGroups:
        message = (
            "too many groups are crossed: the limit is about 60 million pairs. If one is nested in "
            "another, write `outer/inner`; otherwise drop one."
        )
        raise job.loaded.source.error(("random",), message) from None
    return with_bootstrap(job, designs, fit) if method.correction == "bootstrap" else fit


def _check_groups(job: Job, random: RandomPart, strata: ErrorStrata) -> None:
    for d, (df, *_) in enumerate(strata.of_effect):
        group = random.group_of(d)
        if len(group.levels) < 2:
            reason = "there is only one, and a variance needs several. Remove it from `random`."
        elif (
            job.spec.frailty
            and job.spec.frailty.distribution == "positive-stable"
            and len(group.levels) == job.dataset.weights.sum()
        ):
            reason = (
                "each group has one member. A positive stable frailty then leaves the hazards proportional, "
                "and cannot be told from none. Remove it, or use `gamma`."
            )
        elif confounded := confounded_with_residual(job, random, d) or undetermined(random, d):
            reason = confounded
        elif df < 1:
            reason = (
                f"the fixed terms or another group already tell all {len(group.levels)} of them "
                f"apart. If it is also a fixed term, keep it in one place. If each treatment has "
                f"just one, the treatments are not replicated and cannot be told from chance "
                f"differences between groups."
            )
        else:
            continue
        message = f"the variance of {random.names[d]} by {quoted(group.name)} cannot be estimated:"
        if dropped := job.dataset.ledger.dropped:
            reason += f" ({dropped} rows were dropped for no value in {listing(job.dataset.ledger.missing)}.)"
        raise job.loaded.source.error(group.keys, f"{message} {reason}")

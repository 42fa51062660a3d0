"""From a job to its Fitted: build the designs, choose the method, check the model, and estimate."""

from dataclasses import replace
from functools import partial

from survmix_cli.assembly.designs import Formulas, make_designs, make_model, spec_formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import make_random_part
from survmix_cli.assembly.variance_checks import check_variances
from survmix_cli.data.design import Design
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.dispatcher import choose_estimator
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.failures import explain_failure
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.estimators.piepho import Delta
from survmix_cli.fitting.fit import Fit
from survmix_cli.fitting.prepared import Prepared, prepare
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.model.design_df import ErrorStrata
from survmix_cli.numerics.sparse_cholesky import TooManyCrossedGroups
from survmix_cli.spec.schema import EstimatedTransform


def fit_spec(job: Job, formulas: Formulas | None = None, comparable: bool = False) -> Fitted:
    """Fit the spec's model, or the spec with these formulas. See `choose_estimator` for `comparable`."""
    if job.spec.transform and job.spec.transform.free:
        return _with_estimated_delta(job, formulas, comparable)
    return _fit_as_given(job, formulas, comparable)


def _fit_as_given(job: Job, formulas: Formulas | None, comparable: bool) -> Fitted:
    designs, random = make_designs(job, formulas or spec_formulas(job)), make_random_part(job)
    estimator = choose_estimator(job, random, comparable)
    prepared = _prepare(estimator, designs)
    strata = ErrorStrata(prepared.whole) if random.effects else None
    if strata:
        check_variances(job, random, strata)
    return Fitted(estimator, designs, _estimate(estimator, designs, prepared), strata)


def _with_estimated_delta(job: Job, formulas: Formulas | None, comparable: bool) -> Fitted:
    def at(delta: float, comparable: bool = True) -> Fitted:
        fixed = job.with_spec(transform=EstimatedTransform(piepho=delta))
        return _fit_as_given(fixed, formulas, comparable)

    delta = Delta(lambda value: at(value).maximised.loglik)
    fitted = at(delta.estimate, comparable)
    return replace(fitted, fit=replace(fitted.fit, outside=1), delta=delta)


def refit_formulas(near: Fitted, formulas: Formulas, job: Job | None = None) -> Fitted:
    """Fit a neighbouring model, with the same rows, random effects and method."""
    job = job or near.job
    if near.delta:
        return fit_spec(job, formulas, near.estimator.has_likelihood)
    estimator, designs = replace(near.estimator, job=job), make_designs(job, formulas)
    fit = _estimate(estimator, designs, _prepare(estimator, designs), near.fit)
    return Fitted(estimator, designs, fit)


def _prepare(estimator: Estimator, designs: dict[str, Design]) -> Prepared:
    job, random = estimator.job, estimator.random
    job.outcome.check_response()
    build = partial(make_model, job, designs, random, **estimator.row_labels())
    prepared = prepare(build, finite=estimator.keeps_finite)
    job.outcome.check_model(designs, random, prepared)
    return prepared


def _estimate(
    estimator: Estimator, designs: dict[str, Design], prepared: Prepared, near: Fit | None = None
) -> Fit:
    try:
        return estimator.estimate(prepared, designs, near)
    except NoMaximum as failure:
        raise EstimationError(explain_failure(estimator.job, designs, failure)) from None
    except TooManyCrossedGroups:
        reason = "too many groups are crossed: all but the largest grouping may have 10,000 effects between them."
        mend = "If one is nested in another, write `outer/inner`; otherwise drop one."
        raise estimator.job.loaded.source.error(("random",), f"{reason} {mend}") from None

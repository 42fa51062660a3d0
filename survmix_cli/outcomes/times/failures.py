"""Why a parametric model of times has no estimate, in plain words."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import cell_columns, cross, describe_rows
from survmix_cli.assembly.job import Job
from survmix_cli.data.design import Design
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.failures import flat_part, in_dataset
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.model.separation import fits_exactly

FAR_SHAPE = 2.3
SIMPLER = "weibull, lognormal or loglogistic"


def _spread_predictor(designs: dict[str, Design]) -> str:
    return "scale" if "scale" in designs else "shape"


def refuse_unbounded(job: Job, designs: dict[str, Design], prepared: Prepared) -> None:
    """Refuse an unbounded likelihood from the design, since a search may settle on a local maximum."""
    model, name = prepared.model, _spread_predictor(designs)
    if name not in designs:
        return
    bounds = model.response[:2]
    lower, upper = bounds if model.offsets[0] is None else bounds - model.offsets[0]
    exact = np.flatnonzero(lower == upper)
    for names in cell_columns(job, designs[name]):
        codes = cross(job.dataset, names)[0][prepared.rows] if names else np.zeros(model.rows, int)
        by_cell = exact[np.argsort(codes[exact], kind="stable")] if names else exact
        ends = np.cumsum(np.bincount(codes[exact])) if names else [len(exact)]
        for cell, timed in enumerate(np.split(by_cell, ends)):
            some = timed[:5000]
            if not 0 < len(np.unique(lower[some])) <= len(model.designs[0]):
                continue  # no exact times, or more of them than the location has coefficients
            rows = (codes == cell) & ((upper < np.inf) | ("incidence" not in designs))
            if fits_exactly(model.designs[0][:, rows], lower[rows], upper[rows]):
                raise EstimationError(_unbounded(job, designs, prepared, rows))


def _unbounded(job: Job, designs: dict[str, Design], prepared: Prepared, rows: Array) -> str:
    name = _spread_predictor(designs)
    which = describe_rows(job, [designs[name]], in_dataset(job, prepared, rows))
    return (
        f"the likelihood is unbounded, so it has no maximum. The model can fit the times of {which} "
        f"exactly, and then their spread shrinks to zero. Use fewer terms in `location` or "
        f"`{name}`; if the times are rounded to inspections, say so with `checked_every`."
    )


def explain_time_failure(job: Job, designs: dict[str, Design], failure: NoMaximum) -> str:
    prepared = failure.prepared
    model, solution = prepared.model, failure.solution
    assert isinstance(model.family, Lifetime)
    parameters = model.family.parameters([Jet(eta) for eta in model.fixed_part(solution.theta)])
    log_sigma, shape = (np.broadcast_to(part.value, model.rows) for part in parameters[1:])
    lower, upper = model.response[:2]
    usual = np.log(max(model.family.rough_location(model.response).std(), 1e-3))
    collapsed = log_sigma < usual - 7
    if np.abs(shape).max() > FAR_SHAPE and not (collapsed & (np.abs(shape) < FAR_SHAPE)).any():
        way = "up" if shape[np.argmax(np.abs(shape))] > 0 else "down"
        fewer = ", or fewer terms in `shape`" if len(designs["shape"].columns) > 1 else ""
        return (
            f"the shape runs away. The likelihood keeps rising as `shape` goes {way} without limit, "
            f"so these data do not determine it. Use a distribution without it ({SIMPLER}){fewer}."
        )
    if (collapsed & (lower == upper)).any():
        return _unbounded(job, designs, prepared, collapsed)
    if not solution.levelled and model.effects and (log_sigma < usual - 2.5).any():
        return (
            "the spread within groups shrinks to zero, so the likelihood has no maximum. That "
            "happens when groups have too few rows for their random effects, or each group's events "
            "all fall at one inspection. Use fewer random effects, or fewer terms for the spread."
        )
    if np.abs(solution.theta[model.coefficients :]).max(initial=0) > 15:
        return (
            "a variance grows without limit, as it does when every group has either all its events "
            "or none. Remove that random effect, or use it as a fixed term."
        )
    return _undetermined(job, designs, failure)


def _undetermined(job: Job, designs: dict[str, Design], failure: NoMaximum) -> str:
    solution = failure.solution
    cause, mend = "groups have one row each", "a distribution with fewer parameters"
    if "incidence" in designs:
        cause = "a treatment was counted only once or followed too briefly to tell cure from late events"
        mend = "give all treatments one timing with `location: 1`"
    if not solution.levelled or not np.isfinite(solution.hessian).all():
        return (
            "the search for the maximum did not converge. The model may ask more than the data can "
            f"tell: use fewer terms or random effects, or a simpler distribution ({SIMPLER})."
        )
    return (
        f"the data do not determine {flat_part(job, designs, failure)}: the likelihood is flat, or "
        f"best at infinity. That happens when the events fall within one or two inspections, or when {cause}. "
        f"Use fewer terms there, or {mend}."
    )


def refuse_all_certain(prepared: Prepared) -> None:
    if prepared.aside.all():
        raise EstimationError(
            "the terms in `location` tell exactly which rows had had their event, so every estimate "
            "is infinite. The data need a treatment in which some had it and some had not."
        )

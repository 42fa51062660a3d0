"""Why a model has no estimate, in plain words."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import cluster_factor, cross, is_categorical
from survmix_cli.data.design import Design
from survmix_cli.errors import EstimationError, listing, quoted
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.likelihoods.convergence import FLAT
from survmix_cli.model.separation import fits_exactly
from survmix_cli.stats.sandwich import TooFewClusters

FAR_SHAPE = 2.3
UNDETERMINED_SHAPE = (
    "the search found no maximum with this law of random effects. Its shape takes some dozens of groups to "
    "tell. Fit the model with `normal` effects first, and check those with `diagnose`."
)
SIMPLER = "weibull, lognormal or loglogistic"


def describe_rows(job: Job, designs: list[Design], chosen: Array) -> str:
    """The marked rows, by the simplest treatments that make them up exactly, or else by line."""
    if chosen.all():
        return "all rows"
    dataset, counted = job.dataset, job.dataset.treated | chosen
    options = [names for design in designs for names in cell_columns(job, design)]
    options.append(list(dict.fromkeys(name for option in options for name in option)))
    for names in options:
        codes, cells = cross(dataset, names)
        touched = np.unique(codes[chosen])
        if np.count_nonzero(np.isin(codes, touched) & counted) == np.count_nonzero(chosen):
            pairs = (zip(names, cells[cell], strict=True) for cell in touched)
            return listing((" with ".join(f"{n} = {v}" for n, v in pair) for pair in pairs), 6)
    rows = dataset.rows[chosen]
    return f"{len(rows)} rows (the first is on {dataset.sheet.place(rows[0])})"


def cell_columns(job: Job, design: Design) -> list[list[str]]:
    """The columns of each term that is made of treatments alone."""
    columns = [[name for v in term for name in v.columns] for term in design.terms.terms]
    return [n for n in columns if all(is_categorical(job.dataset.columns[name]) for name in n)]


def _spread_predictor(designs: dict[str, Design]) -> str:
    return "scale" if "scale" in designs else "shape"


def refuse_unbounded(job: Job, designs: dict[str, Design], prepared: Prepared) -> None:
    """A search may settle on a lesser peak of an unbounded likelihood, so look at the design."""
    model, name = prepared.model, _spread_predictor(designs)
    if name not in designs:
        return
    bounds = model.response[:2, 0]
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


def in_dataset(job: Job, prepared: Prepared, rows: Array) -> Array:
    chosen = np.zeros(len(job.dataset.rows), bool)
    chosen[prepared.rows] = rows
    return chosen


def _unbounded(job: Job, designs: dict[str, Design], prepared: Prepared, rows: Array) -> str:
    name = _spread_predictor(designs)
    which = describe_rows(job, [designs[name]], in_dataset(job, prepared, rows))
    return (
        f"the likelihood is unbounded, so it has no maximum. The model can fit the times of {which} "
        f"exactly, and then their spread shrinks to zero. Use fewer terms in `location` or "
        f"`{name}`; if the times are rounded to inspections, say so with `checked_every`."
    )


def explain_failure(
    job: Job, designs: dict[str, Design], prepared: Prepared, failure: NoMaximum
) -> str:
    model, solution = prepared.model, failure.solution
    if failure.stage == "equations":
        return (
            "the estimating equations have no root near the estimates under independence. Use "
            "`correlation: independence`, whose robust errors hold too, or fewer terms."
        )
    if failure.stage == "quadrature":
        return (
            "the integral over the random effects was still changing at the most quadrature points "
            "allowed. Use fewer random effects, or `method: laplace` for a rougher answer."
        )
    if model.laws:
        return UNDETERMINED_SHAPE
    if model.family.semiparametric:
        return _explain_cox(job, designs, prepared, failure)
    assert isinstance(model.family, Lifetime)
    parameters = model.family.parameters([Jet(eta) for eta in model.fixed_part(solution.theta)])
    log_sigma, shape = (np.broadcast_to(part.value, model.rows) for part in parameters[1:])
    lower, upper = model.response[:2, 0]
    usual = np.log(max(model.family.rough_location(model.response[:, 0]).std(), 1e-3))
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
    return _undetermined(job, designs, prepared, failure)


def _explain_cox(
    job: Job, designs: dict[str, Design], prepared: Prepared, failure: NoMaximum
) -> str:
    model, solution = prepared.model, failure.solution
    if np.abs(solution.theta[model.coefficients :]).max(initial=0) > 8:
        return (
            "the frailty's spread grows without limit, as it does when the groups have their events one "
            "after another, or have one row each. Try `gamma`, or move the group to `strata`."
        )
    if not solution.levelled or not np.isfinite(solution.hessian).all():
        return "the search for the maximum did not converge. Use fewer terms or random effects."
    return (
        f"the data do not determine {flat_part(job, designs, prepared, failure)}: the likelihood is flat, "
        f"or best at infinity. That happens when some rows are never at risk at an event beside others, or "
        f"when groups have one row each. Use fewer terms or random effects."
    )


def explain_clusters(job: Job, failure: TooFewClusters) -> str:
    clusters = cluster_factor(job)
    assert clusters and job.spec.cluster
    name = quoted(job.spec.cluster.text)
    if failure.cluster is None:
        return (
            f"robust errors come from differences between clusters, and need three or more. There are too "
            f"few by {name}. Make it a fixed term, and remove `method`."
        )
    if failure.among_events:
        return (
            f"{name} {quoted(clusters.levels[failure.cluster])} has all the events of its treatment, so nothing shows "
            f"how their timing varies between clusters. Take that term out of `hazard`, or use a `subset`."
        )
    return (
        f"{name} {quoted(clusters.levels[failure.cluster])} is the only one with its treatment, so nothing "
        f"shows how such clusters vary. Leave it out with `subset`, or use `random` in place of `method`."
    )


def _undetermined(
    job: Job, designs: dict[str, Design], prepared: Prepared, failure: NoMaximum
) -> str:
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
        f"the data do not determine {flat_part(job, designs, prepared, failure)}: the likelihood is flat, or "
        f"best at infinity. That happens when the events fall within one or two inspections, or when {cause}. "
        f"Use fewer terms there, or {mend}."
    )


def flat_part(job: Job, designs: dict[str, Design], prepared: Prepared, failure: NoMaximum) -> str:
    """Name what moves along the flattest direction."""
    model, solution = prepared.model, failure.solution
    values, vectors = np.linalg.eigh(-solution.hessian + np.diag(solution.held * 1.0))
    flat = vectors[:, values <= max(values[0], FLAT)]
    moves = [
        np.abs(flat[s].T @ x).max(axis=0) for s, x in zip(model.spans, model.designs, strict=True)
    ]
    largest = max(1.0, *(move.max() for move in moves))
    names = [name for name, move in zip(designs, moves, strict=True) if move.max() > largest / 50]
    rows = np.max(moves, axis=0) > largest / 50
    parts = [f"`{name}`" for name in names]
    if np.abs(flat[model.coefficients :]).max(initial=0) > 0.02:
        parts.append("the random effects")
    if not names:
        return "the random effects"
    which = describe_rows(job, [designs[name] for name in names], in_dataset(job, prepared, rows))
    return f"{' and '.join(parts)} for {which}"

"""Why a model of counts, proportions or measurements has no estimate, in plain words."""

import numpy as np

from survmix_cli.assembly.columns import describe_rows
from survmix_cli.assembly.job import Job
from survmix_cli.data.design import Design
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.failures import flat_part, in_dataset
from survmix_cli.families.glms.glm import Glm
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.fitting.start import project
from survmix_cli.model.model import Model


def refuse_all_or_none(job: Job, prepared: Prepared) -> None:
    if not prepared.aside.all():
        return
    if np.ptp(y := job.dataset.values.observed) == 0:
        message = f"every response is {y[0]:g}, so there is nothing to estimate. Check `response`."
        raise EstimationError(message)
    cause = "the terms in `location` tell exactly which rows are all or none"
    raise EstimationError(f"{cause}, so every estimate is infinite. Use fewer terms.")


def refuse_exact_fit(model: Model) -> None:
    rough = model.family.rough_location(model.response)
    fitted = model.fixed_part(project(model, [rough, *[np.zeros(1)] * (len(model.designs) - 1)]))[0]
    if np.abs(rough - fitted).max() < 1e-9 * (1 + np.abs(rough).max()):
        raise EstimationError(
            "the terms in `location` fit every row exactly, so nothing is left to estimate the variance from. "
            "Without replicates, leave out the highest interaction."
        )


def explain_glm_failure(job: Job, designs: dict[str, Design], failure: NoMaximum) -> str:
    prepared = failure.prepared
    model, solution, family = prepared.model, failure.solution, prepared.model.family
    assert isinstance(family, Glm)

    eta = model.fixed_part(solution.theta)
    if not family.open_ended:
        return (
            f"with the {family.link_name} link, the best fit takes a mean to the edge of its range, where there are "
            f"no valid errors. Remove `link`, to use the usual one."
        )
    has_variance = "scale" in designs and not family.vanishing_scale
    if has_variance and (collapsed := eta[1] < np.log(family.unit) - 9).any():
        rows = in_dataset(job, prepared, collapsed)
        return (
            f"the residual variance of {describe_rows(job, [designs['scale']], rows)} shrinks to zero: those rows are "
            f"all alike, or fitted exactly by the terms and groups. Use fewer terms in `scale`, or fewer groups."
        )
    if np.abs(solution.theta[model.coefficients :]).max(initial=0) > 15:
        return (
            "a variance grows without limit, as it does when every group has either all successes or none. "
            "Remove that random effect, or use it as a fixed term."
        )
    if solution.levelled and np.isfinite(solution.hessian).all():
        return (
            f"the data do not determine {flat_part(job, designs, failure)}: the likelihood is flat, or best "
            f"at infinity. That happens when two parts of a model describe the same variation. Use fewer of them."
        )
    other = "another `method`" if job.spec.method else "`method: laplace`"
    return f"the search did not converge. Use fewer terms or random effects{f', or {other}' * bool(model.effects)}."

"""What the untreated rows of a bioassay say about its doses."""

from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.spec.writing import inline

CLEAR_FALL = 3.0  # in standard errors


def responses_at_dose_zero(job: Job) -> Iterator[Doubt]:
    spec, name = job.spec, job.spec.means.dose
    doses = job.dataset.columns.get(name or "")
    if spec.support != "trials" or spec.natural_mortality or not isinstance(doses, np.ndarray):
        return
    control = doses == 0
    if control.all() or not job.dataset.values.y[control].any():
        return
    share = _shares(job, control)[0][0]
    mend = f"`natural_mortality: 1` and `control: {{{name}: 0}}`"
    if _falls(job, control):
        mend = f"{_counting_the_others(job)}, {mend}"
    finding = f"At {name} = 0 the response is {share:.0%}, so the doses depend on whether that is allowed for."
    mend = f"To measure each dose's effect from there, write {mend}"
    keys, otherwise = ("means", "dose"), "For the doses that give these shares outright"
    yield Doubt("natural-mortality", keys, finding, mend, otherwise, "no-natural-mortality")


def refuse_a_fall_from_the_control(job: Job) -> None:
    if job.spec.natural_mortality and _falls(job, ~job.dataset.treated):
        control, treated = _shares(job, ~job.dataset.treated)[0]
        raise job.loaded.source.error(
            ("natural_mortality",),
            f"this model adds the response to a dose to that of the control, but here a dose lowers it: "
            f"from {control:.0%} to {treated:.0%} on average. Count those that did not respond, with "
            f"{_counting_the_others(job)}. The dose for 0.5 is then the one that halves the control's share.",
        )


def _shares(job: Job, control: Array) -> tuple[Array, Array]:
    """The shares that respond in the control and in the rest, and their numbers of trials."""
    values, weights = job.dataset.values, job.dataset.weights
    assert values.trials is not None
    trials = np.bincount(~control, weights * values.trials)
    return np.bincount(~control, weights * values.y) / trials, trials


def _falls(job: Job, control: Array) -> bool:
    shares, trials = _shares(job, control)
    overall = np.average(shares, weights=trials)
    error = np.sqrt(overall * (1 - overall) * (1 / trials).sum())
    return bool(shares[0] - shares[1] > CLEAR_FALL * error)


def _counting_the_others(job: Job) -> str:
    response = job.spec.response
    swapped = {"successes": response.failures, "failures": response.successes or response.time}
    swapped["trials"] = response.trials or "1" * response.is_bare
    return f"`response: {inline({key: value for key, value in swapped.items() if value})}`"

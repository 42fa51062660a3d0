"""Refusing variances of random effects that the design cannot show."""

import numpy as np

from survmix_cli.arrays import totals
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import FAR_FROM_ZERO, RandomPart
from survmix_cli.errors import listing, quoted
from survmix_cli.model.design_df import ErrorStrata


def check_variances(job: Job, random: RandomPart, strata: ErrorStrata) -> None:
    for d, stratum in enumerate(strata.of_effect):
        if not (reason := _why_no_variance(job, random, d, stratum.df)):
            continue
        group, ledger = random.group_of(d), job.dataset.ledger
        if ledger.dropped:
            missing = listing(ledger.missing)
            reason += f" ({ledger.dropped} rows were dropped for no value in {missing}.)"
        message = f"the variance of {random.names[d]} by {quoted(group.name)} cannot be estimated:"
        raise job.loaded.source.error(group.keys, f"{message} {reason}")


def _why_no_variance(job: Job, random: RandomPart, d: int, df: float) -> str | None:
    effect, groups = random.effects[d], len(random.group_of(d).levels)
    if groups < 2:
        return "there is only one, and a variance needs several. Remove it from `random`."
    alone = groups >= job.dataset.weights.sum()
    shifts_each_row = alone and not effect.predictor and not np.ptp(effect.covariate)
    reason = job.outcome.why_no_row_effects() if shifts_each_row else None
    if (reason := reason or _undetermined_slope(random, d)) or df >= 1:
        return reason
    return (
        f"the fixed terms or another group already tell all {groups} of them apart. If it is also a "
        f"fixed term, keep it in one place. If each treatment has just one, the treatments are not "
        f"replicated and cannot be told from chance differences between groups."
    )


def _undetermined_slope(random: RandomPart, d: int) -> str | None:
    """Why the variances and correlations of effect d's grouping are not all determined, if they are not.

    Each adds a pattern to the covariance of a group's rows, and no pattern may be a sum of others.
    """
    effect = random.effects[d]
    place = effect.grouping, effect.predictor
    siblings = [e for e in random.effects if (e.grouping, e.predictor) == place]
    if effect.is_intercept or len(siblings) < 2:
        return None
    values, codes = effect.covariate, random.groupings[effect.grouping].codes
    if abs(values.mean()) > FAR_FROM_ZERO * values.std():
        name = random.names[d].split(":", 1)[1]
        reason = f"{name} is so far from 0 that an independent slope is all but a second intercept."
        return f"{reason} Remove `correlated: false`, or write `I({name} - {values.mean():.4g})`."
    z = np.array([e.covariate / np.sqrt(np.mean(e.covariate**2)) for e in siblings])
    blocks = np.array([e.block for e in siblings])
    products = np.array([totals((z * row).T, codes) for row in z]).swapaxes(0, 1)  # Z′Z by group
    i, j = np.nonzero(np.tril(blocks[:, None] == blocks))
    gram = sum(
        (products[:, a[:, None], c] * products[:, b[:, None], e]).sum(axis=0)
        for a, b, c, e in ((i, j, i, j), (i, j, j, i))
    )
    sizes = np.sqrt(np.diag(gram))
    if sizes.all() and np.linalg.eigvalsh(gram / sizes / sizes[:, None])[0] > 1e-11:
        return None
    return (
        "no group has enough different values to show it. For a treatment that whole groups received, keep "
        "just the intercept; or give each treatment its own variance, by `0 +` with `correlated: false`."
    )

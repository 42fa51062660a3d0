"""Random slopes that the groups cannot show."""

import numpy as np

from survmix_cli.arrays import totals
from survmix_cli.assembly.random_part import FAR_FROM_ZERO, RandomPart


def undetermined(random: RandomPart, d: int) -> str | None:
    """Why the variances and correlations of effect d's grouping are not all determined, if they are not.

    Each adds a pattern to the covariance of a group's rows, and no pattern may be a sum of others.
    """
    effect = random.effects[d]
    siblings = [
        e
        for e in random.effects
        if (e.grouping, e.predictor) == (effect.grouping, effect.predictor)
    ]
    if effect.is_intercept or len(siblings) < 2:
        return None
    values, codes = effect.covariate, random.groupings[effect.grouping].codes
    if abs(values.mean()) > FAR_FROM_ZERO * values.std():
        name = random.names[d].split(":", 1)[1]
        return (
            f"{name} is so far from 0 that an independent slope is all but a second intercept. Remove "
            f"`correlated: false`, or write `I({name} - {values.mean():.4g})`."
        )
    z = np.array([e.covariate / np.sqrt(np.mean(e.covariate**2)) for e in siblings])
    pairs = [
        (i, j) for i, e in enumerate(siblings) for j in range(i + 1) if siblings[j].block == e.block
    ]
    products = np.array([totals((z * row).T, codes) for row in z]).swapaxes(0, 1)  # Z′Z by group
    i, j = np.transpose(pairs)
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

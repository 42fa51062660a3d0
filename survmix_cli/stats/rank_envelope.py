"""The global rank envelope test, with curves ordered by extreme rank length (Myllymäki et al. 2017)."""

from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array, slices


class GlobalEnvelope(NamedTuple):
    p_value: float
    extreme_rank: int
    lower: Array
    upper: Array


def global_envelope(observed: Array, simulated: Array, level: float) -> GlobalEnvelope:
    curves = np.vstack([observed, simulated])
    ranks = np.empty(curves.shape, ">u4")
    for columns in slices(curves.shape[1], 4096):
        ranks[:, columns] = _two_sided_ranks(curves[:, columns].T).T
    ranks.sort(axis=1)
    # As big-endian bytes, rows compare in dictionary order: lowest ranks first, then their number.
    keys = ranks.view(f"S{4 * curves.shape[1]}")[:, 0]
    as_extreme = np.searchsorted(np.sort(keys), keys, "right") / len(curves)
    inside = (as_extreme > 1 - level + 1e-12)[:, None]
    lower = curves.min(0, where=inside, initial=np.inf)
    upper = curves.max(0, where=inside, initial=-np.inf)
    return GlobalEnvelope(float(as_extreme[0]), int(ranks[0, 0]), lower, upper)


def _two_sided_ranks(values: Array) -> Array:
    """Along each row, how many values are at least as far out on the nearer side."""
    order = np.argsort(values, axis=1)
    ordered = np.take_along_axis(values, order, 1)
    count = np.arange(1, values.shape[1] + 1)

    def below(ordered: Array) -> Array:
        differs = np.diff(ordered, axis=1, prepend=np.nan) != 0
        return np.maximum.accumulate(differs * (count - 1), axis=1)

    further_in = np.maximum(below(ordered), below(ordered[:, ::-1])[:, ::-1])
    ranks = np.empty(values.shape, np.intp)
    np.put_along_axis(ranks, order, values.shape[1] - further_in, 1)
    return ranks

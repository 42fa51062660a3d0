"""The rows of one grouping, laid out so that sums over each group are matrix products.

Groups of like size share a shelf, where short ones are padded with rows of weight zero.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.estimation.model import Model, flat_response, of_members
from survmix_cli.families.jet import Jet

TILE = 40_000  # rows × nodes at once


class Shelf(NamedTuple):
    groups: Array
    width: int
    model: Model  # of groups × width rows


@dataclass(frozen=True)
class Tile:
    """Some members of a batch on some groups. Flat arrays run over member, group, then row."""

    model: Model
    batch: slice
    groups: Array
    shape: tuple[int, int, int]
    response: Array
    fixed: list[Array]
    factor: Array
    weights: Array  # (members or 1, groups, width)
    covariates: Array  # (effects, groups, width)
    designs: list[Array]  # (columns, groups, width)

    def conditional(self, u: Sequence[Array], wanted: Sequence[int]) -> Jet:
        """Rows' log-likelihoods given u, whose parts have shape (nodes…, members, groups)."""
        eta = list(self.fixed)
        rows, columns = self.model.entries
        for d, effect in enumerate(self.model.effects):
            b = sum(self.factor[:, d, e, None] * u[e] for e in columns[rows == d])
            shift = np.repeat(b, self.shape[2], axis=-1) * self.covariates[d].ravel()
            eta[effect.predictor] = eta[effect.predictor] + shift.reshape(*shift.shape[:-2], -1)
        jets = [Jet.variable(e, k) if k in wanted else Jet(e) for k, e in enumerate(eta)]
        return self.model.family.log_likelihood(self.response, jets)


def shelve(model: Model) -> list[Shelf]:
    (grouping,) = model.groupings
    sizes = np.bincount(grouping.codes, minlength=grouping.levels)
    by_group, starts = np.argsort(grouping.codes, kind="stable"), np.cumsum(sizes) - sizes
    waiting = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    shelves = []
    while len(waiting):
        width = int(sizes[waiting[0]])
        # A little padding costs less than another shelf does.
        padding = np.cumsum(width - sizes[waiting])
        count = np.count_nonzero((sizes[waiting] >= 0.85 * width) | (padding < 300))
        groups, waiting = waiting[:count], waiting[count:]
        place, size = np.arange(width), sizes[groups, None]
        padded = model.take(by_group[starts[groups, None] + np.minimum(place, size - 1)].ravel())
        padded.weights[:, (place >= size).ravel()] = 0
        shelves.append(Shelf(groups, width, padded))
    return shelves


def tiles(shelves: list[Shelf], theta: Array, members: Array, nodes: int) -> Iterator[Tile]:
    for groups, width, model in shelves:
        for batch in slices(len(members), TILE // (nodes * model.rows)):
            for some in slices(len(groups), TILE // (nodes * width)):
                rows = slice(some.start * width, some.stop * width)
                count = some.stop - some.start
                weights = of_members(model.weights[:, rows], members[batch])
                covariates = np.array([effect.covariate[rows] for effect in model.effects])
                yield Tile(
                    model=model,
                    batch=batch,
                    groups=groups[some],
                    shape=(batch.stop - batch.start, count, width),
                    response=flat_response(model.response[..., rows], members[batch]),
                    fixed=[eta.ravel() for eta in model.fixed_part(theta[batch], rows)],
                    factor=model.factor(theta[batch]),
                    weights=weights.reshape(-1, count, width),
                    covariates=covariates.reshape(-1, count, width),
                    designs=[x[:, rows].reshape(len(x), count, width) for x in model.designs],
                )

"""The rows of one grouping, laid out so that sums over each group are matrix products.

Groups of like size share a shelf, where short ones are padded with rows of weight zero.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.families.jet import Jet
from survmix_cli.model.model import Model, flat_response, of_members

TILE = 40_000  # rows × nodes at once


class PaddedBlock(NamedTuple):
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
    designs: list[Array]  # (…, columns, groups, width)

    def effects(self, u: Sequence[Array]) -> list[Array]:
        """b = Lu, whose parts have shape (nodes…, members, groups)."""
        rows, columns = self.model.entries
        scaled = [self.factor[:, d, e, None] * u[e] for d, e in zip(rows, columns, strict=True)]
        terms = [[scaled[i] for i in np.flatnonzero(rows == d)] for d in range(len(u))]
        return [sum(row[1:], row[0]) for row in terms]

    def given(self, b: Sequence[Array], wanted: Sequence[int]) -> Jet:
        """Rows' log-likelihoods given the effects, with derivatives in the wanted predictors."""
        eta = list(self.fixed)
        for effect, values, covariate in zip(self.model.effects, b, self.covariates, strict=True):
            shift = np.repeat(values, self.shape[2], axis=-1)
            if not effect.is_intercept:
                shift *= covariate.ravel()
            eta[effect.predictor] = eta[effect.predictor] + shift.reshape(*shift.shape[:-2], -1)
        jets = [Jet.variable(e, k) if k in wanted else Jet(e) for k, e in enumerate(eta)]
        terms = self.model.family.log_likelihood(self.response, jets)
        if self.weights.all() or terms.value.min() > -1e100:
            return terms
        counted = np.broadcast_to(self.weights > 0, self.shape).ravel()  # the others may overflow
        return terms.map(lambda part: np.where(counted, part, 0.0))


def padded_blocks(model: Model) -> list[PaddedBlock]:
    (grouping,) = model.groupings
    sizes = np.bincount(grouping.codes, minlength=grouping.levels)
    by_group = np.argsort(grouping.codes, kind="stable")
    starts = np.cumsum(sizes) - sizes
    waiting = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    blocks = []
    while len(waiting):
        width = int(sizes[waiting[0]])
        # A little padding costs less than another shelf does.
        padding = np.cumsum(width - sizes[waiting])
        count = np.count_nonzero((sizes[waiting] >= 0.85 * width) | (padding < 300))
        groups, waiting = waiting[:count], waiting[count:]
        place, size = np.arange(width), sizes[groups, None]
        padded = model.take(by_group[starts[groups, None] + np.minimum(place, size - 1)].ravel())
        padded.weights[:, (place >= size).ravel()] = 0
        blocks.append(PaddedBlock(groups, width, padded))
    return blocks


def tiles(blocks: list[PaddedBlock], theta: Array, members: Array, nodes: int) -> Iterator[Tile]:
    for groups, width, model in blocks:
        for batch in slices(len(members), TILE // (nodes * model.rows)):
            for some in slices(len(groups), TILE // (nodes * width)):
                rows = slice(some.start * width, some.stop * width)
                count = some.stop - some.start
                chosen = members[batch]
                weights = of_members(model.weights[:, rows], chosen)
                designs = model.designs_of(rows, chosen)
                covariates = np.array([effect.covariate[rows] for effect in model.effects])
                yield Tile(
                    model=model,
                    batch=batch,
                    groups=groups[some],
                    shape=(batch.stop - batch.start, count, width),
                    response=flat_response(model.response[..., rows], chosen),
                    fixed=[eta.ravel() for eta in model.fixed_part(theta[batch], rows, chosen)],
                    factor=model.factor(theta[batch]),
                    weights=weights.reshape(-1, count, width),
                    covariates=covariates.reshape(-1, count, width),
                    designs=[x.reshape(*x.shape[:-1], count, width) for x in designs],
                )


def picked(block: PaddedBlock, fixed: list[Array], members: Array, at: Array, group: Array) -> Tile:
    """Pairs of a place in the batch and a group on the shelf, as the groups of one member."""
    model, count = block.model, len(block.groups)

    def pick(values: Array, which: Array) -> Array:
        index = group if values.shape[-2] == 1 else which * count + group
        return values.reshape(*values.shape[:-2], -1, block.width).take(index, axis=-2)

    return Tile(
        model=model,
        batch=slice(1),
        groups=group,
        shape=(1, len(group), block.width),
        response=pick(model.response, members[at]).reshape(len(model.response), -1),
        fixed=[pick(eta, at).ravel() for eta in fixed],
        factor=np.zeros(0),
        weights=pick(model.weights, members[at])[None],
        covariates=np.array([pick(effect.covariate[None], at) for effect in model.effects]),
        designs=[],
    )

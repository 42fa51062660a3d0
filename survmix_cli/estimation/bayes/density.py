"""The joint log-density of the parameters and the standard effects u, with its gradient.

A point holds the coefficients, one number for each entry of L, and u. Row d of L is σ·w/|w|, where σ is
the softplus of the diagonal's number and w is the other numbers, then 1.
"""

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array
from survmix_cli.estimation.bayes.priors import LKJ, Priors
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.pooling import pooled
from survmix_cli.families.jet import Jet

MOST_DENSE = 40_000  # cells of the design; a small dense product is quicker than a sparse one


class JointDensity:
    def __init__(self, model: Model, priors: Priors) -> None:
        self.model = model = pooled(model)
        self.priors = priors
        self.response, self.weights = model.response[:, 0], model.weights[0]
        self.fixed, self.entries = slice(model.coefficients), slice(model.coefficients, model.size)
        self.edges = np.cumsum([0, *(model.groupings[e.grouping].levels for e in model.effects)])
        self.size, (self.row, column) = model.size + int(self.edges[-1]), model.entries
        self.diagonal, blocks = self.row == column, np.array([e.block for e in model.effects], int)
        self.correlated = not self.diagonal.all()
        self.lkj_power = ((blocks[:, None] == blocks).sum(axis=1) + 2 * LKJ - 1) / 2
        # b = Lu, level by level: each product of an entry of L and a place in u goes to a place in b.
        places = [np.arange(*self.edges[d : d + 2]) for d in range(len(blocks))]
        self.to_b, self.from_u = (
            np.array([i for d in own for i in places[d]], int) for own in model.entries
        )
        self.of_entry = np.arange(len(self.row)).repeat(np.diff(self.edges)[self.row])
        self.designs = [self._design(k) for k in range(len(model.designs))]

    def _design(self, k: int) -> tuple[Array, Array, Array | float]:
        """Predictor k's [X Z], its weighted transpose, and its offset."""
        model, rows = self.model, np.arange(self.model.rows)
        parts = [sparse.csr_array(x.T * (j == k)) for j, x in enumerate(model.designs)]
        for effect in model.effects:
            grouping = model.groupings[effect.grouping]
            values = effect.covariate * (effect.predictor == k), (rows, grouping.codes)
            parts.append(sparse.csr_array(values, shape=(model.rows, grouping.levels)))
        design = sparse.hstack(parts, format="csr")
        design.eliminate_zeros()
        back = (design * self.weights[:, None]).T.tocsr()
        if np.prod(design.shape) <= MOST_DENSE:
            design, back = design.toarray(), back.toarray()
        return design, back, 0.0 if (offset := model.offsets[k]) is None else offset

    def _rows_of_l(self, numbers: Array) -> tuple[Array, Array, Array]:
        """Each effect's σ and |w|², and each entry's w/|w|; for one point or many."""
        w = np.where(self.diagonal, 1.0, numbers)
        squares = (w * w) @ np.equal.outer(self.row, range(len(self.lkj_power)))
        return (
            np.logaddexp(0, numbers[..., self.diagonal]),
            squares,
            w / np.sqrt(squares[..., self.row]),
        )

    def __call__(self, point: Array) -> tuple[float, Array]:
        priors, numbers, u = self.priors, point[self.entries], point[self.model.size :]
        if self.correlated:
            sigma, squares, unit = self._rows_of_l(numbers)
            loading = (sigma[self.row] * unit)[self.of_entry]
            b = np.bincount(self.to_b, loading * u[self.from_u])
        else:
            loading = (sigma := np.logaddexp(0, numbers))[self.of_entry]
            b = loading * u
        value, slope = self._of_the_data(np.concatenate([point[self.fixed], b]))
        gap, by_b = point[self.fixed] - priors.centre, slope[self.model.coefficients :]
        pull, scaled = priors.precision @ gap, sigma / priors.sd_scales**2
        rise = -np.expm1(-sigma)  # dσ, for a step in its number
        value += np.log(rise).sum() - (gap @ pull + u @ u + sigma @ scaled) / 2
        if self.correlated:
            by_b = by_b[self.to_b]
            by_entry, by_u = (
                np.bincount(self.of_entry, by_b * u[self.from_u]),
                np.bincount(self.from_u, by_b * loading),
            )
            by_sigma, length = np.bincount(self.row, by_entry * unit), np.sqrt(squares)[self.row]
            by_numbers = sigma[self.row] * (by_entry - by_sigma[self.row] * unit) / length
            by_numbers -= 2 * self.lkj_power[self.row] * unit / length
            by_numbers[self.diagonal] = (by_sigma - scaled - 1) * rise + 1
            value -= self.lkj_power @ np.log(squares)
        else:
            by_numbers, by_u = (
                (np.bincount(self.of_entry, by_b * u) - scaled - 1) * rise + 1,
                by_b * loading,
            )
        return value, np.concatenate([slope[self.fixed] - pull, by_numbers, by_u - u])

    def _of_the_data(self, coefficients: Array) -> tuple[float, Array]:
        eta = [
            Jet(design @ coefficients + offset, {k: 1.0})
            for k, (design, _, offset) in enumerate(self.designs)
        ]
        terms = self.model.family.log_likelihood(self.response, eta)
        slopes = [self.designs[k][1] @ slope for k, slope in terms.first.items()]
        return self.weights @ terms.value, sum(slopes[1:], slopes[0])

    def theta(self, points: Array) -> Array:
        sigma, _, unit = self._rows_of_l(points[..., self.entries])
        return np.concatenate([points[..., self.fixed], sigma[..., self.row] * unit], axis=-1)

    def effects(self, points: Array) -> list[Array]:
        """Each effect's b, as (points, levels)."""
        factor, u = (
            self.model.factor(self.theta(points)),
            np.split(points[:, self.model.size :], self.edges[1:], 1),
        )
        return [
            sum(
                (factor[:, d, e, None] * u[e] for e in self.model.entries[1][self.row == d]),
                0 * u[d],
            )
            for d in range(len(self.model.effects))
        ]

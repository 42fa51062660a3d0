"""The joint log-density of the parameters and the standard effects u, with its gradient.

A point holds the coefficients, one number for each entry of L, and u. Row d of L is σ·w/|w|, where σ is
the softplus of the diagonal's number and w is the other numbers, then 1.
"""

import numpy as np
from scipy import sparse, special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet
from survmix_cli.model.model import Model
from survmix_cli.model.pooling import pooled
from survmix_cli.sampling.priors import LKJ, Priors

MOST_DENSE = 40_000  # cells of the design; a small dense product is quicker than a sparse one


class JointDensity:
    def __init__(self, model: Model, priors: Priors) -> None:
        self.model = model = pooled(model)
        self.priors, self.sd_precisions = priors, priors.sd_scales**-2
        self.response, self.weights = model.response[:, 0], model.weights[0]
        self.fixed = slice(model.coefficients)
        self.entries = slice(model.coefficients, model.size)
        self.edges = np.cumsum([0, *(model.groupings[e.grouping].levels for e in model.effects)])
        self.size, (self.row, column) = model.size + int(self.edges[-1]), model.entries
        self.diagonal = self.row == column
        blocks = np.array([e.block for e in model.effects], int)
        self.correlated = not self.diagonal.all()
        self.lkj_power = ((blocks[:, None] == blocks).sum(axis=1) + 2 * LKJ - 1) / 2
        # b = Lu, level by level: each product of an entry of L and a place in u goes to a place in b.
        places = [np.arange(*self.edges[d : d + 2]) for d in range(len(blocks))]
        self.to_b = np.array([i for d in self.row for i in places[d]], int)
        self.from_u = np.array([i for e in column for i in places[e]], int)
        self.of_entry = np.arange(len(self.row)).repeat(np.diff(self.edges)[self.row])
        self.designs = [self._design(k) for k in range(len(model.designs))]

    def _design(self, k: int) -> tuple[Array, Array, Array | float]:
        """SurvivalPredictor k's [X Z], its weighted transpose, and its offset."""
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
        sigma = np.logaddexp(0, numbers[..., self.diagonal])
        return sigma, squares, w / np.sqrt(squares[..., self.row])

    def entries_of_l(self, numbers: Array) -> Array:
        if not self.correlated:
            return np.logaddexp(0, numbers)
        sigma, _, unit = self._rows_of_l(numbers)
        return sigma[..., self.row] * unit

    def by_numbers(self, numbers: Array, by_entry: Array) -> Array:
        """A gradient in the entries of L, carried back."""
        if not self.correlated:
            return by_entry * special.expit(numbers)
        sigma, squares, unit = self._rows_of_l(numbers)
        by_sigma = np.bincount(self.row, by_entry * unit)[self.row]
        turning = (sigma / np.sqrt(squares))[self.row] * (by_entry - by_sigma * unit)
        return np.where(self.diagonal, by_sigma * special.expit(numbers), turning)

    def _prior_of_l(self, numbers: Array) -> tuple[float, Array]:
        """Half-normal SDs and LKJ correlations, with their Jacobians."""
        raw = numbers[self.diagonal]
        sigma, rise = np.logaddexp(0, raw), special.expit(raw)
        scaled = sigma * self.sd_precisions
        value, by_raw = np.log(rise).sum() - sigma @ scaled / 2, 1 - (scaled + 1) * rise
        if not self.correlated:
            return value, by_raw
        squares = self._rows_of_l(numbers)[1]
        gradient = -2 * (self.lkj_power / squares)[self.row] * numbers
        gradient[self.diagonal] = by_raw
        return value - self.lkj_power @ np.log(squares), gradient

    def __call__(self, point: Array) -> tuple[float, Array]:
        beta = point[self.fixed]
        numbers = point[self.entries]
        u = point[self.model.size :]
        loading, spread = self.entries_of_l(numbers)[self.of_entry], u[self.from_u]
        b = np.bincount(self.to_b, loading * spread)
        terms = self._terms(np.concatenate([beta, b]), curved=False)
        slope, gap = self._slope(terms), beta - self.priors.centre
        by_b, shrinkage = slope[len(beta) :][self.to_b], self.priors.precision @ gap
        value, by_numbers = self._prior_of_l(numbers)
        by_numbers += self.by_numbers(numbers, np.bincount(self.of_entry, by_b * spread))
        by_u = np.bincount(self.from_u, by_b * loading) - u
        gradient = np.concatenate([slope[self.fixed] - shrinkage, by_numbers, by_u])
        return value + self.weights @ terms.value - (gap @ shrinkage + u @ u) / 2, gradient

    def _terms(self, coefficients: Array, curved: bool) -> Jet:
        eta = [
            Jet.variable(design @ coefficients + offset, k if curved else ~k)
            for k, (design, _, offset) in enumerate(self.designs)
        ]
        return self.model.family.log_likelihood(self.response, eta)

    def _slope(self, terms: Jet) -> Array:
        slopes = [self.designs[max(k, ~k)][1] @ slope for k, slope in terms.first.items()]
        return sum(slopes[1:], slopes[0])

    def curved(self, coefficients: Array) -> tuple[float, Array, Array]:
        """The data's log-likelihood in (β, b), with its gradient and Hessian."""
        terms = self._terms(coefficients, curved=True)
        hessian = np.zeros((len(coefficients),) * 2)
        for (k, j), second in terms.second.items():
            block = sparse.csr_array((self.designs[k][1] * second) @ self.designs[j][0]).toarray()
            hessian += block if k == j else block + block.T
        return self.weights @ terms.value, self._slope(terms), hessian

    def theta(self, points: Array) -> Array:
        entries = self.entries_of_l(points[..., self.entries])
        return np.concatenate([points[..., self.fixed], entries], axis=-1)

    def effects(self, points: Array) -> list[Array]:
        """Each effect's b, as (points, levels)."""
        factor = self.model.factor(self.theta(points))
        u = np.split(points[:, self.model.size :], self.edges[1:], 1)
        b = [0 * u[d] for d in range(len(self.model.effects))]
        for d, e in zip(*self.model.entries, strict=True):
            b[d] += factor[:, d, e, None] * u[e]
        return b

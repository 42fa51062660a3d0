"""Working correlations Q among the rows of a cluster, fitted to Pearson residuals by least squares.

Each multiplies by Q⁻¹ in time proportional to the rows. Q is kept positive definite.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, totals
from survmix_cli.model.model import Model

LEAST_EIGENVALUE = 0.02


class WorkingCorrelation(ABC):
    def __init__(self, model: Model, places: int) -> None:
        """`places` is how many positions there are in a cluster."""
        self.size = places
        self.clusters = model.labels["cluster"]
        self.weights = model.weights
        self.positions = model.labels.get("position")

    def estimate(self, residuals: Array) -> Array:
        """The correlations, from residuals that are first given a mean square of 1."""
        size = np.sqrt(np.average(residuals**2, weights=self.weights))
        return self._estimate(residuals / size if size else residuals)

    @abstractmethod
    def _estimate(self, residuals: Array) -> Array: ...

    @abstractmethod
    def solve(self, rho: Array, columns: Array) -> Array:
        """Q⁻¹ times these (rows, k) columns."""


class Independence(WorkingCorrelation):
    def _estimate(self, residuals: Array) -> Array:
        return np.zeros(0)

    def solve(self, rho: Array, columns: Array) -> Array:
        return columns


class Exchangeable(WorkingCorrelation):
    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.clusters, self.weights)

    def _estimate(self, residuals: Array) -> Array:
        sums = np.bincount(self.clusters, self.weights * residuals)
        products = sums @ sums - self.weights @ residuals**2
        pairs = self.sizes @ (self.sizes - 1)
        least = (LEAST_EIGENVALUE - 1) / max(self.sizes.max() - 1, 1)
        return np.clip([products / max(pairs, 1)], least, 1 - LEAST_EIGENVALUE)

    def solve(self, rho: Array, columns: Array) -> Array:
        sums = totals(columns * self.weights[:, None], self.clusters)
        shared = sums * (rho / (1 + (self.sizes - 1) * rho))[:, None]
        return (columns - shared[self.clusters]) / (1 - rho)


class Autoregressive(WorkingCorrelation):
    """ρ to the power of the lag. Along a cluster, each row depends on just the one before."""

    def __init__(self, model: Model, places: int) -> None:
        super().__init__(model, places)
        assert self.positions is not None
        self.order = np.lexsort((self.positions, self.clusters))
        self.lags = np.diff(self.positions[self.order])
        self.linked = np.diff(self.clusters[self.order]) == 0

    def _links(self, rho: float) -> Array:
        return np.where(self.linked, rho ** np.maximum(self.lags, 1), 0.0)

    def _pair_sum(self, rho: float, values: Array) -> float:
        """Σ ρ^lag·vᵢvⱼ over pairs, by the recursion yᵢ = vᵢ + ρ^lag·yᵢ₋₁."""
        from scipy.linalg.lapack import dtbtrs

        bands = np.array([np.ones(len(values)), np.r_[-self._links(rho), 0]])
        return float(values @ (dtbtrs(bands, values, uplo="L")[0] - values))

    def _estimate(self, residuals: Array) -> Array:
        from scipy.optimize import brentq

        ordered = residuals[self.order]
        ones = np.ones(len(residuals))
        edge = 1 - LEAST_EIGENVALUE

        def squares(rho: float) -> float:
            return self._pair_sum(rho**2, ones) - 2 * self._pair_sum(rho, ordered)

        def slope(rho: float) -> float:
            return squares(rho + 1e-4) - squares(rho - 1e-4)

        if not self.linked.any() or not np.isfinite(ordered).all():
            return np.zeros(1)
        grid = np.linspace(-edge, edge, 9)
        best = int(np.argmin([squares(rho) - 1e-9 * rho for rho in grid]))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 8)]
        return np.array([brentq(slope, low, high) if slope(low) < 0 < slope(high) else grid[best]])

    def solve(self, rho: Array, columns: Array) -> Array:
        links, solved = self._links(rho[0])[:, None], np.empty_like(columns)
        ordered = columns[self.order]
        innovations = (ordered[1:] - links * ordered[:-1]) / (1 - links**2)
        ordered[1:] = innovations
        ordered[:-1] -= links * innovations
        solved[self.order] = ordered
        return solved


class Unstructured(WorkingCorrelation):
    """One correlation for each pair of positions, in the order of `np.triu_indices`."""

    def __init__(self, model: Model, places: int) -> None:
        super().__init__(model, places)
        assert self.positions is not None
        self.seen = self._by_cluster(np.ones((len(self.clusters), 1)))[..., 0]
        self.patterns, kind = np.unique(self.seen, axis=0, return_inverse=True)
        self.kind, self.pairs = kind.ravel(), np.triu_indices(self.size, 1)

    def _by_cluster(self, columns: Array) -> Array:
        grid = np.zeros((self.clusters.max() + 1, self.size, columns.shape[1]))
        grid[self.clusters, self.positions] = columns
        return grid

    def _matrix(self, rho: Array) -> Array:
        matrix = np.eye(self.size)
        matrix[self.pairs] = matrix[self.pairs[::-1]] = rho
        return matrix

    def _estimate(self, residuals: Array) -> Array:
        grid = self._by_cluster(np.nan_to_num(residuals)[:, None])[..., 0]
        rho = (grid.T @ grid / np.maximum(self.seen.T @ self.seen, 1))[self.pairs]
        least = np.linalg.eigvalsh(self._matrix(rho))[0]
        return rho * min(1, (1 - LEAST_EIGENVALUE) / max(1 - least, 1e-9))

    def solve(self, rho: Array, columns: Array) -> Array:
        both = self.patterns[:, :, None] * self.patterns[:, None, :]
        inverses = np.linalg.inv(np.where(both > 0, self._matrix(rho), np.eye(self.size)))
        return (inverses[self.kind] @ self._by_cluster(columns))[self.clusters, self.positions]


STRUCTURES: dict[str, type[WorkingCorrelation]] = {
    "independence": Independence,
    "exchangeable": Exchangeable,
    "ar1": Autoregressive,
    "unstructured": Unstructured,
}
Structure = Callable[[Model], WorkingCorrelation]

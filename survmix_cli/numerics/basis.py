"""Orthonormal coordinates for a design, so that no fit depends on a covariate's units or origin."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from survmix_cli.arrays import Array, slices

ALIASED = 1e-9  # a column this close to the span of the earlier ones adds nothing


@dataclass(frozen=True)
class Basis:
    to_natural: Array  # (columns, rank): coefficients β = to_natural · θ
    coordinates: Array  # (rank, columns): each column of the design, in the basis
    independent: Array  # the columns that were kept
    null: Array  # (columns, nullity): changes to β that change no row
    norms: Array

    @staticmethod
    def of(design: Array, weights: Array, usable: Array | None = None) -> Basis:
        """`design` is (columns, rows). Of aliased columns, the first is kept."""
        root = _root(design, weights / weights.sum())
        norms = np.linalg.norm(root, axis=0)
        norms[norms == 0] = 1
        usable = np.ones(len(design), bool) if usable is None else usable
        axes, independent = _orthonormalise(root / norms, usable)
        coordinates = axes.T @ root / norms
        to_natural = np.zeros((len(design), len(coordinates)))
        to_natural[independent] = np.linalg.inv(coordinates[:, independent])
        null = (np.eye(len(design)) - to_natural @ coordinates)[:, usable & ~independent]
        null[np.abs(null) < 1e-7] = 0
        column = norms[:, None]
        return Basis(to_natural / column, coordinates * norms, independent, null / column, norms)

    def without_intercept(self) -> Basis:
        """With the first axis gone, so that a row's predictor is measured from the mean row's."""
        return replace(self, to_natural=self.to_natural[:, 1:], coordinates=self.coordinates[1:])

    def in_units_of(self, unit: float) -> Basis:
        return replace(self, to_natural=self.to_natural * unit, coordinates=self.coordinates / unit)

    def measured_from(self, origin: Array) -> Basis:
        to_natural = np.vstack([self.to_natural[0] - origin, self.to_natural[1:]])
        return replace(self, to_natural=to_natural)

    def whiten(self, design: Array) -> Array:
        """In place: a second copy of a large design costs more than the arithmetic."""
        rank = self.to_natural.shape[1]
        for rows in slices(design.shape[1], 8192):
            design[:rank, rows] = self.to_natural.T @ design[:, rows]
        return design[:rank]

    def estimable(self, contrasts: Array) -> Array:
        """Whether the rows determine each of these combinations of β."""
        sizes = np.abs(contrasts) @ np.abs(self.null)
        return (np.abs(contrasts @ self.null) <= 1e-6 * sizes).all(axis=-1)


def _root(design: Array, weights: Array) -> Array:
    """R with R′R = X′WX. The cross-product is quick but squares the condition, so QR backs it."""
    equal = weights.min() == weights.max()
    gram = design @ design.T * weights[0] if equal else (design * weights) @ design.T
    scale = np.sqrt(np.diag(gram))
    if not len(design):
        return gram
    if np.isfinite(gram).all() and scale.all():
        correlation = gram / scale / scale[:, None]
        if exceeds(correlation, 1e-7):
            return np.linalg.cholesky(correlation).T * scale
    return triangle((design * np.sqrt(weights)).T)


def exceeds(matrix: Array, least: float) -> bool:
    """Whether every eigenvalue of a symmetric matrix does. Cholesky's factor tells in a sixth of their time."""
    shifted = matrix - least * np.eye(len(matrix))
    return bool(np.isfinite(shifted).all()) and not (
        len(matrix) and lapack.dpotrf(shifted, lower=True)[1]
    )


def square_root(covariance: Array) -> Array:
    """R with RR′ equal to it."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:  # a sandwich may be singular
        values, vectors = np.linalg.eigh(covariance)
        return vectors * np.sqrt(np.maximum(values, 0))


def triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _orthonormalise(columns: Array, usable: Array) -> tuple[Array, Array]:
    """The columns are upper triangular. With a positive diagonal, they span the coordinate axes in turn."""
    if usable.all() and len(columns) == len(usable) and (np.diagonal(columns) > ALIASED).all():
        return np.eye(len(columns)), usable
    axes, independent = np.zeros_like(columns), np.zeros(columns.shape[1], bool)
    for j in np.flatnonzero(usable):
        rest = columns[:, j]
        for _ in range(2):  # Gram–Schmidt needs a second pass to be exact
            rest = rest - axes[:, :j] @ (rest @ axes[:, :j])
        if (length := np.linalg.norm(rest)) > ALIASED:
            axes[:, j], independent[j] = rest / length, True
    return axes[:, independent], independent


def null_space(matrix: Array, tolerance: float = 1e-8) -> Array:
    """Orthonormal columns that the matrix sends to zero. Its entries are of order one."""
    if len(matrix) > matrix.shape[1]:
        matrix = triangle(matrix)
    _, values, vectors = np.linalg.svd(matrix)
    return vectors[np.count_nonzero(values > tolerance) :].T

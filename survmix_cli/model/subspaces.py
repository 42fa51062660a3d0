"""Bases and quadratic forms for hypotheses, which may have a thousand rows.

Cholesky's factor is several times quicker than an SVD, which is kept for matrices near a lower rank.
"""

import numpy as np
from scipy import linalg, sparse

from survmix_cli.arrays import Array

WELL_CONDITIONED = 1e-5  # the least reciprocal condition number of a Gram matrix
FEW = 12  # rows, whose SVD is quicker than the calls that would avoid it
MOSTLY_ZEROS = 0.05  # the share of other entries


def product(rows: Array, matrix: Array) -> Array:
    """rows @ matrix, where the rows may be contrasts among a factor's many levels."""
    if rows.size < 50_000 or np.count_nonzero(entries := rows != 0) > MOSTLY_ZEROS * rows.size:
        return rows @ matrix
    places = np.divmod(np.flatnonzero(entries), rows.shape[1])
    return sparse.csr_array((rows[places], places), rows.shape) @ matrix


def row_space(rows: Array, tolerance: float = 1e-8) -> Array:
    """Orthonormal rows that span these."""
    lengths = np.linalg.norm(rows, axis=1)
    scaled = rows[lengths > 0] / lengths[lengths > 0, None]
    if len(scaled) >= rows.shape[1] > FEW and _cholesky(scaled.T @ scaled) is not None:
        return np.eye(rows.shape[1])
    if rows.shape[1] > len(scaled) > FEW and (root := _cholesky(scaled @ scaled.T)) is not None:
        return linalg.solve_triangular(root, scaled, lower=True, check_finite=False)
    _, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
    return axes[sizes > tolerance]


def inverse_form(matrix: Array, vector: Array) -> float:
    """v′M⁻v, for a covariance matrix that may be singular."""
    if (root := _cholesky(matrix)) is None:
        return float(vector @ np.linalg.lstsq(matrix, vector)[0])
    return float(vector @ linalg.cho_solve((root, True), vector, check_finite=False))


def gram_rank(gram: Array, tolerance: float) -> int:
    if not gram.diagonal().max(initial=0) > tolerance:  # LAPACK takes any positive first pivot
        return 0
    return int(linalg.lapack.dpstrf(gram, tolerance)[2])


def _cholesky(gram: Array) -> Array | None:
    """The lower factor, if the matrix is far from singular."""
    if not len(gram):
        return None
    root, failed = linalg.lapack.dpotrf(gram, lower=True)
    sound = not failed and linalg.lapack.dpocon(root, np.linalg.norm(gram, 1), "L")[0]
    return root if sound > WELL_CONDITIONED else None

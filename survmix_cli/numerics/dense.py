"""Dense algebra for kernels. A matrix may be a view, as long as each of its rows is contiguous.

Small matrices are worked in loops, since a call to BLAS or LAPACK would take longer than the sums.
"""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.compiler.calls import clear, copy, fortran, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel, summing

SMALL_PRODUCT, SMALL_MATRIX = 3000, 16  # multiplications; rows
PLAIN, TRANSPOSED, LOWER, LEFT, RIGHT, VECTORS = map(ord, "NTLLRV")


@summing
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@summing
def total_of(a: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total


@inner
def add_scaled(target: Array, factor: float, x: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * x[i]


@inner
def multiply(target: Array, a: Array, b: Array) -> None:
    for i in range(len(target)):
        target[i] = a[i] * b[i]


@inner
def gemm(c: Array, a: Array, b: Array, a_form: int, b_form: int) -> None:
    """C += AB by BLAS, with each of A and B either PLAIN or TRANSPOSED."""
    (m, n), k = c.shape, a.shape[1 if a_form == PLAIN else 0]
    if m * n * k:  # Fortran sees the transpose of each
        steps = a.strides[0] // 8, b.strides[0] // 8, c.strides[0] // 8
        fortran("dgemm", (b_form, a_form, n, m, k, 1.0, b, steps[1], a, steps[0], 1.0, c, steps[2]))


@inner
def add_dots(c: Array, a: Array, b: Array) -> None:
    """C += AB′."""
    (m, n), k = c.shape, a.shape[1]
    if m * n * k > SMALL_PRODUCT:
        return gemm(c, a, b, PLAIN, TRANSPOSED)
    for i in range(m):
        for j in range(n):
            c[i, j] += dot(stretch(a, i, 0, k), stretch(b, j, 0, k))
    return None


@inner
def add_product(c: Array, a: Array, b: Array) -> None:
    """C += AB."""
    (m, n), k = c.shape, a.shape[1]
    if m * n * k > SMALL_PRODUCT:
        return gemm(c, a, b, PLAIN, PLAIN)
    for i in range(m):
        for j in range(k):
            add_scaled(stretch(c, i, 0, n), a[i, j], stretch(b, j, 0, n))
    return None


@inner
def mirror(matrix: Array) -> None:
    """Copy the lower triangle to the upper."""
    for i in range(len(matrix)):
        for j in range(i):
            matrix[j, i] = matrix[i, j]


@inner
def symmetrise(matrix: Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = (matrix[i, j] + matrix[j, i]) / 2


@inner
def cholesky(matrix: Array) -> bool:
    """Put R in the place of RR′, both as lower triangles. False if it is not positive definite."""
    size = len(matrix)
    if size > SMALL_MATRIX:
        return fortran("dpotrf", (ord("U"), size, matrix, size)) == 0
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = math.sqrt(rest) if j == i else rest / matrix[j, j]
        if not matrix[i, i] > 0:
            return False
    return True


@inner
def _invert_from_root(root: Array) -> None:
    """Put the whole of (RR′)⁻¹ in the place of R."""
    size = len(root)
    if size > SMALL_MATRIX:
        fortran("dpotri", (ord("U"), size, root, size))
        return mirror(root)
    for j in range(size - 1, -1, -1):  # from R′Z = R⁻¹, whose upper triangle is known
        pivot = 1 / root[j, j]
        for i in range(size - 1, j - 1, -1):
            rest = pivot if i == j else 0.0
            for k in range(j + 1, size):
                rest -= root[k, j] * root[min(i, k), max(i, k)]
            root[j, i] = rest * pivot
        for i in range(j + 1, size):
            root[i, j] = root[j, i]
    return None


def scratch_for(size: int) -> Array:
    """The working space of `invert` and `make_concave`."""
    return np.empty(3 * size * size + 12 * size + 4)


@inner
def _by_eigenvalues(matrix: Array, power: int, floor: float, scratch: Array) -> tuple[float, float]:
    """Put |λ| to this power in the place of each eigenvalue. Returns Σ log|λ|, and the least λ."""
    n = len(matrix)
    values, integers, work = scratch[:n], scratch[n : 6 * n + 3], scratch[6 * n + 3 :]
    fortran("dsyevd", (VECTORS, LOWER, n, matrix, n, values, work, len(work), integers, 5 * n + 3))
    floor = max(floor, 1e-14 * (1 + max(-values[0], values[n - 1])))
    vectors, log_determinant = work[: n * n].reshape(n, n), 0.0
    for i in range(n):
        size = max(abs(values[i]), floor)
        log_determinant += math.log(size)
        for j in range(n):
            vectors[i, j] = matrix[i, j] * math.sqrt(size if power > 0 else 1 / size)
    clear(matrix)
    gemm(matrix, vectors, vectors, TRANSPOSED, PLAIN)
    return log_determinant, values[0]


@inner
def _set_multiple(target: Array, factor: float, matrix: Array) -> bool:
    """Whether every entry is finite."""
    check = 0.0
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            target[i, j] = factor * matrix[i, j]
            check += 0 * matrix[i, j]
    return check == 0


@kernel
def invert(inverse: Array, sign: float, matrix: Array, scratch: Array) -> tuple[float, bool]:
    """Invert sign × a symmetric matrix. Returns the log-determinant, and whether it is semi-definite.

    A negative eigenvalue counts by its size, so a step built on the inverse still climbs.
    """
    if not _set_multiple(inverse, sign, matrix):
        clear(inverse)
        for i in range(len(inverse)):
            inverse[i, i] = 1
        return 0.0, False
    if cholesky(inverse):
        log_determinant = 0.0
        for i in range(len(inverse)):
            log_determinant += 2 * math.log(inverse[i, i])
        _invert_from_root(inverse)
        return log_determinant, True
    _set_multiple(inverse, sign, matrix)
    log_determinant, least = _by_eigenvalues(inverse, -1, 0.0, scratch)
    return log_determinant, least > -1e-7


@kernel
def make_concave(hessian: Array, scratch: Array) -> None:
    """Turn any upward curvature down."""
    size = len(hessian)
    symmetrise(hessian)
    for i in range(size):
        for j in range(size):
            hessian[i, j] = -hessian[i, j] if math.isfinite(hessian[i, j]) else 0
    trial = scratch[: size * size].reshape(size, size)
    copy(trial, hessian)
    if not cholesky(trial):
        _by_eigenvalues(hessian, 1, 1e-6, scratch)
    _set_multiple(hessian, -1.0, hessian)


def positive_inverse(matrix: Array) -> tuple[Array, float, bool]:
    """See `invert`."""
    inverse = np.empty(matrix.shape)
    return inverse, *invert(inverse, 1.0, np.ascontiguousarray(matrix), scratch_for(len(matrix)))


def concave(hessian: Array) -> Array:
    make_concave(turned := hessian.copy(), scratch_for(len(hessian)))
    return turned

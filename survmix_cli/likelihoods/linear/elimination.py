"""V⁻¹ times some columns, for V = W⁻¹ + UU′, through the sparse A = I + U′WU and never as rows by rows.

Each column C is taken as a residual. It leads to the modes M = A⁻¹U′WC, and leaves R = C − UM. Then

    V⁻¹C = WR,    C′V⁻¹C = R′WR + M′M.
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.model.random_design import RandomDesign
from survmix_cli.numerics.compiler.calls import clear, stretch
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.numerics.compiler.struct import Matrix, Struct
from survmix_cli.numerics.dense import PLAIN, TRANSPOSED, add_scaled, gemm
from survmix_cli.numerics.sparse_cholesky import solve_columns


class Elimination(Struct):
    design: RandomDesign
    columns: Matrix  # (rows, columns)
    modes: Matrix
    rest: Matrix
    solved: Matrix
    products: Matrix

    def __init__(self, design: RandomDesign, columns: Array) -> None:
        self.design, self.columns, count = design, columns, columns.shape[1]
        self.rest, self.solved = np.empty((2, *columns.shape))
        self.modes, self.products = np.empty((design.a.size, count)), np.empty((count, count))


@kernel
def eliminate(at: Elimination, curvature: Array) -> None:
    """With A factorised already. The curvature is −W."""
    design, count = at.design, at.columns.shape[1]
    clear(at.modes)
    for m in range(len(design.loadings)):
        places, loadings = design.rows.codes[design.element[m]], design.loadings[m]
        for i in range(len(curvature)):
            modes, row = stretch(at.modes, places[i], 0, count), stretch(at.columns, i, 0, count)
            add_scaled(modes, -curvature[i] * loadings[i], row)
    solve_columns(design.a, at.modes)
    for i in range(len(curvature)):
        row, rest, solved = at.columns[i], at.rest[i], at.solved[i]
        for j in range(count):
            rest[j] = row[j]
        for m in range(len(design.loadings)):
            modes = stretch(at.modes, design.rows.codes[design.element[m], i], 0, count)
            add_scaled(rest, -design.loadings[m, i], modes)
        for j in range(count):
            solved[j] = -curvature[i] * rest[j]


@kernel
def set_products(at: Elimination) -> None:
    n = at.design.rows.count
    clear(at.products)
    gemm(at.products, at.rest[:n], at.solved[:n], TRANSPOSED, PLAIN)
    gemm(at.products, at.modes, at.modes, TRANSPOSED, PLAIN)

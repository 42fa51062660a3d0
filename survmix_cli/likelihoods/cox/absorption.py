"""What the baseline absorbs of the effects' information, by sweeps through time with one running total.

C_s is the total of U, times the rates, that joins or leaves the risk set at step s. T_s = Σ_{j≥s} C_j is
the total at risk, and D_s that of the step's deaths. Over a step's jumps, the baseline absorbs

    plain·TT′ + cross·(TD′ + DT′) + square·DD′.

C and D are sparse and T is not, so T is never stored for all steps. With P_s = Σ_{j≤s} plain_j,

    Σ_{s≤i} plain_s T_s = P_i T_i + Σ_{j<i} P_j C_j.
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.risk_sets import Changes, changes_at
from survmix_cli.model.random_design import RandomDesign
from survmix_cli.numerics.compiler.calls import clear
from survmix_cli.numerics.compiler.kernel import inner
from survmix_cli.numerics.compiler.struct import Index, Matrix, Struct, Vector
from survmix_cli.numerics.dense import add_scaled, dot


class Absorption(Struct):
    partial: Partial
    design: RandomDesign
    changes: Changes
    jump_ends: Index  # step s has the jumps from here up to the next
    cumulative: Vector  # P
    cross: Vector
    square: Vector
    total: Vector  # T
    dying: Vector  # D
    solved: Vector  # H⁻¹T
    solved_dying: Vector
    absorbed: Matrix  # of UH⁻¹, at each row's loadings
    squares: Vector  # t′H⁻¹t for each jump, where t is the total over its risk set
    towards_mean: (
        Vector  # each death's row of U times H⁻¹t, for its step's last jump, over the total
    )

    def __init__(self, partial: Partial, design: RandomDesign) -> None:
        self.partial, self.design = partial, design
        self.changes = partial.risk.changes
        self.jump_ends = np.searchsorted(partial.risk.step, np.arange(partial.risk.size + 1))
        self.cumulative, self.cross, self.square = np.empty((3, partial.risk.size))
        self.total, self.dying, self.solved, self.solved_dying = np.empty((4, design.a.size))
        self.absorbed, self.squares = np.empty(design.loadings.shape), np.empty(len(partial.jumps))
        self.towards_mean = np.zeros(len(partial.rates))


@inner
def _set_couplings(at: Absorption) -> None:
    partial, risk, cumulative = at.partial, at.partial.risk, 0.0
    for step in range(risk.size):
        cross = square = 0.0
        for jump in range(at.jump_ends[step], at.jump_ends[step + 1]):
            weight, spared = partial.jumps[jump] / partial.totals[jump], risk.spared[jump]
            cumulative, cross, square = (
                cumulative + weight,
                cross - weight * spared,
                square + weight * spared**2,
            )
        at.cumulative[step], at.cross[step], at.square[step] = cumulative, cross, square


@inner
def _change(at: Absorption, e: int, dying: bool) -> tuple[int, float]:
    """A change's row, and its rate as it counts in C or in D."""
    risk, change = at.partial.risk, at.changes.rows[e]
    if change < 0:
        return ~change, 0.0 if dying else -at.partial.rates[~change]
    return change, at.partial.rates[change] * (risk.forgone[change] if dying else 1.0)


@inner
def _add(total: Array, at: Absorption, step: int, dying: bool, weight: float) -> None:
    """A multiple of the step's C or D."""
    design, ends = at.design, at.changes.ends
    for e in range(ends[step], ends[step + 1]):
        row, rate = _change(at, e, dying)
        for m in range(len(design.loadings)):
            total[design.rows.codes[m, row]] += weight * rate * design.loadings[m, row]


@inner
def _add_outer(
    matrix: Array, at: Absorption, step: int, dying: bool, weight: float, right: Array
) -> None:
    """That times right′."""
    design, ends = at.design, at.changes.ends
    for e in range(ends[step], ends[step + 1]):
        row, rate = _change(at, e, dying)
        for m in range(len(design.loadings) if rate else 0):
            add_scaled(
                matrix[design.rows.codes[m, row]], weight * rate * design.loadings[m, row], right
            )


@inner
def _add_solved(
    total: Array, at: Absorption, step: int, dying: bool, weight: float, inverse: Array
) -> None:
    """H⁻¹ times that."""
    design, ends = at.design, at.changes.ends
    for e in range(ends[step], ends[step + 1]):
        row, rate = _change(at, e, dying)
        for m in range(len(design.loadings) if rate else 0):
            add_scaled(
                total, weight * rate * design.loadings[m, row], inverse[design.rows.codes[m, row]]
            )


@inner
def _pick(at: Absorption, step: int, dying: bool, weight: float, total: Array) -> None:
    """Give each row of the step's C or D this total at its own effects."""
    design, ends = at.design, at.changes.ends
    for e in range(ends[step], ends[step + 1]):
        row, rate = _change(at, e, dying)
        for m in range(len(design.loadings)):
            at.absorbed[m, row] += weight * rate * total[design.rows.codes[m, row]]


@inner
def set_absorbed_half(half: Array, at: Absorption) -> None:
    """A matrix that, with its transpose, is what the baseline absorbs."""
    _set_couplings(at)
    clear(half)
    clear(at.total)
    for step in range(at.partial.risk.size - 1, -1, -1):
        _add(at.total, at, step, False, 0.5)
        _add_outer(half, at, step, False, at.cumulative[step], at.total)
        _add(at.total, at, step, False, 0.5)
        if at.square[step]:
            clear(at.dying)
            _add(at.dying, at, step, True, at.square[step] / 2)
            add_scaled(at.dying, at.cross[step], at.total)
            _add_outer(half, at, step, True, 1.0, at.dying)


@inner
def _set_squares(at: Absorption, step: int) -> None:
    risk, design, whole = at.partial.risk, at.design, dot(at.total, at.solved)
    mixed, own = (
        (dot(at.dying, at.solved), dot(at.dying, at.solved_dying))
        if at.square[step]
        else (0.0, 0.0)
    )
    for jump in range(at.jump_ends[step], at.jump_ends[step + 1]):
        at.squares[jump] = whole - 2 * risk.spared[jump] * mixed + risk.spared[jump] ** 2 * own
    for row in changes_at(at.changes, step):
        if at.partial.grouped and row >= 0:
            product = 0.0
            for m in range(len(design.loadings)):
                place = design.rows.codes[m, row]
                product += design.loadings[m, row] * (at.solved[place] - at.solved_dying[place])
            at.towards_mean[row] = product / at.partial.totals[step]


@inner
def set_absorbed_slopes(at: Absorption, inverse: Array) -> None:
    """`absorbed`, `squares` and `towards_mean`, after `set_absorbed_half`."""
    clear(at.absorbed)
    clear(at.total)
    clear(at.solved)
    clear(at.solved_dying)
    for step in range(at.partial.risk.size - 1, -1, -1):
        _add(at.total, at, step, False, 1.0)
        _add_solved(at.solved, at, step, False, 1.0, inverse)
        _pick(at, step, False, at.cumulative[step], at.solved)
        if at.square[step]:
            clear(at.dying)
            clear(at.solved_dying)
            _add(at.dying, at, step, True, 1.0)
            _add_solved(at.solved_dying, at, step, True, 1.0, inverse)
            _pick(at, step, True, at.cross[step], at.solved)
            _pick(at, step, True, at.square[step], at.solved_dying)
        _set_squares(at, step)
    earlier = at.solved
    clear(earlier)
    for step in range(at.partial.risk.size):
        if at.square[step]:
            _add_solved(earlier, at, step, True, at.cross[step], inverse)
        _pick(at, step, False, 1.0, earlier)
        _add_solved(earlier, at, step, False, at.cumulative[step], inverse)

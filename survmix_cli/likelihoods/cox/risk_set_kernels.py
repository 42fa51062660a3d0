"""The compiled loops of `normal_frailty`, which sweep through time with one running total.

C_k is what joins or leaves the risk set at step k, T_k = Σ_{j≥k} C_j is the total at risk, and D_k
is that of the step's tied deaths. C and D are sparse and T is not, so T is never stored for all steps.
With P_k = Σ_{j≤k} plain_j, sums over the risk sets follow from

    Σ_{k≤i} plain_k T_k = P_i T_i + Σ_{j<i} P_j C_j.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array
from survmix_cli.numerics.kernels import kernel


class Channels(NamedTuple):
    """A sparse matrix with a row for each channel of `RiskSets`."""

    ends: Array
    column: Array
    value: Array

    @staticmethod
    def of(matrix: sparse.csc_array) -> Channels:
        rows = matrix.tocsr()
        return Channels(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data)


class Coupling(NamedTuple):
    """The baseline absorbs plain·TT′ + cross·(TD′ + DT′) + square·DD′ at each step."""

    cumulative: Array  # P
    tied: Array  # the channel of each step's D, or −1
    cross: Array  # this and `square` are by channel
    square: Array


@kernel
def absorbed_half(changes: Channels, coupling: Coupling, half: Array) -> None:
    """Add to `half` a matrix that, with its transpose, is what the baseline absorbs of H."""
    total, mixed = np.zeros(len(half)), np.zeros(len(half))
    for step in range(len(coupling.tied) - 1, -1, -1):
        _add(total, changes, step, 0.5)
        _add_outer(half, changes, step, coupling.cumulative[step], total)
        _add(total, changes, step, 0.5)
        tied = coupling.tied[step]
        if tied >= 0:
            _add_outer(half, changes, tied, coupling.cross[tied], total)
            mixed[:] = 0
            _add(mixed, changes, tied, coupling.square[tied] / 2)
            _add_outer(half, changes, tied, 1.0, mixed)


@kernel
def risk_set_terms(
    changes: Channels, coupling: Coupling, incidence: Channels, places: Array, inverse: Array
) -> tuple[Array, Array]:
    """What the baseline absorbs of UH⁻¹ at `places`; and each step's T′H⁻¹T, T′H⁻¹D and D′H⁻¹D."""
    steps, size = len(coupling.tied), len(inverse)
    absorbed, squares = np.zeros(places.shape), np.zeros((3, steps))
    total, solved, deaths = np.zeros(size), np.zeros(size), np.zeros(size)
    for step in range(steps - 1, -1, -1):
        _add(total, changes, step, 1.0)
        _add_solved(solved, changes, step, 1.0, inverse)
        squares[0, step] = np.dot(total, solved)
        _pick(absorbed, incidence, step, coupling.cumulative[step], solved, places)
        tied = coupling.tied[step]
        if tied >= 0:
            deaths[:] = 0
            _add_solved(deaths, changes, tied, 1.0, inverse)
            for e in range(changes.ends[tied], changes.ends[tied + 1]):
                squares[1, step] += changes.value[e] * solved[changes.column[e]]
                squares[2, step] += changes.value[e] * deaths[changes.column[e]]
            _pick(absorbed, incidence, tied, coupling.cross[tied], solved, places)
            _pick(absorbed, incidence, tied, coupling.square[tied], deaths, places)
    earlier = np.zeros(size)
    for step in range(steps):
        tied = coupling.tied[step]
        if tied >= 0:
            _add_solved(earlier, changes, tied, coupling.cross[tied], inverse)
        _pick(absorbed, incidence, step, 1.0, earlier, places)
        _add_solved(earlier, changes, step, coupling.cumulative[step], inverse)
    return absorbed, squares


@kernel
def _add(total: Array, changes: Channels, channel: int, weight: float) -> None:
    for e in range(changes.ends[channel], changes.ends[channel + 1]):
        total[changes.column[e]] += weight * changes.value[e]


@kernel
def _add_outer(matrix: Array, changes: Channels, channel: int, weight: float, total: Array) -> None:
    for e in range(changes.ends[channel], changes.ends[channel + 1]):
        row, share = matrix[changes.column[e]], weight * changes.value[e]
        for j in range(len(total)):
            row[j] += share * total[j]


@kernel
def _add_solved(
    total: Array, changes: Channels, channel: int, weight: float, inverse: Array
) -> None:
    for e in range(changes.ends[channel], changes.ends[channel + 1]):
        row, share = inverse[changes.column[e]], weight * changes.value[e]
        for j in range(len(total)):
            total[j] += share * row[j]


@kernel
def _pick(
    picked: Array, incidence: Channels, channel: int, weight: float, total: Array, places: Array
) -> None:
    """Give each row of this channel the total at its own effects."""
    for e in range(incidence.ends[channel], incidence.ends[channel + 1]):
        row = incidence.column[e]
        for effect in range(places.shape[1]):
            picked[row, effect] += weight * incidence.value[e] * total[places[row, effect]]

"""A model's rows as kernels take them, and the sums over rows that every likelihood needs."""

from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.model.model import Model
from survmix_cli.numerics.compiler.calls import apply_formula, copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.lanes import LANES
from survmix_cli.numerics.compiler.struct import Index, Indices, Matrix, Struct
from survmix_cli.numerics.dense import add_dots, add_scaled, dot, multiply

WEIGHT, UNIT, RESPONSE = range(3)  # the rows of `data`; the response's fields come last
BLOCK = 264  # rows that stay in the processor's cache together


class Columns(NamedTuple):
    """What a fit reads and never changes. Each array has a column for each row."""

    data: Array  # with LANES more, for a compiled formula to run over
    x: Array  # the predictors' designs, one below another
    offsets: Array
    z: Array  # each random effect's covariate
    codes: Array  # whatever says which groups a row is in

    @staticmethod
    def of(model: Model, codes: Array) -> Columns:
        data = np.empty((RESPONSE + len(model.response), model.rows + LANES))
        rows, spare = data[:, : model.rows], data[:, model.rows :]
        rows[WEIGHT], rows[UNIT], rows[RESPONSE:] = model.weights, model.family.unit, model.response
        spare[:] = rows[:, -1:]
        offsets = np.zeros((len(model.offsets), model.rows))
        for k, offset in enumerate(model.offsets):
            if offset is not None:
                offsets[k] = offset
        z = np.reshape([effect.covariate for effect in model.effects], (-1, model.rows))
        return Columns(data, _stacked(model.designs), offsets, z, codes)


def _stacked(designs: tuple[Array, ...]) -> Array:
    """Without a copy, if they were made as one matrix and still fill it."""
    whole = designs[0].base
    parts = all(x.base is whole and x.flags.c_contiguous for x in designs)
    if parts and whole is not None and whole.shape == (sum(map(len, designs)), designs[0].shape[1]):
        return whole
    return np.concatenate(designs) if designs[1:] else np.ascontiguousarray(designs[0])


class Rows(Struct):
    count: int
    data: Matrix
    x: Matrix
    offsets: Matrix
    z: Matrix
    codes: Indices
    edges: Index  # predictor k has the coefficients from edges[k] up to edges[k + 1]
    predictor: Index  # of each random effect
    entries: Indices  # the row and column in L of each parameter after the coefficients
    factor: Matrix  # L
    eta: Matrix  # the predictors without random effects
    weighted: Matrix

    def __init__(self, model: Model, columns: Columns) -> None:
        self.count, (self.data, self.x, self.offsets, self.z, self.codes) = model.rows, columns
        self.edges = np.array([0, *(span.stop for span in model.spans)])
        self.predictor = np.array([effect.predictor for effect in model.effects])
        self.entries, self.factor = np.array(model.entries).T, np.zeros((len(self.z),) * 2)
        self.eta = np.zeros((len(self.offsets), model.rows + LANES))
        self.weighted = np.empty((len(self.x), BLOCK))


@inner
def third(k: int, j: int, i: int) -> int:
    """Where ∂³ℓ/∂ηₖ∂ηⱼ∂ηᵢ is among a row's terms. A predictor of −1 stands for none."""
    high, low = max(k, j, i) + 1, min(k, j, i) + 1
    middle = k + j + i + 3 - high - low
    return high * (high + 1) * (high + 2) // 6 + middle * (middle + 1) // 2 + low


@inner
def second(k: int, j: int) -> int:
    return third(k, j, -1)


@inner
def first(k: int) -> int:
    return third(k, -1, -1)


def slot(*predictors: int) -> int:
    """As `first`, `second` and `third`, for Python. The value is at 0."""
    return third.py_func(*(*predictors, -1, -1, -1)[:3])  # type: ignore[attr-defined]


def room_for_terms(model: Model, repeats: int, rows: int) -> Array:
    """Terms up to the third order, and two more. Only those that are written take up memory."""
    return np.empty((slot(len(model.designs)) + 2, repeats, rows + LANES))


@kernel
def set_factor(rows: Rows, theta: Array) -> None:
    for t in range(len(rows.entries)):
        rows.factor[rows.entries[t, 0], rows.entries[t, 1]] = theta[len(rows.x) + t]


@kernel
def set_predictors(rows: Rows, theta: Array, start: int, stop: int) -> None:
    for k in range(len(rows.eta)):
        eta = stretch(rows.eta, k, start, stop)
        copy(eta, stretch(rows.offsets, k, start, stop))
        for j in range(rows.edges[k], rows.edges[k + 1]):
            add_scaled(eta, theta[j], stretch(rows.x, j, start, stop))


@kernel
def set_terms(
    terms: Array, formula: int, rows: Rows, start: int, stop: int, shifts: Array, repeats: int
) -> None:
    """These rows' terms, with each of several shifts of their predictors."""
    data, eta = rows.data[:, start:], rows.eta[:, start:]
    apply_formula(formula, stop - start, repeats, data, eta, shifts, terms)


@inner
def add_score(gradient: Array, rows: Rows, k: int, start: int, slopes: Array) -> None:
    """Carry slopes in predictor k, for the rows from `start` on, to its coefficients."""
    for j in range(rows.edges[k], rows.edges[k + 1]):
        gradient[j] += dot(slopes, stretch(rows.x, j, start, start + len(slopes)))


@inner
def add_curvature(hessian: Array, rows: Rows, start: int, stop: int, terms: Array) -> None:
    """Carry these rows' second derivatives to the coefficients, in the lower triangle of the Hessian."""
    edges = rows.edges
    for low in range(start, stop, BLOCK):
        high = min(low + BLOCK, stop)
        for k in range(len(rows.eta)):
            for j in range(k + 1):
                curvature = stretch(terms, (second(k, j), 0), low - start, high - start)
                for column in range(edges[k], edges[k + 1]):
                    weighted = stretch(rows.weighted, column, 0, high - low)
                    multiply(weighted, stretch(rows.x, column, low, high), curvature)
                own, other = slice(edges[k], edges[k + 1]), slice(edges[j], edges[j + 1])
                left, right = rows.weighted[own, : high - low], rows.x[other, low:high]
                add_dots(hessian[own, other], left, right)

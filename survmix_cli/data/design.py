"""Design matrices with named columns, built from terms and a data set."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from math import prod

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.cells import Cells
from survmix_cli.data.columns import Factor
from survmix_cli.data.dataset import Dataset
from survmix_cli.data.numbers import show
from survmix_cli.data.terms import Term, Terms, coding, term_label
from survmix_cli.errors import quoted
from survmix_cli.spec.formula import Variable

MOST_COLUMNS = 1000
MOST_CELLS = 500_000_000
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "I": np.positive,
}
OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}

Part = tuple[Variable, int | None, bool]  # a variable, its level if a factor, and whether reduced


@dataclass(frozen=True)
class DesignColumn:
    name: str
    term: Term
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Design:
    terms: Terms
    columns: tuple[DesignColumn, ...]
    values: dict[Variable, Array | Factor]
    rows: int

    @staticmethod
    def of(terms: Terms, dataset: Dataset) -> Design:
        """Build the design. A fault of the formula raises ValueError, with advice."""
        values = {v: _evaluate(v, dataset) for v in (*terms.variables, *terms.offsets)}
        levels = {v: value.levels for v, value in values.items() if isinstance(value, Factor)}
        for variable in (variable for variable, names in levels.items() if len(names) < 2):
            raise ValueError(
                f"{quoted(variable.label)} is {quoted(levels[variable][0])} in every row used, so "
                f"it has no effect to estimate. Remove it from the formula."
            )
        blocks = [
            (term, [_parts(v, reduced, levels.get(v)) for v, reduced in block])
            for term, block in coding(terms.terms, frozenset(levels))
        ]
        _check_size({term: prod(map(len, parts)) for term, parts in blocks}, len(dataset.rows))
        columns = []
        for term, choices in blocks:
            for backwards in product(*reversed(choices)):  # the first variable changes fastest
                parts = backwards[::-1]
                names = (v.label + ("" if i is None else f"[{levels[v][i]}]") for v, i, _ in parts)
                columns.append(DesignColumn(":".join(names) or "Intercept", term, parts))
        return Design(terms, tuple(columns), values, len(dataset.rows))

    def matrix(self, room: Array | None = None) -> Array:
        """Return the design matrix transposed, with shape (columns, rows)."""

        def part(variable: Variable, level: int | None, _: bool) -> Array:
            value = self.values[variable]
            return value.codes == level if isinstance(value, Factor) else value

        matrix = np.empty((len(self.columns), self.rows)) if room is None else room
        for row, column in zip(matrix, self.columns, strict=True):
            row[:] = reduce(np.multiply, (part(*p) for p in column.parts)) if column.parts else 1
        return matrix

    def at(self, columns: Mapping[str, Array | Factor], size: int) -> tuple[Array, Array]:
        """Return the (rows, columns) matrix and offset for new rows. A factor that is not given is averaged over."""

        def values(variable: Variable) -> Array:
            computed = compute(variable, [np.asarray(columns[name]) for name in variable.columns])
            if not np.isfinite(computed).all():
                label = quoted(variable.label)
                raise ValueError(f"{label} has no finite value there. Choose other values.")
            return computed

        matrix = self.indicators(columns, size)
        for j, column in enumerate(self.columns):
            for variable in (variable for variable, level, _ in column.parts if level is None):
                matrix[:, j] *= values(variable)
        return matrix, sum(map(values, self.terms.offsets), np.zeros(size))

    def indicators(self, columns: Mapping[str, Array | Factor], size: int) -> Array:
        """Return the factors' part of the matrix for new rows, averaged over the cells that exist."""
        return self.cells.averaged(self._indicators, columns, size)

    def _indicators(self, columns: Mapping[str, Array | Factor], size: int) -> Array:
        matrix = np.ones((size, len(self.columns)))
        for j, column in enumerate(self.columns):
            for variable, level, _ in (part for part in column.parts if part[1] is not None):
                given = columns.get(variable.label)
                if isinstance(given, Factor):
                    matrix[:, j] *= given.codes == level
                else:
                    matrix[:, j] *= 1 / len(self.factors[variable.label].levels)
        return matrix

    @cached_property
    def factors(self) -> dict[str, Factor]:
        return {v.label: value for v, value in self.values.items() if isinstance(value, Factor)}

    @cached_property
    def cells(self) -> Cells:
        return Cells.of(self.factors, [{v.label for v in term} for term in self.terms.terms])

    def offset(self) -> Array | None:
        parts = [np.asarray(self.values[offset]) for offset in self.terms.offsets]
        return reduce(np.add, parts) if parts else None

    def of_term(self, term: Term) -> Array:
        return np.array([column.term == term for column in self.columns], bool)


def _parts(variable: Variable, reduced: bool, levels: tuple[str, ...] | None) -> list[Part]:
    if levels is None:
        return [(variable, None, False)]
    return [(variable, level, reduced) for level in range(int(reduced), len(levels))]


def _check_size(widths: dict[Term, int], rows: int) -> None:
    total = sum(widths.values())
    if total > MOST_COLUMNS or total * rows > MOST_CELLS:
        widest = max(widths, key=lambda term: widths[term])
        raise ValueError(
            f"the formula needs {total:,} coefficients for {rows:,} rows, {widths[widest]:,} of them "
            f"for {quoted(term_label(widest))}; the limit is {MOST_COLUMNS:,}, or {MOST_CELLS:,} "
            f"cells. A factor with very many levels belongs in `random`."
        )


def _evaluate(variable: Variable, dataset: Dataset) -> Array | Factor:
    if variable.expression is None:
        return dataset.columns[variable.label]
    for name in filter(dataset.factor, variable.columns):
        raise ValueError(
            f"{quoted(variable.label)} needs numbers, but {quoted(name)} is a factor. Use it as it "
            f"is, or make its cells plain numbers and take it out of `factors`."
        )
    inputs = [np.asarray(dataset.columns[name]) for name in variable.columns]
    values = compute(variable, inputs)
    if len(faulty := np.flatnonzero(~np.isfinite(values))):
        pairs = zip(variable.columns, inputs, strict=True)
        given = ", ".join(f"{name} is {show(column[faulty[0]])}" for name, column in pairs)
        message = (
            f"{quoted(variable.label)} has no finite value where {given} ({len(faulty)} rows). "
            f"Correct the cells, leave those rows out with `subset`, or change the term."
        )
        binomial = dataset.values.trials is not None
        if binomial and not inputs[0][faulty[0]]:
            control = f"`control: {{{variable.columns[0]}: 0}}`"
            message += f" If they are the control, add {control} and `natural_mortality: 1`."
        raise dataset.sheet.error(dataset.rows[faulty[0]], message)
    return values


def compute(variable: Variable, inputs: list[Array]) -> Array:
    if not variable.expression:
        return inputs[0]
    return _compute(ast.parse(variable.expression, mode="eval").body, inputs)


def _compute(node: ast.expr, inputs: list[Array]) -> Array:
    """Evaluate an expression that the formula guard has passed."""
    match node:
        case ast.Name(id=name):
            return inputs[int(name[1:])]
        case ast.Call(func=ast.Name(id=name), args=[argument]):
            return FUNCTIONS[name](_compute(argument, inputs))
        case ast.UnaryOp(op=op, operand=operand):
            return OPERATORS[type(op)](_compute(operand, inputs))
        case ast.BinOp(op=op, left=left, right=right):
            return OPERATORS[type(op)](_compute(left, inputs), _compute(right, inputs))
    return np.asarray(ast.literal_eval(node))

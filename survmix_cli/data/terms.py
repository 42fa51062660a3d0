"""A formula's terms and their coding, as the formulaic library works them out."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import comb
from typing import Any

import formulaic
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from survmix_cli.spec.formula import Formula, Variable

MOST_TERMS = 300
MOST_ORDER = 6

Term = tuple[Variable, ...]
INTERCEPT: Term = ()
Block = tuple[tuple[Variable, bool], ...]
"""Columns that are products of these variables, each with whether its first level is left out."""


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term) or "Intercept"


def contains(outer: Term, inner: Term) -> bool:
    """Whether `inner` is a margin of `outer`. A power of x contains x, and every lower power."""
    return set(inner) != set(outer) and all(
        any(v == w or (v.base == w.base and v.power < w.power) for w in outer) for v in inner
    )


@dataclass(frozen=True)
class Terms:
    terms: tuple[Term, ...] = (INTERCEPT,)
    offsets: tuple[Variable, ...] = ()

    @cached_property
    def _by_variables(self) -> dict[frozenset[Variable], Term]:
        return {frozenset(term): term for term in self.terms}

    @cached_property
    def _by_base(self) -> dict[str, list[Term]]:
        found: dict[str, list[Term]] = {}
        for term in self.terms:
            for variable in term:
                found.setdefault(variable.base, []).append(term)
        return found

    def find(self, term: Term) -> Term | None:
        return self._by_variables.get(frozenset(term))

    def protects(self, term: Term) -> bool:
        """Whether this is a margin of one of the terms."""
        sharing = self._by_base.get(term[0].base, []) if term else self.terms
        return any(contains(other, term) for other in sharing)

    def without(self, term: Term) -> Terms:
        stated = self.find(term)
        return replace(self, terms=tuple(other for other in self.terms if other != stated))

    def plus(self, term: Term) -> Terms:
        return replace(self, terms=tuple(sorted((*self.without(term).terms, term), key=len)))

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        """The data columns that the terms read, apart from offsets."""
        return [column for variable in self.variables for column in variable.columns]

    @property
    def text(self) -> str:
        parts = [":".join(variable.text for variable in term) for term in self.terms if term]
        parts += [offset.text for offset in self.offsets]
        return " + ".join(parts if INTERCEPT in self.terms else ["0", *parts]) or "1"


def expand(formula: Formula | None) -> Terms:
    """Expand a formula into its terms. A fault raises ValueError, with advice."""
    if formula is None:
        return Terms()
    parsed = _parsed(formula.skeleton)
    terms = (tuple(formula.variables[int(n[1:])] for n in names if n[0] == "v") for names in parsed)
    return Terms(tuple(dict.fromkeys(terms)), formula.offsets)


@cache
def _parsed(skeleton: str) -> list[list[str]]:
    try:
        if _most_terms(DefaultFormulaParser().get_ast(skeleton)) > MOST_TERMS:
            raise ValueError(f"the formula expands to over {MOST_TERMS} terms. Use fewer `*`.")
        parsed = [[f.expr for f in term.factors] for term in formulaic.Formula(skeleton)]
    except FormulaicError:
        raise ValueError("this is not a valid formula. Write it like `a * b + log(x)`.") from None
    if any(len(names) > MOST_ORDER for names in parsed):
        raise ValueError(f"an interaction has over {MOST_ORDER} variables. Use a lower order.")
    return parsed


def _most_terms(node: Any) -> int:
    """Bound the number of terms without expanding the formula."""
    if not hasattr(node, "operator"):
        return 1
    sizes, symbol = [0], node.operator.symbol
    while symbol in "+-" and len(node.args) == 2:  # a long sum is a deep tree: walk, not recurse
        sizes.append(_most_terms(node.args[1]))
        node = node.args[0]
        symbol = node.operator.symbol if hasattr(node, "operator") else "leaf"
    if len(sizes) > 1:
        return sum(sizes) + _most_terms(node)
    left, right = _most_terms(node.args[0]), _most_terms(node.args[-1])
    if symbol == "^":
        return sum(comb(left, k + 1) for k in range(int(str(node.args[1]))))
    return left * right + (left + right if symbol in ("*", "/") else 0)


@cache
def coding(terms: tuple[Term, ...], factors: frozenset[Variable]) -> list[tuple[Term, Block]]:
    """The blocks of columns that span each term without repeating what earlier terms span."""
    variables = Terms(terms).variables
    if not factors or (all(len(term) < 2 for term in terms) and INTERCEPT in terms):
        return [(term, tuple((v, v in factors) for v in term)) for term in terms]
    names = {variable: f"v{i}" for i, variable in enumerate(variables)}
    stand_in = {n: pd.Categorical([0, 1]) if v in factors else [1.0, 2.0] for v, n in names.items()}
    skeleton = [":".join(names[variable] for variable in term) or "1" for term in terms]
    matrix = formulaic.Formula(skeleton).get_model_matrix(pd.DataFrame(stand_in), output="numpy")
    blocks = []
    for term, structure in zip(terms, matrix.model_spec.structure, strict=True):
        for scoped in structure.scoped_terms:
            reduced = {part.factor.expr: part.reduced for part in scoped.factors}
            block = tuple((v, reduced[names[v]]) for v in term if names[v] in reduced)
            blocks.append((term, block))
    return blocks

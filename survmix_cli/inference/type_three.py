"""Type III hypotheses: contrasts among a term's marginal means, or among its marginal slopes.

Other factors are averaged over, and other covariates are at their means. So a test is of what
`means` shows, and does not depend on the reference levels, on a covariate's origin, or on `0 +`.
"""

from collections.abc import Container, Iterator
from itertools import compress
from math import comb
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.data.columns import Factor
from survmix_cli.data.design import Design, DesignColumn, compute
from survmix_cli.data.terms import Term, term_label
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.model.design_df import Stratum
from survmix_cli.model.subspaces import inverse_form, product, row_space
from survmix_cli.numerics.basis import null_space
from survmix_cli.spec.formula import Variable


class Hypothesis(NamedTuple):
    name: tuple[str, str]  # of the predictor and the term
    k: int
    rows: Array  # orthonormal combinations of that predictor's part of θ; none if untestable
    df: int
    term: Term | None  # if its own columns are what is tested

    def stratum(self, fitted: Fitted) -> Stratum:
        if self.term:
            return fitted.inference.stratum(self.name[0], self.term)
        return fitted.inference.stratum_of(self.k, self.rows.T, null_space(self.rows))


def all_hypotheses(fitted: Fitted, known: Container[str]) -> list[Hypothesis]:
    return [
        hypothesis
        for predictor, design in fitted.designs.items()
        for term in design.terms.terms
        if term and f"{predictor}:{term_label(term)}" not in known and design.of_term(term).any()
        for hypothesis in hypotheses(fitted, predictor, term)
    ]


def hypotheses(fitted: Fitted, predictor: str, term: Term) -> Iterator[Hypothesis]:
    """The term's hypothesis; and for a factor with an added control, that of the control against the rest."""
    design, label = fitted.designs[predictor], term_label(term)
    names = [variable.label for variable in term if variable.label in design.factors]
    cells, size = design.cells.crossing(names)
    means = design.indicators(cells, size) * _covariate_parts(fitted, design, term)
    linked = any(name in link.allowed for link in design.cells.links for name in names)
    contrasts = _interaction_contrasts(list(_margins(design, term, cells, size)), size)
    yield _testable(fitted, (predictor, label), product(contrasts, means), term, linked)
    added = [link.controls[label] for link in design.cells.links if label in link.controls]
    if added:
        is_control = np.isin(cells[label].codes, np.concatenate(added))
        contrasts = np.eye(size)[is_control] - ~is_control / np.count_nonzero(~is_control)
        levels = ", ".join(cells[label].levels[code] for code in cells[label].codes[is_control])
        name = predictor, f"{label}[{levels}] against the rest"
        yield _testable(fitted, name, contrasts @ means, term, linked)


def _slopes(design: Design, term: Term) -> set[Variable]:
    return {variable for variable in term if variable.label not in design.factors}


def _covariate_parts(fitted: Fitted, design: Design, term: Term) -> Array:
    """For each column, the derivative of its covariates in those of this term, at the data's means."""
    dataset = fitted.job.dataset

    def at_mean(variable: Variable) -> float:
        value = compute(variable, [np.array(dataset.mean(c)) for c in variable.columns])
        return float(value if np.isfinite(value) else dataset.average(design.values[variable]))

    means = {v: at_mean(v) for v in design.terms.variables if v.label not in design.factors}
    plain = {v.label: mean for v, mean in means.items() if v.power == 1}
    wanted = {v.base: int(v.power) for v in _slopes(design, term)}

    def part(column: DesignColumn) -> float:
        covariates = [variable for variable, level, _ in column.parts if level is None]
        if not set(wanted) <= {variable.base for variable in covariates}:
            return 0.0
        total = 1.0
        for variable in covariates:
            order, power = wanted.get(variable.base, 0), int(variable.power)
            if order and order != power:  # x² has a slope in x too
                total *= comb(power, order) * plain.get(variable.base, 0.0) ** max(power - order, 0)
            elif not order:
                total *= means[variable]
        return total

    return np.array(list(map(part, design.columns)))


def _margins(design: Design, term: Term, cells: dict[str, Factor], size: int) -> Iterator[Array]:
    """Codes of what the term's cells share with the model's other terms, and is not for it to test."""

    def codes(*parts: Array) -> Array:
        return cross_codes(list(parts), size)[0]

    if not (slopes := _slopes(design, term)):
        yield codes()
    for other in design.terms.terms:
        if _slopes(design, other) == slopes and not set(term) <= set(other):
            yield codes(*(cells[v.label].codes for v in other if v.label in cells))
    for link in design.cells.links:
        for name in set(link.apart) & set(cells) if not set(link.allowed) <= set(cells) else ():
            others = (factor.codes for other, factor in cells.items() if other != name)
            yield codes(link.apart[name][cells[name].codes], *others)


def _interaction_contrasts(margins: list[Array], size: int) -> Array:
    """Contrasts among the cells that vanish on every margin."""
    if margins and not any(codes.any() for codes in margins):
        return np.eye(size)[1:] - np.eye(size)[0]
    indicators = [np.equal.outer(np.unique(codes), codes) for codes in margins]
    return null_space(np.vstack([np.zeros((1, size)), *indicators])).T


def _testable(
    fitted: Fitted, name: tuple[str, str], rows: Array, term: Term, linked: bool
) -> Hypothesis:
    """The testable hypothesis. With a lost cell, the highest term is tested on what is left, and its margins not."""
    design, k = fitted.designs[name[0]], list(fitted.designs).index(name[0])
    whole, basis = fitted.fit.prepared.whole_bases[k], fitted.fit.prepared.bases[k]
    rows = np.where(np.abs(rows) > 1e-12 * np.abs(rows).max(axis=0, initial=0), rows, 0)
    if not whole.estimable(rows).all():
        # A term that only repeats earlier ones was left out, and is as if it had not been written.
        present = {column.term for column in compress(design.columns, whole.independent)}
        live = np.array([column.term in present for column in design.columns])
        null, rows = whole.null[:, live[~whole.independent]], rows * live
        sizes = np.maximum((np.abs(rows) @ np.abs(null)).max(axis=0), 1e-300)
        left = null_space((rows @ null / sizes).T, 1e-6).T if null.size else np.eye(len(rows))
        if len(left) < len(rows) and design.terms.protects(term):
            return Hypothesis(name, k, np.zeros((0, len(basis.coordinates))), len(rows), term)
        rows = left @ rows
    combinations = row_space(product(rows, basis.to_natural), 1e-9)
    limits = fitted.fit.prepared.limits
    df = len(row_space(rows @ whole.to_natural, 1e-9) if limits else combinations)
    finite = not limits or (basis.estimable(rows) >= whole.estimable(rows)).all()
    tested = combinations[: df * (finite and len(combinations) == df)]
    return Hypothesis(name, k, tested, df, None if linked else term)


def chi_squared(hypothesis: Array, theta: Array, covariance: Array) -> float:
    return inverse_form(hypothesis @ covariance @ hypothesis.T, hypothesis @ theta)

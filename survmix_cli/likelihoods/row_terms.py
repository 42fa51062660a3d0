"""A family's log-likelihood and its derivatives, compiled. They are each row's "terms", times its weight."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from itertools import combinations_with_replacement
from typing import Any

from survmix_cli.families.family import Family
from survmix_cli.families.jet import Jet, Key, Part
from survmix_cli.model.model import Model
from survmix_cli.model.rows import RESPONSE, UNIT, WEIGHT, slot
from survmix_cli.numerics.compiler.formula import compile_formula

RowFunction = Callable[[Family, Any, list[Jet]], Jet]
"""Of a family, the response's fields and the predictors."""

_COMPILED: dict[object, int] = {}


def log_likelihood(family: Family, response: Any, eta: list[Jet]) -> Jet:
    return family.log_likelihood(response, eta)


def varied(model: Model) -> tuple[int, ...]:
    """The predictors that have random effects."""
    return tuple(sorted({effect.predictor for effect in model.effects}))


def up_to(order: int, predictors: Iterable[int]) -> tuple[Key, ...]:
    """The value, and all derivatives in these predictors."""
    chosen = tuple(predictors)
    return tuple(key for n in range(order + 1) for key in combinations_with_replacement(chosen, n))


def compiled_terms(
    model: Model, keys: tuple[Key, ...], function: RowFunction = log_likelihood, rough: bool = False
) -> int:
    """The formula for `set_terms`. With `rough`, the last two terms are the family's known shifts."""
    shifted, fields, count = varied(model), len(model.response), len(model.designs)
    order, wanted = max(map(len, keys)), {k for key in keys for k in key}

    def formula(data: list[Part], fixed: list[Part], shifts: list[Part]) -> Mapping[int, Part]:
        family, response = copy(model.family), data[RESPONSE:]
        family.unit = data[UNIT]
        eta = [part + shifts[k] if k in shifted else part for k, part in enumerate(fixed)]
        variables = [Jet.variable(part, k, order * (k in wanted)) for k, part in enumerate(eta)]
        jet = function(family, response, variables)
        terms = {slot(*key): jet.derivative(*key) for key in keys}
        if rough:
            shift, precision = family.known_shifts(response, fixed)  # type: ignore[arg-type]
            terms |= {slot(count): shift * precision, slot(count) + 1: precision}
        return {place: data[WEIGHT] * term for place, term in terms.items()}

    name = model.family.form, fields, shifted, keys, function, rough
    if name not in _COMPILED:
        _COMPILED[name] = compile_formula(formula, RESPONSE + fields, count, count)
    return _COMPILED[name]

"""The distributions of one group's u, as kernels take them.

Nodes are placed in v. That is u, except where a distribution has an edge to smooth.
"""

from functools import cache
from itertools import product

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.flexible import FLEXIBLE, Flexible
from survmix_cli.families.jet import Jet, Part
from survmix_cli.likelihoods.row_terms import up_to
from survmix_cli.model.model import Model
from survmix_cli.model.rows import slot
from survmix_cli.numerics.compiler.calls import apply_formula
from survmix_cli.numerics.compiler.formula import compile_formula
from survmix_cli.numerics.compiler.kernel import inner
from survmix_cli.numerics.compiler.lanes import LANES
from survmix_cli.numerics.compiler.struct import Cube, Index, Indices, Struct

MOST_SHAPES = max(len(law.shapes) for law in FLEXIBLE.values())
V, PART, SHAPE = range(3)  # the fields of `inputs`
# Those of `terms`. U and PRIOR, the log-density of v, are each followed by three derivatives in v.
# RATIO is the log of the density over the normal's, with the terms of a row in u and the shapes.
U, PRIOR, ON_BOUND, RATIO = 0, 4, 8, 8 + MOST_SHAPES


@cache
def _compiled(kind: type[Flexible] | None) -> int:
    law = kind() if kind else None

    def formula(inputs: list[Part], *_: object) -> dict[int, Part]:
        u, prior, terms = Jet.variable(inputs[V], 0, 3), Jet(0.0), {}
        if law:
            part, shape = inputs[PART], inputs[SHAPE : SHAPE + len(law.shapes)]
            u, log_slope = law.warp(u, shape)
            prior = log_slope + law.log_ratio(u, part, list(map(Jet, shape)))
            variables = [Jet.variable(x, k) for k, x in enumerate([u.value, *shape])]
            ratio = law.log_ratio(variables[0], part, variables[1:])
            terms = {
                RATIO + slot(*k): ratio.derivative(*k) for k in up_to(2, range(len(variables)))
            }
            for j, x in enumerate(shape):
                terms[ON_BOUND + j] = np.where(law.shapes[j].on_bound(x), 1, 0)
        for place, jet in (U, u), (PRIOR, prior - u * u * 0.5):
            terms |= {place + order: jet.derivative(*[0] * order) for order in range(4)}
        return terms

    return compile_formula(formula, SHAPE + MOST_SHAPES, 0, 0)


def law_parts(model: Model) -> Array:
    """(parts, effects): every choice of one part from each effect's distribution."""
    return np.array(list(product(*(range(e.law.parts if e.law else 1) for e in model.effects))))


class Laws(Struct):
    formulas: Index
    parts: Indices
    edges: Index  # effect d has the shapes from θ[edges[d]] up to θ[edges[d + 1]]
    inputs: Cube  # (effects, fields, nodes)
    terms: Cube

    def __init__(self, model: Model, nodes: int) -> None:
        laws, self.parts = [effect.law for effect in model.effects], law_parts(model)
        self.formulas = np.array([_compiled(type(law) if law else None) for law in laws])
        self.edges = np.cumsum([model.factor_span.stop, *(len(x.shapes) if x else 0 for x in laws)])
        self.inputs = np.zeros((len(laws), SHAPE + MOST_SHAPES, nodes + LANES))
        self.terms = np.zeros((len(laws), RATIO + slot(1 + MOST_SHAPES), nodes + LANES))


@inner
def set_shapes(laws: Laws, theta: Array) -> None:
    for d in range(len(laws.inputs)):
        for j in range(laws.edges[d + 1] - laws.edges[d]):
            for node in range(laws.inputs.shape[2]):
                laws.inputs[d, SHAPE + j, node] = theta[laws.edges[d] + j]


@inner
def set_law_terms(laws: Laws, nodes: int) -> None:
    for d in range(len(laws.inputs)):
        inputs = laws.inputs[d]
        apply_formula(laws.formulas[d], nodes, 1, inputs, inputs, inputs, laws.terms[d])

"""A parabola that stands for the data's log-likelihood in the effects b and the coefficients β.

With (b, β) = S·v for v = (u, β), it makes v normal, with the precision P = S′CS + the prior's, and
P·mean = h. Each entry of S is 1 or an entry of L. Those are the "scales", with 1 last.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.hierarchical import Profiled
from survmix_cli.model.rows import slot
from survmix_cli.numerics.newton import Evaluation, maximise
from survmix_cli.numerics.sparse_cholesky import Pattern, SparseCholesky, factorise
from survmix_cli.sampling.priors import Priors

COLLAPSE = 2.0  # a fall in the log of a spread
WIDEST = 1e3  # an SD that no chain reaches


class Parabola(NamedTuple):
    """P and h, as sums of terms."""

    pattern: Pattern
    p_terms: Array  # rows of a place in P, and two scales
    p_values: Array
    h_terms: Array  # rows of a place in h, and a scale
    h_values: Array

    def is_definite(self, scales: Array) -> bool:
        a, (places, one, two) = SparseCholesky(self.pattern), self.p_terms.T
        a.values[:] = np.bincount(places, self.p_values * scales[one] * scales[two], len(a.values))
        return factorise(a)


def fit_parabola(profiled: Profiled, priors: Priors, theta: Array) -> Parabola | None:
    """At the joint mode, given θ's L. None if there is no such mode."""
    model = profiled.model
    mode, settled = _mode(profiled, priors, theta, free := model.coefficients)
    falls = [(theta - mode)[span] @ x for span, x in zip(model.spans, model.designs, strict=True)]
    # If effects fit so well that a spread collapses, it is held at its start.
    if not settled or np.max(falls[1:], initial=0) > COLLAPSE:
        mode = _mode(profiled, priors, theta, free := model.spans[0].stop)[0]
    if not np.isfinite(profiled.profile(mode)[0].value):
        return None
    widest = np.append(WIDEST * np.equal(*model.entries), 1)
    for cautious in (False, True):
        parabola = _in_terms(profiled, priors, *_quadratic(profiled, mode, free, cautious))
        if parabola.is_definite(widest):
            return parabola
    return None


def _mode(profiled: Profiled, priors: Priors, theta: Array, free: int) -> tuple[Array, bool]:
    """θ with its first so many coefficients at the joint mode."""

    def joint(beta: Array) -> Evaluation:
        value, slope, hessian = profiled.profile(point := np.append(beta, theta[free:]))[0]
        pull = priors.precision @ (gap := point[: len(priors.centre)] - priors.centre)
        curvature = hessian[:free, :free] - priors.precision[:free, :free]
        return Evaluation(value - pull @ gap / 2, (slope - pull)[:free], curvature)

    found = maximise(joint, theta[:free], 1e-4, 50)
    return np.append(found.point, theta[free:]), found.settled


def _designs(profiled: Profiled) -> list[sparse.csr_array]:
    """[Z X] for each predictor."""
    model, size, designs = profiled.model, len(profiled.kept), []
    rows = np.tile(np.arange(model.rows), len(model.effects))
    places = profiled.layout.codes[: len(model.effects)].ravel()
    for k in range(len(model.designs)):
        z = np.ravel([effect.covariate * (effect.predictor == k) for effect in model.effects])
        parts = [sparse.csr_array(x.T * (j == k)) for j, x in enumerate(model.designs)]
        designs.append(
            sparse.hstack(
                [sparse.csr_array((z, (rows, places)), (model.rows, size)), *parts], "csr"
            )
        )
    return designs


def _quadratic(
    profiled: Profiled, theta: Array, free: int, cautious: bool
) -> tuple[sparse.csr_array, Array]:
    """C and the linear term. The `cautious` C takes only the size of each row's curvature in each predictor."""
    model, designs, joint = profiled.model, _designs(profiled), profiled.joint
    terms, size = joint.terms[:, 0, : model.rows], len(joint.u)
    curvature = sparse.csr_array((size + model.coefficients,) * 2)
    for k, left in enumerate(designs):
        for j in [k] if cautious else range(len(designs)):
            weights = np.abs(terms[slot(k, j)]) if cautious else -terms[slot(k, j)]
            curvature += left.T @ sparse.diags_array(weights) @ designs[j]
    slope = sum((design.T @ terms[slot(k)] for k, design in enumerate(designs)), np.zeros(1))
    slope[size + free :] = 0
    scales = np.append(theta[model.factor_span], 1)
    v = np.append(joint.u, theta[: model.coefficients])
    mode = sum(
        scale * (part @ v) for scale, part in zip(scales, _parts_of_s(profiled), strict=True)
    )
    return curvature, slope + curvature @ mode


def _parts_of_s(profiled: Profiled) -> list[sparse.csr_array]:
    """Where S has each scale."""
    model, of_level, size = profiled.model, profiled.layout.of_level, len(profiled.kept)
    places = [(of_level[d], of_level[e]) for d, e in zip(*model.entries, strict=True)]
    places.append((size + np.arange(model.coefficients),) * 2)
    shape = (size + model.coefficients,) * 2
    return [sparse.csr_array((np.ones(len(at[0])), at), shape) for at in places]


def _in_terms(
    profiled: Profiled, priors: Priors, curvature: sparse.csr_array, linear: Array
) -> Parabola:
    parts, size = _parts_of_s(profiled), len(profiled.kept)
    one, prior = (
        len(parts) - 1,
        sparse.block_diag([sparse.eye_array(size), sparse.coo_array(priors.precision)]),
    )
    products = [
        (a, b, x.T @ curvature @ y) for a, x in enumerate(parts) for b, y in enumerate(parts)
    ]
    lower = [
        (a, b, sparse.tril(matrix, format="coo")) for a, b, matrix in [*products, (one, one, prior)]
    ]
    rows, columns, *scales = np.hstack(
        [np.broadcast_arrays(*m.coords, a, b) for a, b, m in lower]
    ).astype(int)
    pattern = Pattern.of(
        len(linear), rows[rows > columns], columns[rows > columns], dense_tail=False
    )
    h = np.array([part.T @ linear for part in parts])
    h[one, size:] += priors.precision @ priors.centre
    p_terms = np.column_stack([pattern.places(rows, columns), *scales])
    p_values = np.concatenate([matrix.data for _, _, matrix in lower])
    return Parabola(pattern, p_terms, p_values, np.argwhere(h)[:, ::-1], h[h != 0])

"""Coordinates in which the posterior is close to standard normal, whatever the variances are.

With few, well-observed groups, the effects and the intercept lie along a ridge that bends as a
variance changes, and a sampler crawls. Given the variances, a fixed parabola for the data makes v = (u, β)
normal with the precision P = RDR′ and the mean P⁻¹h. Sampling z in

    v = R′⁻¹(D⁻¹c + D^−½ z),    c = R⁻¹h,

removes the ridge. It is only a change of variables, so the posterior is exact however rough the parabola is.
A point is laid out as the density's is, with z in the place of v.
"""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.compiler.calls import clear, copy
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Index, Indices, Struct, Vector
from survmix_cli.numerics.sparse_cholesky import (
    SparseCholesky,
    carry_back,
    factorise,
    solve_lower,
    solve_upper,
)
from survmix_cli.sampling.density import (
    JointDensity,
    log_density_at_factor,
    log_prior_of_factor,
    set_parameters,
)
from survmix_cli.sampling.parabola import Parabola


class Standardised(Struct):
    density: JointDensity
    a: SparseCholesky
    p_terms: Indices
    p_values: Vector
    h_terms: Indices
    h_values: Vector
    place: Index  # of each element of v, in a point
    scales: Vector
    by_scale: Vector
    c: Vector
    v: Vector
    by_v: Vector
    by_h: Vector

    def __init__(self, density: JointDensity, parabola: Parabola) -> None:
        pattern, self.p_terms, self.p_values, self.h_terms, self.h_values = parabola
        self.density, self.a, p = density, SparseCholesky(pattern), len(density.centre)
        self.place = np.append(len(density.theta) + np.arange(self.a.size - p), np.arange(p))
        self.scales, self.by_scale = np.ones((2, len(density.theta) - p + 1))
        self.c, self.v, self.by_v, self.by_h = np.zeros((4, self.a.size))


@inner
def _term_of_p(at: Standardised, t: int) -> tuple[np.uintp, np.uintp, np.uintp]:
    """Its place in P, and the two scales that multiply it."""
    return np.uintp(at.p_terms[t, 0]), np.uintp(at.p_terms[t, 1]), np.uintp(at.p_terms[t, 2])


@inner
def _set_v(at: Standardised, point: Array) -> bool:
    """And the density's θ. False if P is not positive definite."""
    a, density, p = at.a, at.density, len(at.density.centre)
    set_parameters(density, point)
    copy(at.scales, density.theta[p:])
    clear(a.values)
    clear(at.c)
    for t in range(len(at.p_values)):
        place, one, two = _term_of_p(at, t)
        a.values[place] += at.p_values[t] * at.scales[one] * at.scales[two]
    for t in range(len(at.h_values)):
        at.c[at.h_terms[t, 0]] += at.h_values[t] * at.scales[at.h_terms[t, 1]]
    definite = factorise(a)
    solve_lower(a, at.c)
    for j in range(a.size):
        pivot = a.values[a.starts[j]]
        at.v[j] = at.c[j] / pivot + point[at.place[j]] / math.sqrt(pivot)
    solve_upper(a, at.v)
    copy(density.theta, at.v[a.size - p :])
    return definite


@inner
def _carry_to_scales(at: Standardised, point: Array) -> None:
    """From R⁻¹ times the gradient in v: back through v, c and the Jacobian to D and R, and so to P and h."""
    a, solved = at.a, at.by_v
    for j in range(a.size):
        at.by_h[j] = solved[j] / a.values[a.starts[j]]
    solve_upper(a, at.by_h)
    for j in range(a.size):
        pivot = a.values[a.starts[j]]
        moves = at.c[j] / pivot + point[at.place[j]] / math.sqrt(pivot) / 2
        a.inverse[a.starts[j]] = -(solved[j] * moves + 0.5) / pivot
        for e in range(a.starts[j] + 1, a.starts[j + 1]):
            a.inverse[e] = -(at.v[a.below[e]] * solved[j] + at.by_h[a.below[e]] * at.c[j]) / (
                2 * pivot
            )
    carry_back(a)
    for j in range(a.size):  # each entry off the diagonal stands for two
        a.inverse[a.starts[j]] /= 2
    clear(at.by_scale)
    for t in range(len(at.p_values)):
        place, one, two = _term_of_p(at, t)
        slope = 2 * a.inverse[place] * at.p_values[t]
        at.by_scale[one] += slope * at.scales[two]
        at.by_scale[two] += slope * at.scales[one]
    for t in range(len(at.h_values)):
        at.by_scale[at.h_terms[t, 1]] += at.by_h[at.h_terms[t, 0]] * at.h_values[t]


@kernel
def log_density(gradient: Array, at: Standardised, point: Array) -> float:
    a, p = at.a, len(at.density.centre)
    if not _set_v(at, point):
        return -math.inf
    value = log_density_at_factor(gradient, at.density, at.v[: a.size - p]) - a.log_determinant / 2
    for j in range(a.size):
        at.by_v[j] = gradient[at.place[j]]
    solve_lower(a, at.by_v)
    for j in range(a.size):
        gradient[at.place[j]] = at.by_v[j] / math.sqrt(a.values[a.starts[j]])
    _carry_to_scales(at, point)
    for t in range(len(at.scales) - 1):
        gradient[p + t] += at.by_scale[t]
    return value + log_prior_of_factor(gradient, at.density, point)


@kernel
def set_natural(natural: Array, at: Standardised, point: Array) -> None:
    """θ and then u."""
    _set_v(at, point)
    copy(natural[len(at.density.theta) :], at.v[: at.a.size - len(at.density.centre)])
    copy(natural, at.density.theta)

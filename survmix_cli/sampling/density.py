"""The joint log-density of the parameters and the standard effects u, with its gradient.

A point holds the coefficients, one number for each entry of L, and u. Row d of L is σ·w/|w|, where σ is
the softplus of the diagonal's number and w is the other numbers, then 1.
"""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.joint import Joint, log_joint, set_gradient, set_score, set_theta
from survmix_cli.likelihoods.row_terms import compiled_terms, up_to
from survmix_cli.model.model import Model
from survmix_cli.numerics.compiler.calls import clear, copy
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Address, Matrix, Struct, Vector
from survmix_cli.sampling.priors import LKJ, Priors


class JointDensity(Struct):
    joint: Joint
    formula: Address
    centre: Vector
    precision: Matrix
    sd_precisions: Vector  # this and the rest are by effect
    lkj_power: Vector
    sigma: Vector
    rise: Vector  # σ's slope in its number
    length: Vector  # |w|
    by_sigma: Vector
    theta: Vector

    def __init__(self, model: Model, joint: Joint, priors: Priors) -> None:
        self.joint, self.formula = joint, compiled_terms(model, up_to(1, range(len(model.designs))))
        self.centre, self.precision, self.sd_precisions = (
            priors.centre,
            priors.precision,
            priors.sd_scales**-2,
        )
        blocks = np.array([effect.block for effect in model.effects], int)
        self.lkj_power = (blocks[:, None] == blocks).sum(axis=1) + 2 * LKJ - 1
        self.sigma, self.rise, self.length, self.by_sigma = np.zeros((4, len(blocks)))
        self.theta = np.zeros(model.size)


@kernel
def set_parameters(density: JointDensity, point: Array) -> None:
    """θ, from the point's numbers."""
    entries, theta, p = density.joint.rows.entries, density.theta, len(density.centre)
    copy(theta, point[: len(theta)])
    clear(density.length)
    for t in range(len(entries)):
        d, number = entries[t, 0], point[p + t]
        if entries[t, 1] == d:  # the last of its row
            density.sigma[d] = max(number, 0.0) + math.log1p(math.exp(-abs(number)))
            density.rise[d], theta[p + t] = 1 / (1 + math.exp(-number)), 1.0
            density.length[d] = math.sqrt(density.length[d] + 1)
        else:
            density.length[d] += number * number
    for t in range(len(entries)):
        theta[p + t] *= density.sigma[entries[t, 0]] / density.length[entries[t, 0]]


@inner
def log_density_at_factor(gradient: Array, density: JointDensity, u: Array) -> float:
    """Of the data, β and u, given L. The gradient is in θ, and then in u."""
    joint, theta = density.joint, density.theta
    set_theta(joint, theta)
    copy(joint.u, u)
    value = log_joint(joint, density.formula, u)
    set_score(gradient[len(theta) :], joint, u)
    clear(joint.design.by_eta)
    clear(joint.design.by_loading)
    set_gradient(gradient[: len(theta)], joint)
    for j in range(len(density.centre)):
        pull = 0.0
        for i in range(len(density.centre)):
            pull += density.precision[j, i] * (theta[i] - density.centre[i])
        value -= pull * (theta[j] - density.centre[j]) / 2
        gradient[j] -= pull
    return value


@inner
def log_prior_of_factor(gradient: Array, density: JointDensity, point: Array) -> float:
    """Half-normal SDs and LKJ correlations, with their Jacobians.

    The gradient in L's entries is carried back to their numbers, and gains this prior's.
    """
    entries, p, value = density.joint.rows.entries, len(density.centre), 0.0
    clear(density.by_sigma)
    for t in range(len(entries)):
        d = entries[t, 0]
        density.by_sigma[d] += (
            gradient[p + t] * (point[p + t] if entries[t, 1] < d else 1.0) / density.length[d]
        )
    for t in range(len(entries)):
        d, w = entries[t, 0], point[p + t]
        sigma, rise, length = density.sigma[d], density.rise[d], density.length[d]
        if entries[t, 1] == d:
            scaled = sigma * density.sd_precisions[d]
            value += math.log(rise) - sigma * scaled / 2 - density.lkj_power[d] * math.log(length)
            gradient[p + t] = (density.by_sigma[d] - scaled - 1) * rise + 1
        else:
            turning = sigma / length * (gradient[p + t] - density.by_sigma[d] * w / length)
            gradient[p + t] = turning - density.lkj_power[d] * w / length**2
    return value


@kernel
def log_density(gradient: Array, density: JointDensity, point: Array) -> float:
    set_parameters(density, point)
    value = log_density_at_factor(gradient, density, point[len(density.theta) :])
    return value + log_prior_of_factor(gradient, density, point)


@kernel
def set_natural(natural: Array, density: JointDensity, point: Array) -> None:
    """θ and then u."""
    set_parameters(density, point)
    copy(natural, point)
    copy(natural, density.theta)

"""Hessians for likelihoods that have an exact gradient but no more, and gradients for those that have none."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.likelihood import Likelihood, WeightedNodes
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.numerics.dense import concave
from survmix_cli.numerics.newton import Evaluation
from survmix_cli.numerics.secant import LastPoint, carry_hessian, is_far
from survmix_cli.numerics.threads import in_threads

STEP = 0.005  # in standard errors
MANY_ROWS = 20_000


def _probes(hessian: Array, length: float = STEP) -> tuple[Array, Array]:
    """Steps along the Hessian's own axes, and their inverse."""
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
    lengths = length / np.sqrt(1 + np.abs(values))
    return (vectors * lengths).T, vectors / lengths


class Secant(Likelihood):
    """A likelihood with a gradient, and only a rough Hessian. Near the top that is BFGS-updated."""

    least_tolerance = 1e-9
    approximate_hessian = True
    exact = 0  # the first so many parameters, among which the rough Hessian is the true one
    last: LastPoint

    @abstractmethod
    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        """The rough Hessian is worked out only for `scoring`."""

    @abstractmethod
    def clone(self, model: Model | None = None) -> Secant: ...

    def inherit(self, last: LastPoint | None = None) -> None:
        """Start from this Hessian, if it is of a model of the same size."""
        size = self.model.size
        # With many rows the last step, which is taken too, leaves next to nothing.
        self.tolerance = max(self.least_tolerance, min(1e-13 * self.model.rows**2, 1e-3))
        if last is None or len(last.theta) != size:
            self.last = LastPoint(np.full(size, np.nan), np.zeros((size, size)))
        else:
            self.last = last.copy()

    def __call__(self, theta: Array) -> Evaluation:
        fresh = is_far(self.last, theta)
        value, gradient, hessian = self.derivatives(theta, fresh)
        carry_hessian(self.last, theta, float(value), gradient, hessian, fresh)
        return Evaluation(value, gradient, hessian)

    def exactly(self, theta: Array) -> Evaluation:
        """By differences of the gradient. With many rows, one-sided ones are exact enough."""
        last, probed = self.last, slice(self.exact, None)
        unknown = bool(np.isnan(last.theta).any() or self.exact)
        value, gradient, hessian = self.derivatives(theta, unknown)
        one_sided = self.cost > MANY_ROWS
        guide = (hessian if unknown else last.hessian)[probed, probed]
        steps, unstep = _probes(guide, STEP / (5 if one_sided else 1))
        steps = np.pad(steps, ((0, 0), (self.exact, 0)))

        def changes(share: tuple[Secant, Array]) -> list[Array]:
            def slope(point: Array) -> Array:
                return share[0].derivatives(point, False).gradient

            if one_sided:
                return [slope(theta + step) - gradient for step in share[1]]
            return [(slope(theta + step) - slope(theta - step)) / 2 for step in share[1]]

        # However many cores there are, each probe has the same warm start.
        probers = [self, self.clone()] if one_sided else [self]
        shares = list(zip(probers, np.array_split(steps, len(probers)), strict=True))
        found = [change for part in in_threads(changes, shares, self.cost) for change in part]
        rows = unstep @ np.reshape(found, steps.shape)
        hessian[probed], hessian[:, probed] = rows, rows.T
        hessian[probed, probed] = (rows[:, probed] + rows[:, probed].T) / 2
        if np.isfinite(hessian).all():
            last.theta[:], last.value, last.gradient[:] = theta, value, gradient
            last.hessian[:] = concave(hessian)
        return Evaluation(value, gradient, hessian)


@kernel
def add_boundary_curvature(hessian: Array, gradient: Array, theta: Array, place: int) -> None:
    """The likelihood is even in an SD, so near zero its curvature is its slope over the SD.

    A scoring Hessian leaves that out, and vanishes there.
    """
    curvature = abs(gradient[place] / (theta[place] if theta[place] else 1.0))
    hessian[place, place] = min(hessian[place, place], -curvature)


def with_boundary_curvature(model: Model, theta: Array, rough: Evaluation) -> Evaluation:
    for place in model.diagonal.tolist():
        add_boundary_curvature(rough.hessian, rough.gradient, theta, place)
    return rough


class OwnGradient(Likelihood):
    """A coarse rule's value with that value's own gradient, so that its true maximum is found.

    The Hessian and the group effects come from `fine`, a rule that is good enough for them.
    """

    tolerance = 1e-8

    def __init__(self, coarse: Likelihood, fine: Likelihood) -> None:
        self.model, self.coarse, self.fine = coarse.model, coarse, fine

    def clone(self, model: Model | None = None) -> Likelihood:
        return OwnGradient(self.coarse.clone(model), self.fine.clone(model))

    def group_effects(self, theta: Array) -> GroupEffects:
        return self.fine.group_effects(theta)

    def posterior_nodes(self, theta: Array, detail: float) -> Iterator[WeightedNodes]:
        return self.fine.posterior_nodes(theta, detail)

    def __call__(self, theta: Array) -> Evaluation:
        hessian, value = self.fine.exactly(theta).hessian, self.coarse(theta).value
        steps, unstep = _probes(hessian)
        changes = [self.coarse(theta + x).value - self.coarse(theta - x).value for x in steps]
        return Evaluation(value, unstep @ changes / 2, hessian)

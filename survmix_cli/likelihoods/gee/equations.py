"""Generalised estimating equations, put in a form that the one solver and the one verdict can read."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.gee.working_correlation import Structure
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.newton import Evaluation, positive_inverse


class Equations(ABC):
    """U(θ) = 0 for one replicate, at one θ."""

    correlations: list[Array]  # for each predictor, as estimated here

    @abstractmethod
    def score(self) -> Array: ...

    @abstractmethod
    def jacobian(self) -> Array:
        """∂U/∂θ, with the correlations held."""

    @abstractmethod
    def cluster_scores(self) -> Array:
        """Each cluster's share of U, with its effect on any nuisance estimate allowed for."""


class State(NamedTuple):
    equations: Equations
    information: Array  # under independence; it only gives the steps a scale


class Marginal(Likelihood):
    """Its "value" is minus half the squared length of Newton's step, so its maximum is the root."""

    tolerance, noise = 1e-12, 1e-14

    def __init__(self, independent: Likelihood, model: Model, structure: Structure) -> None:
        self.independent, self.model, self.structure = independent, model, structure

    @abstractmethod
    def state(self, theta: Array, member: int) -> State | None: ...

    def branch(self, members: int, model: Model | None = None) -> Marginal:
        independent = self.independent.branch(members, model)
        return type(self)(independent, model or self.model, self.structure)

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        batch, size = theta.shape
        steps = np.full((batch, size), np.nan)
        curvatures = np.zeros((batch, size, size))
        for place, member in enumerate(members.tolist()):
            if (state := self.state(theta[place], member)) is None:
                continue
            jacobian, score = state.equations.jacobian(), state.equations.score()
            if np.isfinite(jacobian).all() and np.isfinite(score).all():
                steps[place] = -np.linalg.lstsq(jacobian, score)[0]
                curvatures[place] = positive_inverse(positive_inverse(state.information)[0])[0]
        gradient = np.einsum("bij,bj->bi", curvatures, steps)
        return Evaluation(-np.vecdot(steps, gradient) / 2, gradient, -curvatures)

    def time_scale(self, theta: Array, member: int) -> TimeScale:
        return self.independent.time_scale(theta, member)

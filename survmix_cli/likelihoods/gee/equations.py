"""Generalised estimating equations, put in a form that the one solver and the one verdict can read."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.gee.working_correlation import Structure
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.dense import concave
from survmix_cli.numerics.newton import Evaluation


class Equations(ABC):
    """U(θ) = 0, at one θ."""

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
    def state(self, theta: Array) -> State | None: ...

    def clone(self, model: Model | None = None) -> Marginal:
        return type(self)(self.independent.clone(model), model or self.model, self.structure)

    def __call__(self, theta: Array) -> Evaluation:
        if (state := self.state(theta)) is None:
            return Evaluation.impossible(len(theta))
        jacobian, score = state.equations.jacobian(), state.equations.score()
        if not (np.isfinite(jacobian).all() and np.isfinite(score).all()):
            return Evaluation.impossible(len(theta))
        step, curvature = -np.linalg.lstsq(jacobian, score)[0], -concave(-state.information)
        return Evaluation(-step @ curvature @ step / 2, curvature @ step, -curvature)

    def time_scale(self, theta: Array) -> TimeScale:
        return self.independent.time_scale(theta)

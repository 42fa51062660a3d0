"""The maximum of one likelihood, from one start."""

from typing import NamedTuple

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.convergence import Solution, check_convergence
from survmix_cli.likelihoods.likelihood import Likelihood


class Maximum(NamedTuple):
    solution: Solution
    likelihood: Likelihood
    working: Likelihood  # the same, with as few quadrature points as profiles allow
    working_loglik: float
    points: int | None = None
    quadrature_error: float = 0.0  # how far a finer rule moved the log-likelihood
    fixed_points: bool = False  # the spec chose the rule, so it is kept however large that error
    coarse: Likelihood | None = None  # with fewer still, if refits to new data allow that

    @property
    def for_refits(self) -> Likelihood:
        return self.coarse or self.working

    @staticmethod
    def exact(likelihood: Likelihood, solution: Solution) -> Maximum:
        return Maximum(solution, likelihood, likelihood, solution.loglik)


def maximum_from(likelihood: Likelihood, start: Array) -> Maximum:
    return Maximum.exact(likelihood, check_convergence(likelihood, likelihood.optimise(start)))

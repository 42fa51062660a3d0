"""The expected response of new rows, in a model of counts, proportions or measurements."""

from dataclasses import dataclass, replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.glms.transforms import Transform
from survmix_cli.fitting.fit import Fit
from survmix_cli.likelihoods.quadrature.rules import hermite_rule
from survmix_cli.prediction.new_rows import Estimate, FittedDistribution, NewRows, Nodes, Rows

LOCATION_NODES = 121
FAR_TAIL = 12  # SDs


@dataclass(frozen=True)
class ResponseMixture(Nodes):
    family: Glm
    transform: Transform
    with_residuals: bool  # a transformed response's mean depends on its spread too

    def mean(self, at: Array) -> Array:
        return self._mix(self._given_effects, at)

    def _given_effects(self, _: Array, eta: list[Array]) -> Array:
        mu, scale, zero = self.family.parameters([eta[0] / self.family.unit, *eta[1:]])
        z, log_weights = hermite_rule(41 if self.with_residuals else 1)
        values = self.transform.inverse(mu[:, None] + np.exp(scale)[:, None] * z)
        return (1 - zero) * (values @ np.exp(log_weights - z * z / 2))

    def linked(self, at: Array) -> Array:
        """The mean, on the scale where its estimate is nearest to normal."""
        return self.family.link.forward(self.transform.forward(self.mean(at)))


class Expectation(NewRows[ResponseMixture]):
    def __init__(self, fit: Fit, rows: Rows, marginal: bool, transform: Transform) -> None:
        super().__init__(fit, rows, marginal)
        family, loadings = fit.model.family, self._loadings(self.theta)
        assert isinstance(family, Glm)
        nodes = LOCATION_NODES if loadings[:, 0].any() else 1
        residuals, laws = marginal and transform.name != "none", self._laws(self.theta)
        mixture = family, self.eta, loadings, nodes, transform, residuals
        self.population = ResponseMixture(*mixture, laws=laws)

    def mean(self) -> Array:
        return self.population.mean(np.zeros((len(self.covariates), 1)))[:, 0]

    def linked_after(self, shift: Array) -> Array:
        """The mean on the link scale, with each row's location moved by this much."""
        eta = [self.eta[0] + shift, *self.eta[1:]]
        return replace(self.population, eta=eta).linked(np.zeros((len(shift), 1)))[:, 0]

    def linked(self) -> Estimate:
        return self.estimate(ResponseMixture.linked, np.zeros(1))


def tail_outweighs(fit: Fit) -> bool:
    """Whether the mean of exp(b) is infinite, or else rests on a tail far beyond any group."""
    model = fit.model
    for d, law, span in (x for x in model.laws if not model.effects[x[0]].predictor):
        z, weights = FittedDistribution(law, fit.theta[span], 1).fine_rule(0)
        terms = weights * np.exp(fit.theta[model.diagonal[d]] * model.family.unit * z)
        return bool(terms[np.abs(z) > FAR_TAIL].sum() > 0.01 * terms.sum())
    return False

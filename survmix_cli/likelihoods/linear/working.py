"""The data of a linear model: a response's first-order expansion about a location."""

from typing import Any, NamedTuple

import numpy as np

from survmix_cli.families.family import Family
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.jet import Jet, Part, exp


class Working(NamedTuple):
    y: Part  # on the scale of the location, offsets included
    log_variance: Jet

    @staticmethod
    def of(family: Family, response: Any, eta: list[Jet]) -> Working:
        """The response's last field is the location to expand about."""
        assert isinstance(family, Glm)
        y, n, _, location = response
        mean = family.link.mean(Jet.variable(location, 0, 1) * family.unit)
        mu, slope = mean.value, mean.derivative(0)
        if family.link.open_sides:  # keeps a row that is all but certain from dividing by zero
            slope = np.maximum(slope, 1e-14)
            mu = np.clip(mu, 1e-14, 1 - 1e-14 if family.bounded else np.inf)
        log_variance = family.log_variance(Jet(mu), n, eta[1] if eta[1:] else Jet(0.0))
        return Working(location + (y / n - mu) / slope, log_variance - np.log(slope * slope))


def working_likelihood(family: Family, response: Any, eta: list[Jet]) -> Jet:
    """Each row's, given its effects."""
    y, log_variance = Working.of(family, response, eta)
    residual, constant = y - eta[0], response[2] - np.log(family.unit)
    return (residual * residual * exp(-log_variance) + log_variance) * -0.5 + constant

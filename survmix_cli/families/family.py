"""What estimation asks of a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families import CATALOGUE
from survmix_cli.families.jet import Jet

FAR = 7.0  # on a log or logit scale
PINNED = 40.0  # stands for infinity there


class Family(ABC):
    """A response is an array of shape (fields, rows); the family knows what the fields mean.

    `eta` holds one linear predictor for each name in `predictors`, the location first. Rows are
    its last axis; leading axes, such as quadrature nodes, broadcast.
    """

    semiparametric = False  # a baseline hazard takes the place of the first predictor's intercept
    lengthens = 1  # −1 if raising the first predictor shortens life
    unit = 1.0  # of the first predictor, as the search sees it

    def __init__(self, predictors: tuple[str, ...]) -> None:
        self.predictors = predictors

    @abstractmethod
    def log_likelihood(self, response: Array, eta: Sequence[Jet]) -> Jet:
        """Each row's log-likelihood, constants included."""

    @abstractmethod
    def rough_location(self, response: Array) -> Array:
        """A finite stand-in for each row's location, for a least-squares start."""

    @abstractmethod
    def starts(self, spread: float) -> Array:
        """Rows of constants to add to each predictor, given that start's residual SD."""

    @abstractmethod
    def open_sides(self, response: Array) -> dict[int, Array]:
        """By predictor: +1 for a row whose likelihood keeps rising as that grows, −1 as it falls, else 0."""

    @abstractmethod
    def location_weights(self, response: Array, eta: Sequence[Array]) -> Array:
        """Each row's information on its location, apart from any dispersion."""

    def known_shifts(self, response: Array, eta: Sequence[Array]) -> tuple[Array, Array]:
        """How far each row lies from its location, and how precisely it says so; for a start."""
        return np.zeros(1), np.zeros(1)

    def far_sides(self, response: Array, eta: list[Array]) -> dict[int, Array]:
        """By predictor, ±1 for the rows that are all but at a limit which the data alone do not show."""
        return {}

    def can_be_certain(self, response: Array) -> Array:
        """The rows whose likelihood then tends to 1."""
        return np.ones(response.shape[1], bool)


def load_family(distribution: str, extra: tuple[str, ...] = (), **options: str) -> Family:
    """`extra` are predictors beyond the distribution's own."""
    entry = CATALOGUE[distribution]
    module = import_module(f"survmix_cli.families.{entry.module}")
    return getattr(module, entry.name)(entry.predictors + extra, **options)

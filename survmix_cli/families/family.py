"""What estimation asks of a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module

from survmix_cli.arrays import Array
from survmix_cli.families import CATALOGUE
from survmix_cli.families.jet import Jet


class Family(ABC):
    """A response is an array of shape (fields, rows); the family knows what the fields mean.

    `eta` holds one linear predictor for each name in `predictors`, the location first. Rows are
    its last axis; leading axes, such as quadrature nodes, broadcast.
    """

    semiparametric = False  # a baseline hazard takes the place of the first predictor's intercept
    lengthens = 1  # −1 if raising the first predictor shortens life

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
    def open_side(self, response: Array) -> Array:
        """+1 for a row that becomes certain as its location → +∞, −1 for −∞, otherwise 0."""


def load_family(distribution: str) -> Family:
    entry = CATALOGUE[distribution]
    module = import_module(f"survmix_cli.families.{entry.module}")
    return getattr(module, entry.name)(entry.predictors)

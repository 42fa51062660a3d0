"""What estimation asks of a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families import CATALOGUE
from survmix_cli.families.jet import Jet

FAR = 7.0  # on a log or logit scale
PINNED = 40.0  # stands for infinity there
SPREADS = {"scale", "shape"}  # the predictors that set the spread of a response
FEW_OBSERVATIONS = 100  # with no more, a limit of the distribution may fit best

Predictors = list[Array]
"""A value of each linear predictor, for every row or for all alike."""


class RoughData(NamedTuple):
    """What a family makes its starts from."""

    response: Array
    weights: Array
    offset: Array  # of the first predictor
    regression: Callable[[Array | None], tuple[Array, float]]
    """Least squares on `rough_location`, with any other weights: the fitted values and residual SD."""


class Restart(NamedTuple):
    """A start from which a search may reach another local maximum."""

    eta: Predictors
    added_sd: float = 0.0  # spread that is handed from the rows to the random effects


class Family(ABC):
    """A response is an array of shape (fields, rows); the family knows what the fields mean.

    `eta` holds one linear predictor for each name in `predictors`, the location first. Rows are
    its last axis; leading axes, such as quadrature nodes, broadcast.
    """

    semiparametric = False  # a baseline hazard takes the place of the first predictor's intercept
    lengthens = 1  # −1 if raising the first predictor shortens life
    efron = grouped = False  # how that baseline takes tied times; by Breslow's rule if neither
    vanishing_scale = False  # as the scale falls, a simpler distribution is reached
    unit = 1.0  # of the first predictor, as the search sees it

    def __init__(self, predictors: tuple[str, ...]) -> None:
        self.predictors = predictors

    @property
    def form(self) -> tuple[object, ...]:
        """All that its formulas depend on, but for the unit. Families of one form share compiled code."""
        settings = (x for name, x in vars(self).items() if name != "unit")
        return type(self), *(x.form if isinstance(x, Family) else x for x in settings)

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
    def location_weights(self, response: Array, eta: Sequence[Jet]) -> Jet:
        """Each row's information on its location, apart from any dispersion; to the first order."""

    @abstractmethod
    def log_spread(self, response: Array, eta: Sequence[Jet]) -> Array:
        """The log of each row's variance, as far as it depends on the predictors."""

    def small_sample_share(self, k: int, response: Array, weights: Array) -> float:
        """How much of the usual inflation of a small sample's variances predictor k's tests need."""
        return 1.0

    def start_predictors(self, data: RoughData, weights: Array | None = None) -> list[Predictors]:
        """Where searches begin. `weights` marks the rows to go by, if not all."""
        fitted, spread = data.regression(weights)
        spread = spread if weights is None else max(spread, 0.1)
        return [[fitted + shift, *rest] for shift, *rest in self.starts(spread)]

    def start_spread(self, data: RoughData) -> float:
        """The spread of the first predictor, by which its random effects are first sized."""
        return data.regression(None)[1]

    def restarts(
        self, data: RoughData, eta: Predictors, coefficients: int, groups: int
    ) -> list[Restart]:
        """Further starts, given a fit at `eta` with so many location coefficients and groups."""
        return []

    def known_shifts(self, response: Array, eta: Sequence[Array]) -> tuple[Array, Array]:
        """How far each row lies from its location, and how precisely it says so; for a start."""
        return np.zeros(()), np.zeros(())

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

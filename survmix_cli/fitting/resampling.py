"""Refits to changed data: without each group, to resampled groups, or to perturbed times."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, cross_codes, is_nested, members
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.start import off_the_boundary
from survmix_cli.likelihoods.likelihood import Likelihood, Replicates
from survmix_cli.model.model import Grouping, Model

TIGHT = 1e-8


@dataclass(frozen=True)
class Refitter:
    model: Model
    likelihood: Likelihood
    start: Array
    tolerance: float = TIGHT

    @staticmethod
    def of(model: Model, maximum: Maximum) -> Refitter:
        return Refitter(model, maximum.working, off_the_boundary(model, maximum.solution.theta))

    @staticmethod
    def for_simulation(model: Model, maximum: Maximum) -> Refitter:
        """Only the spread of its estimates is used, which needs less precision than one shift does."""
        return replace(Refitter.of(model, maximum), likelihood=maximum.for_refits, tolerance=1e-4)

    def estimates(self, replicates: Replicates) -> Array:
        """θ for each; NaN where it has no finite maximum."""
        refits = self.likelihood.refits(replicates, self.start, self.tolerance, predict=False)
        fixed = slice(self.model.coefficients)
        curvatures = np.linalg.eigvalsh(-np.nan_to_num(refits.hessian[:, fixed, fixed]))
        short = np.abs(refits.step[:, fixed]).max(axis=1, initial=0) < 0.01
        if self.tolerance > TIGHT and (refits.settled & ~short).any():  # slow, or sliding away?
            return replace(self, tolerance=TIGHT).estimates(replicates)
        sound = refits.settled & (curvatures.min(1, initial=1) > 1e-4) & short
        return np.where(sound[:, None], refits.theta, np.nan)

    def without_each(self, codes: Array, left_out: Array, one_individual: bool) -> Array:
        here = codes == left_out[:, None]
        weights = self.model.weights - here if one_individual else self.model.weights * ~here
        return self.estimates(Replicates.of(self.model, weights=weights))


@dataclass(frozen=True)
class Perturbation:
    """Refits with each row's times since entry multiplied by an independent lognormal error."""

    refitter: Refitter
    noise: float

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        model = self.refitter.model.individuals()[0]
        times = np.exp(model.response[:, None])
        errors = rng.lognormal(0, self.noise, (count, model.rows))
        entry = times[2] if len(times) > 2 else 0
        response = np.log(entry + (times - entry) * errors)
        return self.refitter.estimates(Replicates.of(model, response))


@dataclass(frozen=True)
class Bootstrap:
    """Draws whole clusters, or else individuals, with replacement within each stratum."""

    refitter: Refitter
    strata: Array
    clusters: Array | None

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        if self.clusters is not None:
            models = [self._resample(self._draw(rng)) for _ in range(count)]
            return np.concatenate([self.refitter.estimates(Replicates.of(m)) for m in models])
        model = self.refitter.model
        weights = np.empty((count, model.rows))
        for rows in members(self.strata):
            sizes = model.weights[rows]
            weights[:, rows] = rng.multinomial(int(sizes.sum()), sizes / sizes.sum(), count)
        return self.refitter.estimates(Replicates.of(model, weights=weights))

    @property
    def stretch(self) -> float:
        """The factor that corrects the SD: drawing n clusters from n understates a stratum's variance by (n − 1)/n."""
        if self.clusters is None:
            return 1.0
        count = len(np.unique(self.clusters))
        return (count / max(count - len(np.unique(self.strata)), 1)) ** 0.5

    @cached_property
    def _pools(self) -> list[Array]:
        """The clusters of each stratum."""
        return members(self.strata[np.unique(np.asarray(self.clusters), return_index=True)[1]])

    @cached_property
    def _rows_of(self) -> list[Array]:
        return members(np.asarray(self.clusters))

    @cached_property
    def _nested(self) -> list[bool]:
        return [
            is_nested(g.codes, np.asarray(self.clusters)) for g in self.refitter.model.groupings
        ]

    def _draw(self, rng: np.random.Generator) -> Array:
        """One resample of the clusters, as places among those that have rows."""
        return np.concatenate([rng.choice(pool, len(pool)) for pool in self._pools])

    def _resample(self, draw: Array) -> Model:
        model = self.refitter.model
        drawn = [self._rows_of[cluster] for cluster in draw]
        rows = np.concatenate(drawn)
        copy, groupings = np.arange(len(drawn)).repeat(list(map(len, drawn))), []
        # A cluster drawn twice is two, and so is each group inside it.
        for grouping, nested in zip(model.groupings, self._nested, strict=True):
            codes, examples = cross_codes([copy * nested, grouping.codes[rows]], len(rows))
            groupings.append(Grouping(codes, len(examples)))
        resampled = replace(model.take(rows), groupings=tuple(groupings))
        return resampled.with_labels(cluster=copy) if "cluster" in model.labels else resampled

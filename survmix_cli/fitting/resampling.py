"""Refits to changed data: without each group, to resampled groups, or to perturbed times."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, count_combinations, cross_codes, members
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.start import off_the_boundary
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Grouping, Model


@dataclass(frozen=True)
class Refitter:
    model: Model
    likelihood: Likelihood
    start: Array

    @staticmethod
    def of(model: Model, maximum: Maximum) -> Refitter:
        return Refitter(model, maximum.working, off_the_boundary(model, maximum.solution.theta))

    def estimates(self, model: Model, count: int) -> Array:
        """θ for each replicate in the model; NaN where it has no finite maximum."""
        starts = np.tile(self.start, (count, 1))
        result = self.likelihood.branch(count, model).optimise(starts, 1e-8, 60)
        fixed = slice(model.coefficients)
        curvatures = np.linalg.eigvalsh(-np.nan_to_num(result.hessian[:, fixed, fixed]))
        short = np.abs(result.step[:, fixed]).max(axis=1, initial=0) < 0.01
        sound = result.settled & (curvatures.min(1, initial=1) > 1e-4) & short
        return np.where(sound[:, None], result.point + result.step, np.nan)

    def without_each(self, codes: Array, left_out: Array, one_individual: bool) -> Array:
        here = codes == left_out[:, None]
        weights = self.model.weights - here if one_individual else self.model.weights * ~here
        return self.estimates(replace(self.model, weights=weights), len(left_out))


@dataclass(frozen=True)
class Perturbation:
    """Refits with each row's times since entry multiplied by an independent lognormal error."""

    refitter: Refitter
    noise: float

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        model = self.refitter.model.individuals()[0]
        times = np.exp(model.response)
        errors = rng.lognormal(0, self.noise, (count, model.rows))
        entry = times[2] if len(times) > 2 else 0
        response = np.log(entry + (times - entry) * errors)
        return self.refitter.estimates(replace(model, response=response), count)


@dataclass(frozen=True)
class Bootstrap:
    """Draws whole clusters, or else individuals, with replacement within each stratum."""

    refitter: Refitter
    strata: Array
    clusters: Array | None

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        if self.clusters is not None:
            draws = [self._draw(rng) for _ in range(count)]
            if self._fill_slots(self.clusters):
                return self.refitter.estimates(self._in_slots(np.array(draws)), count)
            models = [self._alone(self.clusters, draw) for draw in draws]
            if len({(m.structure, m.design_bytes) for m in models}) == 1:  # a balanced design
                response = np.concatenate([m.response for m in models], axis=1)
                return self.refitter.estimates(replace(models[0], response=response), count)
            return np.concatenate([self.refitter.estimates(model, 1) for model in models])
        model = self.refitter.model
        weights = np.empty((count, model.rows))
        for rows in members(self.strata):
            sizes = model.weights[0, rows]
            weights[:, rows] = rng.multinomial(int(sizes.sum()), sizes / sizes.sum(), count)
        return self.refitter.estimates(replace(model, weights=weights), count)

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
        """Each cluster's rows, in an order that is alike in all."""
        clusters = np.asarray(self.clusters)
        order = np.lexsort(np.vstack([clusters, *self.refitter.model.designs]).round(9))
        return [order[rows] for rows in members(clusters[order])]

    def _draw(self, rng: np.random.Generator) -> Array:
        """One resample of the clusters, as places among those that have rows."""
        return np.concatenate([rng.choice(pool, len(pool)) for pool in self._pools])

    def _fill_slots(self, clusters: Array) -> bool:
        """Whether the draws can be one batch: each cluster is a group, and about as large as any."""
        model = self.refitter.likelihood.model
        if not self.refitter.likelihood.takes_many_designs or len(model.groupings) != 1:
            return False
        no_offsets = all(offset is None for offset in model.offsets)
        plain = no_offsets and all(effect.is_intercept for effect in model.effects)
        sizes = np.bincount(model.groupings[0].codes)
        same = np.array_equal(clusters, self.refitter.model.groupings[0].codes)
        return plain and same and sizes.max() < 3 * sizes.mean()

    def _in_slots(self, draws: Array) -> Model:
        """The resamples as one model, in which each drawn cluster fills a slot, padded with rows of weight zero."""
        model = self.refitter.likelihood.model
        rows_of = members(model.groupings[0].codes)
        width, slots = max(map(len, rows_of)), draws.shape[1]
        padded = np.array([np.resize(group, width) for group in rows_of])
        rows = padded[draws].reshape(len(draws), -1)
        real = np.arange(width) < np.array(list(map(len, rows_of)))[draws, None]
        return replace(
            model.take(rows[0]),
            designs=tuple(x[:, rows].swapaxes(0, 1).copy() for x in model.designs),
            response=model.response[:, 0, rows],
            weights=model.weights[0, rows] * real.reshape(rows.shape),
            groupings=(Grouping(np.arange(slots).repeat(width), slots),),
        )

    def _alone(self, clusters: Array, draw: Array) -> Model:
        model = self.refitter.model
        drawn = [self._rows_of[cluster] for cluster in draw]
        rows = np.concatenate(drawn)
        copy, groupings = np.arange(len(drawn)).repeat(list(map(len, drawn))), []
        # A cluster drawn twice is two, and so is each group inside it.
        for grouping in model.groupings:
            nested = count_combinations(grouping.codes, clusters) == len(np.unique(grouping.codes))
            codes, examples = cross_codes([copy * nested, grouping.codes[rows]], len(rows))
            groupings.append(Grouping(codes, len(examples)))
        resampled = replace(model.take(rows), groupings=tuple(groupings))
        return resampled.with_labels(cluster=copy) if "cluster" in model.labels else resampled

"""A model as arrays, and the layout of its parameters.

θ holds each predictor's coefficients in turn, then the free entries of L, where a group's effects
are b = Lu and u is standard normal. A variance of zero is then an ordinary point of the space.
The designs that are fitted are orthonormal: `Prepared.bases` turns θ into the reported coefficients.
If an effect's u has another distribution, its shape comes last.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.conjugate import Conjugate
from survmix_cli.families.effects.flexible import Flexible
from survmix_cli.families.effects.frailty import Frailty
from survmix_cli.families.family import Family


@dataclass(frozen=True)
class Effect:
    """One random coefficient. Effects with the same `block` are correlated."""

    predictor: int
    covariate: Array
    grouping: int
    block: int
    law: Flexible | None = None  # the distribution of its u, if that has a shape to estimate
    fixed_law: Frailty | Conjugate | None = None  # its distribution, if that has only a variance

    @cached_property
    def is_intercept(self) -> bool:
        return bool((self.covariate == 1).all())


@dataclass(frozen=True)
class Grouping:
    codes: Array
    levels: int


@dataclass(frozen=True)
class Model:
    family: Family
    designs: tuple[Array, ...]  # for each predictor: (columns, rows)
    offsets: tuple[Array | None, ...]
    response: Array  # (fields, rows)
    weights: Array
    groupings: tuple[Grouping, ...] = ()
    effects: tuple[Effect, ...] = ()
    # Codes that stay with each row through pooling and resampling, such as its stratum or cluster.
    labels: dict[str, Array] = field(default_factory=dict)

    @property
    def baseline_count(self) -> int:
        return 1 if self.baselines is None else int(self.baselines.max()) + 1

    @property
    def baselines(self) -> Array | None:
        """Each row's stratum, if the strata have baseline hazards of their own."""
        return self.labels.get("stratum")

    @property
    def fixed_law(self) -> Frailty | Conjugate | None:
        """The distribution of a shared frailty or a conjugate effect, which is then the only effect."""
        return self.effects[0].fixed_law if self.effects else None

    def with_labels(self, **labels: Array) -> Model:
        return replace(self, labels=self.labels | labels)

    @property
    def rows(self) -> int:
        return len(self.weights)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each predictor's coefficients sit in θ."""
        edges = np.cumsum([0, *(len(design) for design in self.designs)]).tolist()
        return [slice(*pair) for pair in pairwise(edges)]

    @property
    def coefficients(self) -> int:
        return self.spans[-1].stop

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The row and column in L of each parameter after the coefficients."""
        blocks = np.array([effect.block for effect in self.effects], int)
        rows, columns = np.nonzero(np.tril(blocks[:, None] == blocks))
        return rows, columns

    @cached_property
    def factor_span(self) -> slice:
        return slice(self.coefficients, self.coefficients + len(self.entries[0]))

    @cached_property
    def diagonal(self) -> Array:
        """Where L's diagonal sits in θ."""
        return self.coefficients + np.flatnonzero(np.equal(*self.entries))

    @cached_property
    def laws(self) -> list[tuple[int, Flexible, slice]]:
        """Each effect that is not normal, its distribution, and where that distribution's shape sits in θ."""
        flexible, place = [], self.factor_span.stop
        for d, effect in enumerate(self.effects):
            if effect.law:
                span = slice(place, place := place + len(effect.law.shapes))
                flexible.append((d, effect.law, span))
        return flexible

    @cached_property
    def size(self) -> int:
        return self.laws[-1][2].stop if self.laws else self.factor_span.stop

    def law_density(self, d: int, theta: Array, z: Array) -> Array:
        """The density of effect d, in units of its SD."""
        for effect, law, span in self.laws:
            if effect == d:
                return law.density(z * np.copysign(1, theta[self.diagonal[d]]), theta[span])
        return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    def with_normal_effects(self) -> Model:
        return replace(self, effects=tuple(replace(e, law=None) for e in self.effects))

    def factor(self, theta: Array) -> Array:
        """L, for one θ or several."""
        factor = np.zeros((*theta.shape[:-1], len(self.effects), len(self.effects)))
        factor[..., *self.entries] = theta[..., self.factor_span]
        return factor

    def deviations(self, theta: Array) -> Array:
        """Each effect's SD."""
        return np.linalg.norm(self.factor(theta), axis=-1)

    def fixed_part(self, theta: Array) -> list[Array]:
        """Each linear predictor without random effects, for one θ or several."""
        parts = zip(self.spans, self.designs, self.offsets, strict=True)
        eta = [(np.dot(theta[..., span], x), offset) for span, x, offset in parts]
        return [part if offset is None else part + offset for part, offset in eta]

    def effects_of(self, theta: Array, u: Sequence[Array]) -> list[Array]:
        """b = Lu, by effect and group, for one θ or several."""
        factor, b = self.factor(theta), [0 * standard for standard in u]
        for d, e in zip(*self.entries, strict=True):
            b[d] += factor[..., d, e, None] * u[e]
        return b

    def linear_predictors(self, theta: Array, group_effects: list[Array]) -> list[Array]:
        """Each linear predictor, given every effect's value in each of its groups."""
        eta = self.fixed_part(theta)
        for effect, values in zip(self.effects, group_effects, strict=True):
            codes = self.groupings[effect.grouping].codes
            eta[effect.predictor] = eta[effect.predictor] + values[..., codes] * effect.covariate
        return eta

    def take(self, rows: Array) -> Model:
        return replace(
            self,
            designs=tuple(design.take(rows, axis=1) for design in self.designs),
            offsets=tuple(None if offset is None else offset[rows] for offset in self.offsets),
            response=self.response.take(rows, axis=1),
            weights=self.weights[rows],
            groupings=tuple(replace(g, codes=g.codes[rows]) for g in self.groupings),
            effects=tuple(replace(e, covariate=e.covariate[rows]) for e in self.effects),
            labels={name: codes[rows] for name, codes in self.labels.items()},
        )

    def individuals(self) -> tuple[Model, Array]:
        """The model with a row for each individual, and the row that each came from."""
        rows = np.repeat(np.arange(self.rows), self.weights.astype(int))
        return replace(self.take(rows), weights=np.ones(len(rows))), rows

    def without(self, dropped: Collection[int]) -> Model:
        """The same model with these random effects removed."""
        kept = [effect for index, effect in enumerate(self.effects) if index not in dropped]
        used = sorted({effect.grouping for effect in kept})
        effects = tuple(replace(e, grouping=used.index(e.grouping)) for e in kept)
        return replace(self, groupings=tuple(self.groupings[g] for g in used), effects=effects)

    def without_effects(self) -> Model:
        return self.without(range(len(self.effects)))

    def component(self, theta: Array, effects: tuple[int, ...], units: Array) -> Array:
        """The variance of one effect, or the correlation of two, with covariates in these units."""
        rows = (self.factor(theta) / units[:, None])[..., effects, :]
        variances = np.vecdot(rows, rows)
        if len(effects) == 1:
            return variances[..., 0]
        return np.vecdot(rows[..., 0, :], rows[..., 1, :]) / np.sqrt(variances.prod(axis=-1))


def components_of(effects: Sequence[Effect], order: Sequence[int]) -> list[tuple[int, ...]]:
    """The effect of each variance, and then the two of each correlation."""
    pairs = combinations(order, 2)
    return [*zip(order), *((d, e) for d, e in pairs if effects[d].block == effects[e].block)]

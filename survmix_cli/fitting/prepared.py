"""A model made ready to fit: orthonormal designs, with what is infinite taken to its limit.

A row that becomes certain in the limit is set aside. Any other row that an infinite estimate
reaches stays, with that predictor pinned far out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.family import PINNED
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.likelihoods.cox.ordering import find_ordering
from survmix_cli.likelihoods.cox.steps import in_tail
from survmix_cli.model.model import Model
from survmix_cli.model.separation import Separation, find_separation
from survmix_cli.numerics.basis import Basis


@dataclass(frozen=True)
class Prepared:
    """A model ready to fit. `model` is what is fitted. `whole` has every row, and no predictor at a limit."""

    model: Model
    bases: tuple[Basis, ...]
    whole: Model
    whole_bases: tuple[Basis, ...]
    effect_units: Array  # each random effect's covariate was divided by this
    build: Callable[[], Model]
    aside: Array
    limits: dict[int, Separation] = field(default_factory=dict)  # by predictor
    tiers: Array | None = None  # in a Cox model, the sets that infinite hazard ratios keep apart

    @property
    def tiered(self) -> bool:
        """Whether an infinite hazard ratio sets apart rows that stay in the model."""
        return self.model.baseline_count > self.whole.baseline_count

    @cached_property
    def rows(self) -> Array:
        """The rows of `whole` that `model` has."""
        return np.flatnonzero(~self.aside)

    def same_limits(self, other: Prepared) -> bool:
        def pinned(prepared: Prepared) -> dict[int, bytes]:
            sides = {k: limit.sides[prepared.rows] for k, limit in prepared.limits.items()}
            return {k: rows.astype(int).tobytes() for k, rows in sides.items() if rows.any()}

        same_rows = np.array_equal(self.aside, other.aside)
        return same_rows and self.tiered == other.tiered and pinned(self) == pinned(other)

    def at_further_limit(self, theta: Array) -> Prepared | None:
        """The model at a further limit of its family, such as nobody cured, if a search ended far out towards one."""
        model = self.model
        for k, far in model.family.far_sides(model.response, model.fixed_part(theta)).items():
            known = self.limits[k].sides if k in self.limits else np.zeros(self.whole.rows, int)
            sides = known.copy()
            sides[self.rows[far != 0]] = far[far != 0]
            counted = (sides != 0) | ~self.aside
            separation = _separate(self.whole.designs[k], sides, counted)
            if separation and np.count_nonzero(separation.sides) > np.count_nonzero(known):
                return _in_the_limit(replace(self, limits=self.limits | {k: separation}))
        return None


def prepare(build: Callable[[], Model], finite: bool = False) -> Prepared:
    """Prepare the model that `build` gives in its own units. Its designs are overwritten.

    If a penalty or a prior keeps every estimate `finite`, nothing is taken to a limit.
    """
    natural = build()
    weights = natural.weights
    units = [(weights @ e.covariate**2 / weights.sum()) ** 0.5 for e in natural.effects]
    effects = zip(natural.effects, units, strict=True)
    scaled = tuple(replace(e, covariate=e.covariate / unit) for e, unit in effects)
    whole, bases = whitened(replace(natural, effects=scaled))
    effect_units = np.divide(units, [1 if e.predictor else whole.family.unit for e in scaled])
    prepared = Prepared(whole, bases, whole, bases, effect_units, build, np.zeros(whole.rows, bool))
    if finite:
        return prepared
    for k, sides in whole.family.open_sides(whole.response).items():
        if whole.family.semiparametric and not k:
            prepared = _with_ordering(prepared)
        elif separation := _separate(whole.designs[k], sides, ~prepared.aside):
            certain = separation.rows & whole.family.can_be_certain(whole.response)
            limits = prepared.limits | {k: separation}
            prepared = replace(prepared, limits=limits, aside=prepared.aside | certain)
    return _in_the_limit(prepared) if prepared.limits and not prepared.aside.all() else prepared


def _separate(design: Array, sides: Array, counted: Array) -> Separation | None:
    if counted.all():
        return find_separation(design, sides)
    separation = find_separation(design[:, counted], sides[counted])
    return separation and replace(separation, sides=_on_all_rows(separation.sides, counted))


def _on_all_rows(values: Array, rows: Array) -> Array:
    whole = np.zeros(len(rows), values.dtype)
    whole[rows] = values
    return whole


def _with_ordering(prepared: Prepared) -> Prepared:
    whole, kept = prepared.whole, ~prepared.aside
    if (ordering := find_ordering(whole if kept.all() else whole.take(prepared.rows))) is None:
        return prepared
    limit = replace(ordering[0], sides=_on_all_rows(ordering[0].sides, kept))
    tiers = _on_all_rows(ordering[1], kept)
    # Under the tail rule, outlasting the last event still shows a row to be cured.
    cured = isinstance(whole.family, Cure) & in_tail(whole.response, whole.baselines)
    main, bases = kept & (tiers == 0), prepared.whole_bases
    origin = np.average(whole.designs[0][:, main], 1, whole.weights[main])
    bases = bases[0].measured_from(origin), *bases[1:]
    limits, aside = prepared.limits | {0: limit}, prepared.aside | (limit.rows & ~cured)
    return replace(prepared, limits=limits, aside=aside, tiers=tiers, whole_bases=bases)


def _in_the_limit(prepared: Prepared) -> Prepared:
    rows, whole = prepared.rows, prepared.whole
    rest = replace(whole, designs=prepared.build().designs).take(rows)
    offsets = list(rest.offsets)
    for k, limit in prepared.limits.items():
        if prepared.tiers is not None and not k:
            rest = _in_tiers(rest, prepared.tiers[rows], whole.baseline_count)
        elif (sides := limit.sides[rows]).any():
            rest.designs[k][:, sides != 0] = 0
            offset = offsets[k]
            offsets[k] = np.where(sides, PINNED * sides, 0 if offset is None else offset)
    model, bases = whitened(replace(rest, offsets=tuple(offsets)), prepared.whole_bases)
    return replace(prepared, model=model, bases=bases)


def whitened(model: Model, before: Sequence[Basis] = ()) -> tuple[Model, tuple[Basis, ...]]:
    """The model with orthonormal designs, and their bases. Columns that were left out `before` stay out."""
    kept = {k: basis.independent for k, basis in enumerate(before)}
    bases = [Basis.of(x, model.weights, kept.get(k)) for k, x in enumerate(model.designs)]
    if model.family.semiparametric:
        bases[0] = bases[0].without_intercept()
    designs = tuple(basis.whiten(x) for basis, x in zip(bases, model.designs, strict=True))
    return replace(model, designs=designs), (bases[0].in_units_of(model.family.unit), *bases[1:])


def _in_tiers(model: Model, tiers: Array, count: int) -> Model:
    """Give each tier separate baselines. Moved to the first tier's mean, it shows what is infinite as aliased."""
    if not tiers.any():
        return model
    design, weights = model.designs[0], model.weights
    sums = np.array([np.bincount(tiers, x * weights) for x in design])
    means = sums / np.bincount(tiers, weights)
    moved = design + (means[:, :1] - means)[:, tiers]
    moved[np.abs(moved) < 1e-12 * np.abs(design).max(axis=1, keepdims=True)] = 0
    strata = 0 * tiers if model.baselines is None else model.baselines
    model = replace(model, designs=(moved, *model.designs[1:]))
    return model.with_labels(stratum=strata + tiers * count)

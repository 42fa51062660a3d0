"""A model made ready to fit: orthonormal designs, and rows that would be fitted perfectly set aside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.basis import Basis
from survmix_cli.estimation.cox.ordering import find_ordering
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.separation import Separation, find_separation


@dataclass(frozen=True)
class Prepared:
    """`model` is what is fitted. `whole` has every row; the two differ only under separation."""

    model: Model
    bases: tuple[Basis, ...]
    whole: Model
    whole_bases: tuple[Basis, ...]
    separation: Separation | None
    effect_units: Array  # each random effect's covariate was divided by this

    @property
    def tiered(self) -> bool:
        """Whether an infinite hazard ratio sets apart rows that have deaths."""
        return self.model.baseline_count > self.whole.baseline_count

    @cached_property
    def rows(self) -> Array:
        """The rows of `whole` that `model` has."""
        if self.separation is None:
            return np.arange(self.whole.rows)
        return np.flatnonzero(~self.separation.rows)


def prepare(build: Callable[[], Model]) -> Prepared:
    """`build` gives the model in its own units. Its designs are overwritten."""
    natural = build()
    weights = natural.weights[0]
    units = [np.average(effect.covariate**2, weights=weights) ** 0.5 for effect in natural.effects]
    effects = zip(natural.effects, units, strict=True)
    natural = replace(
        natural, effects=tuple(replace(e, covariate=e.covariate / u) for e, u in effects)
    )
    whole, whole_bases = _whitened(natural)
    separation, tiers = _find_infinite(whole)
    model, bases = whole, whole_bases
    if separation is not None and not separation.rows.all():
        kept = np.flatnonzero(~separation.rows)
        rest = replace(whole, designs=build().designs).take(kept)
        if tiers is not None:
            rest, main = _in_tiers(rest, tiers[kept], whole.baseline_count), tiers == 0
            origin = np.average(whole.designs[0][:, main], 1, weights[main])
            whole_bases = (whole_bases[0].measured_from(origin), *whole_bases[1:])
        model, bases = _whitened(rest, whole_bases)
    return Prepared(model, bases, whole, whole_bases, separation, np.array(units))


def _whitened(model: Model, before: Sequence[Basis] = ()) -> tuple[Model, tuple[Basis, ...]]:
    """Columns that were left out `before` stay out."""
    bases = [
        Basis.of(design, model.weights[0], before[k].independent if before else None)
        for k, design in enumerate(model.designs)
    ]
    if model.family.semiparametric:
        bases[0] = bases[0].without_intercept()
    designs = (basis.whiten(design) for basis, design in zip(bases, model.designs, strict=True))
    return replace(model, designs=tuple(designs)), tuple(bases)


def _find_infinite(model: Model) -> tuple[Separation | None, Array | None]:
    if model.family.semiparametric:
        return find_ordering(model) or (None, None)
    return find_separation(model.designs[0], model.family.open_side(model.response[:, 0])), None


def _in_tiers(model: Model, tiers: Array, count: int) -> Model:
    """Each tier gets its own baselines. Moved to the first one's mean, it shows what is infinite as aliased."""
    if not tiers.any():
        return model
    design, weights = model.designs[0], model.weights[0]
    means = np.array([np.bincount(tiers, x * weights) for x in design]) / np.bincount(
        tiers, weights
    )
    moved = design + (means[:, :1] - means)[:, tiers]
    moved[np.abs(moved) < 1e-12 * np.abs(design).max(axis=1, keepdims=True)] = 0
    strata = 0 * tiers if model.baselines is None else model.baselines
    baselines = strata + tiers * count
    return replace(model, designs=(moved, *model.designs[1:]), baselines=baselines)

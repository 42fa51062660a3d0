"""A model made ready to fit: orthonormal designs, and rows that would be fitted perfectly set aside."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.basis import Basis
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
    whole_bases = tuple(Basis.of(design, weights) for design in natural.designs)
    whole = _whitened(natural, whole_bases)
    separation = find_separation(whole.designs[0], whole.family.open_side(whole.response[:, 0]))
    model, bases = whole, whole_bases
    if separation is not None and not separation.rows.all():
        rest = replace(whole, designs=build().designs).take(np.flatnonzero(~separation.rows))
        bases = tuple(
            Basis.of(design, rest.weights[0], basis.independent)
            for design, basis in zip(rest.designs, whole_bases, strict=True)
        )
        model = _whitened(rest, bases)
    return Prepared(model, bases, whole, whole_bases, separation, np.array(units))


def _whitened(model: Model, bases: tuple[Basis, ...]) -> Model:
    designs = (basis.whiten(design) for basis, design in zip(bases, model.designs, strict=True))
    return replace(model, designs=tuple(designs))

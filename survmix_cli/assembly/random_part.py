"""From a spec's names to estimation's arrays, keeping the names for the way back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.data.columns import Factor, cross_levels
from survmix_cli.data.dataset import Dataset
from survmix_cli.data.design import Design
from survmix_cli.data.numbers import show
from survmix_cli.data.terms import INTERCEPT, Term, Terms, expand, term_label
from survmix_cli.errors import quoted
from survmix_cli.families.effects.conjugate import CONJUGATES
from survmix_cli.families.effects.flexible import FLEXIBLE
from survmix_cli.families.effects.frailty import load_frailty
from survmix_cli.families.family import PINNED, Family, load_family
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.model.model import Effect, Grouping, Model, components_of
from survmix_cli.outcomes.values.response import make_family
from survmix_cli.spec.schema import Random
from survmix_cli.spec.source import Keys

MOST_EFFECTS = 12
FAR_FROM_ZERO = (
    10  # SDs; a slope's covariate that is further out, as a calendar year is, is centred
)

Formulas = dict[str, Terms]


@dataclass(frozen=True)
class Group:
    term: Term
    levels: list[str]
    keys: Keys

    @property
    def name(self) -> str:
        return term_label(self.term)


@dataclass(frozen=True)
class RandomPart:
    groups: list[Group]
    groupings: tuple[Grouping, ...]
    effects: tuple[Effect, ...]
    names: list[str]  # of the effects, such as location:Intercept
    sources: list[tuple[Design, int]]  # the design, and its column, of each effect's covariate
    origins: list[float]  # what was taken from each covariate

    @property
    def centres(self) -> dict[str, float]:
        pairs = zip(self.names, self.origins, strict=True)
        return {name.split(":", 1)[1]: origin for name, origin in pairs if origin}

    def group_of(self, effect: int) -> Group:
        return self.groups[self.effects[effect].grouping]

    def names_of(self, *effects: int) -> str:
        """Of a variance's effect, or a correlation's two."""
        return ", ".join(self.names[d] for d in self.reading_order if d in effects)

    def label(self, *effects: int) -> str:
        return f"{self.group_of(effects[0]).name}:{self.names_of(*effects)}"

    @property
    def components(self) -> list[tuple[int, ...]]:
        return components_of(self.effects, self.reading_order)

    @property
    def reading_order(self) -> list[int]:
        effects = self.effects
        return sorted(
            range(len(effects)), key=lambda d: (effects[d].grouping, effects[d].predictor)
        )


@contextmanager
def blaming(job: Job, *keys: str | int) -> Iterator[None]:
    """Report a formula's fault at its line in the spec."""
    try:
        yield
    except ValueError as error:
        place = ".".join(key for key in keys if isinstance(key, str) and key != "any")
        raise job.loaded.source.error(keys, f"in `{place}`, {error}") from None


def spec_formulas(job: Job) -> Formulas:
    formulas = {}
    for name in job.spec.predictors:
        with blaming(job, name):
            formulas[name] = expand(getattr(job.spec, name))
    if job.spec.is_cox:  # the baseline is an intercept, whatever the formula says
        terms = formulas["hazard"].plus(INTERCEPT)
        for margin in _stratum_margins(job, terms):
            terms = terms if terms.find(margin) else terms.plus(margin)
        formulas["hazard"] = terms
    return formulas


def _stratum_margins(job: Job, terms: Terms) -> list[Term]:
    """The parts of interactions that the baselines stand for: `sex`, in `spray:sex` by sex."""
    parts = ([v for v in term if v.label in job.spec.strata] for term in terms.terms)
    parts = (part for part, term in zip(parts, terms.terms, strict=True) if len(part) < len(term))
    return [own for part in parts for k in range(len(part)) for own in combinations(part, k + 1)]


def make_designs(job: Job, formulas: Formulas) -> dict[str, Design]:
    designs = {}
    for name, terms in formulas.items():
        with blaming(job, name):
            designs[name] = Design.of(terms, job.dataset)
    if design := designs.get("hazard"):
        absorbed = [set(term) for term in _stratum_margins(job, design.terms)]
        columns = tuple(own for own in design.columns if set(own.term) not in absorbed)
        designs["hazard"] = replace(design, columns=columns)
    return designs


def make_model(job: Job, designs: dict[str, Design], random: RandomPart, method: str) -> Model:
    spec = job.spec
    family, response = _lifetimes(job) if job.spec.is_lifetime else make_family(job)

    clusters = cluster_factor(job)
    positions = position_factor(job)
    labels = {
        "cluster": clusters.codes if clusters else None,
        "position": positions.codes if positions else None,
        "stratum": baseline_codes(job)[0],
    }
    matrices = [own.matrix() for own in designs.values()]
    offsets = [own.offset() for own in designs.values()]
    if (offset := offsets[0]) is not None:
        offsets[0] = offset / family.unit
    if spec.natural_mortality:  # the control has no response of its own
        matrices[0][:, ~job.dataset.treated] = 0
        offsets[0] = np.where(job.dataset.treated, 0 if offset is None else offset, -PINNED)
    return Model(
        family=family,
        designs=tuple(matrices),
        offsets=tuple(offsets),
        response=response[:, None],
        weights=job.dataset.weights[None],
        groupings=random.groupings,
        effects=random.effects,
        labels={name: codes for name, codes in labels.items() if codes is not None},
        penalised=method == "firth",
        always_finite=method in ("firth", "bayes"),
    )


def _lifetimes(job: Job) -> tuple[Family, Array]:
    spec, times = job.spec, job.dataset.lifetimes
    bounds = np.array((times.at_inspections if spec.is_cox else times).fields())
    if (bounds[1] <= 0).any():  # read as other values, for a comparison
        raise job.dataset.sheet.error(
            job.dataset.rows[bounds[1].argmin()], f"{spec.distribution} takes only values above 0."
        )
    family = load_family(
        str(spec.distribution),
        ("incidence",) * bool(spec.incidence),
        **({"ties": spec.ties} if spec.ties else {}),
    )
    return Cure(family) if spec.incidence and isinstance(family, Lifetime) else family, np.log(
        bounds, out=bounds
    )


def position_factor(job: Job) -> Factor | None:
    order = job.spec.method and job.spec.method.order
    return as_factor(job.dataset.columns[order]) if order else None


def baseline_codes(job: Job) -> tuple[Array | None, list[tuple[str, ...]]]:
    return cross(job.dataset, list(job.spec.strata)) if job.spec.strata else (None, [()])


def cluster_factor(job: Job) -> Factor | None:
    """The clusters of a marginal model."""
    return _cells(job, job.spec.cluster.columns) if job.spec.cluster else None


def _cells(job: Job, names: list[str]) -> Factor:
    """Pooling two treatments does not make one cage of `A:1` and `B:1`."""
    columns = job.dataset.columns | (job.dataset.unpooled if len(names) > 1 else {})
    return Factor.cross([as_factor(columns[name]) for name in names], ":")


def make_random_part(job: Job) -> RandomPart:
    groups: list[Group] = []
    groupings: list[Grouping] = []
    found: dict[tuple[int, str], Effect] = {}
    sources: dict[str, tuple[Design, int]] = {}
    for i, entry in enumerate(job.spec.random):
        with blaming(job, "random", i):
            varying = {
                name: Design.of(expand(f), job.dataset)
                for name, f in entry.varying(job.spec.main).items()
            }
            sources |= {
                f"{name}:{c.name}": (d, j)
                for name, d in varying.items()
                for j, c in enumerate(d.columns)
            }
            for term in expand(entry.group).without(INTERCEPT).terms:
                if set(term) not in (known := [set(group.term) for group in groups]):
                    cells = _cells(job, [v.label for v in term])
                    groups.append(Group(term, list(cells.levels), ("random", i)))
                    groupings.append(Grouping(cells.codes, len(cells.levels)))
                grouping = [*known, set(term)].index(set(term))
                _add_effects(job, found, varying, grouping, entry)
    # With the location's effects last, a scale or shape varies along fewer axes of the node grid.
    order = sorted(found, key=lambda key: (key[0], -found[key].predictor))
    effects = tuple(found[key] for key in order)
    names = [name for _, name in order]
    origins = [_origin(effect, effects) for effect in effects]
    effects = tuple(
        replace(e, covariate=e.covariate - x) if x else e
        for e, x in zip(effects, origins, strict=True)
    )
    return RandomPart(
        groups, tuple(groupings), effects, names, [sources[name] for name in names], origins
    )


def _origin(slope: Effect, effects: tuple[Effect, ...]) -> float:
    """Beside a correlated intercept, the origin changes nothing but where that intercept is taken."""
    values = slope.covariate
    beside = any(
        e.is_intercept and (e.block, e.predictor) == (slope.block, slope.predictor) for e in effects
    )
    if (
        slope.is_intercept
        or not beside
        or not abs(values.mean()) > FAR_FROM_ZERO * values.std() > 0
    ):
        return 0.0
    return float(np.round(values.mean(), -int(np.floor(np.log10(values.std())))))


def _add_effects(
    job: Job,
    found: dict[tuple[int, str], Effect],
    varying: dict[str, Design],
    grouping: int,
    entry: Random,
) -> None:
    count, block = sum(len(design.columns) for design in varying.values()), len(found)
    if not count:
        raise ValueError(
            f"nothing varies by this group. Write `{job.spec.main}: 1` for an intercept."
        )
    if len(found) + count > MOST_EFFECTS:
        raise ValueError(
            f"there are over {MOST_EFFECTS} random effects. For a factor that varies by group, "
            f"nest it: `block/treatment`."
        )
    for predictor, design in varying.items():
        for column, covariate in zip(design.columns, design.matrix(), strict=True):
            key = grouping, f"{predictor}:{column.name}"
            if key in found and count > 1:
                raise ValueError(
                    f"{key[1]} is given twice for one group. Write `0 +` in the second."
                )
            if not covariate.any():
                raise ValueError(f"{quoted(column.name)} is 0 in every row. Remove it.")
            index = job.spec.predictors.index(predictor)
            own = block if entry.correlated else len(found)
            law = FLEXIBLE.get(entry.distribution)
            found.setdefault(
                key,
                Effect(
                    index,
                    covariate,
                    grouping,
                    own,
                    law,
                    None
                    if law or entry.distribution == "normal"
                    else load_frailty(entry.distribution, entry.power)
                    if job.spec.is_cox
                    else CONJUGATES[entry.distribution],
                ),
            )


def as_factor(column: Array | Factor) -> Factor:
    if isinstance(column, Factor):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Factor(codes, tuple(map(show, values)))


def cross(dataset: Dataset, names: list[str]) -> tuple[Array, list[tuple[str, ...]]]:
    """Each row's combination of these columns' levels, and the combinations that occur."""
    factors = [as_factor(dataset.columns[name]) for name in names]
    return cross_levels(factors, len(dataset.rows))


def is_categorical(column: Array | Factor) -> bool:
    """A factor, or numbers with just two values."""
    if isinstance(column, Factor):
        return True
    return len(np.unique(column[:100])) < 3 and len(np.unique(column)) == 2


def treatments(dataset: Dataset, formulas: Formulas) -> list[str]:
    """The columns that split the rows into the model's cells."""
    used = (c for terms in formulas.values() for c in terms.columns)
    return [name for name in dict.fromkeys(used) if is_categorical(dataset.columns[name])]

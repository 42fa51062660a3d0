"""A spec's random effects and clusters, as groupings of the rows."""

from dataclasses import dataclass, replace

import numpy as np

from survmix_cli.assembly.columns import as_factor
from survmix_cli.assembly.job import Job
from survmix_cli.data.columns import Factor
from survmix_cli.data.design import Design
from survmix_cli.data.terms import INTERCEPT, Term, expand, term_label
from survmix_cli.errors import quoted
from survmix_cli.families.effects.flexible import FLEXIBLE
from survmix_cli.model.model import Effect, Grouping, components_of
from survmix_cli.spec.schema import Random
from survmix_cli.spec.source import Keys

Effects = dict[tuple[int, str], Effect]  # by grouping and name
MOST_EFFECTS = 12
FAR_FROM_ZERO = 10  # SDs; a slope's covariate that is further out, such as a year, is centred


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
        """The name of a variance's effect, or the names of a correlation's two."""
        return ", ".join(self.names[d] for d in self.reading_order if d in effects)

    def label(self, *effects: int) -> str:
        return f"{self.group_of(effects[0]).name}:{self.names_of(*effects)}"

    @property
    def components(self) -> list[tuple[int, ...]]:
        return components_of(self.effects, self.reading_order)

    @property
    def reading_order(self) -> list[int]:
        keys = [(effect.grouping, effect.predictor) for effect in self.effects]
        return sorted(range(len(keys)), key=keys.__getitem__)


def cluster_groups(job: Job) -> list[tuple[str, Factor]]:
    """The name and the codes of a marginal model's clusters. Other models have none."""
    clusters = filter(None, [job.spec.cluster])
    return [(cluster.text, _cells(job, cluster.columns)) for cluster in clusters]


def _cells(job: Job, names: list[str]) -> Factor:
    """The combinations of these columns. Pooling two treatments does not make one cage of `A:1` and `B:1`."""
    columns = job.dataset.columns | (job.dataset.unpooled if len(names) > 1 else {})
    return Factor.cross([as_factor(columns[name]) for name in names], ":")


def make_random_part(job: Job) -> RandomPart:
    groups: list[Group] = []
    groupings: list[Grouping] = []
    by_name: Effects = {}
    sources: dict[str, tuple[Design, int]] = {}
    for i, entry in enumerate(job.spec.random):
        with job.blaming("random", i):
            formulas = entry.varying(job.spec.main)
            varying = {name: Design.of(expand(f), job.dataset) for name, f in formulas.items()}
            for name, design in varying.items():
                sources |= {f"{name}:{c.name}": (design, j) for j, c in enumerate(design.columns)}
            for term in expand(entry.group).without(INTERCEPT).terms:
                if set(term) not in (known := [set(group.term) for group in groups]):
                    cells = _cells(job, [v.label for v in term])
                    groups.append(Group(term, list(cells.levels), ("random", i)))
                    groupings.append(Grouping(cells.codes, len(cells.levels)))
                grouping = [*known, set(term)].index(set(term))
                _add_effects(job, by_name, varying, grouping, entry)
    # With the location's effects last, a scale or shape varies along fewer axes of the node grid.
    order = sorted(by_name, key=lambda key: (key[0], -by_name[key].predictor))
    effects = tuple(by_name[key] for key in order)
    names = [name for _, name in order]
    origins = [_origin(effect, effects) for effect in effects]
    shifts = zip(effects, origins, strict=True)
    effects = tuple(replace(e, covariate=e.covariate - x) if x else e for e, x in shifts)
    columns = [sources[name] for name in names]
    return RandomPart(groups, tuple(groupings), effects, names, columns, origins)


def _origin(slope: Effect, effects: tuple[Effect, ...]) -> float:
    """Where a slope's covariate is centred. Beside a correlated intercept, this moves only that intercept."""
    values, place = slope.covariate, (slope.block, slope.predictor)
    beside = any(e.is_intercept and (e.block, e.predictor) == place for e in effects)
    far = abs(values.mean()) > FAR_FROM_ZERO * values.std() > 0
    if slope.is_intercept or not (beside and far):
        return 0.0
    return float(np.round(values.mean(), -int(np.floor(np.log10(values.std())))))


def _add_effects(
    job: Job, by_name: Effects, varying: dict[str, Design], grouping: int, entry: Random
) -> None:
    count, block = sum(len(design.columns) for design in varying.values()), len(by_name)
    if not count:
        message = f"nothing varies by this group. Write `{job.spec.main}: 1` for an intercept."
        raise ValueError(message)
    if len(by_name) + count > MOST_EFFECTS:
        reason = f"there are over {MOST_EFFECTS} random effects."
        raise ValueError(f"{reason} For a factor that varies by group, nest it: `block/treatment`.")
    for predictor, design in varying.items():
        for column, covariate in zip(design.columns, design.matrix(), strict=True):
            key = grouping, f"{predictor}:{column.name}"
            if key in by_name and count > 1:
                message = f"{key[1]} is given twice for one group. Write `0 +` in the second."
                raise ValueError(message)
            if not covariate.any():
                raise ValueError(f"{quoted(column.name)} is 0 in every row. Remove it.")
            index = job.spec.predictors.index(predictor)
            effect_block = block if entry.correlated else len(by_name)
            laws = FLEXIBLE.get(entry.distribution), job.outcome.fixed_law(entry)
            by_name.setdefault(key, Effect(index, covariate, grouping, effect_block, *laws))

"""The experimental unit: a cage or a plot gets a random effect, whether or not the spec gives one.

A treatment is replicated by the cages or plots that received it, and not by the individuals in
them. Testing first whether the units differ would miss too many that do, so the effect is always
added. If they do not differ, that costs a little power and nothing else.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.assembly.columns import cross
from survmix_cli.assembly.designs import make_designs, make_model, spec_formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import cluster_groups, make_random_part
from survmix_cli.checks.safeguards.cells import (
    CONTAINER,
    REPLICATE,
    Responses,
    count,
    crossed,
    design_columns,
    is_named,
    is_within,
    look_planned,
    mostly_several,
)
from survmix_cli.checks.safeguards.doubt import CLEARLY, Doubt, independence_doubt, random_line
from survmix_cli.data.dataset import MOST_ROW_EFFECTS
from survmix_cli.errors import InputError, quoted
from survmix_cli.estimators.dispatcher import choose_estimator
from survmix_cli.fitting.prepared import Prepared, prepare
from survmix_cli.model.design_df import ErrorStrata
from survmix_cli.spec.contradictions import contradictions
from survmix_cli.spec.formula import Variable
from survmix_cli.spec.method import Method
from survmix_cli.spec.method_limits import refusal
from survmix_cli.spec.schema import EACH_ROW, UNIT, Random
from survmix_cli.spec.writing import inline

# Bancroft's level for pooling two error terms, which keeps a test near its size.
POOLING_LEVEL = 0.25


class Unit(NamedTuple):
    """A grouping of the rows."""

    columns: tuple[str, ...]
    codes: Array
    robust_within: bool = False  # a marginal model's cluster, which allows for any smaller groups

    @property
    def name(self) -> str:
        return ":".join(Variable(column, (column,)).text for column in self.columns)

    def allows_for(self, codes: Array) -> bool:
        """Whether these groups are this one's own, or lie within it if it is a cluster."""
        is_fine_enough = self.robust_within or count(codes) == count(self.codes)
        return is_fine_enough and is_within(codes, self.codes)


def _unit(job: Job, *columns: str) -> Unit:
    return Unit(columns, cross(job.dataset, list(columns))[0])


def groupings(job: Job) -> list[Unit]:
    """The groupings of the spec's random effects, and its clusters."""
    random = make_random_part(job)
    pairs = zip(random.groups, random.groupings, strict=True)
    units = [Unit(tuple(v.label for v in group.term), rows.codes) for group, rows in pairs]
    if cluster := job.spec.cluster:
        codes = cluster_groups(job)[0][1].codes
        units.append(Unit(tuple(cluster.columns), codes, robust_within=True))
    return units


def needs_clusters(job: Job) -> bool:
    """Whether this model allows for groups as clusters, and not by random effects."""
    return bool(job.spec.cluster) or not job.outcome.takes_random_effects


def model_treatments(job: Job) -> dict[str, Array]:
    return design_columns(job, [c for terms in spec_formulas(job).values() for c in terms.columns])


def missing_units(job: Job, treatments: dict[str, Array]) -> list[Unit]:
    """The cages or plots that hold several rows and have no effect of their own, the largest first."""
    stated, weights = groupings(job), job.dataset.weights
    if job.spec.response.counts:
        wanted = [_unit(job, UNIT)] * (UNIT not in job.spec.strata)
        wanted = [unit for unit in wanted if mostly_several(np.bincount(unit.codes, weights))]
        if wanted and stated:  # a treatment may have several units in each block
            plots = _plots(job, stated, treatments)
            wanted = [p for p in plots if 2 * count(p.codes) <= count(wanted[0].codes)] + wanted
    else:
        wanted = _plots(job, [unit for unit in stated if unit.columns != (EACH_ROW,)], treatments)
    return [unit for unit in wanted if not any(group.allows_for(unit.codes) for group in stated)]


def _plots(job: Job, stated: list[Unit], treatments: dict[str, Array]) -> list[Unit]:
    """Find the plots, the largest first. A plot is what one treatment has of one block."""
    fixed = _fixed_blocks(job, treatments)
    block_names = [block.columns[0] for block in fixed]
    treatments = {name: codes for name, codes in treatments.items() if name not in block_names}
    blocks = [*stated, *fixed]
    if not blocks or any(all(is_within(b.codes, t) for t in treatments.values()) for b in blocks):
        return []  # the spec has no blocks, or names a unit that has just one treatment
    block = _finest(job, blocks)
    inside = [name for name, codes in treatments.items() if not is_within(block.codes, codes)]
    is_container = any(is_named(column, CONTAINER) for column in block.columns)
    if not inside or (len(inside) < len(treatments) and is_container):
        return []  # a cage has a whole treatment, and its members differ among themselves, as in sex
    while True:
        plot = _unit(job, *block.columns, *inside)
        sizes = np.bincount(plot.codes, job.dataset.weights)
        if mostly_several(sizes) or np.mean(sizes == 1) > 0.9 or len(inside) == 1:
            break
        # The factor with most levels is then a trait of individuals.
        inside.remove(max(inside, key=lambda name: count(treatments[name])))
    level = POOLING_LEVEL if mostly_several(sizes) else CLEARLY
    larger = list(_whole_plots(job, block, inside, plot, crossed(*treatments.values()), level))
    return [*larger, *[plot] * mostly_several(sizes)]


def _fixed_blocks(job: Job, treatments: dict[str, Array]) -> list[Unit]:
    """Fixed terms that are named like blocks; and strata, if they are that or are laid out like them."""
    names = [name for name in treatments if is_named(name, REPLICATE)]
    for name in job.spec.strata:
        codes = cross(job.dataset, [name])[0]
        sizes = np.bincount(crossed(codes, *treatments.values()), job.dataset.weights)
        laid_out = count(codes) > 2 and look_planned(sizes) and name not in treatments
        names += [name] * (is_named(name, REPLICATE) or is_named(name, CONTAINER) or laid_out)
    return [_unit(job, name) for name in dict.fromkeys(names)]


def _finest(job: Job, blocks: list[Unit]) -> Unit:
    """The crossing of the blocks, named by as few of them as will do."""
    columns: list[str] = []
    for block in sorted(blocks, key=lambda block: -count(block.codes)):
        if not is_within(_unit(job, *columns).codes, block.codes):
            columns += [name for name in block.columns if name not in columns]
    return _unit(job, *columns)


def _whole_plots(
    job: Job, block: Unit, inside: list[str], plot: Unit, treatment: Array, level: float
) -> Iterator[Unit]:
    """Find the larger plots that some factors may have been given to. Only the responses can show them."""
    if len(inside) < 2:
        return
    means = Responses.of(job).means(plot.codes)
    rows = cross_codes([plot.codes], len(plot.codes))[1]
    singles = [(name,) for name in inside]
    all_but_one = [tuple(other for other in inside if other != name) for name in inside]
    choices, outer = list(dict.fromkeys([*singles, *all_but_one])), block
    for factors in choices:
        whole = _unit(job, *block.columns, *factors)
        around = outer if is_within(whole.codes, outer.codes) else block
        models = [(unit.codes[rows], treatment[rows]) for unit in (around, whole)]
        if means.p_value(*models) < (level if level == POOLING_LEVEL else level / len(choices)):
            yield (outer := whole)


def with_units(job: Job) -> tuple[Job, list[Doubt]]:
    """Add an effect for every unit that lacks one, with a doubt for each that cannot have it."""
    treatments = model_treatments(job)
    missing = missing_units(job, treatments)
    if doubts := _copies_for_trials(job, missing):
        return job, doubts
    for unit in missing:
        why = f"the {job.outcome.members} that share one are not independent"
        job, more = _with_effect(job, unit, _parts(job), why)
        doubts += more
    if job.spec.incidence and (stated := groupings(job)) and not job.spec.cluster:
        finest = max(stated, key=lambda unit: count(unit.codes))
        job, more = _in_both_parts(job, finest, treatments)
        doubts += more
    job, more = _with_row_effects(job)
    return job, doubts + more


def has_row_effects(job: Job) -> bool:
    return any(entry.group.text == EACH_ROW for entry in job.added)


def with_row_effects_as_needed(job: Job) -> Job:
    """Decide the row effects afresh for another distribution, which may need them or have a dispersion."""
    if job.spec.assumes("independent"):
        return job
    if has_row_effects(job):
        job = replace(job.with_spec(random=job.spec.random[:-1]), added=job.added[:-1])
    return _with_row_effects(job)[0]


def _with_row_effects(job: Job) -> tuple[Job, list[Doubt]]:
    if not _rows_are_plots(job):
        return job, []
    rows = Unit((EACH_ROW,), np.arange(len(job.dataset.rows)))
    return _with_effect(
        job, rows, (job.spec.main,), "real counts vary by more than chance (overdispersion)"
    )


def _parts(job: Job) -> tuple[str, ...]:
    """The predictors in which units may differ: both parts of a cure model, if both have terms."""
    formulas = spec_formulas(job)
    names = [name for name in (job.spec.main, "incidence") if name in formulas]
    return tuple(name for name in names if formulas[name].variables) or (job.spec.main,)


def _in_both_parts(job: Job, unit: Unit, treatments: dict[str, Array]) -> tuple[Job, list[Doubt]]:
    random = make_random_part(job)
    varying = {
        job.spec.predictors[effect.predictor]
        for effect in random.effects
        if is_within(random.groupings[effect.grouping].codes, unit.codes)
    }
    lacking = tuple(name for name in _parts(job) if name not in varying)
    if not lacking or not any(is_within(unit.codes, codes) for codes in treatments.values()):
        return job, []
    return _with_effect(job, unit, lacking, "they may differ both in whether and in when")


def _rows_are_plots(job: Job) -> bool:
    """Whether the rows are plots that need a random effect, and have none yet."""
    if needs_clusters(job) or not job.outcome.rows_are_plots():
        return False
    return all(count(unit.codes) < 0.9 * job.dataset.weights.sum() for unit in groupings(job))


def _copies_for_trials(job: Job, missing: list[Unit]) -> list[Doubt]:
    """Question a proportion whose number of trials is in `weights`, and so would count as that many plots."""
    dataset, name = job.dataset, job.spec.data.weights
    if not name or job.spec.is_lifetime or dataset.values.trials is not None:
        return []
    if not any(count(unit.codes) == len(dataset.rows) for unit in missing):
        return []
    finding = (
        f"Each plot is one row, and its {quoted(name)} makes that many identical copies of it."
    )
    mend = "If the row is one plot's result, remove `weights`; a count out of so many takes `successes` and `trials`"
    return [independence_doubt(("data", "weights"), finding, mend, "If there were that many")]


def _entry(job: Job, unit: Unit, parts: tuple[str, ...]) -> Any:
    """The unit's effect, as it would be written in `random`."""
    if (distribution := job.outcome.effect_distribution(count(unit.codes))) != "normal":
        return {"group": unit.name, "distribution": distribution}
    if parts == (job.spec.main,):
        return unit.name
    independent = {"correlated": "false"} if len(parts) > 1 else {}
    return {"group": unit.name} | dict.fromkeys(parts, "1") | independent


def _with_effect(job: Job, unit: Unit, parts: tuple[str, ...], why: str) -> tuple[Job, list[Doubt]]:
    entry = _entry(job, unit, parts)
    if unit.name == EACH_ROW and job.dataset.weights.sum() > MOST_ROW_EFFECTS:
        return job, [_cannot_be_added(job, unit, f"it takes at most {MOST_ROW_EFFECTS:,} rows.")]
    larger = with_random(job, entry)
    if not _has_replicates(larger, parts[0], unit):
        larger = with_random(_without_blocks_of_one(job, unit), entry)
        if not _has_replicates(larger, parts[0], unit):
            return _unreplicated(job, unit)
    if reason := _obstacle(larger):
        return job, [_cannot_be_added(job, unit, reason)]
    each = "row" if unit.name == EACH_ROW else unit.name
    said = f"Each {each} was given a random effect, since {why}. That adds `{inline(entry)}` to `random`."
    added = *job.added, larger.spec.random[-1]
    return replace(larger, added=added, mends=(*larger.mends, said)), []


def _without_blocks_of_one(job: Job, unit: Unit) -> Job:
    """Drop the blocks if only one plot of each has a response that varies.

    Only the sum of the two variances is then known. Giving it all to the plots errs on the safe side.
    """
    rows = _prepared(job).rows
    if len(job.spec.random) != 1 or len(stated := groupings(job)) != 1 or job.added:
        return job
    block = stated[0]
    one_each = is_within(crossed(block.codes[rows]), crossed(unit.codes[rows]))
    if count(block.codes) >= count(unit.codes) or not one_each:
        return job
    said = (
        f"`{block.name}` was left out of `random`: only one of its plots has a response that varies, so "
        f"its effect cannot be told from theirs."
    )
    loaded = replace(job.loaded.with_spec(random=()), written=job.loaded.written | {"random": []})
    return replace(job, loaded=loaded, mends=(*job.mends, said))


def with_random(job: Job, entry: Any) -> Job:
    stated = job.loaded.written.get("random") or []
    entries = stated if isinstance(stated, list) else [stated]
    written = job.loaded.written | {"random": [*entries, entry]}
    changes: dict[str, Any] = {"random": (*job.spec.random, Random.model_validate(entry))}
    method = job.spec.method
    larger = job.spec.model_copy(update=changes)
    if method and method.name == "ml" and refusal(larger, method):
        # It is still maximum likelihood, though now with an integral.
        name = "laplace" if refusal(larger, Method(name="quadrature")) else "quadrature"
        changes["method"] = method.model_copy(update={"name": name})
        written["method"] = {"name": name} | ({"df": method.df} if method.df else {})
    dataset = job.dataset.with_row_effects() if entry == EACH_ROW else job.dataset
    loaded = replace(job.loaded.with_spec(**changes), written=written)
    return replace(job, loaded=loaded, dataset=dataset)


def _has_replicates(job: Job, part: str, unit: Unit) -> bool:
    """Whether the unit's effect has degrees of freedom that the other terms have not taken.

    A treatment in which none or all respond shows nothing of how its units differ.
    """
    random, strata = make_random_part(job), ErrorStrata(_prepared(job).model).of_effect
    return any(
        stratum.df >= 1
        for d, stratum in enumerate(strata)
        if random.names[d] == f"{part}:Intercept"
        and tuple(variable.label for variable in random.group_of(d).term) == unit.columns
    )


def _prepared(job: Job) -> Prepared:
    plain = job.with_spec(random=job.spec.with_law("normal")["random"], method=None)
    designs, random = make_designs(plain, spec_formulas(plain)), make_random_part(plain)
    return prepare(lambda: make_model(plain, designs, random))


def _obstacle(job: Job) -> str | None:
    for _, reason in contradictions(job.spec):
        return reason
    try:
        choose_estimator(job, make_random_part(job))
    except InputError as error:
        return error.problems[0].message
    return None


def _unreplicated(job: Job, unit: Unit) -> tuple[Job, list[Doubt]]:
    """Handle a unit without replicates. A count sheet's unit is one cage; a lone row may total many individuals."""
    finding = "so chance differences between them cannot be told from the treatments' effects."
    if unit.name == UNIT:
        finding = f"The model's terms tell every unit apart, {finding} Its tests would hold for these units only."
        return job, [independence_doubt(("response",), finding, "", "To compare just these units")]
    if unit.name == EACH_ROW:
        finding = f"The model's terms tell every row apart, {finding} The tests take every individual as independent."
        return replace(job, cautions=(*job.cautions, ("unit-variation", finding))), []
    return job, []


def _cannot_be_added(job: Job, unit: Unit, reason: str) -> Doubt:
    spec, each = job.spec, "row" if unit.name == EACH_ROW else unit.name
    because = reason.split(". ")[0].rstrip(".")
    finding = f"Each {each} needs an effect of its own, which this model cannot take: {because}."
    line = random_line(spec.random, unit.name)
    if needs_clusters(job):
        line = f"`method: {{name: gee, cluster: {unit.name}}}`"
    elif spec.frailty:
        alone = {"group": unit.name, "distribution": spec.frailty.distribution}
        line += f", or `random: {inline([alone])}`"
    elif spec.method:
        line += " and remove `method`"
    keys = ("random",) if spec.random else ("response",)
    otherwise = "If each individual was kept and treated on its own"
    return independence_doubt(keys, finding, f"To allow for it, write {line}", otherwise)

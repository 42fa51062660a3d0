"""A column that the spec does not use, and that looks like the cages or plots of the experiment."""

import re
from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import treatments
from survmix_cli.assembly.designs import spec_formulas
from survmix_cli.assembly.job import Job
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
from survmix_cli.checks.safeguards.units import Unit, groupings, missing_units, needs_clusters
from survmix_cli.data.columns import MISSING
from survmix_cli.errors import p_words, quoted
from survmix_cli.spec.schema import EACH_ROW


def unused_grouping(job: Job, treatments: dict[str, Array], known: list[Unit]) -> Iterator[Doubt]:
    """Question at most one unused column: first one that is named like a cage, and then the finest."""
    known = [unit for unit in known if unit.columns != (EACH_ROW,)]
    columns = list(_spare(job))
    columns.sort(key=lambda unit: (not is_named(unit.columns[0], CONTAINER), -count(unit.codes)))
    for column in columns:
        if evidence := _evidence(job, column, treatments, known, len(columns)):
            yield _doubt(job, column, evidence)
            return


def _spare(job: Job) -> Iterator[Unit]:
    for name, cells in job.dataset.sheet.spare.items():
        codes = cells.codes[job.dataset.rows]
        blank = np.array([text in MISSING for text in cells.texts])[codes]
        measured = any(re.fullmatch(r"-?\d+[.,]\d\d+", text) for text in cells.texts[:100])
        usable = not measured and blank.mean() < 0.2 and "`" not in name
        if usable and count(codes := crossed(codes)) > 1:
            yield Unit((name,), codes)


def _evidence(
    job: Job, column: Unit, treatments: dict[str, Array], known: list[Unit], tests: int
) -> str | None:
    """Why this column seems to be a unit that the model does not allow for."""
    name, codes = column.columns[0], column.codes
    treatment = crossed(0 * codes, *treatments.values())
    whole = [other for other, given in treatments.items() if is_within(codes, given)]
    cells = codes if whole else crossed(codes, treatment)
    outer = crossed(0 * codes, *(treatments[other] for other in whole)) if whole else treatment
    sizes = np.bincount(cells, job.dataset.weights)
    named = is_named(name, CONTAINER) or is_named(name, REPLICATE)
    if count(cells) <= count(outer):
        return None
    if not mostly_several(sizes):
        return _as_blocks(job, codes, treatment, tests) if named and not known else None
    factors = treatments.values()
    units = [u for u in known if not factors or any(is_within(u.codes, t) for t in factors)]
    if any(unit.robust_within and unit.allows_for(cells) for unit in known):
        return None
    # A block around the model's own units does no harm, and nor does a sample inside them.
    if units and not (whole and named and not any(is_within(cells, u.codes) for u in units)):
        return None
    layout = f"{count(cells)} groups of about {np.median(sizes):.0f}"
    if named or (whole and look_planned(sizes) and count(cells) >= 3 * count(outer)):
        return f"divides the treatments into {layout}" if treatments else f"makes {layout}"
    if not look_planned(sizes) or (not whole and count(codes) < 3):
        return None
    smaller = (codes if treatments and not whole else 0 * codes), treatment
    p_value = Responses.of(job).p_value(smaller, (cells, treatment))
    finding = f"makes {layout}, which clearly differ ({p_words(p_value)})"
    return finding if p_value < CLEARLY / tests else None


def _as_blocks(job: Job, codes: Array, treatment: Array, tests: int) -> str | None:
    """The evidence that a column which has each treatment once is a block, if there is any."""
    p_value = Responses.of(job).p_value((0 * codes, treatment), (codes, treatment))
    finding = f"makes {count(codes)} blocks, which clearly differ ({p_words(p_value)})"
    return finding if p_value < CLEARLY / tests else None


def unnamed_blocks(job: Job, treatments: dict[str, Array]) -> Iterator[Doubt]:
    """Question a fixed term that is laid out like blocks, whose plots clearly differ, but is not named so."""
    terms = spec_formulas(job)[job.spec.main].terms
    interacting = {variable.label for term in terms if len(term) > 1 for variable in term}
    if len(treatments) < 2 or not look_planned(np.bincount(crossed(*treatments.values()))):
        return
    blocks = [n for n, codes in treatments.items() if n not in interacting and count(codes) > 2]
    blocks = [name for name in blocks if job.dataset.factor(name)]
    pairs = [(block, other) for block in blocks for other in treatments if other != block]
    for block, other in sorted(pairs, key=lambda pair: -count(treatments[pair[0]])):
        plots = crossed(treatments[block], treatments[other])
        rest = crossed(*(codes for name, codes in treatments.items() if name != block))
        if not mostly_several(np.bincount(plots, job.dataset.weights)):
            continue
        p_value = Responses.of(job).p_value((treatments[block], rest), (plots, rest))
        if p_value < CLEARLY / len(pairs):
            plot = Unit((block, other), plots).name
            cells = f"The combinations of {quoted(block)} and {quoted(other)}"
            finding = f"{cells} differ clearly more than the terms allow ({p_words(p_value)})."
            mend = f"If each was a plot or a batch, write {random_line((), plot)}."
            mend += f" If the two interact, add the term `{plot}`"
            yield independence_doubt((job.spec.main,), finding, mend, "If neither is so")
            return


def _doubt(job: Job, column: Unit, evidence: str) -> Doubt:
    stated = [entry for entry in job.spec.random if entry not in job.added]
    line = random_line(stated, column.name)
    if needs_clusters(job):
        line = f"`method: {{name: gee, cluster: {column.name}}}`"
    finding = f"The spec does not use the column {quoted(column.columns[0])}, which {evidence}."
    mend = f"If those were kept or treated together, write {line}"
    keys = ("random",) if stated else ("data",)
    return independence_doubt(keys, finding, mend, "If they were not")


def unused_by_curves(job: Job) -> Iterator[Doubt]:
    """Question an unused column for `describe`, whose intervals and tests depend on the answer."""
    if not job.spec.assumes("independent"):
        names = job.spec.describe.by or treatments(job.dataset, spec_formulas(job))
        columns = design_columns(job, list(names))
        yield from unused_grouping(job, columns, [*groupings(job), *missing_units(job, columns)])

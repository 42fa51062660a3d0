"""A spec's formulas as design matrices, and its whole model as arrays."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import baseline_codes
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.data.design import Design
from survmix_cli.data.terms import Terms, expand
from survmix_cli.families.family import PINNED
from survmix_cli.model.model import Model

Formulas = dict[str, Terms]


def spec_formulas(job: Job) -> Formulas:
    formulas = {}
    for name in job.spec.predictors:
        with job.blaming(name):
            formulas[name] = expand(getattr(job.spec, name))
    return job.outcome.complete_formulas(formulas)


def make_designs(job: Job, formulas: Formulas) -> dict[str, Design]:
    designs = {}
    for name, terms in formulas.items():
        with job.blaming(name):
            designs[name] = Design.of(terms, job.dataset)
    return job.outcome.trim_designs(designs)


def make_model(job: Job, designs: dict[str, Design], random: RandomPart, **labels: Array) -> Model:
    dataset, (family, response) = job.dataset, job.outcome.family_and_response()
    edges = np.cumsum([len(design.columns) for design in designs.values()])
    rooms = np.split(
        np.empty((edges[-1], len(dataset.rows))), edges[:-1]
    )  # kernels take them as one
    matrices = tuple(map(Design.matrix, designs.values(), rooms, strict=True))
    offsets = [design.offset() for design in designs.values()]
    if (offset := offsets[0]) is not None:
        offsets[0] = offset / family.unit
    if job.spec.natural_mortality:  # the control has no response to a dose
        matrices[0][:, ~dataset.treated] = 0
        offsets[0] = np.where(dataset.treated, 0 if offset is None else offset, -PINNED)
    if (strata := baseline_codes(job)[0]) is not None:
        labels["stratum"] = strata
    arrays = matrices, tuple(offsets), response, dataset.weights
    return Model(family, *arrays, random.groupings, random.effects, labels)

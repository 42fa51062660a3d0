"""The family and the response of a model of values, and the scale of its means."""

from collections.abc import Callable

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.data.numbers import show
from survmix_cli.errors import quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families import CATALOGUE
from survmix_cli.families.family import load_family
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.glms.transforms import Transform, load_transform
from survmix_cli.inference.scales import Scale
from survmix_cli.spec.schema import Spec

AS_PROPORTION = "Divide a percentage by 100."
COUNTED = "If it was counted, give `successes` and `trials` to `binomial`"
Range = tuple[Callable[[Array], Array], str, str]
"""The values that are allowed, as a test and in words, and the mend for any other."""

POSITIVE = (lambda y: y > 0), "only values above 0"
OPEN_UNIT: Range = (
    lambda y: (y > 0) & (y < 1),
    "only proportions strictly between 0 and 1",
    f"{COUNTED}; otherwise `normal` with `transform: angular` takes 0 and 1. {AS_PROPORTION}",
)
CLOSED_UNIT: Range = (lambda y: (y >= 0) & (y <= 1), "proportions from 0 to 1", AS_PROPORTION)
RANGES: dict[str, Range] = {  # by support or transformation
    "count": (
        lambda y: (y >= 0) & (y % 1 == 0) & (y < 1e15),
        "whole numbers from 0",
        "For a rate, give the count and an `offset`.",
    ),
    "positive": (*POSITIVE, "For zeros, use `normal` with `transform: sqrt`."),
    "log": (*POSITIVE, "For zeros, use `transform: sqrt`, or a distribution of counts."),
    "sqrt": (lambda y: y >= 0, "only values from 0", "Remove `transform`."),
    **dict.fromkeys(("proportion", "logit"), OPEN_UNIT),
    **dict.fromkeys(("angular", "piepho"), CLOSED_UNIT),
}


def response_name(spec: Spec) -> str:
    return "Proportion " * spec.response.out_of_trials + spec.response.name


def transform_of(spec: Spec) -> Transform:
    stated = spec.transform
    return load_transform(stated.name, stated.piepho) if stated else load_transform(None)


def mixture_parts(fitted: Fitted) -> str:
    """Name the model's zero inflation and natural mortality; empty if it has neither."""
    names = (name for name in fitted.designs if name not in ("location", "scale"))
    return " and ".join(names).replace("_", " ")


def make_family(job: Job, adapt: Callable[[Glm], Glm]) -> tuple[Glm, Array]:
    """Return the family and its response. A transformed response carries its Jacobian, where that is finite."""
    spec, values, entry = job.spec, job.dataset.values, CATALOGUE[str(job.spec.distribution)]
    link, extras = spec.link or entry.links[0], spec.predictors[len(entry.predictors) :]
    family = load_family(str(spec.distribution), extras, link=link)
    assert isinstance(family, Glm)
    family = adapt(family)
    if entry.support == "trials" and values.trials is not None:
        response = family.encode(values.y, values.trials)
    else:
        _check_range(job, values.observed)
        transform = transform_of(spec)
        response = family.encode(transform.forward(values.observed), np.ones(1))
        response[2] += np.nan_to_num(transform.log_slope(values.observed), posinf=0)
    family.unit = family.unit_for(response)
    return family, response


def _check_range(job: Job, y: Array) -> None:
    spec = job.spec
    rule = RANGES.get(spec.transform.name if spec.transform else spec.support)
    if rule and len(faulty := np.flatnonzero(~rule[0](y))):
        what = f"`transform: {spec.transform.name}`" if spec.transform else spec.distribution
        others = f" ({len(faulty)} rows are like it)" * (len(faulty) > 1)
        message = f"{quoted(response_name(spec))} is {show(y[faulty[0]])}{others}, but {what} takes {rule[1]}."
        raise job.dataset.sheet.error(job.dataset.rows[faulty[0]], f"{message} {rule[2]}")


def value_scale(fitted: Fitted, family: Glm) -> Scale:
    spec, link, transform = fitted.job.spec, family.link, transform_of(fitted.job.spec)

    def inverse(eta: Array) -> Array:
        ends = np.where(eta > 0, 1 if family.bounded else np.inf, 0)
        at_end = np.isinf(eta) & bool(link.open_sides)
        return np.where(at_end, ends, transform.inverse(link.inverse(eta)))

    def forward(mean: Array) -> Array:
        return link.forward(transform.forward(mean))

    def slope(eta: Array) -> Array:
        return link.slope(eta) * np.exp(-transform.log_slope(inverse(eta)))

    name = transform.name if spec.transform else link.name
    words = f"`estimate` is on the {name} scale. `mean` and its limits are transformed back"
    if spec.transform:
        words += ", which gives a median."
    else:
        words += ", and are those of a typical group." if fitted.random.effects else "."
    if name == "identity":
        words = "Means are adjusted for the model's other terms."
    if extra := mixture_parts(fitted):
        words += f" They leave out the {extra}; `predict` includes it."
    ratio = transform.ratio if spec.transform else link.ratio
    bounded = family.bounded or name in ("angular", "logit", "piepho")
    kind, axis = "transform" if spec.transform else link.name, response_name(spec)
    return Scale("location", 0, inverse, slope, axis, words, True, kind, forward, ratio, bounded)

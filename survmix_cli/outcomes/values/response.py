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
RANGES: dict[
    str, tuple[Callable[[Array], Array], str, str]
] = {  # what each allows, in numbers and in words, and the mend for a value outside
    "count": (
        lambda y: (y >= 0) & (y % 1 == 0) & (y < 1e15),
        "whole numbers from 0",
        "For a rate, give the count and an `offset`.",
    ),
    "positive": (
        lambda y: y > 0,
        "only values above 0",
        "For zeros, use `normal` with `transform: sqrt`.",
    ),
    "log": (
        lambda y: y > 0,
        "only values above 0",
        "For zeros, use `transform: sqrt`, or a distribution of counts.",
    ),
    "sqrt": (lambda y: y >= 0, "only values from 0", "Remove `transform`."),
    **dict.fromkeys(
        ("proportion", "logit"),
        (
            lambda y: (y > 0) & (y < 1),
            "only proportions strictly between 0 and 1",
            f"{COUNTED}; otherwise `normal` with `transform: angular` takes 0 and 1. {AS_PROPORTION}",
        ),
    ),
    **dict.fromkeys(
        ("angular", "piepho"),
        (lambda y: (y >= 0) & (y <= 1), "proportions from 0 to 1", AS_PROPORTION),
    ),
}


def response_name(spec: Spec) -> str:
    return "Proportion " * spec.response.out_of_trials + spec.response.name


def transform_of(spec: Spec) -> Transform:
    return (
        load_transform(spec.transform.name, spec.transform.piepho)
        if spec.transform
        else load_transform(None)
    )


def make_family(job: Job, adapt: Callable[[Glm], Glm]) -> tuple[Glm, Array]:
    """With its response. A transformed one carries its Jacobian, where that is finite."""
    spec, values, entry = job.spec, job.dataset.values, CATALOGUE[str(job.spec.distribution)]
    link = spec.link or entry.links[0]
    family = load_family(
        str(spec.distribution), spec.predictors[len(entry.predictors) :], link=link
    )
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
        return np.where(
            np.isinf(eta) & bool(link.open_sides), ends, transform.inverse(link.inverse(eta))
        )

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
    if extra := [
        predictor.replace("_", " ")
        for predictor in fitted.designs
        if predictor not in ("location", "scale")
    ]:
        words += f" They leave out the {' and '.join(extra)}; `predict` includes it."
    ratio = transform.ratio if spec.transform else link.ratio
    bounded = family.bounded or name in ("angular", "logit", "piepho")
    kind = "transform" if spec.transform else link.name
    return Scale(
        "location",
        0,
        inverse,
        slope,
        response_name(spec),
        words,
        True,
        kind,
        lambda mu: link.forward(transform.forward(mu)),
        ratio,
        bounded,
    )

"""What is wrong with a spec, and its mend, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from survmix_cli.errors import quoted, suggestion
from survmix_cli.families import CATALOGUE
from survmix_cli.spec.response import Response
from survmix_cli.spec.schema import Data, Spec
from survmix_cli.spec.source import Keys

EXAMPLES = {
    "data": "data: assay.csv",
    "response": "response: {time: day, event: dead}",
    "distribution": "distribution: weibull",
    "path": "path: assay.csv",
    "group": "group: cage",
    "name": "name: quadrature",
}
R_KEYS = {
    "formula": "Split it into `response: {time: day, event: dead}`, `location: a + b` and `random: [cage]`.",
    "dist": "Did you mean 'distribution'?",
    "family": "Did you mean 'distribution'?",
    "fixed": "Did you mean 'location'?",
    "cluster": "Write `random: [cage]`.",
    **{key: f"Put it inside `data`: `data: {{path: …, {key}: …}}`." for key in Data.model_fields},
    **{
        key: f"Put it inside `response`: `response: {{…, {key}: …}}`."
        for key in Response.model_fields
    },
}
LINEAR_ONLY = "it rests on a linear model with normal errors, which censored times do not give."
UNSUITED = {
    **dict.fromkeys(("kenward-roger", "satterthwaite"), f"{LINEAR_ONLY} Use `containment`."),
    **dict.fromkeys(("reml", "rspl", "mspl"), f"{LINEAR_ONLY} Use `quadrature` or `laplace`."),
    **dict.fromkeys(
        ("gamma", "inverse-gaussian", "positive-stable", "pvf"),
        "such a frailty multiplies the hazard, and these models' effects add to log time. Use `normal`.",
    ),
}
EXPECTED = {
    "string_type": "a single name or value",
    "tuple_type": "a list, such as [a, b]",
    "dict_type": "a mapping, such as {key: value}",
    "model_type": "a mapping, such as {key: value}",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number, with a point for decimals",
}


def explain(error: ErrorDetails) -> str:
    names = [key for key in error["loc"] if isinstance(key, str) and key not in ("[key]", "any")]
    kind, key, context = error["type"], names[-1] if names else "", error.get("ctx", {})
    if kind == "extra_forbidden" and key.isdecimal():
        return f"a comma has split a number. Write decimals with a point, as in 0.{key}."
    if kind == "extra_forbidden":
        misplaced = None if names[1:] else R_KEYS.get(key)
        habit = "Put a space after the colon." if ":" in key else misplaced
        mend = habit or suggestion(key, _section(names[:-1]).model_fields, "keys here")
        return f"{quoted(key)} is not a key{f' of `{names[-2]}`' if names[1:] else ''}. {mend}"
    if kind == "missing":
        return f"`{key}` is missing. Add it, as in `{EXAMPLES[key]}`."
    where = f"in `{'.'.join(names)}`,"
    if kind == "value_error":
        return f"{where} {context['error']}"
    got = "nothing" if error["input"] is None else quoted(error["input"])
    if kind == "literal_error" and (reason := UNSUITED.get(str(error["input"]))):
        return f"{where} {got} does not apply: {reason}"
    if kind == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return (
            f"{where} {got} is not a choice. {suggestion(str(error['input']), choices, 'choices')}"
        )
    wanted = EXPECTED.get(kind) or EXPECTED.get(kind.split("_")[0])
    mend = f"Write {wanted}" if wanted else error["msg"].replace("Input", "It")
    return f"{where} {got} will not do. {mend}."


def _section(names: list[str]) -> type[BaseModel]:
    def models(annotation: Any) -> Iterator[type[BaseModel]]:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            yield annotation
        for inner in get_args(annotation):
            yield from models(inner)

    section: type[BaseModel] = Spec
    for name in names:
        section = next(models(section.model_fields[name].annotation))
    return section


def contradictions(spec: Spec) -> Iterator[tuple[Keys, str]]:
    named: list[Keys] = [(name,) for name in spec.formulas()]
    named += [
        ("random", i, name) for i, entry in enumerate(spec.random) for name in entry.formulas()
    ]
    for key, terms in (("keep", spec.select.keep), ("add", spec.select.add)):
        named += [("select", key, name) for name in terms if name != "any"]
    for keys in named:
        if spec.distribution and keys[-1] not in spec.predictors:
            others = [name for name, entry in CATALOGUE.items() if keys[-1] in entry.predictors]
            yield (
                keys,
                (
                    f"{spec.distribution} has no `{keys[-1]}`, only {' and '.join(spec.predictors)}. "
                    f"Remove it, or use one of: {', '.join(others)}."
                ),
            )
    for i, entry in enumerate(spec.random):
        for name in (name for name, formula in entry.formulas().items() if formula.offsets):
            yield ("random", i, name), f"an offset cannot vary by group. Move it to `{name}`."
    if spec.data and spec.response and spec.response.counts:
        if spec.data.weights:
            yield ("data", "weights"), "the counts are already the weights. Remove `weights`."
        for name in set(spec.data.subset) & {spec.response.clock_column, spec.response.count}:
            mend = "Remove it; to end follow-up early, use `censor_at`."
            yield (
                ("data", "subset", str(name)),
                f"a subset of inspections would lose events. {mend}",
            )
    if len(spec.control) > 1:
        yield (
            ("control",),
            "name one column. A dose or level that only the control has goes with it.",
        )
    if spec.method and spec.method.name == "ml" and spec.random:
        yield (
            ("method",),
            (
                "with random effects this likelihood has no closed form, so `ml` does not apply. "
                "Use `quadrature` or `laplace`, or remove `method`."
            ),
        )

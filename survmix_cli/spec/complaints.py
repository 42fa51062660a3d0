"""Pydantic's validation errors, reworded in the user's terms and with advice."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from survmix_cli.errors import quoted, suggestion
from survmix_cli.spec.formula import R_HABITS
from survmix_cli.spec.response import Response
from survmix_cli.spec.schema import Data, Spec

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
    **dict.fromkeys(
        ("cure", "cureform"), "Write `incidence`, a formula for the logit of being susceptible."
    ),
    **dict.fromkeys(("ziformula", "zi"), "Did you mean 'zero_inflation'?"),
    "dispformula": "Did you mean 'scale'?",
    "offset": "Put it in the formula: `location: treatment + offset(log(area))`.",
    "fixed": "Did you mean 'location'?",
    "cluster": R_HABITS["cluster"],
    "frailty": "Write `random: [{group: cage, distribution: gamma}]`.",
    **{key: f"Put it inside `data`: `data: {{path: …, {key}: …}}`." for key in Data.model_fields},
    **{
        key: f"Put it inside `response`: `response: {{…, {key}: …}}`."
        for key in Response.model_fields
    },
}
UNSUITED = {
    "exact": "the exact rules cost far more and change little. Use `efron`.",
    **dict.fromkeys(
        ("lognormal", "gaussian"), "that is a normal effect on the log scale. Write `normal`."
    ),
    "pql": "that is pseudo-likelihood. Write `rspl`, or `mspl` to match glmmPQL.",
    "arcsine": "write `angular`, which is the arcsine of the square root.",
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


def missing_key(key: str) -> str:
    return f"`{key}` is missing. Add it, as in `{EXAMPLES[key]}`."


def explain(error: ErrorDetails) -> str:
    names = [key for key in error["loc"] if isinstance(key, str) and key not in ("[key]", "any")]
    kind, key, context = error["type"], names[-1] if names else "", error.get("ctx", {})
    if kind == "extra_forbidden" and key.isdecimal():
        return f"a comma has split a number. Write decimals with a point, as in 0.{key}."
    if kind == "extra_forbidden":
        misplaced = None if names[1:] else R_KEYS.get(key)
        habit = "Put a space after the colon." if ":" in key else misplaced
        known = [field.alias or name for name, field in _section(names[:-1]).model_fields.items()]
        mend = habit or suggestion(key, known, "keys here")
        return f"{quoted(key)} is not a key{f' of `{names[-2]}`' if names[1:] else ''}. {mend}"
    if kind == "missing" and key in EXAMPLES:
        return missing_key(key)
    if kind == "missing":
        return f"`{key}` lacks a value."
    where = f"in `{'.'.join(names)}`,"
    if kind == "value_error":
        return f"{where} {context['error']}"
    got = "nothing" if error["input"] is None else quoted(error["input"])
    if kind == "literal_error" and (reason := UNSUITED.get(str(error["input"]))):
        return f"{where} {got} does not apply: {reason}"
    if kind == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        mend = suggestion(str(error["input"]), choices, "choices")
        if key == "effects" and str(error["input"]) == "skew-normal":
            mend = (
                f"Give it as the `distribution` in `random`, or use one of: {', '.join(choices)}."
            )
        return f"{where} {got} is not a choice. {mend}"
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
        if name in section.model_fields:  # the others are the user's own, in a mapping
            section = next(models(section.model_fields[name].annotation))
    return section

"""Loading a spec file, with the command line's overrides, as a checked Spec; and its errors in the user's terms."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from survmix_cli.errors import InputError, Problem, quoted, suggestion
from survmix_cli.families import CATALOGUE
from survmix_cli.spec.contradictions import contradictions
from survmix_cli.spec.formula import R_HABITS
from survmix_cli.spec.response import Response
from survmix_cli.spec.schema import Data, Spec
from survmix_cli.spec.source import MOST_BYTES, Keys, Source, as_written, decode, parse, read_bytes
from survmix_cli.spec.study import scenarios

MAIN_KEY = {"data": "path", "response": "time", "method": "name"}
UNDECIDED = "?"
# Sections that list a column's labels, of which "?" may be one.
LABELLED = {"data": ("factors", "subset", "pool"), "response": ("event", "censored")}
EXAMPLES = {
    "data": "data: assay.csv",
    "response": "response: {time: day, event: dead}",
    "distribution": "distribution: weibull",
    "path": "path: assay.csv",
    "group": "group: cage",
    "name": "name: quadrature",
}
CURE_HINT = "Write `incidence`, a formula for the logit of being susceptible."
R_KEYS = {
    "formula": "Split it into `response: {time: day, event: dead}`, `location: a + b` and `random: [cage]`.",
    "dist": "Did you mean 'distribution'?",
    "family": "Did you mean 'distribution'?",
    "cure": CURE_HINT,
    "cureform": CURE_HINT,
    **dict.fromkeys(("ziformula", "zi"), "Did you mean 'zero_inflation'?"),
    "dispformula": "Did you mean 'scale'?",
    "offset": "Put it in the formula: `location: treatment + offset(log(area))`.",
    "fixed": "Did you mean 'location'?",
    "cluster": R_HABITS["cluster"],
    "frailty": "Write `random: [{group: cage, distribution: gamma}]`.",
    **{key: f"Put it inside `data`: `data: {{path: …, {key}: …}}`." for key in Data.model_fields},
    **{k: f"Put it inside `response`: `response: {{…, {k}: …}}`." for k in Response.model_fields},
}
UNSUITED = {
    "exact": "the exact rules cost far more and change little. Use `efron`.",
    "lognormal": "that is a normal effect on the log scale. Write `normal`.",
    "pql": "that is pseudo-likelihood. Write `rspl`, or `mspl` to match glmmPQL.",
    "arcsine": "write `angular`, which is the arcsine of the square root.",
}
UNSUITED["gaussian"] = UNSUITED["lognormal"]
EXPECTED = {
    "string_type": "a single name or value",
    "tuple_type": "a list, such as [a, b]",
    "dict_type": "a mapping, such as {key: value}",
    "model_type": "a mapping, such as {key: value}",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number, with a point for decimals",
}


@dataclass(frozen=True)
class Loaded:
    spec: Spec
    source: Source
    written: dict[str, Any]  # the spec as plain values, overrides included
    data_path: Path | None  # None is standard input
    folder: Path = Path()  # the folder that holds the spec
    content: tuple[str, bytes] | None = None  # the data, with a name, if they come from no file

    def with_spec(self, **changes: Any) -> Loaded:
        return replace(self, spec=self.spec.model_copy(update=changes))

    def with_data(self, **changes: Any) -> Loaded:
        return self.with_spec(data=self.spec.data.model_copy(update=changes))

    def beside(self, name: str, keys: Keys) -> Path:
        if (path := _data_path(name, self.folder)) is None:
            message = "only the main data can come from standard input. Name a file."
            raise self.source.error(keys, message)
        return path


class FaultySpec(InputError):
    """A spec with errors. `sound_part` has the keys that passed, for further checks; the others may be None."""

    def __init__(self, problems: list[Problem], sound_part: Loaded | None) -> None:
        super().__init__(*sorted(problems, key=Problem.order))
        self.sound_part = sound_part


def load_spec(
    origin: Path | Mapping[str, Any],
    settings: Sequence[str] = (),
    data: str | None = None,
    seed: int | None = None,
    needs_model: bool = True,
    simulated: bool = False,
) -> Loaded:
    """Load and check a spec. A study is checked as its first scenario, and needs no data if `simulated`."""
    if isinstance(origin, Path):
        source, folder = Source(str(origin)), origin.parent
        written = _read(origin, source)
    else:
        source, folder, written = Source("spec"), Path(), as_written(origin)
    for setting in settings:
        key, equals, value = setting.partition("=")
        place = f"--set {setting}"
        if not equals or not key:
            message = "write KEY=VALUE, as in envelope.simulations=999."
            raise InputError(Problem(place, None, message))
        _override(written, source, key.strip(), parse(value, Source(place)), place)
    if data is not None:
        _override(written, source, "data.path", data, "--data")
    if seed is not None:
        _override(written, source, "seed", str(seed), "--seed")
    if written.get("study") and "data" not in written and not simulated:
        raise source.error((), "this spec has no `data`. It is for `survmix study`.")
    first = next(scenarios(written, source))[1]
    loaded = check_spec(first, source, Path() if data is not None else folder, needs_model)
    return replace(loaded, folder=folder, written=written)


def simulated_response(distribution: object) -> Any:
    family = CATALOGUE.get(distribution) if isinstance(distribution, str) else None
    times, trials = {"time": "time", "event": "event"}, {"successes": "y", "trials": "trials"}
    return {"lifetime": times, "trials": trials}.get(family.support, "y") if family else "y"


def _read(path: Path, source: Source) -> dict[str, Any]:
    raw = read_bytes(path, MOST_BYTES, lambda message: source.error((), message))
    # Text pasted from a page or a word processor has no-break spaces.
    written = parse(decode(raw)[0].replace("\u00a0", " "), source)
    if not isinstance(written, dict):
        keys = "`, `".join(EXAMPLES[key] for key in ("data", "response", "distribution"))
        message = f"this is not a spec. A spec is a YAML file with lines like `{keys}`."
        raise source.error((), message)
    return written


def check_spec(
    written: dict[str, Any], source: Source, folder: Path, needs_model: bool = True
) -> Loaded:
    """Validate a spec's plain values. The data's path is relative to `folder`."""
    # An empty known key, as when its value is commented out, takes its default.
    given = {k: v for k, v in written.items() if v is not None or k not in Spec.model_fields}
    if given.get("study") and "data" not in given and "response" not in given:
        given |= {"data": "-", "response": simulated_response(given.get("distribution"))}
    if blanks := [source.problem(keys, _fill_in(keys)) for keys in _undecided(given, ())]:
        raise FaultySpec(blanks, None)
    try:
        spec, problems = Spec.model_validate(given), []
    except ValidationError as error:
        spec = _sound_part(given)
        problems = [
            source.problem(tuple(fault["loc"]), _explain(fault)) for fault in error.errors()
        ]
    if needs_model and "distribution" not in given:
        problems.append(source.problem((), _missing_key("distribution")))
    problems += [source.problem(*fault) for fault in contradictions(spec)]
    if not spec.data:
        raise FaultySpec(problems, None)
    loaded = Loaded(spec, source, written, _data_path(spec.data.path, folder))
    if problems:
        raise FaultySpec(problems, loaded)
    return loaded


def _undecided(node: Any, keys: Keys) -> Iterator[Keys]:
    """Where the spec still has the "?" that `init` writes for a choice that it cannot make."""
    if len(keys) > 2 and keys[1] in LABELLED.get(str(keys[0]), ()):
        return
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _undecided(value, (*keys, key))
    elif node == UNDECIDED and not (keys[0] == "control" and len(keys) > 1):
        yield keys


def _fill_in(keys: Keys) -> str:
    name = ".".join(key for key in keys if isinstance(key, str))
    return f'`{name}` is still "{UNDECIDED}", since the data do not settle it. Put your answer in its place.'


def _sound_part(given: dict[str, Any]) -> Spec:
    required: dict[str, Any] = dict.fromkeys(("data", "response"))
    spec = Spec.model_construct(**required)
    for key, value in given.items():
        with suppress(ValidationError):
            Spec.__pydantic_validator__.validate_assignment(spec, key, value)
    return spec


def _data_path(name: str, folder: Path) -> Path | None:
    # Backslashes are read as slashes, so that a spec written on Windows runs anywhere.
    if name == "-":
        return None
    path = folder / os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111  (never raises)
    tidied = Path(os.path.normpath(path))
    return tidied if os.path.realpath(tidied) == os.path.realpath(path) else path


def _override(written: dict[str, Any], source: Source, dotted: str, value: Any, place: str) -> None:
    *sections, last = keys = dotted.split(".", 2)  # a third part is a column, which may have dots
    for depth, key in enumerate(sections):
        inner = written.get(key) or {}
        if isinstance(inner, str) and key in MAIN_KEY:
            inner = {MAIN_KEY[key]: inner}
        if not isinstance(inner, dict):
            message = f"{quoted(key)} has no keys inside it. Set it whole: --set '{key}=…'."
            raise InputError(Problem(place, None, message))
        if key not in written:
            source.overrides[tuple(keys[: depth + 1])] = place
        written[key] = inner
        written = inner
    written[last] = value
    source.lines = {at: line for at, line in source.lines.items() if at[: len(keys)] != tuple(keys)}
    source.overrides[tuple(keys)] = place


def _missing_key(key: str) -> str:
    return f"`{key}` is missing. Add it, as in `{EXAMPLES[key]}`."


def _explain(error: ErrorDetails) -> str:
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
    if kind == "missing":
        return _missing_key(key) if key in EXAMPLES else f"`{key}` lacks a value."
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
            listed = ", ".join(choices)
            mend = f"Give it as the `distribution` in `random`, or use one of: {listed}."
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

"""Every mention of a column in a spec."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from survmix_cli.spec.method import Method
from survmix_cli.spec.response import Response
from survmix_cli.spec.schema import EACH_ROW, UNIT, Spec
from survmix_cli.spec.source import Keys

Role = Literal["response", "key", "covariate", "group", "declared", "weight", "present"]
NEEDED_ROLES = ("covariate", "group", "weight", "present")  # a row without one is dropped
TEXT_ROLES = ("key", "group", "declared")  # matched by how they are written, not by value


class Use(NamedTuple):
    column: str
    keys: Keys
    role: Role


def column_uses(spec: Spec, command: str = "fit") -> list[Use]:
    """List the columns that the data file must have. Sections of a faulty spec may be None."""
    response = list(_response_uses(spec.response)) if spec.response else []
    others = [*_model_uses(spec, command), *(_data_uses(spec) if spec.data else ())]
    made_here = UNIT if not spec.response or spec.response.counts else None
    return response + [use for use in others if use.column not in (made_here, EACH_ROW)]


def _response_uses(response: Response) -> Iterator[Use]:
    # 20240531 may be a date, and 10.45 a time of day.
    role: Role = "key" if response.start or response.time_format else "response"
    times = "time", "end", "lower", "upper", "entry"
    for key in (*times, "count", "survivors", "successes", "failures"):
        if column := getattr(response, key):
            yield Use(column, ("response", key), role)
    for key in ("at_start", "start", "trials"):
        if column := response.column(key):
            yield Use(column, ("response", key), role)
    yield from (Use(c, ("response", "inspections", c), "response") for c in response.inspections)
    yield from (Use(column, ("response", "lost"), "response") for column in response.lost)
    yield from (Use(column, ("response", "unit"), "key") for column in response.unit)
    for key in ("event", "censored"):
        if flag := getattr(response, key):
            yield Use(flag.column, ("response", key), "key")


def _model_uses(spec: Spec, command: str) -> Iterator[Use]:
    formulas: dict[Keys, list[str]] = {(name,): f.columns for name, f in spec.formulas().items()}
    for i, entry in enumerate(spec.random):
        yield from (Use(column, ("random", i), "group") for column in entry.group.columns)
        formulas |= {("random", i, name): f.columns for name, f in entry.formulas().items()}
    yield from (Use(column, ("strata",), "group") for column in spec.strata)
    methods: list[tuple[Keys, Method | None]] = [(("method",), spec.method)]
    if command in ("compare", "report") and spec.compare:
        methods += [(("compare", "methods", i), m) for i, m in enumerate(spec.compare.methods)]
    for keys, method in methods:
        if method and method.cluster:
            yield from (Use(c, (*keys, "cluster"), "group") for c in method.cluster.columns)
        if method and method.order:
            yield Use(method.order, (*keys, "order"), "covariate")
    if spec.natural_mortality:
        yield from (Use(column, ("control",), "key") for column in spec.control)
    if command in ("describe", "report"):
        yield from (Use(column, ("describe", "by"), "group") for column in spec.describe.by or ())
    if command == "select":
        formulas |= {("select", "add", name): f.columns for name, f in spec.select.add.items()}
    for keys, columns in formulas.items():
        yield from (Use(column, keys, "covariate") for column in columns)


def _data_uses(spec: Spec) -> Iterator[Use]:
    data = spec.data
    yield from (Use(name, ("data", "factors", name), "declared") for name in data.factors)
    yield from (Use(name, ("data", "numbers"), "response") for name in data.numbers)
    yield from (Use(name, ("data", "pool", name), "declared") for name in data.pool)
    yield from (Use(name, ("data", "subset", name), "key") for name in data.subset)
    yield from (Use(name, ("data", "complete"), "present") for name in data.complete)
    if data.weights:
        yield Use(data.weights, ("data", "weights"), "weight")

"""Keys of a spec that are each sound, but do not go together."""

from collections.abc import Iterator

from survmix_cli.errors import quoted
from survmix_cli.families import CATALOGUE, FRAILTIES
from survmix_cli.spec.schema import EXTRAS, Spec
from survmix_cli.spec.source import Keys
from survmix_cli.spec.suitability import lifetime_faults, value_faults

Faults = Iterator[tuple[Keys, str]]
TWINS = {"location": "hazard", "hazard": "location"}


def contradictions(spec: Spec) -> Faults:
    yield from _predictors(spec)
    yield from _outcome_as_cause(spec)
    yield from _counts(spec)
    yield from _method(spec)
    if spec.distribution:
        yield from _cox(spec) if spec.is_cox else _parametric(spec)
        yield from lifetime_faults(spec) if spec.is_lifetime else value_faults(spec)
    if len(spec.control) > 1:
        yield (
            ("control",),
            "name one column. A dose or level that only the control has goes with it.",
        )


def _predictors(spec: Spec) -> Faults:
    named: list[Keys] = [(name,) for name in spec.formulas()]
    for i, entry in enumerate(spec.random):
        named += [("random", i, name) for name in entry.formulas()]
        for name in (name for name, formula in entry.formulas().items() if formula.offsets):
            yield ("random", i, name), f"an offset cannot vary by group. Move it to `{name}`."
    for key, terms in (("keep", spec.select.keep), ("add", spec.select.add)):
        named += [("select", key, name) for name in terms if name != "any"]
    for keys in named:
        if spec.distribution and (name := str(keys[-1])) not in spec.predictors:
            others = [own for own, entry in CATALOGUE.items() if name in entry.predictors]
            mend = f"Remove it, or use one of: {', '.join(others)}."
            if name in TWINS and (spec.is_cox or name == "hazard"):
                mend = f"Write `{TWINS[name]}` in its place."
            if name in EXTRAS:
                yield (
                    keys,
                    f"the model has no `{name}` yet. Add the line `{name}: 1`, or a formula there.",
                )
                continue
            has = " and ".join(spec.predictors)
            yield keys, f"{spec.distribution} has no `{name}`, only {has}. {mend}"


def _outcome_as_cause(spec: Spec) -> Faults:
    if not (response := spec.response):
        return
    flags = [flag.column for flag in (response.event, response.censored) if flag]
    outcomes = {
        response.successes,
        response.failures,
        response.clock_column,
        response.lower,
        response.upper,
        response.count,
        *flags,
    }
    for name, formula in spec.formulas().items():
        for column in outcomes.intersection(formula.columns):
            reason = (
                f"{quoted(column)} is part of the response, so it would explain itself. Remove it."
            )
            mend = "`diagnose` tests" if spec.is_cox else "A term in `scale` allows"
            yield (name,), reason + f" {mend} for effects that change with time." * spec.is_lifetime


def _counts(spec: Spec) -> Faults:
    if not (spec.data and spec.response and spec.response.counts):
        return
    if spec.data.weights:
        yield ("data", "weights"), "the counts are already the weights. Remove `weights`."
    for name in set(spec.data.subset) & {spec.response.clock_column, spec.response.count}:
        mend = "Remove it; to end follow-up early, use `censor_at`."
        yield ("data", "subset", str(name)), f"a subset of inspections would lose events. {mend}"


def _method(spec: Spec) -> Faults:
    name, keys = spec.method.name if spec.method else None, ("method",)
    if name == "gee" and spec.random:
        yield (
            keys,
            "`gee` describes the population's average, and has no random effects. Remove one or the other.",
        )
    elif spec.frailty and name not in (None, "ml"):
        yield (
            keys,
            f"this frailty integrates out exactly, so there is no need of `{name}`. Remove `method`.",
        )
    elif spec.is_cox and spec.random and name == "quadrature":
        yield (
            keys,
            "risk sets tie all groups together, so they cannot be integrated one by one. Use `laplace`.",
        )
    elif name == "ml" and spec.random and not (spec.frailty or spec.is_linear):
        mend = "`laplace`" if spec.is_cox else "`quadrature` or `laplace`"
        reason = (
            "with normal random effects this likelihood has no closed form, so `ml` does not apply."
        )
        yield keys, f"{reason} Use {mend}, or remove `method`."


def _cox(spec: Spec) -> Faults:
    if spec.incidence and spec.random:
        reason = (
            "with a free baseline, a frailty and a cured share cannot be integrated out together."
        )
        mend = "Write `method: {name: gee, cluster: cage}` in place of `random`, or use `weibull`."
        yield ("random",), f"{reason} {mend}"
    if spec.incidence and spec.response and spec.response.entry:
        reason = "a free baseline is unknown before the first entry, and so is the share that was susceptible."
        yield ("response", "entry"), f"{reason} Use a parametric distribution."
    for i, entry in enumerate(spec.random):
        slopes = any(formula.skeleton != "1" for formula in entry.formulas().values())
        several = len(spec.random) > 1 or "/" in entry.group.skeleton
        if entry.distribution != "normal" and (slopes or several):
            reason = "this frailty has a likelihood only as one multiplier for each group of one grouping."
            yield ("random", i), f"{reason} For slopes, or nested or crossed groups, use `normal`."
    for name in spec.compare.distributions:
        if name not in ("cox", "normal", *FRAILTIES):
            reason = f"a partial likelihood leaves out the baseline, so it cannot be compared with that of {name}."
            yield (
                ("compare", "distributions"),
                f"{reason} List frailties: `[cox, gamma, positive-stable]`.",
            )


def _parametric(spec: Spec) -> Faults:
    for i in (i for i, entry in enumerate(spec.random) if entry.distribution != "normal"):
        reason = "such a frailty multiplies the hazard, and this model has none to multiply."
        yield (
            ("random", i, "distribution"),
            f"{reason} Use `normal`, or `distribution: cox` for the model.",
        )
    if spec.ties:
        yield (
            ("ties",),
            "only `cox` has a rule for ties. Remove it; for inspections, see `checked_every`.",
        )
    if spec.strata:
        yield (
            ("strata",),
            "only `cox` has baselines to stratify. Put the column in `location` and `scale`.",
        )
    if spec.cluster and spec.is_lifetime:
        mend = f"Write `random: [{spec.cluster.text}]` in place of `method`, or use `cox`."
        yield ("method",), f"censored times have no mean for `gee` to model. {mend}"
    for name in spec.compare.distributions:
        if name == "cox" or name not in CATALOGUE:
            reason = f"{name} belongs to Cox models, whose partial likelihood cannot be compared with a full one."
            yield ("compare", "distributions"), f"{reason} Remove it, or use `distribution: cox`."

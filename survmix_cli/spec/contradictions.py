"""Keys of a spec that are each sound, but do not go together."""

from survmix_cli.errors import quoted
from survmix_cli.families import CATALOGUE, FLEXIBLE_LAWS, FRAILTIES
from survmix_cli.spec.method_limits import LINEAR_ONLY, SMALL_SAMPLE, refusal
from survmix_cli.spec.schema import EXTRAS, Random, Spec
from survmix_cli.spec.source import Keys
from survmix_cli.spec.suitability import Faults, lifetime_faults, value_faults

CONJUGATES = {"gamma": ("poisson", "log"), "beta": ("binomial", "logit")}
COUNTERPARTS = {"location": "hazard", "hazard": "location"}


def contradictions(spec: Spec) -> Faults:
    yield from _predictors(spec)
    yield from _outcome_as_cause(spec)
    yield from _counts(spec)
    yield from _flexible(spec)
    yield from _method(spec)
    if spec.distribution:
        yield from _cox(spec) if spec.is_cox else _parametric(spec)
        yield from lifetime_faults(spec) if spec.is_lifetime else value_faults(spec)
    yield from _other_methods(spec)
    if len(spec.control) > 1:
        yield (
            ("control",),
            "name one column. A dose or level that only the control has goes with it.",
        )


def _flexible(spec: Spec) -> Faults:
    places: list[Keys] = [
        ("random", i, "distribution")
        for i, e in enumerate(spec.random)
        if e.distribution in FLEXIBLE_LAWS
    ]
    places += [("compare", "effects")] * bool(spec.compare.effects)
    if places and spec.distribution and (reason := why_only_normal(spec)):
        yield places[0], reason


def why_only_normal(spec: Spec) -> str | None:
    """What keeps this model's effects from having a flexible law."""
    effects = [formula for entry in spec.random for formula in entry.varying(spec.main).values()]
    if not spec.random:
        return "there is no random effect to give a law. Add `random`."
    if spec.is_cox:
        return "a frailty needs a law that integrates out of the risk sets. Use `gamma`, or compare frailties."
    if spec.quasi or spec.conjugate:
        return "the shape of a law is estimated by a likelihood, and this model has none. Use `normal`."
    if len({entry.group.text for entry in spec.random}) > 1 or "/" in spec.random[0].group.skeleton:
        reason = (
            "several groupings need the Laplace approximation, which takes every law for a normal."
        )
        return f"{reason} Keep one in `random`, and make the others fixed terms."
    if any(formula.skeleton != "1" for formula in effects):
        return "with a random slope, the intercept's law would depend on where the covariate is zero. Use `normal`."
    if len(effects) > 2:
        return "with over two effects in a group, the integral has too many dimensions. Use fewer."
    if any(entry.correlated and len(entry.varying(spec.main)) > 1 for entry in spec.random):
        return "only normal effects have a joint law that a correlation settles. Add `correlated: false`."
    return None


def _other_methods(spec: Spec) -> Faults:
    for i, method in enumerate(spec.compare.methods):
        faults = contradictions(spec.model_copy(update=spec.fitted_by(method)))
        yield from (
            (("compare", "methods", i), fault) for keys, fault in faults if keys[0] == "method"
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
            others = [family for family, entry in CATALOGUE.items() if name in entry.predictors]
            mend = f"Remove it, or use one of: {', '.join(others)}."
            if name in COUNTERPARTS and (spec.is_cox or name == "hazard"):
                mend = f"Write `{COUNTERPARTS[name]}` in its place."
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
    if not (method := spec.method):
        return
    if reason := refusal(spec, method):
        yield ("method",), reason
    if spec.distribution and method.df in SMALL_SAMPLE:
        exact = (
            (method.name, method.df) == ("ml", "satterthwaite") and spec.is_linear and spec.random
        )
        if spec.is_lifetime:
            yield ("method", "df"), f"`{method.df}` {LINEAR_ONLY} Use `containment`."
        elif method.name not in ("reml", "rspl", "mspl") and not exact:
            reason = f"`{method.df}` rests on a linear model's restricted likelihood."
            yield ("method", "df"), f"{reason} Use it with `reml` or `rspl`."
    for name in method.priors.model_fields_set:
        if name not in ("coefficients", *spec.predictors, *["sd"] * bool(spec.random)):
            message = f"the model has no `{name}` to take this prior. Remove it."
            yield ("method", "priors", name), message


def _cox(spec: Spec) -> Faults:
    yield from _grouped(spec) if spec.ties == "grouped" else ()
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
        if entry.distribution == "beta":
            yield (
                ("random", i, "distribution"),
                "a beta effect is for a binomial response. Use `gamma`.",
            )
        elif entry.distribution in FRAILTIES and not _shared(spec):
            reason = "this frailty has a likelihood only as one multiplier for each group of one grouping."
            yield ("random", i), f"{reason} For slopes, or nested or crossed groups, use `normal`."
    for name in spec.compare.distributions:
        if name not in ("cox", "normal", *FRAILTIES):
            reason = f"a partial likelihood leaves out the baseline, so it cannot be compared with that of {name}."
            yield (
                ("compare", "distributions"),
                f"{reason} List frailties: `[cox, gamma, positive-stable]`.",
            )


def _grouped(spec: Spec) -> Faults:
    if spec.frailty or set(spec.compare.distributions) & set(FRAILTIES):
        reason = "such a frailty integrates out of exact times only, and not out of intervals."
        yield ("ties",), f"{reason} Use `normal` effects, or `ties: efron`."
    if spec.incidence:
        reason = (
            "with a free hazard in the last interval, the cured cannot be told from its survivors."
        )
        yield ("ties",), f"{reason} Use a parametric distribution, or `ties: efron`."
    if spec.method and spec.method.correlation != "independence":
        reason = "this working correlation is one of exact times."
        yield ("ties",), f"{reason} Use `correlation: independence`, or `ties: efron`."


def _shared(spec: Spec) -> bool:
    """Whether there is just one effect for each group of one grouping."""
    varying = {
        name: formula.skeleton for name, formula in spec.random[0].varying(spec.main).items()
    }
    return (
        len(spec.random) == 1
        and "/" not in spec.random[0].group.skeleton
        and varying == {spec.main: "1"}
    )


def _conjugate(spec: Spec, entry: Random) -> Faults:
    keys = "random", spec.random.index(entry), "distribution"
    if CONJUGATES.get(entry.distribution) != (
        spec.distribution,
        spec.link or CATALOGUE[str(spec.distribution)].links[0],
    ):
        yield (
            keys,
            "the conjugate pairs are gamma with `poisson` and beta with `binomial`, under their own links.",
        )
    elif spec.quasi or len(spec.predictors) > 1 or not _shared(spec):
        yield (
            keys,
            "an effect is conjugate only as the one source of extra variation. Use `normal`.",
        )


def _parametric(spec: Spec) -> Faults:
    if spec.conjugate:
        yield from _conjugate(spec, spec.conjugate)
    for i in (
        i
        for i, entry in enumerate(spec.random)
        if entry.distribution in (*FRAILTIES, "beta") and spec.is_lifetime
    ):
        reason = "such a frailty multiplies the hazard, and this model has none to multiply."
        yield (
            ("random", i, "distribution"),
            f"{reason} Use `log-gamma`, or `distribution: cox` for the model.",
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

    for name in spec.compare.distributions:
        if name == "cox" or name not in CATALOGUE:
            reason = f"{name} belongs to Cox models, whose partial likelihood cannot be compared with a full one."
            yield ("compare", "distributions"), f"{reason} Remove it, or use `distribution: cox`."

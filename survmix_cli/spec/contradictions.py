"""Keys of a spec that are each valid, but do not go together or do not suit its kind of response."""

from collections.abc import Iterator

from survmix_cli.errors import quoted
from survmix_cli.families import CATALOGUE, DISCRETE, FLEXIBLE_LAWS, FRAILTIES
from survmix_cli.spec.method_limits import LINEAR_ONLY, SMALL_SAMPLE, beyond_the_location, refusal
from survmix_cli.spec.schema import EXTRAS, Random, Spec
from survmix_cli.spec.source import Keys

CONJUGATES = {"gamma": ("poisson", "log"), "beta": ("binomial", "logit")}
COUNTERPARTS = {"location": "hazard", "hazard": "location"}
Faults = Iterator[tuple[Keys, str]]


def contradictions(spec: Spec) -> Faults:
    yield from _predictors(spec)
    yield from _outcome_as_cause(spec)
    yield from _counts(spec)
    yield from _flexible(spec)
    yield from _method(spec)
    if spec.distribution:
        yield from _cox(spec) if spec.is_cox else _parametric(spec)
        yield from _lifetime_faults(spec) if spec.is_lifetime else _value_faults(spec)
    yield from _other_methods(spec)
    if len(spec.control) > 1:
        message = "name one column. A dose or level that only the control has goes with it."
        yield ("control",), message


def _flexible(spec: Spec) -> Faults:
    flexible = [i for i, entry in enumerate(spec.random) if entry.distribution in FLEXIBLE_LAWS]
    places: list[Keys] = [("random", i, "distribution") for i in flexible]
    places += [("compare", "effects")] * bool(spec.compare.effects)
    if places and spec.distribution and (reason := why_only_normal(spec)):
        yield places[0], reason


def why_only_normal(spec: Spec) -> str | None:
    """What keeps this model's effects from having a flexible distribution, if anything."""
    effects = [formula for entry in spec.random for formula in entry.varying(spec.main).values()]
    if not spec.random:
        return "there is no random effect to give a distribution. Add `random`."
    if spec.is_cox:
        return "a frailty needs a distribution that integrates out of the risk sets. Use `gamma`, or compare frailties."
    if spec.quasi or spec.conjugate:
        return "the shape of a distribution is estimated by a likelihood, and this model has none. Use `normal`."
    if len({entry.group.text for entry in spec.random}) > 1 or "/" in spec.random[0].group.skeleton:
        reason = "several groupings need the Laplace approximation, which takes every distribution as normal."
        return f"{reason} Keep one in `random`, and make the others fixed terms."
    if any(formula.skeleton != "1" for formula in effects):
        return "with a random slope, the intercept's distribution would depend on the covariate's zero. Use `normal`."
    if len(effects) > 2:
        return "with over two effects in a group, the integral has too many dimensions. Use fewer."
    if any(entry.correlated and len(entry.varying(spec.main)) > 1 for entry in spec.random):
        return "only normal effects have a joint distribution that a correlation settles. Add `correlated: false`."
    return None


def _other_methods(spec: Spec) -> Faults:
    for i, method in enumerate(spec.compare.methods):
        for keys, fault in contradictions(spec.model_copy(update=spec.fitted_by(method))):
            if keys[0] == "method":
                yield ("compare", "methods", i), fault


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
            reason = f"{spec.distribution} has no `{name}`, only {' and '.join(spec.predictors)}."
            if name in EXTRAS:
                reason = f"the model has no `{name}` yet."
                mend = f"Add the line `{name}: 1`, or a formula there."
            yield keys, f"{reason} {mend}"


def _outcome_as_cause(spec: Spec) -> Faults:
    if not (response := spec.response):
        return
    outcomes = {response.successes, response.failures, response.count}
    outcomes |= {response.clock_column, response.lower, response.upper}
    outcomes |= {flag.column for flag in (response.event, response.censored) if flag}
    for name, formula in spec.formulas().items():
        for column in outcomes.intersection(formula.columns):
            reason = f"{quoted(column)} is part of the response, so it would explain itself."
            instead = "`diagnose` tests" if spec.is_cox else "A term in `scale` allows"
            mend = f" {instead} for effects that change with time." * spec.is_lifetime
            yield (name,), f"{reason} Remove it.{mend}"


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
        is_ml = (method.name, method.df) == ("ml", "satterthwaite")
        exact = is_ml and spec.is_linear and spec.random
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
            "with a free baseline, a frailty and a cured share cannot be integrated out together"
        )
        mend = "Write `method: {name: gee, cluster: cage}` in place of `random`, or use `weibull`."
        yield ("random",), f"{reason}. {mend}"
    if spec.incidence and spec.response and spec.response.entry:
        reason = "a free baseline is unknown before the first entry, and so is the share that was susceptible."
        yield ("response", "entry"), f"{reason} Use a parametric distribution."
    for i, entry in enumerate(spec.random):
        if entry.distribution == "beta":
            message = "a beta effect is for a binomial response. Use `gamma`."
            yield ("random", i, "distribution"), message
        elif entry.distribution in FRAILTIES and not _shared(spec):
            reason = "this frailty has a likelihood only as one multiplier for each group of one grouping."
            yield ("random", i), f"{reason} For slopes, or nested or crossed groups, use `normal`."
    for name in spec.compare.distributions:
        if name not in ("cox", "normal", *FRAILTIES):
            reason = f"a partial likelihood leaves out the baseline, so it cannot be compared with that of {name}."
            mend = "List frailties: `[cox, gamma, positive-stable]`."
            yield ("compare", "distributions"), f"{reason} {mend}"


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
    first, *others = spec.random
    varying = {name: formula.skeleton for name, formula in first.varying(spec.main).items()}
    return not others and "/" not in first.group.skeleton and varying == {spec.main: "1"}


def _conjugate(spec: Spec, entry: Random) -> Faults:
    keys = "random", spec.random.index(entry), "distribution"
    link = spec.link or CATALOGUE[str(spec.distribution)].links[0]
    if CONJUGATES.get(entry.distribution) != (spec.distribution, link):
        message = "the conjugate pairs are gamma with `poisson` and beta with `binomial`, under their own links."
        yield keys, message
    elif spec.quasi or len(spec.predictors) > 1 or not _shared(spec):
        message = "an effect is conjugate only as the one source of extra variation. Use `normal`."
        yield keys, message


def _parametric(spec: Spec) -> Faults:
    if spec.conjugate:
        yield from _conjugate(spec, spec.conjugate)
    for i, entry in enumerate(spec.random):
        if entry.distribution in (*FRAILTIES, "beta") and spec.is_lifetime:
            reason = "such a frailty multiplies the hazard, and this model has none to multiply."
            mend = "Use `log-gamma`, or `distribution: cox` for the model."
            yield ("random", i, "distribution"), f"{reason} {mend}"
    if spec.ties:
        message = "only `cox` has a rule for ties. Remove it; for inspections, see `checked_every`."
        yield ("ties",), message
    if spec.strata:
        message = "only `cox` has baselines to stratify. Put the column in `location` and `scale`."
        yield ("strata",), message

    for name in spec.compare.distributions:
        if name == "cox" or name not in CATALOGUE:
            reason = f"{name} belongs to Cox models, whose partial likelihood cannot be compared with a full one."
            yield ("compare", "distributions"), f"{reason} Remove it, or use `distribution: cox`."


def _lifetime_faults(spec: Spec) -> Faults:
    if spec.response and spec.response.out_of_trials:
        message = f"{spec.distribution} is for times. For successes out of trials, use `binomial`."
        yield ("distribution",), message
    for key in ("link", "quasi", "transform", "zero_inflation", "natural_mortality"):
        if getattr(spec, key):
            reason = f"`{key}` is for counts, proportions and measurements, and not for times."
            yield (key,), f"{reason} Remove it."
    if spec.means.dose:
        reason = "a dose gives a response only by a stated time."
        yield ("means", "dose"), f"{reason} Count the dead by then, and use `binomial`."

    if spec.response and not spec.is_cox:
        yield from _candidates(spec)


def _value_faults(spec: Spec) -> Faults:
    yield from _response(spec)
    yield from _options(spec)

    if spec.response:
        yield from _candidates(spec)
    timed: list[Keys] = []
    for name, section in (("predict", spec.predict), ("describe", spec.describe)):
        given = section.model_fields_set
        timed += [(name, key) for key in ("times", "quantiles", "horizon") if key in given]
    timed += [("diagnose", "sensitivity")] * (spec.diagnose.sensitivity == "perturb")
    for keys in timed:
        yield keys, f"this is for times, and {spec.distribution} has none. Remove it."
    is_share = spec.support in ("trials", "proportion")
    if spec.means.dose and not spec.means.responses and not is_share:
        message = "say which values of the response are wanted, as in `responses: [10, 20]`."
        yield ("means", "dose"), message


def _response(spec: Spec) -> Faults:
    if not (response := spec.response):
        return
    if not (response.is_bare or response.out_of_trials):
        other = "`weibull`, `lognormal` or `cox`"
        if spec.distribution == "gamma":
            other = "`generalized-gamma`, or `cox` with a gamma frailty in `random`"
        reason = f"this response is of times, and {spec.distribution} takes no censoring."
        yield ("distribution",), f"{reason} Use {other}."
    elif response.out_of_trials and spec.support in ("count", "positive"):
        message = f"{spec.distribution} has no upper limit, but successes do. Use `binomial`."
        yield ("distribution",), message


def _options(spec: Spec) -> Faults:
    name, links = spec.distribution, CATALOGUE[str(spec.distribution)].links
    if spec.link and spec.link not in links:
        reason = f"the {spec.link} link does not suit the range of a {name} mean."
        yield ("link",), f"{reason} Use one of: {', '.join(links)}."
    if spec.transform and (name != "normal" or spec.link not in (None, "identity")):
        reason = "a transformed response is fitted by `normal`, without a `link`."
        yield ("transform",), f"{reason} Keep one or the other."
    if spec.quasi and name not in ("binomial", "poisson"):
        yield ("quasi",), f"{name} has a dispersion of its own, in `scale`. Remove `quasi`."
    if spec.quasi and (obstacle := beyond_the_location(spec)):
        yield ("quasi",), f"{obstacle} Use `beta-binomial` or `random` in place of `quasi`."
    if spec.incidence:
        message = "`incidence` is for times. For a share that never responds, use `zero_inflation`."
        yield ("incidence",), message
    if spec.zero_inflation and (spec.support not in DISCRETE or spec.quasi):
        reason = "a structural zero is told from an ordinary one only by a distribution of counts."
        yield ("zero_inflation",), f"{reason} Remove it, or `quasi`."
    suits = spec.support == "trials" and spec.link not in ("log", "identity")
    if spec.natural_mortality and (not suits or spec.zero_inflation):
        message = "it is for successes out of trials, with the logit, probit or cloglog link and no `zero_inflation`."
        yield ("natural_mortality",), message
    if spec.natural_mortality and len(spec.control) != 1:
        yield ("natural_mortality",), "say which rows had no dose: `control: {dose: 0}`."


def _candidates(spec: Spec) -> Faults:
    """Faults in `compare.distributions`: densities compare only with densities, and counts with the same counts."""

    def kind(support: str) -> str:
        measured = spec.response.is_bare and not spec.incidence
        distinct = support in DISCRETE or (support == "lifetime" and not measured)
        return support if distinct else "density"

    for name in spec.compare.distributions:
        parametric = name in CATALOGUE and name != "cox"
        if parametric and kind(CATALOGUE[name].support) != kind(spec.support):
            reason = f"the likelihood of {name} is of another kind of response than that of {spec.distribution}"
            message = f"{reason}, so the two cannot be compared. Remove it."
            yield ("compare", "distributions"), message

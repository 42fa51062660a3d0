"""Whether a spec's options suit its kind of response."""

from collections.abc import Iterator

from survmix_cli.families import CATALOGUE, DISCRETE
from survmix_cli.spec.schema import Spec
from survmix_cli.spec.source import Keys

Faults = Iterator[tuple[Keys, str]]
SMALL_SAMPLE = ("kenward-roger", "satterthwaite")
LINEAR_ONLY = "rests on a linear model with normal errors, which censored times do not give."


def lifetime_faults(spec: Spec) -> Faults:
    if spec.response and spec.response.out_of_trials:
        yield (
            ("distribution",),
            f"{spec.distribution} is for times. For successes out of trials, use `binomial`.",
        )
    for key in ("link", "quasi", "transform", "zero_inflation", "natural_mortality"):
        if getattr(spec, key):
            yield (
                (key,),
                f"`{key}` is for counts, proportions and measurements, and not for times. Remove it.",
            )
    if spec.means.dose:
        yield (
            ("means", "dose"),
            "a dose gives a response only by a stated time. Count the dead by then, and use `binomial`.",
        )
    if method := spec.method:
        if method.name in ("reml", "rspl", "mspl"):
            yield ("method",), f"`{method.name}` {LINEAR_ONLY} Use `quadrature` or `laplace`."
        if method.df in SMALL_SAMPLE:
            yield ("method", "df"), f"`{method.df}` {LINEAR_ONLY} Use `containment`."
    if spec.response and not spec.is_cox:
        yield from _candidates(spec)


def value_faults(spec: Spec) -> Faults:
    yield from _response(spec)
    yield from _options(spec)
    yield from _method(spec)
    if spec.response:
        yield from _candidates(spec)
    timed = [
        ("predict", key)
        for key in ("times", "quantiles", "horizon")
        if key in spec.predict.model_fields_set
    ]
    timed += [
        ("describe", key) for key in ("times", "quantiles") if key in spec.describe.model_fields_set
    ]
    for keys in [*timed, *[("diagnose", "sensitivity")] * (spec.diagnose.sensitivity == "perturb")]:
        yield keys, f"this is for times, and {spec.distribution} has none. Remove it."
    if (
        spec.means.dose
        and not spec.means.responses
        and spec.support not in ("trials", "proportion")
    ):
        yield (
            ("means", "dose"),
            "say which values of the response are wanted, as in `responses: [10, 20]`.",
        )


def _response(spec: Spec) -> Faults:
    if not (response := spec.response):
        return
    if not (response.is_bare or response.out_of_trials):
        other = (
            "`generalized-gamma`, or `cox` with a gamma frailty in `random`"
            if spec.distribution == "gamma"
            else "`weibull`, `lognormal` or `cox`"
        )
        yield (
            ("distribution",),
            f"this response is of times, and {spec.distribution} takes no censoring. Use {other}.",
        )
    elif response.out_of_trials and spec.support in ("count", "positive"):
        yield (
            ("distribution",),
            f"{spec.distribution} has no upper limit, but successes do. Use `binomial`.",
        )


def _options(spec: Spec) -> Faults:
    name, links = spec.distribution, CATALOGUE[str(spec.distribution)].links
    if spec.link and spec.link not in links:
        yield (
            ("link",),
            f"the {spec.link} link does not suit the range of a {name} mean. Use one of: {', '.join(links)}.",
        )
    if spec.transform and (name != "normal" or spec.link not in (None, "identity")):
        yield (
            ("transform",),
            "a transformed response is fitted by `normal`, without a `link`. Keep one or the other.",
        )
    if spec.quasi and name not in ("binomial", "poisson"):
        yield ("quasi",), f"{name} has a dispersion of its own, in `scale`. Remove `quasi`."
    if spec.incidence:
        yield (
            ("incidence",),
            "`incidence` is for times. For a share that never responds, use `zero_inflation`.",
        )
    if spec.zero_inflation and (spec.support not in DISCRETE or spec.quasi):
        yield (
            ("zero_inflation",),
            "a structural zero is told from an ordinary one only by a distribution of counts. Remove it, or `quasi`.",
        )
    if spec.natural_mortality and (
        spec.support != "trials" or spec.link in ("log", "identity") or spec.zero_inflation
    ):
        yield (
            ("natural_mortality",),
            "it is for successes out of trials, with the logit, probit or cloglog link and no `zero_inflation`.",
        )
    if spec.natural_mortality and len(spec.control) != 1:
        yield ("natural_mortality",), "say which rows had no dose: `control: {dose: 0}`."


def _method(spec: Spec) -> Faults:
    method = spec.method
    name, df = (method.name, method.df) if method else (None, None)
    if name == "reml" and not spec.is_linear:
        mend = "Use `rspl`, its counterpart for other models, or remove `method`."
        yield (
            ("method",),
            f"`reml` is for a normal response whose random effects just add to it. {mend}",
        )
    if name == "gee" and (spec.zero_inflation or spec.natural_mortality):
        yield (
            ("method",),
            "`gee` models only the mean, which cannot tell the parts of a mixture apart. Use `random`.",
        )
    leaves_range = spec.link in ("identity", "inverse") or (
        spec.link == "log" and spec.support in ("trials", "proportion")
    )
    if name == "bayes" and leaves_range and spec.distribution != "normal":
        yield (
            ("method",),
            f"under the {spec.link} link, normal priors reach means that cannot exist. Remove `link`.",
        )
    if name == "bayes" and spec.transform and spec.transform.free:
        yield (
            ("method",),
            "δ would change the scale that the priors are stated on. Fix it, as in `{piepho: 2}`.",
        )
    if name == "gee" and spec.transform and spec.transform.free:
        yield (
            ("method",),
            "δ is estimated by a likelihood, and `gee` has none. Fix it, as in `{piepho: 2}`.",
        )
    if spec.quasi and name == "gee":
        yield ("method",), "the errors of `gee` allow for overdispersion already. Remove `quasi`."
    elif spec.quasi and name not in (None, "rspl", "mspl"):
        yield (
            ("method",),
            f"a variance with a free multiplier has no likelihood for `{name}` to use. Use `rspl`, or remove `quasi`.",
        )
    if name in ("rspl", "mspl") or spec.quasi:
        others = [own for own in spec.predictors if own not in ("location", "scale")]
        others += [own for entry in spec.random for own in entry.formulas() if own != "location"]
        if others:
            reason = f"pseudo-likelihood linearises the location alone, so it cannot estimate this `{others[0]}`."
            mend = (
                "Use `beta-binomial` or `random` in place of `quasi`."
                if spec.quasi
                else "Remove `method`."
            )
            yield ("quasi",) if spec.quasi else ("method",), f"{reason} {mend}"
    exact = name == "ml" and spec.is_linear and bool(spec.random) and df == "satterthwaite"
    if df in SMALL_SAMPLE and name not in ("reml", "rspl", "mspl") and not exact:
        yield (
            ("method", "df"),
            f"`{df}` rests on a linear model's restricted likelihood. Use it with `reml` or `rspl`.",
        )


def _candidates(spec: Spec) -> Faults:
    """Densities compare with densities, and probabilities with probabilities of the same counts."""

    def kind(support: str) -> str:
        measured = spec.response.is_bare and not spec.incidence
        return (
            support
            if support in DISCRETE or (support == "lifetime" and not measured)
            else "density"
        )

    for name in spec.compare.distributions:
        if (
            name in CATALOGUE
            and name != "cox"
            and kind(CATALOGUE[name].support) != kind(spec.support)
        ):
            reason = f"the likelihood of {name} is of another kind of response than that of {spec.distribution}"
            yield (
                ("compare", "distributions"),
                f"{reason}, so the two cannot be compared. Remove it.",
            )

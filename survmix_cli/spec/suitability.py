"""Whether a spec's options suit its kind of response."""

from collections.abc import Iterator

from survmix_cli.families import CATALOGUE, DISCRETE
from survmix_cli.spec.method_limits import beyond_the_location
from survmix_cli.spec.schema import Spec
from survmix_cli.spec.source import Keys

Faults = Iterator[tuple[Keys, str]]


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

    if spec.response and not spec.is_cox:
        yield from _candidates(spec)


def value_faults(spec: Spec) -> Faults:
    yield from _response(spec)
    yield from _options(spec)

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
    if spec.quasi and (reason := beyond_the_location(spec)):
        yield ("quasi",), f"{reason} Use `beta-binomial` or `random` in place of `quasi`."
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

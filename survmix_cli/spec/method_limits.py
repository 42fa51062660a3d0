"""The methods: where each one's Estimator is, and which specs it cannot take, and why.

Validation, the dispatcher and the manual's table all read this. It stands apart from the estimators
so that a wrong spec is answered without the numerical libraries.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from survmix_cli.families import DISCRETE

if TYPE_CHECKING:
    from survmix_cli.spec.method import Method
    from survmix_cli.spec.schema import Spec

Reasons = Iterator[str]

SMALL_SAMPLE = ("kenward-roger", "satterthwaite")
LINEAR_ONLY = "rests on a linear model with normal errors, which censored times do not give."
ONLY_QUADRATURE = (
    "the shape of the random effects' distribution shows in its tails, which only adaptive quadrature "
    "follows. Remove `method`, or make the effects normal."
)


def _needs_normal_effects(spec: Spec, method: Method, but: str = "") -> Reasons:
    """The limits of a method for normal effects. `but` names the one other kind of effect that it takes."""
    name = method.name
    if spec.frailty and but != "frailty":
        yield f"this frailty integrates out exactly, so there is no need of `{name}`. Remove `method`."
    if spec.conjugate and but != "conjugate":
        yield f"`{name}` takes normal effects. Use `h-likelihood`, or make them normal."
    if spec.flexible and but != "flexible":
        yield ONLY_QUADRATURE


def needs_a_likelihood(spec: Spec, method: Method, but: str = "") -> Reasons:
    """The limits of any method that works from the likelihood with normal random effects."""
    yield from _needs_normal_effects(spec, method, but)
    if spec.quasi:
        reason = f"a variance with a free multiplier has no likelihood for `{method.name}` to use."
        yield f"{reason} Use `rspl`, or remove `quasi`."


def needs_a_full_likelihood(spec: Spec, method: Method, but: str = "") -> Reasons:
    if spec.is_cox:
        reason = f"`{method.name}` needs a full likelihood, and a free baseline has none."
        yield f"{reason} Use a parametric distribution."
    yield from needs_a_likelihood(spec, method, but)


def _needs_a_linear_model(spec: Spec, method: Method) -> Reasons:
    yield from _needs_normal_effects(spec, method)
    if spec.distribution and spec.is_lifetime:
        yield f"`{method.name}` {LINEAR_ONLY} Use `quadrature` or `laplace`."


def _ml(spec: Spec, method: Method) -> Reasons:
    yield from needs_a_likelihood(spec, method, but="frailty")
    if spec.random and not (spec.frailty or spec.is_linear):
        mend = "`laplace`" if spec.is_cox else "`quadrature` or `laplace`"
        reason = "with normal random effects this likelihood has no closed form"
        yield f"{reason}, so `ml` does not apply. Use {mend}, or remove `method`."


def _quadrature(spec: Spec, method: Method) -> Reasons:
    yield from needs_a_likelihood(spec, method, but="flexible")
    if spec.flexible and (method.points == 1 or not method.adaptive):
        yield ONLY_QUADRATURE
    if spec.is_cox and spec.random:
        yield "risk sets tie all groups together, so they cannot be integrated one by one. Use `laplace`."


def _reml(spec: Spec, method: Method) -> Reasons:
    yield from _needs_a_linear_model(spec, method)
    if spec.distribution and not spec.is_linear:
        reason = "`reml` is for a normal response whose random effects just add to it."
        yield f"{reason} Use `rspl`, its counterpart for other models, or remove `method`."


def _pseudo_likelihood(spec: Spec, method: Method) -> Reasons:
    yield from _needs_a_linear_model(spec, method)
    if spec.distribution and not spec.quasi and (reason := beyond_the_location(spec)):
        yield f"{reason} Remove `method`."


def beyond_the_location(spec: Spec) -> str | None:
    """Why pseudo-likelihood cannot fit this model's other predictors, if it has any."""
    varying = (name for entry in spec.random for name in entry.formulas() if name != "location")
    for name in (*spec.extras, *varying):
        reason = "pseudo-likelihood linearises the location alone"
        return f"{reason}, so it cannot estimate this `{name}`."
    return None


def _gee(spec: Spec, method: Method) -> Reasons:
    if spec.random:
        yield "`gee` describes the population's average, and has no random effects. Remove one or the other."
    if spec.distribution and spec.is_lifetime and not spec.is_cox and method.cluster:
        mend = f"Write `random: [{method.cluster.text}]` in place of `method`, or use `cox`."
        yield f"censored times have no mean for `gee` to model. {mend}"
    if spec.zero_inflation or spec.natural_mortality:
        yield "`gee` models only the mean, which cannot tell the parts of a mixture apart. Use `random`."
    if spec.transform and spec.transform.free:
        yield "δ is estimated by a likelihood, and `gee` has none. Fix it, as in `{piepho: 2}`."
    if spec.quasi:
        yield "the errors of `gee` allow for overdispersion already. Remove `quasi`."


def _firth(spec: Spec, method: Method) -> Reasons:
    yield from needs_a_likelihood(spec, method, but="frailty")
    for name in spec.extras:
        yield f"with `{name}` the model is a mixture, whose information need not be positive. Use `bayes`."
    if not spec.is_lifetime and spec.support not in DISCRETE:
        yield f"a {spec.distribution} model's estimates are always finite, and need no penalty. Remove `method`."


def _h_likelihood(spec: Spec, method: Method) -> Reasons:
    yield from needs_a_full_likelihood(spec, method, but="conjugate")
    if not spec.random:
        yield "an h-likelihood is that of the data and the random effects. Add `random`, or remove `method`."


def _bayes(spec: Spec, method: Method) -> Reasons:
    yield from needs_a_full_likelihood(spec, method)
    bounded = spec.support in ("trials", "proportion")
    leaves_range = spec.link in ("identity", "inverse") or (spec.link == "log" and bounded)
    if leaves_range and spec.distribution != "normal":
        yield f"under the {spec.link} link, normal priors reach means that cannot exist. Remove `link`."
    if spec.transform and spec.transform.free:
        yield "δ would change the scale that the priors are stated on. Fix it, as in `{piepho: 2}`."


class MethodEntry(NamedTuple):
    estimator: str  # its module in `estimators`, and its class
    refusals: Callable[[Spec, Method], Reasons]
    options: tuple[str, ...] = ()  # the keys of `method` that it alone takes


GEE_OPTIONS = ("cluster", "correlation", "order", "correction", "bootstrap")
METHODS = {
    "ml": MethodEntry("ml:MaximumLikelihood", _ml),
    "quadrature": MethodEntry("quadrature:GaussHermite", _quadrature, ("points", "adaptive")),
    "laplace": MethodEntry("laplace:LaplaceApproximation", needs_a_likelihood),
    "reml": MethodEntry("linear:Reml", _reml),
    "rspl": MethodEntry("linear:Rspl", _pseudo_likelihood),
    "mspl": MethodEntry("linear:Mspl", _pseudo_likelihood),
    "gee": MethodEntry("gee:Gee", _gee, GEE_OPTIONS),
    "firth": MethodEntry("firth:FirthPenalty", _firth),
    "h-likelihood": MethodEntry("hierarchical:HLikelihood", _h_likelihood),
    "bayes": MethodEntry("bayes:Bayes", _bayes, ("chains", "draws", "priors")),
}


def refusal(spec: Spec, method: Method) -> str | None:
    """Why this method cannot fit this spec's model, if it cannot."""
    return next(METHODS[method.name].refusals(spec, method), None)

"""The priors in words, and warnings of where they decide a result."""

from collections.abc import Iterator

from survmix_cli.assembly.columns import describe_rows
from survmix_cli.errors import listing
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.fitting.prepared import prepare
from survmix_cli.fitting.start import least_squares_starts
from survmix_cli.results import Results
from survmix_cli.sampling.priors import EFFECT_SPREAD, LKJ, SHAPE_SPREAD, SPREAD


def prior_words(fitted: Fitted) -> str:
    random, stated, parts = fitted.random, fitted.estimator.settings.priors, []
    for name in fitted.designs:
        spread = SHAPE_SPREAD if name == "shape" else SPREAD
        normal = stated.of(name)
        prior = (
            f"normal({normal[0]:g}, SD {normal[1]:g})"
            if normal
            else f"Zellner's normal prior, with SD {spread:g} for each term,"
        )
        parts.append(f"{prior} for the coefficients of the {name.replace('_', ' ')}")
    if random.effects:
        prior = (
            f"{stated.sd.scale:g}) for each SD"
            if stated.sd
            else f"{EFFECT_SPREAD:g}) for each standardised SD"
        )
        parts.append(f"half-normal({prior}")
    if len({effect.block for effect in random.effects}) < len(random.effects):
        parts.append(f"LKJ({LKJ:g}) for correlations")
    return f"The priors were {'; '.join(parts)}."


def warn_of_priors(fitted: Fitted, results: Results) -> None:
    without_priors = prepare(fitted.fit.prepared.build)  # as maximum likelihood would see it
    for k, (name, design) in enumerate(fitted.designs.items()):
        if name in ("location", "incidence") and k in without_priors.limits:
            which = describe_rows(fitted.job, [design], without_priors.limits[k].rows)
            results.warn(
                "prior",
                f"The data bound `{name}` on one side only for {which}, as when none or all respond. Its "
                f"estimate, and the far end of its interval, come from the prior.",
            )
    if conflicting := list(_far_from_the_data(fitted)):
        results.warn(
            "prior",
            f"In {listing(conflicting)}, the stated prior is over 3 of its SDs from the data, and may decide "
            f"the result. Priors are in the units of the coefficients; remove them to use ones that suit any units.",
        )


def _far_from_the_data(fitted: Fitted) -> Iterator[str]:
    """The predictors whose stated prior is far from a rough fit to the data alone."""
    fit, rough = fitted.fit, least_squares_starts(fitted.fit.model)[0]
    for name, span, basis in zip(fitted.designs, fit.model.spans, fit.prepared.bases, strict=True):
        if prior := fitted.estimator.settings.priors.of(name):
            coefficients = basis.to_natural[basis.independent] @ rough[span]
            if (abs(coefficients - prior[0]) > 3 * prior[1]).any():
                yield f"`{name}`"

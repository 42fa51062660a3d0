"""Warnings for a spec that takes individuals as independent, where the design suggests otherwise."""

from survmix_cli.arrays import count_combinations
from survmix_cli.assembly.random_part import cluster_groups
from survmix_cli.data.columns import Factor
from survmix_cli.errors import EstimationError, InputError, p_words, quoted
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.outcomes.times.forecast import time_outcome
from survmix_cli.results import Results
from survmix_cli.spec.schema import UNIT, Random


def warn_of_independent_units(fitted: Fitted, results: Results) -> None:
    """Warn if a count sheet's units have no random effect, and test whether they differ."""
    job, spec = fitted.job, fitted.job.spec
    if not (spec.assumes("independent") and spec.response.counts) or UNIT in spec.strata:
        return
    if cluster_groups(job) or not (unit := job.dataset.factor(UNIT)) or _has_effect(fitted, unit):
        return
    entry, mend = time_outcome(fitted).unit_effect()
    try:
        finding = f"{_test_units(fitted, entry, results)} " if entry else ""
    except InputError:
        finding = "The terms of the model tell every unit apart, so that cannot be checked. "
        mend = "The tests may hold only for these very units"
    except EstimationError:
        finding = "A model with variation between units could not be fitted to check that. "
    message = f"Individuals in one unit are treated as independent. {finding}{mend}."
    results.warn("unit-variation", message)


def _has_effect(fitted: Fitted, unit: Factor) -> bool:
    """Whether the units have a random intercept, under that name or another."""
    for effect in fitted.random.effects:
        groups = fitted.random.groupings[effect.grouping]
        same = groups.levels == count_combinations(groups.codes, unit.codes) == len(unit.levels)
        if same and effect.is_intercept and effect.predictor in (0, fitted.outcome.incidence):
            return True
    return False


def _test_units(fitted: Fitted, entry: Random, results: Results) -> str:
    random = *fitted.job.spec.with_law("normal")["random"], entry
    larger = fit_spec(fitted.job.with_spec(random=random, method=None), fitted.formulas)
    test = larger.inference.variances.test((len(larger.random.effects) - 1,))
    results.tests.append(("random-effect", UNIT, *test))
    verdict = "differ by more than chance" if test.p_value < 0.05 else "are not shown to differ"
    harm = "the standard errors here are too small" if test.p_value < 0.05 else "they still may"
    return f"The units {verdict} ({p_words(test.p_value)}), and {harm}."


def warn_of_groups_in_one_part(fitted: Fitted, results: Results) -> None:
    random = fitted.random
    if not (fitted.job.spec.assumes("independent") and random.effects):
        return
    name = random.groups[-1].name
    for part, what in (("incidence", "susceptible fraction"), ("location", "timing")):
        if f"{part}:Intercept" not in random.names and fitted.formulas[part].variables:
            results.warn(
                f"{part}-variation",
                f"Here every {quoted(name)} of a treatment has the same {what}, so the tests of `{part}` take "
                f"individuals as independent. Write `{{group: {name}, location: 1, incidence: 1}}`.",
            )

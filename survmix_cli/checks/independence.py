"""Warnings for a spec that takes its rows as independent, where the design suggests otherwise."""

from survmix_cli.arrays import count_combinations
from survmix_cli.errors import EstimationError, InputError, p_words, quoted
from survmix_cli.estimators.fitted import Fitted, fit_spec
from survmix_cli.inference.variances import Variances
from survmix_cli.results import Results
from survmix_cli.spec.schema import UNIT, Random


def warn_of_independence(fitted: Fitted, results: Results) -> None:
    if fitted.job.spec.assumes("independent"):
        _units_taken_as_independent(fitted, results)
        _groups_vary_in_one_part(fitted, results)


def _units_taken_as_independent(fitted: Fitted, results: Results) -> None:
    job, spec = fitted.job, fitted.job.spec
    if UNIT in spec.strata:
        return
    if not spec.response.counts or spec.cluster or not (unit := job.dataset.factor(UNIT)):
        return
    for effect in (
        effect for effect in fitted.random.effects if effect.predictor == 0 or spec.incidence
    ):
        groups = fitted.random.groupings[effect.grouping]
        pairs = count_combinations(groups.codes, unit.codes)
        if groups.levels == pairs == len(unit.levels) and (effect.covariate == 1).all():
            return  # the model has it, under this name or another
    random = *spec.with_law("normal")["random"], Random.model_validate(UNIT)
    entries = [entry.group.text if not entry.formulas() else "…" for entry in random]
    mend = f"Add to the spec: `random: [{', '.join(entries)}]`"
    if spec.incidence and spec.is_cox:
        mend = f"Add to the spec: `method: {{name: gee, cluster: {UNIT}}}`"
        results.warn(
            "unit-variation", f"Individuals in one unit are treated as independent. {mend}."
        )
        return
    if spec.incidence:
        random = *random[:-1], Random.model_validate({"group": UNIT, "incidence": "1"})
        mend = f"Add to `random`: `{{group: {UNIT}, location: 1, incidence: 1}}`"
    if (
        spec.is_cox and not spec.random and spec.ties != "grouped"
    ):  # much quicker than the normal when units are many
        random = (Random.model_validate({"group": UNIT, "distribution": "gamma"}),)
        mend = f"Add to the spec: `random: [{{group: {UNIT}, distribution: gamma}}]`"
    try:
        larger = fit_spec(job.with_spec(random=random, method=None), fitted.formulas)
    except InputError:
        finding = "The terms of the model tell every unit apart, so that cannot be checked."
        mend = "The tests may hold only for these very units"
    except EstimationError:
        finding = "A model with variation between units could not be fitted to check that."
    else:
        test = Variances(larger.fit).test((len(larger.random.effects) - 1,))
        results.tests.append(("random-effect", UNIT, *test))
        verdict = "differ by more than chance" if test.p_value < 0.05 else "are not shown to differ"
        harm = "the standard errors here are too small" if test.p_value < 0.05 else "they still may"
        finding = f"The units {verdict} ({p_words(test.p_value)}), and {harm}."
    results.warn(
        "unit-variation", f"Individuals in one unit are treated as independent. {finding} {mend}."
    )


def _groups_vary_in_one_part(fitted: Fitted, results: Results) -> None:
    random = fitted.random
    if not (fitted.job.spec.incidence and random.effects):
        return
    name = random.groups[-1].name
    for part, what in (("incidence", "susceptible fraction"), ("location", "timing")):
        if f"{part}:Intercept" not in random.names and fitted.formulas[part].variables:
            results.warn(
                f"{part}-variation",
                f"Here every {quoted(name)} of a treatment has the same {what}, so the tests of `{part}` take "
                f"individuals as independent. Write `{{group: {name}, location: 1, incidence: 1}}`.",
            )

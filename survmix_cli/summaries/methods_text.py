"""A paragraph for a paper's methods, written from what was run."""

from collections.abc import Iterator, Mapping
from typing import Any

from survmix_cli.assembly.columns import as_factor
from survmix_cli.assembly.random_part import cluster_groups
from survmix_cli.data.terms import Terms
from survmix_cli.errors import p_words
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.results import Results
from survmix_cli.spec.schema import EACH_ROW
from survmix_cli.summaries.words import ADJUSTMENTS, distribution_name, in_prose
from survmix_cli.version import VERSION

ASSUMED = {
    "independent": "observations were independent, given the model's random effects",
    "exact-times": "tied times were exact",
    "no-natural-mortality": "responses at dose 0 needed no correction",
    "proportional-hazards": "each effect was constant over time",
}


def methods_paragraph(fitted: Fitted, results: Results) -> str:
    sentences = [*_data(fitted), *_model(fitted), *_inference(fitted, results)]
    sentences += _checks(fitted, results)
    sentences.append(f"The analysis used survmix {VERSION}, with seed {fitted.job.spec.seed}.")
    return " ".join(sentences)


def _data(fitted: Fitted) -> Iterator[str]:
    dataset = fitted.job.dataset
    yield fitted.outcome.data_sentence()
    if subset := fitted.job.spec.data.subset:
        kept = [f"{name} = {' or '.join(values)}" for name, values in subset.items()]
        yield f"Only rows with {in_prose(kept)} were used."
    for name, before in dataset.unpooled.items():
        levels = as_factor(dataset.columns[name]).levels
        if pools := [level for level in levels if level not in before.levels]:
            yield f"Levels of {name} were pooled, as {in_prose(pools)}."
    if dataset.ledger.dropped:
        yield f"Rows with missing values ({dataset.ledger.dropped:,}) were left out."


def _effects(fitted: Fitted, formulas: Mapping[Any, str]) -> list[str]:
    return [f"{text} on {fitted.outcome.predictor_words(name)}" for name, text in formulas.items()]


def _model(fitted: Fitted) -> Iterator[str]:
    spec, outcome = fitted.job.spec, fitted.outcome
    formulas = {name: terms.text for name, terms in fitted.formulas.items() if terms != Terms()}
    effects = _effects(fitted, formulas)
    terms = f"with effects of {in_prose(effects)}" if effects else "without covariates"
    yield from outcome.model_sentences(fitted, terms)
    for name, clusters in cluster_groups(fitted.job):
        yield f"Each {name} (n = {len(clusters.levels):,}) was taken as a cluster."
    yield from outcome.random_sentences(fitted)
    if added := [entry.group.text.replace(EACH_ROW, "row") for entry in fitted.job.added]:
        yield f"The effect of each {in_prose(added)} allows for variation between experimental units."
    yield f"The model was fitted by {fitted.estimator.words(fitted)}."
    if selected := spec.selected:
        start = in_prose(_effects(fitted, selected.start) or ["no terms"])
        yield (
            f"Its terms were chosen by stepwise tests at the {selected.alpha:g} level, starting from {start}; "
            f"p-values and intervals do not allow for that."
        )
    if assumed := [words for name, words in ASSUMED.items() if name in spec.assume]:
        yield f"We assumed that {in_prose(assumed)}."


def random_effects_sentences(fitted: Fitted) -> Iterator[str]:
    random, words = fitted.random, fitted.outcome.predictor_words
    names = dict.fromkeys(distribution_name(entry.distribution) for entry in fitted.job.spec.random)
    for g, group in enumerate(random.groups):
        effects = [d for d in random.reading_order if random.effects[d].grouping == g]
        parts = [
            f"{'an intercept' if term == 'Intercept' else f'a slope of {term}'} for {words(predictor)}"
            for predictor, term in (random.names[d].split(":", 1) for d in effects)
        ]
        independent = len({random.effects[d].block for d in effects}) == len(effects)
        relation, kind = "independent" if independent else "correlated", in_prose(list(names))
        had = f"{relation} {kind} random effects: {in_prose(parts)}"
        had = had if len(effects) > 1 else f"a {kind} random {parts[0].split(' ', 1)[1]}"
        yield f"Each {group.name.replace(EACH_ROW, 'row')} (n = {len(group.levels):,}) had {had}."


def _inference(fitted: Fitted, results: Results) -> Iterator[str]:
    tables, inference = results.tables, fitted.inference
    yield from inference.methods_sentences(results)
    if "doses" in tables:
        yield f"Effective doses have {inference.ratio_limits} 95% limits."
    if "mortality" in tables:
        yield f"Predicted survival and quantiles have 95% {inference.prediction_limits} intervals."
        yield from fitted.outcome.prediction_sentences
        if "corrected" in tables["mortality"]:
            yield "Mortality was corrected for the control by Abbott's formula."
    if "contrasts" in tables:
        used = [ADJUSTMENTS[name] for name in tables["contrasts"].adjust.unique() if name != "none"]
        how = f"adjusted by {in_prose(used)}" if used else "without adjustment for multiplicity"
        scale = fitted.outcome.contrast_scale
        yield f"Estimated marginal means were compared on the scale of {scale}, {how}."


def _checks(fitted: Fitted, results: Results) -> Iterator[str]:
    if "comparison" in results.tables:
        names = [distribution_name(name) for name in results.tables["comparison"].model]
        models = fitted.outcome.candidates_words(in_prose(names))
        if fitted.job.spec.compare.effects:
            models = f"Models with {in_prose(names)} random effects"
        yield f"{models} were compared by AIC."
    for test, residual, statistic, _, p_value, *_ in results.tests:
        if (test, residual) == ("proportional-hazards", "global") and p_value >= 0:
            yield f"Proportional hazards were checked by a score test for trends in time ({p_words(p_value)})."
        if test == "short-follow-up" and residual == "all":
            too_short = "was too short to tell cure from late events"
            finding = too_short if p_value > 0.05 else "reached a plateau"
            yield f"By Maller and Zhou's test, follow-up {finding} ({p_words(p_value)})."
        if test == "gradient":
            subject = f"The distribution of the random effects ({residual})"
            yield f"{subject} was checked by its gradient function (bootstrap {p_words(p_value)})."
        if test == "overdispersion":
            yield f"Pearson's χ² was {statistic:.2g} times its degrees of freedom ({p_words(p_value)})."
        if test == "global-envelope":
            source = fitted.inference.simulations
            verdict = "which showed misfit" if results.gate_failed else "which showed no misfit"
            yield (
                f"Fit was checked by a global rank envelope test of the {residual} residuals, from "
                f"{fitted.job.spec.envelope.simulations} {source} simulations, {verdict} ({p_words(p_value)})."
            )

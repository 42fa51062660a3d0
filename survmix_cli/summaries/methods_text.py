"""A paragraph for a paper's methods, written from what was run."""

from collections.abc import Iterator

from survmix_cli.assembly.random_part import as_factor, cluster_factor
from survmix_cli.commands.means import ADJUSTMENTS
from survmix_cli.data.dataset import Dataset
from survmix_cli.data.terms import Terms
from survmix_cli.errors import p_words
from survmix_cli.estimators.bayes import prior_words
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.glms.glm import Glm
from survmix_cli.fitting.methods import LINEAR, PSEUDO
from survmix_cli.results import Results
from survmix_cli.spec.schema import EACH_ROW
from survmix_cli.summaries.fit_summary import DF_WORDS, method_words
from survmix_cli.version import VERSION

NAMES = {
    "weibull-mean": "Weibull (mean-parameterised)",
    "loglogistic": "log-logistic",
    "poisson": "Poisson",
    "beta-binomial": "beta-binomial",
}
NAMES |= {"inverse-gaussian": "inverse Gaussian", "pvf": "power-variance", "cox": "no"}
NAMES |= {"mixture": "two-normal mixture"}
ASSUMED = {
    "independent": "observations were independent, given the model's random effects",
    "exact-times": "tied times were exact",
    "no-natural-mortality": "responses at dose 0 needed no correction",
    "proportional-hazards": "each effect was constant over time",
}


def methods_paragraph(fitted: Fitted, results: Results) -> str:
    sentences = [
        *_data(fitted),
        *_model(fitted),
        *_inference(fitted, results),
        *_checks(fitted, results),
    ]
    return " ".join(
        [*sentences, f"The analysis used survmix {VERSION}, with seed {fitted.job.spec.seed}."]
    )


def _and(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _name(distribution: str) -> str:
    return NAMES.get(distribution, distribution.replace("-", " ").replace("weibull", "Weibull"))


def _data(fitted: Fitted) -> Iterator[str]:
    dataset = fitted.job.dataset
    yield _lifetimes(dataset) if fitted.job.spec.is_lifetime else _values(fitted)
    if subset := fitted.job.spec.data.subset:
        kept = [f"{name} = {' or '.join(values)}" for name, values in subset.items()]
        yield f"Only rows with {_and(kept)} were used."
    for name, before in dataset.unpooled.items():
        if pools := [
            level for level in as_factor(dataset.columns[name]).levels if level not in before.levels
        ]:
            yield f"Levels of {name} were pooled, as {_and(pools)}."
    if dataset.ledger.dropped:
        yield f"Rows with missing values ({dataset.ledger.dropped:,}) were left out."


def _values(fitted: Fitted) -> str:
    dataset, response = fitted.job.dataset, fitted.job.spec.response
    trials = (
        ""
        if dataset.values.trials is None
        else f", out of {int(dataset.weights @ dataset.values.trials):,} trials in all"
    )
    return f"We analysed {int(dataset.weights.sum()):,} observations of {response.name}{trials}."


def _lifetimes(dataset: Dataset) -> str:
    times, weights = dataset.lifetimes, dataset.weights
    kinds = {
        "exact event times": times.exact,
        "interval-censored events": times.event & ~times.exact,
        "right-censored times": ~times.event,
    }
    counts = [f"{int(weights @ rows):,} {kind}" for kind, rows in kinds.items() if rows.any()]
    entry = "" if times.entry is None else ", allowing for delayed entry"
    return f"We analysed {int(weights.sum()):,} individuals ({_and(counts)}){entry}."


def _model(fitted: Fitted) -> Iterator[str]:
    parts = [
        f"{terms.text} in the {name.replace('_', ' ')}"
        for name, terms in fitted.formulas.items()
        if terms != Terms()
    ]
    terms = f"with {_and(parts)}" if parts else "without covariates"
    spec, random = fitted.job.spec, fitted.random
    law = (
        "Cox's proportional-hazards model"
        if spec.is_cox
        else f"the {_name(str(spec.distribution))} distribution"
    )
    strata = f", and a separate baseline for each {_and(list(spec.strata))}" if spec.strata else ""
    if spec.incidence:
        yield f"We used a {'marginal ' * bool(spec.cluster)}mixture cure model, {terms}{strata}."
        yield f"The incidence was the logit of being susceptible, and the susceptible's times followed {law}."
        yield from ["Those who outlasted the last event were taken as cured."] * spec.is_cox
    elif isinstance(family := fitted.fit.model.family, Glm):
        subject = (
            f"After the {spec.transform.name} transformation, they" if spec.transform else "They"
        )
        link = f" and the {family.link_name} link" * (family.link_name != "identity")
        yield f"{subject} were modelled by {law}{link}, {terms}."
        yield from ["The variance had a free multiplier, for overdispersion."] * spec.quasi
        yield from ["The model had a share of structural zeros."] * bool(spec.zero_inflation)
        yield from ["Natural mortality was estimated along with it."] * bool(spec.natural_mortality)
    else:
        yield f"Times were modelled by {law}, {terms}{strata}."
    if spec.is_cox and fitted.job.dataset.lifetimes.has_intervals and spec.ties != "grouped":
        yield "Each event was placed at the inspection that found it."
    if (clusters := cluster_factor(fitted.job)) and spec.cluster:
        yield f"Each {spec.cluster.text} (n = {len(clusters.levels):,}) was taken as a cluster."
    if frailty := spec.frailty:
        power = "" if frailty.power is None else f", with power {frailty.power:g}"
        (group,), law = random.groups, _name(frailty.distribution)
        yield f"Each {group.name} (n = {len(group.levels):,}) had a shared frailty from the {law} distribution{power}."
    for g, group in enumerate(() if frailty else random.groups):
        own = [d for d in random.reading_order if random.effects[d].grouping == g]
        effects = [
            f"an intercept in the {predictor}"
            if term == "Intercept"
            else f"a slope of {term} in the {predictor}"
            for predictor, term in (random.names[d].split(":", 1) for d in own)
        ]
        blocks = len({random.effects[d].block for d in own})
        relation = "" if len(own) == 1 else "independent " if blocks == len(own) else "correlated "
        name = group.name.replace(EACH_ROW, "row")
        law = _and(list(dict.fromkeys(_name(entry.distribution) for entry in spec.random)))
        had = f"{relation}{law} random effects: {_and(effects)}"
        had = had if len(own) > 1 else f"a {law} random {effects[0].split(' ', 1)[1]}"
        yield f"Each {name} (n = {len(group.levels):,}) had {had}."
    yield f"The model was fitted by {method_words(fitted)}."
    if selected := spec.selected:
        start = _and(
            [f"{text} in the {name.replace('_', ' ')}" for name, text in selected.start.items()]
            or ["no terms"]
        )
        yield (
            f"Its terms were chosen by stepwise tests at the {selected.alpha:g} level, starting from {start}; "
            f"p-values and intervals do not allow for that."
        )
    if assumed := [words for name, words in ASSUMED.items() if name in spec.assume]:
        yield f"We assumed that {_and(assumed)}."


def _inference(fitted: Fitted, results: Results) -> Iterator[str]:
    tables = results.tables
    if fitted.fit.draws:
        yield prior_words(fitted.job, fitted.random)
        yield f"R-hat was at most {fitted.fit.draws.r_hat.max():.3f}. Intervals are central 95% posterior intervals."
        return
    if fitted.fit.robust:
        among = (
            " F tests, with degrees of freedom from the clusters" if fitted.strata else " χ² tests"
        )
        yield f"Terms were tested by robust type III Wald{among}."
    elif fitted.fit.model.penalised:
        few = ", with a correction for few groups" * bool(fitted.strata)
        yield f"Tests, and the intervals of coefficients and means, were from penalised likelihood ratios{few}."
    elif fitted.fit.method.name == "h-likelihood" and fitted.strata:
        yield "Terms were tested by type III Wald F tests, with containment degrees of freedom."
    elif fitted.fit.method.name in LINEAR and fitted.fit.method.df in DF_WORDS:
        words = f", with {DF_WORDS[fitted.fit.method.df]}" * bool(fitted.random.effects)
        yield f"Terms were tested by type III F tests{words}."
    elif len(tables["anova"]):
        kind = "likelihood-ratio" if fitted.tests_by_ratio else "Wald"
        yield (
            f"Terms were tested by type III {kind} F tests, with containment degrees of freedom and a correction for "
            f"the bias of maximum likelihood {'when groups are few' if fitted.random.effects else 'in small samples'}."
            if fitted.strata
            else f"Terms were tested by type III {kind} χ² tests."
        )
    if fitted.is_profiled(0) and not fitted.fit.model.penalised:
        yield "The location's coefficients, means and contrasts have profile-likelihood intervals."
    if any(code == "infinite-estimate" for code, _ in results.warnings):
        instead = (
            ""
            if fitted.job.spec.lacks_likelihood
            else "; their tests and one-sided intervals are by likelihood ratios"
        )
        yield f"Some coefficients were infinite, and the others were taken at their limits{instead}."
    if fitted.random.effects:
        pseudo = " Both were taken from the last linearised model." * (
            fitted.fit.method.name in PSEUDO
        )
        yield (
            "Variances were tested by likelihood ratios, allowing for the boundary, and have "
            f"profile-likelihood intervals.{pseudo}"
        )
    if "doses" in tables:
        yield "Effective doses have Fieller's 95% limits."
    if "mortality" in tables:
        yield (
            "Predicted survival has 95% delta-method intervals, which were inverted for quantiles."
            if fitted.job.spec.is_cox
            else "Predicted survival and quantiles have 95% delta-method intervals."
        )
        if "corrected" in tables["mortality"]:
            yield "Mortality was corrected for the control by Abbott's formula."
    if "contrasts" in tables:
        methods = [
            ADJUSTMENTS[method]
            for method in tables["contrasts"].adjust.unique()
            if method != "none"
        ]
        adjusted = (
            f"adjusted by {_and(methods)}" if methods else "without adjustment for multiplicity"
        )
        scale = "hazard" if fitted.job.spec.is_cox else "time"
        scale += " and of log odds" * bool(fitted.job.spec.incidence)
        scale = f"log {scale}" if fitted.job.spec.is_lifetime else "the linear predictor"
        yield f"Estimated marginal means were compared on the scale of {scale}, {adjusted}."


def _checks(fitted: Fitted, results: Results) -> Iterator[str]:
    if "comparison" in results.tables:
        names = [_name(name) for name in results.tables["comparison"].model]
        models = (
            f"Models with {_and(names)} frailty"
            if fitted.job.spec.is_cox
            else f"The {_and(names)} distributions"
        )
        if fitted.job.spec.compare.effects:
            models = f"Models with {_and(names)} random effects"
        yield f"{models} were compared by AIC."
    for test, residual, statistic, _, p_value, *_ in results.tests:
        if (test, residual) == ("proportional-hazards", "global") and p_value >= 0:
            yield f"Proportional hazards were checked by a score test for trends in time ({p_words(p_value)})."
        if test == "short-follow-up" and residual == "all":
            finding = (
                "was too short to tell cure from late events"
                if p_value > 0.05
                else "reached a plateau"
            )
            yield f"By Maller and Zhou's test, follow-up {finding} ({p_words(p_value)})."
        if test == "gradient":
            law = f"The law of the effects ({residual})"
            yield f"{law} was checked by its gradient function (bootstrap {p_words(p_value)})."
        if test == "overdispersion":
            yield f"Pearson's χ² was {statistic:.2g} times its degrees of freedom ({p_words(p_value)})."
        if test == "global-envelope":
            source = "posterior predictive" if fitted.fit.draws else "refitted"
            verdict = "which showed misfit" if results.gate_failed else "which showed no misfit"
            yield (
                f"Fit was checked by a global rank envelope test of the {residual} residuals, from "
                f"{fitted.job.spec.envelope.simulations} {source} simulations, {verdict} ({p_words(p_value)})."
            )

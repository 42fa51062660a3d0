"""Whether each hazard ratio holds throughout: score tests, and Schoenfeld residuals."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import special

from survmix_cli.arrays import Array, significant
from survmix_cli.assembly.columns import treatments
from survmix_cli.checks.safeguards.doubt import CLEARLY, Doubt, proportionality_doubt
from survmix_cli.data.terms import INTERCEPT, term_label
from survmix_cli.errors import p_words
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.survival.schoenfeld import draw_schoenfeld
from survmix_cli.inference.coefficients import coefficient_rows
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.prediction.cox_survival import baseline_of
from survmix_cli.results import Results
from survmix_cli.spec.writing import inline
from survmix_cli.stats.score_tests import schoenfeld, share_dead, trend_in_time

MOST_DRAWN = 24


def test_proportional_hazards(fitted: Fitted, results: Results) -> None:
    tests = _tests(fitted)
    results.tests += [("proportional-hazards", name, *test) for name, test in tests.items()]
    if tests and tests["global"][2] < 0.05:
        results.warn(*_doubt(fitted, tests).warning())


def changing_ratios(fit: Callable[[], Fitted]) -> Iterator[Doubt]:
    if (tests := _tests(fit())) and tests["global"][2] < CLEARLY:
        yield _doubt(fit(), tests)


def _doubt(fitted: Fitted, tests: dict[str, tuple[float, int, float]]) -> Doubt:
    terms, spec = fitted.formulas["hazard"], fitted.job.spec
    tested = [term for term in terms.terms if term_label(term) in tests]
    worst = min(tested, key=lambda term: tests[term_label(term)][2])
    mend = f"To let it change, use a parametric distribution, with `scale: {term_label(worst)}`"
    factors = treatments(fitted.job.dataset, fitted.formulas)
    if len(worst) == 1 and not fitted.random.effects and worst[0].label in factors:
        strata = inline([*spec.strata, worst[0].label])
        mend = f"To give each its own curve, write `strata: {strata}` and `hazard: {terms.without(worst).text}`"
    finding = (
        f"Hazard ratios change with time ({p_words(tests['global'][2])}), most clearly that of "
        f"{term_label(worst)}. Each is an average over this follow-up, and mispredicts early and late."
    )
    return proportionality_doubt(("hazard",), finding, mend)


def add_proportional_hazards(fitted: Fitted, results: Results) -> None:
    if not len(fitted.fit.model.designs[0]):
        return
    test_proportional_hazards(fitted, results)
    residuals = _residuals(fitted, baseline_of(fitted.fit))
    if len(residuals):
        results.tables["schoenfeld"] = residuals
        shown = residuals[residuals.term.isin(residuals.term.unique()[:MOST_DRAWN])]
        axis = fitted.job.time_axis
        results.figures["schoenfeld"] = lambda figure: draw_schoenfeld(figure, shown, axis)


def _tests(fitted: Fitted) -> dict[str, tuple[float, int, float]]:
    if not len(fitted.fit.model.designs[0]):
        return {}
    fit, baseline, design = fitted.maximised, baseline_of(fitted.fit), fitted.designs["hazard"]
    score, covariance, by_row, cross = trend_in_time(baseline, fit.maximum.solution.covariance)
    covariance, clusters = fitted.inference.trend_covariance(covariance, by_row, cross)
    scale = np.abs(baseline.partial.risk.counts.sum())

    def test(columns: Array) -> tuple[float, int, float]:
        columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        values, vectors = np.linalg.eigh(columns.T @ covariance @ columns)
        kept = values > 1e-10 * scale
        statistic = float(((score @ columns @ vectors[:, kept]) ** 2 / values[kept]).sum())
        if not 0 < (df := int(kept.sum())) < clusters:
            return np.nan, df, np.nan
        if np.isinf(clusters):
            return statistic, df, special.chdtrc(df, statistic)
        # Hotelling's test of the clusters' mean score.
        return statistic, df, special.fdtrc(df, clusters - df, statistic * (1 / df - 1 / clusters))

    coordinates = fit.prepared.bases[0].coordinates * fit.prepared.bases[0].independent
    terms = design.terms.without(INTERCEPT).terms
    by_term = {term_label(term): test(coordinates[:, design.of_term(term)]) for term in terms}
    by_term = {name: result for name, result in by_term.items() if result[1]}
    return by_term | {"global": test(np.eye(len(score)))}


def _residuals(fitted: Fitted, baseline: Baseline) -> pd.DataFrame:
    fit, risk = fitted.fit, baseline.partial.risk
    names, contrasts = coefficient_rows(fitted)
    places = np.flatnonzero([name.startswith("hazard:") for name in names])
    contrasts = contrasts[places, fit.model.spans[0]]
    order = np.argsort(risk.steps.times, kind="stable")
    estimates = contrasts @ fit.theta[fit.model.spans[0]]
    by_step = {
        "time": significant(np.exp(risk.steps.times)),
        "share_dead": share_dead(baseline),
        "events": risk.step_deaths.astype(int),
    }
    columns = {"term": np.repeat([names[j].removeprefix("hazard:") for j in places], risk.size)}
    columns |= {name: np.tile(values[order], len(places)) for name, values in by_step.items()}
    columns["estimate"] = np.repeat(estimates, risk.size)
    columns["residual"] = (contrasts @ schoenfeld(baseline)[order].T).ravel()
    information = baseline.partial.information(baseline.model.designs[0].T)
    variances = np.vecdot(contrasts @ np.linalg.inv(information), contrasts) * risk.counts.sum()
    columns["std_error"] = np.sqrt(np.repeat(variances, risk.size) / columns["events"])
    return pd.DataFrame(columns)

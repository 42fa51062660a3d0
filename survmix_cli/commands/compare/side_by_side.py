"""`survmix compare` without likelihoods: one model under several methods, or marginal models by QIC."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from survmix_cli.assembly.job import Job
from survmix_cli.commands.fit import add_estimates
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.inference.tables import NUMBERS
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import (
    data_table,
    describe_fit,
    summary_row,
    warn_of_data,
    warn_of_model,
)

MOST_DRAWN = 12  # parameters


def fit_each(
    jobs: dict[str, Job], fit: Callable[[Job], Fitted], results: Results
) -> dict[str, Fitted]:
    """Fit each job. One without an estimate is warned of and left out, unless none has any."""
    fits = dict[str, Fitted]()
    for done, (name, job) in enumerate(jobs.items()):
        job.progress("Fitting", done, len(jobs))
        try:
            fits[name] = fit(job)
        except EstimationError as error:
            if done == len(jobs) - 1 and not fits:
                raise
            results.warn("not-fitted", f"{name} could not be estimated: {error}")
    return fits


def add_methods(job: Job, results: Results) -> Results:
    methods, parts = job.spec.compare.methods, dict[str, pd.DataFrame]()
    names: list[str] = [method.name for method in methods]
    names = [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names, 1)]
    jobs = [job.with_spec(**job.spec.fitted_by(method)) for method in methods]
    for name, fitted in fit_each(dict(zip(names, jobs, strict=True)), fit_spec, results).items():
        of_method = add_estimates(fitted, describe_fit(fitted))
        results.tables.setdefault("data", of_method.tables["data"])
        parts[name] = _parameters(of_method.tables)
        for warning in of_method.warnings:
            results.warn(*warning)
    suffixes = {"estimate": "", "std_error": "_se"}
    columns = {name + end: parts[name][key] for name in parts for key, end in suffixes.items()}
    results.tables["methods"] = pd.concat(columns, axis=1).rename_axis("parameter").reset_index()
    drawn, axis = ["estimate", "conf_low", "conf_high"], "Estimate, and 95% interval"
    marks = [
        Interval._make([parameter, name, *part.loc[parameter, drawn], ""])
        for parameter in results.tables["methods"].parameter[:MOST_DRAWN]
        for name, part in parts.items()
        if parameter.startswith(f"{job.spec.main}:") and parameter in part.index
    ]
    results.figures["methods"] = lambda figure: draw_intervals(figure, marks, axis, log=False)
    results.note(
        "Standard errors are those that each method's tests use, with any adjustment for few groups."
    )
    if any(method.cluster for method in methods):
        results.note(
            "`gee` is fitted without `random`. It describes the average over groups, not a typical one."
        )
    return results


def _parameters(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    fixed = tables["coefficients"]
    fixed = fixed.assign(std_error=fixed.adjusted_std_error.fillna(fixed.std_error))
    parts = [fixed.set_index(fixed.predictor + ":" + fixed.term)[NUMBERS]]
    if (random := tables.get("random")) is not None:
        random = random[random.parameter != "working_correlation"]
        names = random.parameter + " of " + random.effect + " by " + random.group
        parts.append(random.set_index(names)[NUMBERS])
    if (anova := tables.get("anova")) is not None:
        # A χ² over its df is an F.
        ratios = anova.statistic / np.where(anova.df_den.isna(), anova.df, 1)
        names = "F of " + anova.predictor + ":" + anova.term
        parts.append(ratios.set_axis(names).to_frame("estimate"))
    return pd.concat(parts).astype(float)


def add_marginal_comparison(jobs: dict[str, Job], results: Results) -> Results:
    fits = fit_each(jobs, fit_spec, results)
    first, rows = next(iter(fits.values())), []
    for name, fitted in fits.items():
        summary, source = summary_row(fitted), fitted.job.loaded.source
        forms = {(fit.job.spec.distribution, fit.job.spec.transform) for fit in (first, fitted)}
        if np.isnan(summary["qic"]) or len(forms) > 1:
            message = "QIC compares marginal models of one distribution: normal, gamma, Poisson or binomial"
            mend = "Test terms with `select`."
            raise source.error(("distribution",), f"{message}, with no terms in `scale`. {mend}")
        shown = {key: summary[key] for key in ("distribution", "method", "df", "qic")}
        rows.append({"model": name} | shown)
        warn_of_model(fitted, results)
    results.tables.setdefault("data", data_table(first.job, first.formulas, first.random))
    warn_of_data(first.job, results)
    table = results.tables["comparison"] = pd.DataFrame(rows)
    table["delta_qic"] = table.qic - table.qic.min()
    results.note(
        f"{table.model[table.qic.idxmin()]} has the lowest QIC. Marginal models have no likelihood, and no AIC."
    )
    return results


def working_structures(job: Job) -> dict[str, Job]:
    """A job for each working correlation that the spec has the columns for."""
    method = job.spec.method
    assert method
    changes = {n: {"correlation": n, "order": None} for n in ("independence", "exchangeable")}
    if method.order:
        changes |= {name: {"correlation": name} for name in ("ar1", method.correlation)}
    return {name: job.with_spec(method=method.model_copy(update=changes[name])) for name in changes}

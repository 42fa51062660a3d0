"""`survmix predict`: what the model predicts for each treatment, or for new rows."""

from survmix_cli.assembly.columns import treatments
from survmix_cli.assembly.job import Job
from survmix_cli.data.new_rows import read_new_rows
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.controls import control_level
from survmix_cli.inference.grid import MOST_ROWS, Grid, model_columns
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import fit_and_describe


def run(job: Job) -> Results:
    return add_predictions(*fit_and_describe(job))


def add_predictions(fitted: Fitted, results: Results) -> Results:
    fitted.job.progress("Predicting", 0, None)
    fitted.outcome.add_predictions(_grid(fitted).estimable(results), results)
    return results


def _grid(fitted: Fitted) -> Grid:
    job, settings = fitted.job, fitted.job.spec.predict
    if settings.data:
        names = list(dict.fromkeys([*model_columns(fitted), *job.spec.strata]))
        columns, rows = read_new_rows(job.loaded, job.dataset, names, MOST_ROWS)
        return Grid(fitted, {"row": rows + 1} | columns, len(rows), ("predict", "data"))
    names = treatments(job.dataset, fitted.formulas) if settings.by is None else list(settings.by)
    names += job.spec.strata
    if control := control_level(fitted):
        names.append(control[0])
    return Grid.crossing(fitted, names, settings.at, ("predict", "by"))

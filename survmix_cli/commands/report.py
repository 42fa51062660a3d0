"""`survmix report`: every analysis of one fit, in sections, with a paragraph on the methods."""

from collections.abc import Callable

import pandas as pd

from survmix_cli.assembly.job import Job
from survmix_cli.checks.envelope import add_envelope, check_possible
from survmix_cli.commands.compare.command import add_comparison
from survmix_cli.commands.describe import add_description
from survmix_cli.commands.diagnose import add_diagnostics
from survmix_cli.commands.fit import add_estimates
from survmix_cli.commands.means import add_means, predictors_with_means
from survmix_cli.commands.predict import add_predictions
from survmix_cli.errors import EstimationError, InputError
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import fit_and_describe
from survmix_cli.summaries.methods_text import methods_paragraph


def run(job: Job) -> Results:
    fitted, model = fit_and_describe(job)
    whole, data = Results(), Results({"data": model.tables.pop("data")})

    def checks() -> Results:
        check_possible(job)
        return add_envelope(fitted, Results())

    parts: list[tuple[str, str, Callable[[], Results]]] = [
        ("Data", "describe", lambda: add_description(job, data)),
        ("Model", "fit", lambda: add_estimates(fitted, model)),
        ("Predictions", "predict", lambda: add_predictions(fitted, Results())),
    ]
    if predictors_with_means(fitted) or job.spec.means.dose:
        parts.append(("Means and contrasts", "means", lambda: add_means(fitted, Results())))
    compare = job.spec.compare
    if compare.distributions or compare.effects or compare.methods:
        title = "Other methods" if compare.methods else "Other distributions"
        parts.append((title, "compare", lambda: add_comparison(job, Results())))
    parts += [
        ("Goodness of fit", "envelope", checks),
        ("Diagnostics", "diagnose", lambda: add_diagnostics(fitted, Results())),
    ]
    for title, key, analyse in parts:
        try:
            _merge(whole, title, analyse())
        except (EstimationError, InputError) as error:
            if isinstance(error, InputError) and (
                (key in job.loaded.written and error.keys != ("method",))
                or error.keys == ("control",)
            ):
                raise  # the user's own setting is at fault, not a default that suits this model badly
            whole.warn("left-out", f"The report has no section '{title}': {error}")
    whole.methods = methods_paragraph(fitted, whole)
    return whole


def _merge(whole: Results, title: str, part: Results) -> None:
    for name, table in list(part.tables.items()):
        if name not in whole.tables:
            whole.tables[name] = table
        elif "kind" in table and name != "fractions":  # observed and predicted rows share a table
            whole.tables[name] = pd.concat([whole.tables[name], table], ignore_index=True)
        else:
            del part.tables[name]
    whole.sections[title] = part
    whole.figures |= part.figures
    whole.tests += [test for test in part.tests if test[:2] not in [t[:2] for t in whole.tests]]
    whole.gate_failed |= part.gate_failed
    for warning in part.warnings:
        whole.warn(*warning)

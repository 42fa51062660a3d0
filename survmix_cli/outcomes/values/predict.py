"""`survmix predict` for counts, proportions and measurements."""

import pandas as pd

from survmix_cli.inference.grid import Grid
from survmix_cli.outcomes.values.expected import expected, has_marginal
from survmix_cli.outcomes.values.response import mixture_parts, response_name
from survmix_cli.results import Results
from survmix_cli.summaries.interval_figure import interval_figure

MOST_DRAWN = 120


def add_expected(grid: Grid, results: Results) -> None:
    fitted = grid.fitted
    both = has_marginal(fitted, results)
    kinds = ["conditional", "marginal"] if both else [fitted.estimator.population]
    flags = {"extrapolated": grid.beyond_the_data()}
    estimates = {kind: expected(grid, both and kind == "marginal") for kind in kinds}
    tables = [grid.table({"kind": [kind] * grid.size} | estimates[kind] | flags) for kind in kinds]
    table = results.tables["predictions"] = pd.concat(tables, ignore_index=True)
    if grid.size <= MOST_DRAWN:
        names, axis = grid.names() * len(kinds), response_name(fitted.job.spec)
        panels = [kind.title() * both for kind in table.kind]
        results.figures["predicted"] = interval_figure(table, names, axis, False, panels, of="mean")
    grid.explain(results)
    results.note("The intervals are of the mean response, and not of a new observation.")
    if both:
        typical = "the median response of " * bool(fitted.job.spec.transform) + "a typical group"
        results.note(
            f"`conditional` is {typical}; `marginal` is the mean over all groups and rows."
        )
    if extra := mixture_parts(fitted):
        results.note(f"Predictions include the {extra}.")

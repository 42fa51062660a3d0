"""`survmix predict` for counts, proportions and measurements."""

import pandas as pd

from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.inference.grid import Grid
from survmix_cli.outcomes.values.expected import expected, has_marginal
from survmix_cli.outcomes.values.response import response_name
from survmix_cli.results import Results

MOST_DRAWN = 120


def add_expected(grid: Grid, results: Results) -> Results:
    fitted = grid.fitted
    both = has_marginal(fitted, results)
    kinds = ["conditional", "marginal"] if both else [fitted.estimator.population]
    flags = {"extrapolated": grid.beyond_the_data()}
    tables = [
        grid.table(
            {"kind": [kind] * grid.size}
            | expected(grid, len(kinds) > 1 and kind == "marginal")
            | flags
        )
        for kind in kinds
    ]
    results.tables["predictions"] = pd.concat(tables, ignore_index=True)
    if grid.size <= MOST_DRAWN:
        marks = [
            Interval(
                kind.title() * (len(kinds) > 1), name, row.mean, row.conf_low, row.conf_high, ""
            )
            for kind, table in zip(kinds, tables, strict=True)
            for name, row in zip(grid.names(), table.itertuples(), strict=True)
        ]
        axis = response_name(fitted.job.spec)
        results.figures["predicted"] = lambda figure: draw_intervals(figure, marks, axis, log=False)
    grid.explain(results)
    results.note("The intervals are of the mean response, and not of a new observation.")
    if len(kinds) > 1:
        typical = (
            "the median response of a typical group"
            if fitted.job.spec.transform
            else "a typical group"
        )
        results.note(
            f"`conditional` is {typical}; `marginal` is the mean over all groups and rows."
        )
    if extra := [
        name.replace("_", " ") for name in fitted.designs if name not in ("location", "scale")
    ]:
        results.note(f"Predictions include the {' and '.join(extra)}.")
    return results

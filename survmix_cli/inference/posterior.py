"""The tables and figures that only a sampled fit has."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.chains import draw_chains
from survmix_cli.inference.coefficients import coefficient_rows
from survmix_cli.inference.variance_tables import COLUMNS
from survmix_cli.results import Results
from survmix_cli.sampling.draws import TAILS, Draws
from survmix_cli.summaries.fit_summary import table

MOST_DRAWN = 16


def _components(fitted: Fitted, draws: Draws) -> Iterator[tuple[str, str, str, Array]]:
    """Each variance and correlation, as (chains, draws)."""
    for effects, values in fitted.components(draws.chains).items():
        group = fitted.random.group_of(effects[0])
        kind = ("variance", "correlation")[len(effects) - 1]
        yield group.name, fitted.random.names_of(*effects), kind, values


def variance_table(fitted: Fitted, draws: Draws) -> pd.DataFrame:
    rows = [
        (*names, own.mean(), own.std(), np.nan, *np.quantile(own, TAILS))
        for *names, own in _components(fitted, draws)
    ]
    return table(rows, COLUMNS)


def add_chains(fitted: Fitted, draws: Draws, results: Results) -> None:
    names, rows = coefficient_rows(fitted)
    traces = dict(zip(names, np.moveaxis(draws.chains @ rows.T, -1, 0), strict=True))
    traces |= {
        f"{kind} of {effect} by {group}": own
        for group, effect, kind, own in _components(fitted, draws)
    }
    chain, draw = np.indices(draws.chains.shape[:2]).reshape(2, -1) + 1
    results.tables["draws"] = pd.DataFrame(
        {"chain": chain, "draw": draw} | {n: own.ravel() for n, own in traces.items()}
    )
    shown = dict(list(traces.items())[-MOST_DRAWN:])
    results.figures["chains"] = lambda figure: draw_chains(figure, shown)

"""The susceptible and cured fractions of a cure model."""

import numpy as np
import pandas as pd
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import codes_or_values, treatments
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.survival.curves import draw_curves
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import Grid
from survmix_cli.model.design_df import t_critical
from survmix_cli.model.pooling import pooled
from survmix_cli.outcomes.times.curves import curve_plot
from survmix_cli.outcomes.times.forecast import Forecast, kinds
from survmix_cli.outcomes.times.plateau import follow_up_table
from survmix_cli.results import Deferred, Results
from survmix_cli.summaries.interval_figure import interval_figure

MOST_DRAWN, FEW_DOSES = 120, 12
PROFILE_BUDGET = 300_000  # fractions × distinct rows


def add_cure_results(fitted: Fitted, results: Results) -> None:
    names = treatments(fitted.job.dataset, {"incidence": fitted.formulas["incidence"]})
    columns, terms = fitted.job.dataset.columns, fitted.formulas["incidence"]
    numeric = [name for name in terms.columns if name not in names]
    if doses := [n for n in numeric if len(np.unique(codes_or_values(columns[n]))) <= FEW_DOSES]:
        grid = Grid.observed(fitted, [*names, *doses], ("incidence",))
    else:
        grid = Grid.crossing(fitted, names, {}, ("incidence",))
    add_fractions(grid.estimable(results, len(fitted.designs) - 1), results)
    results.tables["follow_up"] = follow_up_table(fitted)
    grid.explain(results)
    results.figures["susceptible"] = Deferred(draw_curves, lambda: [curve_plot(fitted, True)])
    results.note(
        "`incidence` is the logit of being susceptible: a positive coefficient means fewer are cured."
    )


def profiled_limits(logits: Combinations) -> Array:
    """Profile limits, if affordable: with a doubtful plateau the likelihood falls slowly towards π = 1."""
    affordable = len(logits.rows) * pooled(logits.fitted.fit.model).rows <= PROFILE_BUDGET
    return (logits.profile_limits if affordable else logits.limits)(t_critical(logits.df))


def add_fractions(grid: Grid, results: Results) -> None:
    fitted, rows = grid.fitted, grid.rows()
    logits = fitted.combinations(len(rows.designs) - 1, rows.designs[-1], rows.offsets[-1])
    value, (low, high) = logits.middle, fitted.outcome.mean_limits(logits)
    low = np.where(logits.sides < 0, -np.inf, low)
    high = np.where(logits.sides > 0, np.inf, high)
    first, *rest = kinds(fitted)
    tables = [_table(grid, first, value, logits.error, low, high)]
    if rest and any(name.startswith("incidence:") for name in fitted.random.names):
        estimate = Forecast(grid, "marginal").predictor.susceptible_logit()
        marginal = [part[:, 0] for part in estimate.interval(fitted.fit.covariance, np.ones(1))]
        # The conditional limits are carried over, in standard errors, so that they keep their skew.
        ends = [marginal[0] + marginal[1] * (end - value) / logits.error for end in (low, high)]
        ends = ends if estimate.draws is None else marginal[2:]
        limits = [np.where(logits.sides, np.nan, part) for part in (marginal[1], *ends)]
        tables.append(_table(grid, "marginal", np.where(logits.sides, value, marginal[0]), *limits))
    results.tables["fractions"] = pd.concat(tables, ignore_index=True)
    if grid.size <= MOST_DRAWN:
        by = f", by {', '.join(grid.settings)}" if grid.settings else ""
        axis = f"Fraction that is susceptible{by}"
        axis += f" ({tables[-1].kind[0]})" * (len(tables) > 1)
        shown = tables[-1][["susceptible", "susceptible_low", "susceptible_high"]]
        shown.columns = "estimate", "conf_low", "conf_high"
        results.figures["fractions"] = interval_figure(shown, grid.names(), axis)


def _table(
    grid: Grid, kind: str, logit: Array, error: Array, low: Array, high: Array
) -> pd.DataFrame:
    names = [f"{name}{end}" for name in ("susceptible", "cured") for end in ("", "_low", "_high")]
    shares = dict(zip(names, special.expit([logit, low, high, -logit, -high, -low]), strict=True))
    shares["std_error"] = shares["susceptible"] * shares["cured"] * error
    return grid.table({"kind": [kind] * grid.size} | shares)

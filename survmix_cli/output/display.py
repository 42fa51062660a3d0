"""Tables as a person reads them, on the terminal, a page or in a manuscript."""

import math
import re
from typing import Any, NamedTuple

from pandas import DataFrame

from survmix_cli.output.formats import plain_columns
from survmix_cli.output.messages import printable

# Tables with a row for each individual, group or step have no title here: they are left to their files.
TITLES = {
    "data": "What was read",
    "trace": "Selection",
    "summary": "Model",
    "coefficients": "Coefficients",
    "anova": "Type III tests",
    "time_ratios": "Time ratios",
    "hazard_ratios": "Hazard ratios",
    "odds_ratios": "Odds ratios",
    "ratios": "Ratios",
    "predictions": "Predictions",
    "doses": "Dose for a given response",
    "potency": "Potency",
    "control": "Against the control",
    "fractions": "Susceptible and cured fractions",
    "follow_up": "Plateaus",
    "random": "Random effects",
    "counts": "Counts",
    "quantiles": "Time until a share has had the event",
    "curves": "Survival",
    "mortality": "Mortality",
    "susceptible_quantiles": "Time until a share of the susceptible has had the event",
    "ratio_curves": "Hazard ratios over time",
    "restricted_means": "Mean time up to a horizon",
    "means": "Estimated marginal means",
    "contrasts": "Contrasts",
    "comparison": "Comparison",
    "performance": "Performance",
    "power": "Smallest design",
    "methods": "Estimates by method",
    "sampling": "Sampling",
    "simulations": "Envelope",
    "influence": "Most influential",
    "sensitivity": "Sensitivity",
    "tests": "Tests",
}
LIMITS = {"low": "2.5%", "high": "97.5%"}
WITH_LIMITS = "conf", "susceptible", "cured", "marginal", "percent_control", "abbott"
HEADINGS = {
    "std_error": "SE",
    "adjusted_std_error": "adj. SE",
    "adjusted_estimate": "adjusted",
    "p_value": "p",
    "statistic": "stat",
    "probability": "share",
    "delta_aic": "ΔAIC",
    "delta_qic": "ΔQIC",
    **{f"{name}_{end}": text for name in WITH_LIMITS for end, text in LIMITS.items()},
}
LEFT_TO_FILES = {
    "curves": r"(cumulative_)?hazard.*",
    "mortality": r"(corrected_)?std_error",
    "fractions": r"std_error",
    "means": r"mean_std_error",
    "contrasts": r"conf_.*|adjust",
    "comparison": r"converged|method|distribution",
    "sensitivity": r"failed",
    "performance": r"scenario|mean|(median|mse|coverage)_mc_error",
}
USUAL = {"extrapolated": False, "reached": True, "kind": "conditional"}  # not shown if always so
TWO_DECIMALS = ("loglik", "aic", "bic", "delta_aic", "qic", "delta_qic", "statistic", "lr")
AS_GIVEN = ("time", "probability", "horizon", "response", "last_time", "last_event")


class Shown(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool


def shown_columns(name: str, table: DataFrame, most_rows: int | None = None) -> list[Shown]:
    """Format a table's columns. With `most_rows`, give the short form for a screen."""
    if most_rows:
        if name == "influence":
            table = table.sort_values("cook_distance", ascending=False, na_position="first").head(5)
        hidden = [c for c in table if re.fullmatch(LEFT_TO_FILES.get(name, ""), c)]
        hidden += [c for c, usual in USUAL.items() if c in table and (table[c] == usual).all()]
        adjusted = table.get("adjusted_std_error")
        if adjusted is not None and not (adjusted > 1.001 * table.std_error).any():
            hidden.append("adjusted_std_error")
        elif name in ("means", "contrasts") and table.adjusted_std_error.notna().any():
            hidden.append("std_error")  # show the one that the tests use
        if "adjusted_estimate" in table and table.adjusted_estimate.equals(table.estimate):
            hidden.append("adjusted_estimate")
        table = table.drop(columns=hidden).head(most_rows)
    shown = []
    for column, values in plain_columns(table).items():
        if any(value is not None for value in values):
            heading = printable(HEADINGS.get(column, column))
            numeric = not any(isinstance(value, str) for value in values)
            shown.append(Shown(heading, [cell(column, value) for value in values], numeric))
    return shown


def rows_left_out(name: str, table: DataFrame, most_rows: int) -> str:
    more = len(table) - most_rows
    return f"… and {more:,} more rows in {name}.csv" if more > 0 and name != "influence" else ""


def cell(column: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if column in ("df", "df_den") and isinstance(value, int | float) and value >= 1e6:
        return ">1e6"
    if not isinstance(value, float):
        return printable(str(value))
    if column == "p_value":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column in TWO_DECIMALS:
        return f"{value:.2f}"
    if column in ("df", "df_den"):
        return f"{value:.4g}" if value < 1e4 else f"{value:.0f}"
    if column in AS_GIVEN:
        return f"{value:.6g}"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.3g}"
    magnitude = math.floor(math.log10(abs(value)))
    return f"{value:.{max(3 - magnitude, 0) if magnitude >= -1 else 2 - magnitude}f}"

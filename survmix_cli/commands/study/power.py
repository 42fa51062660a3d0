"""A study's results along its scenarios: figures, and the smallest design with enough power."""

import pandas as pd

from survmix_cli.commands.study.performance import DISTANCE
from survmix_cli.commands.study.runner import Replicate
from survmix_cli.errors import listing, quoted, suggestion
from survmix_cli.figures.performance import Curve, draw_performance
from survmix_cli.inference.tables import labelled
from survmix_cli.results import Drawing, Results
from survmix_cli.spec.scenario import Scenario

MOST_PARAMETERS, MOST_CURVES = 8, 8
LEAST_COVERAGE = 0.9


def check_power(scenario: Scenario, replicates: list[Replicate]) -> None:
    if not (power := scenario.study.power):
        return
    fits = [fit for replicate in replicates for fit in replicate.values() if isinstance(fit, dict)]
    names = list(dict.fromkeys(name for fit in fits for name in fit))
    predictors = [f"{p}:" for model in scenario.models.values() for p in model.spec.predictors]
    error, keys = scenario.truth.source.error, ("study", "power")
    if power.of not in names:
        mend = suggestion(power.of, names, "tests")
        raise error(keys, f"no model has a test of {quoted(power.of)}. {mend}")
    is_variance = not power.of.startswith((*predictors, "gradient:", "global-"))
    if is_variance and "variances" not in scenario.study.checks:
        message = "a variance is tested only if the study has `checks: [variances]`. Add that."
        raise error(keys, message)


def _axes(scenario: Scenario, table: pd.DataFrame) -> list[str]:
    """The scenarios' columns. The first runs along a figure."""
    return list(table.columns[1 : 1 + len(scenario.values)]) or ["scenario"]


def _curves(table: pd.DataFrame, axes: list[str], measure: str) -> list[Curve]:
    """One measure's curves. If they would be too many, the last axes are averaged over, without errors."""
    apart = ["model"] * (table.model.nunique() > 1 or len(axes) == 1) + axes[1:]
    while len(apart) > 1 and len(table[apart].drop_duplicates()) > MOST_CURVES:
        apart.pop()
    curves = []
    for levels, rows in table.groupby(apart, sort=False):
        points = rows.groupby(axes[0], sort=False)[[measure, f"{measure}_mc_error"]].mean()
        values, errors = points.to_numpy(float).T
        errors = errors * (len(rows) == len(points))
        title, label = ", ".join(apart), ", ".join(levels)
        curves.append(Curve(title, label, list(points.index), values, errors))
    return curves


def add_figures(scenario: Scenario, results: Results) -> None:
    table = results.tables["performance"]
    axes = _axes(scenario, table)
    for measure, goal in ("bias", 0.0), ("mse", None), ("coverage", 0.95), ("median", None):
        is_distance = measure == "median"
        shown = table[table[measure].notna() & ((table.parameter == DISTANCE) == is_distance)]
        parameters = list(shown.groupby("parameter", sort=False))[:MOST_PARAMETERS]
        if panels := {name: _curves(rows, axes, measure) for name, rows in parameters}:
            title = "MSE" if measure == "mse" else measure.title()
            name = DISTANCE if is_distance else measure
            results.figures[name] = _drawing(panels, axes[0], title, goal)


def _drawing(
    panels: dict[str, list[Curve]], x_name: str, y_name: str, goal: float | None
) -> Drawing:
    return lambda figure: draw_performance(figure, panels, x_name, y_name, goal)


def add_power(scenario: Scenario, results: Results) -> None:
    """Add the power curves, and the smallest design with enough power along the scenarios' first axis."""
    if not (power := scenario.study.power):
        return
    table, sizes = results.tables["performance"], results.tables["scenarios"]
    axes, tested = _axes(scenario, table), table[table.parameter == power.of]
    panels = {power.of: _curves(tested, axes, "rejection_rate")}
    results.figures["power"] = _drawing(panels, axes[0], "Power", power.wanted)
    rows, chosen = tested.scenario.map(sizes.set_index("scenario").rows), []
    for _, designs in tested.groupby(["model", *axes[1:]], sort=False):
        enough = designs.index[designs.rejection_rate >= power.wanted]
        chosen.append(rows[enough].idxmin() if len(enough) else designs.rejection_rate.idxmax())
    best = tested.loc[chosen]
    columns = {"model": best.model, "rows": rows[chosen], "power": best.rejection_rate}
    columns |= {"power_mc_error": best.rejection_rate_mc_error, "failed": best.failed}
    columns |= {"enough": best.rejection_rate >= power.wanted}
    results.tables["power"] = labelled(dict(best[axes].items()), columns).reset_index(drop=True)
    results.note(
        f"`power` has the smallest design that reaches {power.wanted:.0%}; where none is `enough`, it has the best."
    )
    _warn(scenario, power.of, table, results)


def _warn(scenario: Scenario, name: str, table: pd.DataFrame, results: Results) -> None:
    """Warn where the power is not what it seems."""
    tested = table[(table.parameter == name) | table.parameter.str.startswith(f"{name}[")]
    if lacking := [model for model in scenario.models if model not in set(tested.model)]:
        results.note(f"`power` leaves out {listing(lacking)}, which has no {quoted(name)}.")
    if tested.truth.notna().any() and not tested.truth.fillna(0).any():
        message = f"The true {name} is zero, so its power is a rate of false alarms."
        results.warn("power", f"{message} Give it in `truth`.")
    for model, rows in tested.dropna(subset="coverage").groupby("model", sort=False):
        if (share := rows.coverage.mean()) + 2 * rows.coverage_mc_error.mean() < LEAST_COVERAGE:
            finding = f"The intervals of {model} cover the truth only {share:.0%} of the time."
            harm = "Its test may reject too readily: do not plan by its power."
            results.warn("power", f"{finding} {harm}")

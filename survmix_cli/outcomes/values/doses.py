"""The dose that gives a chosen response, such as the LC50, and how potent one treatment is beside another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.data.design import compute
from survmix_cli.errors import quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.results import Results
from survmix_cli.summaries.interval_figure import interval_figure
from survmix_cli.summaries.words import in_a_typical_group

WIDEST = 70.0  # in log dose


class Axis:
    """The dose axis x(dose): the one variable through which the dose enters the location."""

    def __init__(self, fitted: Fitted, name: str) -> None:
        terms = fitted.formulas["location"]
        column = fitted.job.dataset.columns.get(name)
        uses = [v for v in (*terms.variables, *terms.offsets) if name in v.columns]
        alone = len(uses) == 1 and len(uses[0].columns) == 1 and uses[0] in terms.variables
        if alone and isinstance(column, np.ndarray):
            self.doses = np.array([column.min(), column.max()])
            self.plain = uses[0].expression is None
            self.x: Callable[[Array], Array] = lambda dose: compute(uses[0], [dose])
            if (np.diff(self.x(np.linspace(column.min(), column.max(), 50))) > 0).all():
                return
        raise fitted.job.loaded.source.error(
            ("means", "dose"),
            f"to find a dose, `location` must be a straight line in one rising function of the numeric column "
            f"{quoted(name)}, as in `product * log({name})`.",
        )

    def dose(self, x: Array) -> Array:
        """Invert x(dose) by bisection. The result is NaN where no dose gives this x."""
        if self.plain:
            return x
        low, high = np.full(x.shape, -WIDEST), np.full(x.shape, WIDEST)
        for _ in range(60):
            middle = (low + high) / 2
            below = ~(self.x(np.exp(middle)) >= x)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.where((np.abs(low) < WIDEST - 1) & np.isfinite(x), np.exp(low), np.nan)

    @property
    def logarithmic(self) -> bool:
        return bool(abs(np.diff(self.x(np.array([1.0, 10.0, 100.0])), 2)[0]) < 1e-9)


def add_doses(fitted: Fitted, names: list[str], results: Results) -> None:
    settings, scale = fitted.job.spec.means, fitted.outcome.scale(fitted, "location")
    name = str(settings.dose)
    axis = Axis(fitted, name)
    at = {key: values for key, values in settings.at.items() if key != name}
    others = [column for column in names if column != name]
    grid = Grid.crossing(fitted, others, at, ("means", "of"))
    grids = [_at_dose(grid, name, dose) for dose in axis.doses]
    (first, second), (x0, x1) = (at_dose.rows() for at_dose in grids), axis.x(axis.doses)
    slopes = (second.designs[0] - first.designs[0]) / (x1 - x0)
    slope = fitted.combinations(0, slopes)
    origin = first.designs[0] - x0 * slopes
    doses, potencies = [], []
    for response in settings.responses or (0.5, 0.9):
        if not np.isfinite(target := scale.forward(np.array(response))):
            message = f"no dose gives {response:g}. Choose another."
            raise fitted.job.loaded.source.error(("means", "responses"), message)
        _refuse_a_share_of_no_whole(fitted, scale, response)
        needed = fitted.combinations(0, -origin, target - first.offsets[0])
        x, limits = needed.over(slope)
        dose, (low, high) = axis.dose(x), axis.dose(limits)
        extrapolated = ~((dose >= axis.doses[0]) & (dose <= axis.doses[1]))
        columns = {"response": np.full(grid.size, response), "estimate": dose}
        columns |= {"conf_low": low, "conf_high": high, "slope": slope.estimate}
        doses.append(grid.table(columns | {"extrapolated": extrapolated}))
        if grid.size > 1:
            potencies.append(_potency(grid, axis, needed, slope, response))
    table = results.tables["doses"] = pd.concat(doses, ignore_index=True)
    if potencies:
        results.tables["potency"] = pd.concat(potencies, ignore_index=True)
    panels = [f"Response {response:g}" for response in table.response]
    labels, notes = grid.names() * len(doses), np.where(table.extrapolated, "*", "")
    results.figures["doses"] = interval_figure(table, labels, name, not axis.plain, panels, notes)
    grids[0].explain(results)
    _explain(fitted, table, results)


def _at_dose(grid: Grid, name: str, dose: float) -> Grid:
    return replace(grid, settings=grid.settings | {name: np.full(grid.size, dose)})


def _refuse_a_share_of_no_whole(fitted: Fitted, scale: Scale, response: float) -> None:
    """For a measurement or a count, 0.5 is a value of the response, and not half of an effect."""
    values, spec = fitted.job.dataset.values.observed, fitted.job.spec
    if scale.bounded or spec.assumes("all"):
        return
    meant_as_share = 0 < response < 1 and np.median(np.abs(values)) > 2
    if meant_as_share or not values.min() <= response <= values.max():
        raise fitted.job.loaded.source.error(
            ("means", "responses"),
            f"`responses` are values of {quoted(spec.response.name)}, which runs from {values.min():g} to "
            f"{values.max():g}. They are not shares of an effect, since this model has no 0% or 100%. "
            f"In place of {response:g}, give the value that you want, such as half of the untreated mean.",
        )


def _potency(
    grid: Grid, axis: Axis, needed: Combinations, slope: Combinations, response: float
) -> pd.DataFrame:
    """Divide the first treatment's dose by each other's. Parallel lines in log dose give Fieller's limits."""
    fitted, x = grid.fitted, needed.over(slope)[0]
    ratio = axis.dose(x[:1]) / axis.dose(x)
    if axis.logarithmic and np.allclose(slope.rows, slope.rows[0]):
        gap = fitted.combinations(0, needed.rows[0] - needed.rows, needed.offset[0] - needed.offset)
        limits = axis.dose(gap.over(slope)[1] + axis.x(np.ones(1)))
    else:
        limits = needed.relative_limits(slope, axis.dose)
    columns = {"against": [grid.names()[0]] * grid.size, "response": response, "estimate": ratio}
    return grid.table(columns | {"conf_low": limits[0], "conf_high": limits[1]})[1:]


def _explain(fitted: Fitted, table: pd.DataFrame, results: Results) -> None:
    spec = fitted.job.spec
    whom = " of those that would not have died naturally" * bool(spec.natural_mortality)
    kind = fitted.inference.ratio_limits
    results.note(
        f"A dose gives its response{whom}{in_a_typical_group(fitted)}, and has {kind} "
        f"95% limits. A potency above 1 means that less is needed than of the first treatment."
    )
    if table.conf_low.isna().any():
        message = "Where the slope is not shown to differ from zero, a dose has no limits."
        results.warn("no-dose-limits", message)
    if table.extrapolated.any():
        message = "Some doses lie outside those that were tested, and rest on the model alone."
        results.warn("extrapolated", message)

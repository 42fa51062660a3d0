"""The dose that gives a chosen response, such as the LC50, and how potent one treatment is beside another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.data.design import compute
from survmix_cli.errors import quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.results import Results

WIDEST = 70.0  # in log dose


class Axis:
    """x(dose): the one variable through which the dose enters the location."""

    def __init__(self, fitted: Fitted, name: str) -> None:
        terms = fitted.formulas["location"]
        column = fitted.job.dataset.columns.get(name)
        dose_variables = [
            variable for variable in (*terms.variables, *terms.offsets) if name in variable.columns
        ]
        if (
            len(dose_variables) == 1
            and len(dose_variables[0].columns) == 1
            and dose_variables[0] in terms.variables
            and isinstance(column, np.ndarray)
        ):
            self.doses = np.array([column.min(), column.max()])
            self.plain = dose_variables[0].expression is None
            self.x: Callable[[Array], Array] = lambda dose: compute(dose_variables[0], [dose])
            if (np.diff(self.x(np.linspace(column.min(), column.max(), 50))) > 0).all():
                return
        raise fitted.job.loaded.source.error(
            ("means", "dose"),
            f"to find a dose, `location` must be a straight line in one rising function of the numeric column "
            f"{quoted(name)}, as in `product * log({name})`.",
        )

    def dose(self, x: Array) -> Array:
        """NaN where no dose gives this x."""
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
    grid = Grid.crossing(
        fitted, [column for column in names if column != name], at, ("means", "of")
    )
    grids = [
        replace(grid, settings=grid.settings | {name: np.full(grid.size, dose)})
        for dose in axis.doses
    ]
    (first, second), (x0, x1) = (at_dose.rows() for at_dose in grids), axis.x(axis.doses)
    slopes = (second.designs[0] - first.designs[0]) / (x1 - x0)
    slope = fitted.combinations(0, slopes)
    origin = first.designs[0] - x0 * slopes
    doses, potencies = [], []
    for response in settings.responses or (0.5, 0.9):
        if not np.isfinite(target := scale.forward(np.array(response))):
            raise fitted.job.loaded.source.error(
                ("means", "responses"), f"no dose gives {response:g}. Choose another."
            )
        _refuse_a_share_of_no_whole(fitted, scale, response)
        needed = fitted.combinations(0, -origin, target - first.offsets[0])
        x, limits = needed.over(slope)
        dose, (low, high) = axis.dose(x), axis.dose(limits)
        extrapolated = ~((dose >= axis.doses[0]) & (dose <= axis.doses[1]))
        columns = {
            "response": np.full(grid.size, response),
            "estimate": dose,
            "conf_low": low,
            "conf_high": high,
        }
        doses.append(grid.table(columns | {"slope": slope.estimate, "extrapolated": extrapolated}))
        if grid.size > 1:
            potencies.append(_potency(grid, axis, needed, slope, response))
    table = results.tables["doses"] = pd.concat(doses, ignore_index=True)
    if potencies:
        results.tables["potency"] = pd.concat(potencies, ignore_index=True)
    marks = [
        Interval(
            f"Response {row.response:g}",
            label,
            row.estimate,
            row.conf_low,
            row.conf_high,
            "*" * row.extrapolated,
        )
        for label, row in zip(grid.names() * len(doses), table.itertuples(), strict=True)
    ]
    results.figures["doses"] = lambda figure: draw_intervals(
        figure, marks, name, log=not axis.plain
    )
    grids[0].explain(results)
    _explain(fitted, table, results)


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
    """The first treatment's dose over each other's. For parallel lines in log dose, that has Fieller's limits too."""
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
        f"A dose gives its response{whom}{' in a typical group' * bool(fitted.random.effects)}, and has {kind} "
        f"95% limits. A potency above 1 means that less is needed than of the first treatment."
    )
    if table.conf_low.isna().any():
        results.warn(
            "no-dose-limits",
            "Where the slope is not shown to differ from zero, a dose has no limits.",
        )
    if table.extrapolated.any():
        results.warn(
            "extrapolated",
            "Some doses lie outside those that were tested, and rest on the model alone.",
        )

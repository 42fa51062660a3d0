"""Which mean is the control of which."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import codes_or_values
from survmix_cli.data.columns import Factor
from survmix_cli.data.numbers import show, to_number
from survmix_cli.errors import quoted, suggestion
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.grid import Grid, axis_values
from survmix_cli.results import Results


def control_level(fitted: Fitted) -> tuple[str, int | float] | None:
    """The column of the spec's `control`, with its level's code or its value."""
    for name, level in () if fitted.job.spec.natural_mortality else fitted.job.spec.control.items():
        column = axis_values(fitted, name, None, ("control",))
        levels = column.levels if isinstance(column, Factor) else tuple(map(show, column))
        number = to_number(level, ".")
        if level not in levels and number is not None:
            level = show(number)
        if level not in levels:
            mend = suggestion(level, levels, "levels")
            message = f"{quoted(name)} has no level {quoted(level)}. {mend}"
            raise fitted.job.loaded.source.error(("control",), message)
        code = levels.index(level)
        return name, code if isinstance(column, Factor) else float(column[code])
    return None


def controls_of(grid: Grid, of: list[str], results: Results) -> list[int]:
    """For each mean, the control that is otherwise like it; −1 if there is none."""
    control = control_level(grid.fitted)
    name = control[0] if control and control[0] in of else of[0]
    column = grid.settings[name]
    values = codes_or_values(column)
    if not control or control[0] != name:
        control = name, 0 if isinstance(column, Factor) else values.min()
        reference = column.levels[0] if isinstance(column, Factor) else f"{values.min():g}"
        note = f"No `control` is set for {name}, so its reference level, {reference}, stands in."
        results.note(note)
    is_control, linked = values == control[1], _only_the_control_has(grid, name)
    tied = [n for n in linked if len(set(codes_or_values(grid.settings[n])[is_control])) < 2]
    others = grid.names([other for other in of if other not in (name, *tied)], "\0")
    control_rows = {other: row for row, other in enumerate(others) if is_control[row]}
    return [control_rows.get(other, -1) for other in others]


def _only_the_control_has(grid: Grid, name: str) -> set[str]:
    """The factors that have a level for the control alone."""
    cells = [design.cells for design in grid.fitted.designs.values()]
    return {n for n in grid.settings if n != name and any(c.are_linked(name, n) for c in cells)}


def with_the_control_in_each(grid: Grid, slices: Array, by: list[str]) -> tuple[Grid, Array]:
    """Repeat the control in each slice, where it has the rate 0 to itself and every other rate is compared with it."""
    control = control_level(grid.fitted)
    if not control or control[0] in by or control[0] not in grid.settings:
        return grid, slices
    tied = _only_the_control_has(grid, control[0])
    is_control = codes_or_values(grid.settings[control[0]]) == control[1]
    if not tied.intersection(by) or not is_control.any():
        return grid, slices
    others = np.array(grid.names([name for name in by if name not in tied], "\0"), object)
    rows, places = list[int](), list[int]()
    for s in np.unique(slices[~is_control]):
        treated = np.flatnonzero(slices == s)
        rows += [*np.flatnonzero(is_control & (others == others[treated[0]])), *treated]
        places += [s] * (len(rows) - len(places))
    return grid.take(np.array(rows)), np.array(places)

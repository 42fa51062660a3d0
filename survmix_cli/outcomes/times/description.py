"""Observed survival curves, and log-rank tests between them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, members
from survmix_cli.assembly.columns import cross
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.cells import count, crossed, design_columns, is_within
from survmix_cli.checks.safeguards.units import Unit, groupings, missing_units
from survmix_cli.data.dataset import Dataset
from survmix_cli.data.responses.lifetimes import on_grid
from survmix_cli.errors import listing, quoted
from survmix_cli.figures.survival.bands import Band, BandPlot, draw_bands
from survmix_cli.figures.survival.curves import corners
from survmix_cli.figures.survival.group_curves import GroupPanel, draw_group_curves
from survmix_cli.inference.tables import labelled
from survmix_cli.results import Deferred, Results
from survmix_cli.stats.log_rank import between_units, log_rank, scores
from survmix_cli.stats.nonparametric import StepCurve

MOST_DRAWN, MOST_GROUPS_DRAWN = 48, 60


@dataclass(frozen=True)
class Cell:
    """The rows of one treatment."""

    dataset: Dataset
    levels: tuple[str, ...]
    rows: Array
    groupings: tuple[Array, ...] = ()  # those that its errors allow for, the coarsest first

    @cached_property
    def curve(self) -> StepCurve:
        times = self.dataset.lifetimes[self.rows]
        varying = (codes[self.rows] for codes in self.groupings if np.ptp(codes[self.rows]))
        groups = next(varying, None)
        return StepCurve(times.lower, times.upper, times.entered, self.weights, groups)

    @property
    def weights(self) -> Array:
        return self.dataset.weights[self.rows]

    @cached_property
    def end(self) -> float:
        return self.dataset.lifetimes[self.rows].last_seen.max()

    def at_risk(self, times: Array) -> Array:
        lifetimes = self.dataset.lifetimes[self.rows]

        def before(bounds: Array, limits: Array) -> Array:
            order = np.argsort(bounds)
            return np.r_[0, np.cumsum(self.weights[order])][np.searchsorted(bounds[order], limits)]

        entered = before(lifetimes.entered, np.maximum(times, 1e-300))
        return (entered - before(lifetimes.last_seen, times)).astype(int)

    def counts(self) -> dict[str, Any]:
        n, events = int(self.weights.sum()), int(self.weights @ self.curve.event)
        return {"n": [n], "events": events, "censored": n - events, "last_time": self.end}

    def survival(self, times: Array) -> dict[str, Any]:
        """Survival at these times. It is unknown beyond follow-up, and inside an interval in which it falls."""
        curve, step = self.curve, self.curve.passed(times)
        falling = (times > np.r_[curve.start, np.inf][step]) & (np.r_[curve.deaths, 0][step] > 1e-3)
        known = ~falling & ((times <= self.end) | (curve.levels[step] < 1e-9))
        numbers = [curve.levels[step], curve.errors[step], *curve.band[:, step]]
        survival, error, low, high = np.where(known, numbers, np.nan)
        estimates = {"survival": survival, "std_error": error, "conf_low": low, "conf_high": high}
        rest = {"cumulative_hazard": 0 - np.log(survival), "at_risk": self.at_risk(times)}
        return {"time": times, "kind": "observed"} | estimates | rest

    def quantiles(self, probabilities: Array) -> dict[str, Any]:
        curve = self.curve
        low_band = np.where(curve.levels < 1e-9, 0, curve.band[0])
        time, low, high = (
            np.array([curve.time_to(s, 1 - p, earliest=s is low_band) for p in probabilities])
            for s in (curve.levels, low_band, curve.band[1])
        )
        estimates = {"estimate": time, "std_error": np.nan, "conf_low": low, "conf_high": high}
        flags = {"extrapolated": False, "reached": ~np.isnan(time)}
        return {"probability": probabilities, "kind": "observed"} | estimates | flags

    def outline(self, levels: Array) -> tuple[Array, Array]:
        begin = self.dataset.lifetimes[self.rows].entered.min()
        return corners(begin, self.curve.start, self.curve.stop, self.end, levels)


def add_observed_curves(job: Job, names: list[str], results: Results) -> None:
    dataset, settings = job.dataset, job.spec.describe
    codes, levels = cross(dataset, names)
    groups = _groupings(job, names)
    allowed_for = tuple(unit.codes for unit in groups if not job.spec.assumes("independent"))
    pairs = zip(levels, members(codes), strict=True)
    cells = [Cell(dataset, cell_levels, rows, allowed_for) for cell_levels, rows in pairs]
    times = np.unique(settings.times or round_times(dataset))

    def stacked(columns: Callable[[Cell], dict[str, Any]]) -> pd.DataFrame:
        frames = [labelled(dict(zip(names, c.levels, strict=True)), columns(c)) for c in cells]
        return pd.concat(frames, ignore_index=True)

    results.tables |= {
        "counts": stacked(Cell.counts),
        "quantiles": stacked(lambda cell: cell.quantiles(np.unique(settings.quantiles))),
        "curves": stacked(lambda cell: cell.survival(times)),
        "steps": stacked(lambda cell: cell.survival(np.union1d(cell.curve.stop, [cell.end]))),
    }
    group = (groups[-1].name, groups[-1].codes) if groups else None
    if len(cells) > 1:
        _test(job, names, codes, groups, results)
    if len(cells) <= MOST_DRAWN:
        results.figures["observed"] = Deferred(
            draw_bands, lambda: [_band_plot(job, cells, names, times)]
        )
        if group:
            results.figures["groups"] = Deferred(
                draw_group_curves,
                lambda: [[_group_panel(cell, group[1]) for cell in cells], group[0], job.time_axis],
            )
    _explain(cells, results)
    if groups:
        _explain_groups(job, cells, groups, results)


def _groupings(job: Job, names: list[str]) -> list[Unit]:
    """The spec's groupings, and the cages or plots that it implies, the coarsest first."""
    units = groupings(job)
    if job.spec.response.counts or not job.spec.assumes("independent"):
        units += missing_units(job, design_columns(job, names))
    return sorted(units, key=lambda unit: count(unit.codes))


def _test(job: Job, names: list[str], cells: Array, groups: list[Unit], results: Results) -> None:
    dataset, subject = job.dataset, ":".join(names)
    stratum = cross(dataset, [name for name in job.spec.strata if name not in names])[0]
    strata = [(Cell(dataset, (), rows).curve, rows) for rows in members(stratum)]
    groups = [g for g in groups if not is_within(cells, g.codes) or count(g.codes) < count(cells)]
    as_written = job.spec.assumes("independent")
    if as_written or not groups:
        results.tests.append(("log-rank", subject, *log_rank(strata, cells)))
    if not groups:
        return
    by_row = np.empty(len(cells))
    for pooled, rows in strata:
        by_row[rows] = scores(pooled)
    whole = next((unit.codes for unit in groups if is_within(unit.codes, cells)), None)
    blocks = [stratum, *(unit.codes for unit in groups if not is_within(unit.codes, cells))]
    block = max(blocks, key=count)
    units = crossed(block, cells if whole is None else whole)
    test = between_units(by_row, dataset.weights, cells, units, block)
    if not as_written or (whole is not None and test.df_den):
        name = "log-rank-between-groups" if as_written else "log-rank"
        results.tests.append((name, subject, *test))


def _band_plot(job: Job, cells: list[Cell], names: list[str], times: Array) -> BandPlot:
    ticks = np.r_[job.dataset.lifetimes.entered.min(), times[:: -(-len(times) // 7)]]
    bands = []
    for cell in cells:
        levels = cell.curve.levels, *cell.curve.band
        (x, survival), (_, low), (_, high) = map(cell.outline, levels)
        bands.append(Band(cell.levels, x, survival, low, high, cell.at_risk(ticks)))
    return BandPlot(bands, names, job.time_axis, "Survival", ticks)


def _group_panel(cell: Cell, groups: Array) -> GroupPanel:
    codes = groups[cell.rows]
    shown = np.unique(codes)
    shown = shown[:: -(-len(shown) // MOST_GROUPS_DRAWN)]
    parts = [Cell(cell.dataset, (), cell.rows[codes == code]) for code in shown]
    whole, *outlines = (part.outline(part.curve.levels) for part in (cell, *parts))
    return GroupPanel(", ".join(cell.levels), whole, outlines)


def _explain(cells: list[Cell], results: Results) -> None:
    times = cells[0].dataset.lifetimes
    if not times.has_intervals:
        results.note("Observed curves are Kaplan–Meier estimates, with 95% intervals.")
    else:
        results.note(
            "Observed curves are Turnbull estimates, with 95% intervals. They are unknown between inspections, "
            "and an observed quantile is the first inspection by which it had been reached."
        )
    if times.entry is not None:
        early = (c for c in cells if (c.curve.at_risk[c.curve.deaths > 0][:1] < 5).any())
        if few := [f"the curve {quoted(', '.join(c.levels) or 'of all rows')}" for c in early]:
            message = f"Under five had entered by the first event of {listing(few)}."
            results.warn("few-at-risk", f"{message} That distorts all of it.")


def _explain_groups(job: Job, cells: list[Cell], groups: list[Unit], results: Results) -> None:
    name = quoted(groups[-1].name)
    if job.spec.assumes("independent"):
        subject = "The observed curves' intervals and the `log-rank` test"
        fault = f"take individuals as independent, though they are in groups by {name}."
        results.warn("grouped", f"{subject} {fault}")
        return
    results.note(f"Intervals and the log-rank test take the groups by {name} as the replicates.")
    if alone := [quoted(", ".join(cell.levels)) for cell in cells if cell.curve.groups is None]:
        message = f"Each of {listing(alone, 6)} is a single {groups[-1].name}"
        results.warn("grouped", f"{message}, so its intervals hold for that one only.")


def round_times(dataset: Dataset) -> Array:
    """Four or five round times within follow-up; inspections, if the events were found at a few."""
    times = dataset.lifetimes
    end, seen = times.last_seen.max(), np.unique(times.last_seen[:100_000])
    begin = times.entered.min()
    steps = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10((end - begin) / 5))
    step = steps[np.argmax(steps >= (end - begin) / 5.01)]
    wanted = on_grid(step * np.arange(begin // step + 1, int(end / step + 1e-9) + 1), step)
    if times.has_intervals and len(seen) <= 100:
        return np.unique([*seen[np.searchsorted(seen, wanted[wanted <= seen[-1]])], end])
    return wanted

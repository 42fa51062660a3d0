"""The two layouts of a count sheet: a column for each inspection, or a row for each."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.data.columns import Column, Factor
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.counts import Inspections, intervals, running_counts, unit_maxima
from survmix_cli.data.responses.lifetimes import Observations, ResponseReader
from survmix_cli.errors import quoted

LOOSE_END = "A count needs its unit and its time. Fill the cell, or remove the row."


def _first_of_each(values: Array, looks: Inspections) -> tuple[Array, Array]:
    """Each unit's first known value, and the rows that differ from it."""
    known, first = np.flatnonzero(~np.isnan(values))[::-1], np.zeros(looks.unit[-1] + 1)
    first[looks.unit[known]] = values[known]
    return first, ~np.isnan(values) & (values != first[looks.unit])


class CountReader(ResponseReader):
    @abstractmethod
    def inspections(self, used: Array) -> tuple[Inspections, Array]:
        """The inspections, and for each unit the row that gives its treatments."""

    def read(self, used: Array) -> Observations:
        looks, unit_rows = self.inspections(used)
        looks = self._settle_empty_cells(looks)
        self._note_if_counts_only_rise(looks)
        at_start = self._per_unit("at_start", looks, used)
        survivors = self._per_unit("survivors", looks, used)
        units, lifetimes, weights = intervals(looks, str(self.response.counts), at_start, survivors)
        rows, labels = unit_rows[units], self._unit_labels(unit_rows)
        lifetimes = self.ended(lifetimes, np.ones(len(rows), bool), rows)
        missed = int(np.isnan(looks.count).sum())
        self.facts += [("units", len(unit_rows)), ("inspections missed", missed)]
        return Observations(rows, lifetimes, weights, labels[units])

    def _settle_empty_cells(self, looks: Inspections) -> Inspections:
        """Decide what empty counts mean. A zero left blank, if read as a missed inspection, would hide survivors."""
        empty = np.isnan(looks.count)
        if self.response.empty == "zero":
            return replace(looks, count=np.nan_to_num(looks.count))
        unexplained = empty.any() and not self.response.empty
        if unexplained and self.response.counts == "new" and (looks.count != 0).all():
            doubt = (
                "some counts are empty and none is 0, so an empty cell may mean 0, and not a missed "
                "inspection. Say which in `response`: `empty: zero` or `empty: missed`."
            )
            # With this many counts of 1, some zeros were to be expected.
            if np.count_nonzero(looks.count == 1) >= 3 and empty.sum() >= 3:
                looks.refuse(empty, lambda _: doubt)
            self.cautions.append(("no-zero-counts", doubt.replace("some", "Some", 1)))
        return looks

    def _note_if_counts_only_rise(self, looks: Inspections) -> None:
        """Note `new` counts that look like running totals. One fall in fifty is allowed, as a typing slip."""
        made = ~np.isnan(looks.count)
        changes = np.diff(looks.count[made])[np.diff(looks.unit[made]) == 0]
        rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
        self.only_rises = self.response.counts == "new" and rises >= 8 and falls <= rises / 50

    def _size_column(self) -> dict[str, Array]:
        name = self.response.survivors or self.response.column("at_start")
        return {name: self.columns[name].missing} if name else {}

    def _per_unit(self, key: str, looks: Inspections, used: Array) -> Array | None:
        """Read `at_start` or `survivors` for each unit. It need be written on only one of the unit's rows."""
        given, units = getattr(self.response, key), looks.unit[-1] + 1
        if given is None or not self.response.column(key):
            return None if given is None else np.full(units, float(given))
        values = self.columns[given].whole_numbers(used, "a count")[looks.rows]
        readings = [values, values - self._still_to_go(looks)] if key == "survivors" else [values]
        options = (_first_of_each(reading, looks) for reading in readings)
        first, differs = min(options, key=lambda option: option[1].sum())
        looks.refuse(
            differs,
            lambda i: (
                f"{quoted(given)} is {show(values[i])} here, which does not agree with the unit's earlier rows. "
                f"`{key}` is one number for each unit{', or those left at each inspection' * (key == 'survivors')}: "
                f"correct it."
            ),
        )
        return first

    def _still_to_go(self, looks: Inspections) -> Array:
        """How many have the event or are lost after each inspection."""
        kind = str(self.response.counts)
        gone = running_counts(kind, looks.count, looks.unit) + looks.lost_so_far
        return unit_maxima(gone, looks.unit)[looks.unit] - gone

    def _unit_labels(self, rows: Array) -> Factor:
        if not self.response.unit:
            return Factor(np.arange(len(rows)), tuple(str(row + 1) for row in rows.tolist()))
        return Factor.cross([self.columns[name].factor(rows) for name in self.response.unit], ":")

    def _lost(self, time: float | None, used: Array) -> Array:
        names = [name for name, when in self.response.lost.items() if when == time]
        counts = (np.nan_to_num(self.columns[n].whole_numbers(used, "a count")) for n in names)
        return sum(counts, np.zeros(len(used)))


class WideCounts(CountReader):
    def missing(self, used: Array, needed: dict[str, Array]) -> dict[str, Array]:
        names = list(self.response.inspections)
        unseen = np.logical_and.reduce([self.columns[name].missing for name in names])
        unseen &= self.response.empty != "zero"
        labels = {name: self.columns[name].missing for name in self.response.unit}
        return needed | labels | self._size_column() | {"every inspection": unseen}

    def inspections(self, used: Array) -> tuple[Inspections, Array]:
        schedule, rows = self.response.inspections, np.flatnonzero(used)
        names = sorted(schedule, key=lambda name: schedule[name])
        counts = np.array([self.columns[n].whole_numbers(used, "a count")[rows] for n in names]).T
        lost = np.array([self._lost(schedule[name], used)[rows] for name in names]).T
        sizes = [self.columns[name].numbers(used)[rows] for name in self._size_column()]
        self._refuse_totals(rows, np.nan_to_num(np.column_stack([counts, *sizes])), bool(sizes))
        unit = np.arange(len(rows)).repeat(len(names))
        time = np.tile([schedule[name] for name in names], len(rows))

        def name(i: int) -> str:
            return f"in column {quoted(names[i % len(names)])}"

        looks = Inspections(self.sheet, rows[unit], unit, time, counts.ravel(), lost.ravel(), name)
        return looks, rows

    def _refuse_totals(self, rows: Array, counts: Array, with_size: bool) -> None:
        """Refuse a row that sums its neighbours, unless the counts are so few or small that it may be chance."""
        for order in (slice(None), slice(None, None, -1)):
            sums = np.cumsum(counts[order], axis=0)
            begins = {(0 * sums[0]).tobytes(): 0}
            begins |= {total.tobytes(): i + 1 for i, total in enumerate(sums)}
            for i, row in enumerate(counts[order][1:], start=1):
                begin = begins.get((sums[i - 1] - row + 0.0).tobytes(), i)
                whole_sheet = begin == 0 and i == len(rows) - 1 and i > 3
                large = row.sum() >= 20 and np.count_nonzero(row) >= 4
                if row.any() and (whole_sheet or (with_size and large and i - begin > 1)):
                    message = "this row is the sum of those beside it, not a unit. Remove the row of totals."
                    raise self.sheet.error(rows[order][i], message)


class LongCounts(CountReader):
    """A row for each inspection. Treatments and `at_start` belong to the unit, so one row may give them for all."""

    def missing(self, used: Array, needed: dict[str, Array]) -> dict[str, Array]:
        response, columns = self.response, self.columns
        uncounted = columns[str(response.count)].missing
        start = [name] if (name := response.column("start")) else []
        keys = {n: columns[n].missing for n in (*response.unit, str(response.clock_column), *start)}
        for name, empty in keys.items():
            message = f"column {quoted(name)} is empty. {LOOSE_END}"
            self.sheet.refuse(used & empty & ~uncounted, message)
        placed = used & ~np.logical_or.reduce(list(keys.values()))
        if not placed.any():
            return keys
        rows = np.flatnonzero(placed)
        self.unit = np.zeros(self.sheet.size, int)
        labels = [columns[name].factor(rows).codes for name in response.unit]
        self.unit[rows] = cross_codes(labels, len(rows))[0]
        self.needed = needed
        self.complete = ~np.logical_or.reduce([np.zeros_like(used), *needed.values()])

        def throughout(empty: Array) -> Array:
            return placed & (np.bincount(self.unit[rows], ~empty[rows]) == 0)[self.unit]

        whole = self._size_column() | {str(response.count): uncounted & (response.empty != "zero")}
        untreated = throughout(~self.complete)
        uncountable = {name: throughout(empty) for name, empty in whole.items()}
        return keys | uncountable | {name: untreated & empty for name, empty in needed.items()}

    def inspections(self, used: Array) -> tuple[Inspections, Array]:
        response, rows = self.response, np.flatnonzero(used)
        time = self.clock.times(str(response.clock_column), used)
        rows = rows[np.lexsort((time[rows], self.unit[rows]))]
        unit = cross_codes([self.unit[rows]], len(rows))[0]
        count = self.columns[str(response.count)].whole_numbers(used, "a count")
        lost = self._lost(None, used)

        def name(i: int) -> str:
            names = *response.unit, str(response.clock_column)
            return "for " + ", ".join(f"{n} {self.columns[n].text(rows[i])[:40]}" for n in names)

        looks = Inspections(self.sheet, rows, unit, time[rows], count[rows], lost[rows], name)
        complete = np.flatnonzero(self.complete[rows])[::-1]
        unit_rows = np.empty(unit[-1] + 1, int)
        unit_rows[unit[complete]] = rows[complete]
        for column in self.needed:
            self._refuse_change(looks, self.columns[column], unit_rows[unit])
        looks.refuse(
            np.r_[False, (np.diff(unit) == 0) & (np.diff(looks.time) == 0)],
            lambda i: (
                f"there is already a count, on {self.sheet.place(rows[i - 1])}. Remove one, or if they "
                f"are different cages add the column that tells them apart to `unit`."
            ),
        )
        looks = self._with_zeros_left_out(looks)
        self._check_for_a_misspelt_unit(looks)
        return looks, unit_rows

    def _refuse_change(self, looks: Inspections, column: Column, reference: Array) -> None:
        values = column.identities()
        looks.refuse(
            ~column.missing[looks.rows] & (values[looks.rows] != values[reference]),
            lambda i: (
                f"{quoted(column.name)} is {quoted(column.text(looks.rows[i]))} here but "
                f"{quoted(column.text(reference[i]))} on {self.sheet.place(reference[i])}. A unit keeps "
                f"its treatments: correct the cell, or if labels are reused add {quoted(column.name)} "
                f"to `unit`."
            ),
        )

    def _with_zeros_left_out(self, looks: Inspections) -> Inspections:
        """Restore inspections that have no row because nothing died, or survivors would end at the last death."""
        response = self.response
        if response.counts != "new" or response.empty == "missed" or not (looks.count > 0).all():
            return looks
        first = np.searchsorted(looks.unit, np.arange(looks.unit[-1] + 1))
        start = response.column("start")
        cohort = self.columns[start].identities()[looks.rows] if start else 0 * looks.unit
        made = pd.DataFrame({"cohort": cohort, "time": looks.time, "unit": looks.unit})
        schedules = made[["cohort", "time"]].drop_duplicates()
        if schedules.cohort.value_counts()[cohort[first]].sum() == len(made):
            return looks
        if not response.empty and not self.loaded.spec.assumes("all"):
            raise self.complain(
                "counts",
                "no count is 0 and the units have rows at different times, so inspections without events "
                "may have been left out. If every unit was looked at each time, add to `response`: "
                "`empty: zero`. If each had only the inspections that it has rows for, add `empty: missed`.",
            )
        if not response.empty:
            return looks
        full = made.loc[first, ["cohort", "unit"]].merge(schedules).sort_values(["unit", "time"])
        source = full.merge(made.reset_index(), how="left")["index"].to_numpy()
        unit, written = full.unit.to_numpy(), ~np.isnan(source)
        source = np.where(written, source, first[unit]).astype(int)
        count, lost = looks.count[source] * written, looks.lost[source] * written
        rows, time = looks.rows[source], full.time.to_numpy()
        return Inspections(
            self.sheet, rows, unit, time, count, lost, lambda i: looks.name(source[i])
        )

    def _check_for_a_misspelt_unit(self, looks: Inspections) -> None:
        """Look for a misspelt label, which makes a new unit with a full complement of survivors."""
        sizes, times = np.bincount(looks.unit), np.unique(looks.time)
        late = np.bincount(looks.unit, looks.time == times[0]) == 0
        odd = (sizes == 1) | (late & (sizes <= np.median(sizes) / 2))
        if np.median(sizes) < 3 or not len(alone := np.flatnonzero(odd[looks.unit])):
            return
        stray = looks.time[looks.unit == looks.unit[alone[0]]]
        lacks_them = np.bincount(looks.unit, np.isin(looks.time, stray)) == 0
        if (lacks_them & (sizes + len(stray) == len(times))).any() and (sizes == len(times)).any():
            message = "this unit has just the rows that another lacks. Correct its label."
            looks.refuse(looks.unit == looks.unit[alone[0]], lambda _: message)
        place = self.sheet.place(looks.rows[alone[0]])
        message = f"The unit on {place} has far fewer rows than the rest. If its label is a slip, correct it."
        self.cautions.append(("lone-row", message))

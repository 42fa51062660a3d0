"""Reads a response that is not a time: one column of numbers, or successes with their trials."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.lifetimes import Observations, ResponseReader
from survmix_cli.data.responses.values import Values
from survmix_cli.errors import quoted


class Measurements(ResponseReader):
    def missing(self, used: Array, needed: dict[str, Array]) -> dict[str, Array]:
        response = self.response
        names = response.time, response.successes, response.failures, response.column("trials")
        return {name: self.columns[name].missing for name in names if name} | needed

    def read(self, used: Array) -> Observations:
        response, rows = self.response, np.flatnonzero(used)
        if response.failures and not response.successes:
            failures = self._successes(response.failures, used)
            assert failures.trials is not None
            values = Values(failures.trials - failures.y, failures.trials)
        elif response.successes or self.binary:
            values = self._successes(str(response.successes or response.time), used)
        else:
            values = Values(self.columns[str(response.time)].numbers(used))
        return Observations(rows, values if used.all() else values[rows], np.ones(len(rows)))

    @property
    def binary(self) -> bool:
        """Whether the response is a single yes-or-no column under a binomial distribution."""
        return self.loaded.spec.support == "trials" and not self.response.out_of_trials

    def _successes(self, name: str, used: Array) -> Values:
        response, column = self.response, self.columns[name]
        if (self.binary or response.trials == "1") and column.is_text(np.flatnonzero(used)):
            return Values(column.yes_or_no(used).astype(float), np.ones(self.sheet.size))
        y = column.numbers(used)
        if response.failures and not response.trials:
            trials = y + self.columns[response.failures].whole_numbers(used, "a count of failures")
        elif trials_column := response.column("trials"):
            trials = self.columns[trials_column].whole_numbers(used, "a count of trials")
        else:
            trials = np.full(self.sheet.size, float(response.trials or 1))
        self.sheet.refuse(
            used & ((y < 0) | (y % 1 > 0) | (y > trials)),
            lambda row: (
                f"column {quoted(name)} has {quoted(column.text(row))}, but {self._rule(y[row], trials[row])}"
            ),
        )
        return Values(y, trials)

    def _rule(self, y: float, trials: float) -> str:
        if self.binary:
            return (
                "on its own a binomial response is 1 or 0. Give the counts: `response: {successes: dead, trials: n}`. "
                "For a proportion that was not counted, use `beta`."
            )
        if y % 1 or y < 0:
            return "successes are a whole number from 0. Give the count itself, and not a share or a percentage."
        return f"there were only {show(trials)} trials. Correct one or the other."

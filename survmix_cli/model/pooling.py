"""Identical rows pooled into weights: an assay of thousands is a few hundred distinct rows."""

from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.model.model import Model
from survmix_cli.numerics.compiler.kernel import kernel

WORTHWHILE = 0.7  # pool when no more than this share of the rows is left
PROBE_ROWS = 2000


def pooled(model: Model) -> Model:
    """An equivalent model on distinct rows."""
    if not _repeats(model.response[0]):
        return model
    columns = _columns(model)
    if model.rows > 4 * PROBE_ROWS and not all(map(_may_repeat, columns)):
        return model
    keys = _fingerprints([*columns, *model.response], model.rows)
    first, weights = np.empty(model.rows, np.int64), np.zeros(model.rows)
    table = np.full(2 << model.rows.bit_length(), -1)
    count = _add_up_equals(first, weights, keys, np.ascontiguousarray(model.weights, float), table)
    if count > WORTHWHILE * model.rows:
        return model
    return replace(model.take(first[:count]), weights=weights[:count].copy())


def covariate_patterns(model: Model) -> Array:
    """A number for each row, shared by the rows that differ only in their response."""
    return _fingerprints(_columns(model), model.rows)


def _columns(model: Model) -> list[Array]:
    columns = [column for design in model.designs for column in design]
    columns += [offset for offset in model.offsets if offset is not None]
    columns += [grouping.codes for grouping in model.groupings]
    columns += [effect.covariate for effect in model.effects]
    return [*columns, *model.labels.values()]


def _repeats(values: Array) -> bool:
    probe = values[:: max(1, len(values) // PROBE_ROWS)]
    ordered = np.sort(probe)
    return 1 + np.count_nonzero(ordered[1:] != ordered[:-1]) < len(probe) / 2


def _may_repeat(column: Array) -> bool:
    """A covariate with so many values leaves few rows alike."""
    return column.dtype != float or _repeats(column)


def _fingerprints(columns: list[Array], rows: int) -> Array:
    """A 64-bit hash of each row's bits."""
    keys = np.zeros(rows, np.uint64)
    for column in columns:
        _mix_in(keys, np.array(column, float).view(np.uint64))
    return keys


@kernel
def _mix_in(keys: Array, bits: Array) -> None:
    for row in range(len(keys)):
        key = keys[row] ^ bits[row]
        key = (key ^ (key >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        keys[row] = (key ^ (key >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)


@kernel
def _add_up_equals(first: Array, totals: Array, keys: Array, weights: Array, table: Array) -> int:
    """The first row with each key, in the data's order, and that key's weight. `table` is a hash table."""
    count, mask = 0, len(table) - 1
    for row in range(len(keys)):
        place = np.int64(keys[row] >> np.uint64(32)) & mask
        while table[place] >= 0 and keys[first[table[place]]] != keys[row]:
            place = (place + 1) & mask
        if table[place] < 0:
            table[place], first[count] = count, row
            count += 1
        totals[table[place]] += weights[row]
    return count

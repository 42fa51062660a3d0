"""Identical rows pooled into weights: an assay of thousands is a few hundred distinct rows."""

from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.model.model import Model

WORTHWHILE = 0.7  # pool when no more than this share of the rows is left
PROBE_ROWS = 2000


def pooled(model: Model) -> Model:
    """An equivalent model on distinct rows."""
    if not _repeats(model.response[0]):
        return model
    columns = _columns(model)
    if model.rows > 4 * PROBE_ROWS and not all(map(_may_repeat, columns)):
        return model
    keys = _fingerprints([*columns, *model.response])
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) > WORTHWHILE * model.rows:
        return model
    order = np.argsort(first)  # fingerprints sort at random; keep the data's own order
    first, kind = first[order], np.argsort(order)[kind]
    return replace(model.take(first), weights=np.bincount(kind, model.weights))


def covariate_patterns(model: Model) -> Array:
    """A number for each row, shared by the rows that differ only in their response."""
    return _fingerprints(_columns(model)) + np.zeros(model.rows, np.uint64)


def _columns(model: Model) -> list[Array]:
    columns = [column for design in model.designs for column in design]
    columns += [offset for offset in model.offsets if offset is not None]
    columns += [grouping.codes for grouping in model.groupings]
    columns += [effect.covariate for effect in model.effects]
    return [*columns, *model.labels.values()]


def _repeats(values: Array) -> bool:
    probe = values[:: max(1, len(values) // PROBE_ROWS)]
    return len(np.unique(probe)) < len(probe) / 2


def _may_repeat(column: Array) -> bool:
    """A covariate with so many values leaves few rows alike."""
    return column.dtype != float or _repeats(column)


def _fingerprints(columns: list[Array]) -> Array:
    """A 64-bit hash of each row's bits."""
    keys = np.zeros(1, np.uint64)
    for column in columns:
        keys = keys ^ column.astype(float).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(multiplier)
    return keys

"""What the likelihoods that run in kernels share: their working space, and refits in one compiled loop."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy as shallow_copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.likelihoods.likelihood import (
    REFIT_STEPS,
    SHORT_STEP,
    Likelihood,
    Refits,
    Replicates,
)
from survmix_cli.model.model import Model
from survmix_cli.model.pooling import covariate_patterns, pooled
from survmix_cli.model.rows import RESPONSE, WEIGHT, Columns, Rows
from survmix_cli.numerics.compiler.calls import copy
from survmix_cli.numerics.compiler.kernel import inner
from survmix_cli.numerics.compiler.struct import Cube, Index, Matrix, Struct, Vector
from survmix_cli.numerics.dense import add_scaled
from survmix_cli.numerics.newton import Evaluation, Search, begin
from survmix_cli.numerics.threads import in_threads

SHARE, MOST_SHARES = 30_000, 8  # rows that are worth a thread
REMEMBERED = 512  # responses, among which equal ones are looked for


class Compiled[Engine: Struct](Likelihood):
    """An engine is the struct that its kernels work in."""

    compiled = True

    def __init__(self, model: Model) -> None:
        self._adopt(pooled(model))

    def _adopt(self, model: Model) -> None:
        codes = self._sorted_by(model)
        ordered = codes is None or (codes[1:] >= codes[:-1]).all()
        self.model = model if ordered else model.take(np.argsort(codes, kind="stable"))
        self.columns = Columns.of(self.model, self._codes())

    def _sorted_by(self, model: Model) -> Array | None:
        """Codes whose rows the kernels need side by side."""
        return None

    def _codes(self) -> Array:
        return np.zeros((0, self.model.rows), int)

    @abstractmethod
    def _engine(self, rows: Rows) -> Engine: ...

    def _refit(self, batch: Batch) -> None:
        """Run the kernel that refits each replicate."""
        raise NotImplementedError(f"{type(self).__name__} must take `Likelihood.refits`")

    def _by_effect(self, u: Array) -> list[Array]:
        """From u as the kernels hold it."""
        return []

    def _warm_start_from(self, other: Self) -> None:
        """Take over what it has `kept` from its last good evaluation."""
        return

    @cached_property
    def engine(self) -> Engine:
        return self._engine(Rows(self.model, self.columns))

    @cached_property
    def shares(self) -> list[tuple[Engine, int, int]]:
        """For a likelihood that is a sum: an engine for each stretch of rows. The cores do not decide these."""
        rows, codes = self.model.rows, self._sorted_by(self.model)
        edges = [part.start for part in slices(rows, max(SHARE, -(-rows // MOST_SHARES)))]
        edges = edges if codes is None else np.unique(np.searchsorted(codes, codes[edges])).tolist()
        engines = [self.engine, *(self._engine(Rows(self.model, self.columns)) for _ in edges[1:])]
        return list(zip(engines, edges, [*edges[1:], rows], strict=True))

    def _sum_of_shares(self, evaluate: Callable[..., float], theta: Array) -> Evaluation:
        def part(share: tuple[Engine, int, int]) -> Evaluation:
            gradient, hessian = np.empty(len(theta)), np.empty((len(theta), len(theta)))
            return Evaluation(evaluate(*share, theta, gradient, hessian), gradient, hessian)

        if len(self.shares) == 1:
            return part(self.shares[0])
        values, gradients, hessians = zip(*in_threads(part, self.shares, SHARE), strict=True)
        return Evaluation(sum(values), np.sum(gradients, axis=0), np.sum(hessians, axis=0))

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("engine", "kept", "shares")
        }

    def clone(self, model: Model | None = None) -> Self:
        clone = self._copy()
        if model is not None:
            clone._adopt(pooled(model))
        else:
            clone._warm_start_from(self)
        return clone

    def _copy(self) -> Self:
        return shallow_copy(self)

    def refits(
        self, replicates: Replicates, start: Array, tolerance: float, predict: bool
    ) -> Refits:
        if replicates.size == 1:
            return super().refits(replicates, start, tolerance, predict)
        model, clone = replicates.model, self._copy()
        patterns, codes = covariate_patterns(model), self._sorted_by(model)
        order = np.lexsort([patterns] if codes is None else [patterns, codes])
        clone._adopt(model.take(order))
        source = Rows(clone.model, clone.columns)
        rows = Rows(clone.model, Columns(*map(np.copy, clone.columns)))
        batch = Batch(replicates, source, rows, order, patterns[order], start)
        batch.search.noise, batch.tolerance, batch.predict = self.noise, tolerance, predict
        clone.engine = clone._engine(rows)
        clone.loosen(tolerance)
        clone._refit(batch)
        effects = model.effects_of(batch.theta, clone._by_effect(batch.u))
        return Refits(batch.theta, batch.step, batch.hessian, batch.settled > 0, effects, {})


class Batch(Struct):
    """Replicates, and what their refits find."""

    source: Rows  # with rows of one covariate pattern side by side
    rows: Rows  # the replicate in hand
    responses: Cube
    weights: Matrix
    order: Index  # for each row of `source`, its place in those two
    pattern: Index
    seen: Index  # by a hash of a response, the last of `rows` that had it
    origin: Index  # for each of `rows`, its place in `source`
    search: Search
    start: Vector
    tolerance: float
    predict: bool
    theta: Matrix
    step: Matrix
    hessian: Cube
    settled: Index
    u: Matrix

    def __init__(
        self,
        data: Replicates,
        source: Rows,
        rows: Rows,
        order: Array,
        patterns: Array,
        start: Array,
    ) -> None:
        (model, self.responses, self.weights), count, size = data, data.size, len(start)
        self.source, self.rows, self.order, self.pattern = source, rows, order, patterns.view(int)
        self.seen, self.origin = np.zeros(REMEMBERED), np.zeros(model.rows)
        self.search, self.start, self.settled = Search(size), start, np.zeros(count)
        self.theta, self.step = np.zeros((2, count, size))
        self.hessian = np.zeros((count, size, size))
        self.u = np.zeros((count, sum(model.groupings[e.grouping].levels for e in model.effects)))


@inner
def begin_refit(batch: Batch, number: int) -> None:
    """Take up this replicate, with its equal rows pooled and those of no weight left out."""
    data, responses = batch.rows.data, batch.responses
    weights, replicate = batch.weights[number % len(batch.weights)], number % responses.shape[1]
    count = opened = 0
    for i in range(batch.source.count):
        row, digest = batch.order[i], 0.0
        if i and batch.pattern[i] != batch.pattern[i - 1]:
            opened = count
        if weights[row] == 0:
            continue
        for field in range(len(responses)):
            value = data[RESPONSE + field, count] = responses[field, replicate, row]
            digest += abs(value) * 1009.7 if abs(value) < 1e9 else 0.0
        other = batch.seen[int(digest) % REMEMBERED]
        same = opened <= other < count
        for field in range(RESPONSE, len(data)):
            same &= data[field, other] == data[field, count]
        if same:
            data[WEIGHT, other] += weights[row]
        else:
            batch.seen[int(digest) % REMEMBERED] = count
            data[WEIGHT, count], batch.origin[count] = weights[row], i
            count += 1
    source, rows = batch.source, batch.rows
    rows.count = count
    _gather(rows.x, source.x, batch.origin, count)
    _gather(rows.offsets, source.offsets, batch.origin, count)
    _gather(rows.z, source.z, batch.origin, count)
    _gather(rows.codes, source.codes, batch.origin, count)
    copy(batch.search.trial, batch.start)
    begin(batch.search, batch.tolerance, REFIT_STEPS)


@inner
def _gather(target: Array, source: Array, origin: Array, count: int) -> None:
    for j in range(len(source)):
        for i in range(count):
            target[j, i] = source[j, np.uintp(origin[i])]


@inner
def end_refit(batch: Batch, number: int) -> bool:
    """Record where the search ended. Returns whether to predict the effects there."""
    search, short = batch.search, True
    for j in range(len(search.step)):
        short &= abs(search.step[j]) < SHORT_STEP
    batch.settled[number] = search.settled
    copy(batch.step[number], search.step)
    copy(batch.hessian[number], search.hessian)
    copy(batch.theta[number], search.point if search.settled else batch.start)
    if search.settled and short:
        add_scaled(batch.theta[number], 1.0, search.step)
    return search.settled and batch.predict

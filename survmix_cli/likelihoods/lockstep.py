"""Run one analysis on many small data sets, and take their climbs together.

Each run is the ordinary code for one data set, paused whenever it asks for a optimise. Once all are
waiting, those whose models differ only in their data optimise as one batch, which spreads NumPy's
overhead over all of them.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from greenlet import getcurrent, greenlet

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.likelihood import BATCH_OPTIMISER, Likelihood
from survmix_cli.model.model import Model
from survmix_cli.numerics.newton import NewtonResult


class Request(NamedTuple):
    likelihood: Likelihood
    start: Array
    tolerance: float
    iterations: int
    free: Array | None

    @property
    def kind(self) -> tuple[object, ...]:
        """All that two must share."""
        lik, model = self.likelihood, self.likelihood.source
        designs = None if lik.takes_many_designs else model.design_bytes
        return type(lik), lik.settings, model.structure, designs, self[2:4], self.free is None


def in_lockstep[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    results: dict[int, Result] = {}
    answers: dict[greenlet, Any] = {}
    pause = getcurrent().switch

    def run(place: int) -> None:
        BATCH_OPTIMISER.set(lambda *request: pause(Request(*request)))
        results[place] = task(items[place])

    for place in range(len(items)):
        answers[runner := greenlet(run)] = place
        runner.gr_context = copy_context()
    while answers:
        waiting = defaultdict[object, dict[greenlet, Request]](dict)
        for runner, answer in answers.items():
            if request := runner.switch(answer):
                waiting[request.kind][runner] = request
        answers = {}
        for alike in waiting.values():
            answers |= dict(zip(alike, _optimise_together(list(alike.values())), strict=True))
    return [results[place] for place in range(len(items))]


def _optimise_together(requests: list[Request]) -> list[NewtonResult]:
    first = requests[0]
    if len(requests) == 1:
        return [first.likelihood.optimise(*first[1:])]
    models = [r.likelihood.source for r in requests for _ in r.start]
    batch = first.likelihood.branch(len(models), _stacked(models))
    ends = np.cumsum([len(r.start) for r in requests]).tolist()
    places = [slice(end - len(r.start), end) for r, end in zip(requests, ends, strict=True)]
    known = [[part[: len(r.start)] for part in r.likelihood.warm_start] for r in requests]
    batch.set_warm_start([np.concatenate(parts) for parts in zip(*known, strict=True)])
    starts = np.concatenate([r.start for r in requests])
    free = [r.free for r in requests if r.free is not None]
    result = batch.optimise(starts, *first[2:4], np.concatenate(free) if free else None)
    for r, place in zip(requests, places, strict=True):
        r.likelihood.set_warm_start([part[place] for part in batch.warm_start])
    return [NewtonResult(*(part[place] for part in result)) for place in places]


def _stacked(models: list[Model]) -> Model:
    designs = [np.array(x) for x in zip(*(model.designs for model in models), strict=True)]
    if all((x == x[0]).all() for x in designs):
        designs = list(models[0].designs)
    response = np.concatenate([model.response for model in models], axis=1)
    return replace(models[0], designs=tuple(designs), response=response)

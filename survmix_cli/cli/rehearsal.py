"""Small analyses of simulated data, which between them need every kernel and the usual formulas."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.api import run
from survmix_cli.errors import EstimationError
from survmix_cli.families import CATALOGUE, FLEXIBLE_LAWS
from survmix_cli.results import Progress

RESPONSES: dict[str, Any] = {
    "lifetime": {"time": "time", "event": "dead"},
    "trials": {"successes": "count", "trials": 20},
    "count": "count",
    "real": "time",
    "positive": "time",
    "proportion": "share",
}
BRIEF = {"assume": ["independent"], "diagnose": {"replicates": 4, "simulations": 19}}


def _simulated() -> pd.DataFrame:
    rng, cage = np.random.default_rng(0), np.repeat(np.arange(24), 6)
    location = rng.normal(0, 0.4, 24)[cage] + rng.normal(0, 0.3, 6)[cage // 4]
    time = np.exp(location + rng.normal(0, 0.5, len(cage)))
    share = time / (1 + time)
    columns = {"block": cage // 4, "cage": cage, "x": rng.normal(size=len(cage)), "share": share}
    columns["day"] = np.ceil(3 * time)
    return pd.DataFrame(
        columns | {"time": time, "dead": 1 * (time < 2), "count": rng.binomial(20, share)}
    )


def _spec(distribution: str, **more: Any) -> dict[str, Any]:
    entry = CATALOGUE[distribution]
    model = {"response": RESPONSES[entry.support], "distribution": distribution}
    return BRIEF | model | {entry.predictors[0]: "x", "random": ["cage"]} | more


def _specs() -> Iterator[tuple[str, dict[str, Any]]]:
    """With the command for each. `diagnose` has refits, and `fit` has all else."""
    yield "diagnose", _spec("weibull", random=[])
    yield "diagnose", _spec("weibull", random=["block/cage"], method="quadrature")
    yield "diagnose", _spec("weibull", method="laplace")
    for distribution in "weibull", "normal", "cox":
        yield "diagnose", _spec(distribution)
    yield "diagnose", _spec("binomial", method="rspl")
    for method in "firth", "h-likelihood", *["bayes"] * bool(find_spec("nutpie")):
        yield "fit", _spec("poisson", method=method)
    yield (
        "fit",
        _spec("cox", method="firth", ties="grouped", response={"time": "day", "checked_every": 1}),
    )
    for law in FLEXIBLE_LAWS:
        yield "fit", _spec("weibull", random=[{"group": "cage", "distribution": law}])
    for distribution in CATALOGUE:
        yield "fit", _spec(distribution, method="laplace")
        if distribution != "cox":
            yield "fit", _spec(distribution, method="quadrature")


def rehearse(progress: Progress) -> None:
    data, specs = _simulated(), list(_specs())
    for done, (command, spec) in enumerate(specs):
        progress("Compiling", done, len(specs))
        with suppress(EstimationError):  # its code is compiled whether or not these data suit it
            run(command, spec, data, jobs=1)

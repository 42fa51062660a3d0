"""Refits in one compiled loop, against each data set fitted alone."""

import numpy as np
import pandas as pd
import pytest
from helpers import as_trial, assay, fitted_spec, trial
from numpy.testing import assert_allclose

from survmix_cli import run
from survmix_cli.checks.envelope import make_simulator
from survmix_cli.fitting.start import off_the_boundary
from survmix_cli.likelihoods.likelihood import Likelihood, Replicates

DAILY = {"response": {"time": "time", "event": "status", "checked_every": 4}, "location": "spray"}
FINE = {"name": "quadrature"}


def lifetimes():
    data = assay(cages=12)
    return data.assign(time=4 * np.ceil(data.time / 4), room=data.cage.factorize()[0] // 3)


@pytest.mark.parametrize(
    ("data", "keys"),
    [
        (lifetimes, DAILY),
        (lifetimes, DAILY | {"random": ["cage"]}),
        (lifetimes, DAILY | {"random": ["room/cage"], "method": FINE}),
        (lifetimes, DAILY | {"random": ["room/cage"], "method": "laplace"}),
        (trial, as_trial("normal", random=["block"])),
        (trial, as_trial("binomial", random=["block/spray"], method="rspl")),
    ],
)
def test_new_responses_and_weights(lab, data, keys):
    fitted, rng = fitted_spec(lab.spec(data(), **keys)), np.random.default_rng(1)
    simulator, likelihood = make_simulator(fitted)[0], fitted.fit.maximum.likelihood
    model, start = simulator.model, off_the_boundary(fitted.fit.model, fitted.fit.theta)
    weights = rng.integers(4, size=(4, model.rows)) * 1.0
    replicates = Replicates.of(model, simulator.responses(4, rng), weights)
    together = likelihood.refits(replicates, start, 1e-7, True)
    alone = Likelihood.refits(likelihood, replicates, start, 1e-7, True)
    assert together.settled.all() and alone.settled.all()
    assert_allclose(np.abs(together.theta), np.abs(alone.theta), atol=1e-3)
    for one, two in zip(together.effects, alone.effects, strict=True):
        assert_allclose(one, two, atol=1e-3)


@pytest.mark.parametrize("distribution", ["weibull", "cox"])
def test_threads_change_no_interval(lab, distribution):
    """With enough rows for the ends of intervals to be sought side by side."""
    data = assay(cages=24, insects=100).eval("room = cage // 4")
    main = "hazard" if distribution == "cox" else "location"
    keys = {"distribution": distribution, main: "spray + x", "random": ["room/cage"], "assume": []}
    one, two = (run("fit", lab.spec(data, **keys), jobs=jobs)["random"] for jobs in (1, 2))
    assert one.equals(two) and (one.adjusted_estimate != one.estimate).any()


def test_a_model_summed_in_shares_is_the_same(lab, monkeypatch):
    keys = {"location": "spray + x", "scale": "spray", "random": ["cage"]}
    whole = lab.run(assay(), **keys)
    monkeypatch.setattr("survmix_cli.likelihoods.compiled.SHARE", 37)
    shared = lab.run(assay(), **keys)
    for name in "coefficients", "random", "tests":
        pd.testing.assert_frame_equal(whole[name], shared[name], rtol=1e-8)


def test_threads_change_no_simulation(lab):
    spec = lab.spec(lifetimes(), **DAILY, random=["cage"], envelope={"simulations": 399})
    one, two = (run("report", spec, jobs=jobs) for jobs in (1, 2))
    for name in "global_envelope", "gradient", "influence", "sensitivity":
        assert one[name].equals(two[name])

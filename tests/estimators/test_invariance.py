"""What must not change a result."""

import numpy as np
import pandas as pd
import pytest
from helpers import assay, loglik
from hypothesis import given
from hypothesis import strategies as st

seeds = st.integers(0, 10_000)
models = st.fixed_dictionaries(
    {
        "distribution": st.sampled_from(["weibull", "lognormal", "loglogistic", "weibull-mean"]),
        "location": st.just("spray + x"),
        "random": st.sampled_from([[], ["cage"]]),
    }
)


def same(one, two, column="estimate", rows=slice(None)):
    return list(one["coefficients"][column][rows]) == pytest.approx(
        list(two["coefficients"][column][rows]), rel=1e-3, abs=1e-4
    )


@given(seeds, models)
def test_row_order(lab, seed, model):
    data = assay(seed)
    one, two = lab.run(data, **model), lab.run(data.sample(frac=1, random_state=seed), **model)
    assert same(one, two) and same(one, two, "std_error")


@given(seeds, models, st.integers(-8, 8), st.integers(-9, 9))
def test_units_and_origins(lab, seed, model, time_power, x_power):
    data = assay(seed)
    other = data.assign(time=data.time * 10.0**time_power, x=(data.x + 1e5) * 10.0**x_power)
    one, two = lab.run(data, **model), lab.run(other, **model)
    assert same(one, two, "statistic", slice(1, None))
    shift = data.status.sum() * time_power * np.log(10)
    assert loglik(one) == pytest.approx(loglik(two) + shift, abs=1e-4)


@given(seeds, models)
def test_weights_equal_repeated_rows(lab, seed, model):
    data = assay(seed).assign(n=np.random.default_rng(seed).integers(0, 4, 120))
    one = lab.run(data, options={"weights": "n"}, **model)
    two = lab.run(data.loc[data.index.repeat(data.n)], **model)
    assert same(one, two) and same(one, two, "std_error")
    assert one["coefficients"].df.equals(two["coefficients"].df)
    assert one["summary"].bic[0] == pytest.approx(two["summary"].bic[0], abs=1e-3)


@given(seeds, models)
def test_checked_every_equals_its_intervals(lab, seed, model):
    data = assay(seed)
    data["time"] = np.ceil(data.time / 2) * 2
    data["from"] = data.time - 2 * data.status
    data["to"] = data.time.where(data.status == 1)
    one = lab.run(data, response={"time": "time", "event": "status", "checked_every": 2}, **model)
    assert same(one, lab.run(data, response={"lower": "from", "upper": "to"}, **model))


def test_pooling_identical_rows_changes_nothing(lab, monkeypatch):
    keys = {"location": "strain * dust", "random": ["jar"]}
    keys["response"] = {"time": "day", "event": "dead", "checked_every": 1}
    pooled = lab.run("beetle-jars-simulated", **keys)
    monkeypatch.setattr("survmix_cli.model.pooling.WORTHWHILE", 0)
    assert loglik(pooled) == pytest.approx(
        loglik(lab.run("beetle-jars-simulated", **keys)), abs=1e-6
    )


def test_censor_at_censors_later_and_empty_times(lab):
    data = assay(end=100)
    early = data.assign(time=data.time.clip(upper=6), status=(data.time <= 6) * 1)
    data.loc[data.time > 10, ["time", "status"]] = np.nan, 0
    cut = lab.run(data, response={"time": "time", "event": "status", "censor_at": 6})
    assert loglik(cut) == pytest.approx(loglik(lab.run(early)))


def test_a_row_censored_at_zero_adds_nothing(lab):
    data = assay()
    extra = pd.concat([data, data[:3].assign(time=0, status=0)])
    assert lab.run(extra)["summary"].equals(lab.run(data)["summary"])


def test_a_large_fit_started_from_a_sample_reaches_the_closed_form(lab):
    time = np.random.default_rng(0).lognormal(1, 0.7, 50_000)
    tables = lab.run(pd.DataFrame({"time": time}), response="time", distribution="lognormal")
    expected = np.log(time).mean(), np.log(np.log(time).std())
    assert list(tables["coefficients"].estimate) == pytest.approx(expected, abs=1e-7)

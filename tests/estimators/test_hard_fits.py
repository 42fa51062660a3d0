"""Models that have no ordinary maximum."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import assay, codes, loglik, row
from scipy import stats


def without_events(spray):
    data = assay(cages=12).eval("block = cage // 3")
    data["spray"] = np.array(list("abc"))[data.cage % 3]
    data.loc[data.spray == spray, ["time", "status"]] = 12.0, 0
    return data


@pytest.mark.parametrize("random", [[], ["cage"], ["block/cage"]])
def test_a_treatment_without_events_leaves_the_others_at_their_limits(lab, random):
    data = without_events("b")
    tables = lab.run(data, location="spray", random=random)
    rest = lab.run(data[data.spray != "b"], location="spray", random=random)
    b, c = (row(tables["coefficients"], term=f"spray[{level}]") for level in "bc")
    assert np.isnan([b.estimate, b.std_error, b.p_value, b.conf_high]).all() and b.conf_low > 0
    assert c.estimate == pytest.approx(
        row(rest["coefficients"], term="spray[c]").estimate, abs=1e-5
    )
    assert loglik(tables) == pytest.approx(loglik(rest), abs=1e-5)
    assert "spray = b" in row(tables["warnings"], code="infinite-estimate").message
    assert np.isnan(row(tables["anova"], term="spray").p_value)
    assert row(tables["tests"], test="likelihood-ratio").df == 2


def test_a_treatment_without_events_adds_no_degree_of_freedom_to_the_scale(lab):
    data = without_events("b")
    keys = {"location": "spray", "scale": "spray", "select": {"keep": {"location": "spray"}}}
    whole, rest = (
        row(lab.run(d, "select", **keys)["trace"], step=1)
        for d in (data, data.query("spray != 'b'"))
    )
    assert (whole.lr, whole.df) == pytest.approx((rest.lr, 1), abs=1e-5)


def test_the_one_sided_interval_by_hand(lab):
    """With the reference unharmed for a time T, its log-likelihood is −T/mean."""
    data = pd.DataFrame(
        {"arm": list("aaabbb"), "time": [9, 9, 9, 1, 2, 3], "status": [0, 0, 0, 1, 1, 1]}
    )
    table = lab.run(data, distribution="exponential", location="arm")["coefficients"]
    assert table.conf_low[0] == pytest.approx(np.log(27 / (stats.chi2.ppf(0.95, 1) / 2)), abs=2e-3)
    # Profiled over the common rate, the ratio r of b's mean to a's costs 3 log(1 + 27r/6).
    ratio = np.expm1(stats.chi2.ppf(0.95, 1) / 6) * 6 / 27
    assert table.conf_high[1] == pytest.approx(np.log(ratio), abs=2e-3)
    assert table.estimate.isna().all() and np.isnan([table.conf_high[0], table.conf_low[1]]).all()


def test_a_treatment_all_dead_at_the_first_look_is_infinite_the_other_way(lab):
    data = assay()
    data["time"] = np.ceil(data.time)
    data.loc[data.spray == "b", ["time", "status"]] = 1, 1
    response = {"time": "time", "event": "status", "checked_every": 1}
    b = row(lab.run(data, response=response, location="spray")["coefficients"], term="spray[b]")
    assert np.isnan([b.estimate, b.conf_low]).all() and b.conf_high < 0


def test_an_aliased_column_is_named_and_left_out(lab):
    data = assay()
    tables = lab.run(data.assign(twice=2 * data.x + 1), location="x + twice + spray")
    assert "twice" in row(tables["warnings"], code="aliased").message
    assert np.isnan(row(tables["coefficients"], term="twice").estimate)
    plain = lab.run(data, location="x + spray")
    assert tables["summary"].aic[0] == pytest.approx(plain["summary"].aic[0])
    assert row(tables["anova"], term="x").p_value == pytest.approx(
        row(plain["anova"], term="x").p_value
    )


def test_an_empty_cell_leaves_main_effects_untested(lab):
    data = assay(cages=12).assign(sex=lambda d: np.array(list("fm"))[d.index % 2])
    data["spray"] = np.array(list("abc"))[data.cage % 3]
    tables = lab.run(data.query("not (spray == 'c' and sex == 'm')"), location="spray * sex")
    assert "aliased" in codes(tables)
    assert list(tables["anova"].p_value.isna()) == [True, True, False]
    assert "no-test" in codes(tables)


def test_no_time_ratio_is_given_for_a_comparison_with_an_empty_cell(lab):
    data = assay().assign(sex=lambda d: np.array(list("fm"))[d.index % 2])
    assert lab.run(data.query("not (spray == 'a' and sex == 'f')"), location="spray * sex")[
        "time_ratios"
    ].empty


def test_no_events(lab):
    assert "no event" in lab.refusal(lab.spec(assay().assign(status=0)), 3)


@pytest.mark.parametrize("location", ["rx", "rx + sex"])
def test_a_runaway_shape(lab, location):
    spec = lab.spec("rats", distribution="exponentiated-weibull", location=location)
    assert "shape runs away" in lab.refusal(spec, 3)


def test_an_unbounded_likelihood_names_its_cell(lab):
    spec = lab.spec(
        "predators-simulated",
        {"factors": ["block"]},
        response={"time": "seconds", "event": "attacked"},
        location="block + species * gender + consumption",
        scale="species * gender + consumption",
    )
    message = lab.refusal(spec, 3)
    assert "unbounded" in message and "species = " in message


def test_events_in_one_interval_leave_the_scale_undetermined(lab):
    data = assay()
    data["time"] = np.ceil(data.time)
    data.loc[data.spray == "b", ["time", "status"]] = 3, 1
    response = {"time": "time", "event": "status", "checked_every": 1}
    message = lab.refusal(lab.spec(data, response=response, location="spray", scale="spray"), 3)
    assert "do not determine" in message and "spray = b" in message


def test_a_ridge_is_not_called_converged(lab):
    """With one lognormal time in each group, σ and the group's SD cannot be told apart."""
    data = assay().assign(insect=range(120))
    spec = lab.spec(data, distribution="lognormal", random=["insect"])
    assert "do not determine" in lab.refusal(spec, 3)


@pytest.mark.parametrize("random", [[], ["cage"]])
def test_a_peak_below_the_limit_of_the_shape_is_no_estimate(lab, random):
    """As Q grows, log time tends to a bound less an exponential, whose best fit is known."""
    rng = np.random.default_rng(1)
    time = np.exp(rng.normal(size=14))
    gaps = np.log(time.max() / time)
    limit = -14 * (np.log(gaps.mean()) + 1) - np.log(time).sum()
    peak = stats.gengamma.logpdf(time, *stats.gengamma.fit(time, 2, 1, floc=0)).sum()
    assert limit > peak + 0.01
    data = pd.DataFrame({"time": np.tile(time, 3), "status": 1, "cage": np.arange(42) // 14})
    assert "runs away" in lab.refusal(
        lab.spec(data, distribution="generalized-gamma", random=random), 3
    )


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(11607, id="wide groups bend the shape of the fit without them"),
        pytest.param(23240, id="a wide frailty has a wider peak"),
        pytest.param(37029, id="a second peak at a moderate shape"),
        pytest.param(38476, id="the groups account for all the dispersion"),
        pytest.param(12173, id="pseudo-likelihood circles a variance of zero"),
    ],
)
def test_awkward_data_reach_a_peak_that_no_random_start_beats(seed, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    assert import_module("robustness").trial(seed)[3] == "optimum"


@pytest.mark.parametrize(
    ("seed", "reason"),
    [
        pytest.param(20165, "the shape runs away", id="a coarse rule hides the edge"),
        pytest.param(22343, "the shape runs away", id="the search from the edge gets lost"),
        pytest.param(37974, "the shape runs away", id="a shape alone narrows the spread"),
        pytest.param(23716, "unbounded", id="three events can be met exactly"),
    ],
)
def test_a_peak_is_no_estimate_if_a_limit_is_higher(seed, reason, monkeypatch):
    """The shapes' limits are higher by over 0.2 on a plain grid of 6,001 values of the effect."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    kind, words = import_module("robustness").trial(seed)[3:5]
    assert kind == "named" and reason in words

"""Fits against R 4.5 (survival 3.8, flexsurv 2.3, lme4 2.0) and against cases solved by hand."""

import numpy as np
import pandas as pd
import pytest
from helpers import loglik, row
from scipy import stats

SURVREG = {  # Surv(time, status) ~ karno + trt: log-likelihood, then trt's estimate and error
    "exponential": (-725.842274, -0.1265507591, 0.17775013459),
    "weibull": (-725.792129, -0.1268096497, 0.18133265729),
    "lognormal": (-721.360996, -0.1196905909, 0.19375965196),
    "loglogistic": (-720.161306, -0.0338629431, 0.18597500160),
}


@pytest.mark.parametrize("distribution", SURVREG)
def test_survreg(lab, distribution):
    tables = lab.run("veteran", distribution=distribution, location="karno + trt")
    trt = row(tables["coefficients"], term="trt")
    assert (loglik(tables), trt.estimate, trt.std_error) == pytest.approx(
        SURVREG[distribution], 2e-5
    )


def test_survreg_on_intervals(lab):
    response = {"lower": "lower", "upper": "upper"}
    tables = lab.run("bcdeter", options={"factors": ["treat"]}, response=response, location="treat")
    treat = row(tables["coefficients"], term="treat[2]")
    assert loglik(tables) == pytest.approx(-149.756974, abs=1e-5)
    assert (treat.estimate, treat.std_error) == pytest.approx((-0.566401922, 0.167791481), 1e-4)


def test_flexsurv_generalized_gamma(lab):
    """Its density and tail under nlminb: flexsurvreg itself stops 2e-5 short of the maximum."""
    tables = lab.run("veteran", distribution="generalized-gamma", location="karno")
    q = row(tables["coefficients"], predictor="shape")
    assert loglik(tables) == pytest.approx(-720.6145316, abs=1e-5)
    assert (q.estimate, q.std_error) == pytest.approx((0.28186036810, 0.20707937969), 1e-3)


def test_type_three_tests_equal_wald_tests_under_sum_coding(lab):
    anova = lab.run("veteran", options={"factors": ["trt"]}, location="trt * celltype")["anova"]
    assert list(anova.df) == [1, 3, 3]
    assert list(anova.statistic) == pytest.approx([0.411440831, 31.5197227, 9.20448532], 1e-4)


@pytest.mark.parametrize("method", ["quadrature", "laplace", {"name": "quadrature", "points": 2}])
def test_lognormal_slopes_equal_lmer_with_its_profile_intervals(lab, method):
    tables = lab.run(
        "sleepstudy",
        response="Reaction",
        distribution="lognormal",
        location="Days",
        random=[{"group": "Subject", "location": "1 + Days"}],
        method=method,
    )
    random = tables["random"][["estimate", "conf_low", "conf_high"]].to_numpy()
    assert loglik(tables) == pytest.approx(-866.271873, abs=1e-4)
    assert np.sqrt(random[0]) == pytest.approx([0.1006245545, 0.0675594788, 0.1534225712], 1e-3)
    assert np.sqrt(random[1]) == pytest.approx([0.0174452636, 0.0114763663, 0.0268316417], 1e-3)
    assert random[2] == pytest.approx([-0.0350424881, -0.5387221442, 0.5280739223], abs=1e-3)
    subject = tables["group_effects"].query("level == '308'").estimate
    assert list(subject) == pytest.approx([0.0161041985, 0.0247476475], 1e-3)
    assert list(tables["coefficients"].df[:2]) == [17, 17]


def test_exponential_with_entry_by_hand(lab):
    """The mean is the time at risk over the events: (3 + 4 + 1 + 6)/3."""
    data = pd.DataFrame({"t0": [0, 1, 2, 4], "time": [3, 5, 3, 10], "status": [1, 1, 0, 1]})
    response = {"time": "time", "event": "status", "entry": "t0"}
    tables = lab.run(data, distribution="exponential", response=response)
    intercept = row(tables["coefficients"], term="Intercept")
    assert (intercept.estimate, intercept.std_error) == pytest.approx(
        (np.log(14 / 3), 3**-0.5), 1e-4
    )
    assert loglik(tables) == pytest.approx(-3 * np.log(14 / 3) - 3)
    assert row(tables["summary"], n=4).bic == pytest.approx(np.log(4) - 2 * loglik(tables))


def test_time_ratio_and_offset_by_hand(lab):
    data = pd.DataFrame({"arm": list("aabb"), "time": [1, 3, 4, 8], "unit": [1, 1, 2, 2]})
    keys = {"distribution": "exponential", "response": "time"}
    ratio = row(lab.run(data, location="arm", **keys)["time_ratios"], term="arm[b]")
    z = stats.norm.ppf(0.975)
    expected = 3 * np.exp([0, -z, z])
    assert [ratio.estimate, ratio.conf_low, ratio.conf_high] == pytest.approx(expected, 1e-4)
    shifted = lab.run(data, location="arm + offset(log(unit))", **keys)["time_ratios"]
    assert shifted.estimate[0] == pytest.approx(1.5)


def test_a_time_ratio_says_which_quantile_when_the_scale_differs(lab):
    ratios = lab.run("rats", location="rx + sex", scale="rx")["time_ratios"]
    assert list(ratios.compares) == ["the 63% quantile", "every quantile"]

"""Observed curves against R's survival 3.8, and by hand."""

import numpy as np
import pandas as pd
import pytest
from helpers import assay, codes, jacobian, row
from scipy import stats

from survmix_cli.stats.nonparametric import StepCurve


def test_survfit_and_survdiff(lab):
    tables = lab.run(
        "veteran", "describe", distribution=None, describe={"by": "celltype", "times": [90, 2000]}
    )
    medians = tables["quantiles"][["estimate", "conf_low", "conf_high"]].to_numpy()
    assert medians.tolist() == [[51, 24, 90], [156, 100, 216], [51, 24, 61], [118, 44, 242]]
    adeno = row(tables["curves"], celltype="adeno", time=90)
    found = adeno.at_risk, adeno.survival, adeno.std_error, adeno.conf_low, adeno.conf_high
    assert found == pytest.approx((8, 0.288066, 0.088652, 0.132565, 0.464615), abs=1e-6)
    test = row(tables["tests"], test="log-rank")
    assert (test.statistic, test.df) == pytest.approx((25.4037003, 3))
    assert list(tables["counts"].events) == [26, 26, 45, 31]


def test_what_was_not_seen_is_empty(lab):
    response = {"time": "time", "event": "status", "checked_every": 2}
    data = pd.DataFrame({"time": [2, 4, 4, 4, 4], "status": [1, 1, 0, 0, 0]})
    tables = lab.run(data, "describe", response=response, describe={"times": [2, 3, 4, 5]})
    assert list(tables["curves"].survival) == pytest.approx([0.8, np.nan, 0.6, np.nan], nan_ok=True)
    assert not tables["quantiles"].reached[0] and np.isnan(tables["quantiles"].estimate[0])


def test_turnbull_errors_invert_the_information():
    lower, upper, weights = np.array([[0, 1, 0, 2], [1, 2, 2, np.inf], [8, 5, 6, 7]])
    curve = StepCurve(lower, upper, 0 * lower, weights)

    def loglik(s):
        return weights @ np.log([1 - s[0], s[0] - s[1], 1 - s[1], s[1]])

    information = -jacobian(lambda s: jacobian(loglik, s), curve.survival, 1e-4)
    assert curve.errors[1:] == pytest.approx(np.diag(np.linalg.inv(information)) ** 0.5, 1e-4)


def test_the_log_rank_test_of_overlapping_intervals_holds_its_level(lab):
    def p_value(seed):
        rng = np.random.default_rng(seed)
        time, visits = rng.weibull(2, (80, 1)) * 5, np.cumsum(rng.integers(1, 4, (80, 4)), axis=1)
        bounds = {
            "a": np.where(visits < time, visits, 0).max(1),
            "b": np.where(visits >= time, visits, np.inf).min(1),
        }
        data = pd.DataFrame(bounds | {"arm": list("xy") * 40})
        return lab.run(data, "describe", response={"lower": "a", "upper": "b"}, location="arm")[
            "tests"
        ].p_value[0]

    assert stats.kstest([p_value(seed) for seed in range(60)], "uniform").pvalue > 0.01


def test_cages_get_a_test_of_their_own(lab):
    data = assay(end=1e9)
    tables = lab.run(data, "describe", location="spray", random=["cage"])
    scores = 1 - np.cumsum(1 / np.arange(120, 0, -1))[data.time.rank().astype(int) - 1]
    means = pd.Series(scores).groupby(data.cage).mean()
    expected = stats.f_oneway(means[::2], means[1::2]).pvalue
    assert row(tables["tests"], test="log-rank-between-groups").p_value == pytest.approx(expected)
    assert "grouped" in codes(tables)

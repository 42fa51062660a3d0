"""Cox models without frailty. Reference values are from R survival 3.8."""

import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from helpers import assay, codes, loglik, row
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from survmix_cli.checks.envelope import make_simulator

VETERAN = {"distribution": "cox", "hazard": "celltype + karno", "strata": ["trt"]}
COX = {"distribution": "cox", "hazard": "spray + x"}
EYES = {"distribution": "cox", "response": {"time": "futime", "event": "status"}}


def test_stratified_fit_matches_coxph(lab):
    tables = lab.run("veteran", **VETERAN)
    found = tables["coefficients"]
    assert_allclose(found.estimate, [-0.78876860, -0.32305010, -1.14173269, -0.03196692], 1e-6)
    assert_allclose(found.std_error, [0.30323824, 0.27032538, 0.30769601, 0.005390324], 1e-5)
    assert loglik(tables) == pytest.approx(-390.7895066)
    assert_allclose(tables["hazard_ratios"].estimate, np.exp(found.estimate))


def test_delayed_entry_matches_coxph(lab):
    response = {"time": "age", "event": "death", "entry": "ageentry"}
    keys = {"distribution": "cox", "hazard": "gender", "diagnose": {"sensitivity": "none"}}
    tables = lab.run("channing-followed", "diagnose", response=response, **keys)
    assert loglik(tables) == pytest.approx(-801.2809546)
    assert row(tables["tests"], subject="global").statistic == pytest.approx(2.188399, rel=1e-5)


@pytest.mark.parametrize(
    ("ties", "expected"),
    [
        ("breslow", lambda r: r / (2 * r + 2) ** 2 * r / (r + 1)),
        ("efron", lambda r: r / (2 * r + 2) / (1.5 * r + 1.5) * r / (r + 1)),
    ],
)
def test_ties_solved_by_hand(lab, ties, expected):
    data = "time,status,x\n1,1,1\n1,1,0\n2,1,1\n3,0,0\n"
    best = optimize.minimize_scalar(lambda b: -np.log(expected(np.exp(b))), tol=1e-12)
    tables = lab.run(data, distribution="cox", hazard="x", ties=ties)
    assert tables["coefficients"].estimate[0] == pytest.approx(best.x, abs=1e-6)
    assert loglik(tables) == pytest.approx(-best.fun)


def test_diagnostics_match_cox_zph(lab):
    tables = lab.run("veteran", "diagnose", diagnose={"sensitivity": "none"}, **VETERAN)
    assert_allclose(tables["tests"].statistic, [11.408771, 14.113857, 20.771074], 1e-5)
    assert "non-proportional" in codes(tables)
    some = tables["residuals"].set_index("row").loc[[1, 5, 77, 100]]
    assert_allclose(some.martingale, [0.69059276, 0.62786359, 0.97114269, 0.95591161], 1e-6)
    assert_allclose(some.deviance, [0.98234840, 0.84927170, 2.26903030, 2.08117621], 1e-6)


def test_schoenfeld_residuals_match_cox_zph(lab):
    keys = {"distribution": "cox", "hazard": "karno + age", "diagnose": {"sensitivity": "none"}}
    first = lab.run("veteran", "diagnose", **keys)["schoenfeld"].head(3)
    assert_allclose(first.estimate + first.residual, [-0.07856868, -0.07006790, -0.10632735], 1e-5)
    assert first.time.tolist() == [1, 2, 3]


def test_predictions_match_survfit(lab):
    predict = {"at": {"karno": 60}, "times": [30, 200, 2000], "quantiles": [0.25, 0.5]}
    tables = lab.run("veteran", "predict", predict=predict | {"horizon": 200}, **VETERAN)
    own = {
        name: tables[name].query("celltype == 'large' and trt == '2'")
        for name in ("curves", "quantiles", "restricted_means")
    }
    curves = own["curves"][["survival", "std_error", "conf_low", "conf_high"]].to_numpy()
    assert_allclose(curves[0], [0.79508918, 0.05584233, 0.65839421, 0.88178980], 1e-5)
    assert_allclose(curves[1], [0.18876225, 0.08635371, 0.05757241, 0.37766365], 1e-5)
    assert np.isnan(curves[2]).all()  # beyond follow-up
    quantiles = own["quantiles"][["estimate", "conf_low", "conf_high"]]
    assert_allclose(quantiles, [[43, 24, 53], [87, 51, 112]])
    assert_allclose(own["restricted_means"].estimate, 95.567077, 1e-6)


def test_sandwich_matches_coxph(lab):
    method = {"name": "gee", "cluster": "id"}
    tables = lab.run("retinopathy", hazard="trt + risk", method=method, **EYES)
    assert_allclose(tables["coefficients"].std_error, [0.14975465, 0.05912717], 1e-5)
    assert np.isnan(loglik(tables))


def test_few_clusters_get_the_jackknife(lab):
    data = assay()
    found = lab.run(data, method={"name": "gee", "cluster": "cage"}, **COX)["coefficients"]
    without = np.array(
        [lab.run(data[data.cage != c], **COX)["coefficients"].estimate for c in range(8)]
    )
    assert_allclose(found.std_error, without.std(axis=0) * np.sqrt(7), 1e-4)
    assert found.df.tolist() == [6, 6]


def test_robust_curves_have_each_clusters_pull(lab):
    """The error is the root sum of squares of the derivatives in each cluster's weight."""
    data, keys = assay(cages=6, insects=6), COX | {"ties": "breslow"}
    keys["predict"] = {"times": [6], "at": {"x": 0.5}}

    def survival(cage):
        weighted = data.assign(n=1000 + (data.cage == cage))
        return lab.run(weighted, "predict", {"weights": "n"}, **keys)["curves"].survival

    pulls = 1000 * (np.array([survival(cage) for cage in range(6)]) - survival(-1).to_numpy())
    method = {"name": "gee", "cluster": "cage", "correction": "none"}
    found = lab.run(data, "predict", method=method, **keys)["curves"]
    assert_allclose(found.std_error, np.linalg.norm(pulls, axis=0), 2e-3)


def test_a_cluster_with_its_own_treatment_is_refused(lab):
    data = assay().assign(spray=lambda d: d.spray.where(d.cage != 3, "c"))
    message = lab.refusal(lab.spec(data, method={"name": "gee", "cluster": "cage"}, **COX))
    assert "'3' is the only one with its treatment" in message


def test_select_without_a_likelihood_uses_wald_tests(lab):
    keys = EYES | {"hazard": "trt + laser", "method": {"name": "gee", "cluster": "id"}}
    wald = row(lab.run("retinopathy", **keys)["anova"], term="laser")
    step = row(lab.run("retinopathy", "select", **keys)["trace"], term="laser")
    assert step.p_value == pytest.approx(wald.p_value)


@given(seed=st.integers(0, 1000), law=st.sampled_from([None, "gamma", "positive-stable", "normal"]))
def test_order_weights_and_the_scale_of_time_change_nothing(lab, seed, law):
    data = assay(seed, insects=8).assign(time=lambda d: np.ceil(d.time))
    data["n"] = np.random.default_rng(seed).integers(1, 4, len(data))
    keys = COX | {"random": [{"group": "cage", "distribution": law}] if law else []}
    weighted = lab.run(data, options={"weights": "n"}, **keys)
    repeated = data.loc[data.index.repeat(data.n)].sample(frac=1, random_state=seed)
    other = lab.run(repeated.assign(time=repeated.time**3, x=repeated.x + 50), **keys)
    assert loglik(other) == pytest.approx(loglik(weighted), abs=1e-5)
    for column in ("estimate", "std_error"):
        assert_allclose(other["coefficients"][column], weighted["coefficients"][column], 2e-3, 1e-5)


def test_a_count_sheet_places_events_at_the_later_inspection(lab):
    sheet = "dish,spray,d2,d5,d9\n1,a,3,4,1\n2,a,2,2,2\n3,b,1,1,3\n4,b,0,2,1\n"
    response = {"inspections": {"d2": 2, "d5": 5, "d9": 9}, "counts": "new", "at_start": 10}
    counted = lab.run(sheet, response=response, distribution="cox", hazard="spray")
    rows = [("a", 2, 1, 5), ("a", 5, 1, 6), ("a", 9, 1, 3), ("a", 9, 0, 6)]
    rows += [("b", 2, 1, 1), ("b", 5, 1, 3), ("b", 9, 1, 4), ("b", 9, 0, 12)]
    data = pd.DataFrame(rows, columns=["spray", "time", "status", "n"])
    listed = lab.run(data, options={"weights": "n"}, distribution="cox", hazard="spray")
    assert loglik(counted) == pytest.approx(loglik(listed))
    assert "unit-variation" in codes(counted)


def partial_loglik(data, eta):
    return sum(
        eta[i] - np.log(np.exp(eta[data.time >= data.time[i]]).sum())
        for i in data.index[data.status == 1]
    )


@pytest.mark.parametrize("fate", ["none die", "all die first"])
def test_an_infinite_hazard_ratio_leaves_the_rest_and_one_limit(lab, fate):
    data = assay(cages=4)
    extra = data.head(12).assign(spray="c", time=12.0, status=0)
    if fate == "all die first":
        extra = extra.assign(time=np.arange(1, 13) / 1000, status=1)
    data = pd.concat([data, extra], ignore_index=True)
    tables = lab.run(data, **COX)
    found, x = tables["coefficients"].set_index("term"), np.c_[data.spray == "b", data.x]

    def profile(b):
        offset = b * (data.spray == "c").to_numpy()
        return optimize.minimize(lambda p: -partial_loglik(data, x @ p + offset), [0, 0])

    limit = profile(-30 if fate == "none die" else 30)
    assert_allclose(found.estimate[["spray[b]", "x"]], limit.x, atol=1e-4)
    assert loglik(tables) == pytest.approx(-limit.fun) and "infinite-estimate" in codes(tables)
    ends = found.loc["spray[c]", ["estimate", "conf_low", "conf_high"]].dropna()
    assert list(ends.index) == ["conf_high" if fate == "none die" else "conf_low"]
    assert 2 * (profile(ends.iloc[0]).fun - limit.fun) == pytest.approx(3.841, abs=0.02)
    curves = lab.run(data, "predict", predict={"times": [5]}, **COX)["curves"].set_index("spray")
    assert 0 < curves.survival["a"] < 1
    assert curves.survival["c"] == 1 if fate == "none die" else np.isnan(curves.survival["c"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"location": "x"}, "Write `hazard` in its place"),
        ({"strata": ["spray"]}, "already take up the effect of 'spray'"),
        (
            {"hazard": "x", "strata": ["cage"], "random": ["cage"]},
            "already take up their differences",
        ),
        ({"random": ["cage"], "method": "quadrature"}, "Use `laplace`"),
        ({"random": [{"group": "cage/x", "distribution": "gamma"}]}, "use `normal`"),
        ({"random": [{"group": "cage", "distribution": "pvf"}]}, "needs a `power`"),
        ({"compare": {"distributions": ["weibull"]}}, "cannot be compared"),
        ({"method": "gee"}, "cluster: cage"),
        ({"distribution": "gamma"}, "with a gamma frailty"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_mend(lab, keys, words):
    assert words in lab.refusal(lab.spec(assay(), **COX | keys))


def test_overlapping_intervals_are_refused(lab):
    lower, upper = pd.read_csv(DATA / "bcdeter.csv").columns[:2]
    spec = lab.spec("bcdeter", response={"lower": lower, "upper": upper}, distribution="cox")
    assert "needs the order of the events" in lab.refusal(spec)


def test_simulated_lifetimes_follow_the_fitted_curve(lab):
    from helpers import fitted_spec

    data = assay(cages=12).assign(time=lambda d: np.ceil(d.time / 3) * 3)
    keys = {"distribution": "cox", "hazard": "spray", "predict": {"times": [3, 9]}}
    keys["random"] = [{"group": "cage", "distribution": "inverse-gaussian"}]
    curves = lab.run(data, "predict", **keys)["curves"].query("kind == 'marginal' and spray == 'a'")
    simulator, rows = make_simulator(fitted_spec(lab.spec(data, **keys)))
    upper = np.exp(simulator.responses(2000, np.random.default_rng(1))[1])
    upper = upper[:, data.spray.to_numpy()[rows] == "a"]
    assert_allclose([(upper > 3.01).mean(), (upper > 9.01).mean()], curves.survival, atol=0.008)


def test_type_three_tests_with_an_interaction_match_sum_contrasts(lab):
    data = assay().assign(sex=lambda d: np.where(d.x > 0, "f", "m"))
    coded = data.assign(a=1 - 2 * (data.spray == "a"), b=1 - 2 * (data.sex == "f"))
    for strata, terms in (([], "a * b"), (["sex"], "a + a:b")):
        found = lab.run(data, distribution="cox", hazard="spray * sex", strata=strata)["anova"]
        expected = lab.run(coded, distribution="cox", hazard=terms, strata=strata)["coefficients"]
        assert_allclose(found.statistic, expected.statistic**2, 1e-6)


def test_the_reference_level_is_judged_on_the_cages_too(lab):
    assert lab.run(assay(), "means", random=["cage"], **COX)["means"].df.tolist() == [6, 6]


def test_a_control_that_dies_at_once_is_refused_where_it_would_shrink_the_rest(lab):
    data = assay().assign(time=lambda d: np.ceil(d.time))
    data = pd.concat([data, data.head(20).assign(spray="toxic", time=1, status=1)])
    assert "all 20 individuals of spray = toxic" in lab.refusal(lab.spec(data, **COX))


def test_the_time_cannot_be_a_covariate(lab):
    spec = lab.spec(assay(), distribution="cox", hazard="x + x:log(time)")
    assert "would explain itself" in lab.refusal(spec)


def test_hourly_checks_in_units_of_days_are_one_schedule(lab):
    data = assay().assign(time=lambda own: np.ceil(own.time))
    fits = [
        lab.run(
            data.assign(time=data.time * step),
            response={"time": "time", "event": "status", "checked_every": step},
            distribution="cox",
            hazard="spray",
        )
        for step in (1, 1 / 24)
    ]
    assert_allclose(*map(loglik, fits))

"""`predict`: survival, quantiles and their intervals."""

import numpy as np
import pandas as pd
import pytest
from helpers import assay, codes, fitted_spec, jacobian, row
from scipy import integrate, special, stats

Z = stats.norm.ppf(0.975)


def test_the_exponential_by_hand(lab):
    """Each arm's log rate has variance 1/events."""
    data = pd.DataFrame({"arm": list("aaaabbbb"), "time": [4, 8, 12, 16, 1, 2, 3, 4], "status": 1})
    keys = {"predict": {"times": 5, "quantiles": 0.5, "horizon": 5}, "control": {"arm": "a"}}
    tables = lab.run(data, "predict", distribution="exponential", location="arm", **keys)
    rates = 0.4 * np.exp([0, Z / 2, -Z / 2])
    curve, median = row(tables["curves"], arm="b"), row(tables["quantiles"], arm="b")
    assert [curve.survival, curve.conf_low, curve.conf_high] == pytest.approx(
        np.exp(-5 * rates), 1e-4
    )
    assert [curve.hazard, curve.hazard_high, curve.hazard_low] == pytest.approx(rates, 1e-4)
    assert [median.estimate, median.conf_low, median.conf_high] == pytest.approx(
        np.log(2) / rates, 1e-4
    )
    assert row(tables["restricted_means"], arm="b").estimate == pytest.approx(-np.expm1(-2) / 0.4)
    dead = row(tables["mortality"], arm="b")
    excess = 2 - 0.5 + Z * np.hypot(1, 0.25) * np.array([0, -1, 1])
    assert [dead.corrected, dead.corrected_low, dead.corrected_high] == pytest.approx(
        -np.expm1(-excess), 1e-4
    )


def test_flexsurv(lab):
    predict = {"at": {"karno": 70}, "times": 100, "horizon": 100}
    tables = lab.run(
        "veteran", "predict", distribution="loglogistic", location="karno", predict=predict
    )
    assert tables["curves"].hazard[0] == pytest.approx(0.00792988794, 1e-4)
    assert tables["restricted_means"].estimate[0] == pytest.approx(76.2069748, 1e-4)


def test_a_marginal_lognormal_with_slopes_has_a_closed_form(lab):
    keys = {"response": "Reaction", "distribution": "lognormal", "location": "Days"}
    keys |= {"random": [{"group": "Subject", "location": "1 + Days"}]}
    keys |= {"predict": {"at": {"Days": 7}, "times": 300, "quantiles": 0.9}}
    tables = lab.run("sleepstudy", "predict", **keys)
    fit = fitted_spec(lab.spec("sleepstudy", **keys)).fit

    def law(theta):
        mu = [1, 7] @ fit.prepared.bases[0].to_natural @ theta[:2]
        loadings = [1, 7] / fit.prepared.effect_units @ fit.model.factor(theta)
        return stats.lognorm(np.hypot(np.exp(theta[2]), np.linalg.norm(loadings)), scale=np.exp(mu))

    for table, column, truth in (
        ("curves", "survival", lambda theta: law(theta).sf(300)),
        ("quantiles", "estimate", lambda theta: law(theta).ppf(0.9)),
        (
            "restricted_means",
            "estimate",
            lambda theta: integrate.quad(law(theta).sf, 0, 466.3535)[0],
        ),
    ):
        found, slopes = row(tables[table], kind="marginal"), jacobian(truth, fit.theta)
        assert getattr(found, column) == pytest.approx(truth(fit.theta), 1e-5)
        assert found.std_error == pytest.approx(np.sqrt(slopes @ fit.covariance @ slopes), 1e-3)


def test_a_random_shape_is_averaged_over_too(lab):
    keys = {"response": "time", "distribution": "weibull-mean", "predict": {"times": 12}}
    keys |= {"random": [{"group": "piece", "location": "1", "shape": "1"}]}
    fit, found = lab.run("wear-simulated", **keys), lab.run("wear-simulated", "predict", **keys)
    (v1, v2, r), rng = fit["random"].estimate, np.random.default_rng(1)
    covariance = [[v1, r * (v1 * v2) ** 0.5], [r * (v1 * v2) ** 0.5, v2]]
    mean, k = np.exp(rng.multivariate_normal(fit["coefficients"].estimate, covariance, 1_000_000)).T
    expected = stats.weibull_min.sf(12, k, scale=mean / special.gamma(1 + 1 / k)).mean()
    assert row(found["curves"], kind="marginal").survival == pytest.approx(expected, abs=1.5e-3)


def test_quantiles_beyond_follow_up_or_never_reached(lab):
    data = assay(cages=12, end=9).assign(spray=lambda d: np.array(list("abc"))[d.cage % 3])
    data.loc[data.spray == "a", ["time", "status"]] = 9, 0
    keys = {"predict": {"quantiles": [0.1, 0.99]}, "control": {"spray": "a"}}
    tables = lab.run(data, "predict", location="spray", **keys)
    assert list(tables["quantiles"].reached) == [False, False, True, True, True, True]
    assert list(tables["quantiles"].extrapolated[2:]) == [
        False,
        True,
    ] * 2 and "extrapolated" in codes(tables)
    assert (tables["curves"].query("spray == 'a'").survival == 1).all()
    treated = tables["mortality"].query("spray == 'b'")
    assert list(treated.corrected) == pytest.approx(treated.mortality)


def test_a_file_of_new_rows(lab):
    keys = {"location": "spray * x", "random": ["cage"]}
    (lab.folder / "new.csv").write_text("x;Spray\n0,5;b\n\n-1;a\n")
    new = lab.run(assay(), "predict", predict={"data": "new.csv"}, **keys)["quantiles"]
    grid = lab.run(assay(), "predict", predict={"by": "spray", "at": {"x": [-1, 0.5]}}, **keys)[
        "quantiles"
    ]
    both = new.merge(grid, on=["spray", "x", "probability", "kind"])
    assert list(both.row) == [1, 1, 3, 3] * 2 and list(both.conf_low_x) == pytest.approx(
        both.conf_low_y
    )
    (lab.folder / "new.csv").write_text("x,spray\n1,a\n1,c\n")
    message = lab.refusal(lab.spec(assay(), predict={"data": "new.csv"}, **keys), 2, "predict")
    assert "new.csv, line 3: 'c' is not a level" in message


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"predict": {"by": "sprey"}}, "Did you mean 'spray'"),
        ({"control": {"spray": "water"}}, "no level 'water'"),
    ],
)
def test_wrong_settings(lab, keys, says):
    assert says in lab.refusal(lab.spec(assay(), location="spray", **keys), 2, "predict")


@pytest.mark.parametrize(
    "keys",
    [{"location": "spray + dose"}, {"location": "spray * dose", "options": {"factors": ["dose"]}}],
)
def test_a_control_keeps_its_dose_of_zero(lab, keys):
    data = assay(cages=10).assign(spray=lambda d: np.array(list("waabb"))[d.cage % 5])
    data["dose"] = np.array([0, 1, 2, 1, 2])[data.cage % 5]
    keys |= {"distribution": "exponential", "control": {"spray": "w"}}
    water = data[data.spray == "w"]
    alive = np.exp(-5 * water.status.sum() / water.time.sum())
    table = lab.run(data, "predict", predict={"times": 5, "by": ["spray", "dose"]}, **keys)[
        "mortality"
    ]
    treated = table[(table.spray != "w") & (table.dose.astype(float) > 0)]
    assert list(treated.corrected) == pytest.approx(1 - (1 - treated.mortality) / alive, abs=1e-5)
    if "options" not in keys:
        assert list(table[table.spray == "w"].extrapolated) == [False, True, True]
        held = lab.run(data, "predict", predict={"times": 5}, **keys)["curves"]
        assert row(held, spray="w").survival == pytest.approx(alive, abs=1e-5)

"""Variances, degrees of freedom, type III tests and means, where the plain formulas mislead."""

import numpy as np
import pandas as pd
import pytest
from helpers import assay, codes, loglik, row
from numpy.testing import assert_allclose
from scipy import special, stats

from survmix_cli import InputError, run

TIMES = {"data": "-", "response": {"time": "time", "event": "status"}, "distribution": "lognormal"}
NORMAL = {"data": "-", "response": "y", "distribution": "normal"}


def test_the_adjusted_variance_of_log_times_is_remls():
    data = assay(end=np.inf).assign(y=lambda d: np.log(d.time)).drop(index=range(9))
    model = {"location": "spray + x", "random": "cage"}
    ours, reml = (run("fit", spec | model, data)["random"] for spec in (TIMES, NORMAL))
    limits = ["conf_low", "conf_high"]
    assert_allclose(ours[["adjusted_estimate", *limits]], reml[["estimate", *limits]], rtol=0.01)
    plain = run("fit", TIMES | model | {"assume": "all"}, data)["random"]
    assert plain.estimate[0] == pytest.approx(ours.estimate[0]) and np.isnan(
        plain.adjusted_estimate[0]
    )
    assert plain.conf_high[0] < 0.7 * ours.conf_high[0]


def test_marginal_predictions_use_it():
    data, spec = (
        assay(end=np.inf),
        TIMES | {"location": "spray", "random": "cage", "predict": {"times": 3}},
    )
    fit, curves = run("fit", spec, data), run("predict", spec, data)["curves"]
    mu, _, log_sigma = fit["coefficients"].estimate
    spread = np.sqrt(np.exp(2 * log_sigma) + fit["random"].adjusted_estimate[0])
    found = row(curves, spray="a", kind="marginal").survival
    assert found == pytest.approx(stats.norm.sf(np.log(3), mu, spread), abs=1e-5)


def test_a_covariate_that_hardly_varies_in_a_cage_is_tested_on_the_cages():
    data = assay()
    data["warmth"] = data.cage % 3 + np.random.default_rng(2).normal(0, 0.02, len(data))
    data.loc[0, "spray"] = "b"  # one insect is mislabelled
    tables = run("fit", TIMES | {"location": "spray + warmth + x", "random": "cage"}, data)
    assert list(tables["anova"].df_den[:2]) == [5, 5] and tables["anova"].df_den[2] > 100


def test_an_aliased_level_leaves_a_cage_treatment_on_the_cages():
    data = assay(cages=12)
    data["germ"], data["dose"] = np.array([["live", "live", "sham"], ["high", "low", "nil"]])[
        :, data.cage % 3
    ]
    tables = run("fit", TIMES | {"location": "germ + dose", "random": "cage"}, data)
    assert row(tables["coefficients"], term="germ[sham]").df == 9 and set(
        tables["anova"].df_den
    ) == {9}


def visits():
    block, clone, day = np.indices((3, 2, 10)).reshape(3, -1)
    sick = np.random.default_rng(1).binomial(60, special.expit(0.6 * day - 3 + 0.2 * block))
    return pd.DataFrame({"block": block, "clone": clone, "day": day, "sick": sick})


def test_sixty_rows_have_no_more_degrees_of_freedom_and_firths_f_is_of_their_order():
    spec = {"response": {"successes": "sick", "trials": 60}, "distribution": "binomial"}
    spec |= {"location": "clone * day", "random": "block/clone", "assume": "independent"}
    numbers, labels = ({"data": {"path": "-", key: "day"}} for key in ("numbers", "factors"))
    assert run("fit", spec | numbers | {"method": "rspl"}, visits())["coefficients"].df.max() == 56
    test = row(run("fit", spec | labels | {"method": "firth"}, visits())["anova"], term="day")
    assert 100 < test.statistic < 250 and test.p_value == pytest.approx(
        stats.f.sf(test.statistic, 9, test.df_den)
    )


def test_pseudo_likelihood_is_not_chosen_for_a_few_trials_in_each_group():
    rng, animal = np.random.default_rng(1), np.arange(80).repeat(3)
    y = rng.random(240) < special.expit(rng.normal(0, 2, 80)[animal])
    data = pd.DataFrame({"site": animal // 20, "animal": animal, "y": 1 * y})
    spec = {"data": "-", "response": "y", "distribution": "binomial", "random": "site/animal"}
    assert run("fit", spec, data)["summary"].method[0] == "quadrature"


def factorial(seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.choice([*"pqr"], 60), "b": rng.choice([*"uv"], 60)})
    return data.assign(x=rng.normal(50, 3, 60), y=rng.normal(size=60) + (data.a == "p"))


def statistics(data, location):
    return run("fit", NORMAL | {"location": location}, data)["anova"].statistic


def test_type_three_tests_depend_on_no_origin_unit_or_intercept():
    data = factorial()
    centred = data.assign(x=data.x - data.x.mean())
    x = np.c_[pd.get_dummies(data.a), pd.get_dummies(data.a).mul(centred.x, axis=0)].astype(float)
    full, same = (np.linalg.lstsq(own, data.y)[1][0] for own in (x, np.c_[np.ones(60), x[:, 3:]]))
    assert statistics(data, "a * x")[0] == pytest.approx((same - full) / 2 / (full / 54))
    for location in ("a * b", "a * x", "a * (x + I(x^2))"):
        expected = statistics(data, location)
        assert_allclose(statistics(centred, location), expected, rtol=1e-5)
        assert_allclose(statistics(data, f"0 + {location}"), expected, rtol=1e-5)
        assert_allclose(statistics(data.assign(y=1e12 * data.y), location), expected, rtol=1e-5)


def added_control():
    cells = [
        ("none", "nil"),
        *((form, rate) for form in ("dust", "gel") for rate in ("full", "half")),
    ]
    data = pd.DataFrame(cells * 4, columns=["form", "rate"])
    return data.assign(y=np.random.default_rng(1).normal(size=20) + 3 * (data.form == "none"))


def test_a_factorial_with_a_control_is_tested_within_the_factorial_and_against_the_control():
    data = added_control()
    tables = run("fit", NORMAL | {"location": "form * rate"}, data)
    cells = data.groupby(["form", "rate"]).y
    contrasts = np.array(
        [[1, 1, -1, -1, 0], [1, 1, 1, 1, -4], [1, -1, 1, -1, 0], [1, -1, -1, 1, 0]]
    )
    expected = 4 * (contrasts @ cells.mean()) ** 2 / (contrasts**2).sum(axis=1) / cells.var().mean()
    assert_allclose(tables["anova"].statistic, expected)
    assert not codes(tables)


@pytest.mark.parametrize("means", [{"of": ["form", "rate"]}, {"of": "form", "by": "rate"}])
def test_each_cell_is_compared_with_an_added_control(means):
    data, spec = added_control(), NORMAL | {"location": "form * rate", "control": {"form": "none"}}
    found = run("means", spec | {"means": means | {"compare": "control"}}, data)[
        "contrasts"
    ].estimate
    cells = data.groupby(["form", "rate"]).y.mean().to_numpy()
    assert_allclose(sorted(found), sorted(cells[:4] - cells[4]))


@pytest.mark.parametrize("products", [[*"vwxyz"], [*"xyzxy"]])
def test_a_nested_factor_is_averaged_over_the_levels_that_exist(products):
    data = pd.DataFrame({"route": [*"aaabb"] * 3, "product": products * 3})[1:]
    data["y"] = np.random.default_rng(1).normal(size=14)
    tables = run("means", NORMAL | {"location": "route / product", "means": {"of": "route"}}, data)
    assert_allclose(
        tables["means"].estimate,
        data.groupby(["route", "product"]).y.mean().groupby("route").mean(),
    )
    tests = run("fit", NORMAL | {"location": "route / product"}, data)["anova"]
    assert list(tests.df) == [1, 3] and tests.p_value[0] == pytest.approx(
        tables["contrasts"].p_value[0]
    )
    assert not codes(tables)


def test_a_lost_cell_still_has_no_mean():
    data = factorial().query("not (a == 'p' and b == 'u')")
    tables = run("means", NORMAL | {"location": "a * b", "means": {"of": "a"}}, data)
    assert list(tables["means"].a) == ["q", "r"] and "not-estimable" in codes(tables)


def test_only_an_interaction_that_the_data_show_is_warned_of():
    data, spec = factorial(), NORMAL | {"location": "a * b", "means": {"of": "a"}}
    assert "interaction" not in codes(run("means", spec, data))
    data["y"] += 4 * (data.a == "p") * (data.b == "u")
    assert "interaction" in codes(run("means", spec, data))


def test_a_quantile_on_the_plateau_is_not_reached_and_one_near_it_has_no_upper_limit():
    times = np.exp(1.5 + 0.2 * stats.norm.ppf((np.arange(20) + 0.5) / 20))
    data = pd.DataFrame({"time": np.r_[times, [60] * 20], "status": [1] * 20 + [0] * 20})
    spec = TIMES | {"incidence": 1, "predict": {"quantiles": [0.2, 0.45, 0.5]}}
    low, near, on = run("predict", spec, data)["quantiles"].itertuples()
    assert low.conf_low < low.estimate < low.conf_high and not on.reached and np.isnan(on.estimate)
    assert 4 < near.conf_low < near.estimate and np.isnan([near.conf_high, near.std_error]).all()


def test_an_observed_medians_lower_limit_is_the_start_of_its_interval():
    data = pd.DataFrame({"a": [2, 2] + [21] * 18, "b": [4, 4] + [45] * 18})
    found = run("describe", {"data": "-", "response": {"lower": "a", "upper": "b"}}, data)[
        "quantiles"
    ]
    assert (found.conf_low[0], found.estimate[0]) == (21, 45)


def trees():
    rng, (tree, year) = np.random.default_rng(1), np.indices((12, 6)).reshape(2, -1)
    y = rng.normal(size=12)[tree] + rng.normal(0.5, 0.3, 12)[tree] * year + rng.normal(0, 0.3, 72)
    return pd.DataFrame(
        {"tree": tree, "year": year + 2014.0, "kind": np.array([*"ab"])[tree % 2], "y": y}
    )


def test_a_slope_on_calendar_years_is_that_on_years_from_the_start():
    spec = NORMAL | {"location": "year", "random": {"group": "tree", "location": "1 + year"}}
    far, near = (run("fit", spec, trees().assign(year=lambda d: d.year - k)) for k in (0, 2014))  # noqa: B023
    assert loglik(far) == pytest.approx(loglik(near), abs=1e-5)
    assert far["random"].estimate[1] == pytest.approx(near["random"].estimate[1], rel=1e-3)


def test_a_slope_that_no_group_can_show_is_refused():
    with pytest.raises(InputError, match="no group has enough different values"):
        run(
            "fit",
            NORMAL | {"location": "kind", "random": {"group": "tree", "location": "1 + kind"}},
            trees(),
        )
    apart = {"group": "tree", "location": "0 + kind", "correlated": False}
    assert len(run("fit", NORMAL | {"location": "kind", "random": apart}, trees())["random"]) == 2


def test_default_priors_do_not_part_none_from_two_of_thirty():
    data = pd.DataFrame({"spray": [f"s{i:02}" for i in range(20)], "y": [0, 2, *[9, 15, 12] * 6]})
    spec = {"data": "-", "response": {"successes": "y", "trials": 30}, "distribution": "binomial"}
    spec |= {
        "location": "spray",
        "method": {"name": "bayes", "draws": 1000},
        "means": {"adjust": "none"},
    }
    first = run("means", spec, data)["contrasts"].iloc[0]
    assert first.ratio < 12 and first.conf_low < 0

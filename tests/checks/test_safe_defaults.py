"""What is mended or asked when a spec says nothing of its assumptions."""

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import as_trial, assay, codes, loglik, row, trial
from numpy.testing import assert_allclose
from scipy import optimize, stats

from survmix_cli import InputError, run

TIMES = {"data": "-", "response": {"time": "time", "event": "status"}, "distribution": "weibull"}
COX = TIMES | {"distribution": "cox"}


def fit(data, spec=TIMES, command="fit", **keys):
    return run(command, {"data": "-"} | spec | keys, data)


def asked(data, spec=TIMES, command="fit", **keys):
    with pytest.raises(InputError) as caught:
        fit(data, spec, command, **keys)
    return caught.value


def in_reps(**options):
    """Cages numbered from 1 again in each treatment."""
    data = assay(**options)
    return data.assign(rep=data.cage // 2).drop(columns=["cage", "x"])


def groups(tables):
    return list(tables["random"].query("parameter == 'variance'").group)


def test_cages_that_are_numbered_again_get_their_effect():
    tables = fit(in_reps(), location="spray", random="rep")
    written = fit(in_reps(), location="spray", random="rep/spray", assume="all")
    assert loglik(tables) == pytest.approx(loglik(written))
    assert tables["anova"].df_den[0] == 3 and "rep:spray" in " ".join(tables["notes"].note)
    assert groups(fit(in_reps(), location="spray", random="rep", assume="independent")) == ["rep"]


@pytest.mark.parametrize(
    "keys",
    [
        COX | {"hazard": "spray", "strata": "rep"},
        TIMES | {"location": "rep + spray", "data": {"path": "-", "factors": "rep"}},
    ],
)
def test_fixed_blocks_and_strata_have_plots_too(keys):
    assert groups(fit(in_reps(), keys)) == ["rep:spray"]


def test_two_strata_and_the_sexes_of_a_cage_are_no_plots():
    data = assay().assign(sex=["f", "m"] * 60)
    assert "random" not in fit(data.drop(columns="cage"), COX, hazard="spray", strata="sex")
    assert groups(fit(data, location="spray + sex", random="cage")) == ["cage"]


def test_a_cage_that_holds_both_sexes_is_found_among_the_plots():
    data = in_reps(cages=12, insects=20, sd=0.6).assign(sex=["f", "m"] * 120)
    tables = fit(data, location="spray + sex", random="rep")
    assert "rep:spray" in groups(tables) and row(tables["anova"], term="spray").df_den == 5


@pytest.mark.parametrize("name", ["cage", "Käfig", "cabinet"])
@pytest.mark.parametrize("command", ["fit", "describe"])
def test_an_unused_column_of_cages_is_asked_about(name, command):
    data = assay(sd=0).rename(columns={"cage": name})
    question = str(asked(data, command=command, location="spray"))
    assert f"`random: [{name}]`" in question and "`assume: [independent]`" in question


def test_other_unused_columns_are_not():
    data = assay(sd=0).drop(columns="cage").assign(sex=["f", "m"] * 60, cage_size=3, id=range(120))
    assert not codes(fit(data, location="spray"))


def sheet(cages=8):
    data = assay(cages=cages)
    counts = {f"d{d}": (np.ceil(data.time / 4) * 4 == d) * data.status for d in (4, 8, 12)}
    wide = data[["spray", "cage"]].assign(**counts).groupby(["spray", "cage"]).sum().reset_index()
    response = {"inspections": {f"d{d}": d for d in (4, 8, 12)}, "counts": "new", "at_start": 15}
    return wide, TIMES | {"response": response, "location": "spray"}


def test_a_sheets_units_get_their_effect_unless_they_are_unreplicated():
    assert loglik(fit(*sheet())) == pytest.approx(loglik(fit(*sheet(), random="unit")))
    assert "tell every unit apart" in str(asked(*sheet(cages=2)))


def test_a_frailty_that_must_stand_alone_is_asked_about():
    frailty = [{"group": "rep", "distribution": "gamma"}]
    assert "`random: [rep, rep:spray]`" in str(
        asked(in_reps(), COX, hazard="spray", random=frailty)
    )


def test_a_cure_models_cages_differ_in_both_parts():
    data = assay(cages=12, insects=20)
    data.loc[::3, ["time", "status"]] = 40, 0
    tables = fit(data, location="spray", incidence="spray", random="cage")
    assert set(tables["random"].effect) == {"location:Intercept", "incidence:Intercept"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"distribution": "binomial"}, ["block", "each_row"]),
        ({"distribution": "poisson"}, ["block", "each_row"]),
        ({"distribution": "binomial", "quasi": True}, ["block"]),
        ({"distribution": "beta-binomial"}, ["block"]),
        ({"distribution": "negative-binomial"}, ["block"]),
        ({"distribution": "normal"}, ["block"]),
    ],
)
def test_a_plot_gets_an_effect_only_where_nothing_else_lets_it_vary(keys, expected):
    assert groups(fit(trial(), as_trial(**keys), random="block")) == expected


def test_subsamples_give_the_analysis_of_plot_means():
    data = trial(samples=3, plot_sd=1)
    means = data.groupby(["block", "spray"], as_index=False).height.mean()
    whole, plots = (fit(d, as_trial("normal"), random="block")["anova"] for d in (data, means))
    assert_allclose(whole[["statistic", "df_den"]], plots[["statistic", "df_den"]], rtol=1e-3)


def test_select_can_pool_treatments_and_its_spec_remembers(lab):
    data = in_reps(cages=16, sd=0.2)
    data["spray"] = np.where(data.rep % 2, data.spray, data.spray + "2")
    data["rep"] //= 2
    spec = lab.spec(data, location="spray", random=["rep"], select={"merge": "spray"}, assume=[])
    chosen = lab.json("select", spec, "--out", "chosen")
    assert any(step["action"] == "merge" and step["accepted"] for step in chosen["trace"])
    report = run(
        "report",
        "chosen/selected.yaml",
        settings=["diagnose.replicates=2", "diagnose.gradient=false"],
    )
    assert loglik(report) == pytest.approx(chosen["summary"][0]["loglik"])
    assert row(report["data"], item="groups by rep:spray").count == 16
    assert "were pooled" in report.methods and "stepwise" in report.methods
    assert "after-selection" in codes(report)


def test_a_study_fits_as_fit_does():
    design = {"rep": 4, "spray": ["a", "b"], "insect": 10}
    truth = {"location:Intercept": 2, "scale:Intercept": -0.7, "rep:location:Intercept": 0.1}
    spec = {"distribution": "weibull", "location": "spray", "random": "rep"}
    tables = run("study", spec | {"study": {"design": design, "truth": truth, "replicates": 2}})
    assert "rep:spray:location:Intercept" in set(tables["performance"].parameter)


def test_the_log_rank_test_counts_cages_and_its_band_widens():
    data = assay().drop(columns="x").assign(status=1)
    tables, plain = (
        fit(
            data,
            command="describe",
            location="spray",
            random="cage",
            describe={"times": 5},
            assume=a,
        )
        for a in ([], "independent")
    )
    times = data.time.to_numpy()
    hazard = np.array(
        [(1 / (times[:, None] <= times).sum(axis=1))[times <= t].sum() for t in times]
    )
    means = (1 - pd.Series(hazard)).groupby(data.cage).mean()
    test = row(tables["tests"], test="log-rank")
    assert (test.p_value, test.df_den) == (
        pytest.approx(stats.f_oneway(means[::2], means[1::2])[1]),
        6,
    )
    alive = (data.time > 5).groupby(data.cage).mean()[::2]
    assert tables["curves"].std_error[0] == pytest.approx(
        max(alive.sem(), plain["curves"].std_error[0])
    )
    assert tables["curves"].conf_low[0] < plain["curves"].conf_low[0]


def test_the_log_rank_test_is_stratified():
    data = pd.DataFrame({"room": [*"aabb"], "spray": [*"xyxy"], "time": [1, 2, 3, 4], "status": 1})
    tables = fit(data, COX, "describe", hazard="spray", strata="room")
    assert tables["tests"].statistic[0] == pytest.approx((0.5 + 0.5) ** 2 / (0.25 + 0.25))


def inspected(step=4, **options):
    data = assay(sd=0, **options).drop(columns=["cage", "x"])
    return data.assign(time=step * np.ceil(data.time / step))


CHECKED = {"time": "time", "event": "status", "checked_every": 4}


def test_tied_times_are_asked_about_only_where_they_matter():
    assert "`checked_every: 4`" in str(asked(inspected(), location="spray"))
    assert "tied-times" in codes(fit(inspected(), location="spray", assume="exact-times"))
    assert not codes(fit(inspected(step=0.1), location="spray"))


def test_heavy_ties_take_the_grouped_likelihood():
    data = inspected()
    treated, step = (data.spray == "b").to_numpy(), (data.time // 4 - 1).to_numpy(int)

    def minus_loglik(p):
        mu = np.exp(p[0] * treated)[:, None] * np.exp(p[1:])
        survived = np.arange(3) < (step + 1 - data.status.to_numpy())[:, None]
        return (mu * survived).sum() - data.status @ np.log(-np.expm1(-mu[range(len(mu)), step]))

    best = optimize.minimize(minus_loglik, np.zeros(4), method="BFGS", jac="3-point")
    tables = fit(data, COX, response=CHECKED, hazard="spray")
    assert loglik(tables) == pytest.approx(-best.fun, abs=1e-6)
    assert tables["coefficients"].estimate[0] == pytest.approx(best.x[0], abs=1e-4)
    curves = fit(data, COX, "predict", response=CHECKED, hazard="spray", predict={"times": 8})[
        "curves"
    ]
    assert curves.survival[0] == pytest.approx(np.exp(-np.exp(best.x[1:3]).sum()), abs=1e-4)


def test_a_treatment_that_is_all_dead_at_the_first_look_has_no_finite_hazard():
    data = pd.concat([inspected(), pd.DataFrame({"spray": "c", "time": [4] * 20, "status": 1})])
    with_it, without = (fit(d, COX, response=CHECKED, hazard="spray") for d in (data, inspected()))
    assert with_it["coefficients"].estimate[0] == pytest.approx(without["coefficients"].estimate[0])
    assert np.isnan(with_it["coefficients"].estimate[1]) and with_it["coefficients"].conf_low[1] > 1


@pytest.mark.parametrize("keys", [{"random": "cage"}, {"method": "firth"}])
def test_the_grouped_likelihoods_gradient_is_exact(lab, keys):
    from helpers import fitted_spec

    data = assay().assign(time=lambda d: 3 * np.ceil(d.time / 3))
    spec = lab.spec(data, distribution="cox", hazard="spray + x", ties="grouped", **keys)
    found = fitted_spec(spec).fit
    likelihood, theta = found.maximum.likelihood, found.theta + 0.1

    def at(point):
        return likelihood(point)

    steps = 1e-5 * np.eye(len(theta))
    slopes = [(at(theta + h).value - at(theta - h).value) / 2e-5 for h in steps]
    assert_allclose(at(theta).gradient, slopes, atol=1e-5)


@pytest.mark.parametrize(
    "keys", [{"random": "cage"}, {"method": {"name": "gee", "cluster": "cage"}}]
)
def test_grouped_ties_work_with_every_part_of_a_report(keys):
    data = assay(end=99).assign(time=lambda d: 4 * np.ceil(d.time / 4))
    quick = {"envelope": {"simulations": 19}, "diagnose": {"replicates": 4, "simulations": 19}}
    tables = fit(
        data, COX | quick, "report", response=CHECKED, hazard="spray", ties="grouped", **keys
    )
    assert "Prentice" in tables.methods and len(tables["schoenfeld"])


def test_crossing_curves_stop_a_prediction_but_not_a_fit():
    rng = np.random.default_rng(1)
    times = np.r_[8 * rng.weibull(4, 100), 8 * rng.weibull(0.8, 100)]
    data = pd.DataFrame({"agent": np.repeat(["fungus", "toxin"], 100), "time": times, "status": 1})
    assert "`strata: [agent]`" in str(asked(data, COX, "predict", hazard="agent"))
    assert "`scale: agent`" in str(asked(data, TIMES, "predict", location="agent"))
    tables = fit(data, COX, hazard="agent")
    assert "average over time" in tables["hazard_ratios"].compares[
        0
    ] and "non-proportional" in codes(tables)


def test_every_question_comes_at_once_and_each_answer_is_enough():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"spray": np.repeat(range(1, 13), 4), "area": rng.integers(1, 4, 48)})
    data["y"] = rng.poisson(data.area * np.exp(2 + rng.normal(size=13)[data.spray]))
    spec = {"response": "y", "distribution": "poisson", "location": "spray + offset(area)"}
    offset, labels = sorted(
        map(str, asked(data, spec).problems), key=lambda text: "factors" in text
    )
    assert "`offset(log(area))`" in offset and "`numbers: [spray]`" in labels
    kept = fit(data, spec | {"data": {"path": "-", "numbers": "spray"}}, assume="raw-offset")
    assert "raw-offset" in codes(kept)


def test_a_straight_line_and_a_logged_offset_are_left_alone():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"week": np.repeat(range(1, 9), 6), "size": rng.uniform(0.5, 3, 48)})
    data["y"] = rng.poisson(np.exp(0.2 * data.week + data["size"]))
    assert not codes(
        fit(data, {"response": "y", "distribution": "poisson"}, location="week + offset(size)")
    )


def test_counts_that_only_rise_are_asked_about():
    data = pd.DataFrame({"spray": [*"abab"], "a": 1, "b": [2, 3, 2, 4], "c": [5, 6, 7, 8]})
    response = {"inspections": {"a": 1, "b": 2, "c": 3}, "counts": "new", "at_start": 40}
    assert "`counts: cumulative`" in str(asked(data, response=response, command="describe"))


def bioassay(shares):
    doses = np.repeat([0, 1, 2, 4, 8], 2)
    return pd.DataFrame({"dose": doses, "y": np.repeat(shares, 2) + [-1, 1] * 5, "n": 100})


DOSES = {"response": {"successes": "y", "trials": "n"}, "distribution": "binomial"}
DOSES["means"] = {"dose": "dose", "responses": 0.5}


def test_responses_at_dose_zero_are_asked_about_only_when_doses_are_wanted():
    data = bioassay([20, 36, 60, 84, 95])
    assert "`natural_mortality: 1`" in str(asked(data, DOSES, "means", location="dose"))
    assert "natural-mortality" not in codes(fit(data, DOSES, location="dose"))


def test_a_response_that_falls_from_its_control_is_refused_with_a_line_that_works():
    data = bioassay([80, 64, 40, 16, 5])  # 80/(1 + (dose/2)²)
    spec = DOSES | {"location": "log(dose)", "natural_mortality": 1, "control": {"dose": 0}}
    line = str(asked(data, spec, "means")).split("`")[1]
    assert fit(data, spec | yaml.safe_load(line), "means")["doses"].estimate[0] == pytest.approx(
        2, rel=0.01
    )


def test_a_measurement_has_no_lc50():
    data = bioassay([80, 64, 40, 16, 5])
    spec = {"response": "y", "distribution": "normal", "location": "dose"}
    assert "not shares" in str(asked(data, spec, "means", means={"dose": "dose", "responses": 0.5}))
    assert len(fit(data, spec, "means", means={"dose": "dose", "responses": 40})["doses"]) == 1


def test_an_open_choice_is_refused_but_a_label_may_be_a_question_mark():
    data = assay(sd=0).drop(columns="cage").replace({"spray": {"b": "?"}})
    assert "`location`" in str(asked(data, location="?"))
    labels = {"path": "-", "factors": {"spray": ["a", "?"]}}
    assert fit(data, TIMES | {"data": labels}, location="spray")["summary"].n[0] == 120


@pytest.mark.parametrize("random", [[], ["block"]])
def test_a_treatment_that_kills_all_is_tested_and_bounded_among_the_plots(random):
    data = pd.DataFrame({"spray": list("aaaabbbb"), "block": [1, 2, 3, 4] * 2})
    spec = {"distribution": "binomial", "response": {"successes": "dead", "trials": 20}}
    spec |= {"location": "spray", "random": random}
    tables = run("fit", spec, data.assign(dead=[3, 17, 7, 12, 20, 20, 20, 20]))
    test = row(tables["tests"], subject="location, spray")
    assert test.df_den == 6 and 1e-4 < test.p_value < 0.01
    assert row(tables["coefficients"], term="spray[b]").conf_low > 0


def split_plots(name):
    block, variety, dose = np.indices((6, 3, 4)).reshape(3, -1)
    rng = np.random.default_rng(1)
    y = rng.normal(0, 2, 6)[block] + rng.normal(0, 2, 18)[3 * block + variety] + rng.normal(size=72)
    labels = np.array(list("abcdef"))
    return pd.DataFrame({name: labels[block], "v": labels[variety], "n": labels[dose], "y": y})


@pytest.mark.parametrize(
    ("name", "location", "line"),
    [("B", "B + v * n", "[B:v]"), ("replicate", "v * n", "[replicate]")],
)
def test_blocks_that_are_unnamed_or_unused_are_asked_about(name, location, line):
    spec = {"response": "y", "distribution": "normal", "location": location}
    with pytest.raises(InputError) as asked:
        run("fit", spec, split_plots(name))
    assert f"`random: {line}`" in str(asked.value)
    tables = run("fit", spec | {"random": line.strip("[]")}, split_plots(name))
    assert row(tables["anova"], term="v").df_den == pytest.approx(10)


def test_treatments_in_incomplete_blocks_leave_the_blocks_their_degrees_of_freedom():
    data = assay(cages=40)
    data["block"] = data.cage // 8
    data["spray"] = np.where(data.cage % 8 < 2, "water", "s" + (data.cage // 2).astype(str))
    means = fit(data, command="means", location="spray", random="block/cage")["means"]
    assert means.df.min() >= 4

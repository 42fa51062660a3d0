"""Tests of terms on few rows or groups, against linear models and refits."""

import numpy as np
import pandas as pd
import pytest
from helpers import assay, loglik, row
from scipy import stats

from survmix_cli import run
from survmix_cli.model.design_df import Stratum


def predators(each=6):
    spray, sex, _ = np.indices((2, 2, each)).reshape(3, -1)
    log_time = 0.4 * spray + np.random.default_rng(3).normal(0, 0.5 + 0.3 * sex)
    labels = {"spray": np.array(["a", "b"])[spray], "sex": np.array(["f", "m"])[sex]}
    return pd.DataFrame(labels | {"time": np.exp(log_time)})


LOGNORMAL = {"response": "time", "distribution": "lognormal"}


def test_without_random_effects_a_lognormal_is_near_students_test():
    data = predators()
    found = run("fit", LOGNORMAL | {"location": "spray"}, data)
    student = stats.ttest_ind(*(np.log(own.time) for _, own in data.groupby("spray")))
    test = row(found["anova"], term="spray")
    assert test.df_den == 21  # the scale takes one too
    assert test.statistic == pytest.approx(student.statistic**2 * 21 / 22)
    assert row(found["coefficients"], term="spray[b]").p_value == pytest.approx(test.p_value)


@pytest.mark.parametrize(("location", "extra"), [("spray + sex", 4), ("spray * sex", 0)])
def test_estimated_weights_cost_only_where_they_weigh(location, extra):
    found = run("fit", LOGNORMAL | {"location": location, "scale": "sex"}, predators())
    own = found["coefficients"].query("predictor == 'location'")
    spray, sex = (row(own, term=term) for term in ("spray[b]", "sex[m]"))
    assert (spray.adjusted_std_error / spray.std_error) ** 2 == pytest.approx(
        (24 + extra) / spray.df
    )
    assert (sex.adjusted_std_error / sex.std_error) ** 2 == pytest.approx(24 / sex.df)


def test_a_cure_models_terms_are_tested_by_refits():
    data = assay()
    data.loc[::3, ["time", "status"]] = 40, 0
    spec = {"response": {"time": "time", "event": "status"}, "distribution": "weibull"}
    spec |= {"location": "spray", "incidence": "spray", "assume": "independent"}
    spec["method"] = {"name": "ml", "df": "asymptotic"}
    whole = run("fit", spec, data)
    for name in "location", "incidence":
        ratio = 2 * (loglik(whole) - loglik(run("fit", spec | {name: 1}, data)))
        assert row(whole["anova"], predictor=name).statistic == pytest.approx(ratio, abs=1e-4)


@pytest.mark.parametrize(("law", "spent"), [("normal", 1), ("gamma", 0)])
def test_a_normal_frailty_has_allowed_for_the_baseline_already(law, spent):
    data = assay()
    spec = {
        "response": {"time": "time", "event": "status"},
        "distribution": "cox",
        "hazard": "spray",
    }
    found = run("fit", spec | {"random": [{"group": "cage", "distribution": law}]}, data)
    own = found["coefficients"].iloc[0]
    size = (own.adjusted_std_error / own.std_error) ** 2 * own.df
    assert size == pytest.approx(data.cage.nunique() - spent)


def test_select_allows_for_blocks_that_were_pooled():
    block, spray = np.indices((4, 4)).reshape(2, -1)
    noise = np.random.default_rng(1).normal(size=(4, 4))
    noise += noise.mean() - noise.mean(0) - noise.mean(1)[:, None]  # the blocks' means are equal
    y = noise.ravel() + (spray == 3) * 1.5
    data = pd.DataFrame({"block": block, "spray": np.array(list("abcd"))[spray], "y": y})
    spec = {"response": "y", "distribution": "normal", "location": "spray", "random": ["block"]}
    step, ratio = run("select", spec, data)["trace"].iloc[0], 16 * np.log1p(6.75 / (noise**2).sum())
    assert step.lr == pytest.approx(ratio, rel=1e-5)
    assert step.p_value == pytest.approx(stats.f.sf(3 * np.expm1(ratio / (12 + 2)), 3, 9), rel=1e-4)


@pytest.mark.parametrize(("treatments", "blocks"), [(4, 4), (2, 4), (6, 2), (2, 40)])
def test_ratios_keep_their_level_when_blocks_do_not_differ(treatments, blocks):
    q, rng = treatments - 1, np.random.default_rng(0)
    plots = Stratum(q * (blocks - 1), q * blocks)
    between, error, of_blocks = (rng.chisquare(df, 50_000) for df in (q, plots.df, blocks - 1))

    def deviance(error):
        pooled, n = of_blocks / blocks < error / plots.size, plots.size + blocks
        apart = plots.size * np.log(error / plots.size) + blocks * np.log(of_blocks / blocks)
        return np.where(pooled, n * np.log((error + of_blocks) / n), apart), pooled

    (larger, pooled), (smaller, _) = deviance(error), deviance(error + between)
    allowing = plots.pooled_with(Stratum(blocks - 1, blocks))
    p_values = np.where(pooled, *(s.p_value(smaller - larger, q) for s in (allowing, plots)))
    assert 0.04 < np.mean(p_values < 0.05) < 0.06


def test_few_lifetimes_get_one_test_from_every_command():
    data, spec = predators(3), LOGNORMAL | {"location": "spray"}
    tables = {"fit": "anova", "means": "contrasts", "select": "trace"}
    p_values = [run(command, spec, data)[name].p_value[0] for command, name in tables.items()]
    assert p_values == pytest.approx([p_values[0]] * 3, rel=0.02)


def split_plots():
    block, water, variety = np.indices((4, 2, 8)).reshape(3, -1)
    rng = np.random.default_rng(5)
    y = rng.normal(0, 1, 8)[2 * block + water] + rng.normal(0, 0.5, len(block))
    labels = {"plot": 2 * block + water, "water": np.array(["dry", "wet"])[water]}
    frame = pd.DataFrame(labels | {"variety": np.array(list("abcdefgh"))[variety], "y": y})
    return frame.assign(both=frame.water + frame.variety)


@pytest.mark.parametrize("location", ["water * variety", "both"])
def test_a_ratio_that_spans_two_strata_is_judged_on_both(location):
    spec = {"response": "y", "distribution": "normal", "random": ["plot"]}
    specs = [spec | {"location": own} for own in (location, "1")]
    test = row(run("compare", specs, split_plots())["tests"], test="likelihood-ratio")
    rng = np.random.default_rng(0)
    between, within = rng.f(1, 6, 400_000), rng.f(14, 42, 400_000)
    simulated = 8 * np.log1p(between / 6) + 56 * np.log1p(within * 14 / 42)
    assert test.p_value == pytest.approx(np.mean(simulated > test.statistic), abs=0.003)


def test_a_location_that_trades_against_the_scale_has_one_verdict():
    spec = {"response": "time", "distribution": "generalized-gamma", "location": "sex"}
    spec, data = spec | {"scale": "sex"}, predators(30)
    found = run("fit", spec, data)
    ratio = 2 * (loglik(found) - loglik(run("fit", spec | {"location": 1}, data)))
    own = row(found["coefficients"], predictor="location", term="sex[m]")
    assert own.statistic**2 == pytest.approx(ratio, rel=0.01)
    assert row(found["anova"], predictor="location").p_value == pytest.approx(own.p_value, rel=0.01)

"""Studies, against exact sampling theory; and stopped, changed and spread over machines."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from conftest import DATA, ROOT
from helpers import as_trial, assay, row, trial
from numpy.testing import assert_allclose
from scipy import stats

from survmix_cli import run
from survmix_cli.commands.study.batches import pieces_of
from survmix_cli.commands.study.plan import make_plans
from survmix_cli.commands.study.runner import run_batch
from survmix_cli.families.effects.true_laws import LAWS
from survmix_cli.spec.load import load_spec
from survmix_cli.spec.scenario import all_scenarios

TRUTH = {"location:Intercept": 2, "location:spray[b]": 1, "scale:Intercept": 0}


def plots(replicates=20, **study):
    design = {"spray": ["a", "b"], "plot": "$plots"}
    study = {
        "design": design,
        "truth": TRUTH,
        "scenarios": {"plots": [5, 20]},
        "replicates": replicates,
    } | study
    return {"distribution": "normal", "location": "spray", "study": study}


def cages(distribution="weibull", truth=TRUTH, **study):
    truth = truth | {f"cage:{next(iter(truth))}": 0.2}
    study = {
        "design": {"spray": ["a", "b"], "cage": 10, "insect": 10},
        "truth": truth,
        "replicates": 2,
    } | study
    main = "hazard" if distribution == "cox" else "location"
    return {"distribution": distribution, main: "spray", "random": ["cage"], "study": study}


def saved(lab, spec):
    (lab.folder / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return lab.folder / "study.yaml"


def test_two_samples_have_the_power_of_the_t_test():
    tables = run("study", plots(400, power="location:spray"), jobs=1)
    for size in (5, 20):
        found = row(tables["performance"], plots=str(size), parameter="location:spray[b]")
        df = 2 * size - 2
        power = stats.nct.sf(stats.t.ppf(0.975, df), df, np.sqrt(size / 2))
        for measure, exact in {
            "rejection_rate": power,
            "coverage": 0.95,
            "bias": 0,
            "mse": 2 / size,
        }.items():
            assert abs(getattr(found, measure) - exact) < 3 * getattr(found, f"{measure}_mc_error")
        assert_allclose(found.bias_mc_error, np.sqrt(2 / size / 400), rtol=0.1)
    assert tables["power"][["plots", "rows", "enough"]].to_numpy().tolist() == [["20", 40, True]]


@pytest.mark.parametrize("name", LAWS)
def test_each_law_of_effects_is_standardised(name):
    u = LAWS[name](np.random.default_rng(1), (1, 2_000_000))
    assert_allclose([u.mean(), u.var()], [0, 1], atol=0.02)


@pytest.mark.parametrize(
    ("distribution", "truth", "study"),
    [
        (
            "weibull",
            TRUTH,
            {"follow_up": {"censored": 0.3, "checked_every": 2}, "effects": "uniform"},
        ),
        ("cox", {"hazard:Intercept": -1, "hazard:spray[b]": 1}, {"follow_up": {"end": 3}}),
        ("binomial", {"location:Intercept": -1, "location:spray[b]": 1}, {"trials": 10}),
        ("gamma", TRUTH, {}),
    ],
)
def test_the_truth_is_recovered(distribution, truth, study):
    table = run("study", cages(distribution, truth, replicates=30, **study), jobs=1)["performance"]
    fixed = table[table.coverage.notna()]
    assert (
        len(fixed)
        and (fixed.bias.abs() < 3.5 * fixed.bias_mc_error).all()
        and not table.failed.any()
    )
    assert 0.1 < table[table.parameter.str.startswith("cage:")]["mean"].item() < 0.3


def test_a_share_censored_is_met_and_the_saved_data_fit_as_in_the_study():
    design = {"spray": ["a", "b"], "cage": 200, "x": {"normal": [0, 1]}, "insect": 10}
    spec = cages(design=design, follow_up={"censored": 0.3})
    tables = run("study", spec, jobs=1)
    data, found = tables["simulated"], row(tables["performance"], parameter="location:spray[b]")
    assert_allclose(1 - data.event.mean(), 0.3, atol=0.03)
    assert (data.groupby("cage").x.nunique() == 1).all() and data.x.nunique() == 400
    del spec["study"]
    tables = run("fit", spec | {"response": {"time": "time", "event": "event"}}, data)
    first = row(tables["coefficients"], term="spray[b]")
    # Of two replicates, each is one Monte Carlo error from their mean.
    assert abs(abs(first.estimate - found.mean) - found.bias_mc_error) < first.std_error / 50


def test_a_pilot_gives_the_rows_and_the_truth():
    spec = {
        "data": str(DATA / "wheat-simulated.csv"),
        "response": {"successes": "diseased", "trials": "spikes"},
    }
    spec |= {"distribution": "binomial", "location": "treatment", "random": ["block/treatment"]}
    spec |= {"study": {"replicates": 2, "truth": {"location:treatment[B]": 0}}}
    fit, tables = run("fit", spec), run("study", spec)
    wanted = np.r_[fit["coefficients"].estimate * (np.arange(6) != 1), fit["random"].estimate]
    assert_allclose(tables["performance"].truth.dropna(), wanted)
    assert len(tables["simulated"]) == 24 and (tables["simulated"].trials == 100).all()


def test_results_depend_on_neither_workers_nor_other_scenarios(monkeypatch):
    alone = run("study", plots(scenarios={"plots": [20]}), jobs=1)["performance"]
    monkeypatch.setattr("survmix_cli.numerics.replicates.WORTH_WORKERS", 0)
    both = run("study", plots(), jobs=2)["performance"]
    pd.testing.assert_frame_equal(both[both.plots == "20"].reset_index(drop=True), alone)
    assert not alone.equals(run("study", plots(scenarios={"plots": [20]}), seed=2)["performance"])


def batches_in(folder):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{folder}/study.sqlite?mode=ro", uri=True)) as kept,
    ):
        return kept.execute("SELECT count(*) FROM survmix_batches_1").fetchone()[0]
    return 0


def test_a_killed_study_resumes_and_a_changed_one_starts_afresh(lab):
    spec, out, totals = saved(lab, plots(150)), lab.folder / "out", []
    with subprocess.Popen(
        [sys.executable, "-m", "survmix_cli", "study", spec, "--out", out, "--jobs", "1"]
    ) as process:
        while batches_in(out) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    kept = batches_in(out)
    assert 3 <= kept < 30
    resumed = run(
        "study",
        spec,
        resume_in=out,
        jobs=1,
        progress=lambda task, done, total: totals.append(total),
    )
    assert totals[-1] == 10 * (30 - kept)
    pd.testing.assert_frame_equal(resumed["performance"], run("study", spec, jobs=1)["performance"])
    changed = plots(truth=TRUTH | {"location:Intercept": 50})
    assert_allclose(run("study", changed, resume_in=out)["performance"]["mean"][0], 50, atol=0.5)


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(lab):
    from distributed import LocalCluster

    envelope = lab.spec("rats", location="rx", envelope={"simulations": 19})
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        victims = [psutil.Process(cluster.workers[0].pid)]

        def kill_one(task, done, total):
            if task.startswith("Simulating") and done >= 40 and victims:
                victims.pop().kill()

        spread = run("study", plots(100), scheduler=cluster.scheduler_address, progress=kill_one)
        bands = run("envelope", envelope, scheduler=cluster.scheduler_address)["envelope"]
    assert not victims
    pd.testing.assert_frame_equal(
        spread["performance"], run("study", plots(100), jobs=1)["performance"]
    )
    pd.testing.assert_frame_equal(bands, run("envelope", envelope)["envelope"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"truth": TRUTH | {"location:spray[c]": 1}}, "location:spray[b]"),
        ({"truth": {"location:Intercept": 1}}, "scale:Intercept"),
        ({"design": {"sprays": ["a", "b"], "plot": "$plots"}}, "design has no 'spray'"),
        ({"design": {"spray": ["a", "b"], "plot": "$plot"}}, "plots"),
        ({"design": {"spray": ["a", "b"], "plot": 4}}, "nothing uses this"),
        ({"design": {"spray": {"level": "a"}, "plot": "$plots"}}, "levels"),
        ({"scenarios": {"plots": [5, 10**7]}}, "2000000"),
        ({"follow_up": {"end": 3}}, "for times"),
        ({"power": "spray"}, "location:spray"),
        ({"models": {"other": {"seed": 2}}}, "no part of a model"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_is_written(lab, change, words):
    message = lab.refusal(saved(lab, plots(**change)), command="study")
    assert words in message and "study.yaml" in message


def test_a_studys_fits_are_those_of_fit():
    corner = [
        "study.scenarios.groups=[5, 20]",
        "study.scenarios.size=5",
        "study.scenarios.variance=2",
    ]
    settings = [*corner, "study.scenarios.law=exponential", "study.replicates=6"]
    loaded = load_spec(
        ROOT / "specs/study-misspecified-weibull.yaml", settings, None, None, True, True
    )
    for plan in make_plans(all_scenarios(loaded)):
        (together,) = run_batch(pieces_of(plan, 100))
        for number, replicate in enumerate(together):
            spec = {key: own for key, own in plan.scenario.truth.written.items() if key != "data"}
            alone = run("fit", spec, plan.truth().example(plan.generator(number)))
            wanted = pd.concat([alone["coefficients"], alone["random"]])
            found = [own.estimate for own in replicate["weibull-mean"].values()]
            assert (np.abs(found - wanted.estimate) <= wanted.std_error.fillna(1e-6) / 50).all()


def test_checks_give_the_variances_intervals_and_the_tests_of_fit():
    spec = cages(checks=["variances", "gradient", "envelope"], replicates=4)
    spec |= {"envelope": {"simulations": 19}, "diagnose": {"simulations": 19}}
    table = run("study", spec, jobs=1)["performance"].set_index("parameter")
    assert table.coverage["cage:location:Intercept"] >= 0.5
    assert table.rejection_rate["cage:location:Intercept"] >= 0.5
    assert (
        table.rejection_rate[["gradient:cage:location:Intercept", "global-envelope"]] <= 0.5
    ).all()


def test_a_cox_pilot_lends_its_baseline():
    data = pd.read_csv(DATA / "veteran.csv")
    spec = {
        "response": {"time": "time", "event": "status"},
        "distribution": "cox",
        "hazard": "celltype",
    }
    design = {"celltype": sorted(set(data.celltype)), "patient": 2000}
    spec |= {"predict": {"times": [30, 200]}, "study": {"design": design, "replicates": 2}}
    simulated = run("study", spec, data)["simulated"]
    for own in run("predict", spec, data)["curves"].itertuples():
        times = simulated.time[simulated.celltype == own.celltype]
        assert_allclose((times > own.time * 1.0001).mean(), own.survival, atol=0.035)


def test_a_pilot_with_delayed_entry_keeps_it():
    data = pd.read_csv(DATA / "channing-followed.csv")
    spec = {
        "response": {"time": "age", "event": "death", "entry": "ageentry"},
        "distribution": "weibull",
    }
    tables = run("study", spec | {"study": {"replicates": 40}}, data, jobs=1)
    found = tables["performance"].dropna(subset="bias")
    assert (found.bias.abs() < 3.5 * found.bias_mc_error).all() and len(found) == 2
    assert (tables["simulated"].time > tables["simulated"].entry).all()


def test_a_time_that_underflows_is_censored_and_not_fitted_as_a_tie():
    spec = plots(truth=TRUTH | {"scale:Intercept": 5.9}, scenarios={"plots": [400]})
    table = run("study", spec | {"distribution": "weibull"})["performance"]
    found = row(table, parameter="scale:Intercept")
    assert abs(found.bias) < 3 * found.bias_mc_error and not found.failed


def test_a_design_may_take_another_of_the_pilots_levels_as_its_reference():
    data, design = trial(), {"block": 4, "spray": ["c", "a"]}
    spec = as_trial("normal", random=["block"])
    table = run("study", spec | {"study": {"design": design, "replicates": 2}}, data)["performance"]
    means = data.groupby("spray").height.mean()
    assert_allclose(table.truth[:2], [means["c"], means["a"] - means["c"]], atol=1e-6)


@pytest.mark.parametrize(
    ("stated", "looks"), [({}, {2, 4, 7, 12}), ({"checked_every": 4}, {4, 8, 12})]
)
def test_what_the_spec_leaves_out_of_follow_up_stays_as_in_the_pilot(stated, looks):
    data, schedule = assay(), np.array([0, 2, 4, 7, 12])
    look = np.searchsorted(schedule, data.time)
    data["from"], data["to"] = np.where(data.status, schedule[[look - 1, look]], [[12], [np.inf]])
    spec = {"response": {"lower": "from", "upper": "to"}, "distribution": "weibull"}
    spec["assume"] = "independent"
    simulated = run("study", spec | {"study": {"replicates": 2, "follow_up": stated}}, data)[
        "simulated"
    ]
    assert set(simulated["time" if stated else "upper"].dropna()) == looks


def test_an_infinite_estimate_is_still_tested():
    truth = {"location:Intercept": 0, "location:spray[b]": 12}
    study = {"design": {"spray": ["a", "b"], "dish": 4}, "trials": 20, "truth": truth}
    study |= {"replicates": 10, "power": "location:spray"}
    tables = run("study", {"distribution": "binomial", "location": "spray", "study": study})
    assert (
        tables["power"].power[0]
        == row(tables["performance"], parameter="location:spray[b]").rejection_rate
        == 1
    )


def test_the_truth_holds_under_a_link_that_keeps_the_units():
    study = {"design": {"plot": 96}, "truth": {"location:Intercept": 3}, "replicates": 2}
    tables = run("study", {"distribution": "poisson", "link": "sqrt", "study": study})
    assert_allclose(tables["simulated"].y.mean(), 9, atol=1)

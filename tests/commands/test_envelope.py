"""`envelope`: residuals, simulated follow-up and the global test."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import assay, codes, fitted_spec
from scipy import stats

from survmix_cli.checks.envelope import make_simulator
from survmix_cli.families.family import load_family
from survmix_cli.likelihoods.fixed import FixedLikelihood
from survmix_cli.simulation.follow_up import FollowUpScheme
from survmix_cli.simulation.time_residuals import time_residuals
from survmix_cli.stats.rank_envelope import global_envelope

RNG = np.random.default_rng


def test_deviance_residuals_by_hand(lab):
    data = pd.DataFrame({"time": [1.0, 2, 3, 6], "status": [1, 1, 0, 1]})
    table = lab.run(data, "envelope", distribution="exponential")["global_envelope"]
    martingale = data.status - data.time / 4
    expected = np.sign(martingale) * np.sqrt(
        -2 * (martingale + data.status * np.log(data.time / 4))
    )
    assert list(table.sort_values("row").residual) == pytest.approx(expected, abs=1e-6)


def test_quantile_residuals_are_normal_under_any_censoring():
    rng, n = RNG(1), 20_000
    entry = rng.uniform(0, 1, n)
    time = entry + rng.exponential(size=n)
    lower = np.where(time > 3, 3, np.maximum(np.floor(time), entry))
    response = np.log([lower, np.where(time > 3, np.inf, np.ceil(time)), entry])
    found = time_residuals("quantile", load_family("exponential"), response, [np.zeros(n)], rng)
    assert stats.kstest(found, "norm").pvalue > 0.01


def test_extreme_rank_length_against_a_plain_reading_of_its_definition():
    curves = RNG(2).integers(0, 30, (40, 6)).astype(float)
    below, above = (curves[:, None] >= curves).sum(1), (curves[:, None] <= curves).sum(1)
    ranks = [tuple(sorted(r)) for r in np.minimum(below, above)]
    for index in range(40):
        test = global_envelope(curves[index], np.delete(curves, index, 0), 0.9)
        assert test.p_value == sum(other <= ranks[index] for other in ranks) / 40
        outside = ((curves[index] < test.lower) | (curves[index] > test.upper)).any()
        assert test.p_value <= 0.1 or not outside


def observe(lower, upper, strata=None, every=None, count=200, scale=5):
    lower, upper = np.asarray(lower, float), np.asarray(upper, float)
    strata = np.zeros(len(lower), int) if strata is None else np.asarray(strata)
    times = RNG(3).exponential(scale, (count, len(lower)))
    bounds = FollowUpScheme(lower, upper, 0 * lower, strata, every, None).observe(times, RNG(4))
    assert ((bounds[0] <= times) & (times <= bounds[1])).all()
    return bounds


def test_each_stratum_keeps_its_own_end_of_follow_up():
    lower, upper = observe([1, 4, 2, 9], [1, np.inf, 2, np.inf], strata=[0, 0, 1, 1])
    censored = np.where(upper == np.inf, lower, np.nan)
    assert list(np.nanmin(censored, 0)) == list(np.nanmax(censored, 0)) == [4, 4, 9, 9]


def test_dropout_is_reproduced_at_its_rate():
    time, dropout = RNG(5).exponential(5, 3000), RNG(6).exponential(10, 3000)
    _, upper = observe(np.minimum(time, dropout), np.where(time < dropout, time, np.inf), count=20)
    assert (upper == np.inf).mean() == pytest.approx(1 / 3, abs=0.02)


def test_an_uneven_schedule_is_kept():
    lower, upper = observe([0, 1, 3, 7, 14], [1, 3, 7, 14, np.inf])
    assert set(zip(lower.flat, upper.flat, strict=True)) == {
        (0, 1),
        (1, 3),
        (3, 7),
        (7, 14),
        (14, np.inf),
    }


def test_regular_checks_are_kept():
    lower, upper = observe([0, 2, 6], [2, 4, np.inf], every=2)
    assert set(zip(lower.flat, upper.flat, strict=True)) == {(0, 2), (2, 4), (4, 6), (6, np.inf)}


def test_single_inspections_are_kept():
    lower, upper = observe([0, 5, 0], [2, np.inf, 9])
    assert (np.where(upper == np.inf, lower, upper) == [2, 5, 9]).all()


def simulator(spec):
    return make_simulator(fitted_spec(spec))[0]


def test_simulated_times_come_after_entry(lab):
    response = {"time": "age", "event": "death", "entry": "ageentry"}
    lower, _, entry = simulator(lab.spec("channing-followed", response=response)).responses(
        20, RNG(1)
    )
    assert (lower > entry).all()


def test_random_effects_are_drawn_afresh(lab):
    data = assay(sd=1, end=1e9)
    made = simulator(lab.spec(data, random=["cage"]))
    means = made.responses(400, RNG(1))[0].reshape(400, 8, 15).mean(axis=2)
    assert means.std(axis=0) == pytest.approx(np.full(8, abs(made.theta[-1])), rel=0.15)


def test_failed_refits_are_counted_and_replaced(lab, monkeypatch):
    real, spoiled = FixedLikelihood.refits, []

    def failing_at_first(*arguments, **options):
        refits = real(*arguments, **options)
        if not spoiled:
            refits.settled[:7] = False
            spoiled.append(True)
        return refits

    monkeypatch.setattr(FixedLikelihood, "refits", failing_at_first)
    tables = lab.run(assay(), "envelope")
    assert tables["simulations"].failed[0] == 7 and "failed-refits" in codes(tables)
    assert 100 * tables["tests"].p_value[0] == pytest.approx(
        round(100 * tables["tests"].p_value[0])
    )


def test_the_gate_fails_the_weibull_and_passes_the_true_model(lab):
    words = "envelope", ROOT / "specs/predators.yaml", "--no-figures"
    wrong = *words, "--set", "distribution=weibull"
    assert lab.cli(*words, "--fail-on-misfit").exit_code == 0
    assert lab.cli(*wrong, "--fail-on-misfit").exit_code == 1
    assert lab.cli(*wrong).exit_code == 0


def test_true_models_seldom_fail(lab):
    """Without censoring the residuals are pivotal, so the p-value is exactly uniform."""
    keys = {"location": "spray + x", "envelope": {"simulations": 39}}
    runs = [
        lab.run(assay(seed, sd=0, end=1e9), "envelope", seed=seed, **keys) for seed in range(120)
    ]
    p_values = np.array([tables["tests"].p_value[0] for tables in runs])
    assert (p_values <= 0.05).sum() <= stats.binom.ppf(0.999, 120, 0.05)
    assert 0.4 < p_values.mean() < 0.62


def test_the_seed_alone_decides(lab, monkeypatch):
    monkeypatch.setattr("survmix_cli.numerics.replicates.WORTH_WORKERS", 0)
    words = "envelope", ROOT / "specs/beetles.yaml"
    alone = lab.json(*words, "--jobs", 1)
    assert lab.json(*words, "--jobs", 2) == alone
    assert lab.json(*words, "--jobs", 1, "--seed", 2)["envelope"] != alone["envelope"]


def test_too_few_simulations_to_fail_are_refused(lab):
    assert "at least 19" in lab.refusal(
        lab.spec(assay(), envelope={"simulations": 10}), 2, "envelope"
    )

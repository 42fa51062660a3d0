"""Counts, proportions and measurements without random effects, against SciPy and hand-solved cases."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import as_trial, by_spray, codes, jacobian, loglik, row, trial
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from survmix_cli import run

expit, exp = special.expit, np.exp
DENSITIES = {
    "normal": lambda d, eta, s: stats.norm.logpdf(d.height, eta, exp(s)),
    "binomial": lambda d, eta, s: stats.binom.logpmf(d.sick, d.n, expit(eta)),
    "poisson": lambda d, eta, s: stats.poisson.logpmf(d["count"], exp(eta)),
    "negative-binomial": lambda d, eta, s: stats.nbinom.logpmf(
        d["count"], exp(-s), expit(-eta - s)
    ),
    "gamma": lambda d, eta, s: stats.gamma.logpdf(d.mass, exp(-s), scale=exp(eta + s)),
    "beta": lambda d, eta, s: stats.beta.logpdf(
        d.share, expit(eta) * exp(-s), expit(-eta) * exp(-s)
    ),
    "beta-binomial": lambda d, eta, s: stats.betabinom.logpmf(
        d.sick, d.n, expit(eta) * exp(-s), expit(-eta) * exp(-s)
    ),
}


def assert_maximum(tables, total):
    """The value, the peak and the curvature are those of this log-likelihood."""
    estimate, error = tables["coefficients"][["estimate", "std_error"]].to_numpy(float).T
    assert_allclose(loglik(tables), total(estimate), atol=1e-7)
    assert_allclose(jacobian(total, estimate), 0, atol=1e-3)
    hessian = jacobian(lambda p: jacobian(total, p, 1e-4), estimate, 1e-4)
    assert_allclose(error, np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=1e-3)


@pytest.mark.parametrize("name", DENSITIES)
def test_each_distribution_matches_scipy(lab, name):
    data = trial(samples=3)
    tables = lab.run(data, **as_trial(name, method="ml"))
    assert_maximum(tables, lambda p: DENSITIES[name](data, by_spray(data) @ p[:4], p[-1]).sum())


@pytest.mark.parametrize(
    ("link", "inverse"),
    [("probit", special.ndtr), ("cloglog", lambda e: 1 - exp(-exp(e))), ("log", exp)],
)
def test_links(lab, link, inverse):
    data = trial()
    tables = lab.run(data, **as_trial("binomial", link=link))
    assert_maximum(
        tables, lambda p: stats.binom.logpmf(data.sick, 40, inverse(by_spray(data) @ p)).sum()
    )


def test_zero_inflation_with_an_offset(lab):
    data = trial(samples=5)
    data.loc[::4, "count"] = 0

    def total(p):
        chance = stats.poisson.pmf(data["count"], exp(by_spray(data) @ p[:4] + data.x))
        return np.log(expit(p[4]) * (data["count"] == 0) + expit(-p[4]) * chance).sum()

    spec = as_trial("poisson", location="spray + offset(x)")
    assert_maximum(lab.run(data, **spec, zero_inflation="1"), total)
    assert "excess-zeros" in codes(lab.run(data, "diagnose", **spec))


def test_quasi_multiplies_the_errors_by_pearsons_ratio(lab):
    data = trial()
    plain, quasi = (lab.run(data, **as_trial("poisson", quasi=own)) for own in (False, True))
    mean = data.groupby("spray")["count"].transform("mean")
    ratio = ((data["count"] - mean) ** 2 / mean).sum() / 12
    assert_allclose(quasi["summary"].dispersion, ratio, rtol=1e-5)
    errors = quasi["coefficients"].std_error[:4]
    assert_allclose(errors, plain["coefficients"].std_error * ratio**0.5, rtol=1e-5)


def test_a_transformed_likelihood_is_that_of_the_recorded_values(lab):
    data = trial()
    logged = lab.run(data, **as_trial("normal", response="mass", transform="log", method="ml"))
    lifetime = lab.run(data, **as_trial("lognormal", response="mass"))
    assert_allclose(loglik(logged), loglik(lifetime))
    means = lab.run(data, "means", **as_trial("normal", response="mass", transform="log"))["means"]
    assert_allclose(means["mean"], data.groupby("spray").mass.agg(stats.gmean))


def test_percent_control_is_the_fall_from_the_control(lab):
    data = trial()
    table = lab.run(data, "means", **as_trial("binomial", control={"spray": "a"}))["control"]
    p = data.groupby("spray").sick.mean().to_numpy() / 40
    assert_allclose(table.percent_control, 100 * (1 - p[1:] / p[0]), rtol=1e-5)
    assert_allclose(table.abbott, 100 * (p[1:] - p[0]) / (1 - p[0]), rtol=1e-5)


def test_doses_with_natural_mortality_have_fiellers_limits():
    data = pd.read_csv(ROOT / "data/larvae-doses-simulated.csv")

    def total(p):
        own = special.ndtr(p[0] + p[1] * (data.strain == "field") + p[2] * np.log10(data.dose))
        return stats.binom.logpmf(data.dead, 30, expit(p[3]) + expit(-p[3]) * own).sum()

    fit, means = (
        run(command, ROOT / "specs/doses.yaml", settings="assume=independent")
        for command in ("fit", "means")
    )
    assert_maximum(fit, total)
    p = fit["coefficients"].estimate.to_numpy(float)
    covariance = np.linalg.inv(-jacobian(lambda q: jacobian(total, q, 1e-4), p, 1e-4))

    def z(x):
        line = np.array([1, 0, x, 0])
        return line @ p / np.sqrt(line @ covariance @ line)

    wanted = [
        10 ** optimize.brentq(lambda x, t=t: z(x) - t, -2, 2) for t in (0, -1.959964, 1.959964)
    ]
    found = row(means["doses"], strain="lab", response=0.5)
    assert_allclose([found.estimate, found.conf_low, found.conf_high], wanted, rtol=1e-4)
    assert_allclose(means["potency"].estimate, 10 ** (p[1] / p[2]))


def test_a_treatment_with_no_disease_has_no_estimate_and_spoils_no_other(lab):
    data = trial()
    data.loc[data.spray == "d", "sick"] = 0
    tables, rest = (lab.run(own, **as_trial("binomial")) for own in (data, data[data.spray != "d"]))
    infinite = row(tables["coefficients"], term="spray[d]")
    assert pd.isna(infinite.estimate) and pd.isna(infinite.conf_low) and infinite.conf_high < -3
    assert_allclose(tables["coefficients"].estimate[:3], rest["coefficients"].estimate)
    assert "infinite-estimate" in codes(tables)


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("poisson", "count", 2.5),
        ("gamma", "mass", 0),
        ("beta", "share", 1),
        ("binomial", "sick", 41),
    ],
)
def test_a_value_out_of_range_is_named_by_its_line(lab, name, column, value):
    data = trial().astype({column: float})
    data.loc[5, column] = value
    message = lab.refusal(lab.spec(data, **as_trial(name)))
    assert "data.csv" in message and "7" in message and column in message


@pytest.mark.parametrize(
    ("name", "keys", "reason"),
    [
        ("poisson", {"link": "logit"}, "does not suit"),
        ("binomial", {"method": "reml"}, "rspl"),
        ("binomial", {"quasi": True, "method": "laplace", "random": ["block"]}, "no likelihood"),
        ("normal", {"random": ["block/spray"]}, "residual"),
        ("gamma", {"zero_inflation": "1"}, "counts"),
    ],
)
def test_refusals_give_the_reason(lab, name, keys, reason):
    assert reason in lab.refusal(lab.spec(trial(), **as_trial(name, **keys)))


def test_percent_control_has_fiellers_limits(lab):
    data = trial(samples=3).assign(mass=lambda d: d.mass + 5)
    spec = as_trial("normal", response="mass", control={"spray": "a"})
    tables = lab.run(data, "means", **spec)
    (a, b), error = tables["means"].estimate[:2], tables["means"].std_error[0]
    ratios = 1 - tables["control"][["percent_control_low", "percent_control_high"]].iloc[0] / 100
    assert_allclose(
        abs(b - ratios * a) / error / np.hypot(1, ratios), stats.t.ppf(0.975, 44), rtol=1e-4
    )


def test_one_empty_cell_does_not_make_a_whole_level_zero(lab):
    data = trial(samples=2).assign(side=lambda d: np.array(["n", "s"])[d.index % 2])
    data.loc[(data.spray == "d") & (data.side == "s"), "count"] = 0
    tables = lab.run(
        data, "means", **as_trial("poisson", location="spray * side", means={"of": ["spray"]})
    )
    assert list(tables["means"].spray) == ["a", "b", "c"] and "not-estimable" in codes(tables)


def test_undosed_controls_are_neither_a_treatment_nor_its_replicates(lab):
    data = pd.read_csv(ROOT / "data/larvae-doses-simulated.csv").assign(run=lambda d: d.index % 3)
    spec = as_trial(
        "binomial", response={"successes": "dead", "trials": 30}, location="strain + log(dose)"
    )
    spec |= {"natural_mortality": "strain", "control": {"dose": 0}, "random": ["strain:run"]}
    assert row(lab.run(data, **spec)["anova"], predictor="location", term="strain").df_den == 4
    counts = lab.run(data, "describe", **spec | {"natural_mortality": "1"})["counts"]
    assert dict(zip(counts.strain, counts.n, strict=True)) == {
        "(control)": 6,
        "field": 21,
        "lab": 21,
    }


def test_an_area_given_as_an_offset_without_its_log_is_questioned(lab):
    data = trial().assign(area=lambda d: 1 + d.index % 2)
    for term, doubted in ("offset(area)", True), ("offset(log(area))", False):
        assert (
            "raw-offset" in codes(lab.run(data, **as_trial("poisson", location=term)))
        ) == doubted


def test_log_axes_are_labelled_with_plain_numbers(lab):
    for command, name in ("fit", "fitted"), ("means", "doses"):
        lab.cli(command, ROOT / "specs/doses.yaml", "--out", "out", "--figure-format", "svg")
        assert "mathdefault" not in (lab.folder / f"out/{name}.svg").read_text()

"""Mixed models of field trials, against the analysis of variance and dense matrices."""

import numpy as np
import pandas as pd
import pytest
from helpers import as_trial, by_spray, codes, dummies, loglik, row, trial
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

NESTED = {"random": ["block/spray"]}


def mean_square(data, column, inner, outer, df):
    def means(by):
        return data.groupby(by)[column].transform("mean") if by else data[column].mean()

    return ((means(inner) - sum(map(means, outer)) + (len(outer) - 1) * means([])) ** 2).sum() / df


@pytest.mark.parametrize("df", ["kenward-roger", "satterthwaite", "containment"])
def test_balanced_subsamples_give_the_analysis_of_variance(lab, df):
    data = trial(samples=3)
    tables = lab.run(data, **as_trial("normal", **NESTED, method={"name": "reml", "df": df}))
    sprays = mean_square(data, "height", ["spray"], [[]], 3)
    plots = mean_square(data, "height", ["block", "spray"], [["block"], ["spray"]], 9)
    blocks = mean_square(data, "height", ["block"], [[]], 3)
    test = row(tables["anova"], term="spray")
    assert_allclose([test.statistic, test.df_den], [sprays / plots, 9], rtol=1e-3)
    assert_allclose(tables["random"].estimate[0], (blocks - plots) / 12, rtol=1e-3)


def dense_reml(x, y, covariance):
    precision = np.linalg.inv(covariance)
    phi = np.linalg.inv(x.T @ precision @ x)
    residual = y - x @ (beta := phi @ x.T @ precision @ y)
    logs = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(phi)[1]
    constant = (len(y) - len(beta)) * np.log(2 * np.pi)
    return -(logs + residual @ precision @ residual + constant) / 2, beta, phi, precision


def test_kenward_roger_on_unbalanced_data_matches_dense_matrices(lab):
    data = trial(blocks=5, samples=3).sample(38, random_state=2)
    tables = lab.run(data, **as_trial("normal", **NESTED))
    x, table = by_spray(data), tables["coefficients"]
    parts = [z @ z.T for z in (dummies(data.block), dummies(data.block.astype(str) + data.spray))]
    parts.append(np.eye(len(data)))
    variances = [*tables["random"].estimate, np.exp(2 * table.estimate.iloc[-1])]
    value, beta, phi, w = dense_reml(x, data.height.to_numpy(), np.tensordot(variances, parts, 1))
    assert_allclose(loglik(tables), value)
    assert_allclose(table.estimate[:4], beta, rtol=1e-5)
    projector, p = w - w @ x @ phi @ x.T @ w, [x.T @ w @ g @ w @ x for g in parts]
    spread = np.linalg.inv(
        [[np.trace(projector @ a @ projector @ b) / 2 for a in parts] for b in parts]
    )
    bias = sum(
        spread[i, j] * (x.T @ w @ parts[i] @ w @ parts[j] @ w @ x - p[i] @ phi @ p[j])
        for i, j in np.ndindex(3, 3)
    )
    assert_allclose(table.std_error[:4], np.sqrt(np.diag(phi + 2 * phi @ bias @ phi)), rtol=1e-5)


def test_rspl_is_the_fixed_point_of_reml_on_the_working_response(lab):
    data = trial()
    x, z, y = by_spray(data), dummies(data.block), data.sick.to_numpy() / 40
    eta = special.logit(y)
    for _ in range(12):
        mu = special.expit(eta)
        working, r = eta + (y - mu) / (mu * (1 - mu)), 1 / (40 * mu * (1 - mu))

        def fit(v, working=working, r=r):
            return dense_reml(x, working, v[0] ** 2 * z @ z.T + np.diag(v[1] ** 2 + r))

        v = optimize.minimize(lambda v, fit=fit: -fit(v)[0], [0.5, 0.5], tol=1e-9).x
        _, beta, _, precision = fit(v)
        eta = working - r * (precision @ (working - x @ beta))
    tables = lab.run(data, **as_trial("binomial", **NESTED))
    assert tables["summary"].method[0] == "rspl" and pd.isna(loglik(tables))
    assert_allclose(tables["coefficients"].estimate, beta, rtol=1e-4)
    assert_allclose(tables["random"].estimate, v**2, rtol=1e-3)


def test_nested_quadrature_matches_a_fine_grid(lab):
    data = trial(trials=6, blocks=6, plot_sd=1.5)
    tables = lab.run(data, **as_trial("binomial", **NESTED, method="quadrature"))
    (outer, inner), u = np.sqrt(tables["random"].estimate), np.linspace(-7, 7, 141)
    weights = stats.norm.pdf(u) * 0.1
    eta = (
        (by_spray(data) @ tables["coefficients"].estimate)[:, None, None]
        + outer * u[:, None]
        + inner * u
    )
    plots = stats.binom.pmf(data.sick.to_numpy()[:, None, None], 6, special.expit(eta)) @ weights
    assert inner > 0.1
    assert_allclose(
        loglik(tables), np.log(plots.reshape(6, 4, -1).prod(1) @ weights).sum(), atol=1e-3
    )


def test_the_marginal_mean_of_a_count_is_the_lognormal_one(lab):
    data, spec = trial(), as_trial("poisson", **NESTED)
    means = lab.run(data, "means", **spec)["means"]
    variance = lab.run(data, **spec)["random"].estimate.sum()
    assert_allclose(means.marginal, np.exp(means.estimate + variance / 2), rtol=1e-5)


@pytest.mark.parametrize(("name", "samples"), [("binomial", 1), ("poisson", 1), ("normal", 4)])
def test_missing_plot_variation_is_found_and_its_mend_works(lab, name, samples):
    data = trial(blocks=8, samples=samples, plot_sd=1)
    warnings = lab.run(data, **as_trial(name, random=["block"]))["warnings"]
    assert "random: [block, block:spray]" in row(warnings, code="overdispersion").message
    assert "overdispersion" not in codes(
        lab.run(data, **as_trial(name, random=["block", "block:spray"]))
    )


@pytest.mark.parametrize(
    ("name", "blocks", "trials", "method"),
    [("normal", 4, 5, "reml"), ("binomial", 4, 5, "rspl"), ("binomial", 30, 5, "quadrature")],
)
def test_the_default_follows_the_design_and_comparisons_use_a_likelihood(
    lab, name, blocks, trials, method
):
    data, spec = trial(blocks=blocks, trials=trials), as_trial(name, random=["block"])
    assert lab.run(data, **spec)["summary"].method[0] == method
    by_likelihood = spec | {"method": "ml" if name == "normal" else "quadrature"}
    full, empty = (
        loglik(lab.run(data, **by_likelihood | {"location": own})) for own in ("spray", "1")
    )
    assert_allclose(lab.run(data, "select", **spec)["trace"].lr[0], 2 * (full - empty), atol=0.01)


@pytest.mark.parametrize(
    ("name", "method"), [("normal", "reml"), ("binomial", "rspl"), ("gamma", "laplace")]
)
@given(seed=st.integers(0, 1000))
def test_weights_equal_repeated_rows_in_any_order(lab, name, method, seed):
    data = trial(seed, samples=2).assign(w=lambda d: 1 + d.index % 3)
    spec = as_trial(name, random=["block"], method=method)
    weighted = lab.run(data, options={"weights": "w"}, **spec)["coefficients"]
    repeated = lab.run(
        data.loc[data.index.repeat(data.w)].sample(frac=1, random_state=seed), **spec
    )
    for column in ("estimate", "std_error"):
        assert_allclose(weighted[column], repeated["coefficients"][column], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["normal", "binomial", "negative-binomial", "beta"])
def test_every_command_works(lab, name):
    quick = {
        "envelope": {"simulations": 19},
        "diagnose": {"replicates": 20},
        "control": {"spray": "a"},
    }
    data, spec = trial(), as_trial(name, random=["block"], **quick)
    assert len(lab.run(data, "compare", **spec)["comparison"]) == 2
    tables = lab.run(data, "report", **spec)
    assert {"counts", "coefficients", "means", "predictions", "envelope", "residuals"} <= set(
        tables
    )
    assert "left-out" not in codes(tables)

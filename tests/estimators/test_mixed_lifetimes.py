"""Random effects against direct integration and closed forms, and the design's df."""

import numpy as np
import pandas as pd
import pytest
from helpers import assay, codes, fitted_spec, jacobian, loglik, row
from scipy import optimize, special, stats

CUTOFF = stats.chi2.ppf(0.95, 1) / 2


def fit_of(spec):
    return fitted_spec(spec).fit


def trapezoid(data, intercept, spray, log_sigma, sd):
    """The Weibull marginal log-likelihood and each cage's posterior mean, by brute force."""
    u = np.linspace(-7, 7, 281)
    mu = intercept + spray * (data.spray == "b").to_numpy()[:, None] + sd * u
    time, sigma = data.time.to_numpy()[:, None], np.exp(log_sigma)
    z = (np.log(time) - mu) / sigma
    rows = data.status.to_numpy()[:, None] * (z - np.log(sigma * time)) - np.exp(z)
    joint = np.eye(data.cage.max() + 1)[data.cage].T @ rows + stats.norm.logpdf(u) + np.log(0.05)
    return special.logsumexp(joint, axis=1).sum(), special.softmax(joint, axis=1) @ u * sd


def test_quadrature_agrees_with_direct_integration(lab):
    data = assay()
    tables = lab.run(data, location="spray", random=["cage"])
    beta, variance = tables["coefficients"].estimate.to_numpy(), row(tables["random"], group="cage")
    value, means = trapezoid(data, *beta, variance.estimate**0.5)
    assert loglik(tables) == pytest.approx(value, abs=2e-4)
    assert list(tables["group_effects"].estimate) == pytest.approx(means, abs=1e-4)

    def marginal(theta):
        return trapezoid(data, *theta[:3], theta[3] ** 0.5)[0]

    theta = np.r_[beta, variance.estimate]
    assert jacobian(marginal, theta) == pytest.approx(0, abs=2e-3)
    errors = np.diag(np.linalg.inv(-jacobian(lambda t: jacobian(marginal, t), theta, 1e-4))) ** 0.5
    assert [*tables["coefficients"].std_error, variance.std_error] == pytest.approx(errors, 1e-3)
    for end in (variance.conf_low, variance.conf_high):
        profile = optimize.minimize(lambda b, end=end: -marginal([*b, end]), beta)
        assert value + profile.fun == pytest.approx(CUTOFF, abs=3e-3)
    ratio = 2 * (value - loglik(lab.run(data, location="spray")))
    test = row(tables["tests"], test="random-effect", subject="cage")
    assert (test.statistic, test.p_value) == pytest.approx(
        (ratio, stats.chi2.sf(ratio, 1) / 2), 1e-3
    )


def crossed(seed=3):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.integers(9, size=150), "b": rng.integers(6, size=150)})
    data["c"], data["x"] = rng.integers(2, size=150), rng.normal(size=150)
    noise = rng.normal(0, 0.6, 9)[data.a] + rng.normal(0, 0.5, 6)[data.b] + rng.normal(0, 0.4, 150)
    nested = rng.normal(0, 0.4, (9, 2))[data.a, data.c]
    return data.assign(time=np.exp(1 + 0.3 * data.x + noise + nested), status=1)


@pytest.mark.parametrize("random", [["a", "b"], ["a/c"], ["a/c", "b"]])
def test_laplace_is_exact_for_the_lognormal(lab, random):
    data = crossed()
    tables = lab.run(data, distribution="lognormal", location="x", random=random)
    labels = [
        data.groupby(group.split(":")).ngroup().to_numpy() for group in tables["random"].group
    ]

    def exact(theta):
        covariance = np.exp(2 * theta[2]) * np.eye(len(data))
        covariance += sum(v * np.equal.outer(g, g) for v, g in zip(theta[3:], labels, strict=True))
        law = stats.multivariate_normal(theta[0] + theta[1] * data.x, covariance)
        return law.logpdf(np.log(data.time)) - np.log(data.time).sum()

    theta = np.r_[tables["coefficients"].estimate, tables["random"].estimate]
    assert tables["summary"].method[0] == "laplace"
    assert loglik(tables) == pytest.approx(exact(theta), abs=1e-6)
    assert jacobian(exact, theta) == pytest.approx(0, abs=2e-3)


SLOPE_AND_SCALE = [{"group": "a", "location": "1 + x", "scale": "1"}]


@pytest.mark.parametrize(
    ("random", "method"),
    [
        (SLOPE_AND_SCALE, "laplace"),
        ([*SLOPE_AND_SCALE, "b"], "laplace"),
        ([{"group": "a", "location": "1", "scale": "1"}], {"name": "quadrature", "points": 21}),
        (["a"], {"name": "quadrature", "points": 3}),
        (["a"], {"name": "quadrature", "points": 60, "adaptive": False}),
    ],
)
def test_gradients_belong_to_their_values(lab, random, method):
    fit = fit_of(lab.spec(crossed(), location="x", scale="x", random=random, method=method))
    likelihood = fit.maximum.likelihood.clone()
    theta = fit.theta + 0.05
    slopes = jacobian(lambda t: likelihood(t).value, theta)
    assert likelihood(theta).gradient == pytest.approx(slopes, rel=1e-3, abs=1e-3)


def test_quadrature_hessian_where_groups_are_pinned_down(lab):
    """Here σ is a hundredth of the groups' SD, which defeats Louis's identity in its plain form."""
    random = [{"group": "piece", "location": "1", "shape": "1"}]
    keys = {"response": "time", "distribution": "weibull-mean", "random": random}
    fit = fit_of(lab.spec("wear-simulated", location="x1b + x1w", shape="x2b + x2w", **keys))
    likelihood = fit.maximum.likelihood
    hessian = jacobian(lambda t: likelihood(t).gradient, fit.theta)
    assert np.diag(fit.covariance) == pytest.approx(np.diag(np.linalg.inv(-hessian)), 2e-3)


def test_a_coarse_rule_says_how_far_off_it_is(lab):
    method = {"name": "quadrature", "points": 4, "adaptive": False}
    assert "quadrature" in codes(lab.run(assay(sd=1), random=["cage"], method=method))


def test_a_variance_at_zero_gives_the_fit_without_it(lab):
    data = pd.concat([assay(cages=1, insects=20).assign(cage=cage) for cage in range(6)])
    mixed, plain = lab.run(data, location="x", random=["cage"]), lab.run(data, location="x")
    variance = row(mixed["random"], group="cage")
    assert (variance.estimate, variance.conf_low) == (0, 0)
    assert np.isnan(variance.std_error) and variance.conf_high > 0
    assert "boundary" in codes(mixed)
    assert row(mixed["tests"], subject="cage").p_value == 0.5
    assert list(mixed["coefficients"].std_error) == pytest.approx(
        plain["coefficients"].std_error, 1e-4
    )


def test_a_treatment_of_whole_cages_is_judged_on_the_cages(lab):
    tables = lab.run(assay(), location="spray + x", random=["cage"])
    spray = row(tables["coefficients"], term="spray[b]")
    assert (spray.df, row(tables["coefficients"], term="x").df) == (8 - 2, 120 - 8 - 1 - 1)
    assert spray.p_value == pytest.approx(2 * stats.t.sf(abs(spray.statistic), 6))
    assert spray.conf_high - spray.estimate == pytest.approx(
        stats.t.ppf(0.975, 6) * spray.std_error * (8 / 6) ** 0.5
    )
    assert row(tables["anova"], term="spray").p_value == pytest.approx(spray.p_value)


@pytest.mark.parametrize("random", ["cage", "block/cage"])
def test_balanced_lognormal_cages_give_the_analysis_of_variance_of_cage_means(lab, random):
    data = assay(cages=12, sd=0.6, end=1e9).eval("block = cage // 4")
    data["spray"], data["time"] = np.array(list("abcd"))[data.cage % 4], data.time * 9.0**data.block
    means = np.log(data.time).groupby(data.cage).mean().to_numpy().reshape(3, 4)
    centred = means - means.mean(axis=1, keepdims=True) if "/" in random else means
    df = 6 if "/" in random else 8
    f = 3 * centred.mean(axis=0).var(ddof=1) / (((centred - centred.mean(axis=0)) ** 2).sum() / df)
    keys = {"distribution": "lognormal", "location": "spray", "random": [random]}
    test = row(lab.run(data, **keys)["anova"], term="spray")
    assert (test.statistic, test.df_den) == pytest.approx((f, df), 1e-3)
    step = row(lab.run(data, "select", **keys)["trace"], action="drop")
    assert step.p_value == pytest.approx(stats.f.sf(f, 3, df), 1e-3)


def test_split_plot_degrees_of_freedom(lab):
    cells = pd.MultiIndex.from_product([range(4), list("abc"), list("xy"), range(3)])
    data, rng = cells.to_frame(False, ["block", "whole", "sub", "insect"]), np.random.default_rng(2)
    data["time"] = rng.weibull(2, len(data)) * np.exp(rng.normal(0, 0.5, 24).repeat(3))
    keys = {"response": "time", "location": "whole * sub", "random": ["block/whole/sub"]}
    assert list(lab.run(data, **keys)["anova"].df_den) == [3 * 2, 3 * 3 * 1, 3 * 3 * 1]
    asymptotic = lab.run(data, **keys, method={"name": "laplace", "df": "asymptotic"})
    assert asymptotic["anova"].df_den.isna().all()


def test_a_treatment_that_is_partly_between_cages_counts_the_cages(lab):
    data = assay()
    data.loc[(data.spray == "b") & (data.index % 2 == 0), "spray"] = "c"
    assert lab.run(data, location="spray", random=["cage"])["anova"].df_den[0] == 6


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"location": "spray", "random": ["spray"]}, "not replicated"),
        ({"options": {"subset": {"cage": 1}}, "random": ["cage"]}, "only one"),
        ({"random": ["cage", "status"], "method": "quadrature"}, "method: laplace"),
        ({"random": ["cage"], "method": "ml"}, "quadrature"),
    ],
)
def test_random_parts_that_cannot_work_are_refused(lab, keys, says):
    assert says in lab.refusal(lab.spec(assay(), **keys))

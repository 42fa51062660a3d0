"""GEE, Firth, h-likelihood and Piepho's methods, against closed forms and equations written out in full."""

import numpy as np
import pandas as pd
import pytest
from helpers import as_trial, assay, by_spray, codes, dummies, jacobian, loglik, row, trial
from numpy.testing import assert_allclose
from scipy import optimize, special, stats


def estimates(tables):
    return tables["coefficients"].estimate.to_numpy(float)


@pytest.mark.parametrize("correlation", ["independence", "exchangeable", "ar1", "unstructured"])
def test_gee_solves_the_dense_equations(lab, correlation):
    data = trial(blocks=40).assign(place=lambda d: d.index % 4)
    method = {"name": "gee", "cluster": "block", "correlation": correlation}
    method |= {"order": "place"} if correlation in ("ar1", "unstructured") else {}
    tables = lab.run(
        data.sample(frac=1, random_state=1), **as_trial("poisson", location="x", method=method)
    )
    rho, q = tables.get("random", pd.DataFrame({"estimate": [0.0]})).estimate.to_numpy(), np.eye(4)
    i, j = np.triu_indices(4, 1)
    q[i, j] = q[j, i] = rho ** (j - i if correlation == "ar1" else 1)
    x = np.c_[np.ones(160), data.x].reshape(40, 4, 2)
    mu, y = np.exp(x @ estimates(tables)), data["count"].to_numpy().reshape(40, 4)
    d, r = x * np.sqrt(mu)[..., None], (y - mu) / np.sqrt(mu)
    scores = np.einsum("cip,ij,cj->cp", d, np.linalg.inv(q), r)
    bread = np.linalg.inv(np.einsum("cip,ij,cjq->pq", d, np.linalg.inv(q), d))
    sandwich = bread @ scores.T @ scores @ bread
    assert_allclose(bread @ scores.sum(axis=0), 0, atol=1e-6)
    assert_allclose(tables["coefficients"].std_error, np.sqrt(np.diag(sandwich)), rtol=1e-5)
    qic = 2 * special.kl_div(y, mu).sum() + 2 * np.trace(np.einsum("cip,ciq->pq", d, d) @ sandwich)
    assert_allclose(tables["summary"].qic, qic, rtol=1e-6)
    if correlation == "exchangeable":
        assert_allclose(rho, (r[:, i] * r[:, j]).mean() / (r**2).mean(), rtol=1e-5)


def without_disease_in_d(**options):
    data = trial(**options)
    return data.assign(sick=data.sick * (data.spray != "d"))


def test_firth_adds_a_half_to_each_cell_and_profiles_its_intervals(lab):
    data = without_disease_in_d()
    table = lab.run(data, **as_trial("binomial", location="0 + spray", method="firth"))[
        "coefficients"
    ]
    sick = data.groupby("spray").sick.sum()
    assert_allclose(table.estimate, special.logit((sick + 0.5) / 161), rtol=1e-5)

    def ratio(eta):
        return (
            2 * np.diff([0.5 * e - 161 * np.logaddexp(0, e) for e in (eta, table.estimate[3])])[0]
        )

    assert_allclose([ratio(table.conf_low[3]), ratio(table.conf_high[3])], 3.8415, atol=0.01)
    assert_allclose(table.statistic[3] ** 2, ratio(0), rtol=1e-3)


def test_firth_gives_an_exponential_control_half_an_event(lab):
    data = assay().assign(status=lambda d: d.status * (d.spray == "a"))
    tables = lab.run(data, distribution="exponential", location="0 + spray", method="firth")
    totals = data.groupby("spray")[["time", "status"]].sum()
    assert_allclose(estimates(tables), np.log(totals.time / (totals.status + 0.5)), rtol=1e-5)


def test_firth_for_cox_maximises_the_penalised_partial_likelihood(lab):
    data = assay(insects=5).assign(status=lambda d: d.status * (d.spray == "a"))
    x, time = np.c_[data.spray == "b", data.x], data.time.to_numpy()

    def partial(beta):
        eta = x @ beta
        return sum(
            eta[i] - special.logsumexp(eta[time >= time[i]]) for i in np.flatnonzero(data.status)
        )

    def penalised(beta):
        return (
            partial(beta)
            + np.linalg.slogdet(jacobian(lambda b: jacobian(partial, b, 1e-3), beta, 1e-3))[1] / 2
        )

    tables = lab.run(data, distribution="cox", hazard="spray + x", method="firth")
    assert_allclose(jacobian(penalised, estimates(tables), 1e-2), 0, atol=2e-3)
    assert "infinite-estimate" not in codes(tables)


def test_firth_with_a_random_effect_maximises_the_penalised_laplace_likelihood(lab):
    data = without_disease_in_d(blocks=6)
    x, y = by_spray(data), data.sick.to_numpy().reshape(6, 4)

    def penalised(p):
        eta, u = (x @ p[:4]).reshape(6, 4), np.zeros(6)
        for _ in range(20):
            mu = special.expit(eta + p[4] * u[:, None])
            curvature = 1 + p[4] ** 2 * (40 * mu * (1 - mu)).sum(axis=1)
            u += (p[4] * (y - 40 * mu).sum(axis=1) - u) / curvature
        weights = (mu * (1 - mu)).ravel()
        value = stats.binom.logpmf(y, 40, mu).sum() - (u @ u + np.log(curvature).sum()) / 2
        return value + np.linalg.slogdet(x.T * weights @ x)[1] / 2

    tables = lab.run(data, **as_trial("binomial", random=["block"], method="firth"))
    found = np.r_[estimates(tables), tables["random"].estimate ** 0.5]
    assert_allclose(jacobian(penalised, found), 0, atol=1e-3)


def test_h_likelihood_of_a_normal_response_is_reml(lab):
    data = trial(samples=3).sample(40, random_state=1)
    spec = as_trial("normal", random=["block/spray"])
    one, two = (lab.run(data, **spec, method=name) for name in ("h-likelihood", "reml"))
    assert_allclose(estimates(one), estimates(two), atol=1e-4)
    for column in ("estimate", "conf_high"):
        assert_allclose(one["random"][column], two["random"][column], rtol=5e-3)
    assert_allclose(one["tests"].statistic, two["tests"].statistic, atol=1e-2)


def test_poisson_gamma_has_the_negative_binomials_coefficients_and_the_conjugate_effects(lab):
    data, random = trial(blocks=8), [{"group": "each_row", "distribution": "gamma"}]
    tables = lab.run(data, **as_trial("poisson", location="x", random=random))
    size, y, x = 1 / tables["random"].estimate[0], data["count"], np.c_[np.ones(32), data.x]
    mu = np.exp(x @ estimates(tables))
    assert_allclose(x.T @ ((y - mu) / (1 + mu / size)), 0, atol=1e-3)
    assert_allclose(np.exp(tables["group_effects"].estimate), (y + size) / (mu + size), rtol=1e-5)

    def adjusted_profile(a):
        def h(p):
            prior = stats.loggamma.logpdf(p[2:], a, -np.log(a))
            return stats.poisson.logpmf(y, np.exp(x @ p[:2] + p[2:])).sum() + prior.sum()

        p = optimize.minimize(lambda p: -h(p), np.r_[estimates(tables), np.zeros(32)], tol=1e-8).x
        both = np.c_[x, np.eye(32)]
        information = both.T * np.exp(both @ p) @ both + np.diag(np.r_[0, 0, a * np.exp(p[2:])])
        return h(p) - np.linalg.slogdet(information)[1] / 2

    assert abs(adjusted_profile(size * 1.01) - adjusted_profile(size / 1.01)) < 2e-4


def test_binomial_beta_effects_are_the_conjugate_posterior_means(lab):
    data, random = trial(blocks=8).assign(zero=0.0), [{"group": "block", "distribution": "beta"}]
    tables = lab.run(data, **as_trial("binomial", location="0 + offset(zero)", random=random))
    alpha, sick = 2 / tables["random"].estimate[0], data.groupby("block").sick.sum().to_numpy()
    assert_allclose(
        special.expit(tables["group_effects"].estimate),
        (sick + alpha) / (160 + 2 * alpha),
        rtol=1e-5,
    )

    def exact(a):
        return -stats.betabinom.logpmf(sick, 160, a, a).sum()

    assert_allclose(alpha, optimize.minimize_scalar(exact, bounds=(0.5, 200)).x, rtol=0.01)


def test_piephos_delta_maximises_the_likelihood_with_its_jacobian(lab):
    data = trial(blocks=15, plot_sd=1.2)
    tables = lab.run(data, **as_trial("normal", response="share", transform="piepho", method="ml"))
    p = data.share
    x = by_spray(data)

    def profile(delta):
        z = (np.exp(delta * p) - np.exp(delta * (1 - p))) / (2 * delta)
        residuals = z - x @ np.linalg.lstsq(x, z)[0]
        slopes = (np.exp(delta * p) + np.exp(delta * (1 - p))) / 2
        return stats.norm.logpdf(residuals, 0, residuals.std(ddof=0)).sum() + np.log(slopes).sum()

    best = optimize.minimize_scalar(lambda d: -profile(d), bounds=(0.01, 20))
    delta = row(tables["coefficients"], term="delta")
    assert_allclose([delta.estimate, loglik(tables)], [best.x, -best.fun], atol=1e-3)
    assert_allclose(-best.fun - profile(delta.conf_high), 3.8415 / 2, atol=0.01)
    assert tables["summary"].df[0] == 6


def test_r_squared_is_the_adjusted_one_and_follows_its_formula_with_groups(lab):
    data = trial(samples=3).sample(41, random_state=3)
    x, y, centre = by_spray(data), data.height, np.eye(41) - 1 / 41
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    assert_allclose(
        lab.run(data, **as_trial("normal"))["summary"].r_squared,
        1 - residuals @ residuals / 37 / y.var(),
    )
    tables = lab.run(
        data, **as_trial("normal", random=["block"], method={"name": "reml", "df": "satterthwaite"})
    )
    z, (*beta, log_sd) = dummies(data.block), estimates(tables)
    v = tables["random"].estimate[0] * z @ z.T + np.exp(2 * log_sd) * np.eye(41)
    explained = beta @ x.T @ centre @ x @ beta - np.trace(
        x.T @ centre @ x @ np.linalg.inv(x.T @ np.linalg.solve(v, x))
    )
    assert_allclose(
        tables["summary"].r_squared, explained / (explained + np.trace(centre @ v)), rtol=1e-5
    )


def test_r_squared_of_lognormal_times_is_that_of_their_logs(lab):
    data, shared = trial(samples=3), {"response": "mass", "random": ["block"]}
    timed = lab.run(data, **as_trial("lognormal", **shared))
    logged = lab.run(data, **as_trial("normal", **shared, transform="log", method="ml"))
    assert_allclose(timed["summary"].r_squared, logged["summary"].r_squared, rtol=1e-3)


def test_methods_stand_side_by_side(lab):
    data, gee = trial(blocks=6), {"name": "gee", "cluster": "block"}
    spec = as_trial("binomial", random=["block/spray"])
    table = lab.run(data, "compare", **spec, compare={"methods": ["rspl", "h-likelihood", gee]})[
        "methods"
    ]
    for name in ("rspl", "h-likelihood"):
        alone = lab.run(data, **spec, method=name)
        assert_allclose(
            table[name], [*estimates(alone), *alone["random"].estimate, *alone["anova"].statistic]
        )
    assert table.gee.isna().sum() == 2
    assert "reml" in lab.refusal(
        lab.spec(data, **spec, compare={"methods": ["reml"]}), command="compare"
    )


@pytest.mark.parametrize(
    ("name", "keys", "reason"),
    [
        ("normal", {"method": "firth"}, "always finite"),
        ("poisson", {"method": "h-likelihood"}, "Add `random`"),
        ("poisson", {"random": [{"group": "block", "distribution": "beta"}]}, "conjugate pairs"),
        (
            "poisson",
            {"zero_inflation": "1", "method": {"name": "gee", "cluster": "block"}},
            "only the mean",
        ),
    ],
)
def test_refusals_give_the_reason(lab, name, keys, reason):
    assert reason in lab.refusal(lab.spec(trial(), **as_trial(name, **keys)))


def test_firths_profiles_let_a_variance_leave_zero(lab):
    data = pd.DataFrame(
        {
            "block": [0, 1, 2, 3] * 2,
            "spray": list("aaaabbbb"),
            "sick": [5, 5, 5, 5, 0, 0, 0, 0],
            "n": 30,
        }
    )
    mixed, plain = (
        lab.run(data, **as_trial("binomial", random=own, method="firth")) for own in (["block"], [])
    )
    assert mixed["random"].estimate[0] == 0
    assert mixed["coefficients"].statistic[0] ** 2 < plain["coefficients"].statistic[0] ** 2 / 2
    assert_allclose(mixed["anova"].p_value[0], mixed["coefficients"].p_value[1], rtol=0.02)
    assert pd.isna(mixed["summary"].r_squared[0])


def test_marginal_limits_keep_the_order_of_the_means(lab):
    data = trial(blocks=8, plot_sd=1).assign(share=lambda d: d.share**3)
    spec = as_trial("normal", response="share", transform={"piepho": 14}, random=["block"])
    means = lab.run(data, "means", **spec)["means"].sort_values("estimate")
    assert (
        means.marginal_high.is_monotonic_increasing and means.marginal_low.is_monotonic_increasing
    )

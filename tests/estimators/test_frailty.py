"""Frailty models, against their likelihoods written out in full with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import assay, codes, fitted_spec, jacobian, loglik, row
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from survmix_cli import run
from survmix_cli.families.effects.frailty import Gamma, PositiveStable, PowerVariance
from survmix_cli.families.jet import Jet

LAWS = [Gamma(), PowerVariance(-0.5), PowerVariance(-0.2), PowerVariance(0.7), PositiveStable()]
COX = {"distribution": "cox", "hazard": "spray + x"}


def frailty(name, group="cage", **keys):
    return {"random": [{"group": group, "distribution": name, **keys}]}


def by_recursion(law, n, s, v):
    """log Mₙ from Mₙ₊₁ = Σ C(n, k) κₖ₊₁ Mₙ₋ₖ, with κₖ the size of ψ's k-th derivative."""
    k = np.arange(1, n + 1)
    if isinstance(law, PositiveStable):
        a = 1 / (1 + v)
        psi = s**a
        kappa = np.log(a) + (a - k) * np.log(s) + special.gammaln(k - a) - special.gammaln(1 - a)
    else:
        m = getattr(law, "power", 0)
        c = v / (m + 1)
        psi = (1 - (1 + c * s) ** -m) / (m * c) if m else np.log1p(v * s) / v
        kappa = (k - 1) * np.log(c) - (m + k) * np.log1p(c * s)
        kappa += special.gammaln(m + k) - special.gammaln(m + 1)
    moments = [-psi]
    for done in range(n):
        terms = np.log(special.comb(done, np.arange(done + 1))) + kappa[: done + 1] + moments[::-1]
        moments.append(np.logaddexp.reduce(terms))
    return moments[-1]


@pytest.mark.parametrize("law", LAWS)
def test_moments_and_their_derivatives(law):
    deaths, s = np.array([0.0, 1, 3, 3, 400]), np.array([0.7, 0.1, 2, 9, 310])

    def moments(shift):
        return law.log_moments(deaths)(
            Jet.variable(s + shift[0], 0), Jet.variable(0.4 + shift[1], 1)
        )

    found = moments(np.zeros(2))
    expected = [by_recursion(law, int(n), own, 0.4) for n, own in zip(deaths, s, strict=True)]
    assert_allclose(found.value, expected, 1e-7, 1e-8)
    assert_allclose(
        list(map(found.derivative, (0, 1))),
        jacobian(lambda h: moments(h).value, np.zeros(2)),
        1e-5,
        1e-7,
    )
    for i, j in (0, 0), (0, 1), (1, 1):
        assert_allclose(
            found.derivative(i, j),
            jacobian(lambda h, i=i: moments(h).derivative(i), np.zeros(2))[j],
            1e-4,
            1e-6,
        )


@pytest.mark.parametrize("law", LAWS)
def test_draws_have_the_laplace_transform_and_kendalls_tau(law):
    rng = np.random.default_rng(1)
    z = law.draw(0.6, (2, 100_000), rng)
    for s in (0.3, 2.0):
        assert np.exp(-s * z).mean() == pytest.approx(
            np.exp(by_recursion(law, 0, s, 0.6)), abs=0.004
        )
    if z.all():
        assert law.kendall_tau(0.6) == pytest.approx(
            (((z[0] - z[1]) / z.sum(0)) ** 2).mean(), abs=0.004
        )


def tied_assay():
    data = assay(3, cages=7, insects=5, sd=0.7).assign(time=lambda d: np.ceil(d.time / 2) * 2)
    return data.assign(
        room=np.arange(len(data)) % 2, entry=(np.arange(len(data)) % 7 == 0) * (data.time - 2)
    )


def efron_shares(data):
    """Jumps by rows, with each jump's stratum and time."""
    shares, labels = [], []
    for (room, time), dead in data[data.status == 1].groupby(["room", "time"]):
        at_risk = (data.room == room) & (data.entry < time) & (data.time >= time)
        shares += [at_risk - data.index.isin(dead.index) * j / len(dead) for j in range(len(dead))]
        labels += [(room, time)] * len(dead)
    return np.array(shares), *np.transpose(labels)


FULL = COX | {"strata": ["room"], "response": {"time": "time", "event": "status", "entry": "entry"}}


@pytest.mark.parametrize(
    ("name", "law"), [("inverse-gaussian", LAWS[1]), ("positive-stable", LAWS[4])]
)
def test_estimates_errors_and_curves_match_the_full_likelihood(lab, name, law):
    data = tied_assay()
    (shares, room, time), x = efron_shares(data), np.c_[data.spray == "b", data.x]
    deaths = np.bincount(data.cage, data.status).astype(int)

    def full(p):
        eta, v, log_h = x @ p[:2], np.exp(p[2]), p[3:]
        s = np.bincount(data.cage, np.exp(eta) * (np.exp(log_h) @ shares))
        groups = sum(by_recursion(law, *pair, v) for pair in zip(deaths, s, strict=True))
        return data.status @ eta + (log_h + 1).sum() + groups

    best = optimize.minimize(lambda p: -full(p), np.r_[0, 0, -1, np.full(len(shares), -2)])
    covariance = np.linalg.inv(-jacobian(lambda p: jacobian(full, p, 1e-3), best.x, 1e-3))
    tables = lab.run(data, **FULL, **frailty(name))
    assert loglik(tables) == pytest.approx(-best.fun, abs=1e-5)
    assert_allclose(tables["coefficients"].estimate, best.x[:2], atol=2e-4)
    assert_allclose(tables["coefficients"].std_error, np.diag(covariance)[:2] ** 0.5, 1e-3)

    def summaries(p):
        own = np.exp(p[3:]) * (room == 1)
        curve = [
            [
                np.exp(by_recursion(law, 0, own @ (time <= t) * np.exp(eta) + 1e-300, np.exp(p[2])))
                for t in (0, 2, 4, 6)
            ]
            for eta in (p[0], 0)
        ]
        return np.array([curve[0][3], 2 * sum(curve[0]), 1 - curve[0][3] / curve[1][3]])

    slopes = jacobian(summaries, best.x)
    predict = {"times": [6], "at": {"x": 0}, "horizon": 8}
    tables = lab.run(
        data, "predict", predict=predict, control={"spray": "a"}, **FULL, **frailty(name)
    )
    curve, area, dead = (
        row(tables[key], spray="b", room="1", kind="marginal")
        for key in ("curves", "restricted_means", "mortality")
    )
    assert_allclose([curve.survival, area.estimate, dead.corrected], summaries(best.x), 1e-3)
    errors = [curve.std_error, area.std_error, dead.corrected_std_error]
    assert_allclose(errors, np.diag(slopes.T @ covariance @ slopes) ** 0.5, 3e-3)


def test_normal_frailty_is_the_laplace_approximation(lab):
    data = tied_assay().assign(day=lambda d: np.arange(len(d)) % 3)
    fit = fitted_spec(
        lab.spec(data, random=[{"group": "cage", "hazard": "1 + x"}, "day"], **FULL)
    ).fit
    model, shares = fit.model, efron_shares(data)[0]

    def laplace(theta):
        columns = np.array([e.covariate for e in model.effects]).T @ model.factor(theta)
        groups = [pd.get_dummies(data[name]).to_numpy() for name in ("cage", "cage", "day")]
        z = np.hstack([g * c[:, None] for g, c in zip(groups, columns.T, strict=True)])
        u = np.zeros(17)
        for _ in range(30):
            eta = model.fixed_part(theta)[0] + z @ u
            p = shares * np.exp(eta) / (shares @ np.exp(eta))[:, None]
            hessian = np.eye(17) + z.T @ (np.diag(p.sum(0)) - p.T @ p) @ z
            u = u + np.linalg.solve(hessian, z.T @ (data.status - p.sum(0)) - u)
        partial = data.status @ eta - np.log(shares @ np.exp(eta)).sum()
        return partial - u @ u / 2 - np.linalg.slogdet(hessian)[1] / 2

    theta = np.array([0.3, -0.2, 0.6, 0.2, 0.3, 0.4])
    value, gradient, _ = fit.maximum.likelihood.derivatives(theta, False)
    assert value == pytest.approx(laplace(theta))
    assert_allclose(gradient, jacobian(laplace, theta), 1e-4, 1e-6)
    assert fit.loglik == pytest.approx(laplace(fit.theta), abs=1e-5)


def test_marginal_curves_of_normal_frailty_follow_the_data_in_pairs(lab):
    data = assay(cages=500, insects=2, sd=0.45, end=100)
    keys = {"distribution": "cox", "random": ["cage"], "predict": {"times": [4, 9, 16]}}
    found = lab.run(data, "predict", **keys)["curves"].query("kind == 'marginal'")
    alive = data.time.to_numpy().reshape(-1, 2, 1) > [4, 9, 16]
    assert_allclose(found.survival, alive.mean(axis=(0, 1)), atol=0.01)
    assert_allclose(found.std_error, alive.mean(axis=1).std(axis=0) / np.sqrt(500), 0.1)


def test_rats_match_frailty_em(lab):
    keys = {"distribution": "cox", "hazard": "rx + sex", "ties": "breslow"}
    tables = lab.run("rats", **keys, **frailty("gamma", "litter"))
    variance = row(tables["random"], parameter="variance")
    assert loglik(tables) == pytest.approx(-199.729686)
    assert_allclose(
        [variance.estimate, variance.std_error, variance.conf_high],
        [0.445445, 0.452536, 1.681739],
        2e-3,
    )
    assert row(tables["random"], parameter="kendall_tau").estimate == pytest.approx(0.182153, 1e-3)
    assert_allclose(tables["tests"].statistic, [1.3931425, 1.6335599], 1e-4)


def test_commenges_andersen_with_strata_and_entry_matches_its_definition(lab):
    data = tied_assay()
    keys = FULL | {"ties": "breslow"}
    plain, x = lab.run(data, **keys)["coefficients"], np.c_[data.spray == "b", data.x]
    rates, member = np.exp(x @ plain.estimate.to_numpy()), pd.get_dummies(data.cage).to_numpy(float)
    residuals, total, variance, cross, information = np.zeros(7), 0, 0, 0, 0
    for (room, time), dead in data[data.status == 1].groupby(["room", "time"]):
        share = rates * ((data.room == room) & (data.entry < time) & (data.time >= time)).to_numpy()
        share, d = share / share.sum(), len(dead)
        p = share @ member
        q = 2 * (residuals - p) - 2 * p @ (residuals - p)
        total, variance = total + d * (1 - p @ p), variance + d * p @ q**2
        cross = cross + d * (member @ q * share) @ x
        information = information + d * np.cov(x.T, aweights=share, bias=True)
        residuals = residuals + member[dead.index].sum(0) - d * p
    expected = (residuals @ residuals - total) ** 2 / (
        variance - cross @ np.linalg.solve(information, cross)
    )
    found = row(lab.run(data, **keys, **frailty("gamma"))["tests"], test="commenges-andersen")
    assert found.statistic == pytest.approx(expected, 1e-5)


def test_hundreds_of_deaths_in_a_cage(lab):
    data = assay(cages=6, insects=700)
    tables = lab.run(data, **COX, **frailty("inverse-gaussian"))
    deaths, v = np.bincount(data.cage, data.status), tables["random"].estimate[0]
    assert deaths.min() > 300 and tables["summary"].converged[0]
    density = stats.invgauss(v, scale=1 / v).pdf
    moment = integrate.quad(lambda z: np.exp(400 * (np.log(z) - z + 1)) * density(z), 0.5, 2)[0]
    found = PowerVariance(-0.5).log_moments(np.array([400.0]))(Jet(np.array([400.0])), Jet(v))
    assert found.value == pytest.approx(np.log(moment) - 400)


@pytest.mark.parametrize("name", ["gamma", "inverse-gaussian", "positive-stable", "normal"])
def test_a_variance_of_zero_gives_coxs_answer(lab, name):
    one = assay(cages=1, insects=20)
    data = pd.concat([one.assign(cage=cage) for cage in range(6)])
    keys = {"distribution": "cox", "hazard": "x"}
    tables, plain = lab.run(data, **keys, **frailty(name)), lab.run(data, **keys)
    assert tables["random"].estimate.tolist() == [float(name == "positive-stable"), 0]
    assert "boundary" in codes(tables) and loglik(tables) == pytest.approx(loglik(plain))
    assert_allclose(tables["coefficients"].std_error, plain["coefficients"].std_error, 1e-4)
    assert not tables["group_effects"].estimate.any()


def test_a_group_censored_before_every_death_adds_nothing(lab):
    data = assay()
    early = data.head(3).assign(cage=99, time=1e-4, status=0)
    keys = COX | frailty("positive-stable")
    assert loglik(lab.run(pd.concat([data, early]), **keys)) == pytest.approx(
        loglik(lab.run(data, **keys))
    )


def test_one_group_and_groups_of_one(lab):
    assert "only one" in lab.refusal(lab.spec(assay().assign(cage=1), **COX, **frailty("gamma")))
    alone = assay().assign(cage=lambda d: range(len(d)))
    assert "each group has one member" in lab.refusal(
        lab.spec(alone, **COX, **frailty("positive-stable"))
    )
    assert "groups-of-one" in codes(lab.run(alone, **COX, **frailty("gamma")))


def test_marginal_hazard_ratios_fade_except_under_the_stable_law(lab):
    def ratios(name):
        keys = COX | frailty(name) | {"predict": {"times": [2, 10]}}
        found = lab.run(assay(sd=0.8, cages=30), "predict", **keys)["ratio_curves"]
        return np.log(found.estimate.to_numpy()).reshape(2, 2), lab.run(
            assay(sd=0.8, cages=30), **keys
        )

    (conditional, marginal), tables = ratios("positive-stable")
    assert_allclose(conditional, tables["coefficients"].estimate[0], 1e-6)
    assert_allclose(marginal, conditional * tables["random"].estimate[0], 1e-6)
    (conditional, marginal), _ = ratios("gamma")
    assert abs(marginal[1]) < abs(marginal[0]) < abs(conditional[0])


def test_the_papers_comparison():
    found = run("compare", ROOT / "specs" / "bees-frailty.yaml")["comparison"].set_index("model")
    assert_allclose(
        found.loglik[["gamma", "positive-stable"]], [-4984.8353, -4987.76476], atol=1e-3
    )
    assert found.p_value["gamma"] == pytest.approx(0.00683332, 1e-3)
    assert found.against.tolist()[1:] == ["cox"] * 3

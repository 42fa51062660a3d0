"""Cure models, against likelihoods and equations written out in full."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import codes, fitted_spec, jacobian, loglik, row
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from survmix_cli import run
from survmix_cli.checks.envelope import make_simulator

WEIBULL = {"location": "spray", "incidence": "spray + x"}
COX = {"distribution": "cox", "hazard": "spray + x", "incidence": "spray"}


def seeds(seed=1, cages=12, size=12, sd=0.0):
    """Simulated: some never respond, and others are lost early."""
    rng = np.random.default_rng(seed)
    cage = np.repeat(np.arange(cages), size)
    x, spray, shift = rng.normal(size=len(cage)).round(2), cage % 2, rng.normal(0, sd, cages)[cage]
    susceptible = rng.random(len(cage)) < special.expit(spray - 0.2 + 0.4 * x + shift)
    time = np.where(susceptible, np.exp(1.3 - 0.3 * spray) * rng.weibull(2, len(cage)), np.inf)
    stop = np.minimum(rng.exponential(30, len(cage)), 14)
    columns = {"cage": cage, "place": np.tile(np.arange(size), cages), "x": x}
    data = pd.DataFrame(
        columns | {"spray": np.array(["a", "b"])[spray], "status": (time <= stop) * 1}
    )
    return data.assign(time=np.minimum(time, stop).round(4))


def gee(correlation, **options):
    order = {"order": "place"} if correlation in ("ar1", "unstructured") else {}
    return {
        "method": {"name": "gee", "cluster": "cage", "correlation": correlation} | order | options
    }


def test_weibull_cure_with_intervals_and_entry_matches_scipy(lab):
    data = seeds().assign(entry=lambda d: (d.place % 3 == 0) * np.floor(d.time / 2))
    data["lower"] = np.where(data.status & (data.place % 2), np.floor(data.time), data.time)
    data["upper"] = np.where(
        data.status, np.where(data.place % 2, data.lower + 1, data.time), np.inf
    )
    b = (data.spray == "b").to_numpy()

    def full(p):
        law = stats.weibull_min(np.exp(-p[2]), scale=np.exp(p[0] + p[1] * b))
        pi = special.expit(p[3] + p[4] * b + p[5] * data.x)
        chance = np.where(
            data.lower == data.upper, law.pdf(data.time), law.sf(data.lower) - law.sf(data.upper)
        )
        return np.log(
            (pi * chance + (1 - pi) * (1 - data.status)) / (1 - pi * law.cdf(data.entry))
        ).sum()

    best = optimize.minimize(lambda p: -full(p), np.r_[1, np.zeros(5)])
    tables = lab.run(
        data, response={"lower": "lower", "upper": "upper", "entry": "entry"}, **WEIBULL
    )
    errors = (
        np.diag(np.linalg.inv(-jacobian(lambda p: jacobian(full, p, 1e-4), best.x, 1e-4))) ** 0.5
    )
    assert loglik(tables) == pytest.approx(-best.fun)
    assert_allclose(tables["coefficients"].estimate, best.x, atol=1e-4)
    assert_allclose(tables["coefficients"].std_error, errors, 1e-3)
    fraction = row(tables["fractions"], spray="b")
    assert fraction.susceptible == pytest.approx(
        special.expit(best.x[3:] @ [1, 1, data.x.mean()]), 1e-4
    )
    assert (fraction.cured, fraction.cured_low) == pytest.approx(
        (1 - fraction.susceptible, 1 - fraction.susceptible_high)
    )
    assert_allclose(tables["odds_ratios"].estimate, np.exp(best.x[4:]), 1e-3)


def test_random_incidence_and_its_marginal_fraction_match_integration(lab):
    data = seeds(sd=1.2, cages=20)
    keys = {"incidence": "1", "random": [{"group": "cage", "incidence": "1"}]}
    tables = lab.run(data, **keys)
    (mu, log_sigma, logit) = tables["coefficients"].estimate
    sd = tables["random"].estimate[0] ** 0.5
    law = stats.weibull_min(np.exp(-log_sigma), scale=np.exp(mu))
    z = np.linspace(-8, 8, 801)[:, None]
    pi, weights = special.expit(logit + sd * z), stats.norm.pdf(z[:, 0]) * 0.02
    rows = np.where(data.status, pi * law.pdf(data.time), 1 - pi * law.cdf(data.time))
    assert loglik(tables) == pytest.approx(
        np.log(weights @ rows.reshape(801, 20, -1).prod(2)).sum(), abs=2e-3
    )
    assert row(tables["fractions"], kind="marginal").susceptible == pytest.approx(
        weights @ pi[:, 0], 1e-5
    )
    found = lab.run(data, "predict", predict={"times": [3], "quantiles": [0.3, 0.95]}, **keys)
    assert row(found["curves"], kind="marginal").survival == pytest.approx(
        1 - weights @ pi[:, 0] * law.cdf(3), 1e-5
    )
    assert_allclose(found["susceptible_curves"].survival, law.sf(3), 1e-5)
    assert_allclose(found["susceptible_quantiles"].estimate[:2], law.ppf([0.3, 0.95]), 1e-5)
    assert found["quantiles"].reached.tolist() == [True, False] * 2


class ByHand:
    """The cure paper's expectation-solution algorithm, with dense matrices and Breslow's rule."""

    def __init__(self, data, correlation):
        self.data, self.correlation, self.event = data, correlation, data.status.to_numpy()
        self.z, x = np.c_[np.ones(len(data)), data.spray == "b"], np.c_[data.spray == "b", data.x]
        self.x, times = x - x.mean(0), np.unique(data.time[self.event == 1])
        self.at_risk = data.time.to_numpy() >= times[:, None]
        self.deaths = (data.time.to_numpy() == times[:, None]) * self.event
        self.same = data.cage.to_numpy() == data.cage.to_numpy()[:, None]
        self.lag = np.abs(data.place.to_numpy() - data.place.to_numpy()[:, None])

    def pieces(self, p):
        mu = np.exp(self.x @ p[:2])
        pi = special.expit(self.z @ p[2:4])
        hazard = np.exp(p[4:]) @ self.at_risk
        alive = np.exp(-hazard * mu) * ~self.at_risk[-1]
        return mu, pi, hazard, np.where(self.event, 1, pi * alive / (1 - pi + pi * alive))

    def working(self, r):
        products, pairs = np.outer(r, r) / np.mean(r**2), self.same & (self.lag > 0)
        if self.correlation == "ar1":
            fit = optimize.minimize_scalar(
                lambda rho: ((rho**self.lag - products)[pairs] ** 2).sum(),
                bounds=(-0.9, 0.9),
                options={"xatol": 1e-10},
            )
            return self.same * fit.x**self.lag
        place = self.data.place.to_numpy()
        cells = (
            np.minimum.outer(place, place) * 99 + self.lag
            if self.correlation == "unstructured"
            else 0 * self.lag
        )
        means = pd.Series(products[pairs]).groupby(cells[pairs]).transform("mean")
        matrix = np.eye(len(r))
        matrix[pairs] = means * (self.correlation != "independence")
        return matrix

    def inverses(self, p):
        mu, pi, hazard, g = self.pieces(p)
        rate = self.event / np.maximum(hazard, 1e-300)
        return [
            np.linalg.inv(self.working(r))
            for r in ((rate - mu) / mu**0.5, (g - pi) / (pi * (1 - pi)) ** 0.5)
        ]

    def by_cluster(self, p, inverses):
        mu, pi, hazard, g = self.pieces(p)
        a, b = (pi * (1 - pi)) ** 0.5, mu**0.5
        rows = np.c_[
            self.x * (b * (inverses[0] @ ((self.event - g * hazard * mu) / b)))[:, None],
            self.z * (a * (inverses[1] @ ((g - pi) / a)))[:, None],
            (self.deaths - np.exp(p[4:, None]) * self.at_risk * g * mu).T,
        ]
        return pd.DataFrame(rows).groupby(self.data.cage.to_numpy()).sum().to_numpy()

    def solve(self):
        p = np.r_[np.zeros(4), np.log(self.deaths.sum(1) / (self.at_risk @ self.event))]
        for _ in range(25):
            inverses = self.inverses(p)
            slopes = jacobian(lambda q, own=inverses: self.by_cluster(q, own).sum(0), p).T
            pulls = -np.linalg.solve(slopes, self.by_cluster(p, inverses).T)
            p = p + pulls.sum(1)
        return p, pulls, slopes


@pytest.mark.parametrize("correlation", ["independence", "exchangeable", "ar1", "unstructured"])
def test_estimating_equations_and_their_sandwich(lab, correlation):
    data = (
        seeds(2, cages=40, size=4, sd=0.8)
        .assign(time=lambda d: np.ceil(d.time))
        .drop([1, 6, 7, 8, 9, 10])
    )
    data = data.sample(frac=1, random_state=1).reset_index(drop=True)
    p, pulls, _ = ByHand(data, correlation).solve()
    keys = COX | gee(correlation) | {"ties": "breslow"}
    found = lab.run(data, **keys)["coefficients"]
    assert_allclose(found.estimate, p[:4], atol=1e-5)
    assert_allclose(found.std_error, np.linalg.norm(pulls[:4], axis=1), 1e-4)

    def survival(q):
        hazard = np.exp(q[4:7]).sum() * np.exp(q[0] * (1 - (data.spray == "b").mean()))
        return 1 - special.expit(q[2] + q[3]) * -np.expm1(-hazard)

    curve = row(lab.run(data, "predict", predict={"times": [3]}, **keys)["curves"], spray="b")
    assert_allclose(
        [curve.survival, curve.std_error],
        [survival(p), np.linalg.norm(jacobian(survival, p) @ pulls)],
        1e-4,
    )


def test_semiparametric_errors_invert_the_whole_information(lab):
    data = seeds()
    p, _, slopes = ByHand(data, "independence").solve()
    found = lab.run(data, **COX)["coefficients"]
    assert_allclose(found.estimate, p[:4], atol=1e-5)
    assert_allclose(found.std_error, np.diag(np.linalg.inv(-slopes))[:4] ** 0.5, 1e-4)
    tables = lab.run(data, "predict", predict={"times": [100]}, **COX)
    assert_allclose(tables["curves"].survival, tables["fractions"].cured)
    assert_allclose(tables["curves"].std_error, tables["fractions"].std_error, 1e-5)


@given(seed=st.integers(0, 500))
def test_weights_order_and_origin_do_not_move_the_marginal_model(lab, seed):
    data = seeds(seed, cages=30, size=5).assign(n=lambda d: 1 + d.place % 3)
    keys = COX | gee("exchangeable")
    weighted = lab.run(data, options={"weights": "n"}, **keys)
    repeated = data.loc[data.index.repeat(data.n)].sample(frac=1, random_state=seed)
    other = lab.run(repeated.assign(x=repeated.x + 10), **keys)
    for table, column in (
        ("coefficients", "estimate"),
        ("coefficients", "std_error"),
        ("random", "estimate"),
    ):
        assert_allclose(other[table][column], weighted[table][column], 1e-4, 1e-6)


def test_the_bootstrap_is_seeded_and_near_the_sandwich(lab):
    data = seeds(cages=60, size=6, sd=0.8)
    sandwich = lab.run(data, **COX, **gee("exchangeable"))["coefficients"]
    spec = lab.spec(data, **COX, **gee("exchangeable", bootstrap=120))
    one, two = (run("fit", spec, jobs=jobs)["coefficients"] for jobs in (1, 2))
    assert_allclose(one.std_error, two.std_error, 1e-9)
    assert_allclose(one.std_error, sandwich.std_error, 0.25)


@pytest.mark.parametrize("keys", [WEIBULL | {"incidence": "spray"}, COX])
def test_treatments_where_none_or_all_die(lab, keys):
    data = seeds()
    none = data.head(20).assign(spray="none", status=0, time=14)
    every = data[data.status == 1].head(20).assign(spray="all")
    whole = pd.concat([data, none, every])
    tables = lab.run(whole, options={"factors": {"spray": ["a", "b", "none", "all"]}}, **keys)
    fractions = tables["fractions"].set_index("spray")
    assert fractions.susceptible[["none", "all"]].tolist() == [0, 1]
    assert fractions.cured_high["all"] == pytest.approx(1 - np.exp(-3.841 / 40), abs=1e-3)
    assert np.isnan(row(tables["coefficients"], predictor="incidence", term="spray[all]").estimate)
    assert loglik(tables) == pytest.approx(loglik(lab.run(whole[whole.spray != "none"], **keys)))
    assert tables["tests"].df.max() >= 3
    curves = lab.run(whole, "predict", predict={"times": [3]}, **keys)["curves"].set_index("spray")
    assert curves.survival["none"] == 1 and 0 < curves.survival["all"] < curves.survival["a"]


def test_without_a_plateau_nobody_is_cured(lab):
    time = stats.weibull_min(2, scale=5).ppf((np.arange(60) + 0.5) / 60) ** 0.9
    data = pd.DataFrame({"time": np.r_[time, 1, 2, 3], "status": [1] * 60 + [0] * 3})
    tables = lab.run(data, incidence="1")
    assert loglik(tables) == pytest.approx(loglik(lab.run(data)))
    assert tables["fractions"].cured[0] == 0 and 0 < tables["fractions"].cured_high[0] < 0.05
    assert {"infinite-estimate", "short-follow-up"} <= codes(tables)


def test_follow_up_is_judged_by_maller_and_zhou(lab):
    data = "time,status\n" + "".join(f"{t},1\n" for t in (1, 2, 5, 6, 7, 8)) + "10,0\n" * 4
    found = lab.run(data, incidence="1")
    assert row(found["tests"], test="short-follow-up").p_value == pytest.approx(0.8**10)
    assert "short-follow-up" in codes(found) and "short-follow-up" not in codes(
        lab.run(seeds(), **COX)
    )


@pytest.mark.parametrize("keys", [WEIBULL, COX])
def test_simulations_follow_the_fitted_curves(lab, keys):
    data = seeds(cages=40).query("status == 1 or time == 14")
    keys = {key: value.removesuffix(" + x") for key, value in keys.items()}
    simulator, rows = make_simulator(fitted_spec(lab.spec(data, **keys)))
    upper = simulator.responses(600, np.random.default_rng(1))[1][
        :, data.spray.to_numpy()[rows] == "b"
    ]
    for curve in (
        lab.run(data, "predict", predict={"times": [2, 14]}, **keys)["curves"]
        .query("spray == 'b'")
        .itertuples()
    ):
        assert (upper > np.log(curve.time)).mean() == pytest.approx(curve.survival, abs=0.008)


def test_means_name_their_predictor(lab):
    tables = lab.run(seeds(), "means", **COX)
    assert tables["means"].predictor.tolist() == ["incidence"] * 2 + ["hazard"] * 2
    fit = lab.run(seeds(), **COX)
    assert_allclose(tables["means"]["mean"][:2], fit["fractions"].susceptible)
    assert_allclose(
        tables["contrasts"].ratio,
        [fit[name].estimate[0] for name in ("odds_ratios", "hazard_ratios")],
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"random": ["cage"]}, "name: gee"),
        ({"method": {"name": "gee", "cluster": "cage", "correlation": "ar1"}}, "need `order`"),
        (gee("ar1", order="spray"), "has several individuals at spray"),
        (gee("unstructured"), "Use `ar1`"),
    ],
)
def test_refusals(lab, keys, words):
    assert words in lab.refusal(lab.spec(seeds(), **COX | keys))


def test_the_papers_model_splits_into_two_under_independence():
    """Every survivor outlasts the last death, so the incidence is a logistic regression of death."""
    tables = run(
        "fit", ROOT / "specs" / "bees-cure.yaml", settings=["method.correlation=independence"]
    )
    found = row(tables["coefficients"], predictor="incidence", term="species[Meliponula]")
    assert (found.estimate, found.std_error) == pytest.approx(
        (-0.8855098, 0.1081239), 1e-5
    )  # geepack
    assert "short-follow-up" in codes(tables)


def test_a_treatment_whose_events_all_precede_the_first_look_keeps_its_fraction(lab):
    quick = pd.DataFrame(
        {"spray": "quick", "time": [1] * 15 + [14] * 5, "status": [1] * 15 + [0] * 5}
    )
    data = pd.concat([seeds().assign(time=lambda d: np.ceil(d.time)), quick])
    keys = WEIBULL | {"incidence": "spray", "predict": {"times": [3]}}
    tables = lab.run(
        data, "predict", response={"time": "time", "event": "status", "checked_every": 1}, **keys
    )
    curve = row(tables["curves"], spray="quick")
    assert (curve.survival, curve.std_error) == pytest.approx(
        (0.25, np.sqrt(0.25 * 0.75 / 20)), 1e-4
    )
    assert np.isnan(row(tables["quantiles"], spray="quick", probability=0.5).estimate)


def test_a_control_without_events_keeps_its_treatment_in_the_model(lab):
    data = seeds().assign(spray="a")
    data = pd.concat([data, data.assign(spray="b"), data.assign(spray="water", status=0, time=14)])
    keys = {"location": "spray", "incidence": "spray"}
    tables = lab.run(data, **keys)
    assert row(tables["tests"], subject="incidence and location, spray").p_value < 1e-6
    assert np.isnan(row(tables["fractions"], spray="water").susceptible_high)
    assert row(lab.run(data, "select", **keys)["fractions"], spray="water").susceptible == 0


def test_short_follow_up_leaves_the_fraction_open(lab):
    data = seeds().assign(
        status=lambda d: d.status * (d.time < 2.6), time=lambda d: d.time.clip(upper=2.6)
    )
    tables = lab.run(data, incidence="1")
    assert (
        2 * (loglik(tables) - loglik(lab.run(data))) < 3.84
        and tables["fractions"].susceptible[0] < 1
    )
    assert tables["fractions"].susceptible_high[0] == 1

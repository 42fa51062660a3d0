"""Posteriors, against those that are known exactly."""

import numpy as np
import pytest
from helpers import as_trial, assay, fitted_spec, jacobian, row, trial
from numpy.testing import assert_allclose
from scipy import special, stats

from survmix_cli.likelihoods.hierarchical import Profiled
from survmix_cli.sampling import density
from survmix_cli.sampling import standardised as coordinates
from survmix_cli.sampling.parabola import fit_parabola
from survmix_cli.sampling.priors import Priors, Stated
from survmix_cli.sampling.sampler import Chain

FLAT = {"name": "bayes", "priors": {"coefficients": {"normal": [0, 1000]}}}


@pytest.mark.parametrize("correlated", [True, False])
def test_the_gradient_is_the_densitys(lab, correlated):
    random = [{"group": "cage", "location": "1 + x", "scale": "1", "correlated": correlated}]
    prepared = fitted_spec(
        lab.spec(assay(cages=14), location="spray", random=random, method="laplace")
    ).fit.prepared
    model, priors = (
        prepared.model,
        Priors.of(prepared, Stated((None, (0.0, 2.0)), terms=((0, 1), ()))),
    )
    profiled = Profiled(model)
    point = np.random.default_rng(1).normal(0, 0.3, model.size + len(profiled.kept))
    parabola = fit_parabola(profiled, priors, point[: model.size])
    assert parabola

    def function(kernels, own):
        target = Chain(profiled, priors, own, point, 0, 0).target()
        return lambda at: (
            kernels.log_density(slopes := np.zeros(len(at)), target, at),
            slopes,
        ), target

    (plain, _), (standardised, target) = function(density, None), function(coordinates, parabola)
    for own in plain, standardised:
        slopes = jacobian(lambda p, own=own: own(p)[0], point)
        assert_allclose(own(point)[1], slopes, rtol=1e-5, atol=1e-4)

    def moved(point):
        coordinates.set_natural(new := np.empty(len(point)), target, point)
        new[model.factor_span] = point[model.factor_span]
        return new

    stretch = np.linalg.slogdet(jacobian(moved, point))[1]
    assert_allclose(standardised(point)[0], plain(moved(point))[0] + stretch)


def test_without_data_the_variances_and_correlations_follow_their_priors(lab):
    data = trial(samples=2).assign(tiny=lambda d: d.x * 1e-4, small=lambda d: d.height * 1e-4)
    random = [{"group": "block", "location": "0 + tiny + small"}]
    method = {"name": "bayes", "priors": {"sd": {"half-normal": 2}}}
    table = lab.run(data, **as_trial("poisson", random=random, method=method))["random"]
    assert_allclose(table.conf_high[:2] ** 0.5, stats.halfnorm.ppf(0.975, scale=2), rtol=0.05)
    assert_allclose(table.std_error[2], 5**-0.5, rtol=0.05)  # LKJ(2), for two effects


def test_exponential_lifetimes_have_a_gamma_posterior_in_every_command(lab):
    data = assay(insects=2)
    spec = {
        "distribution": "exponential",
        "location": "spray",
        "method": FLAT | {"draws": 8000},  # the upper limit's Monte Carlo error is then about 1%
        "control": {"spray": "b"},
    }
    tables = lab.run(data, "report", **spec, predict={"times": [5], "quantiles": [0.5]})
    a, b = (
        stats.gamma(own.status.sum(), scale=1 / own.time.sum()) for _, own in data.groupby("spray")
    )
    rates, columns = a.ppf([0.5, 0.975, 0.025]), ["estimate", "conf_low", "conf_high"]
    assert_allclose(
        tables["coefficients"].estimate[0],
        -special.digamma(a.args[0]) - np.log(a.kwds["scale"]),
        atol=0.02,
    )
    assert_allclose(tables["means"][["mean", *columns[1:]]].iloc[0], 1 / rates, rtol=0.06)
    predicted = tables["quantiles"].query("kind != 'observed'")
    assert_allclose(predicted[columns].iloc[0].astype(float), np.log(2) / rates, rtol=0.06)
    excess = a.rvs(100_000, random_state=1) - b.rvs(100_000, random_state=2)
    corrected = row(tables["mortality"], spray="a")
    assert_allclose(corrected.corrected_high, np.quantile(-np.expm1(-5 * excess), 0.975), atol=0.03)
    assert_allclose(tables["contrasts"].probability_positive, (excess > 0).mean(), atol=0.02)
    assert tables["contrasts"].p_value.isna().all() and "chains" in tables.figures


def test_the_predictive_envelope_tells_a_wrong_model_from_a_right_one(lab):
    data, method = trial(blocks=8, plot_sd=0.8), {"name": "bayes", "draws": 1000}
    for random, verdict in ([], "misfit"), (["each_row"], "no misfit found"):
        tables = lab.run(data, "envelope", **as_trial("binomial", random=random, method=method))
        assert tables["simulations"].verdict[0] == verdict


def test_short_chains_give_no_estimate(lab):
    spec = as_trial(
        "binomial", random=["block/spray"], method={"name": "bayes", "chains": 2, "draws": 100}
    )
    assert "effective sample size" in lab.refusal(lab.spec(trial(), **spec), code=3)


def test_the_seed_decides_the_draws(lab):
    spec = as_trial("poisson", method={"name": "bayes", "draws": 1000})
    one, two, three = (lab.run(trial(), **spec, seed=seed)["draws"] for seed in (1, 1, 2))
    assert one.equals(two) and not one.equals(three)


def test_without_the_extra_the_message_says_how_to_get_it(lab, monkeypatch):
    monkeypatch.setattr("survmix_cli.estimators.bayes.find_spec", lambda name: None)
    assert "pip install '.[bayes]'" in lab.refusal(lab.spec(assay(), method="bayes"))


def test_a_prior_in_the_wrong_units_is_questioned(lab):
    data = trial().assign(height=lambda d: 6000 + 100 * d.height)
    method = {"name": "bayes", "draws": 500}
    stated = method | {"priors": {"location": {"normal": [0, 10]}}}
    for own, doubted in (method, False), (stated, True):
        assert (
            "prior" in set(lab.run(data, **as_trial("normal", method=own))["warnings"].code)
        ) == doubted


def test_a_treatment_without_cases_is_warned_of_and_its_ratios_are_medians(lab):
    data = trial()
    first, last = min(data.spray), max(data.spray)
    data.loc[data.spray == last, "sick"] = 0
    spec = as_trial("binomial", method="bayes", random=[], control={"spray": first})
    tables = lab.run(data, "report", **spec)
    assert "one side only" in row(tables["warnings"], code="prior").message
    base, gap = (tables["draws"][f"location:{own}"] for own in ("Intercept", f"spray[{last}]"))
    ratio = row(tables["contrasts"], contrast=f"{last} - {first}").ratio
    assert_allclose([tables["odds_ratios"].estimate.iloc[-1], ratio], np.exp(gap.median()))
    percent = 100 * (1 - special.expit(base + gap) / special.expit(base))
    assert_allclose(row(tables["control"], spray=last).percent_control, percent.median())

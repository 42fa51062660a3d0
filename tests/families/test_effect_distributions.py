"""Random effects that are not normal, and the gradient function, against plain sums over a grid."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import codes, fitted_spec, jacobian, loglik, row
from numpy.testing import assert_allclose
from scipy import optimize, stats

from survmix_cli import run
from survmix_cli.families.effects.flexible import FLEXIBLE
from survmix_cli.families.effects.true_laws import LAWS
from survmix_cli.likelihoods.quadrature.adaptive import Quadrature

U = np.linspace(-12, 12, 2401)


def cages(law="log-gamma", seed=3, count=60, insects=6, sd=0.6):
    rng = np.random.default_rng(seed)
    cage = np.repeat(np.arange(count), insects)
    x, b = rng.normal(size=len(cage)), sd * LAWS[law](rng, (1, count))[0][cage]
    time = np.exp(2 + 0.3 * x + b + 0.5 * np.log(rng.exponential(size=len(cage))))
    columns = {"cage": cage, "x": x, "time": np.minimum(time, 15), "status": (time < 15) * 1}
    return pd.DataFrame(columns | {"count": rng.poisson(np.exp(1.5 + b))})


def model(law, **keys):
    return {"location": "x", "random": [{"group": "cage", "distribution": law}]} | keys


def density(law, shape):
    """Of U, from SciPy's distributions and the shapes as they are reported."""
    if law == "normal":
        return stats.norm.pdf(U)
    if law == "mixture":
        share, apart = shape
        sd = np.sqrt(1 + share * (1 - share) * apart**2)
        w = U * sd + share * apart
        return sd * ((1 - share) * stats.norm.pdf(w) + share * stats.norm.pdf(w - apart))
    kind, side = (stats.skewnorm, 1) if law == "skew-normal" else (stats.loggamma, -1)
    wanted = side * abs(shape[0])
    own = kind(optimize.brentq(lambda a: kind.stats(a, moments="s") - wanted, 0.01, 1e3))
    return own.std() * own.pdf(own.mean() + own.std() * U * np.sign(shape[0]) * side)


def by_cage(data, intercept, slope, log_sigma, b):
    """f(y | b), as (cages, b)."""
    scale = np.exp((intercept + slope * data.x.to_numpy())[:, None] + b)
    law, time = stats.weibull_min(np.exp(-log_sigma), scale=scale), data[["time"]].to_numpy()
    rows = np.where(data[["status"]], law.logpdf(time), law.logsf(time))
    return np.exp(pd.DataFrame(rows).groupby(data.cage).sum().to_numpy())


def estimates(tables):
    return np.r_[tables["coefficients"].estimate, tables["random"].estimate]


def summed(data, law, values):
    conditional = by_cage(data, *values[:3], np.sqrt(values[3]) * U)
    return np.log(np.trapezoid(conditional * density(law, values[4:]), U)).sum()


@pytest.mark.parametrize(
    ("law", "truth"), [("log-gamma",) * 2, ("skew-normal", "normal"), ("mixture",) * 2]
)
def test_the_fit_is_the_maximum_of_the_summed_likelihood(lab, law, truth):
    data = cages(truth)
    tables = lab.run(data, **model(law))
    values = estimates(tables)
    errors = np.r_[tables["coefficients"].std_error, tables["random"].std_error]
    assert_allclose(loglik(tables), summed(data, law, values), atol=2e-3)
    assert_allclose(jacobian(lambda v: summed(data, law, v), values) * errors, 0, atol=0.02)
    assert tables["summary"].df[0] == len(values)


def test_a_shape_has_a_profile_interval_and_a_test(lab):
    data = cages()
    tables, normal = lab.run(data, **model("log-gamma")), lab.run(data, **model("normal"))
    end = row(tables["random"], parameter="skewness").conf_high
    best = optimize.minimize(
        lambda v: -summed(data, "log-gamma", [*v, end]), estimates(tables)[:4], tol=1e-2
    )
    assert_allclose(2 * (loglik(tables) + best.fun), 3.841, atol=0.03)
    test = row(tables["tests"], test="normal-effects")
    assert_allclose(
        test.p_value, stats.chi2.sf(2 * (loglik(tables) - loglik(normal)), 1), rtol=1e-2
    )
    assert_allclose(
        *(row(t["tests"], test="random-effect").statistic for t in (tables, normal)), atol=1e-2
    )


@pytest.mark.parametrize("law", FLEXIBLE)
def test_the_derivatives_with_two_effects_are_those_of_the_value(lab, law):
    random = [
        {"group": "cage", "location": 1, "scale": 1, "correlated": False, "distribution": law}
    ]
    fit = fitted_spec(
        lab.spec(cages(count=6), location="x", random=[random[0] | {"distribution": "normal"}])
    ).fit
    flexible = replace(
        fit.model, effects=tuple(replace(e, law=FLEXIBLE[law]) for e in fit.model.effects)
    )
    likelihood = Quadrature(flexible, 35)
    theta = np.r_[fit.theta[:3], 0.3, -0.5, [0.6, -0.9, 0.03, 1.2][: flexible.size - 5]]
    _, gradient, hessian = likelihood(theta)
    assert_allclose(
        gradient,
        jacobian(lambda t: likelihood(t).value, theta, 1e-4),
        atol=2e-3,
    )
    slopes = jacobian(lambda t: likelihood(t).gradient, theta, 1e-4)
    assert_allclose(hessian, slopes, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("law", FLEXIBLE)
def test_a_law_draws_what_its_density_says(law):
    own, shape = FLEXIBLE[law], np.array([-1.1, 1.9])[: len(FLEXIBLE[law].shapes)]
    weights, drawn = own.density(U, shape), own.draw(shape, (1, 400_000), np.random.default_rng(1))
    moments = [np.trapezoid(weights * U**power, U) for power in range(4)]
    assert_allclose(moments[:3], [1, 0, 1], atol=1e-3)
    assert_allclose([(drawn**power).mean() for power in range(4)], moments, atol=0.03)
    nodes, shares = own.rule(shape, 15)
    assert_allclose([shares @ nodes**power for power in range(4)], moments, atol=5e-3)


def test_marginal_predictions_average_over_the_fitted_law(lab):
    data, settings = cages(), {"predict": {"at": {"x": 0}, "times": 5}}
    values = estimates(lab.run(data, **model("log-gamma")))
    curves = lab.run(data, "predict", **model("log-gamma", **settings))["curves"]
    given = stats.weibull_min.sf(
        5, np.exp(-values[2]), scale=np.exp(values[0] + values[3] ** 0.5 * U)
    )
    wanted = np.trapezoid(given * density("log-gamma", values[4:]), U)
    assert_allclose(row(curves, kind="marginal").survival, wanted, rtol=1e-4)


def test_compare_sets_the_laws_side_by_side(lab):
    spec = model("normal", compare={"effects": ["normal", *FLEXIBLE]})
    spec |= {"response": "count", "distribution": "poisson"}
    table = lab.run(cages("mixture"), "compare", **spec)["comparison"].set_index("model")
    assert table.aic.idxmin() == "mixture" and list(table.df) == [3, 4, 4, 5]
    assert list(table.p_value.notna()) == [False, True, True, False]
    assert (table.loglik >= table.loglik["normal"] - 1e-3).all()


def test_an_effect_without_variance_has_no_shape(lab):
    tables = lab.run(
        pd.concat([cages(count=1).assign(cage=cage) for cage in range(8)]), **model("log-gamma")
    )
    assert tables["random"].estimate[0] == 0 and np.isnan(tables["random"].estimate[1])


@pytest.mark.parametrize("law", ["normal", "log-gamma"])
def test_the_gradient_function_is_the_mean_ratio_of_likelihoods(lab, law):
    data, quick = cages(insects=3, sd=0.45, count=100), {"sensitivity": "none", "simulations": 19}
    values = estimates(lab.run(data, **model(law)))
    found = lab.run(data, "diagnose", **model(law, diagnose=quick))["gradient"]
    found = found[found.value.between(-2 * values[3] ** 0.5, 1.3 * values[3] ** 0.5)]
    marginal = np.trapezoid(
        by_cage(data, *values[:3], values[3] ** 0.5 * U) * density(law, values[4:]), U
    )
    wanted = (by_cage(data, *values[:3], found.value.to_numpy()) / marginal[:, None]).mean(axis=0)
    assert_allclose(found.gradient, wanted, atol=0.01)


def test_the_gradient_of_a_linear_model_has_its_closed_form(lab):
    data = cages("mixture", insects=2).assign(y=lambda own: np.log(own.time))
    spec = {"response": "y", "distribution": "normal", "random": ["cage"], "method": "ml"}
    intercept, log_sd, variance = estimates(lab.run(data, **spec))
    found = lab.run(data, "diagnose", **spec, diagnose={"sensitivity": "none"})["gradient"]
    means = data.groupby("cage").y.mean().to_numpy()[:, None] - intercept
    noise = np.exp(2 * log_sd) / 2
    ratios = stats.norm.pdf(means, found.value, noise**0.5) / stats.norm.pdf(
        means, 0, (noise + variance) ** 0.5
    )
    assert_allclose(found.gradient, ratios.mean(axis=0), atol=0.02)


def test_the_test_tells_a_skewed_law_from_a_normal_one(lab):
    spec = model("normal", diagnose={"sensitivity": "none", "simulations": 99})
    skewed, normal = (
        lab.run(cages(law, insects=10), "diagnose", **spec) for law in ("exponential", "normal")
    )
    assert row(skewed["tests"], test="gradient").p_value <= 0.02 and "effect-law" in codes(skewed)
    assert row(normal["tests"], test="gradient").p_value > 0.05 and "effect-law" not in codes(
        normal
    )


def test_a_study_recovers_a_true_shape():
    truth = {"location:Intercept": 1, "scale:Intercept": -1, "cage:location:Intercept": 0.5}
    truth |= {"cage:location:Intercept:share": 0.3, "cage:location:Intercept:separation": 4}
    study = {"design": {"cage": 150, "plant": 4}, "truth": truth, "replicates": 10}
    spec = {"distribution": "normal", "random": [{"group": "cage", "distribution": "mixture"}]}
    table = run("study", spec | {"study": study}, jobs=1)["performance"].dropna(subset="bias")
    assert len(table) == 5 and (table.bias.abs() < 3.5 * table.bias_mc_error).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "laplace"}, "adaptive quadrature"),
        ({"random": [{"group": "cage/x", "distribution": "mixture"}]}, "several groupings"),
        ({"random": [{"group": "cage", "location": "1 + x", "distribution": "mixture"}]}, "slope"),
        (
            {"random": [{"group": "cage", "location": 1, "scale": 1, "distribution": "mixture"}]},
            "correlated: false",
        ),
        ({"random": [], "compare": {"effects": "mixture"}}, "no random effect"),
        ({"compare": {"distributions": "mixture"}}, "compare.effects"),
    ],
)
def test_what_cannot_have_a_flexible_law_is_told_why(lab, change, words):
    assert words in lab.refusal(lab.spec(cages(), **model("mixture") | change))


@pytest.mark.parametrize(("law", "skewness"), [("log-gamma", 1.95), ("skew-normal", 0.955)])
def test_a_law_with_a_sharp_edge_is_integrated_where_the_data_say_little(lab, law, skewness):
    data = cages(count=24)
    fit = fitted_spec(lab.spec(data, **model(law))).fit
    values = estimates(lab.run(data, **model(law)))
    shape = FLEXIBLE[law].shapes[0]
    theta = np.r_[fit.theta[:3], 0.05, shape.unbounded(shape.bound)]
    found = Quadrature(fit.model, 23)(theta).value
    assert_allclose(found, summed(data, law, [*values[:3], 0.05**2, skewness]), atol=5e-3)


def test_a_flexible_law_costs_the_groups_terms_degrees_of_freedom(lab):
    data = cages(count=12).assign(spray=lambda own: own.cage % 2)
    tables = lab.run(data, **model("mixture", location="spray + x"))
    between, within = (row(tables["coefficients"], term=term) for term in ("spray", "x"))
    assert within.df > 50 and "few-groups" in codes(tables)
    assert_allclose(between.df, 10**2 / (10 + 18))
    assert_allclose(between.adjusted_std_error, between.std_error * (12 / between.df) ** 0.5)


def test_a_mixtures_variance_is_profiled_along_its_highest_ridge(lab):
    data = cages("normal", count=40, insects=15, sd=0.2)
    data.loc[data.cage == 0, ["time", "status"]] = np.c_[data.time[:15] / 15, np.ones(15)]
    tables = lab.run(data, **model("mixture"))
    values, end = estimates(tables), tables["random"].conf_high[0]
    best = optimize.minimize(
        lambda v: -summed(data, "mixture", [*v[:3], end, *v[3:]]),
        [*values[:3], 0.93, values[-1]],
        bounds=[(None, None)] * 3 + [(0.018, 0.982), (0, 10.02)],
        tol=1e-6,
    )
    assert_allclose(2 * (loglik(tables) + best.fun), 3.841, atol=0.1)


def test_an_infinite_marginal_mean_is_not_given(lab):
    data = cages("lognormal", seed=4, count=40, sd=1.3)
    tables = lab.run(
        data, "predict", **model("log-gamma", response="count", distribution="poisson")
    )
    assert set(tables["predictions"].kind) == {"conditional"}
    assert tables["notes"].note.str.contains("no marginal mean").any()

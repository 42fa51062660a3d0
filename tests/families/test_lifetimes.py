"""Each family against scipy.stats, and its derivatives against differences."""

import numpy as np
import pytest
from helpers import jacobian
from scipy import special, stats

from survmix_cli.families import CATALOGUE
from survmix_cli.families.family import load_family
from survmix_cli.families.jet import Jet
from survmix_cli.families.special import polygamma
from survmix_cli.likelihoods.row_terms import up_to

# Exact, right, left, interval, and exact and interval after a late entry.
LOWER = np.array([2.0, 3.0, 0.0, 1.5, 4.0, 2.5])
UPPER = np.array([2.0, np.inf, 1.2, 5.0, 4.0, 3.5])
ENTRY = np.array([0.0, 0.0, 0.0, 0.0, 1.0, 2.0])
CASES = [(name, 0.7) for name, entry in CATALOGUE.items() if entry.support == "lifetime"]
CASES += [("generalized-gamma", q) for q in (-1.3, -0.1, 0.05, 2.5)]
CASES += [("exponentiated-weibull", log_a) for log_a in (-2.0, 4.0)]


def scipy_law(name, mu, log_sigma, shape):
    scale, sigma = np.exp(mu), np.exp(log_sigma)
    if name == "generalized-gamma":
        k, power = shape**-2, shape / sigma
        return stats.gengamma(k, power, scale=scale * k ** (-1 / power))
    k = np.exp(shape)
    return {
        "exponential": stats.expon(scale=scale),
        "cox": stats.expon(scale=scale),
        "weibull": stats.weibull_min(1 / sigma, scale=scale),
        "weibull-mean": stats.weibull_min(k, scale=scale / special.gamma(1 + 1 / k)),
        "lognormal": stats.lognorm(sigma, scale=scale),
        "loglogistic": stats.fisk(1 / sigma, scale=scale),
        "exponentiated-weibull": stats.exponweib(k, 1 / sigma, scale=scale),
        "exponentiated-exponential": stats.exponweib(k, 1, scale=scale),
    }[name]


def point(name, shape):
    values = {"location": 1.0, "scale": -0.3, "shape": shape, "hazard": -1.0}
    return np.array([values[predictor] for predictor in CATALOGUE[name].predictors])


def terms(name, eta, response=(LOWER, UPPER, ENTRY)):
    jets = [Jet.variable(np.full(len(response[0]), value), k, 3) for k, value in enumerate(eta)]
    return load_family(name).log_likelihood(np.log(response), jets)


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_every_kind_of_row_matches_scipy(name, shape):
    law = scipy_law(name, 1.0, -0.3, shape)
    chance = np.where(LOWER == UPPER, law.pdf(LOWER), law.cdf(UPPER) - law.cdf(LOWER))
    expected = np.log(chance / law.sf(ENTRY))
    assert terms(name, point(name, shape)).value == pytest.approx(expected, rel=1e-8, abs=1e-10)


@pytest.mark.parametrize(("name", "shape"), [*CASES, ("generalized-gamma", 0.0)])
def test_derivatives_match_differences(name, shape):
    eta = point(name, shape)
    here = terms(name, eta)
    for key in up_to(2, range(len(eta))):
        step, error = (1e-4, 1e-4) if key else (1e-6, 1e-6)
        if name == "generalized-gamma" and key == (
            2,
            2,
        ):  # itself a difference, with rounding in it
            step, error = 4e-3, 1e-3
        slopes = jacobian(lambda e, key=key: terms(name, e).derivative(*key), eta, step)
        for k, slope in enumerate(slopes):
            assert here.derivative(*sorted((*key, k))) == pytest.approx(
                slope, rel=max(error, 1e-5), abs=error
            )


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_quantiles_match_scipy(name, shape):
    survival = np.array([1e-6, 0.1, 0.5, 0.999])
    times = np.exp(load_family(name).log_time(np.log(survival), list(point(name, shape))))
    assert times == pytest.approx(scipy_law(name, 1.0, -0.3, shape).isf(survival), rel=1e-6)


@pytest.mark.parametrize(("q", "name"), [(0.0, "lognormal"), (1e-9, "lognormal"), (1.0, "weibull")])
def test_generalized_gamma_has_its_special_cases(q, name):
    general = terms("generalized-gamma", [1.0, -0.3, q]).value
    assert general == pytest.approx(terms(name, [1.0, -0.3]).value, abs=1e-7)


def test_generalized_gamma_is_smooth_where_its_formula_changes():
    below, above = (terms("generalized-gamma", [1, -0.3, 0.01 + e]).value for e in (-1e-12, 1e-12))
    assert below == pytest.approx(above, abs=1e-10)


def test_intervals_far_in_both_tails():
    early, late = np.exp([-41.0, -40.0]), np.exp([40.0, 60.0])
    found = terms("lognormal", [0.0, 0.0], np.array([early, late]).T)
    assert found.value == pytest.approx(stats.norm.logcdf(-40))
    assert all(np.isfinite(part).all() for part in found.terms.values())


def test_exponentiated_weibull_far_in_the_upper_tail():
    found = terms("exponentiated-weibull", [0.0, 0.0, 2.0], np.array([[2000.0], [np.inf]]))
    assert found.value == pytest.approx([2 - 2000])


@pytest.mark.parametrize("order", range(5))
def test_polygamma(order):
    x = np.geomspace(1e-9, 1e12, 80)
    assert polygamma(order, Jet(x)).value == pytest.approx(
        special.polygamma(order, x), rel=1e-9, abs=0
    )

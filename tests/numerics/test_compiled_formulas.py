"""Compiled arithmetic against SciPy, far into both tails."""

from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from survmix_cli.families import CATALOGUE, jet
from survmix_cli.families.family import load_family
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.lognormal import log_normal_cdf
from survmix_cli.families.lifetimes.weibull import gumbel_log_cdf
from survmix_cli.families.special import log_gamma, log_rising, stirling_error
from survmix_cli.likelihoods.fixed import FixedLikelihood
from survmix_cli.likelihoods.row_terms import compiled_terms, up_to
from survmix_cli.model.model import Model
from survmix_cli.model.rows import room_for_terms, set_predictors, set_terms, slot
from survmix_cli.numerics.compiler.formula import compile_formula

POSITIVE = np.geomspace(1e-300, 1e300, 1201)
MODERATE = np.geomspace(1e-20, 700, 600)
SIGNED = np.r_[-MODERATE, 0, MODERATE]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, 1e308, -1e308]


def rows_of(x):
    model = Model(
        load_family("exponential"), (x[None],), (None,), np.array([x, x + np.nan]), np.ones(len(x))
    )
    return model, FixedLikelihood(model).engine.rows


def compiled(function, x):
    model, rows = rows_of(x)
    out, address = (
        room_for_terms(model, 1, len(x)),
        compile_formula(lambda data, *_: {0: function(data[2])}, 3, 0, 0),
    )
    set_terms(out, address, rows, 0, len(x), out, 1)
    return out[0, 0, : len(x)]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.exp, np.r_[SIGNED, SPECIAL, 709.7, 709.8, -750]),
        (np.expm1, np.r_[SIGNED, SPECIAL, 709.7, 709.8, -750]),
        (np.log, np.r_[POSITIVE, 1 + SIGNED, SPECIAL, 5e-324]),
        (np.log1p, np.r_[POSITIVE, SIGNED, SPECIAL, -1, -1 + 1e-16]),
        (np.sinh, SIGNED),
        (np.cosh, SIGNED),
        (np.sin, SIGNED),
        (special.log_ndtr, np.r_[SIGNED, -1e100]),
    ],
)
def test_elementary_functions_are_good_to_the_last_digits(function, x):
    assert_allclose(compiled(function, x), function(x), rtol=1e-15)


def test_the_log_of_the_gamma_function():
    x = np.r_[POSITIVE, np.linspace(0.5, 30, 300)]
    assert_allclose(compiled(special.gammaln, x), special.gammaln(x), rtol=1e-14, atol=3e-14)


def logistic(x):
    p, q = special.expit(x), special.expit(-x)
    return [np.logaddexp(0, x), p, p * q, -p * q * np.tanh(x / 2)]


def gammas(x):
    return [special.gammaln(x), *(special.polygamma(n, x) for n in range(3))]


def log_one_less(x):
    return [
        np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
        np.exp(x) / np.expm1(x),
        -0.25 / np.sinh(x / 2) ** 2,
        0.25 / np.sinh(x / 2) ** 2 / np.tanh(x / 2),
    ]


@pytest.mark.parametrize(
    ("primitive", "x", "reference", "least"),
    [
        (jet.softplus, SIGNED, logistic, 1e-16),
        (jet.log1mexp, -MODERATE, log_one_less, 0),
        (log_gamma, np.geomspace(1e-60, 1e60, 601), gammas, 1e-13),
    ],
)
def test_primitives_and_their_three_derivatives(primitive, x, reference, least):
    for order, expected in enumerate(reference(x)):
        found = compiled(
            lambda v, n=order: primitive(Jet.variable(v, 0, 3)).derivative(*[0] * n), x
        )
        assert_allclose(found, expected, rtol=1e-11, atol=least)


@pytest.mark.parametrize(
    ("primitive", "reference", "x"),
    [
        (log_normal_cdf, special.log_ndtr, np.linspace(-40, 30, 141)),
        (gumbel_log_cdf, lambda z: np.log(-np.expm1(-np.exp(z))), np.linspace(-500, 20, 1041)),
        (
            lambda a: log_rising(a, 3.0),
            lambda a: np.log1p(np.exp(-a)) + np.log1p(2 * np.exp(-a)),
            np.linspace(-60, 60, 243),
        ),
        (
            stirling_error,
            lambda r: (
                special.gammaln(1 / r) + (1 / r - 0.5) * np.log(r) + 1 / r - np.log(2 * np.pi) / 2
            ),
            np.geomspace(0.02, 1e4, 50),
        ),
    ],
)
def test_each_derivative_is_the_slope_of_the_last(primitive, reference, x):
    def derivative(order, at):
        return compiled(lambda v: primitive(Jet.variable(v, 0, 3)).derivative(*[0] * order), at)

    assert_allclose(derivative(0, x), reference(x), rtol=1e-11, atol=1e-13)
    for order in range(3):
        slopes = (derivative(order, x + 1e-4) - derivative(order, x - 1e-4)) / 2e-4
        assert_allclose(derivative(order + 1, x), slopes, rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_family_compiles_to_what_numpy_gives(name):
    """With every kind of row side by side, so that each branch is taken by some of the rows in hand."""
    rng, family, count = np.random.default_rng(1), load_family(name), 203
    if CATALOGUE[name].support == "lifetime":
        time, kind = rng.normal(size=count), rng.integers(4, size=count)
        lower, upper = (
            np.where(kind == 0, -np.inf, time),
            time + np.array([0, 0, 0.3, np.inf])[kind],
        )
        response = np.array([lower, upper, np.where(rng.random(count) < 0.5, lower - 1, -np.inf)])
    else:
        family = load_family(name, link=CATALOGUE[name].links[0])
        y = rng.integers(10, size=count) if family.discrete else rng.random(count)
        response = family.encode(y * 1.0, np.array(9.0 if family.discrete else 1.0))
    # The generalized gamma has its derivatives from log f − log S, which cancels where both are −1e9.
    spread = 0.5 if name == "generalized-gamma" else 1.5
    eta = rng.normal(0, spread, (len(family.predictors), count))
    model = Model(
        copy(family), tuple(eta[:, None]), (None,) * len(eta), response, np.full(count, 2.0)
    )
    keys, terms = up_to(3, range(len(eta))), room_for_terms(model, 1, count)
    rows = FixedLikelihood(model).engine.rows
    set_predictors(rows, np.ones(len(eta)), 0, count)
    set_terms(terms, compiled_terms(model, keys), rows, 0, count, terms, 1)
    expected = family.log_likelihood(response, [Jet.variable(x, k, 3) for k, x in enumerate(eta)])
    for key in keys:
        differenced = name == "generalized-gamma" and 2 in key
        error = 1e-3 if differenced else 1e-7
        assert_allclose(
            terms[slot(*key), 0, :count], 2 * expected.derivative(*key), rtol=error, atol=error
        )

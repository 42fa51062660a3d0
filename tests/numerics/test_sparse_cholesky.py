"""The sparse factorisation of nested and crossed effects, against dense matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from survmix_cli.families.family import load_family
from survmix_cli.likelihoods.linear.covariance import ResponseCovariance
from survmix_cli.model.model import Effect, Grouping, Model
from survmix_cli.model.random_design import Layout
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.sparse_cholesky import TooManyCrossedGroups

GROUPINGS = st.lists(st.tuples(st.integers(1, 40), st.integers(1, 3)), min_size=1, max_size=3)


def model_of(groupings, covariates):
    """`covariates` has a list for each grouping."""
    rows = len(groupings[0].codes)
    effects = tuple(Effect(0, z, g, g) for g, own in enumerate(covariates) for z in own)
    arrays = (np.ones((1, rows)),), (None,), np.ones((3, rows)), np.ones(rows)
    return Model(load_family("poisson"), *arrays, tuple(groupings), effects)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(GROUPINGS, st.integers(1, 4), st.integers(1, 250), st.integers(0, 1000))
def test_any_crossing_matches_its_dense_matrix(sizes, sites, rows, seed):
    """Each grouping has so many levels at each site, and so many effects. Some levels have no rows."""
    rng = np.random.default_rng(seed)
    site = rng.integers(sites, size=rows)
    groupings = [Grouping(site * n + rng.integers(n, size=rows), sites * n) for n, _ in sizes]
    model = model_of(groupings, [rng.normal(size=(width, rows)) for _, width in sizes])
    factor, variances = model.factor(rng.uniform(0.3, 1, model.size)), rng.uniform(0.5, 2, rows)
    v = ResponseCovariance(model, Layout.of(model)).set(factor, variances)

    def between(d, e):
        one, two = model.effects[d], model.effects[e]
        codes = groupings[one.grouping].codes
        return (
            np.outer(one.covariate, two.covariate)
            * (codes[:, None] == codes)
            * (one.block == two.block)
        )

    pairs = list(np.ndindex(factor.shape))
    dense = np.diag(variances) + sum((factor @ factor.T)[pair] * between(*pair) for pair in pairs)
    inverse, columns = np.linalg.inv(dense), rng.normal(size=(3, rows))
    log_determinant = v.design.a.log_determinant + np.log(variances).sum()
    assert log_determinant == pytest.approx(np.linalg.slogdet(dense)[1])
    assert_allclose(v.solve(columns), columns @ inverse, atol=1e-9)
    diagonal, traces = v.traces()
    assert_allclose(diagonal, np.diag(inverse), atol=1e-9)
    assert_allclose(traces.ravel(), [np.vdot(inverse, between(*pair)) for pair in pairs], atol=1e-7)


@pytest.mark.parametrize("size", [1, 5, 90])
def test_an_indefinite_matrix_is_reported_and_its_inverse_still_ascends(size):
    root = np.random.default_rng(1).normal(size=(size, size))
    matrix = root @ root.T + np.eye(size)
    inverse, log_determinant, definite = positive_inverse(matrix)
    assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-10)
    assert definite and log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    matrix[-1, -1] = -1
    inverse, _, definite = positive_inverse(matrix)
    assert not definite and np.linalg.eigvalsh(inverse).min() > 0


def pattern_of(rows, *levels):
    rng = np.random.default_rng(0)
    groupings = [Grouping(rng.integers(n, size=rows), n) for n in levels]
    return Layout.of(model_of(groupings, [[np.ones(rows)]] * len(levels))).pattern


def test_the_limit_is_on_what_fills_in():
    pattern = pattern_of(400_000, 100_000, 1000)
    assert len(pattern.starts) - 1 - pattern.head == pytest.approx(1000, abs=20)
    with pytest.raises(TooManyCrossedGroups):
        pattern_of(200_000, 13_000, 12_000)

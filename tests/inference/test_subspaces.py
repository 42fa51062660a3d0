"""Cholesky's factor and the SVD give the same answers, on either side of where one takes over."""

import numpy as np
import pytest
from scipy import linalg

from survmix_cli.model.subspaces import gram_rank, inverse_form, product, row_space


@pytest.mark.parametrize("shape", [(4, 9), (6, 6), (9, 4)])
@pytest.mark.parametrize("gap", [1, 1e-2, 1e-5, 0])
def test_the_row_space_of_nearly_dependent_rows(shape, gap):
    rows = np.random.default_rng(1).normal(size=shape)
    rows[0] = rows[1] + gap * rows[0]
    found, expected = row_space(rows), linalg.orth(rows.T, 1e-10)
    assert found.T @ found == pytest.approx(expected @ expected.T, abs=1e-9)


@pytest.mark.parametrize("rank", [1, 4, 6])
def test_the_rank_of_a_gram_matrix(rank):
    root = np.random.default_rng(1).normal(size=(6, rank))
    assert gram_rank(root @ root.T, 1e-9) == rank


def test_rounding_alone_has_no_rank():
    assert gram_rank(np.diag([1e-16, 1e-17]), 1e-9) == 0


@pytest.mark.parametrize("rank", [3, 5])
def test_a_quadratic_form_in_a_covariance_that_may_be_singular(rank):
    root = np.random.default_rng(2).normal(size=(5, rank))
    assert inverse_form(root @ root.T, root.sum(axis=1)) == pytest.approx(rank)


def test_differences_among_many_levels():
    matrix = np.random.default_rng(3).normal(size=(300, 4))
    assert np.array_equal(product(np.eye(300)[1:] - np.eye(300)[0], matrix), matrix[1:] - matrix[0])

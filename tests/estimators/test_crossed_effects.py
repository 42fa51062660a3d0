"""The sparse factorisation of crossed effects, against dense matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from survmix_cli.numerics.arrowhead import Arrowhead
from survmix_cli.numerics.block_matrix import Slots, TooManyCrossedGroups
from survmix_cli.numerics.newton import positive_inverse

GROUPINGS = st.lists(st.tuples(st.integers(1, 40), st.integers(1, 3)), min_size=2, max_size=3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(GROUPINGS, st.integers(1, 4), st.integers(1, 150), st.integers(0, 1000))
def test_any_crossing_matches_its_dense_matrix(groupings, sites, rows, seed):
    """Each grouping has so many levels at each site, and so many effects. Some levels have no rows."""
    rng = np.random.default_rng(seed)
    site, effects = rng.integers(sites, size=rows), []
    for g, (levels, width) in enumerate(groupings):
        codes = site * levels + rng.integers(levels, size=rows)
        effects += [Slots(g, codes, sites * levels)] * width
    pattern = Arrowhead([effects[d] for d in rng.permutation(len(effects))])
    z = rng.normal(size=(2, len(effects), rows))
    factored = pattern.factorise(z[:, :, None] * z[:, None])
    vectors, at = rng.normal(size=(2, 3, pattern.size)), pattern.of_row
    solved, selected = pattern.solve(factored, vectors), pattern.inverse_by_row(factored)
    places = np.concatenate(pattern.of_level)
    assert len(set(places)) == len(places)
    for member in range(2):
        design = np.zeros((pattern.size, rows))
        design[at, np.arange(rows)] = z[member]
        dense = np.eye(pattern.size) + design @ design.T
        inverse = np.linalg.inv(dense)
        assert_allclose(factored.log_determinant[member], np.linalg.slogdet(dense)[1])
        assert_allclose(solved[member], vectors[member] @ inverse, atol=1e-10)
        assert_allclose(selected[member], inverse[at[:, None], at], atol=1e-10)


@pytest.mark.parametrize("size", [5, 90])
def test_an_indefinite_matrix_is_reported_and_its_inverse_still_ascends(size):
    root = np.random.default_rng(1).normal(size=(2, size, size))
    matrices = root @ root.mT + np.eye(size)
    assert_allclose(positive_inverse(matrices)[0], np.linalg.inv(matrices), atol=1e-10)
    matrices[1, -1, -1] = -1
    inverse, _, definite = positive_inverse(matrices)
    assert list(definite) == [True, False] and np.linalg.eigvalsh(inverse).min() > 0


def test_the_limit_is_on_all_but_the_largest_grouping():
    def crossed(first, second):
        rows = np.arange(4 * first)
        return Arrowhead([Slots(0, rows % first, first), Slots(1, rows // 3 % second, second)])

    assert crossed(100_000, 1000).width == 1000
    with pytest.raises(TooManyCrossedGroups):
        crossed(7000, 6400)

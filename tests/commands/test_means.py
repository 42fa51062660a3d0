"""Means against emmeans 2.0, and their adjustments against SciPy."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import assay, codes, loglik, row
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from survmix_cli.stats import multiplicity

VETERAN = {"options": {"factors": ["trt"]}, "location": "celltype * trt + karno"}


def test_emmeans(lab):
    tables = lab.run("veteran", "means", means={"of": "celltype"}, **VETERAN)
    means, large = tables["means"], row(tables["contrasts"], contrast="large - adeno")
    assert list(means.estimate) == pytest.approx(
        [4.04614882, 4.84104332, 4.35924239, 5.17580970], 1e-6
    )
    assert list(means.std_error) == pytest.approx(
        [0.183716921, 0.178827409, 0.143019393, 0.164302871], 1e-4
    )
    assert np.log(means.conf_low[0]) == pytest.approx(3.68607028, 1e-5)
    assert np.log([large.ratio, large.ratio_low]) == pytest.approx(
        [0.7948945, 0.139569027], abs=1e-4
    )
    assert large.p_value == pytest.approx(0.0099, abs=5e-5)
    assert list(means.letters) == ["c", "ab", "bc", "a"]
    holm = lab.run("veteran", "means", means={"of": "celltype", "adjust": "holm"}, **VETERAN)[
        "contrasts"
    ]
    expected = [
        7.32852621e-03,
        0.324391627,
        0.115157867,
        2.35238573e-05,
        0.324391627,
        8.22974014e-04,
    ]
    assert sorted(holm.p_value) == pytest.approx(sorted(expected), 1e-3)


@pytest.mark.parametrize(("means", "df"), [(3, 2), (5, 12), (100, 300), (20, np.inf)])
def test_tukey_against_scipy(means, df):
    t = np.array([0.5, 2.5, 4.0, 5.0])
    found = multiplicity.tukey(t, np.full(4, df), means)
    assert found.p_values == pytest.approx(stats.studentized_range.sf(t * 2**0.5, means, df), 1e-4)
    assert found.critical[0] * 2**0.5 == pytest.approx(
        stats.studentized_range.ppf(0.95, means, df), 1e-4
    )


def test_slices_share_their_contrasts_only_if_nothing_interacts(lab):
    def by_trt(location):
        keys = VETERAN | {"location": location, "means": {"of": "celltype", "by": "trt"}}
        tables = lab.run("veteran", "means", **keys)
        means = tables["means"].estimate.to_numpy().reshape(2, 4)
        first, second = np.triu_indices(4, 1)
        found = tables["contrasts"].estimate.to_numpy().reshape(2, 6)
        assert found == pytest.approx(means[:, second] - means[:, first])
        return found

    assert np.array_equal(*by_trt("celltype + trt"))
    assert not np.allclose(*by_trt("celltype * trt"))


def test_all_pairs_of_many_means(lab):
    rng, line = np.random.default_rng(1), np.repeat(np.arange(200), 3)
    y = rng.normal(size=200)[line] + rng.normal(size=600)
    data = pd.DataFrame({"line": [f"g{i:03}" for i in line], "y": y})
    found = lab.run(data, "means", response="y", distribution="normal", location="line")[
        "contrasts"
    ]
    cells, (first, second) = y.reshape(200, 3), np.triu_indices(200, 1)
    means, error = cells.mean(axis=1), np.sqrt(cells.var(axis=1, ddof=1).mean() * 2 / 3)
    assert found.statistic.to_numpy() == pytest.approx((means[second] - means[first]) / error)
    exact = stats.studentized_range.sf(abs(found.statistic.iloc[-1]) * 2**0.5, 200, 400)
    assert found.p_value.iloc[-1] == pytest.approx(exact, 1e-4)


def test_dunnett_against_scipy():
    rng = np.random.default_rng(1)
    control, *treated = (
        rng.normal(shift, 1, n) for shift, n in ((0, 8), (0.5, 4), (1, 6), (1.5, 12))
    )
    expected = stats.dunnett(*treated, control=control)
    loadings = np.array([len(t) / (len(t) + 8) for t in treated]) ** 0.5
    correlation = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    found = multiplicity.dunnett(
        expected.statistic, np.full(3, 26.0), np.linalg.cholesky(correlation)
    )
    assert found.p_values == pytest.approx(expected.pvalue, abs=1e-3)  # SciPy's is a simulation


@given(st.integers(0, 1000), st.integers(1, 70))
def test_letters_are_shared_exactly_by_means_that_do_not_differ(seed, count):
    rng = np.random.default_rng(seed)
    means, errors = rng.normal(0, 8, count), rng.uniform(0.1, 2, count)
    differ = np.abs(means[:, None] - means) > np.hypot(errors[:, None], errors)
    letters = [
        set(re.findall(r"[a-zA-Z]\d*", text)) for text in multiplicity.letters(means, differ)
    ]
    assert (np.array([[not one & two for one in letters] for two in letters]) == differ).all()


def three_sprays():
    data = assay(cages=12)
    return data.assign(
        spray=np.array(list("abc"))[data.cage % 3], sex=np.array(list("fm"))[data.index % 2]
    )


def test_contrasts_take_the_strata_of_their_terms(lab):
    keys = {"location": "spray * sex", "random": ["cage"]}
    means = {"of": "spray", "by": "sex", "compare": "control", "adjust": "none"}
    between = row(
        lab.run(three_sprays(), "means", means=means, **keys)["contrasts"],
        sex="f",
        contrast="b - a",
    )
    coefficient = row(lab.run(three_sprays(), **keys)["coefficients"], term="spray[b]")
    assert (between.df, between.p_value, between.conf_low) == pytest.approx(
        (9, coefficient.p_value, coefficient.conf_low)
    )
    assert lab.run(three_sprays(), "means", means={"of": "sex"}, **keys)["contrasts"].df[0] > 100


def test_a_written_contrast_and_a_named_control(lab):
    means = {"compare": "control", "contrasts": {"both": {"a": 0.5, "b": 0.5, "c": -1}}}
    table = lab.run(three_sprays(), "means", location="spray", means=means, control={"spray": "c"})[
        "contrasts"
    ]
    assert list(table.contrast) == ["a - c", "b - c", "both"]
    assert table.estimate[2] == pytest.approx(table.estimate[:2].mean())


def test_a_mean_that_needs_an_empty_cell_is_not_shown(lab):
    data = three_sprays().query("not (spray == 'a' and sex == 'f')")
    tables = lab.run(data, "means", location="spray * sex", means={"of": "spray"})
    assert list(tables["means"].spray) == ["b", "c"] and "not-estimable" in codes(tables)


def test_the_others_can_be_compared_beside_a_reference_without_events(lab):
    data = three_sprays()
    data.loc[data.spray == "a", ["time", "status"]] = 12, 0
    whole, rest = (
        lab.run(d, "means", location="spray")["contrasts"] for d in (data, data[data.spray != "a"])
    )
    assert row(whole, contrast="c - b").statistic == pytest.approx(rest.statistic[0], 1e-4)
    infinite = row(whole, contrast="b - a")
    assert np.isnan([infinite.estimate, infinite.ratio_low]).all() and infinite.ratio_high < 1
    pooled = lab.run(data, options={"pool": {"spray": [["a", "b"]]}}, location="spray")
    ratio = 2 * (loglik(lab.run(data, location="spray")) - loglik(pooled))
    assert np.log(infinite.p_value) == pytest.approx(np.log(3 * stats.chi2.sf(ratio, 1)), abs=0.01)

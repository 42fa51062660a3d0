"""`compare`: which models are nested, and which cannot be compared."""

import numpy as np
import pytest
from helpers import assay, codes, loglik, row
from scipy import stats

from survmix_cli import InputError, run

BASE = {"response": {"time": "time", "event": "status"}, "distribution": "weibull"}
BASE["assume"] = "all"


def compare(data, *changes):
    return run("compare", [BASE | change for change in changes], data)["comparison"]


def test_only_nested_distributions_get_a_test(lab):
    table = lab.run("veteran", "compare", distribution=None, location="karno")[
        "comparison"
    ].set_index("model")
    assert table.against.isna().to_dict() == {
        name: name not in ("weibull", "generalized-gamma") for name in table.index
    }
    assert table.loglik["lognormal"] == loglik(
        lab.run("veteran", location="karno", distribution="lognormal")
    )
    ratio = 2 * (table.loglik["weibull"] - table.loglik["exponential"])
    assert (
        table.p_value["weibull"] == pytest.approx(stats.chi2.sf(ratio, 1))
        and table.delta_aic.min() == 0
    )


def test_added_variances_get_the_boundary_mixture():
    data = assay()
    alone = compare(data, {"location": "x"}, {"location": "x", "random": ["cage"]})
    assert alone.p_value[1] == pytest.approx(stats.chi2.sf(alone.lr[1], 1) / 2)
    with_a_term = compare(data, {}, {"location": "x", "random": ["cage"]})
    assert with_a_term.p_value[1] == pytest.approx(stats.chi2.sf(with_a_term.lr[1], [1, 2]).mean())


def test_nesting_is_judged_from_the_columns():
    data = assay().assign(label=lambda d: d.cage.astype(str) + "c")
    table = compare(data, {"location": "cage"}, {"location": "label"}, {"location": "x + spray"})
    assert list(table.lr_df.fillna(0)) == [0, 6, 0]


def test_a_row_that_one_model_lacks_is_dropped_from_all():
    data = assay()
    data.loc[:9, "x"] = np.nan
    assert compare(data, {}, {"location": "x"}).loglik[0] == loglik(run("fit", BASE, data[10:]))


@pytest.mark.parametrize(
    ("other", "says"),
    [
        ({"response": BASE["response"] | {"checked_every": 1}}, "responses differ"),
        ({"data": {"subset": {"spray": "a"}}}, "rows differ"),
    ],
)
def test_likelihoods_of_different_things_are_refused(other, says):
    with pytest.raises(InputError, match=says):
        compare(assay(), {}, other)


def test_one_approximation_serves_all():
    table = compare(
        assay().eval("block = cage // 2"), {"random": ["cage"]}, {"random": ["block/cage"]}
    )
    assert list(table.method) == ["laplace"] * 2 and table.lr_df[1] == 1


def test_a_model_without_a_maximum_is_listed_without_numbers(lab):
    compare = {"distributions": ["weibull", "exponentiated-weibull"]}
    tables = lab.run("rats", "compare", location="rx + sex", compare=compare)
    lost = row(tables["comparison"], model="exponentiated-weibull")
    assert np.isnan(lost.aic) and not lost.converged and "not-fitted" in codes(tables)

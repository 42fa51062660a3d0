"""`diagnose`: residuals, influence and sensitivity."""

import numpy as np
import pandas as pd
import pytest
from helpers import assay, loglik, row

NO_SENSITIVITY = {"sensitivity": "none"}


def test_residuals_and_the_profile_of_an_exponential_by_hand(lab):
    data = pd.DataFrame({"time": [1.0, 2, 3, 6], "status": [1, 1, 0, 1]})
    tables = lab.run(data, "diagnose", distribution="exponential", diagnose=NO_SENSITIVITY)
    assert list(tables["residuals"].cox_snell) == pytest.approx(data.time / 4)
    assert tables["residuals"].martingale.sum() == pytest.approx(0, abs=1e-6)
    shift = tables["profiles"].value - np.log(4)
    assert list(tables["profiles"].lr) == pytest.approx(6 * (shift + np.expm1(-shift)), abs=1e-3)
    assert row(tables["influence"], level="4").largest_shift == pytest.approx(
        np.log(3 / 4) * 3**0.5, 1e-4
    )


@pytest.mark.parametrize("method", ["quadrature", "laplace"])
def test_profiles_and_influence_equal_separate_fits(lab, method):
    data, keys = assay(), {"random": ["cage"], "method": method}
    tables = lab.run(data, "diagnose", location="spray + x", diagnose=NO_SENSITIVITY, **keys)
    point = tables["profiles"].query("parameter == 'location:x'").iloc[0]
    held = lab.run(data, location=f"spray + offset({point.value} * x)", **keys)
    assert point.lr == pytest.approx(2 * (loglik(tables) - loglik(held)), abs=5e-3)
    whole, rest = (
        lab.run(d, location="spray + x", **keys)["coefficients"]
        for d in (data, data[data.cage != 3])
    )
    shifts = (rest.estimate - whole.estimate) / whole.std_error
    assert row(tables["influence"], level="3").largest_shift == pytest.approx(
        shifts[shifts.abs().idxmax()], abs=2e-3
    )


@pytest.mark.parametrize("random", [[], ["cage"]])
def test_the_bootstrap_spreads_as_the_standard_errors_do(lab, random):
    data = assay(cages=40, insects=8, sd=0.5 * bool(random))
    keys = {"location": "spray + x", "random": random}
    spread = lab.run(data, "diagnose", diagnose={"replicates": 120}, **keys)["sensitivity"].sd
    assert list(spread) == pytest.approx(lab.run(data, **keys)["coefficients"].std_error, rel=0.25)


def test_perturbation_by_hand(lab):
    diagnose = {"sensitivity": "perturb", "noise": 0.1, "replicates": 1000}
    tables = lab.run(
        assay(), "diagnose", response="time", distribution="lognormal", diagnose=diagnose
    )
    assert tables["sensitivity"].sd[0] == pytest.approx(0.1 / 120**0.5, rel=0.08)


def test_a_group_that_holds_all_of_a_treatments_events_is_flagged(lab):
    data = assay()
    data.loc[(data.spray == "b") & (data.cage != 1), ["time", "status"]] = 12, 0
    tables = lab.run(
        data, "diagnose", location="spray", random=["cage"], diagnose={"replicates": 20}
    )
    assert np.isnan(row(tables["influence"], level="1").cook_distance)
    assert "cage 1" in row(tables["warnings"], code="influential").message
    assert tables["sensitivity"].failed[0] > 0

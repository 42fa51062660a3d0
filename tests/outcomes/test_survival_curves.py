"""The fitted curves that are drawn beside the observed ones."""

import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from helpers import fitted_spec
from scipy import stats

from survmix_cli.outcomes.times.curves import curve_plot
from survmix_cli.stats.nonparametric import StepCurve


def curve(lower, upper, entry=None):
    lower, upper = np.asarray(lower, float), np.asarray(upper, float)
    return StepCurve(lower, upper, 0 * lower if entry is None else entry, np.ones(len(lower)))


def test_kaplan_meier_by_hand():
    found = curve([1, 2, 2, 3, 5], [1, 2, np.inf, 3, np.inf])
    assert list(found.stop) == [1, 2, 3]
    assert found.survival == pytest.approx([4 / 5, 4 / 5 * 3 / 4, 4 / 5 * 3 / 4 / 2])


def test_turnbull_by_hand():
    """The likelihood p₁²·p₂·(p₁ + p₂)·p₃ peaks at p₃ = 1/5 and p₁ = 2p₂."""
    found = curve([0, 0, 1, 0, 2], [1, 1, 2, 2, np.inf])
    assert found.survival == pytest.approx([1 - 8 / 15, 1 / 5], abs=1e-5)


def test_delayed_entry_against_survfit():
    women = pd.read_csv(DATA / "channing-followed.csv").query("gender == 2")
    found = curve(
        women.age, women.age.where(women.death == 1, np.inf), women.ageentry.to_numpy(float)
    )
    at = np.searchsorted(found.stop, [900, 1000, 1100], "right") - 1
    assert found.survival[at] == pytest.approx([0.823746037, 0.573998395, 0.202110964])


def test_the_fitted_curve_is_that_of_the_groups_in_the_data(lab):
    keys = {"response": "Reaction", "distribution": "lognormal", "random": ["Subject"]}
    fitted = fitted_spec(lab.spec("sleepstudy", **keys))
    (found,), (mu, log_sigma, _) = curve_plot(fitted).curves, fitted.fit.theta
    (means,), (deviations,) = fitted.fit.group_effects
    each = stats.norm.sf(
        np.log(found.times)[:, None], mu + means, np.hypot(np.exp(log_sigma), deviations)
    )
    assert found.fitted == pytest.approx(each.mean(axis=1), abs=5e-3)


def test_curves_start_once_enough_have_entered(lab):
    response = {"time": "age", "event": "death", "entry": "ageentry"}
    men, _ = curve_plot(
        fitted_spec(lab.spec("channing-followed", response=response, location="gender"))
    ).curves
    assert men.observed.survival[2] > 0.8  # from the first entry on, it would fall to zero at once

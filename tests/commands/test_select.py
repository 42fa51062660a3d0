"""`select`: its steps and the spec that it writes."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import assay, codes, loglik, row

from survmix_cli.commands.select import command, screening


def trial(seed=5):
    data, rng = assay(seed, cages=12, insects=20, sd=0), np.random.default_rng(seed)
    data["diet"], data["noise"] = rng.choice(list("pqr"), len(data)), rng.normal(size=len(data))
    return data.assign(time=data.time * np.where(data.diet == "p", 3, 1))


def test_each_step_is_the_likelihood_ratio_of_its_two_fits(lab):
    data, terms = trial(), ["spray", "diet", "noise", "spray:diet"]
    tables = lab.run(data, "select", location=terms)
    first = before = loglik(lab.run(data, location=terms))
    steps = tables["trace"].query("action == 'drop'")
    assert list(steps.accepted) == list(steps.p_value > 0.05) and steps.accepted.any()
    for step in steps.itertuples():
        assert step.term in ("noise", "spray:diet") or "spray:diet" not in terms
        after = loglik(lab.run(data, location=[term for term in terms if term != step.term]))
        assert step.lr == pytest.approx(2 * (before - after), abs=1e-6)
        if step.accepted:
            terms.remove(step.term)
            before = after
    closing = row(tables["trace"], action="global")
    assert (closing.lr, closing.df) == pytest.approx(
        (2 * (first - before), steps.df[steps.accepted].sum())
    )
    assert "after-selection" in codes(tables)


def covariates():
    data, rng = assay(3, cages=20, insects=15), np.random.default_rng(3)
    data = data.assign(**{name: rng.normal(size=len(data)) for name in "uvw"})
    data["warmth"], data["diet"] = rng.normal(size=20)[data.cage], rng.choice(list("pqr"), 300)
    return data.assign(twice=2 * data.u, count=rng.poisson(np.exp(0.5 * data.x - 2)))


GEE = {"name": "gee", "cluster": "cage"}
TERMS = "spray * x + diet + u * v + w + warmth"


@pytest.mark.parametrize(
    ("keys", "is_screened"),
    [
        ({"location": TERMS, "random": ["cage"]}, True),
        ({"location": TERMS, "scale": "u + diet", "select": {"joint": True}}, True),
        ({"location": TERMS, "select": {"merge": ["diet"]}}, True),
        ({"location": "0 + spray + diet + u + v + x"}, True),
        ({"hazard": TERMS, "distribution": "cox"}, True),
        ({"location": TERMS, "distribution": "poisson", "response": "count"}, True),
        ({"location": "u + twice + u:twice + I(u^2) + x", "select": {"keep": "u:twice"}}, False),
        ({"hazard": "u + v + x", "distribution": "cox", "method": GEE}, False),
    ],
)
def test_screening_spares_refits_and_keeps_the_trace(lab, monkeypatch, keys, is_screened):
    refits, refit = [], command.refit_formulas
    monkeypatch.setattr(command, "refit_formulas", lambda *a: refits.append(a) or refit(*a))
    screened, few = lab.run(covariates(), "select", **keys)["trace"], len(refits)
    monkeypatch.setattr(screening.Screen, "floor", lambda *_: 0.0)
    exhaustive = lab.run(covariates(), "select", **keys)["trace"]
    pd.testing.assert_frame_equal(screened, exhaustive, check_exact=True)
    assert (few < len(refits) - few) == is_screened


@pytest.mark.parametrize("expected", [1e-9, 0.01, 0.3, 0.9, 1.1, 5, 100])
def test_the_least_ratio_holds_for_a_single_event(expected):
    wald, ratio = np.log(expected) ** 2, 2 * (expected - 1 - np.log(expected))
    assert screening.least_ratio(wald) < ratio


def test_keep_protects_a_term_and_its_margins(lab):
    tables = lab.run(trial(), "select", location="noise * spray", select={"keep": ["spray:noise"]})
    assert list(tables["trace"].action) == ["global"]


def test_a_square_protects_its_line(lab):
    data = trial()
    data["time"] *= np.exp(0.5 * data.noise**2)
    trace = lab.run(data, "select", location="noise + I(noise^2) + diet")["trace"]
    assert "noise" not in set(trace.term)


def test_joint_drops_leave_every_predictor_at_once(lab):
    keys = {"location": "diet + noise", "scale": "noise", "select": {"joint": True}}
    step = row(lab.run(trial(), "select", **keys)["trace"], term="noise")
    assert step.df == 2 and step.predictor is None


def test_an_offered_term_enters_if_it_matters(lab):
    tables = lab.run(trial(), "select", location="spray + x", select={"add": ["diet", "noise"]})
    offers = tables["trace"].query("action == 'add'")
    assert dict(zip(offers.term, offers.accepted, strict=True)) == {"diet": True, "noise": False}
    assert "diet[q]" in set(tables["coefficients"].term)


def test_the_chosen_spec_gives_the_same_fit_on_the_same_rows(lab):
    data = trial()
    data.loc[::9, "noise"] = np.nan
    spec = lab.spec(
        data, location="diet + noise + spray", random=["cage"], select={"merge": "diet"}
    )
    chosen = lab.json("select", spec, "--out", "deep/er")
    assert "diet[q+r]" in [c["term"] for c in chosen["coefficients"]]
    assert "noise" not in [c["term"] for c in chosen["coefficients"]]
    again = lab.json("fit", "deep/er/selected.yaml")
    assert (again["summary"], again["coefficients"]) == (chosen["summary"], chosen["coefficients"])


def test_the_predators_end_with_the_model_that_made_them(lab):
    tables = lab.json("select", ROOT / "specs/predators-select.yaml")
    assert [(c["predictor"], c["term"]) for c in tables["coefficients"]] == [
        ("location", "Intercept"),
        ("scale", "Intercept"),
        ("scale", "species[stinkbug]"),
        ("scale", "consumption[unparasitised+parasitised]"),
        ("shape", "Intercept"),
    ]


@pytest.mark.parametrize(
    ("select", "says"),
    [({"keep": ["sprey"]}, "Did you mean 'spray'"), ({"merge": ["x"]}, "factors: [x]")],
)
def test_wrong_settings(lab, select, says):
    assert says in lab.refusal(lab.spec(trial(), location="spray + x", select=select), 2, "select")

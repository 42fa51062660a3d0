"""Specs and formulas: what they mean, and what is said when they are wrong."""

import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import assay, loglik
from hypothesis import given, settings
from hypothesis import strategies as st

from survmix_cli.errors import EstimationError, InputError

GOOD = "data: data.csv\nresponse: {time: time, event: status}\ndistribution: weibull\n"


@pytest.mark.parametrize(
    ("extra", "says"),
    [
        ("locaton: spray", "Did you mean 'location'"),
        ("location: sprey", "Did you mean 'spray'"),
        ("location: x + (1 | cage)", "random: [cage]"),
        ("random: [(1|cage)]", "write just the group, `cage`"),
        ("location: Surv(time, status) ~ x", "response"),
        ("location: factor(cage)", "factors"),
        ("location: I(__import__('os').getpid())", "__import__"),
        ("location: I(x.__class__)", "no column"),
        ("location: I(x[0])", "not arithmetic"),
        ("location: x^2", "I(dose^2)"),
        ("location: body mass", "backticks"),
        ("location: x +", "ends too soon"),
        ("location: log(spray)", "is a factor"),
        ("location: " + "*".join(f"I(x+{i})" for i in range(40)), "over 300 terms"),
        ("location: " + "(" * 50 + "x" + ")" * 50, "nested"),
        ("location: " + "[" * 5000, "nested"),
        ("location: !!python/object/apply:os.getpid []", "tags"),
        ("location: *x", "aliases"),
        ("location: [x", "Close the bracket"),
        ("distribution: lognormal", "already set on line 3"),
        ("shape: x", "weibull has no `shape`"),
        ("method: lapalce", "Did you mean 'laplace'"),
        ("method: {name: laplace, df: kenward-roger}", "normal errors"),
        ("seed: soon", "whole number"),
        ("select: {alpha: 5}", "less than 1"),
        ("envelope: {simulation: 99}", "Did you mean 'simulations'"),
    ],
)
def test_a_wrong_line_is_named_with_its_mend(lab, extra, says):
    spec = lab.spec(assay())
    spec.write_text(GOOD + extra + "\n")
    message = lab.refusal(spec)
    assert "spec.yaml, line 4" in message and says in message


def test_all_errors_are_reported_at_once(lab):
    spec = lab.spec(assay())
    spec.write_text("data: data.csv\ndistribution: weibul\nscael: x\n")
    message = lab.refusal(spec)
    assert all(part in message for part in ("'weibull'", "'scale'", "`response` is missing"))


def test_missing_files(lab):
    spec = lab.spec(assay())
    spec.write_text(GOOD.replace("data.csv", "dta.csv"))
    assert "line 1" in lab.refusal(spec) and "Did you mean 'data.csv'" in lab.refusal(spec)
    assert "no file" in lab.refusal(lab.folder / "none.yaml")


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("spray * x", ["Intercept", "spray[b]", "x", "spray[b]:x"]),
        (["x", "I(x ^ 2)"], ["Intercept", "x", "I(x^2)"]),
        ("0 + spray", ["spray[a]", "spray[b]"]),
        ("spray / x", ["Intercept", "spray[b]", "spray[a]:x", "spray[b]:x"]),
        ("(spray + x)^2 - spray:x", ["Intercept", "spray[b]", "x"]),
        ("log(`body mass` + 1) + `body mass`", ["Intercept", "log(`body mass`+1)", "body mass"]),
    ],
)
def test_terms_are_named_as_written(lab, formula, terms):
    table = lab.run(assay().assign(**{"body mass": range(120)}), location=formula)["coefficients"]
    assert list(table.term[table.predictor == "location"]) == terms


def test_arithmetic_in_a_formula_equals_a_ready_made_column(lab):
    data = assay().eval("made = -x ** 2 / 4 + exp(x)")
    computed = lab.run(data, location="I(-x^2 / 4 + exp(x))")
    assert loglik(computed) == pytest.approx(loglik(lab.run(data, location="made")))


def test_set_overrides_keys_and_is_blamed_for_its_own_faults(lab):
    spec = lab.spec(assay())
    spec.write_text(GOOD)
    tables = lab.json("fit", spec, "--set", "data.subset.spray=a", "--set", "random=[cage]")
    assert tables["summary"][0]["n"] == 60 and tables["random"]
    result = lab.cli("fit", spec, "--set", "envelope.level=2")
    assert result.exit_code == 2 and "--set envelope.level=2" in result.stderr


def test_a_spec_error_needs_no_numerical_library(lab):
    spec = lab.spec(assay(), location="x +")
    command = [sys.executable, "-X", "importtime", "-m", "survmix_cli", "fit", spec]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "pydantic" in done.stderr and "numpy" not in done.stderr


def test_misspelt_columns_are_reported_with_the_other_errors(lab):
    spec = lab.spec(assay())
    spec.write_text(GOOD + "location: sprey\nshape: x\nrandm: [cage]\n")
    lines = lab.refusal(spec).splitlines()
    assert [line.split(":")[1][-6:] for line in lines] == ["line 4", "line 5", "line 6"]


@pytest.mark.parametrize(
    ("response", "says"),
    [
        ("Surv(day, dead)", "`response: {time: day, event: dead}`"),
        ("Surv(t0, t1, dead)", "{entry: t0, time: t1, event: dead}"),
        ({"time": "t", "count": "n", "unit": "cage"}, "needs `counts`"),
        ({"inspections": {"a": 1}, "counts": "new"}, "at_start"),
        ({"lower": "a", "upper": "b", "event": "c"}, "does not go with `event`"),
    ],
)
def test_a_wrong_response_is_answered_with_the_right_one(lab, response, says):
    assert says in lab.refusal(lab.spec(assay(), response=response))


PIECES = "x spray cage 0 1 2 2.5 1e999 + + - * : / ^ ** ( ) ( ) log( I( offset( exp( %in% , . ~ | ` ' [ ] { }"
PIECES += " __import__( lambda x.real if = @ # \\ v0 c0 offset None é"


junk = st.lists(st.sampled_from(PIECES.split()), max_size=6).map(" ".join)
atoms = st.sampled_from(["x", "spray", "cage", "0", "1", "log(cage+1)", "I(x^2)", "offset(x)"])
operators = st.sampled_from(
    ["{} + {}", "{} - {}", "{} * {}", "{}:{}", "{} / {}", "({} + {})^2", "({}) %in% {}"]
)
well_formed = st.recursive(
    atoms, lambda part: st.builds(str.format, operators, part, part), max_leaves=5
)


@settings(max_examples=600)
@given(st.one_of(junk, well_formed, st.builds("I({}) + {}".format, junk, well_formed)))
def test_any_formula_gives_a_result_or_a_clear_error(lab, formula):
    with suppress(InputError, EstimationError):
        tables = lab.run(assay(insects=4), location=formula)
        assert loglik(tables) < 0

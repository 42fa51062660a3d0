"""`survmix init`, and the schema for editors."""

import json
from datetime import date
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import yaml
from conftest import DATA, ROOT
from helpers import assay, trial


def drafted(lab, data, warnings=0):
    result = lab.cli("init", data, "--out", "specs/draft.yaml")
    assert result.exit_code == 0 and result.stderr.count("warning") == warnings, result.stderr
    assert "GUESS" in Path("specs/draft.yaml").read_text(encoding="utf-8")
    assert lab.json("fit", "specs/draft.yaml")["summary"][0]["converged"]
    return yaml.safe_load(Path("specs/draft.yaml").read_bytes())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rats", {"response": {"time": "time", "event": "status"}, "random": ["litter"]}),
        ("bcdeter", {"response": {"lower": "lower", "upper": "upper"}, "location": "treat"}),
        (
            "beetle-jars-simulated",
            {"response": {"time": "day", "event": "dead", "checked_every": 1}},
        ),
        (
            "cages-nested-simulated",
            {"response": {"time": "days", "censored": "alive"}, "random": ["block", "block:cage"]},
        ),
        ("channing-followed", {"response": {"time": "age", "event": "death", "entry": "ageentry"}}),
    ],
)
def test_guesses_on_the_shipped_data(lab, name, expected):
    spec = drafted(lab, DATA / f"{name}.csv")
    assert {key: spec[key] for key in expected} == expected


def test_the_example_runs_and_its_own_data_are_recognised(lab):
    assert lab.cli("init").exit_code == 0
    assert lab.json("fit", "example.yaml")["summary"][0]["n"] == 300
    spec = yaml.safe_load(lab.cli("init", "example-simulated.csv", "--out", "-").stdout)
    assert spec["response"]["at_start"] == "?"  # the file has no cage sizes
    assert (spec["response"]["count"], spec["response"]["unit"], spec["random"]) == (
        "dead",
        ["cage"],
        ["unit"],
    )


def test_a_wide_sheet_with_a_title_and_odd_names(lab):
    rows = [f"{'ab'[i % 2]};{i % 3};{4 + i % 4};{9 + i};25" for i in range(8)]
    Path("seeds.csv").write_text(
        "\n".join(["Trial 4;;;;", "soil: type #;day 7;day 14;day 21;sown", *rows])
    )
    spec = drafted(lab, "seeds.csv")
    inspections = {"day 7": 7, "day 14": 14, "day 21": 21}
    assert spec["response"] == {
        "inspections": inspections,
        "counts": "cumulative",
        "at_start": "sown",
    }
    assert (spec["location"], spec["random"]) == ("`soil: type #`", ["unit"])


def test_init_overwrites_nothing(lab):
    Path("example-simulated.csv").write_text("mine")
    assert lab.cli("init").exit_code == 2
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_a_file_without_times_is_refused(lab):
    assay()[["spray"]].to_csv("labels.csv", index=False)
    result = lab.cli("init", "labels.csv")
    assert result.exit_code == 2 and "no column looks like times" in result.stderr


def test_the_published_schema_is_current_and_accepts_the_examples(lab):
    schema = json.loads(lab.cli("schema").stdout)
    assert schema == json.loads((ROOT / "docs/survmix.schema.json").read_text())
    lab.cli("init")
    for path in [*(ROOT / "specs").glob("*.yaml"), Path("example.yaml")]:
        spec = yaml.safe_load(path.read_bytes())
        jsonschema.validate(spec, schema)
    for wrong in ({"locaton": "x"}, {"distribution": "weibul"}, {"random": [{"grup": "cage"}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(spec | wrong, schema)


@pytest.mark.parametrize(
    ("columns", "distribution"),
    [(["sick", "n"], "binomial"), (["count"], "negative-binomial"), (["height"], "normal")],
)
def test_a_field_trial_gets_a_model_of_its_kind(lab, columns, distribution):
    trial()[["block", "spray", *columns]].to_csv("field.csv", index=False)
    assert lab.cli("init", "field.csv").exit_code == 0
    tables = lab.json("fit", "field.yaml")
    assert tables["summary"][0]["distribution"] == distribution
    assert [own["term"] for own in tables["anova"]] == ["spray"]
    assert len(tables["random"]) == 1 + (distribution == "binomial")


def dated_sheet(form="%Y-%m-%d", **columns):
    """Set up on 27 May, and inspected 7, 9 and 12 days later."""
    counts = {
        date(2026, 6, day).strftime(form): [(day + cage) % 5 + 1 for cage in range(8)]
        for day in (3, 5, 8)
    }
    labels = {"Treatment": list("ab") * 4, "Cage": range(8)}
    pd.DataFrame(labels | columns | counts).to_csv("dated.csv", index=False)
    return "dated.csv"


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"])
def test_dated_inspections_count_from_the_start_and_an_odd_size_column_is_found(lab, form):
    columns = {"Set up": date(2026, 5, 27).strftime(form), "No. aphids": 30}
    response = drafted(lab, dated_sheet(form, **columns))["response"]
    assert list(response["inspections"].values()) == [7, 9, 12]
    assert response["at_start"] == "No. aphids"


def test_a_spreadsheets_day_numbers_are_dates(lab):
    sheet = pd.read_csv(dated_sheet(Start=46169, N=30))
    sheet.columns = [*sheet.columns[:4], 46176, 46178, 46181]
    sheet.to_csv("wide.csv", index=False)
    assert list(drafted(lab, "wide.csv")["response"]["inspections"].values()) == [7, 9, 12]
    sheet.melt(sheet.columns[:4], var_name="Date", value_name="Dead").to_csv(
        "long.csv", index=False
    )
    Path("specs/draft.yaml").unlink()
    assert drafted(lab, "long.csv")["response"]["start"] == "Start"


def test_a_slip_that_costs_the_model_a_term_is_named(lab):
    sheet = dated_sheet(Start="2026-05-27", N=30, Treatment=[*"ab" * 3, "A", "b"])
    assert "both 'a' and 'A'" in " ".join(lab.cli("init", sheet).stderr.split())


def test_values_that_the_file_does_not_give_are_left_open(lab):
    lab.cli("init", dated_sheet())
    response = yaml.safe_load(Path("dated.yaml").read_text(encoding="utf-8"))["response"]
    assert response["inspections"] == response["at_start"] == "?"
    refusal = lab.refusal("dated.yaml", command="describe")
    assert "`response.inspections`" in refusal and "`response.at_start`" in refusal


def test_units_that_began_on_different_days_get_no_common_clock(lab):
    lab.cli("init", dated_sheet(N=30, Start=["2026-05-27", "2026-05-29"] * 4))
    result = lab.cli("fit", "dated.yaml")
    assert result.exit_code == 2 and "different days" in " ".join(result.stderr.split())


def test_the_living_and_the_dead_give_each_cages_own_size(lab):
    rows = [
        {"cage": cage, "day": day, "dead": dead, "alive": 20 + 10 * (cage % 2) - so_far}
        for cage in range(6)
        for day, dead, so_far in ((2, 1, 1), (4, 5 + cage, 6 + cage), (6, 3, 9 + cage))
    ]
    pd.DataFrame(rows).to_csv("both.csv", index=False)
    drafted(lab, "both.csv")
    assert lab.json("fit", "specs/draft.yaml")["summary"][0]["n"] == 150


def test_an_unused_column_is_listed_though_its_name_is_part_of_a_word_in_the_draft(lab):
    rows = [
        f"{2 + i % 9},{i % 3 > 0:d},{'ab'[i % 2]},{'pq'[i // 3 % 2] * (i > 0)}{i // 2}"
        for i in range(60)
    ]
    Path("eyes.csv").write_text("\n".join(["time,status,spray,id", *rows]))
    assert lab.cli("init", "eyes.csv").exit_code == 0
    assert "# Columns not used: id" in Path("eyes.yaml").read_text(encoding="utf-8")

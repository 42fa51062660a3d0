"""The results folder, the terminal and the figures."""

import csv
import hashlib
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import assay

from survmix_cli import __version__
from survmix_cli.output import formats

SPECS = sorted((ROOT / "specs").glob("*.yaml"))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_every_example_runs_as_its_comments_say(lab, spec):
    commands = re.findall(r"^#\s+survmix (.+)$", spec.read_text(encoding="utf-8"), re.MULTILINE)
    assert commands
    for command in commands:
        words = [spec if word.startswith("specs/") else word for word in shlex.split(command)]
        result = lab.cli(*words)
        assert result.exit_code == ("--fail-on-misfit" in words), result.output
        assert list(Path("results", spec.stem, words[0]).glob("*.png"))


def test_csv_and_json_hold_the_same_numbers_and_the_run_is_recorded(lab):
    spec = lab.spec(assay(), location="spray", random=["cage"], seed=7)
    tables = lab.json("fit", spec, "--out", "out")
    with Path("out/coefficients.csv").open() as file:
        saved = [float(line["estimate"]) for line in csv.DictReader(file)]
    assert saved == [line["estimate"] for line in tables["coefficients"]]
    assert tables["summary"][0]["dispersion"] is None
    run = json.loads(Path("out/run.json").read_text())["runs"]["fit"]
    assert run["data_sha256"] == hashlib.sha256(Path("data.csv").read_bytes()).hexdigest()
    assert (run["seed"], run["spec"]["location"], run["versions"]["survmix"]) == (
        7,
        "spray",
        __version__,
    )


@pytest.mark.parametrize("name", ["coefficients.csv", "run.json", "data.csv"])
def test_someone_elses_file_is_never_overwritten(lab, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    result = lab.cli("fit", lab.spec(assay()), "--out", "out", "--no-figures")
    assert result.exit_code == 2 and name in result.stderr
    assert contents("out") == {name: b"mine"}


def test_an_edited_result_is_not_overwritten(lab):
    spec = lab.spec(assay())
    lab.json("fit", spec, "--out", "out")
    Path("out/anova.csv").write_text("my notes")
    assert lab.cli("fit", spec, "--out", "out", "--no-figures").exit_code == 2
    assert Path("out/anova.csv").read_text() == "my notes"


def test_a_rerun_clears_its_own_stale_files_and_no_others(lab):
    lab.json("fit", lab.spec(assay(), random=["cage"]), "--out", "out")
    lab.json("envelope", lab.spec(assay()), "--out", "out")
    lab.json("fit", lab.spec(assay()), "--out", "out")
    assert "random.csv" not in contents("out") and "envelope.csv" in contents("out")


def test_a_failed_or_interrupted_run_leaves_earlier_results_whole(lab, monkeypatch):
    lab.json("fit", lab.spec(assay()), "--out", "out")
    before = contents("out")
    assert lab.cli("fit", lab.spec(assay().assign(status=0)), "--out", "out").exit_code == 3
    spec, write = lab.spec(assay(2)), Path.write_bytes

    def interrupted(path, content):
        if path.name == "anova.csv":
            raise KeyboardInterrupt
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    assert lab.cli("fit", spec, "--out", "out", "--no-figures").exit_code == 130
    assert contents("out") == before


@pytest.mark.parametrize("copies", [1, formats.ROWS_AT_ONCE])
def test_awkward_cells_are_read_back(copies):
    cells = {"50%": ['a,"b"', "two\nlines", None], "x": [0.1, np.nan, 1e-30], "df": [3.0, 2.5, 1.0]}
    table = pd.concat([pd.DataFrame(cells)] * copies, ignore_index=True)
    read = pd.read_csv(io.BytesIO(formats.as_csv(table)))
    pd.testing.assert_frame_equal(read, table, check_exact=True)
    assert json.loads(formats.as_json({"t": table}))["t"] == copies * [
        {"50%": 'a,"b"', "x": 0.1, "df": 3},
        {"50%": "two\nlines", "x": None, "df": 2.5},
        {"50%": None, "x": 1e-30, "df": 1},
    ]


def test_labels_stay_text(lab):
    labels = ["=cmd()", "[bold]x", "$\\frac$", "../up", "\x1b[31mred", "@a"]
    data = assay(cages=12).assign(cage=lambda d: [labels[c % 6] + str(c) for c in d.cage])
    data["spray"] = labels * 30
    spec = lab.spec(data, location="spray", random=["cage"])
    result = lab.cli("fit", spec, "--out", "out", "--figure-format", "svg")
    assert result.exit_code == 0 and "\x1b" not in result.output
    assert "spray[[bold]x]" in result.stdout
    with Path("out/group_effects.csv").open() as file:
        levels = {line["level"] for line in csv.DictReader(file)}
    assert {"'=cmd()0", "'@a5", "../up3"} <= levels
    assert sorted(path.name for path in lab.folder.iterdir()) == ["data.csv", "out", "spec.yaml"]

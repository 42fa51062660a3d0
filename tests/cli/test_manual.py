"""The README and the manual, followed to the letter."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from conftest import DATA, ROOT

from survmix_cli.spec.load import load_spec

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    lines = (shlex.split(line, comments=True) for line in "".join(blocks(page, "sh")).splitlines())
    return [words[1:] for words in lines if words[0] == "survmix"]


def test_the_readme_to_the_letter(lab):
    shutil.copy(DATA / "beetle-jars-simulated.csv", "beetles.csv")
    Path("beetles.yaml").write_text(blocks(PAGES[0], "yaml")[0])
    assert [lab.cli(*words).exit_code for words in commands(PAGES[0])] == [0] * 4
    assert Path("results/beetles/report/report.html").exists()


@pytest.mark.parametrize("page", ["glmm.md", "study.md"])
def test_a_pages_commands_run(lab, page):
    for folder in ("data", "specs"):
        shutil.copytree(ROOT / folder, folder)
    fewer = ["--set", "study.replicates=4"] * (page == "study.md")
    assert {lab.cli(*words, *fewer, "--no-figures").exit_code for words in commands(page)} == {0}


def test_every_spec_that_is_shown_is_valid():
    around = {"data": "a.csv", "response": {"time": "t", "event": "d"}, "distribution": "weibull"}
    around["random"] = ["cage"]
    shown = [yaml.safe_load(block) for page in PAGES for block in blocks(page, "yaml")]
    specs = [around | own for own in shown if own and "jobs" not in own]
    assert len([load_spec(spec) for spec in specs]) > 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            slugs = [re.sub(r"[^a-z0-9 -]", "", own.lower()).replace(" ", "-") for own in titles]
            assert anchor in slugs, (file, anchor)


def test_the_tutorial_to_the_letter(lab):
    shutil.copytree(DATA, "data")
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        assert lab.cli(*shlex.split(line)[1:]).exit_code == 0, line
    assert yaml.safe_load(Path("rats.yaml").read_text()) == yaml.safe_load(
        blocks("tutorial.md", "yaml")[0]
    )
    ratio = pd.read_csv("results/rats/fit/time_ratios.csv").iloc[0]
    claim = f"{ratio.estimate:.2f} (95% interval {ratio.conf_low:.2f} to {ratio.conf_high:.2f})"
    assert claim in (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    assert Path("results/rats/report/report.html").exists()


def test_the_python_example_runs(lab, capsys):
    shutil.copytree(DATA, "data")
    exec(blocks("pipelines.md", "python")[0], {})
    assert "conditional" in capsys.readouterr().out


def test_the_trial_tutorial_and_the_page_on_laws_to_the_letter(lab):
    for folder in ("data", "specs"):
        shutil.copytree(ROOT / folder, folder)
    lines = "".join(blocks("tutorial-trial.md", "sh") + blocks("effect-laws.md", "sh")).splitlines()
    runs = [lab.cli(*shlex.split(line)[1:], "--no-figures") for line in lines]
    assert [own.exit_code for own in runs] == [0] * len(lines)
    assert "no misfit" in runs[1].stdout and not runs[0].stderr.count("warning")
    shown = yaml.safe_load(blocks("tutorial-trial.md", "yaml")[0])
    assert shown == yaml.safe_load(Path("specs/wheat-b.yaml").read_text(encoding="utf-8"))


def test_every_file_on_the_map_exists():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", page))
    assert len(paths) > 50
    assert [
        p for p in paths if not any((base / p).exists() for base in (ROOT, ROOT / "survmix_cli"))
    ] == []

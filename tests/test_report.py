import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from conftest import DATA, ROOT
from helpers import assay, loglik

import survmix_cli

HOSTILE = "b<script>document.title='run'</script>"


@pytest.fixture
def report(lab):
    data = assay().replace({"spray": {"b": HOSTILE}})
    spec = lab.spec(
        data, location="spray", random=["cage"], control={"spray": "a"}, diagnose={"replicates": 10}
    )
    assert (
        lab.cli(
            "report", spec, "--out", "out", "--table-format", "md", "--table-format", "tex"
        ).exit_code
        == 0
    )
    return Path("out")


def test_the_report_in_a_browser_on_screen_and_in_print(report):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    alone = Path(shutil.copy(report / "report.html", "alone.html")).resolve()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
        assert page.title() == "spec: survmix report" and not page.locator("script").count()
        assert HOSTILE in page.inner_text("body")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(list(report.glob("*.png"))) > 10 and all(widths)
        methods = page.inner_text("#methods")
        assert all(
            words in methods
            for words in ("120 individuals", "Each cage (n = 8)", "Abbott", "99 refitted")
        )
        overflow = "document.documentElement.scrollWidth - innerWidth"
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate(overflow) <= 0
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 673, "height": 1000})  # A4, less its margins
        assert page.evaluate(overflow) <= 0


def test_manuscript_tables_keep_labels_as_text(report):
    assert r"spray\[b\<script\>" in (report / "coefficients.md").read_text()
    latex = (report / "coefficients.tex").read_text()
    assert r"spray{[}b\textless{}script" in latex and r"97.5\%" in latex
    assert len({line.count(" & ") for line in latex.splitlines() if line.endswith("\\\\")}) == 1


def test_the_report_holds_each_commands_own_tables(lab):
    keys = {"location": "spray", "diagnose": {"replicates": 10}}
    whole = lab.run(assay(), "report", **keys)
    for command, table in (
        ("fit", "anova"),
        ("means", "contrasts"),
        ("envelope", "envelope"),
        ("diagnose", "sensitivity"),
    ):
        assert whole[table].equals(lab.run(assay(), command, **keys)[table])
    assert set(whole["curves"].kind) == {"observed", "conditional"}
    assert "random" not in whole.methods and "Abbott" not in whole.methods


def test_a_dataframe_gives_what_its_file_gives(lab):
    data = assay()
    spec = lab.spec(data, location="spray + x", random=["cage"])
    printed = pd.DataFrame(lab.json("fit", spec)["coefficients"])
    assert list(survmix_cli.run("fit", spec, data)["coefficients"].estimate) == list(
        printed.estimate
    )
    ordered = data.astype({"spray": pd.CategoricalDtype(["b", "a"])})
    tables = survmix_cli.run("fit", yaml.safe_load(spec.read_text()), ordered)
    assert "spray[a]" in set(tables["coefficients"].term)
    assert loglik(tables) == pytest.approx(loglik(survmix_cli.run("fit", spec)))
    with pytest.raises(survmix_cli.InputError, match="the DataFrame, row 3"):
        survmix_cli.run("fit", spec, data.assign(time=data.time.where(data.index != 2, -1)))


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )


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
    assert "block/treatment" in runs[0].stderr or "block:treatment" in runs[0].stderr
    assert "no misfit" in runs[2].stdout and not runs[1].stderr.count("warning")
    shown = yaml.safe_load(blocks("tutorial-trial.md", "yaml")[0])
    assert shown == yaml.safe_load(Path("specs/wheat-b.yaml").read_text(encoding="utf-8"))

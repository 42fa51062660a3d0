"""`report`: its sections, its methods paragraph and its page."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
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

"""A quick sample of the grid; and a distribution that the source has never seen."""

import subprocess
import sys
from types import SimpleNamespace

import grid
import numpy as np
import pytest
from conftest import ROOT
from grid import Cell
from helpers import assay, loglik
from numpy.testing import assert_allclose

from survmix_cli import InputError, run
from survmix_cli.api import COMMANDS
from survmix_cli.families import CATALOGUE, TWO, Entry
from survmix_cli.families.jet import by_rows
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.lifetimes.weibull import Weibull

SAMPLE = [
    Cell("weibull", "incidence", "mixture", "default", "wide sheet"),
    Cell("lognormal", "scale", "crossed", "laplace", "interval"),
    Cell("loglogistic", "plain", "slope", "firth", "entry"),
    Cell("cox", "strata", "inverse-gaussian", "default", "entry"),
    Cell("normal", "transform", "nested", "reml", "weighted"),
    Cell("poisson", "link", "crossed", "rspl", "bare"),
    Cell("binomial", "natural_mortality", "intercept", "quadrature", "failures"),
    Cell("beta", "plain", "two predictors", "default", "bare"),
]


@pytest.mark.parametrize("cell", SAMPLE, ids="-".join)
@pytest.mark.parametrize("command", ["report", "select", "study"])
def test_a_cell_gives_the_right_result(cell, command):
    assert grid.outcome(cell, command) == "done"


def test_nested_quadrature_of_a_cure_model_on_a_count_sheet():
    cell = Cell("loglogistic", "incidence", "nested", "quadrature", "long sheet")
    assert grid.outcome(cell, "fit") == "done"


def test_the_manual_says_what_works_with_what():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    assert all(table in page for table in grid.tables())


class Frechet(Lifetime):
    """1/T is Weibull. This class and its line in the catalogue are all that it takes."""

    def log_density_or_survival(self, z, shape, exact):
        mirror = Weibull(self.predictors)
        return by_rows(
            exact,
            lambda z: mirror.log_density_or_survival(-z, shape, np.asarray(True)),
            lambda z: mirror.log_cdf(-z, shape),
            z,
        )

    def log_cdf(self, z, shape):
        return Weibull(self.predictors).log_density_or_survival(-z, shape, np.asarray(False))

    def inverse_survival(self, log_survival, shape):
        return -np.log(-np.log(-np.expm1(log_survival)))


def test_a_new_distribution_is_one_class_and_one_line(monkeypatch):
    monkeypatch.setitem(
        sys.modules, "survmix_cli.families.frechet", SimpleNamespace(Frechet=Frechet)
    )
    monkeypatch.setitem(CATALOGUE, "frechet", Entry("frechet", "Frechet", TWO))
    data, spec = assay(end=np.inf), {"response": "time", "location": "spray", "random": ["cage"]}
    mirror = run("fit", spec | {"distribution": "weibull"}, data.assign(time=1 / data.time))
    found = run("fit", spec | {"distribution": "frechet"}, data)
    assert_allclose(loglik(found), loglik(mirror) - 2 * np.log(data.time).sum(), atol=2e-3)
    for command in COMMANDS:
        cell = Cell("frechet", "plain", "intercept", "default", "checked_every")
        assert grid.outcome(cell, command) == "done"


TOY = """
import sys, types
from survmix_cli.spec.method_limits import METHODS, MethodEntry, needs_a_full_likelihood
METHODS["toy"] = MethodEntry("toy:Toy", needs_a_full_likelihood)

import grid
from survmix_cli import run
from survmix_cli.api import COMMANDS
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.likelihoods.laplace import Laplace
from survmix_cli.likelihoods.fixed import FixedLikelihood

{example}
sys.modules["survmix_cli.estimators.toy"] = types.SimpleNamespace(Toy=Toy)
toy, laplace = (grid.Cell("poisson", "plain", "intercept", name, "bare") for name in ("toy", "laplace"))
print(*(grid.outcome(toy, command) for command in COMMANDS))
for cell in toy, laplace:
    print(run("fit", cell.spec, grid.generate(cell))["summary"].loglik[0])
plain = toy._replace(random="none")
print(run("fit", plain.spec | {{"assume": "all"}}, grid.generate(plain))["summary"].method[0])
"""


def test_a_new_method_is_the_manuals_class_and_one_line():
    """In a process of its own, since the spec's list of methods is made on import."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    script = TOY.format(example=page.split("```python\n")[1].split("```")[0])
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "tests", text=True)
    outcomes, toy, laplace, without_effects = printed.splitlines()
    assert outcomes.split() == ["done"] * len(COMMANDS)
    assert toy == laplace and without_effects == "toy"


def test_a_cox_cure_model_of_a_count_sheet_asks_for_clusters():
    cell = Cell("cox", "incidence", "none", "default", "wide sheet")
    with pytest.raises(InputError, match="name: gee, cluster: unit"):
        run("fit", cell.spec, grid.generate(cell))

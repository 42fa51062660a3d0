"""Error rates of the default methods: python benchmarks/calibration.py REPLICATES [CHECK] [NAME…]

No treatment has an effect. A check is `tests`, the default; `variances`, where the finest variance
is zero; `envelope`; or `peer`, which gives the first of the same data sets to the R that RSCRIPT names.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from survmix_cli import run
from survmix_cli.commands.study.plan import make_plans
from survmix_cli.spec.load import load_spec
from survmix_cli.spec.scenario import all_scenarios

SPRAYS = list("abcdef")
BLOCKS = {"design": {"block": 4, "spray": SPRAYS}}
CAGES = {"design": {"spray": SPRAYS[:4], "cage": 4, "insect": 20}}
CAGES |= {"follow_up": {"end": 14, "checked_every": 1}}


def trial(distribution, location, scale=None, plot=None, trials=None, **keys):
    truth = {"location:Intercept": location, "block:location:Intercept": 0.25}
    truth |= {} if scale is None else {"scale:Intercept": scale}
    truth |= {} if plot is None else {"block:spray:location:Intercept": plot}
    study = BLOCKS | {"truth": truth} | ({"trials": trials} if trials else {})
    spec = {"distribution": distribution, "location": "spray", "study": study}
    return spec | {"random": ["block" if plot is None else "block/spray"]} | keys


def assay(distribution, truth, **keys):
    main = "hazard" if distribution == "cox" else "location"
    spec = {"distribution": distribution, main: "spray", "random": ["cage"]}
    return spec | {"study": CAGES | {"truth": truth}} | keys


def predators(distribution, each, days=True, **truth):
    """Moral et al.'s three days and two species; 3 and 11 of each kind give 36 and 132."""
    design = {"day": 3, "spray": ["a", "b"], "sex": ["f", "m"], "predator": each}
    study = {"design": design, "follow_up": {"censored": 0.15}}
    truth = {f"{name}:Intercept": value for name, value in truth.items()}
    spec = {
        "distribution": distribution,
        "location": "spray + sex",
        "scale": "sex",
        "random": ["day"] * days,
    }
    truth |= {"day:location:Intercept": 0.25} if days else {}
    return spec | {"study": study | {"truth": truth}}


TIMES = {"location:Intercept": 2.3, "scale:Intercept": -0.7, "cage:location:Intercept": 0.05}
HAZARDS = {"hazard:Intercept": -2.5, "cage:hazard:Intercept": 0.2}
CURE = {"incidence:Intercept": 0.8, "cage:incidence:Intercept": 0.3, "location:Intercept": 1.7}
BOTH = [{"group": "cage", "location": 1, "incidence": 1, "correlated": False}]
MARGINAL = {"random": [], "method": {"name": "gee", "cluster": "cage"}}
MODELS = {
    "normal": trial("normal", 10, -0.5),
    "binomial": trial("binomial", -0.5, plot=0.2, trials=50),
    "quasi-binomial": trial("binomial", -0.5, 1.1, trials=50, quasi=True),
    "beta-binomial": trial("beta-binomial", -0.5, -3, trials=50),
    "poisson": trial("poisson", 2.5, plot=0.15),
    "negative-binomial": trial("negative-binomial", 2.5, -1.8),
    "gamma": trial("gamma", 1, -2),
    "beta": trial("beta", -0.5, -3),
    "weibull": assay("weibull", TIMES),
    "gamma-frailty": assay("cox", HAZARDS, random=[{"group": "cage", "distribution": "gamma"}]),
    "normal-frailty": assay("cox", HAZARDS),
    "cure": assay("weibull", TIMES | CURE, incidence="spray", random=BOTH),
    "marginal-cox": assay("cox", HAZARDS),
    "weibull-36": predators("weibull", 3, location=6, scale=0),
    "weibull-132": predators("weibull", 11, location=6, scale=0),
    "weibull-fixed-36": predators("weibull", 3, False, location=6, scale=0),
    "weibull-fixed-132": predators("weibull", 11, False, location=6, scale=0),
    "exponentiated-36": predators("exponentiated-weibull", 3, location=2.78, scale=1.1, shape=2.17),
    "exponentiated-132": predators(
        "exponentiated-weibull", 11, location=2.78, scale=1.1, shape=2.17
    ),
}
MODELS["marginal-cox"]["study"] |= {"models": {"gee": MARGINAL}}
SLOW_ENVELOPES = ("weibull", "cure", "gamma-frailty", "normal-frailty")


def in_r(name, replicates):
    (plan,) = make_plans(all_scenarios(load_spec(MODELS[name], simulated=True)))
    truth = plan.truth()
    sets = (truth.example(plan.generator(i)).assign(replicate=i) for i in range(replicates))
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pd.concat(sets).to_csv(file.name)
        script = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_suffix(".R")]
        return subprocess.check_output([*script, name, file.name], text=True)


def measure(name, replicates, check):
    if check == "peer":
        return in_r(name, replicates)
    spec = MODELS[name] | ({"envelope": {"simulations": 19}} if name in SLOW_ENVELOPES else {})
    study = spec["study"] | {"replicates": replicates, "checks": [check] * (check != "tests")}
    if check == "variances":
        finest = [name for name in study["truth"] if name.count(":") > 1][-1]
        study["truth"] = study["truth"] | {finest: 0}
    table = run("study", spec | {"study": study})["performance"].set_index("parameter")
    rates, failed = 100 * table.rejection_rate, 100 * table.failed.min() / replicates
    if check != "tests":
        wanted = finest if check == "variances" else "global-envelope"
        return f"{rates.get(wanted, float('nan')):.1f}"
    # A fit that fails makes no claim, so the rates are of those that succeed.
    tests = rates[rates.index.str.fullmatch(r"\w+:(spray|sex)")] / (1 - failed / 100)
    covered = (
        100
        * table.coverage[table.index.str.contains(r"\[")].groupby(lambda n: n.split(":")[0]).mean()
    )
    return f"rejects {tests.round(1).to_dict()}, covers {covered.round(1).to_dict()}, failed {failed:.1f}"


if __name__ == "__main__":
    replicates, check, *names = [*sys.argv[1:], *["tests"] * (len(sys.argv) < 3)]
    for name in names or MODELS:
        print(name, measure(name, int(replicates), check), flush=True)

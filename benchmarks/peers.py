"""python peers.py WORKLOAD FILE PEER: prints the seconds that the peer takes to read and analyse the file."""

import importlib
import sys
import time

import numpy as np
import pandas as pd

FIVE = " + ".join(f"x{k}" for k in range(1, 6))


def scale_regression_100k(lifelines, data):
    lifelines.WeibullAFTFitter().fit(data, "time", "dead", formula=FIVE, ancillary="x1 + x2")


def binomial_crossed_100k(glmm, data):
    labelled = data.astype({"line": str, "site": str})
    glmm.fit(labelled, f"y ~ {FIVE} + (1 | line) + (1 | site)", "binomial")


def gee_100k_again(api, data):
    options = {"family": api.families.Poisson(), "cov_struct": api.cov_struct.Exchangeable()}
    api.GEE.from_formula(f"y ~ {FIVE}", "cage", data, **options).fit()


def trial_envelope(glmm, data):
    """Only the refits, each started at the fit."""
    rng, trials = np.random.default_rng(1), np.full(24, 100.0)
    columns = {name: list(map(str, own)) for name, own in data.reset_index().items() if name != "y"}
    formula = "p ~ spray + (1 | block) + (1 | index)"
    first = glmm.fit(columns | {"p": data.y.to_numpy() / 100}, formula, "binomial", weights=trials)
    beta = np.asarray(first.beta)
    fixed = np.tile(beta[0] + np.r_[0, beta[1:]], 4)
    for _ in range(999):
        eta = fixed + rng.normal(0, 0.3, 4).repeat(6) + rng.normal(0, 0.5, 24)
        drawn = columns | {"p": rng.binomial(100, 1 / (1 + np.exp(-eta))) / 100}
        glmm.fit(drawn, formula, "binomial", weights=trials, warm_start={"beta": first.beta})


if __name__ == "__main__":
    workload, file, peer = sys.argv[1:]
    package = importlib.import_module(peer + ".api" * (peer == "statsmodels"))
    began = time.perf_counter()
    globals()[workload](package, pd.read_csv(file))
    print(time.perf_counter() - began)

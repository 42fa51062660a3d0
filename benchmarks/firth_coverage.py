"""python benchmarks/firth_coverage.py [DATA SETS]: random effects, and a treatment with little disease.

Four blocks of four plots of 30 plants. The table is of the best treatment's log odds ratio.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.special import expit

from survmix_cli import run
from survmix_cli.errors import EstimationError

SPEC = {"data": "-", "response": {"successes": "sick", "trials": 30}, "distribution": "binomial"}
SPEC |= {"location": "spray", "random": ["block/spray"]}


def outcome(method, effect, seed):
    rng, (block, spray) = np.random.default_rng(seed), np.indices((4, 4)).reshape(2, -1)
    eta = (
        np.array([0, -0.5, -1, effect])[spray]
        - 0.5
        + rng.normal(0, 0.5, 4)[block]
        + rng.normal(0, 0.3, 16)
    )
    data = pd.DataFrame(
        {
            "block": block,
            "spray": np.array(list("abcd"))[spray],
            "sick": rng.binomial(30, expit(eta)),
        }
    )
    try:
        found = run("fit", SPEC | {"method": method}, data, jobs=1)["coefficients"].iloc[3]
    except EstimationError:
        return np.nan, np.nan
    return found.estimate - effect, not (found.conf_low > effect or found.conf_high < effect)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    with ProcessPoolExecutor() as pool:
        for effect in (-3, -4, -5):
            for method in ("firth", "laplace"):
                runs = pool.map(
                    outcome, [method] * count, [effect] * count, range(count), chunksize=10
                )
                errors, covered = np.array(list(runs), float).T
                print(
                    f"{effect}, {method}: {np.isnan(errors).mean():.1%} without an estimate; bias of the rest "
                    f"{np.nanmean(errors):.2f}; coverage {np.nanmean(covered):.1%}; {np.isnan(covered).sum()} failed",
                    flush=True,
                )

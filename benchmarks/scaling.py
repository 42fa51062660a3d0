"""Every command for every class of model, at a usual size and at ten times that, on one core.

python benchmarks/scaling.py [CLASS…]
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy import special

from survmix_cli import InputError, run

COMMANDS = "describe", "fit", "select", "compare", "predict", "means", "envelope", "diagnose"
DAILY = {"response": {"time": "day", "event": "dead", "checked_every": 1}}
CAGE = {"location": "spray + sex", "random": ["cage"]}
COX = DAILY | {"distribution": "cox", "hazard": "spray + sex"}
PLOTS = {"location": "spray", "random": ["block"]}
SICK = {"response": {"successes": "sick", "trials": 50}, "distribution": "binomial"}
CLASSES = {
    "weibull": DAILY | CAGE | {"distribution": "weibull"},
    "cure": DAILY | CAGE | {"distribution": "lognormal", "incidence": "spray"},
    "gamma-frailty": COX | {"random": [{"group": "cage", "distribution": "gamma"}]},
    "normal-frailty": COX | {"random": ["cage"]},
    "marginal-cure": COX | {"incidence": "spray", "method": {"name": "gee", "cluster": "cage"}},
    "normal": PLOTS | {"response": "mass", "distribution": "normal"},
    "binomial": PLOTS | SICK | {"random": ["block/spray"]},
    "negative-binomial": PLOTS | {"response": "count", "distribution": "negative-binomial"},
    "gee": SICK | {"location": "spray", "method": {"name": "gee", "cluster": "block"}},
}


def experiment(blocks, timed):
    """Six sprays in each block. A cage has 20 insects; a plot is one row."""
    rng = np.random.default_rng(blocks)
    block, spray, place = np.indices((blocks, 6, 20 if timed else 1)).reshape(3, -1)
    cage, size = 6 * block + spray, len(block)
    eta = 0.15 * spray + rng.normal(0, 0.25, 6 * blocks)[cage] + rng.normal(0, 0.3, blocks)[block]
    life = np.where(rng.random(size) < 0.25, 99, np.exp(1.4 + eta) * rng.weibull(2, size))
    labels = {
        "block": block,
        "cage": cage,
        "spray": np.array(list("abcdef"))[spray],
        "sex": place % 2,
    }
    times = {"day": np.minimum(np.ceil(life), 21), "dead": (life <= 21) * 1}
    counts = {
        "sick": rng.binomial(50, special.expit(eta - 1)),
        "count": rng.poisson(12 * np.exp(eta)),
    }
    return pd.DataFrame(labels | times | counts | {"mass": 10 + eta})


def seconds(command, spec, blocks):
    data = experiment(blocks, isinstance(spec["response"], dict) and "time" in spec["response"])
    began = time.perf_counter()
    try:
        run(command, spec, data, jobs=1)
    except InputError:
        return None
    return f"{time.perf_counter() - began:.2f}"


if __name__ == "__main__":
    print("| model |", " | ".join(COMMANDS), "|")
    for name in sys.argv[1:] or CLASSES:
        seconds("fit", CLASSES[name], 4)  # for its imports
        times = [
            [seconds(command, CLASSES[name], blocks) for blocks in (4, 40)] for command in COMMANDS
        ]
        print(
            f"| {name} |",
            " | ".join(", ".join(filter(None, own)) for own in times),
            "|",
            flush=True,
        )

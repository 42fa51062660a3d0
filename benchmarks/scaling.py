"""Every command for every class of model, at a usual size and at ten times that.

python benchmarks/scaling.py python [CLASS…]    warm, on one core, without figures
python benchmarks/scaling.py shell [CLASS…]     a new process each time, on all cores, with figures
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from workloads import save

from survmix_cli import InputError, run

COMMANDS = (
    "describe",
    "fit",
    "select",
    "compare",
    "predict",
    "means",
    "envelope",
    "diagnose",
    "report",
)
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
CLASSES |= {
    name: CLASSES["binomial"] | {"method": name} for name in ("firth", "h-likelihood", "bayes")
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


def from_python(command, spec, data):
    began = time.perf_counter()
    try:
        run(command, spec, data, jobs=1)
    except InputError:
        return None
    return f"{time.perf_counter() - began:.2f}"


def from_the_shell(command, spec, data):
    with tempfile.TemporaryDirectory() as scratch:
        words = [
            sys.executable,
            "-m",
            "survmix_cli",
            command,
            save(Path(scratch), "data", data, spec),
        ]
        began = time.perf_counter()
        done = subprocess.run([*words, "--out", Path(scratch) / "out"], capture_output=True)
        seconds = f"{time.perf_counter() - began:.1f}"
    return {0: seconds, 2: None}[done.returncode]


if __name__ == "__main__":
    seconds = {"python": from_python, "shell": from_the_shell}[sys.argv[1]]
    print("| model |", " | ".join(COMMANDS), "|")
    for name in sys.argv[2:] or CLASSES:
        spec = CLASSES[name]
        sets = [experiment(blocks, spec["response"] == DAILY["response"]) for blocks in (4, 40)]
        seconds("fit", spec, sets[0])  # for its imports
        times = [[seconds(command, spec, data) for data in sets] for command in COMMANDS]
        print(
            f"| {name} |",
            " | ".join(", ".join(filter(None, own)) for own in times),
            "|",
            flush=True,
        )

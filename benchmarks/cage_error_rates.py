"""False alarms for treatments of whole cages: python benchmarks/cage_error_rates.py [DATA SETS]"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import WEIBULL, save

from survmix_cli import run

DESIGNS = (2, 4), (4, 3), (6, 4), (8, 3), (6, 2)  # treatments, and cages of 20 for each


def rejects(design, seed):
    (treatments, cages), rng = design, np.random.default_rng(seed)
    cage = np.arange(treatments * cages).repeat(20)
    time = np.exp(2 + rng.normal(0, 0.4, treatments * cages)[cage]) * rng.weibull(2, len(cage))
    data = pd.DataFrame({"cage": cage, "spray": [f"s{c % treatments}" for c in cage]})
    data = data.assign(time=np.minimum(time, 14), dead=(time <= 14) * 1)
    with tempfile.TemporaryDirectory() as scratch:
        spec = save(
            Path(scratch), "data", data, WEIBULL | {"location": "spray", "random": ["cage"]}
        )
        fit, select = (run(command, spec, jobs=1) for command in ("fit", "select"))
    missed = not fit["coefficients"].conf_low[1] < 0 < fit["coefficients"].conf_high[1]
    return fit["anova"].p_value[0] < 0.05, not select["trace"].accepted[0], missed


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 2000
    with ProcessPoolExecutor() as pool:
        for design in DESIGNS:
            f, kept, missed = 100 * np.mean(
                list(pool.map(rejects, [design] * count, range(count), chunksize=20)), 0
            )
            print(
                f"{design}: F test {f:.1f}%, select {kept:.1f}%, coverage {100 - missed:.1f}%",
                flush=True,
            )

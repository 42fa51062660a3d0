"""False alarms of the test of proportional hazards: python benchmarks/cox_error_rates.py [DATA SETS]"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import CENSORED, save

from survmix_cli.assembly.job import Job
from survmix_cli.data.dataset import load_dataset
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.outcomes.cox.proportional_hazards import add_proportional_hazards
from survmix_cli.results import Results
from survmix_cli.spec.load import load_spec

MODELS = {
    "gamma": {"random": [{"group": "cage", "distribution": "gamma"}]},
    "normal": {"random": ["cage"]},
    "gee": {"method": {"name": "gee", "cluster": "cage"}},
}
DESIGNS = (4, 4, True), (4, 10, False)  # treatments, cages of 20 for each, and daily checks


def rejects(model, design, seed):
    (treatments, cages, daily), rng = design, np.random.default_rng(seed)
    cage = np.arange(treatments * cages).repeat(20)
    frailty = rng.gamma(1 / 0.3, 0.3, treatments * cages)[cage]
    time = 9 * np.sqrt(rng.standard_exponential(len(cage)) / frailty)
    time = np.ceil(time) if daily else time
    data = pd.DataFrame({"cage": cage, "spray": [f"s{c % treatments}" for c in cage]})
    data = data.assign(time=np.minimum(time, 12), dead=(time <= 12) * 1)
    spec = CENSORED | {"distribution": "cox", "hazard": "spray"} | MODELS[model]
    try:
        with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
            loaded, checks = load_spec(save(Path(scratch), "data", data, spec)), Results()
            fitted = fit_spec(Job(loaded, load_dataset(loaded)))
            add_proportional_hazards(fitted, checks)
    except EstimationError:
        return np.nan
    return float(checks.tests[-1][-1] < 0.05)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    with ProcessPoolExecutor() as pool:
        for model in MODELS:
            for design in DESIGNS:
                task = partial(rejects, model, design)
                found = pd.Series(pool.map(task, range(count), chunksize=20))
                print(f"{model} {design}: {found.mean():.1%}; {found.isna().sum()} without a fit")

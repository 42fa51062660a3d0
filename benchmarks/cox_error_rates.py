"""False alarms of Cox models in cages: python benchmarks/cox_error_rates.py [DATA SETS]"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from workloads import CENSORED

from survmix_cli import run
from survmix_cli.errors import EstimationError

MODELS = {
    "gamma": {"random": [{"group": "cage", "distribution": "gamma"}]},
    "normal": {"random": ["cage"]},
    "gee": {"method": {"name": "gee", "cluster": "cage"}},
}
DESIGNS = (4, 4, True), (4, 10, False)  # treatments, cages of 20 for each, and daily checks


def rejects(model, design, seed):
    """Whether the treatment, proportional-hazards and envelope tests reject a true null."""
    (treatments, cages, daily), rng = design, np.random.default_rng(seed)
    cage = np.arange(treatments * cages).repeat(20)
    frailty = rng.gamma(1 / 0.3, 0.3, treatments * cages)[cage]
    time = 9 * np.sqrt(rng.standard_exponential(len(cage)) / frailty)
    time = np.ceil(time) if daily else time
    data = pd.DataFrame({"cage": cage, "spray": [f"s{c % treatments}" for c in cage]})
    data = data.assign(time=np.minimum(time, 12), dead=(time <= 12) * 1)
    spec = CENSORED | {"data": "-", "distribution": "cox", "hazard": "spray"} | MODELS[model]
    spec |= {"diagnose": {"sensitivity": "none"}, "envelope": {"simulations": 19}, "seed": seed}
    try:
        treatment = run("fit", spec, data)["anova"].p_value[0]
        trend = run("diagnose", spec, data)["tests"].set_index("subject").p_value["global"]
        misfit = run("envelope", spec, data, jobs=1).gate_failed if model == "gamma" else np.nan
    except EstimationError:
        return np.nan, np.nan, np.nan
    return treatment < 0.05, trend < 0.05, misfit


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    with ProcessPoolExecutor() as pool:
        for model in MODELS:
            for design in DESIGNS:
                runs = pool.map(
                    rejects, [model] * count, [design] * count, range(count), chunksize=20
                )
                found = pd.DataFrame(
                    runs, columns=["treatment", "proportional", "envelope"], dtype=float
                )
                rates = ", ".join(f"{name} {rate:.1%}" for name, rate in found.mean().items())
                print(
                    f"{model} {design}: {rates}; {found.treatment.isna().sum()} without a fit",
                    flush=True,
                )

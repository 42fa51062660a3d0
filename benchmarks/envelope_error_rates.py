"""How often the global envelope test rejects: python benchmarks/envelope_error_rates.py [DATA SETS]"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import CENSORED, WEIBULL, predator_times, save

from survmix_cli import run
from survmix_cli.errors import EstimationError

PREDATORS = pd.read_csv(Path(__file__).parent.parent / "data" / "predators-simulated.csv")


def stopped(data, time, stop):
    return data.assign(time=np.minimum(time, stop), dead=(time <= stop) * 1)


def predators(rng, log_a, distribution):
    time = predator_times(rng, PREDATORS.species == "stinkbug", PREDATORS.consumed, log_a)
    spec = CENSORED | {"distribution": distribution, "scale": "species + consumed"}
    return stopped(PREDATORS, time, 3600), spec


def insects(rng, cage_sd=0.0):
    data = pd.DataFrame({"cage": np.arange(160) // 20}).eval("spray = cage % 2")
    mean = np.exp(2 + 0.4 * data.spray + rng.normal(0, cage_sd, 8)[data.cage])
    return data, mean * rng.weibull(2, 160), WEIBULL | {"location": "spray"}


def dropout(rng):
    data, time, spec = insects(rng)
    return stopped(data, time, np.minimum(rng.exponential(25, 160), 14)), spec


def daily_in_cages(rng):
    data, time, spec = insects(rng, 0.3)
    response = {"time": "time", "event": "dead", "checked_every": 1}
    return stopped(data, np.ceil(time), 12), spec | {"response": response, "random": ["cage"]}


def own_visits(rng):
    data, time, spec = insects(rng)
    visits = np.cumsum(rng.uniform(1, 4, (160, 7)), axis=1)
    lower = np.where(visits < time.to_numpy()[:, None], visits, 0).max(axis=1)
    upper = np.where(visits >= time.to_numpy()[:, None], visits, np.inf).min(axis=1)
    return data.assign(a=lower, b=upper), spec | {"response": {"lower": "a", "upper": "b"}}


def late_entry(rng):
    data, time, spec = insects(rng)
    data = stopped(data, time, 20).assign(entry=rng.uniform(0, 5, 160)).query("time > entry")
    return data, spec | {"response": {"time": "time", "event": "dead", "entry": "entry"}}


SCENARIOS = {
    "predators, true Weibull": lambda rng: predators(rng, 0, "weibull"),
    "predators, true exponentiated Weibull": lambda rng: predators(
        rng, 2.17, "exponentiated-weibull"
    ),
    "dropout and an end of follow-up": dropout,
    "daily checks in 8 cages": daily_in_cages,
    "irregular visits": own_visits,
    "delayed entry": late_entry,
    "WRONG: Weibull for exponentiated Weibull": lambda rng: predators(rng, 2.17, "weibull"),
}


def rejects(scenario, seed):
    with tempfile.TemporaryDirectory() as scratch:
        spec = save(Path(scratch), "data", *SCENARIOS[scenario](np.random.default_rng(seed)))
        try:
            return [
                run(
                    "envelope", spec, settings=[f"envelope.residual={kind}"], seed=seed, jobs=1
                ).gate_failed
                for kind in ("deviance", "quantile")
            ]
        except EstimationError:
            return [np.nan, np.nan]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    with ProcessPoolExecutor() as pool:
        for scenario in SCENARIOS:
            found = np.array(
                list(pool.map(rejects, [scenario] * count, range(count), chunksize=20))
            )
            deviance, quantile = 100 * np.nanmean(found, axis=0)
            print(
                f"{scenario}: deviance {deviance:.1f}%, quantile {quantile:.1f}%; "
                f"{np.isnan(found[:, 0] * 1.0).sum()} without a fit",
                flush=True,
            )

"""Error rates of the defaults, with specs as a hurried user writes them.

    python benchmarks/safe_defaults.py 1000 [WORD ...] [SD ...]

The data come from plain NumPy here, and share no code with the models. Only designs whose names
have one of the words are run, and only at any SDs that are given.
A question is answered by the first line that it offers.
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import yaml
from scipy import special

from survmix_cli import EstimationError, InputError, run

SIGMA, EFFECT = 0.5, 0.4  # of log time; the effect is that of the last treatment
TIMES = {"response": {"time": "day", "event": "dead"}, "distribution": "weibull", "location": "trt"}
COX = {"response": {"time": "day", "event": "dead"}, "distribution": "cox", "hazard": "trt"}
BINOMIAL = {"response": {"successes": "y", "trials": "n"}, "distribution": "binomial"}
BINOMIAL["location"] = "trt"
DAYS = range(2, 18, 2)


def cages(rng, sd, effect, treatments=4, reps=4, unequal=False, every=None, gamma=False):
    """Weibull deaths in cages of 20, or of 5 to 35, followed for 16 days."""
    count = treatments * reps
    cage = np.repeat(np.arange(count), rng.integers(5, 36, count) if unequal else 20)
    trt, rep = np.divmod(cage, reps)
    shift = rng.normal(0, sd, count)
    if gamma:  # a frailty whose variance is that of the normal one on the log hazard
        shift = -SIGMA * np.log(rng.gamma((SIGMA / sd) ** 2, (sd / SIGMA) ** 2, count))
    noise = SIGMA * np.log(rng.exponential(size=len(cage)))
    time = np.exp(2.2 + effect * (trt == treatments - 1) + shift[cage] + noise)
    day = every * np.ceil(time / every) if every else time
    labels = np.where(trt == treatments - 1, "z", np.array(list("abcdef"))[trt])
    columns = {"trt": labels, "rep": rep + 1, "cage": cage + 1}
    return pd.DataFrame(columns | {"day": np.minimum(day, 16), "dead": 1 * (time <= 16)})


def numbered_again(rng, sd, effect, **options):
    return cages(rng, sd, effect, **options).drop(columns="cage")


def with_cages(rng, sd, effect, **options):
    return cages(rng, sd, effect, **options).drop(columns="rep")


def both_sexes(rng, sd, effect):
    frame = numbered_again(rng, sd, effect)
    return frame.assign(sex=rng.choice(["f", "m"], len(frame)))


def alone(rng, sd, effect):
    """A sound design: nobody shares a cage, and the other columns are of no account."""
    frame = cages(rng, 0, effect).drop(columns=["rep", "cage"])
    traits = {"sex": rng.choice(["f", "m"], len(frame)), "who": rng.choice([*"pqr"], len(frame))}
    return frame.assign(instar=rng.integers(1, 5, len(frame)), id=range(len(frame)), **traits)


def warm_cages(rng, sd, effect):
    frame = with_cages(rng, sd, 0, treatments=2)
    warmth = rng.normal(size=9)[frame.cage] + rng.normal(0, 0.05, len(frame))
    return frame.assign(trt=warmth, day=frame.day * np.exp(effect * warmth))


def sheet(rng, sd, effect, **options):
    frame = with_cages(rng, sd, effect, every=2, **options)
    counts = {f"d{day}": (frame.day == day) * frame.dead for day in DAYS}
    return frame[["trt", "cage"]].assign(n=1, **counts).groupby(["trt", "cage"]).sum().reset_index()


def plots(rng, sd, effect, plants=100):
    """Four blocks of four plots. The plots' SD is on the logit scale."""
    block, trt = np.indices((4, 4)).reshape(2, -1)
    logit = -0.5 + effect * (trt == 3) + rng.normal(0, 0.4, 4)[block] + rng.normal(0, sd, 16)
    columns = {"block": block + 1, "trt": np.array(list("abcz"))[trt], "n": plants}
    return pd.DataFrame(columns | {"y": rng.binomial(plants, special.expit(logit))})


def swabs(rng, sd, effect):
    """Three yes-or-no swabs of each of 200 animals, at four sites."""
    animal = np.arange(200).repeat(3)
    logit = -1 + effect * (animal % 2) + rng.normal(0, 0.3, 4)[animal // 50]
    y = rng.random(600) < special.expit(logit + rng.normal(0, sd, 200)[animal])
    columns = {"site": animal // 50, "animal": animal, "trt": np.array(["a", "z"])[animal % 2]}
    return pd.DataFrame(columns | {"y": 1 * y, "n": 1})


def survival(sd, time):
    z = np.linspace(-6, 6, 601)
    return np.average(
        np.exp(-((time / np.exp(2.2 + sd * z)) ** (1 / SIGMA))), weights=np.exp(-z * z / 2)
    )


SHEET = {"inspections": {f"d{d}": d for d in DAYS}, "counts": "new", "at_start": "n"}
CHECKED = TIMES["response"] | {"checked_every": 4}
FRAILTY = [{"group": "cage", "distribution": "gamma"}]
UNITS = ["cage", "unit", "rep:trt", "each_row", "site:animal"]
EVERY_SD = 0, 0.1, 0.3
DESIGNS = {  # the data, the spec and the cages' SDs
    "`random: [rep]`": (numbered_again, TIMES | {"random": ["rep"]}, EVERY_SD),
    "the same, unequal cages": (
        partial(numbered_again, unequal=True),
        TIMES | {"random": ["rep"]},
        EVERY_SD,
    ),
    "the same, with `trt + sex`": (
        both_sexes,
        TIMES | {"random": ["rep"], "location": "trt + sex"},
        EVERY_SD,
    ),
    "Cox, `strata: [rep]`": (numbered_again, COX | {"strata": ["rep"]}, EVERY_SD),
    "an unused `cage`": (with_cages, TIMES, EVERY_SD),
    "a count sheet, unequal cages": (
        partial(sheet, unequal=True),
        TIMES | {"response": SHEET},
        EVERY_SD,
    ),
    "plots of 100, `random: [block]`": (plots, BINOMIAL | {"random": ["block"]}, EVERY_SD),
    "plots of 25": (partial(plots, plants=25), BINOMIAL | {"random": ["block"]}, EVERY_SD),
    "plots of 8": (partial(plots, plants=8), BINOMIAL | {"random": ["block"]}, [0.3]),
    "`describe`, `random: [rep]`": (numbered_again, TIMES | {"random": ["rep"]}, EVERY_SD),
    "`describe`, unequal cages": (
        partial(with_cages, unequal=True),
        TIMES | {"random": ["cage"]},
        EVERY_SD,
    ),
    "`select`, `random: [rep]`": (numbered_again, TIMES | {"random": ["rep"]}, [0.3]),
    "Cox, checked every 4 days": (
        partial(with_cages, every=4),
        COX | {"response": CHECKED, "random": ["cage"]},
        [0.3],
    ),
    "6 × 2 cages": (partial(with_cages, treatments=6, reps=2), TIMES | {"random": ["cage"]}, [0.3]),
    "4 × 4 cages": (with_cages, TIMES | {"random": ["cage"]}, [0.3]),
    "gamma frailty": (partial(with_cages, gamma=True), COX | {"random": FRAILTY}, [0.3]),
    "a covariate of 8 cages, with jitter": (warm_cages, TIMES | {"random": ["cage"]}, [0.3]),
    "200 animals × 3 swabs, 4 sites": (swabs, BINOMIAL | {"random": ["site/animal"]}, [2.0]),
    "`predict`, a sound spec": (alone, TIMES | {"location": "trt + instar"}, [0]),
}


def answered(command, spec, data):
    """The tables, and whether anything was asked."""
    try:
        return run(command, spec, data, jobs=1), False
    except InputError as error:
        line = re.search(r"`(random: .+?)`", str(error))
        if not line:
            return None, True
    return run(command, spec | yaml.safe_load(line[1]), data, jobs=1), True


def replicate(name, sd, seed):
    """Odd seeds have an effect, and give coverage. Even ones have none, and give false alarms."""
    simulate, spec, _ = DESIGNS[name]
    effect, command = (
        EFFECT * (seed % 2),
        (re.findall(r"^`(describe|select|predict)`", name) or ["fit"])[0],
    )
    spec = spec | {"data": "-", "describe": {"times": [8]} if command == "describe" else None}
    try:
        tables, asked = answered(command, spec, simulate(np.random.default_rng(seed), sd, effect))
    except EstimationError:
        return {"failed": True}
    found = {"asked": asked, "failed": False}
    if tables is None or command == "predict":
        return found
    if command == "select":
        return found | ({} if effect else {"rejects": not tables["trace"].accepted[0]})
    if command == "describe":
        first = tables["curves"].iloc[0]
        found["covers"] = first.conf_low <= survival(sd, 8) <= first.conf_high
        return found | ({} if effect else {"rejects": tables["tests"].p_value[0] < 0.05})
    scale = -1 / SIGMA if spec["distribution"] == "cox" else 1
    if "random" in tables and sd and tables["random"].group.isin(UNITS).any():
        variance = tables["random"].query("parameter == 'variance' and group in @UNITS").iloc[0]
        found["variance"] = not (
            variance.conf_low > (sd * scale) ** 2 or variance.conf_high < (sd * scale) ** 2
        )
    if not effect:
        return found | {"rejects": tables["anova"].p_value[0] < 0.05}
    last = tables["coefficients"].query("term in ('trt[z]', 'trt')").iloc[0]
    return found | {"covers": last.conf_low <= effect * scale <= last.conf_high}


if __name__ == "__main__":
    sets, sds = int(sys.argv[1]), [float(x) for x in sys.argv[2:] if re.fullmatch(r"[\d.]+", x)]
    words = [x for x in sys.argv[2:] if not re.fullmatch(r"[\d.]+", x)] or [""]
    columns = ["rejects", "covers", "variance", "asked", "failed"]
    print(f"| design and spec | SD | sets | {' | '.join(columns)} |\n|---|{'--:|' * 7}")
    with ProcessPoolExecutor() as pool:
        for name in (name for name in DESIGNS if any(word in name for word in words)):
            for sd in (sd for sd in DESIGNS[name][2] if sd in sds or not sds):
                found = pool.map(partial(replicate, name, sd), range(2 * sets), chunksize=20)
                rates = 100 * pd.DataFrame(found, columns=columns).astype(float).mean()
                cells = ["" if np.isnan(rate) else f"{rate:.1f}" for rate in rates]
                print(f"| {name} | {sd} | {sets} | {' | '.join(cells)} |", flush=True)

"""Effective draws a second, whole command, beside PyMC: python benchmarks/sampling.py [FILE]

The model is that of Crowder's seed germination trial. FILE has its columns; without one, they are
simulated. PEER_PYTHON names a Python with PyMC, which is run once first so that its code is compiled.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from scipy.special import expit

PRIORS = {"coefficients": {"normal": [0, 10]}, "sd": {"half-normal": 1}}
SPEC = {
    "response": {"successes": "germinated", "trials": "seeds"},
    "distribution": "binomial",
    "location": "genotype * extract",
    "random": ["plate"],
    "method": {"name": "bayes", "chains": 4, "draws": 4000, "priors": PRIORS},
}


def simulated(rng):
    plate = np.arange(21)
    a, b, seeds = plate % 2, plate // 2 % 2, rng.integers(5, 80, 21)
    chance = expit(-0.5 + 0.5 * b + 0.8 * a * b + rng.normal(0, 0.3, 21))
    columns = {
        "plate": plate,
        "genotype": np.array(["p", "q"])[a],
        "extract": np.array(["r", "s"])[b],
    }
    return pd.DataFrame(columns | {"germinated": rng.binomial(seeds, chance), "seeds": seeds})


def timed(*words):
    began = time.perf_counter()
    output = subprocess.run(words, capture_output=True, check=True, text=True).stdout
    return output, time.perf_counter() - began


if __name__ == "__main__":
    data = pd.read_csv(sys.argv[1]) if sys.argv[1:] else simulated(np.random.default_rng(1))
    with tempfile.TemporaryDirectory() as scratch:
        spec = workloads.save(Path(scratch), "seeds", data, SPEC)
        output, ours = timed(
            sys.executable,
            "-m",
            "survmix_cli",
            "fit",
            spec,
            "--json",
            "--no-figures",
            "--out",
            Path(scratch) / "out",
        )
        peer = (
            os.environ.get("PEER_PYTHON", sys.executable),
            Path(__file__).with_name("seeds_pymc.py"),
        )
        for _ in range(2):
            their_output, theirs = timed(*peer, spec.with_suffix(".csv"))
    ess, their_ess = json.loads(output)["sampling"][0]["least_ess"], float(their_output.split()[-1])
    print(
        f"survmix {ess} in {ours:.1f} s; PyMC {their_ess:.0f} in {theirs:.1f} s: {ess / ours * theirs / their_ess:.1f}x"
    )

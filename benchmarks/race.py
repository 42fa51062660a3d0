"""Time survmix beside its peers: python benchmarks/race.py [WORKLOAD ...]

Each side reads the same file and analyses it in a process whose imports are done. The figure is
the median over three data sets. RSCRIPT names R, which needs data.table, survival, gamlss,
emmeans, geepack, lmerTest and pbkrtest. PEER_PYTHON names a Python with lifelines, glmm and
statsmodels.
"""

import contextlib
import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import workloads

RACES = {  # command, peer, and the least ratio wanted
    "predator_envelope": ("envelope", "optim", 50),
    "weibull_1m": ("fit", "survreg", 15),
    "scale_regression_100k": ("fit", "lifelines", 10),
    "weibull_mixed_100k": ("fit", "survreg", 5),
    "two_effects": ("fit", "gamlss", 20),
    "cox_1m": ("fit", "coxph", 12),
    "frailty_200k": ("fit", "coxph", 200),
    "binomial_crossed_100k": ("fit", "glmm", 3),
    "trial_envelope": ("envelope", "glmm", 15),
    "kenward_roger_4k": ("fit", "lmerTest", 25),
    "gee_100k": ("fit", "geepack", 2),
    "gee_100k_again": ("fit", "statsmodels", 2),
    "means_100": ("means", "emmeans", 2),
}
SEEDS = range(11, 14)
SLOW_PEER = 60  # seconds; such a race is run on one data set only


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def words(command, spec):
    return [command, str(spec), "--json", "--no-figures", "--out", str(spec.parent / "out")]


def survmix_warm(command, warm_up, spec):
    from survmix_cli.cli.main import main

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main(words(command, warm_up), standalone_mode=False)
        return seconds(main, words(command, spec), standalone_mode=False)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peer_seconds(name, peer, file):
    if peer in ("lifelines", "glmm", "statsmodels"):
        program, source = os.environ.get("PEER_PYTHON", sys.executable), "peers.py"
    else:
        program, source = os.environ.get("RSCRIPT", "Rscript"), "peers.R"
    script = [program, Path(__file__).with_name(source), name, file, peer]
    return float(subprocess.run(script, capture_output=True, check=True).stdout.split()[-1])


def race(folder, name):
    (command, peer, target), make, times = RACES[name], getattr(workloads, name), []
    warm_up = workloads.save(folder / "warm", name, *make(np.random.default_rng(0)))
    for seed in SEEDS:
        spec = workloads.save(folder, name, *make(np.random.default_rng(seed)))
        ours = in_new_process(survmix_warm, command, warm_up, spec)
        whole = [sys.executable, "-m", "survmix_cli", *words(command, spec)]
        whole = seconds(subprocess.run, whole, capture_output=True, check=True)
        times.append((ours, whole, peer_seconds(name, peer, spec.with_suffix(".csv"))))
        if times[-1][-1] > SLOW_PEER:
            break
    ours, whole, theirs = np.median(times, axis=0)
    print(
        f"{name}: {ours:.2f} s (whole command {whole:.1f}), {peer} {theirs:.2f} s: "
        f"{theirs / ours:.1f}x, target {target}x",
        flush=True,
    )
    return theirs / ours >= target


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        met = [race(Path(scratch) / name, name) for name in sys.argv[1:] or RACES]
    sys.exit(not all(met))

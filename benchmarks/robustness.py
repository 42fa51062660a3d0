"""Small, awkward data sets: python benchmarks/robustness.py [COUNT [FIRST SEED]]

Each is given to `fit`, and its likelihood is then climbed from many random starts.
"""

import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import special

from survmix_cli import EstimationError, InputError
from survmix_cli.assembly.job import Job
from survmix_cli.commands.fit import add_estimates
from survmix_cli.data.dataset import load_dataset
from survmix_cli.data.files.frames import with_frame
from survmix_cli.families import CATALOGUE
from survmix_cli.fitting.maximum import maximum_from
from survmix_cli.fitting.quadrature_points import raise_points_until_stable
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.fitting.start import least_squares_starts, with_effects
from survmix_cli.likelihoods.fixed import FixedLikelihood
from survmix_cli.likelihoods.quadrature.adaptive import Quadrature
from survmix_cli.spec.load import load_spec
from survmix_cli.summaries.fit_summary import fit_and_describe

STARTS, MARGIN = 10, 0.01
UNNAMED = ("did not converge", "still changing")


def awkward(seed):
    rng = np.random.default_rng(seed)
    name = list(CATALOGUE)[seed % len(CATALOGUE)]
    rows, support = int(12 * (200 / 12) ** rng.random()), CATALOGUE[name].support
    groups = int(rng.integers(3, min(10, rows // 3) + 1))
    cage = np.r_[np.arange(groups).repeat(2), rng.integers(groups, size=rows - 2 * groups)]
    spray = cage % 2 if groups > 3 and rng.random() < 0.5 else np.arange(rows) % 2
    x, sd = rng.normal(size=rows), rng.choice([0, 0.2, 0.6, 1.5, 3])
    eta = rng.normal(0, 0.7) * spray + 0.3 * x + rng.normal(0, sd, groups)[cage]
    frame = pd.DataFrame({"cage": cage, "spray": np.array(["a", "b"])[spray], "x": x})
    response, columns = _times(eta, rng) if support == "lifetime" else _values(support, eta, rng)
    spec = {"data": "-", "response": response, "distribution": name}
    spec[CATALOGUE[name].predictors[0]] = "spray + x" if rng.random() < 0.5 else "spray"
    if rng.random() < 0.85:
        laws = (
            ["normal", "gamma", "inverse-gaussian", "positive-stable"]
            if name == "cox"
            else ["normal"]
        )
        spec["random"] = [{"group": "cage", "distribution": str(rng.choice(laws))}]
        if name in ("binomial", "poisson") and rng.random() < 0.5:
            spec["method"] = "quadrature"  # the default has no likelihood to search
    return spec, frame.assign(**columns)


def _times(eta, rng):
    size = len(eta)
    z = [np.log(rng.exponential(size=size)), rng.normal(size=size), rng.logistic(size=size)]
    time = np.exp(2 + eta + rng.choice([0.3, 0.6, 1]) * z[rng.integers(3)])
    end = np.quantile(time, 1 - rng.choice([0, 0.2, 0.5, 0.8]))
    response, event = {"time": "time", "event": "event"}, time <= end
    if rng.random() < 0.25:
        response["checked_every"] = step = end / 10
        time = step * np.ceil(time / step - 1e-9)
    return response, {"time": np.minimum(time, end), "event": event * 1}


def _values(support, eta, rng):
    share, trials = special.expit(eta + rng.normal(0, 1)), int(rng.choice([2, 10, 50]))
    if support == "trials":
        return {"successes": "y", "trials": trials}, {"y": rng.binomial(trials, share)}
    y = {
        "real": eta + rng.normal(0, 0.5, len(eta)),
        "positive": np.exp(eta) * rng.gamma(rng.choice([1, 5]), 1, len(eta)),
        "count": rng.poisson(np.exp(eta + rng.normal(0.5, 1))),
        "proportion": np.clip(rng.beta(10 * share, 10 * (1 - share)), 1e-4, 1 - 1e-4),
    }
    return "y", {"y": y[support]}


def best_of_many(likelihood, maximise, theta, peak, seed):
    """Where the best of many searches ends, at full accuracy, if it seems to pass the peak."""
    rng, model = np.random.default_rng(seed), likelihood.model
    starts = theta + rng.normal(0, 1, (STARTS, model.size)) * rng.choice([0.5, 1.5], (STARTS, 1))
    starts[:, model.diagonal] = np.exp(rng.uniform(-2.5, 1.5, (STARTS, len(model.diagonal))))
    found = max((likelihood.clone().optimise(x, 1e-4, 40) for x in starts), key=lambda x: x.value)
    if not found.value > peak + MARGIN / 2:
        return None
    return maximise(model, found.point).solution


def beaten(fitted, seed):
    fit, estimator = fitted.fit, fitted.estimator
    if estimator.settings.name == "rspl":
        return 0
    maximum = fit.maximum
    best = best_of_many(
        maximum.working, estimator.maximise, fit.theta, maximum.working_loglik, seed
    )
    return best.loglik - fit.loglik if best else 0


def missed(failure, seed):
    """By how much a proper maximum lies above the boundary that a parametric fit ran to."""
    if not isinstance(failure, NoMaximum) or failure.prepared.model.family.semiparametric:
        return 0
    model = failure.prepared.model
    likelihood = Quadrature(model, 9) if model.effects else FixedLikelihood(model)
    theta = with_effects(model, least_squares_starts(model)[0], np.ones(len(model.effects)))
    maximise = (
        raise_points_until_stable
        if model.effects
        else lambda _, start: maximum_from(likelihood, start)
    )
    best = best_of_many(likelihood, maximise, theta, failure.solution.loglik, seed)
    return best.loglik - failure.solution.loglik if best and best.converged else 0


def trial(seed):
    spec, frame = awkward(seed)
    began, words = time.perf_counter(), ""
    try:
        with np.errstate(all="ignore"):
            loaded = with_frame(load_spec(spec), frame)
            fitted, results = fit_and_describe(Job(loaded, load_dataset(loaded), jobs=1))
            add_estimates(fitted, results)
            seconds, kind = time.perf_counter() - began, "optimum"
            if (gap := beaten(fitted, seed)) > MARGIN:
                kind, words = "BEATEN", f"by {gap:.3f}"
    except (EstimationError, InputError) as error:
        seconds, words = time.perf_counter() - began, str(error)[:70]
        kind = "UNNAMED" if any(own in str(error) for own in UNNAMED) else "named"
        with np.errstate(all="ignore"):
            kind = "MISNAMED" if missed(error.__context__, seed) > MARGIN else kind
    except Exception as error:
        seconds, kind, words = time.perf_counter() - began, "CRASH", repr(error)
    return seed, spec["distribution"], len(frame), kind, words, seconds


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["10000", "0"][len(sys.argv) - 1 :]])
    kinds, reasons, slowest = Counter(), Counter(), 0
    with ProcessPoolExecutor() as pool:
        for found in pool.map(trial, range(first, first + count), chunksize=8):
            *_, kind, words, seconds = found
            kinds[kind], slowest = kinds[kind] + 1, max(slowest, seconds)
            reasons[words[:40]] += kind == "named"
            if kind.isupper() or seconds > 3:
                print(*found, flush=True)
    print(dict(kinds), f"slowest {slowest:.1f} s", *(+reasons).most_common(), sep="\n")

"""Simulated data sets and their specs, for timing."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit, gamma, ndtr

CENSORED = {"response": {"time": "time", "event": "dead"}}
WEIBULL = CENSORED | {"distribution": "weibull"}
COX = CENSORED | {"distribution": "cox"}


def terms(count):
    return " + ".join(f"x{j}" for j in range(1, count + 1))


def regression(rng, rows, count, log_sigma=lambda data: np.log(0.7), cages=0):
    """Weibull times on normal covariates, about a third of them censored."""
    x = rng.standard_normal((rows, count)).round(3)
    data = pd.DataFrame(x, columns=terms(count).split(" + "))
    mu = 3 + x @ np.linspace(-0.3, 0.3, count)
    if cages:
        data["cage"] = rng.integers(cages, size=rows)
        mu += 0.5 * rng.standard_normal(cages)[data.cage]
    time = np.exp(mu) * rng.standard_exponential(rows) ** np.exp(log_sigma(data))
    stop = np.median(time) * rng.uniform(0.5, 3, rows)
    return data.assign(time=np.minimum(time, stop), dead=(time <= stop) * 1)


def predator_times(rng, stinkbug, ate, log_a=2.17):
    """Moral et al.'s fitted model."""
    z = np.log(-np.log1p(-(rng.random(len(ate)) ** np.exp(-log_a))))
    return np.exp(2.78 + np.exp(1.10 + 0.47 * stinkbug - 0.51 * ate) * z)


def predator_envelope(rng):
    data = pd.DataFrame({"stinkbug": np.arange(132) % 2, "ate": (rng.random(132) < 0.8) * 1})
    time = predator_times(rng, data.stinkbug, data.ate)
    spec = {"distribution": "exponentiated-weibull", "scale": "stinkbug + ate"}
    spec |= {"envelope": {"simulations": 999}}
    return data.assign(time=np.minimum(time, 3600), dead=(time < 3600) * 1), CENSORED | spec


def weibull_1m(rng):
    return regression(rng, 1_000_000, 10), WEIBULL | {"location": terms(10)}


def scale_regression_100k(rng):
    data = regression(rng, 100_000, 5, lambda data: -0.4 + 0.2 * data.x1 - 0.1 * data.x2)
    return data, WEIBULL | {"location": terms(5), "scale": terms(2)}


def weibull_mixed_100k(rng):
    data = regression(rng, 100_000, 5, cages=2000)
    return data, WEIBULL | {"location": terms(5), "random": ["cage"]}


def cox_1m(rng):
    return regression(rng, 1_000_000, 10), COX | {"hazard": terms(10)}


def frailty_200k(rng, rows=200_000):
    spec = COX | {"hazard": terms(5), "random": [{"group": "cage", "distribution": "gamma"}]}
    return regression(rng, rows, 5, cages=rows // 50), spec


# Intercept, species, six fungi.
BEE_INCIDENCE = np.array([-1.4, -0.9, 1.1, 0.0, 0.5, 0.6, 0.6, 0.3])
BEE_HAZARD = np.array([-0.1, 0.3, -0.2, 0.0, 0.0, 0.2, -0.1])


def cure_bees(rng, correlation="exchangeable", sizes=(25,) * 50 + (30,) * 61, alike=0.05):
    """Isiaho et al.'s design. A normal copula makes cage-mates alike and leaves the margins true."""
    cage = np.arange(len(sizes)).repeat(sizes)
    species, fungus = cage % 2, cage // 2 % 7
    x = np.c_[species, fungus[:, None] == np.arange(1, 7)]
    shared, own = rng.standard_normal((2, len(sizes)))[:, cage], rng.standard_normal((2, len(cage)))
    whether, when = ndtr(np.sqrt(alike) * shared + np.sqrt(1 - alike) * own)
    dead = whether < expit(BEE_INCIDENCE[0] + x @ BEE_INCIDENCE[1:])
    day = np.minimum(np.ceil(4.3 * np.sqrt(-np.log(when) / np.exp(x @ BEE_HAZARD))), 10)
    data = pd.DataFrame({"cage": cage, "species": species, "fungus": [f"f{f}" for f in fungus]})
    data = data.assign(
        place=data.groupby("cage").cumcount(), time=np.where(dead, day, 10), dead=dead * 1
    )
    method = {"name": "gee", "cluster": "cage", "correlation": correlation}
    method |= {"order": "place"} if correlation == "ar1" else {}
    return data, COX | {
        "hazard": "species + fungus",
        "incidence": "species + fungus",
        "method": method,
    }


def two_effects(rng):
    """Hernández and Giampaoli's largest design: 50 pieces of 20."""
    piece = np.arange(1000) // 20
    (b1, b2), (w1, w2) = rng.random((2, 50))[:, piece], rng.random((2, 1000))
    u1, u2 = rng.normal(0, np.sqrt(0.5), (2, 50))[:, piece]
    k = np.exp(-0.5 + 2.5 * b2 + 3.5 * w2 + u2)
    time = np.exp(1 + 2 * b1 + w1 + u1) * rng.weibull(k) / gamma(1 + 1 / k)
    data = pd.DataFrame({"piece": piece, "b1": b1, "b2": b2, "w1": w1, "w2": w2, "time": time})
    random = {"group": "piece", "location": "1", "shape": "1", "correlated": False}
    spec = {"response": "time", "distribution": "weibull-mean", "random": [random]}
    return data, spec | {"location": "b1 + w1", "shape": "b2 + w2"}


def binomial_crossed_100k(rng, rows=100_000):
    """2,000 lines crossed with 200 sites."""
    data = pd.DataFrame({f"x{k + 1}": rng.standard_normal(rows) for k in range(5)})
    eta = data.to_numpy() @ np.linspace(-0.4, 0.4, 5)
    for name, count, sd in ("line", 2000, 0.7), ("site", 200, 0.5):
        data[name] = rng.integers(count, size=rows)
        eta += rng.normal(0, sd, count)[data[name]]
    spec = {"response": {"successes": "y", "trials": 1}, "distribution": "binomial"}
    spec |= {"location": terms(5), "random": ["line", "site"], "method": "laplace"}
    return data.assign(y=rng.binomial(1, expit(eta))), spec


def trial_envelope(rng):
    """Madden and Ojiambo's design: 4 blocks of 6 plots of 100 plants."""
    block, spray = np.indices((4, 6)).reshape(2, -1)
    eta = 0.3 - 0.35 * spray + rng.normal(0, 0.3, 4)[block] + rng.normal(0, 0.5, 24)
    data = pd.DataFrame(
        {"block": block, "spray": [f"s{s}" for s in spray], "y": rng.binomial(100, expit(eta))}
    )
    spec = {
        "response": {"successes": "y", "trials": 100},
        "distribution": "binomial",
        "location": "spray",
    }
    return data, spec | {
        "random": ["block/spray"],
        "method": "laplace",
        "envelope": {"simulations": 999},
    }


def kenward_roger_4k(rng, sites=40):
    """Split plots, a few of them lost: 4 blocks of 5 cultivars and 5 sprays at each site."""
    site, block, cultivar, spray = np.indices((sites, 4, 5, 5)).reshape(4, -1)
    y = 0.2 * cultivar + 0.1 * spray + rng.standard_normal(len(site))
    for size, sd in (100, 1.0), (25, 0.5), (5, 0.5):
        y += rng.normal(0, sd, len(y) // size).repeat(size)
    labels = {"site": site, "block": block, "cultivar": cultivar, "spray": spray}
    data = pd.DataFrame(
        {name: np.char.add(name[0], own.astype(str)) for name, own in labels.items()}
    )
    spec = {"response": "yield", "distribution": "normal", "location": "cultivar * spray"}
    return data.assign(**{"yield": y})[rng.random(len(y)) > 0.03], spec | {
        "random": ["site/block/cultivar"]
    }


def gee_100k(rng, rows=100_000):
    """Counts in 10,000 clusters of ten."""
    data = pd.DataFrame({f"x{k + 1}": rng.standard_normal(rows) for k in range(5)})
    eta = data.to_numpy() @ np.linspace(-0.3, 0.3, 5) + rng.normal(0.5, 0.5, rows // 10).repeat(10)
    method = {"name": "gee", "cluster": "cage", "correlation": "exchangeable"}
    spec = {"response": "y", "distribution": "poisson", "location": terms(5), "method": method}
    return data.assign(cage=np.arange(rows) // 10, y=rng.poisson(np.exp(eta))), spec


gee_100k_again = gee_100k


def means_100(rng):
    variety = np.arange(3000) % 100
    data = pd.DataFrame({"variety": [f"v{v:02}" for v in variety]})
    time = np.exp(2 + 0.3 * rng.standard_normal(100)[variety]) * rng.weibull(2, 3000)
    return data.assign(time=np.minimum(time, 14), dead=(time <= 14) * 1), WEIBULL | {
        "location": "variety"
    }


def save(folder: Path, name, data, spec):
    folder.mkdir(parents=True, exist_ok=True)
    data.to_csv(folder / f"{name}.csv", index=False, float_format="%.8g")
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({"data": f"{name}.csv"} | spec))
    return folder / f"{name}.yaml"

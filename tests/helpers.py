import numpy as np
import pandas as pd

from survmix_cli.assembly.job import Job
from survmix_cli.data.dataset import load_dataset
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.spec.load import load_spec


def fitted_spec(path):
    loaded = load_spec(path)
    return fit_spec(Job(loaded, load_dataset(loaded)))


def row(table, **keys):
    """The one row with these values."""
    (found,) = table[(table[list(keys)] == pd.Series(keys)).all(axis=1)].itertuples()
    return found


def loglik(tables):
    return tables["summary"].loglik[0]


def codes(tables):
    return set(tables["warnings"].code)


def assay(seed=1, cages=8, insects=15, sd=0.4, end=12.0):
    """Simulated Weibull deaths, with the treatment given to whole cages."""
    rng = np.random.default_rng(seed)
    cage = np.repeat(np.arange(cages), insects)
    x = rng.normal(size=len(cage)).round(2)
    location = 2 + 0.4 * (cage % 2) + 0.2 * x + rng.normal(0, sd, cages)[cage]
    time = np.exp(location + 0.5 * np.log(rng.exponential(size=len(cage)))).round(4)
    columns = {"cage": cage, "spray": np.array(["a", "b"])[cage % 2], "x": x}
    return pd.DataFrame(columns | {"time": np.minimum(time, end), "status": (time <= end) * 1})


def jacobian(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([(function(point + m) - function(point - m)) / (2 * step) for m in moves])


def trial(seed=1, blocks=4, samples=1, plot_sd=0.5, trials=40):
    """A simulated block trial, with a response of every kind."""
    rng = np.random.default_rng(seed)
    block, spray, _ = np.indices((blocks, 4, samples)).reshape(3, -1)
    x, plot = rng.normal(size=len(block)).round(2), block * 4 + spray
    eta = 0.3 - 0.4 * spray + 0.2 * x + rng.normal(0, 0.6, blocks)[block]
    eta += rng.normal(0, plot_sd, blocks * 4)[plot]
    p = 1 / (1 + np.exp(-eta))
    return pd.DataFrame(
        {"block": block, "spray": np.array(list("abcd"))[spray], "x": x, "n": trials}
        | {"sick": rng.binomial(trials, p), "count": rng.poisson(5 * np.exp(eta))}
        | {"share": rng.beta(12 * p, 12 * (1 - p)), "mass": np.exp(eta) * rng.gamma(6, 1, len(p))}
        | {"height": eta + rng.normal(0, 0.5, len(p))}
    )


def as_trial(distribution, **keys):
    """The spec of `trial` for a distribution."""
    columns = {"normal": "height", "gamma": "mass", "beta": "share"}
    columns |= dict.fromkeys(("poisson", "negative-binomial"), "count")
    response = columns.get(distribution, {"successes": "sick", "trials": "n"})
    return {"response": response, "distribution": distribution, "location": "spray"} | keys


def dummies(labels):
    return pd.get_dummies(labels).to_numpy(float)


def by_spray(data):
    return np.c_[np.ones(len(data)), dummies(data.spray)[:, 1:]]

"""python seeds_pymc.py FILE: prints the least bulk or tail effective sample size that PyMC reaches."""

import sys

import arviz
import numpy as np
import pandas as pd
import pymc

if __name__ == "__main__":
    data = pd.read_csv(sys.argv[1])
    a, b = (pd.factorize(data[name], sort=True)[0] for name in ("genotype", "extract"))
    with pymc.Model():
        beta, sd = pymc.Normal("beta", 0, 10, shape=4), pymc.HalfNormal("sd", 1)
        eta = np.c_[np.ones(len(a)), a, b, a * b] @ beta + sd * pymc.Normal("u", shape=len(a))
        pymc.Binomial("y", data.seeds.to_numpy(), logit_p=eta, observed=data.germinated)
        trace = pymc.sample(4000, chains=4, cores=2, random_seed=1, progressbar=False)
    sizes = (arviz.ess(trace, var_names=["beta", "sd"], method=kind) for kind in ("bulk", "tail"))
    print(min(float(own[name].min()) for own in sizes for name in ("beta", "sd")))

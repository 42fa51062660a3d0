"""Coverage of the marginal cure model on the bee design: python benchmarks/cure_coverage.py [DATA SETS]"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from workloads import BEE_HAZARD, BEE_INCIDENCE, cure_bees

from survmix_cli import run

TRUTH = np.r_[BEE_HAZARD, BEE_INCIDENCE]


def covers(correlation, seed):
    data, spec = cure_bees(np.random.default_rng(seed), correlation)
    found = run("fit", spec | {"data": "-"}, data)["coefficients"]
    return ((found.conf_low < TRUTH) & (found.conf_high > TRUTH)).to_numpy()


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 4000
    with ProcessPoolExecutor() as pool:
        for correlation in ("independence", "exchangeable"):
            runs = pool.map(covers, [correlation] * count, range(count), chunksize=20)
            rates = 100 * np.mean(list(runs), axis=0)
            for name, own in zip(
                ("hazard", "incidence"), np.split(rates, [len(BEE_HAZARD)]), strict=True
            ):
                print(
                    f"{correlation}, {name}: mean {own.mean():.1f}%, from {own.min():.1f} to {own.max():.1f}",
                    flush=True,
                )

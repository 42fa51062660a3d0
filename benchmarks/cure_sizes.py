"""Time and memory of the marginal cure model: python benchmarks/cure_sizes.py"""

import time
import tracemalloc

import numpy as np
from workloads import cure_bees

from survmix_cli import run

SIZES = (25,) * 50 + (30,) * 61, (25,) * 4000, (250,) * 56, (2500,) * 56

for correlation in ("exchangeable", "ar1"):
    for sizes in (SIZES[0], *SIZES):  # the first run is for the imports
        rng = np.random.default_rng(1)
        data, spec = cure_bees(rng, correlation, sizes)
        if len(data) > 5000:  # exact times and early losses, so that no two rows can be pooled
            lost = rng.exponential(40, len(data))
            data.time -= rng.random(len(data)) * data.dead
            data = data.assign(
                dead=data.dead * (data.time < lost), time=np.minimum(data.time, lost)
            )
        began = time.perf_counter()
        run("fit", spec | {"data": "-"}, data)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        run("fit", spec | {"data": "-"}, data)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"{correlation}, {len(sizes)} clusters of {max(sizes)}: {seconds:.2f} s, {peak:.0f} MB",
            flush=True,
        )

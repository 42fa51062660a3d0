"""Laws of a true random effect in a study. Each has mean 0 and variance 1."""

from collections.abc import Callable

import numpy as np

from survmix_cli.arrays import Array

Law = Callable[[np.random.Generator, tuple[int, int]], Array]

MEAN = 0.9  # the mixture's components are centred at ± this
LOGNORMAL_SD = np.sqrt(np.e * (np.e - 1))
LAWS: dict[str, Law] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.uniform(-(3**0.5), 3**0.5, size),
    "mixture": lambda rng, size: rng.normal(rng.choice([-MEAN, MEAN], size), np.sqrt(1 - MEAN**2)),
    "exponential": lambda rng, size: rng.standard_exponential(size) - 1,
    "log-gamma": lambda rng, size: (
        (np.log(rng.standard_exponential(size)) + np.euler_gamma) * 6**0.5 / np.pi
    ),
    "lognormal": lambda rng, size: (rng.lognormal(size=size) - np.exp(0.5)) / LOGNORMAL_SD,
}

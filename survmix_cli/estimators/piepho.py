"""δ of Piepho's (2003) transformation, by its profile likelihood."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from scipy import special

from survmix_cli.errors import EstimationError

GRID = (0.0, 1.0, 2.0, 4.0, 7.0, 11.0, 16.0, 23.0, 32.0)


class Delta:
    """The estimate of δ, with its error and interval. ±δ fit equally well, so it is kept from 0 up."""

    def __init__(self, loglik: Callable[[float], float]) -> None:
        from scipy.optimize import minimize_scalar

        self.loglik, best = cache(loglik), 0
        while self.loglik(GRID[best + 1]) > self.loglik(GRID[best]):
            if (best := best + 1) == len(GRID) - 1:
                reason = "the likelihood keeps rising with δ, so Piepho's transformation does not suit these data."
                mend = "Use `transform: logit`, or a distribution of proportions."
                raise EstimationError(f"{reason} {mend}")
        bounds = GRID[max(best - 1, 0)], GRID[best + 1]
        optimum = minimize_scalar(lambda d: -self.loglik(d), bounds=bounds, options={"xatol": 1e-4})
        self.estimate = float(optimum.x) if -optimum.fun > self.loglik(0.0) + 1e-7 else 0.0

    def ratio(self, delta: float) -> float:
        return 2 * (self.loglik(self.estimate) - self.loglik(abs(delta)))

    @property
    def std_error(self) -> float:
        rise = (self.ratio(self.estimate - 0.02) + self.ratio(self.estimate + 0.02)) / 2
        return 0.02 / np.sqrt(rise) if self.estimate else np.nan

    @cached_property
    def interval(self) -> tuple[float, float]:
        from scipy.optimize import brentq

        def excess(delta: float) -> float:
            return self.ratio(delta) - special.chdtri(1, 0.05)

        low = brentq(excess, 0, self.estimate, xtol=1e-3) if excess(0.0) > 0 else 0.0
        beyond = next((d for d in GRID if d > self.estimate and excess(d) > 0), None)
        return low, brentq(excess, self.estimate, beyond, xtol=1e-3) if beyond else np.nan

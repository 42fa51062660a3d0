"""The null distribution of a likelihood ratio whose hypothesis may span several strata.

In a balanced normal design each stratum adds an independent part, size·log(1 + qF/df).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.model.design_df import ASYMPTOTIC, Stratum

STEPS = 2000


def f_with_p_value(p_value: float, df: int, df_den: float) -> float:
    return (1 / special.betaincinv(df_den / 2, df / 2, p_value) - 1) * df_den / df


class RatioDistribution(NamedTuple):
    shares: list[tuple[Stratum, int]]  # how much of the hypothesis is in each, the coarsest first

    @staticmethod
    def of(shares: list[tuple[Stratum, int]], df: int) -> RatioDistribution:
        """The distribution for these shares. What is infinite lies in no stratum, and goes with the coarsest."""
        known = sorted(share for share in shares if share[0].df > 0) or [(ASYMPTOTIC, 0)]
        ends = np.cumsum([count for _, count in known])
        ends = np.minimum(ends + max(df - ends[-1], 0), df)
        counts = np.diff(ends, prepend=0).tolist()
        return RatioDistribution([(s, q) for (s, _), q in zip(known, counts, strict=True) if q])

    @property
    def df(self) -> int:
        return sum(count for _, count in self.shares)

    @property
    def is_chi_squared(self) -> bool:
        return all(np.isinf(s.df) for s, _ in self.shares)

    def p_value(self, ratio: float) -> float:
        if self.is_chi_squared:
            return float(special.chdtrc(self.df, ratio))
        if len(self.shares) == 1:
            return float(self.shares[0][0].p_value(ratio, self.df))
        edges = np.linspace(0, ratio, STEPS + 1)
        total, *tails = (s.p_value(edges, count) for s, count in self.shares)
        for tail in tails:  # P(A + B > x) = P(A > x) + Σ P(A in a step)·P(B > the rest of x)
            rest = np.convolve(-np.diff(tail), (total[1:] + total[:-1]) / 2)
            total = tail + np.r_[0, rest[:STEPS]]
        return float(total[-1])

    def test(self, ratio: float) -> tuple[float, int, float, float]:
        """The test as it is reported: the F on the coarsest stratum that has the same p-value, or else χ²."""
        df, df_den, p_value = self.df, self.shares[0][0].df, self.p_value(ratio)
        if np.isinf(df_den):
            return ratio, df, np.nan, p_value
        if len(self.shares) == 1:
            return self.shares[0][0].as_t(ratio) ** 2 / df, df, df_den, p_value
        statistic = f_with_p_value(p_value, df, df_den) if p_value > 1e-300 else ratio / df
        return statistic, df, df_den, p_value

"""The likelihood-ratio test between two fits whose fixed terms are nested."""

from typing import NamedTuple

import numpy as np

from survmix_cli.analyses.fitted import Fitted
from survmix_cli.estimation.design_df import ASYMPTOTIC


class LikelihoodRatio(NamedTuple):
    lr: float
    df: int
    df_den: float  # NaN where the reference is χ²
    p_value: float


def likelihood_ratio(larger: Fitted, smaller: Fitted) -> LikelihoodRatio:
    """Where the difference lies between groups, it is judged on their degrees of freedom."""
    one, two = larger.fit, smaller.fit
    statistic = max(2 * (one.loglik - two.loglik), 0.0)
    same_rows = one.model.rows == two.model.rows  # then what is infinite in both is no difference
    df = one.model.size - two.model.size if same_rows else one.parameters - two.parameters
    strata = [
        larger.stratum(name, term)
        for name, design in larger.designs.items()
        for term in design.terms.terms
        if (kept := smaller.formulas[name].find(term)) is None
        or smaller.designs[name].of_term(kept).sum() < design.of_term(term).sum()
    ]
    stratum = min((s for s in strata if 0 < s.df < s.size), default=ASYMPTOTIC)
    below = np.nan if stratum is ASYMPTOTIC else stratum.df
    return LikelihoodRatio(
        statistic, df, below, float(stratum.p_value(statistic, df)) if df > 0 else 1.0
    )

"""Cox's model. On the clock of its own baseline cumulative hazard, a lifetime is exponential."""

from collections.abc import Sequence

from survmix_cli.arrays import Array
from survmix_cli.families.family import Predictors, RoughData
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.weibull import Weibull


class Cox(Weibull):
    semiparametric = True
    lengthens = -1

    def __init__(self, predictors: tuple[str, ...], ties: str = "efron") -> None:
        super().__init__(predictors)
        self.efron, self.grouped = ties == "efron", ties == "grouped"

    def parameters(self, eta: Sequence[Jet]) -> tuple[Jet, Jet, Jet]:
        return -eta[0], Jet(0.0), Jet(0.0)

    def start_predictors(self, data: RoughData, weights: Array | None = None) -> list[Predictors]:
        """Every hazard ratio starts at 1."""
        return [[data.offset]]

    def start_spread(self, data: RoughData) -> float:
        return 1.0

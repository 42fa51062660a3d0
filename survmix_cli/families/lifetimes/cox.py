"""Cox's model. On the clock of its own baseline cumulative hazard, a lifetime is exponential."""

from collections.abc import Sequence

from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.weibull import Weibull


class Cox(Weibull):
    semiparametric = True
    lengthens = -1

    def parameters(self, eta: Sequence[Jet]) -> tuple[Jet, Jet, Jet]:
        return -eta[0], Jet(0.0), Jet(0.0)

"""Which likelihood each method maximises, for each kind of model."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from survmix_cli.likelihoods.cox.cure import CureLikelihood
from survmix_cli.likelihoods.cox.likelihood import PartialLikelihood
from survmix_cli.likelihoods.cox.normal_frailty import NormalFrailty
from survmix_cli.likelihoods.cox.shared_frailty import SharedFrailty
from survmix_cli.likelihoods.firth import Firth, FirthCox, FirthLaplace
from survmix_cli.likelihoods.fixed import FixedLikelihood
from survmix_cli.likelihoods.gee.cox import MarginalCox
from survmix_cli.likelihoods.gee.equations import Marginal
from survmix_cli.likelihoods.gee.glm import MarginalGlm
from survmix_cli.likelihoods.laplace import Laplace
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.linear.likelihood import LinearMixed
from survmix_cli.model.model import Model


class Likelihoods(NamedTuple):
    fixed: Callable[[Model], Likelihood]  # without random effects
    exact: Callable[[Model], Likelihood]  # with effects that integrate out in closed form
    laplace: Callable[[Model], Likelihood]
    penalised: Callable[[Model], Likelihood]  # by Firth's term
    equations: type[Marginal]  # of the marginal model


def _penalised(model: Model) -> Likelihood:
    return FirthLaplace(model) if model.effects else Firth(FixedLikelihood(model))


def _penalised_cox(model: Model) -> Likelihood:
    with_frailty = SharedFrailty if model.fixed_law else NormalFrailty
    return FirthCox(with_frailty(model) if model.effects else PartialLikelihood(model))


_linear = partial(LinearMixed, restricted=False)
PARAMETRIC = Likelihoods(FixedLikelihood, _linear, Laplace, _penalised, MarginalGlm)
COX = Likelihoods(PartialLikelihood, SharedFrailty, NormalFrailty, _penalised_cox, MarginalCox)
COX_CURE = COX._replace(fixed=CureLikelihood)

"""The interface of a method. Each gives its likelihood and its name in words; the rest has defaults."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.data.design import Design
from survmix_cli.errors import InputError
from survmix_cli.fitting.fit import Fit, MaximumFit
from survmix_cli.fitting.maximum import Maximum, maximum_from
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import highest_maximum, search_with_effects
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.numerics.newton import NewtonResult, maximise
from survmix_cli.results import Results
from survmix_cli.spec.method import Method
from survmix_cli.spec.method_limits import SMALL_SAMPLE
from survmix_cli.stats.kenward_roger import MOST_DF, SmallSampleFit

if TYPE_CHECKING:
    from survmix_cli.estimators.fitted import Fitted


@dataclass(frozen=True)
class Estimator(ABC):
    """One method, set up for one job. The specs that it refuses are in `spec/method_limits.py`."""

    job: Job
    random: RandomPart
    settings: Method
    why: str  # the reason that this method was chosen

    inference: ClassVar[str] = "inference:Inference"  # its module in `inference`, and its class
    has_likelihood: ClassVar[bool] = False  # models with other fixed terms can be compared by it
    restricted: ClassVar[bool] = False  # its variances allow for the fixed terms, as REML's do
    keeps_finite: ClassVar[bool] = False  # a penalty or a prior bounds every estimate
    ends_without_effects: ClassVar[bool] = False  # with none, `without_effects` gives its estimate
    population: ClassVar[str] = "conditional"  # what it predicts, with random effects at zero
    why_no_simulation: ClassVar[str | None] = None
    variance_caveats: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def suits(job: Job, random: RandomPart) -> str | None:
        """Why this method is the right default for the job, if it is."""
        return None

    def check(self) -> None:
        """Raise InputError for what only the data show that this method cannot take."""
        return

    def row_labels(self) -> dict[str, Array]:
        """Any codes that this method needs for each row of the model."""
        return {}

    def estimate(self, prepared: Prepared, designs: dict[str, Design], near: Fit | None) -> Fit:
        """Fit the model. `near` is a fit of a similar model to the same rows, to start from."""
        fit = highest_maximum(self, prepared, near)
        fit = replace(fit, needs_adjusting=self.adjusts_variances and not self.restricted)
        return self._for_small_samples(fit) if self.df in SMALL_SAMPLE else fit

    def likelihood(self, model: Model) -> Likelihood:
        """The function of θ that this method maximises."""
        return self.without_effects(model)

    def without_effects(self, model: Model) -> Likelihood:
        """The likelihood of the model without its random effects, whose maximum starts the search."""
        return self.job.outcome.likelihoods.fixed(model)

    def maximise(self, model: Model, start: Array) -> Maximum:
        return maximum_from(self.likelihood(model), start)

    def mixed_maximum(self, model: Model, coefficients: Array, fixed: Solution) -> Maximum:
        """The highest maximum with random effects, given the fit without them."""
        if self.restricted:  # then the plain likelihood is no floor for this one
            fixed = replace(fixed, loglik=-np.inf)
        return search_with_effects(self.maximise, model, coefficients, fixed, None)

    def refit_without(
        self, fit: MaximumFit, dropped: tuple[int, ...], start: Array
    ) -> NewtonResult | None:
        """The fit without these random effects, if it needs no search from scratch."""
        likelihood = fit.maximum.likelihood.without(dropped)
        return maximise(likelihood, start, 1e-5) if likelihood else None

    @property
    def df(self) -> str | None:
        """The rule for denominator degrees of freedom. By default they come from the design."""
        return self.settings.df

    @property
    def adjusts_variances(self) -> bool:
        """Whether variances are adjusted for the degrees of freedom that the fixed terms took."""
        return not self.job.spec.assumes("all") and self.df != "asymptotic"

    @property
    def allows_for_fixed_terms(self) -> bool:
        return self.restricted or self.adjusts_variances

    def _for_small_samples(self, fit: MaximumFit) -> SmallSampleFit:
        # Where the rows' variance is known, the formulas run to infinity; the rows do not.
        rows = max(fit.model.weights.sum() - len(fit.model.designs[0]), 1)
        most_df = MOST_DF if self.job.spec.assumes("all") else rows
        kenward_roger = self.df == "kenward-roger"
        return SmallSampleFit(**vars(fit), kenward_roger=kenward_roger, most_df=most_df)

    @property
    def approximation(self) -> str | None:
        """How the integral over the random effects is approximated. Models compare only under one."""
        return None

    def summary(self, fitted: Fitted) -> dict[str, Any]:
        """This method's columns of the table `summary`."""
        return {"loglik": fitted.maximised.loglik} if self.has_likelihood else {}

    def criterion(self) -> str:
        """What `compare` ranks this method's fits by. Raises InputError if there is nothing."""
        return "aic"

    def no_likelihood(self, key: str, kind: str, instead: str) -> InputError:
        reason = f"a {kind} model has no likelihood to compare."
        mend = f"Test its terms with `select`, or use {instead}."
        return self.job.loaded.source.error((key,), f"{reason} {mend}")

    @abstractmethod
    def words(self, fitted: Fitted) -> str:
        """The end of the sentence "The model was fitted by …"."""

    def warn(self, fitted: Fitted, results: Results) -> None:
        """Warn of any doubt about this method's accuracy."""
        return

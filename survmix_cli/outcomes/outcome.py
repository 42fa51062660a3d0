"""What the commands ask about a kind of response. A method with a body here is optional."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.designs import Formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.checks.safeguards.terms import Fitter
from survmix_cli.data.design import Design
from survmix_cli.data.terms import Term
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.experiments.truth import Truth
from survmix_cli.families.effects.conjugate import CONJUGATES, Conjugate
from survmix_cli.families.effects.frailty import Frailty
from survmix_cli.families.family import Family
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.variances import Component
from survmix_cli.likelihoods.kinds import PARAMETRIC, Likelihoods
from survmix_cli.model.design_df import t_critical
from survmix_cli.model.model import Model
from survmix_cli.outcomes.candidates import other_distributions
from survmix_cli.results import Drawing, Results
from survmix_cli.simulation.simulator import Observer
from survmix_cli.spec.schema import Random
from survmix_cli.stats.r_squared import r_squared
from survmix_cli.summaries.methods_text import random_effects_sentences

Count = tuple[str, Any, str | None]
"""A row of the table `data`: what was counted, how many, and any detail."""


class Outcome(ABC):
    """One job's kind of response. `OUTCOMES` in `assembly/job.py` says which class serves which."""

    likelihoods: ClassVar[Likelihoods] = PARAMETRIC
    truth: ClassVar[type[Truth]]  # draws such responses for a study
    members: ClassVar[str]  # what a cage or a plot holds
    uninformative: ClassVar[str]  # the rows that add nothing
    quick_row_nodes: ClassVar[int] = 0  # rows × nodes below which quadrature is as quick as Laplace
    absorbed_columns: ClassVar[int] = 0  # leading columns of the design that a baseline replaces
    takes_random_effects: ClassVar[bool] = True
    has_qic: ClassVar[bool] = False  # Pan's criterion, for comparing marginal models
    envelope_notes: ClassVar[tuple[str, ...]] = ()
    prediction_sentences: ClassVar[tuple[str, ...]] = ()

    def __init__(self, job: Job) -> None:
        self.job, self.spec, self.dataset = job, job.spec, job.dataset

    # Building the model

    @abstractmethod
    def family_and_response(self) -> tuple[Family, Array]: ...

    def complete_formulas(self, formulas: Formulas) -> Formulas:
        return formulas

    def trim_designs(self, designs: dict[str, Design]) -> dict[str, Design]:
        return designs

    def fixed_law(self, entry: Random) -> Frailty | Conjugate | None:
        """The distribution of this entry's effects, if it has only a variance and is not normal."""
        return CONJUGATES.get(entry.distribution)

    def check_response(self) -> None:
        """Raise if no model could be estimated from these responses."""
        return

    def check_model(
        self, designs: dict[str, Design], random: RandomPart, prepared: Prepared
    ) -> None:
        """Raise if this model plainly has no estimate."""
        if not prepared.model.size:
            message = "the model has nothing to estimate. Add a term."
            raise self.job.loaded.source.error(("location",), message)

    def why_no_row_effects(self) -> str | None:
        """Why a random intercept for each single row cannot be estimated, if it cannot."""
        return None

    @abstractmethod
    def explain_failure(self, designs: dict[str, Design], failure: NoMaximum) -> str: ...

    @abstractmethod
    def events(self) -> list[Array]:
        """Each row's count of every outcome that may be rare; none for a measurement."""

    # Safe defaults

    @abstractmethod
    def rough_responses(self) -> Array:
        """Each row's response, roughly, on the scale where the model's terms add."""

    def with_mends(self) -> tuple[Job, list[Doubt]]:
        """The job with each mend that is always valid for this kind of response."""
        return self.job, []

    def doubts(self, command: str) -> Iterator[Doubt]:
        return iter(())

    def prediction_doubts(self, fit: Fitter) -> Iterator[Doubt]:
        return iter(())

    def rows_are_plots(self) -> bool:
        """Whether each row counts many trials or events, with no room to vary beyond chance."""
        return False

    def effect_distribution(self, groups: int) -> str:
        """The distribution that an added effect gets, for so many groups."""
        return "normal"

    # Tests and intervals

    @property
    @abstractmethod
    def needs_t_tests(self) -> bool:
        """Whether z and χ² tests would be too bold, even without random effects."""

    @property
    def is_skewed(self) -> bool:
        """Whether the likelihood tends to be far from a parabola."""
        return False

    @property
    def incidence(self) -> int | None:
        """The place of the predictor for being susceptible, in a cure model."""
        return None

    @property
    def vanishing_predictors(self) -> tuple[str, ...]:
        """The predictors that a simpler distribution has only in a limit, as a Poisson has a dispersion."""
        return ()

    @property
    def has_density(self) -> bool:
        return True

    def reported_component(self, fitted: Fitted, part: Component) -> list[tuple[Any, ...]]:
        """A variance or correlation as it is reported, and then anything that follows from it."""
        parameter = "variance" if len(part.effects) == 1 else "correlation"
        return [(parameter, part.estimate, part.std_error, part.adjusted, part.low, part.high)]

    def variance_scale(self, effect: str) -> tuple[str, Callable[[float], float]]:
        """The name of an effect's profile, and what its variance is shown as."""
        return effect, float

    def r_squared(self, fitted: Fitted) -> float:
        return r_squared(fitted.fit, fitted.estimator.keeps_finite)

    # Each command's own tables and figures

    @abstractmethod
    def counts(self) -> list[Count]: ...

    @abstractmethod
    def summary(self, fitted: Fitted) -> dict[str, Any]:
        """This response's columns of the table `summary`."""

    @abstractmethod
    def add_description(self, names: list[str], results: Results) -> None:
        """Describe the data in each cell of these columns."""

    def add_cautions(self, fitted: Fitted, results: Results) -> None:
        """Add the notes and warnings that hold whatever the command."""
        return

    @abstractmethod
    def ratio_tables(self, fitted: Fitted) -> dict[str, str]:
        """By predictor, the name of the table of its exponentiated coefficients."""

    @abstractmethod
    def ratio_compares(self, fitted: Fitted, predictor: str, term: Term) -> str: ...

    @abstractmethod
    def add_to_fit(self, fitted: Fitted, results: Results) -> None: ...

    def add_to_random_part(self, fitted: Fitted, results: Results) -> None:
        return

    @abstractmethod
    def add_predictions(self, grid: Grid, results: Results) -> None: ...

    @property
    def mean_predictors(self) -> list[str]:
        """The predictors that have marginal means."""
        return [self.spec.main]

    @abstractmethod
    def scale(self, fitted: Fitted, predictor: str) -> Scale: ...

    def add_doses(self, fitted: Fitted, names: list[str], results: Results) -> None:
        """Add the effective doses of `means.dose`, in each cell of these columns."""
        return

    def mean_limits(self, means: Combinations) -> Array:
        return means.limits(t_critical(means.df))

    @abstractmethod
    def add_to_means(
        self, grid: Grid, means: Combinations, of: list[str], results: Results
    ) -> dict[str, Array]:
        """Add any tables and warnings that go with these means, and return any further columns."""

    @abstractmethod
    def add_residuals(
        self, fitted: Fitted, seeds: list[np.random.SeedSequence], results: Results
    ) -> tuple[Array, Array]:
        """Add the residuals, and return each individual's row in the model and the size of its residual."""

    def add_diagnostics(self, fitted: Fitted, results: Results) -> None:
        return

    @abstractmethod
    def observer(self, fitted: Fitted, model: Model, rows: Array, residuals: bool) -> Observer:
        """How to simulate this model, whose individuals are these rows of the data set."""

    def candidates(self, results: Results) -> dict[str, Job]:
        """The models that `compare` fits when it is given one spec."""
        return other_distributions(self.job, results)

    def comparison_figure(self, fits: dict[str, Fitted]) -> Drawing | None:
        return None

    def likelihood_traits(self) -> list[tuple[str, str]]:
        """What keeps this likelihood from comparing with one that lacks it: a key, and the reason."""
        return []

    @abstractmethod
    def bounds(self) -> Array:
        """Three numbers for each row, which are equal only if two specs read the same response."""

    # Words

    @property
    def likelihood_name(self) -> str:
        return "maximum likelihood"

    @property
    def contrast_scale(self) -> str:
        return "the linear predictor"

    @property
    def ties_words(self) -> str:
        return ""

    @abstractmethod
    def predictor_words(self, name: str) -> str:
        """What a predictor's terms act on, as in "an effect on the mean"."""

    @abstractmethod
    def infinite_finding(self, predictor: str, side: int) -> tuple[str, str]:
        """The code and the warning for a predictor at ±∞, with {} for the rows."""

    @abstractmethod
    def data_sentence(self) -> str: ...

    @abstractmethod
    def model_sentences(self, fitted: Fitted, terms: str) -> Iterator[str]: ...

    def random_sentences(self, fitted: Fitted) -> Iterator[str]:
        return random_effects_sentences(fitted)

    def candidates_words(self, names: str) -> str:
        return f"The {names} distributions"

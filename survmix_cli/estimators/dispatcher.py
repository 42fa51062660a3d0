"""Which method fits a spec's model, and why."""

from itertools import pairwise

import numpy as np

from survmix_cli.arrays import count_combinations
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart, cluster_factor, position_factor
from survmix_cli.estimators.bayes import sampling_settings
from survmix_cli.families import DISCRETE
from survmix_cli.fitting.methods import LINEAR, MOST_NODES, MOST_ROW_NODES, Method

MOST_QUADRATURE_EFFECTS = 4
MOST_DEPTH = 3  # of nested quadrature
QUICK_ROW_NODES = 400_000
FEW_CLUSTERS = 30
FEW_BLOCKS, SOME_BLOCKS, MANY_TRIALS = 10, 50, 40
ENOUGH_EVENTS = 5  # in a group, and as many without the event
ASKED = "the spec asks for it"


def choose_method(job: Job, random: RandomPart, comparable: bool = False) -> tuple[Method, str]:
    """With `comparable`, a method whose likelihood can be set beside another model's, if there is one."""
    spec, asked = job.spec, job.spec.method
    if asked and (clusters := cluster_factor(job)):
        usual = "jackknife" if len(clusters.levels) < FEW_CLUSTERS else "none"
        correction = "bootstrap" if asked.bootstrap else asked.correction or usual
        return Method(
            "gee",
            correlation=asked.correlation,
            correction=correction,
            places=len(p.levels) if (p := position_factor(job)) else 0,
            df=asked.df,
        ), ASKED
    if asked and asked.name in LINEAR and (not comparable or spec.quasi):
        return Method(asked.name, df=asked.df or "kenward-roger"), ASKED
    if spec.quasi:
        return Method(
            "rspl", df="kenward-roger"
        ), "a variance with a free multiplier has no likelihood"
    if asked and asked.name == "bayes" and not comparable:
        return Method("bayes", df="asymptotic", sampling=sampling_settings(job, random)), ASKED
    if asked and asked.name in ("firth", "h-likelihood") and not comparable:
        return Method(asked.name, df=asked.df), ASKED
    if spec.conjugate:
        return Method("h-likelihood"), "the random effect is conjugate to the response"
    if spec.flexible and not asked:
        return Method("quadrature"), "the random effects are not normal"
    if not asked and not comparable and (usual_for_trials := _for_a_trial(job, random)):
        return usual_for_trials
    df = asked.df if asked and (asked.name not in LINEAR or asked.df == "asymptotic") else None
    if asked and asked.name in ("quadrature", "laplace") and random.effects and not spec.is_cox:
        _check_quadrature(job, random)
        return Method(asked.name, asked.points, asked.adaptive, df=df), ASKED
    name, why = _by_likelihood(job, random)
    return Method(name, df=df), ASKED if asked and asked.name == name and random.effects else why


def _for_a_trial(job: Job, random: RandomPart) -> tuple[Method, str] | None:
    """The advice of Madden and Ojiambo (2024)."""
    spec = job.spec
    if spec.is_linear:
        return Method("reml", df="kenward-roger"), "the response is normal"
    if (
        spec.distribution not in ("binomial", "poisson")
        or not random.effects
        or len(spec.predictors) > 1
    ):
        return None
    if _is_sparse(job, random):
        return None
    fewest = min(random.groups, key=lambda group: len(group.levels))
    trials = job.dataset.values.trials
    count = len(fewest.levels)
    large = trials is not None and np.median(trials) >= MANY_TRIALS
    if count < FEW_BLOCKS:
        why = f"with only {count} groups by {fewest.name}, maximum likelihood would shrink the variances"
    elif large and count < SOME_BLOCKS:
        why = "the rows have many trials, which makes it accurate, and its tests suit small experiments"
    else:
        return None
    return Method("rspl", df="kenward-roger"), why


def _is_sparse(job: Job, random: RandomPart) -> bool:
    """Whether a typical one of the finest groups has too few events for its effect to be near normal.

    Pseudo-likelihood and Laplace's method then shrink both the variance and the treatments' effects.
    """
    dataset, finest = job.dataset, max(random.groupings, key=lambda grouping: grouping.levels)
    if job.spec.is_lifetime:
        counts = [1.0 * dataset.lifetimes.event]
    elif job.spec.support in DISCRETE:
        y, trials = dataset.values.y, dataset.values.trials
        counts = [y] if trials is None else [y, trials - y]
    else:
        return False
    rarer = np.min([np.bincount(finest.codes, dataset.weights * part) for part in counts], axis=0)
    return bool(np.median(rarer) < ENOUGH_EVENTS)


def _by_likelihood(job: Job, random: RandomPart) -> tuple[str, str]:
    spec = job.spec
    if not random.effects:
        return "ml", "there are no random effects"
    if spec.frailty or spec.is_linear:
        return (
            "ml",
            f"{'this frailty integrates' if spec.frailty else 'normal effects integrate'} out exactly",
        )
    if spec.is_cox:
        return "laplace", "a normal frailty has no closed form"
    if obstacle := _obstacle(random):
        return "laplace", obstacle
    if len(random.groups) == 1:
        return "quadrature", "the random effects share one grouping"
    nodes = len(job.dataset.rows) * 9 ** len(random.groups)
    if nodes <= MOST_ROW_NODES / 4 and _is_sparse(job, random):
        return "quadrature", "the groups are nested, and each has few events"
    if spec.is_lifetime or nodes > QUICK_ROW_NODES:
        return "laplace", "quadrature is slow for nested groups"
    return "quadrature", "the groups are nested, and the data are small enough"


def _obstacle(random: RandomPart) -> str | None:
    """To quadrature."""
    if len(random.groups) == 1:
        many = len(random.effects) > MOST_QUADRATURE_EFFECTS
        return f"each group has more than {MOST_QUADRATURE_EFFECTS} effects" if many else None
    chain = sorted(random.groupings, key=lambda grouping: grouping.levels)
    if any(count_combinations(a.codes, b.codes) != b.levels for a, b in pairwise(chain)):
        return "the groups are crossed"
    if len(random.effects) > len(chain):
        return "nested groups have several effects each"
    return f"groups are nested over {MOST_DEPTH} deep" if len(chain) > MOST_DEPTH else None


def _check_quadrature(job: Job, random: RandomPart) -> None:
    asked, error, effects = job.spec.method, job.loaded.source.error, len(random.effects)
    if not asked or asked.name != "quadrature" or asked.points == 1:
        return
    nested = len(random.groups) > 1
    if obstacle := _obstacle(random):
        message = f"{obstacle}, so the integral has too many dimensions for quadrature."
        raise error(("method",), f"{message} Use `method: laplace`.")
    if nested and not asked.adaptive:
        raise error(
            ("method", "adaptive"),
            "fixed nodes would miss the effects of nested groups. Remove it.",
        )
    if nested and len(job.dataset.rows) * (asked.points or 9) ** effects > MOST_ROW_NODES:
        message = f"nested quadrature takes at most {MOST_ROW_NODES:,} rows × nodes."
        raise error(("method",), f"{message} Use `method: laplace`.")
    if (asked.points or 0) ** effects > MOST_NODES:
        message = f"that is over {MOST_NODES:,} nodes for each group."
        raise error(
            ("method", "points"),
            f"{message} Use at most {int(MOST_NODES ** (1 / effects))} points.",
        )

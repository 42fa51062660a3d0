"""A study's estimates against those of `fit`: python benchmarks/study_accuracy.py [REPLICATES]"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from survmix_cli import EstimationError
from survmix_cli.commands.study.batches import pieces_of
from survmix_cli.commands.study.plan import make_plans
from survmix_cli.commands.study.runner import run_batch
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.experiments.design import with_covariates
from survmix_cli.experiments.parameters import findings
from survmix_cli.spec.load import load_spec
from survmix_cli.spec.scenario import all_scenarios

SPEC = Path(__file__).parent.parent / "specs/study-misspecified-weibull.yaml"


def gaps(plan):
    """Each replicate's largest, in standard errors; NaN if either has no fit."""
    np.seterr(all="ignore")
    truth, ((name, model),) = plan.truth(), plan.scenario.models.items()
    job, found = truth.job_of(model), []
    replicates = [own for piece in run_batch(pieces_of(plan, 1, True)) for own in piece]
    for number, replicate in enumerate(replicates):
        covariates, outcome = truth.draw(plan.generator(number))
        dataset = replace(with_covariates(job.dataset, covariates), outcome=outcome)
        try:
            fitted = fit_spec(replace(job, dataset=dataset))
        except EstimationError:
            fitted = None
        if fitted is None or isinstance(replicate[name], str):
            found.append(np.nan)
            continue
        wanted, quick = (
            [own.estimate for own in each.values()] for each in (findings(fitted), replicate[name])
        )
        found.append(np.nanmax(np.abs(np.subtract(quick, wanted)) / errors(fitted)))
    return found


def errors(fitted):
    fit, places = fitted.fit, fitted.fit.model.diagonal[fitted.random.reading_order]
    fixed = [np.linalg.norm(fit.linear(k, np.eye(3))[1], axis=1) for k in range(2)]
    return np.r_[*fixed, 2 * np.abs(fit.theta[places]) * np.sqrt(np.diag(fit.covariance)[places])]


if __name__ == "__main__":
    settings = [f"study.replicates={sys.argv[1] if sys.argv[1:] else 10}"]
    plans = make_plans(all_scenarios(load_spec(SPEC, settings, None, None, True, True)))
    with ProcessPoolExecutor() as pool:
        found = np.concatenate(list(pool.map(gaps, plans, chunksize=8)))
    print(
        f"{len(found)} fits; {np.isnan(found).sum()} failed; {(found > 0.02).sum()} are over 0.02"
    )
    print(
        "median, 99th percentile and largest gap:", np.nanquantile(found, [0.5, 0.99, 1]).round(4)
    )

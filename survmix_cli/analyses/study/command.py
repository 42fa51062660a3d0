"""The whole study: every scenario's batches, and the tables made of them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.analyses.grid import labelled
from survmix_cli.analyses.study.performance import performance_rows
from survmix_cli.analyses.study.power import add_figures, add_power, check_power
from survmix_cli.analyses.study.runner import Batch, Plan, Replicate, Runner, make_plans
from survmix_cli.analyses.study.store import Store, open_store
from survmix_cli.arrays import slices
from survmix_cli.errors import EstimationError
from survmix_cli.estimation.replicates import run_each
from survmix_cli.results import Progress, Results
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.scenario import all_scenarios

BATCH = 10
MEASURES = ("bias", "mse", "coverage", "rejection_rate")
COLUMNS = ["model", "parameter", "truth", "mean", "median", "median_mc_error"]
COLUMNS += [*(name + end for name in MEASURES for end in ("", "_mc_error")), "failed"]


def run(loaded: Loaded, jobs: int | None, progress: Progress, folder: Path | None) -> Results:
    plans, results = make_plans(all_scenarios(loaded)), Results()
    truths, scenarios = zip(*_checked(plans, progress), strict=True)
    first = Runner(plans)(Batch(0, range(BATCH)))
    if not any(isinstance(found, dict) for own in first for found in own.values()):
        raise EstimationError(
            f"none of the first {BATCH} simulated data sets could be fitted: {next(iter(first[0].values()))}"
        )
    check_power(plans[0].scenario, first)
    rows, reasons = list[dict[str, Any]](), Counter[str]()
    with open_store(folder) as store:
        for plan, truth, replicates in zip(
            plans, truths, _replicates(plans, store, jobs, progress), strict=True
        ):
            for model in plan.scenario.models:
                fits = [found for own in replicates if isinstance(found := own[model], dict)]
                reasons.update(found for own in replicates if isinstance(found := own[model], str))
                found_rows = list(performance_rows(fits, truth, len(replicates))) or [
                    {"failed": len(replicates)}
                ]
                rows += [{"plan": plan.scenario, "model": model} | row for row in found_rows]
    results.tables["scenarios"] = _with_scenarios(
        [plan.scenario for plan in plans], pd.DataFrame(scenarios)
    )
    results.tables["performance"] = _with_scenarios(
        [row["plan"] for row in rows], pd.DataFrame(rows, columns=COLUMNS)
    )
    results.tables["simulated"] = plans[0].truth().example(plans[0].generator(0))
    add_figures(plans[0].scenario, results)
    add_power(plans[0].scenario, results)
    _explain(plans, reasons, results)
    results.inputs = {"data_sha256": plans[0].pilot and plans[0].pilot.dataset.sha256}
    return results


def _checked(
    plans: list[Plan], progress: Progress
) -> Iterator[tuple[dict[str, float], dict[str, Any]]]:
    """Every scenario is set up before any runs, so that a fault shows at once."""
    for done, plan in enumerate(plans):
        progress("Checking the scenarios", done, len(plans))
        truth = plan.truth()
        for model in plan.scenario.models.values():
            truth.layout.blank(model)
        yield (
            truth.values,
            {
                "rows": len(truth.layout.trials),
                "end": truth.end,
                "replicates": plan.scenario.study.replicates,
            },
        )


def _replicates(
    plans: list[Plan], store: Store, jobs: int | None, progress: Progress
) -> Iterator[list[Replicate]]:
    """Each scenario's, in turn."""
    work = [
        {
            f"{key} {own.start}-{own.stop}": Batch(s, range(own.start, own.stop))
            for own in slices(plan.scenario.study.replicates, BATCH)
        }
        for s, (plan, key) in enumerate((plan, plan.key) for plan in plans)
    ]
    finished, done = store.keys(), 0
    waiting = [batch for batches in work for key, batch in batches.items() if key not in finished]
    fresh = run_each(Runner(plans), waiting, jobs)
    for batches in work:
        for key in (key for key in batches if key not in finished):
            progress("Simulating and fitting", done, len(waiting))
            store.put(key, next(fresh))
            done += 1
        yield [replicate for key in batches for replicate in store.get(key)]
    next(fresh, None)  # which ends the workers


def _with_scenarios(scenarios: list[Any], table: pd.DataFrame) -> pd.DataFrame:
    values = {name: [own.values[name] for own in scenarios] for name in scenarios[0].values}
    table = labelled(values, {"scenario": [own.name for own in scenarios]} | dict(table.items()))
    return table[["scenario", *(name for name in table if name != "scenario")]]


def _explain(plans: list[Plan], reasons: Counter[str], results: Results) -> None:
    results.note(
        "Intervals are 95% and tests are at 5%, as `fit` gives them. `failed` counts the data sets without an estimate "
        "or test: they are left out of bias and MSE, and count as not rejecting."
    )
    if plans[0].pilot:
        results.note(
            "The truth is the pilot's fit, where the spec gives none. A small pilot's estimates are uncertain."
        )
    if reasons:
        total = int(
            np.sum([len(plan.scenario.models) * plan.scenario.study.replicates for plan in plans])
        )
        results.warn(
            "failed-refits",
            f"{reasons.total()} of {total} fits failed. Most often, {reasons.most_common(1)[0][0]}",
        )

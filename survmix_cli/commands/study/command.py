"""The whole study: every scenario's batches, and the tables made of them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from survmix_cli.checks.progress import with_progress
from survmix_cli.checks.safeguards.settle import mended
from survmix_cli.commands.study.batches import Piece, batches_of, pieces_of
from survmix_cli.commands.study.performance import performance_rows
from survmix_cli.commands.study.plan import Plan, make_plans
from survmix_cli.commands.study.power import add_figures, add_power, check_power
from survmix_cli.commands.study.runner import Replicate, run_batch
from survmix_cli.commands.study.store import Store, open_store
from survmix_cli.errors import EstimationError, InputError, listing
from survmix_cli.experiments.design import with_covariates
from survmix_cli.experiments.truth import Truth
from survmix_cli.inference.tables import labelled, table
from survmix_cli.numerics.replicates import run_each
from survmix_cli.results import Progress, Results
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.scenario import all_scenarios

MEASURES = ("bias", "mse", "coverage", "rejection_rate")
COLUMNS = ["model", "parameter", "truth", "mean", "median", "median_mc_error"]
COLUMNS += [*(name + end for name in MEASURES for end in ("", "_mc_error")), "failed"]


class Checked(NamedTuple):
    plan: Plan
    truth: dict[str, float]
    rows: int
    end: float
    pieces: list[Piece]


def run(loaded: Loaded, jobs: int | None, progress: Progress, folder: Path | None) -> Results:
    checked = list(_checked(make_plans(all_scenarios(loaded)), progress))
    results = Results()
    plans = [setup.plan for setup in checked]
    batches = list(batches_of([piece for setup in checked for piece in setup.pieces]))
    first = _first_batch(batches[0])
    rows = list[dict[str, Any]]()
    reasons = Counter[str]()
    with open_store(folder) as store:
        store.put(batches[0], first)
        _run_the_rest(batches, store, jobs, progress, results)
        for setup in checked:
            replicates = [replicate for piece in setup.pieces for replicate in store.get(piece.key)]
            rows += _performance(setup, replicates, reasons)
    scenarios = [plan.scenario for plan in plans]
    sizes = [(setup.rows, setup.end, setup.plan.scenario.study.replicates) for setup in checked]
    designs = table(sizes, ("rows", "end", "replicates"))
    results.tables["scenarios"] = _with_scenarios(scenarios, designs)
    performance = pd.DataFrame(rows, columns=COLUMNS)
    results.tables["performance"] = _with_scenarios([row["scenario"] for row in rows], performance)
    truth = plans[0].truth()
    results.tables["simulated"] = truth.example(plans[0].generator(0))
    groups = [f"{len(group.levels):,} groups by {group.name}" for group in truth.random.groups]
    results.note(f"The first scenario has {listing([f'{checked[0].rows:,} rows', *groups])}.")
    _note_mends(plans[0], truth, results)
    add_figures(plans[0].scenario, results)
    add_power(plans[0].scenario, results)
    _explain(plans, reasons, results)
    results.inputs = {"data_sha256": plans[0].pilot and plans[0].pilot.job.dataset.sha256}
    return results


def _note_mends(plan: Plan, truth: Truth, results: Results) -> None:
    """Note what the safe defaults add to each model, as the first data set shows."""
    covariates, outcome = truth.draw(plan.generator(0))
    for name, model in plan.scenario.models.items():
        job = truth.job_of(model)
        dataset = replace(with_covariates(job.dataset, covariates), outcome=outcome)
        with suppress(InputError, EstimationError):
            for mend in mended(replace(job, dataset=dataset))[0].mends:
                results.note(f"In {name}: {mend}")


def _checked(plans: list[Plan], progress: Progress) -> Iterator[Checked]:
    """Every scenario is set up before any runs, so that a fault shows at once."""
    for done, plan in enumerate(plans):
        progress("Checking the scenarios", done, len(plans))
        truth = plan.truth()
        settled, rows = plan._replace(follow_up=truth.settled), len(truth.layout.trials)
        pieces = pieces_of(settled, rows)
        yield Checked(settled, truth.values, rows, truth.end, pieces)


def _first_batch(batch: list[Piece]) -> list[list[Replicate]]:
    """Run the first batch before anything is written, to expose a study that cannot work."""
    by_piece = run_batch(batch)
    replicates = [replicate for piece in by_piece for replicate in piece]
    outcomes = [outcome for replicate in replicates for outcome in replicate.values()]
    if all(isinstance(outcome, str) for outcome in outcomes):
        fault = f"none of the first {len(replicates)} simulated data sets could be fitted."
        mend = "Check the `truth`: it is on each predictor's own scale, such as log time or logit."
        raise EstimationError(f"{fault} {mend} The first failed because {outcomes[0]}")
    check_power(batch[0].plan.scenario, replicates)
    return by_piece


def _run_the_rest(
    batches: list[list[Piece]], store: Store, jobs: int | None, progress: Progress, results: Results
) -> None:
    finished = store.keys()
    unfinished = ([piece for piece in batch if piece.key not in finished] for batch in batches)
    waiting = [batch for batch in unfinished if batch]
    total = sum(len(piece.replicates) for batch in waiting for piece in batch)
    if reused := sum(len(piece.replicates) for batch in batches[1:] for piece in batch) - total:
        results.note(f"{reused:,} replicates were kept from an earlier run of the same study.")
    runs = run_each(run_batch, waiting, jobs, compiled=False)
    task = "Simulating and fitting"
    runs = with_progress(runs, progress, task, total, lambda by_piece: sum(map(len, by_piece)))
    for batch, by_piece in zip(waiting, runs, strict=True):
        store.put(batch, by_piece)


def _performance(
    setup: Checked, replicates: list[Replicate], reasons: Counter[str]
) -> Iterator[dict[str, Any]]:
    for model in setup.plan.scenario.models:
        outcomes = [replicate[model] for replicate in replicates]
        reasons.update(outcome for outcome in outcomes if isinstance(outcome, str))
        fits = [outcome for outcome in outcomes if isinstance(outcome, dict)]
        rows = list(performance_rows(fits, setup.truth, len(outcomes)))
        for row in rows or [{"failed": len(outcomes)}]:
            yield {"scenario": setup.plan.scenario, "model": model} | row


def _with_scenarios(scenarios: list[Any], rows: pd.DataFrame) -> pd.DataFrame:
    values = {name: [each.values[name] for each in scenarios] for name in scenarios[0].values}
    rows = labelled(values, {"scenario": [each.name for each in scenarios]} | dict(rows.items()))
    return rows[["scenario", *(name for name in rows if name != "scenario")]]


def _explain(plans: list[Plan], reasons: Counter[str], results: Results) -> None:
    results.note(
        "Intervals are 95% and tests are at 5%, as `fit` gives them. `failed` counts the data sets without an estimate "
        "or test: they are left out of bias and MSE, and count as not rejecting. "
        "An infinite estimate is counted there too, but is still tested."
    )
    if pilot := plans[0].pilot:
        for code, message in pilot.warnings:
            results.warn(code, f"In the pilot: {message}")
        for name in plans[0].truth().components:
            zero_variance = pilot.estimates[name] == 0 and "," not in name
            if zero_variance and name not in plans[0].scenario.study.truth:
                message = f"The pilot puts the variance {name} at 0, which flatters the design."
                results.warn("boundary", f"{message} Try a larger one in `truth`.")
        results.note(
            "The truth is the pilot's fit, where the spec gives none. A small pilot's estimates are uncertain."
        )
    if reasons:
        total = sum(len(plan.scenario.models) * plan.scenario.study.replicates for plan in plans)
        failed = f"{reasons.total()} of {total} fits failed."
        results.warn("failed-refits", f"{failed} Most often, {reasons.most_common(1)[0][0]}")

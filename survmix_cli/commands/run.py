"""The entry point of every analysis: it loads the data, applies the safe defaults and runs the command."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from survmix_cli.arrays import keep_freed_memory
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.settle import settle
from survmix_cli.commands.scheduler import connected
from survmix_cli.data.dataset import load_dataset
from survmix_cli.errors import WorkerError
from survmix_cli.inference.tables import table
from survmix_cli.numerics.replicates import WorkerLost
from survmix_cli.numerics.threads import THREADS
from survmix_cli.results import Progress, Results, tests_table, warnings_table
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.uses import NEEDED_ROLES, column_uses


def analyse(
    command: str,
    specs: list[Loaded],
    jobs: int | None,
    progress: Progress,
    scheduler: str | None,
    folder: Path | None,
) -> Results:
    loaded, *others = specs
    keep_freed_memory()
    # Trial steps overflow as a matter of course; the solver and the verdict check for it.
    # The matrices are small, so BLAS threads would only wait on each other.
    THREADS.set(jobs)
    with np.errstate(all="ignore"), threadpool_limits(1, "blas"), connected(scheduler), _workers():
        run = import_module(f"survmix_cli.commands.{command}").run
        if command == "study":  # it makes its own data
            results: Results = run(loaded, jobs, progress, folder)
        else:
            first, *rest = (
                settle(Job(spec, load_dataset(spec, command), jobs, progress), command)
                for spec in _on_the_same_rows(specs)
            )
            results = run(replace(first, others=tuple(rest)))
            results.inputs = {"data_sha256": first.dataset.sha256}
    results.tables["tests"] = tests_table(results.tests)
    results.tables = {name: _without_infinities(frame) for name, frame in results.items()}
    notes = [note for part in (results, *results.sections.values()) for note in part.notes]
    results.tables["notes"] = table(zip(dict.fromkeys(notes)), ("note",))
    results.tables["warnings"] = warnings_table(results.warnings)
    results.inputs |= {"spec_file": loaded.source.name, "spec": loaded.written}
    results.inputs["seed"] = loaded.spec.seed
    results.inputs |= {"other_specs": [other.written for other in others]} if others else {}
    return results


@contextmanager
def _workers() -> Iterator[None]:
    try:
        yield
    except WorkerLost:
        raise WorkerError(
            "a worker process was killed, most often for lack of memory. Run it again, with fewer "
            "`--jobs` if need be; a study goes on from where it stopped."
        ) from None


def _without_infinities(frame: pd.DataFrame) -> pd.DataFrame:
    numbers = (name for name, kind in frame.dtypes.items() if kind == np.float64)
    infinite = {name: frame[name] for name in numbers if np.isinf(frame[name].to_numpy()).any()}
    finite = {name: x.where(np.isfinite(x)) for name, x in infinite.items()}
    return frame.assign(**finite) if finite else frame


def _on_the_same_rows(specs: list[Loaded]) -> Iterator[Loaded]:
    """A row that one spec must drop for a missing value is dropped by all that read that file."""

    def file(loaded: Loaded) -> tuple[object, ...]:
        return loaded.data_path and loaded.data_path.resolve(), loaded.spec.data.sheet

    for current in specs:
        others = [other for other in specs if other is not current and file(other) == file(current)]
        uses = (use for other in others for use in column_uses(other.spec))
        needed = [use.column for use in uses if use.role in NEEDED_ROLES]
        yield current.with_data(complete=(*current.spec.data.complete, *needed))

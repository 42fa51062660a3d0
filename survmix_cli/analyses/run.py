"""The way into every analysis."""

from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_limits

from survmix_cli.analyses.job import Job
from survmix_cli.analyses.tables import TEST_COLUMNS, table
from survmix_cli.data.dataset import load_dataset
from survmix_cli.results import Progress, Results, no_progress
from survmix_cli.spec.load import Loaded


def analyse(
    command: str, loaded: Loaded, jobs: int | None = None, progress: Progress = no_progress
) -> Results:
    module = import_module(f"survmix_cli.analyses.{command}")
    # Freeing one large block teaches glibc to keep freed memory, rather than hand every
    # temporary array back to the system and fault it in again.
    np.empty(30 << 20, np.uint8)
    # Trial steps overflow as a matter of course; the solver and the verdict check for it.
    # The matrices are small, so BLAS threads would only wait on each other.
    with np.errstate(all="ignore"), threadpool_limits(1, "blas"):
        dataset = load_dataset(loaded, with_offered=command == "select")
        results: Results = module.run(Job(loaded, dataset, jobs, progress))
    results.tables["tests"] = table(results.tests, TEST_COLUMNS)
    results.tables["warnings"] = table(results.warnings, ("code", "message"))
    results.data_sha256 = dataset.sha256
    return results

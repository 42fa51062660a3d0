"""`survmix describe`: what the data show without a model."""

from survmix_cli.assembly.columns import cross, treatments
from survmix_cli.assembly.designs import spec_formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import make_random_part
from survmix_cli.errors import listing
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import data_table, warn_of_data

MOST_CELLS = 1000


def run(job: Job) -> Results:
    results = Results({"data": data_table(job, spec_formulas(job), make_random_part(job))})
    warn_of_data(job, results)
    return add_description(job, results)


def add_description(job: Job, results: Results) -> Results:
    by = job.spec.describe.by
    names = treatments(job.dataset, spec_formulas(job)) if by is None else list(by)
    if (cells := len(cross(job.dataset, names)[1])) > MOST_CELLS:
        message = f"{listing(names)} make {cells:,} cells; the limit is {MOST_CELLS:,}."
        raise job.loaded.source.error(("describe", "by"), f"{message} Name fewer in `describe.by`.")
    job.outcome.add_description(names, results)
    return results

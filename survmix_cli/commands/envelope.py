"""`survmix envelope`: residuals against those of simulations from the fit, each one refitted."""

from survmix_cli.assembly.job import Job
from survmix_cli.checks.envelope import add_envelope, check_possible
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import fit_and_describe


def run(job: Job) -> Results:
    check_possible(job)
    return add_envelope(*fit_and_describe(job))

"""The commands. Heavy libraries load only once the spec has passed."""

import atexit
import gc
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import click

from survmix_cli import __version__
from survmix_cli.cli import setup
from survmix_cli.cli.endings import endings
from survmix_cli.numerics.waiting import COMPILING
from survmix_cli.output.messages import say

SHARED = (
    click.option(
        "--out",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Folder for the results. Default: results/SPEC/COMMAND.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the tables as one JSON object."),
    click.option("--data", metavar="FILE", help="Use this data file; - is standard input."),
    click.option(
        "--set",
        "settings",
        metavar="KEY=VALUE",
        multiple=True,
        help="Override a key of the spec, as in envelope.simulations=999.",
    ),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="Seed for simulations."),
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Cores to use. Default: all."),
    click.option("--scheduler", metavar="ADDRESS", help="Simulate on this Dask cluster."),
    click.option("--no-figures", is_flag=True, help="Skip the figures."),
    click.option(
        "--figure-format",
        type=click.Choice(["png", "svg", "pdf"]),
        default="png",
        help="Default: png, at 300 dpi.",
    ),
    click.option(
        "--table-format",
        "table_formats",
        type=click.Choice(["md", "tex"]),
        multiple=True,
        help="Also save the tables as Markdown or LaTeX.",
    ),
)


class Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        """Catch failures while click itself writes, as when it prints the help."""
        with endings("survmix"):
            return super().main(*args, **options)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="survmix")
def main() -> None:
    """Survival and mixed models for designed experiments, from one YAML spec.

    Start with `survmix init DATA`, or `survmix init` for an example.

    \b
    A spec looks like this:
      data: assay.csv
      response: {time: day, event: dead}
      distribution: weibull
      location: treatment
      random: [cage]

    \b
    Exit codes: 0 done; 1 a gate that you asked for failed; 2 the spec, data or
    command is wrong; 3 the model could not be estimated.
    """


ANALYSES = {
    "describe": "Show counts, observed curves, medians and log-rank tests.",
    "fit": "Estimate the model, with its tests, intervals and curves.",
    "select": "Simplify the model by likelihood-ratio tests.",
    "compare": "Rank distributions, or several specs, on the same rows.",
    "envelope": "Check the model against simulations from it.",
    "diagnose": "Show residuals, profiles, influence and sensitivity.",
    "predict": "Give survival, LT50, mortality and mean times, with intervals.",
    "means": "Compare treatments: marginal means, contrasts and letters.",
    "report": "Write the whole analysis as one HTML file.",
    "study": "Simulate experiments: bias, coverage, power and size.",
}
GATE = click.option(
    "--fail-on-misfit", is_flag=True, help="Exit 1 if the global envelope test rejects."
)


def _explain_the_wait() -> None:
    from survmix_cli.numerics.compiler.cache import is_writable

    lost = "there is nowhere to keep it. Set SURVMIX_CACHE to a folder that can be written to."
    say(
        "compiling",
        f"the code for this kind of model; {'later runs reuse it.' if is_writable() else lost}",
    )


def _run(
    command: str,
    spec: Path | tuple[Path, ...],
    settings: tuple[str, ...],
    data: str | None,
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    out: Path | None,
    no_figures: bool,
    fail_on_misfit: bool = False,
    **delivery: Any,
) -> None:
    # Imports make a million objects that live for ever; searching them for garbage, on the way
    # and again at exit, is a fifth of a small run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    first = spec if isinstance(spec, Path) else spec[0]
    with endings(first):
        from survmix_cli.api import checked_specs
        from survmix_cli.output import folder
        from survmix_cli.output.progress import progress_bar

        out = out or Path("results", first.stem, command)
        # Look for the commonest clash before any long work.
        folder.check(out, ["performance.csv" if command == "study" else "data.csv"])
        loaded = checked_specs(command, spec, data, settings, seed)
        from survmix_cli.output.painter import painter

        COMPILING.set(cache(_explain_the_wait))

        with nullcontext() if no_figures else painter(jobs) as paint, progress_bar() as progress:
            from survmix_cli.cli.delivery import Delivery
            from survmix_cli.commands.run import analyse

            results = analyse(command, loaded, jobs, progress, scheduler, out)
            handler = Delivery(command, out, paint=paint, **delivery)
            files = handler.save(results, progress)
        handler.show(results, files)
    if fail_on_misfit and results.gate_failed:
        sys.exit(1)


def _command(name: str) -> click.Command:
    def function(**options: Any) -> None:
        _run(name, **options)

    count = -1 if name == "compare" else 1
    spec = click.argument("spec", type=click.Path(path_type=Path), nargs=count, required=True)
    gates = [GATE] if name in ("envelope", "report") else []
    for option in reversed([spec, *SHARED, *gates]):
        option(function)
    return click.command(name, help=ANALYSES[name])(function)


for command in (
    setup.init,
    *map(_command, ANALYSES),
    setup.compile_models,
    setup.schema,
    setup.completion,
):
    main.add_command(command)

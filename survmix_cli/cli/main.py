"""The commands. Heavy libraries load only once the spec has passed."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from survmix_cli import __version__
from survmix_cli.cli import setup
from survmix_cli.cli.endings import endings

if TYPE_CHECKING:
    from survmix_cli.spec.load import Loaded

SHARED = (
    click.argument("spec", type=click.Path(path_type=Path)),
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
    click.option("--no-figures", is_flag=True, help="Skip the figures."),
    click.option(
        "--figure-format",
        type=click.Choice(["png", "svg", "pdf"]),
        default="png",
        help="Default: png, at 300 dpi.",
    ),
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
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


def analysis(function: Callable[..., None]) -> click.Command:
    for option in reversed(SHARED):
        function = option(function)
    return main.command()(function)


@analysis
def fit(**options: Any) -> None:
    """Estimate the model, with its tests, intervals and curves."""
    _run("fit", **options)


@analysis
def select(**options: Any) -> None:
    """Simplify the model by likelihood-ratio tests."""
    _run("select", **options)


@analysis
@click.option("--fail-on-misfit", is_flag=True, help="Exit 1 if the global test rejects the model.")
def envelope(fail_on_misfit: bool, **options: Any) -> None:
    """Check the model against simulations from it."""
    _run("envelope", gate=fail_on_misfit, **options)


def _run(
    command: str,
    spec: Path,
    settings: tuple[str, ...],
    data: str | None,
    seed: int | None,
    out: Path | None,
    gate: bool = False,
    **options: Any,
) -> None:
    # Imports make a million objects that live for ever; searching them for garbage, on the way
    # and again at exit, is a fifth of a small run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    with endings(spec):
        loaded = _load(spec, settings, data, seed)
        from survmix_cli.cli.run import run

        gate_failed = run(command, loaded, out or Path("results", spec.stem, command), **options)
    if gate and gate_failed:
        sys.exit(1)


def _load(spec: Path, settings: tuple[str, ...], data: str | None, seed: int | None) -> Loaded:
    from survmix_cli.data.text_file import with_unknown_columns
    from survmix_cli.spec.load import FaultySpec, load_spec

    try:
        return load_spec(spec, settings, data, seed)
    except FaultySpec as error:
        raise with_unknown_columns(error) from None


for helper in (setup.init, setup.schema, setup.completion):
    main.add_command(helper)

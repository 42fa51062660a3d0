"""The entry point, for Python and for the command line alike."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from survmix_cli.data.files.frames import with_frame
from survmix_cli.data.files.text_file import with_unknown_columns
from survmix_cli.errors import InputError, Problem, quoted, suggestion
from survmix_cli.results import Progress, Results, no_progress
from survmix_cli.spec.load import FaultySpec, Loaded, load_spec

if TYPE_CHECKING:
    from pandas import DataFrame

COMMANDS: tuple[str, ...] = ("describe", "fit", "select", "compare", "envelope", "diagnose")
COMMANDS += ("predict", "means", "report", "study")

SpecLike = str | os.PathLike[str] | Mapping[str, Any]


def run(
    command: str,
    spec: SpecLike | Sequence[SpecLike],
    data: DataFrame | str | os.PathLike[str] | None = None,
    *,
    settings: Sequence[str] = (),
    seed: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
    scheduler: str | None = None,
    resume_in: str | os.PathLike[str] | None = None,
) -> Results:
    """Run a command, and return its tables by name, as DataFrames. Nothing is written or printed.

    `spec` is a YAML file or a dict with the same keys; `compare` takes a list of them too. `data`
    replaces the spec's file. `settings` are overrides such as "envelope.simulations=999".
    `scheduler` is the address of a Dask cluster. `resume_in` is a folder where a study keeps its progress.
    Raises InputError for a wrong spec or data, and EstimationError if there is no estimate.
    """
    loaded = checked_specs(command, spec, data, settings, seed)
    from survmix_cli.commands.run import analyse  # the numerical libraries load only now

    folder = None if resume_in is None else Path(resume_in)
    return analyse(command, loaded, jobs, progress, scheduler, folder)


def checked_specs(
    command: str,
    spec: SpecLike | Sequence[SpecLike],
    data: DataFrame | str | os.PathLike[str] | None,
    settings: Sequence[str],
    seed: int | None,
) -> list[Loaded]:
    """The specs, each with any data that were handed to it."""
    specs = [spec] if isinstance(spec, str | os.PathLike | Mapping) else list(spec)
    if command not in COMMANDS:
        message = f"{quoted(command)} is not a command. {suggestion(command, COMMANDS, 'commands')}"
        raise InputError(Problem("survmix", None, message))
    if not specs or (len(specs) > 1 and command != "compare"):
        raise InputError(Problem(command, None, "give one spec; only `compare` takes several."))
    settings = [settings] if isinstance(settings, str) else settings
    path = None if data is None else os.fspath(data) if isinstance(data, str | os.PathLike) else "-"
    needs_model = command != "describe" and (command != "compare" or len(specs) > 1)
    origins = [origin if isinstance(origin, Mapping) else Path(origin) for origin in specs]
    simulated = command == "study"
    try:
        loaded = [load_spec(o, settings, path, seed, needs_model, simulated) for o in origins]
    except FaultySpec as error:
        raise with_unknown_columns(error) from None
    for number, entry in enumerate(loaded, start=1):
        if len(loaded) > 1 and entry.source.name == "spec":
            entry.source.name = f"spec {number}"
    if data is not None and not isinstance(data, str | os.PathLike):
        loaded = [with_frame(entry, data) for entry in loaded]
    elif piped := [e for e in loaded if e.data_path is None and "data" in e.written]:
        content = "standard input", _standard_input(piped[0])
        loaded = [entry if entry.data_path else replace(entry, content=content) for entry in loaded]
    return loaded


def _standard_input(loaded: Loaded) -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        message = "`-` is standard input, but nothing is piped in. Name the file."
        raise loaded.source.error(("data", "path"), message)
    return sys.stdin.buffer.read()

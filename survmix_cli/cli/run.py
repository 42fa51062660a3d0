"""Run one command on a checked spec, then save and show its results."""

import platform
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from survmix_cli import __version__
from survmix_cli.analyses.run import analyse
from survmix_cli.output import folder, formats
from survmix_cli.output.messages import emit, say
from survmix_cli.output.progress import progress_bar
from survmix_cli.results import Results
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.writing import spec_text

LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "formulaic", "matplotlib")


def run(
    command: str,
    loaded: Loaded,
    out: Path,
    as_json: bool,
    jobs: int | None,
    no_figures: bool,
    figure_format: str,
) -> bool:
    """Returns whether the command's gate failed."""
    folder.check(out, ["summary.csv"])  # the commonest clash, found before any long work
    with progress_bar() as progress:
        results = analyse(command, loaded, jobs, progress)
        files = {f"{name}.csv": formats.as_csv(table) for name, table in results.tables.items()}
        files |= {
            f"{name}.yaml": spec_text(spec, out).encode() for name, spec in results.specs.items()
        }
        if not no_figures:
            progress("Drawing", 0, None)
            files |= _images(results, figure_format)
    folder.save(out, command, files, _provenance(loaded, results))
    if as_json:
        emit(formats.as_json(results.tables))
    else:
        from survmix_cli.output.terminal import as_text

        emit(as_text(results))
    for _, message in results.warnings:
        say("warning", message)
    others = [name for name in files if not name.endswith(".csv")]
    say("saved", f"{', '.join([f'{len(results.tables)} tables', *others])} in {out}")
    return results.gate_failed


def _images(results: Results, kind: str) -> dict[str, bytes]:
    from survmix_cli.output.images import render

    with np.errstate(all="ignore"):
        return {f"{name}.{kind}": render(draw, kind) for name, draw in results.figures.items()}


def _provenance(loaded: Loaded, results: Results) -> dict[str, Any]:
    versions = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "spec_file": loaded.source.name,
        "spec": loaded.written,
        "data_sha256": results.data_sha256,
        "seed": loaded.spec.seed,
        "versions": {"survmix": __version__, "python": platform.python_version()} | versions,
    }

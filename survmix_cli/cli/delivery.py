"""Save a command's results, and show them."""

import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from survmix_cli import __version__
from survmix_cli.errors import listing
from survmix_cli.output import folder, formats
from survmix_cli.output.display import TITLES, shown_columns
from survmix_cli.output.manuscript import WRITERS
from survmix_cli.output.messages import emit, say
from survmix_cli.output.painter import Painter
from survmix_cli.results import Progress, Results, warnings_table
from survmix_cli.spec.writing import spec_text

LIBRARIES = ("numpy", "scipy", "numba", "pandas", "pyarrow", "formulaic")


@dataclass(frozen=True)
class Delivery:
    command: str
    out: Path
    as_json: bool
    paint: Painter | None  # None if no figures are wanted
    figure_format: str
    table_formats: tuple[str, ...]

    def save(self, results: Results, progress: Progress) -> list[str]:
        tables, kind = results.tables, self.figure_format
        images = self._images(results, kind, progress)  # first, since it may add a warning
        files = {f"{name}.csv": formats.as_csv(table) for name, table in tables.items()}
        for suffix in self.table_formats:
            for name, table in _readable(results):
                files[f"{name}.{suffix}"] = WRITERS[suffix](shown_columns(name, table)).encode()
        for name, spec in results.specs.items():
            files[f"{name}.yaml"] = spec_text(spec, self.out).encode()
        files |= {f"{name}.{kind}": image for name, image in images.items()}
        record = _record(results, bool(images))
        if results.sections:
            from survmix_cli.output.page import MEDIA, as_page

            if kind not in MEDIA:
                kind, images = "svg", self._images(results, "svg", progress)
            files["report.html"] = as_page(results, images, kind, record)
        folder.save(self.out, self.command, files, record)
        return list(files)

    def _images(self, results: Results, kind: str, progress: Progress) -> dict[str, bytes]:
        if not (self.paint and results.figures):
            return {}
        progress("Drawing", 0, None)
        with np.errstate(all="ignore"):
            images, missing = zip(*self.paint(list(results.figures.values()), kind), strict=True)
        if lacking := set().union(*missing):
            results.warn(
                "missing-glyphs",
                f"No installed font has {listing(sorted(lacking), 8)}, so the figures show boxes for them. "
                f"Install a font that does, such as Noto Sans CJK, and delete matplotlib's font cache.",
            )
            results.tables["warnings"] = warnings_table(results.warnings)
        return dict(zip(results.figures, images, strict=True))

    def show(self, results: Results, files: list[str]) -> None:
        if self.as_json:
            emit(formats.as_json(results.tables))
        else:
            from survmix_cli.output.terminal import as_text

            emit(as_text(results))
        for _, message in results.warnings:
            say("warning", message)
        others = [name for name in files if Path(name).suffix[1:] not in ("csv", *WRITERS)]
        if results.sections:
            others = [f"{len(others) - 1} figures", "report.html"]
        say("saved", f"{', '.join([f'{len(results.tables)} tables', *others])} in {self.out}")


def _readable(results: Results) -> Iterator[tuple[str, Any]]:
    """The tables for a manuscript. A report's observed and predicted rows stay apart."""
    yield from ((name, table) for name, table in results.items() if name in TITLES and len(table))
    for part in results.sections.values():
        for name in ("curves", "quantiles"):
            if name in part:
                yield f"observed_{name}" if part[name].kind[0] == "observed" else name, part[name]


def _record(results: Results, drawn: bool) -> dict[str, Any]:
    versions = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    versions |= {"matplotlib": version("matplotlib")} if drawn else {}
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        **results.inputs,
        "versions": {"survmix": __version__, "python": platform.python_version()} | versions,
    }

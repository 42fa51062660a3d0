"""Drawing on the other cores. Matplotlib loads there while the analysis runs, and never here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from survmix_cli.output.forks import in_forks, processes, standby
from survmix_cli.results import Drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Painted = list[tuple[bytes, set[str]]]  # each image, and the characters that no font could draw
Painter = Callable[[list[Drawing], str], Painted]


@contextmanager
def painter(jobs: int | None) -> Iterator[Painter]:
    if processes(jobs) == 1:
        yield partial(_paint, jobs=1)
        return
    for library in ("pandas", "scipy.special"):  # both processes need these, so load them once
        import_module(library)
    with standby(partial(_paint, [_blank], "png", 1)) as perform:
        yield lambda drawings, kind: perform(partial(_paint, drawings, kind, jobs))


def _paint(drawings: list[Drawing], kind: str, jobs: int | None) -> Painted:
    import numpy as np

    from survmix_cli.arrays import keep_freed_memory
    from survmix_cli.output.images import render

    keep_freed_memory()
    with np.errstate(all="ignore"):
        return in_forks([partial(render, draw, kind) for draw in drawings], jobs)


def _blank(figure: Figure) -> None:
    """Load the font, and whatever else only the first figure waits for."""
    figure.set_size_inches(1, 1)
    figure.add_subplot()

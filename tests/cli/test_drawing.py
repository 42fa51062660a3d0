"""Figures are the same wherever they are drawn, and survive the loss of a process."""

import io
import os
import sys
from pathlib import Path

import cloudpickle
import matplotlib
import numpy as np
import pytest
from helpers import as_trial, assay, trial
from matplotlib.figure import Figure
from PIL import Image

from survmix_cli.output import images
from survmix_cli.output.forks import in_forks, standby

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux draws in forks")


def test_one_core_and_several_draw_the_same(lab):
    spec, drawn = lab.spec(assay(), location="spray", random=["cage"]), []
    for jobs in (1, 3):
        assert lab.cli("fit", spec, "--jobs", jobs, "--out", jobs).exit_code == 0
        drawn.append({path.name: path.read_bytes() for path in Path(str(jobs)).glob("*.png")})
    assert drawn[0] == drawn[1] and set(drawn[0]) == {"curves.png", "group_effects.png"}


@pytest.mark.parametrize(
    ("data", "keys"),
    [
        (assay(), {"location": "spray", "random": ["cage"]}),
        (assay(), {"distribution": "cox", "hazard": "spray"}),
        (trial(), as_trial("normal")),
    ],
)
def test_a_drawing_is_sent_without_its_job(lab, data, keys):
    """To read a job or a fit, the process that draws would have to load the whole numerical core."""
    figures = lab.run(data, "report", envelope={"simulations": 39}, **keys).figures
    assert figures and b"survmix_cli.assembly" not in cloudpickle.dumps(figures)


def test_a_png_has_the_pixels_and_resolution_of_savefig(lab):
    draw, expected = lab.run(assay(), location="spray").figures["curves"], io.BytesIO()
    with matplotlib.rc_context(images.STYLE):
        draw(figure := Figure(layout="constrained"))
        figure.savefig(expected, dpi=300)
    found = Image.open(io.BytesIO(images.render(draw, "png")[0]))
    assert np.array_equal(found, Image.open(expected).convert("RGB"))
    assert found.info["dpi"] == Image.open(expected).info["dpi"]


@needs_fork
def test_what_a_lost_copy_claimed_is_done_again():
    parent, (lost, dying) = os.getpid(), os.pipe()

    def task():
        if os.getpid() != parent:
            os.write(dying, b"..")
            os._exit(9)
        return os.read(lost, 1)  # waits until a copy has claimed the other task

    assert in_forks([task, task], 2) == [b".", b"."]


@needs_fork
def test_the_standby_works_elsewhere_and_its_errors_are_raised_here():
    with standby(list) as perform:
        copy = perform(os.getpid)
        assert copy != os.getpid()
        with pytest.raises(ZeroDivisionError):
            perform(lambda: 1 / 0)
        assert perform(os.getpid) == os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(copy, 0)

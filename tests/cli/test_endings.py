"""How a run ends when the machine, and not the spec, is at fault."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import assay

from survmix_cli.numerics.replicates import WorkerLost, run_each
from survmix_cli.output import progress


def test_a_killed_worker_is_named_and_is_no_failed_gate(lab, monkeypatch):
    parent = os.getpid()
    monkeypatch.setattr("survmix_cli.numerics.replicates.WORTH_WORKERS", -1)
    with pytest.raises(WorkerLost):
        list(
            run_each(
                lambda _: os.getpid() == parent or os._exit(9), [1, 2, 3, 4], 2, compiled=False
            )
        )

    def lost(job):
        raise WorkerLost

    monkeypatch.setattr("survmix_cli.commands.envelope.run", lost)
    assert "worker process was killed" in lab.refusal(lab.spec("rats"), 4, "envelope")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [["--help"], ["schema"], ["fit", "spec.yaml", "--no-figures"]])
def test_a_full_standard_output_is_said_in_a_line(lab, words):
    lab.spec("rats")
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "survmix_cli", *words]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 4
    said = [line for line in done.stderr.splitlines() if not line.startswith("compiling:")]
    assert said == ["error: cannot write to standard output: No space left on device"]


def test_a_redirected_run_says_now_and_then_what_it_is_doing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET", 0.01)
    said, deadline = "", time.monotonic() + 30
    with progress.progress_bar() as update:
        update("Simulating", 3, 99)
        while "Simulating" not in said and time.monotonic() < deadline:
            said += capsys.readouterr().err
    assert "working: Simulating, 3 of 99" in said


def test_letters_that_no_font_has_are_named(lab):
    data = assay().replace({"spray": {"a": "\U00030000"}})
    result = lab.cli("fit", lab.spec(data, location="spray"))
    assert result.exit_code == 0 and "No installed font has \U00030000" in result.stderr

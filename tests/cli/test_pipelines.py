"""The installed command as a Unix tool."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import ROOT

SURVMIX = str(Path(sys.executable).with_name("survmix"))
FIT = [SURVMIX, "fit", str(ROOT / "specs/rats.yaml"), "--no-figures"]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and POSIX signals")


def start(words, **options):
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_ends_quietly_with_the_results_saved(lab, flags):
    with start([*FIT, *flags]) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141 and Path("results/rats/fit/summary.csv").exists()


def test_no_colour_and_a_narrow_encoding(lab):
    def output(**variables):
        return subprocess.run(
            FIT, env=os.environ | variables, capture_output=True, check=True
        ).stdout

    assert b"\x1b" in output(FORCE_COLOR="1", TERM="xterm", NO_COLOR="")
    assert b"\x1b" not in output(FORCE_COLOR="1", TERM="xterm", NO_COLOR="1")
    assert output(PYTHONIOENCODING="ascii").isascii()


def test_two_runs_at_once_leave_one_whole_set(lab):
    runs = [start([*FIT, "--set", f"distribution={name}"]) for name in ("weibull", "lognormal") * 2]
    assert [run.communicate() and run.returncode for run in runs] == [0] * 4
    record = json.loads(Path("results/rats/fit/run.json").read_text())["runs"]["fit"]
    assert record["spec"]["distribution"] in Path("results/rats/fit/summary.csv").read_text()
    assert subprocess.run(FIT, capture_output=True).returncode == 0


def living(session):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, own = path.read_text().rsplit(")", 1)[1].split()[:4]
        except OSError:
            continue
        found += [path] * (int(own) == session and state != "Z")
    return found


def wait_until(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_leaves_no_worker_behind(lab, stop):
    words = [
        SURVMIX,
        "envelope",
        ROOT / "specs/bees-frailty.yaml",
        "--set",
        "envelope.simulations=9999",
        "--jobs",
        "2",
        "--no-figures",
    ]
    reset = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (a runner may ignore it)
    with start(words, start_new_session=True, preexec_fn=reset) as process:
        assert wait_until(lambda: len(living(process.pid)) >= 4)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        _, said = process.communicate(timeout=30)
    assert wait_until(lambda: not living(process.pid)) and not Path("results").exists()
    if stop == signal.SIGINT:
        assert process.returncode == 130 and b"Traceback" not in said


def test_completion(lab):
    script = subprocess.run([SURVMIX, "completion", "bash"], capture_output=True, text=True).stdout
    ask = f"{script}\nCOMP_WORDS=(survmix env) COMP_CWORD=1; _survmix_completion {SURVMIX}; echo $COMPREPLY"
    assert (
        subprocess.run(["bash", "-c", ask], capture_output=True, text=True).stdout == "envelope\n"
    )


def test_a_first_run_says_once_why_it_waits(lab, tmp_path):
    words = [SURVMIX, "fit", lab.spec("rats", location="rx"), "--no-figures"]
    settings = os.environ | {"SURVMIX_CACHE": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(words, env=settings, capture_output=True, text=True) for _ in "12"
    )
    assert first.stdout == second.stdout and first.returncode == 0
    assert (first.stderr.count("compiling:"), second.stderr.count("compiling:")) == (1, 0)


def test_after_compile_the_examples_do_not_wait(lab):
    assert subprocess.run([SURVMIX, "compile"], capture_output=True).returncode == 0
    for name in "beetles", "wheat-a":
        words = [SURVMIX, "report", ROOT / f"specs/{name}.yaml", "--no-figures"]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0 and "compiling:" not in done.stderr

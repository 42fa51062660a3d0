"""Compiled code is reused, and never when it is stale or damaged."""

import os
import subprocess
import sys

import pytest

CALLEE = """
from survmix_cli.numerics.compiler.kernel import inner

@inner
def answer():
    return {}
"""
CALLER = """
from callee import answer
from survmix_cli.numerics.compiler.kernel import kernel

@kernel
def ask():
    return answer()
"""
SCRIPT = """
from caller import ask
from survmix_cli.numerics.waiting import COMPILING

waits = []
COMPILING.set(lambda: waits.append(1))
print(ask(), "compiled" if waits else "cached")
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)

    def start(cache="cache"):
        settings = os.environ | {"SURVMIX_CACHE": str(tmp_path / cache)}
        words = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.Popen(
            words, cwd=tmp_path, env=settings, stdout=subprocess.PIPE, text=True
        )

    return start


def said(process):
    return process.communicate()[0].strip()


def test_two_first_runs_at_once_then_a_changed_callee_then_a_damaged_file(start, tmp_path):
    assert [said(process)[0] for process in (start(), start())] == ["1", "1"]
    assert said(start()) == "1 cached"
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert said(start()) == "2 compiled"
    for path in tmp_path.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:500])
    assert said(start()) == "2 compiled"


def test_a_cache_that_cannot_be_written_only_costs_time(start):
    assert said(start("caller.py/below a file")) == "1 compiled"

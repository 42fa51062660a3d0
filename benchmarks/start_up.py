"""Whole commands on small inputs, beside the bare imports: python benchmarks/start_up.py"""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from race import seconds

ROOT = Path(__file__).parent.parent
SPEC = ROOT / "specs" / "rats.yaml"
TABLES = "click, filelock, formulaic, numba, pandas, pyarrow.csv, pydantic, rich.table, scipy.special, yaml"
FIGURES = "matplotlib.figure, matplotlib.backends.backend_agg"
SURVMIX = ["-m", "survmix_cli"]
COMMANDS = {
    "--help": [*SURVMIX, "--help"],
    "a spec error": [*SURVMIX, "fit", SPEC, "--set", "locaton=rx"],
    "imports without matplotlib": ["-c", f"import {TABLES}"],
    "fit --no-figures": [*SURVMIX, "fit", SPEC, "--no-figures"],
    "imports with matplotlib": ["-c", f"import {TABLES}, {FIGURES}"],
    "fit": [*SURVMIX, "fit", SPEC],
}

if __name__ == "__main__":
    compileall.compile_dir(ROOT / "survmix_cli", quiet=1)  # as pip has done for the libraries
    with tempfile.TemporaryDirectory() as scratch:
        options = {"capture_output": True, "cwd": scratch}
        rounds = [
            [seconds(subprocess.run, [sys.executable, *c], **options) for c in COMMANDS.values()]
            for _ in range(11)
        ]
    for name, median in zip(COMMANDS, np.median(rounds, axis=0), strict=True):
        print(f"{name}: {median:.2f} s")

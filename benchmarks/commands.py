"""Every command on a 3,000-row assay with a cage effect: python benchmarks/commands.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import workloads
from race import seconds

import survmix_cli
from survmix_cli.api import COMMANDS

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        spec = workloads.save(Path(scratch), "assay", *workloads.assay_3k(np.random.default_rng(3)))
        survmix_cli.run("fit", spec)
        for command in (own for own in COMMANDS if own != "study"):
            words = [sys.executable, "-m", "survmix_cli", command, spec]
            options = {"cwd": scratch, "check": True}
            rounds = [
                (
                    seconds(survmix_cli.run, command, spec),
                    seconds(subprocess.run, words, capture_output=True, **options),
                )
                for _ in range(3)
            ]
            inside, whole = np.median(rounds, axis=0)
            print(
                f"{command}: {inside:.2f} s from Python, {whole:.1f} s as a command with figures",
                flush=True,
            )

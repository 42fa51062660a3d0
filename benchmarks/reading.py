"""Reading a CSV, beside pandas.read_csv: python benchmarks/reading.py [ROWS]"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from race import seconds

from survmix_cli.data.dataset import load_dataset
from survmix_cli.spec.load import load_spec


def numbers(rng, rows):
    return workloads.regression(rng, rows, 10), workloads.WEIBULL | {
        "location": workloads.terms(10)
    }


def labels(rng, rows):
    data = workloads.regression(rng, rows, 1, cages=2000)
    data["spray"] = rng.choice(["témoin", "neem oil", "fungus"], rows)
    return data, workloads.WEIBULL | {"location": "spray + x1", "random": ["cage"]}


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    for make, quoting in ((numbers, csv.QUOTE_MINIMAL), (labels, csv.QUOTE_NONNUMERIC)):
        with tempfile.TemporaryDirectory() as scratch:
            data, spec = make(np.random.default_rng(1), rows)
            loaded = load_spec(workloads.save(Path(scratch), "data", data[:1], spec))
            data.round(6).to_csv(loaded.data_path, index=False, quoting=quoting)
            pairs = [
                (seconds(load_dataset, loaded), seconds(pd.read_csv, loaded.data_path))
                for _ in range(5)
            ]
        ours, theirs = np.median(pairs, axis=0)
        print(
            f"{make.__name__}: {ours:.2f} s, pandas {theirs:.2f} s: {ours / theirs:.2f} of its time"
        )

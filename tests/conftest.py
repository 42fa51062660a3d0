import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from survmix_cli import run
from survmix_cli.cli.main import main

ROOT = Path(__file__).parent.parent
DATA = ROOT / "data"

settings.register_profile(
    "quick",
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def quiet_overflow():
    with np.errstate(all="ignore"):
        yield


class Lab:
    """Writes specs and data into a scratch folder, and runs them."""

    def __init__(self, folder):
        self.folder = folder

    def spec(self, data, options=None, **keys):
        """`data` is a DataFrame, a file's content, or the name of a shipped data set.

        Most tests have a reference for the model as written. Pass `assume=[]` for the safe defaults.
        """
        path = self.folder / "data.csv"
        if isinstance(data, bytes):
            path.write_bytes(data)
        elif isinstance(data, Path):
            path = data
        elif not isinstance(data, str):
            data.to_csv(path, index=False)
        elif "\n" in data:
            path.write_text(data, encoding="utf-8")
        else:
            path = DATA / f"{data}.csv"
        spec = {"data": {"path": str(path), **(options or {})}}
        spec |= {"response": {"time": "time", "event": "status"}, "distribution": "weibull"}
        spec |= {"assume": "all"} | keys
        (self.folder / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        return self.folder / "spec.yaml"

    def run(self, data, command="fit", options=None, **keys):
        return run(command, self.spec(data, options, **keys))

    def cli(self, *words, input=None):
        return CliRunner().invoke(main, list(map(str, words)), input=input, catch_exceptions=False)

    def json(self, *words, input=None):
        result = self.cli(*words, "--json", "--no-figures", input=input)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def refusal(self, spec, code=2, command="fit"):
        result = self.cli(command, spec, "--out", self.folder / "refused")
        assert result.exit_code == code, result.output
        assert not result.stdout
        assert not (self.folder / "refused").exists()
        return result.stderr


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path)

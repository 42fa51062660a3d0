"""Every distribution, added part, random structure, method and response form, on generated data.

python tests/grid.py pairs    every command, on cells that cover each pair of choices
python tests/grid.py models   `fit`, on every model, with the response forms in turn
python tests/grid.py tables   the manual's tables of what works with what

Commands may be named after the first two.
"""

import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from survmix_cli import EstimationError, InputError, run
from survmix_cli.api import COMMANDS
from survmix_cli.families import CATALOGUE
from survmix_cli.output import formats, terminal
from survmix_cli.spec import method_limits
from survmix_cli.spec.load import load_spec

PARTS = {
    "plain": {},
    "scale": {"scale": "x"},
    "incidence": {"incidence": "spray"},
    "strata": {"strata": ["sex"]},
    "zero_inflation": {"zero_inflation": 1},
    "natural_mortality": {"natural_mortality": 1, "control": {"dose": 0}},
    "quasi": {"quasi": True},
    "link": {},
    "transform": {"transform": "log"},
}
OTHER_LINK = {"trials": "probit", "proportion": "cloglog", "real": "log"}
LAWS = (
    "log-gamma",
    "skew-normal",
    "mixture",
    "gamma",
    "beta",
    "inverse-gaussian",
    "positive-stable",
)
RANDOM = ("none", "intercept", "nested", "crossed", "slope", "two predictors", *LAWS)
METHODS = ("default", *method_limits.METHODS)
DAYS = range(2, 16, 2)
FORMS = {
    "bare": "y",
    "weighted": None,
    "successes": {"successes": "y", "trials": "n"},
    "failures": {"successes": "y", "failures": "rest"},
    "censored": {"time": "time", "event": "event"},
    "censor_at": {"time": "y", "censor_at": 14},
    "entry": {"time": "time", "event": "event", "entry": "entry"},
    "interval": {"lower": "lower", "upper": "upper"},
    "checked_every": {"time": "day", "event": "event", "checked_every": 2},
    "wide sheet": {"inspections": {f"d{d}": d for d in DAYS}, "counts": "new", "at_start": "n"},
    "long sheet": {"time": "day", "count": "dead", "counts": "new", "unit": ["cage", "x", "sex"]}
    | {"at_start": "n"},
}
QUICK = {"envelope": {"simulations": 19}, "diagnose": {"replicates": 4, "simulations": 19}}


class Cell(NamedTuple):
    distribution: str
    part: str
    random: str
    method: str
    form: str

    @property
    def support(self):
        return CATALOGUE[self.distribution].support

    @property
    def main(self):
        return CATALOGUE[self.distribution].predictors[0]

    @property
    def response(self):
        usual = {"lifetime": "censored", "trials": "successes"}.get(self.support, "bare")
        return FORMS[self.form] or FORMS[usual]

    @property
    def spec(self):
        spec = {"response": self.response, "distribution": self.distribution}
        spec |= {self.main: "spray + x", "random": self.effects} | PARTS[self.part] | QUICK
        if self.part == "link":
            spec["link"] = OTHER_LINK.get(self.support, "sqrt")
        if self.method != "default":
            options = {"gee": {"cluster": "cage", "correlation": "exchangeable"}}
            spec["method"] = {"name": self.method} | options.get(self.method, {})
        return spec | {
            "data": {"path": "-"} | ({"weights": "w"} if self.form == "weighted" else {})
        }

    @property
    def effects(self):
        others = [*CATALOGUE[self.distribution].predictors[1:], "scale"]
        second = self.part if self.part in ("incidence", "zero_inflation") else others[0]
        return {
            "none": [],
            "intercept": ["cage"],
            "nested": ["block/cage"],
            "crossed": ["block", "shelf"],
            "slope": [{"group": "cage", self.main: "1 + x"}],
            "two predictors": [{"group": "cage", self.main: 1, second: 1, "correlated": False}],
        }.get(self.random, [{"group": "cage", "distribution": self.random}])


def refusal(cell):
    """Why the spec alone is refused, if it is."""
    try:
        load_spec(cell.spec, (), None, None, True, False)
    except InputError as error:
        return str(error)
    return None


def forms_of(distribution):
    if (support := CATALOGUE[distribution].support) == "lifetime":
        return [form for form in FORMS if form not in ("successes", "failures")]
    return ["successes", "failures", "weighted"] if support == "trials" else ["bare", "weighted"]


@cache
def cells():
    """Those that a spec may ask for."""
    models = product(CATALOGUE, PARTS, RANDOM, METHODS)
    allowed = [own for own in models if not refusal(Cell(*own, "weighted"))]
    whole = (Cell(*own, form) for own in allowed for form in forms_of(own[0]))
    return [cell for cell in whole if cell.form != "entry" or not refusal(cell)]


def covering_pairs():
    """Greedily, until every pair of choices that occurs at all is in some cell."""
    waiting = [cells()[i] for i in np.random.default_rng(0).permutation(len(cells()))]
    pairs = {cell: set(combinations(enumerate(cell), 2)) for cell in waiting}
    missing, chosen = set().union(*pairs.values()), []
    while missing:
        waiting = [cell for cell in waiting if pairs[cell] & missing]
        chosen.append(max(waiting[:400], key=lambda cell: len(pairs[cell] & missing)))
        missing -= pairs[chosen[-1]]
    return chosen


def each_model():
    forms = {}
    for cell in cells():
        forms.setdefault(cell[:4], []).append(cell)
    return [own[turn % len(own)] for turn, own in enumerate(forms.values())]


KINDS = {  # a model that stands for each kind
    "parametric lifetimes": ("weibull", "plain"),
    "parametric cure": ("weibull", "incidence"),
    "`cox`": ("cox", "plain"),
    "`cox` cure": ("cox", "incidence"),
    "`normal`": ("normal", "plain"),
    "`gamma`, `beta`": ("gamma", "plain"),
    "`binomial`, `poisson`": ("poisson", "plain"),
    "`negative-binomial`, `beta-binomial`": ("negative-binomial", "plain"),
    "`quasi`": ("poisson", "quasi"),
    "`zero_inflation`, `natural_mortality`": ("poisson", "zero_inflation"),
}


def tables():
    """The manual's, of what a spec may ask for."""
    effects = {name: name for name in RANDOM[1:6]} | {
        "flexible distribution": "mixture",
        "frailty or conjugate": "gamma",
    }
    by_effects = {title: [(own, "default")] for title, own in effects.items()}
    by_method = {
        f"`{name}`": [("none" if name in ("ml", "gee") else "intercept", name)]
        for name in METHODS[1:]
    }
    for columns in by_effects, by_method:
        lines = ["| " + " | ".join(["model", *columns]) + " |", "|---|" + ":-:|" * len(columns)]
        for kind, model in KINDS.items():
            works = [
                any(not refusal(Cell(*model, *own, "weighted")) for own in options)
                for options in columns.values()
            ]
            lines.append("| " + " | ".join([kind, *("✓" if own else "" for own in works)]) + " |")
        yield "\n".join(lines)


def generate(cell):
    """Eight blocks of three cages. Spray b raises the response or lengthens life; c does nothing."""
    rng, each = np.random.default_rng(1), 16 if cell.support == "lifetime" else 8
    block, spray, place = np.indices((8, 3, each)).reshape(3, -1)
    cage, x, size = 3 * block + spray, np.array([-1, -0.3, 0.3, 1])[place % 4], len(block)
    shelf, (a, b, c) = (block + 2 * spray) % 6, rng.normal(0, 0.15, (3, 24))
    eta = 0.8 * (spray == 1) + 0.25 * x + a[cage] + b[block] + c[shelf] + c[cage] * x
    frame = pd.DataFrame({"block": block, "cage": cage, "shelf": shelf, "x": x, "w": 1 + place % 2})
    frame = frame.assign(
        spray=np.array(list("abc"))[spray], sex=np.array(["f", "m"])[place // 4 % 2]
    )
    if cell.support != "lifetime":
        return _values(cell, frame.assign(dose=1 * (place > 0)), eta, rng)
    z = 0.55 * rng.standard_normal(size) + 0.5 * np.log(rng.exponential(size=size))
    y = np.exp(1.5 + eta + 0.7 * z)
    if cell.part == "incidence" and cell.form != "bare":
        y = np.where(rng.random(size) < 0.3, 99, 0.6 * y)
    return _times(cell, frame.assign(y=y), rng)


def _values(cell, frame, eta, rng):
    share = rng.beta(20 * (p := special.expit(2 * eta - 1)), 20 * (1 - p))
    share = np.where(frame.dose | (cell.part != "natural_mortality"), share, 0)
    y = {
        "real": 3 + eta + rng.normal(0, 0.4, len(eta)),
        "positive": np.exp(eta) * rng.gamma(6, 1, len(eta)),
        "count": rng.poisson(np.exp(eta) * rng.gamma(8, 1, len(eta))),
        "trials": rng.binomial(25, share + 0.1 * (1 - share)),
        "proportion": share,
    }[cell.support]
    y = y * (rng.random(len(y)) > 0.2) if cell.part == "zero_inflation" else y
    return frame.assign(y=y, n=25, rest=25 - y)


def _times(cell, frame, rng):
    day, event = np.minimum(2 * np.ceil(frame.y / 2), 14), frame.y <= 14
    frame = frame.assign(time=frame.y.clip(upper=14), event=event * 1, day=day)
    frame = frame.assign(lower=np.where(event, day - 2, 14), upper=day.where(event))
    if cell.form == "entry":
        frame = frame.assign(entry=rng.uniform(0, 1.5, len(frame))).query("entry < time")
    if "sheet" not in cell.form:
        return frame
    keys = ["block", "cage", "shelf", "spray", "x", "sex"]
    counts = frame.assign(n=1, **{f"d{d}": event & (day == d) for d in DAYS})
    wide = counts.groupby(keys)[["n", *(f"d{d}" for d in DAYS)]].sum().reset_index()
    if cell.form == "wide sheet":
        return wide
    long = wide.melt([*keys, "n"], var_name="day", value_name="dead")
    return long.assign(day=long.day.str[1:].astype(int))


def answering(command, spec, data):
    """With the safe defaults; and if anything is asked, with the answer that keeps the model."""
    try:
        return run(command, spec, data, jobs=1)
    except InputError as error:
        if not (stated := re.findall(r"`assume: \[([-a-z]+)\]`", str(error))):
            raise
    return run(command, spec | {"assume": stated}, data, jobs=1)


def outcome(cell, command, figures=False):
    """`done`, or the refusal. A wrong result fails an assertion."""
    study = {"study": {"replicates": 2}} if command == "study" else {}
    try:
        tables = answering(command, cell.spec | study, generate(cell))
    except InputError as error:
        return f"refused: {error}"
    check(cell, tables)
    formats.as_json(tables.tables), terminal.as_text(tables)
    for draw in tables.figures.values() if figures else ():
        with np.errstate(all="ignore"):
            draw(Figure(layout="constrained"))
    left_out = tables["warnings"].query("code in ('left-out', 'not-fitted')").message
    return "; ".join(["done", *left_out])


def check(cell, tables):
    for name, table in tables.items():
        if "p_value" in table:
            assert table.p_value.dropna().between(0, 1).all(), name
        centre = [own for own in ("mean", "mortality", "survival", "estimate") if own in table]
        if "conf_low" in table and centre and "kind" not in table:
            value, slack = table[centre[0]], 1e-6
            assert not (
                (table.conf_low > value + slack) | (table.conf_high < value - slack)
            ).any(), name
    side = -1 if cell.distribution == "cox" else 1
    if "coefficients" in tables:
        own = tables["coefficients"].query(f"predictor == '{cell.main}'").set_index("term")
        b = own.loc["spray[b]"]
        assert min(side * b.conf_low, side * b.conf_high) > 0, "spray b's effect is missed"
        assert abs(own.estimate["spray[c]"]) < abs(b.estimate) / 2, "spray c has no effect"
    if "means" in tables:
        own = tables["means"].tail(3)
        assert own.spray[(side * own.estimate).idxmax()] == "b"
    if "predictions" in tables:
        assert tables["predictions"].spray[tables["predictions"]["mean"].idxmax()] == "b"
    if "mortality" in tables:
        assert tables["mortality"].groupby("spray").mortality.mean().idxmin() == "b"
    if "performance" in tables:
        own = tables["performance"].set_index("parameter").loc[f"{cell.main}:spray[b]"]
        assert abs(own.bias) < abs(own.truth) and not own.failed


def _attempt(task):
    began = time.perf_counter()
    try:
        found = outcome(*task)
    except EstimationError as error:
        found = f"NO ESTIMATE: {error}"
    except Exception as error:
        place = error.__traceback__
        while place.tb_next:
            place = place.tb_next
        found = f"FAULT: {error!r} at {place.tb_frame.f_code.co_filename}:{place.tb_lineno}"
    return (
        f"{time.perf_counter() - began:.1f} | {' | '.join(task[0])} | {task[1]} | {found[:400]!r}"
    )


if __name__ == "__main__" and sys.argv[1] == "tables":
    print(*tables(), sep="\n\n")
elif __name__ == "__main__":
    chosen = covering_pairs() if sys.argv[1] == "pairs" else each_model()
    commands = sys.argv[2:] or (COMMANDS if sys.argv[1] == "pairs" else ["fit"])
    chosen.sort(key=lambda cell: cell.method == "bayes")  # much the slowest
    tasks = [(cell, own, not turn % 10) for turn, cell in enumerate(chosen) for own in commands]
    with ProcessPoolExecutor() as pool:
        for line in pool.map(_attempt, tasks):
            print(line, flush=True)

"""Whether follow-up was long enough to tell cure from a late event (Maller and Zhou 1994)."""

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, members
from survmix_cli.assembly.columns import cross, treatments
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.lifetimes import Lifetimes
from survmix_cli.errors import listing, quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.results import Results

MOST_CELLS = 200
COLUMNS = ["treatment", "n", "events", "last_event", "last_time"]
COLUMNS += ["plateau", "recent_events", "p_value"]


def _evidence(times: Lifetimes, weights: Array) -> tuple[int, int, float, float, int, int, float]:
    """One row of `follow_up`. A long plateau is evidence if many events fell in as long a time just before it."""
    n, events, end = weights.sum(), weights @ times.event, times.last_seen.max()
    if not events:
        return int(n), 0, np.nan, end, int(n), 0, np.nan
    last = times.upper[times.event].max()
    recent = weights @ ((times.upper > 2 * last - end + 1e-9 * end) & times.event)
    plateau = weights @ (~times.event & (times.lower >= last))
    p_value = (1 - recent / n) ** n if events < n else np.nan
    return int(n), int(events), last, end, int(plateau), int(recent), p_value


def follow_up_table(fitted: Fitted) -> pd.DataFrame:
    dataset = fitted.job.dataset
    codes, cells = cross(dataset, treatments(dataset, {"incidence": fitted.formulas["incidence"]}))
    parts: dict[str, Array | slice] = {"all": slice(None)}
    if 1 < len(cells) <= MOST_CELLS:
        names = (", ".join(cell) + " " * (cell == ("all",)) for cell in cells)
        parts |= zip(names, members(codes), strict=True)
    times, weights = dataset.lifetimes, dataset.weights
    rows = [(name, *_evidence(times[part], weights[part])) for name, part in parts.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def check_follow_up(fitted: Fitted, basis: str, results: Results) -> None:
    """Test for a plateau, and warn if there is none. `basis` is what the fractions then rest on."""
    table = follow_up_table(fitted)
    whole = next(table.itertuples())
    results.tests.append(("short-follow-up", "all", whole.recent_events, None, whole.p_value))
    short = table[table.p_value > 0.05].treatment.tolist()
    if "all" in short:
        only = f" That holds for {listing(map(quoted, short[1:]), 6)}; the others level off."
        only *= bool(1 < len(short) < table.p_value.count())
        results.warn(
            "short-follow-up",
            f"Follow-up is too short to tell cure from a late event: it ended at {show(whole.last_time)}, and the "
            f"last event was at {show(whole.last_event)} (Maller and Zhou's p = {whole.p_value:.2g}). The fractions "
            f"rest on {basis}, and 'cured' may mean no more than alive at the end.{only}",
        )
    elif short:
        finding = f"The curves of {listing(map(quoted, short), 6)} show no clear plateau"
        see = "The evidence is in the table `follow_up` of `fit`."
        results.warn("short-follow-up", f"{finding}, so their fractions lean on the model. {see}")

"""Tables and notes for a person to read."""

import math
import os
from typing import Any

from pandas import DataFrame
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from survmix_cli.output.formats import plain_columns
from survmix_cli.output.messages import printable
from survmix_cli.results import Results

TITLES = {
    "data": "Data",
    "trace": "Selection",
    "summary": "Model",
    "coefficients": "Coefficients",
    "anova": "Type III tests",
    "time_ratios": "Time ratios",
    "random": "Random effects",
    "simulations": "Envelope",
    "tests": "Tests",
}
HEADINGS = {
    "std_error": "SE",
    "adjusted_std_error": "adj. SE",
    "conf_low": "2.5%",
    "conf_high": "97.5%",
    "p_value": "p",
}
HEADINGS |= {"statistic": "stat", "item": "", "count": "", "detail": ""}
TWO_DECIMALS = ("loglik", "aic", "bic", "statistic", "lr")
MOST_ROWS = 80


def as_text(results: Results) -> str:
    """Tables with a row for each group or individual are left to their files."""
    plain = bool(os.environ.get("NO_COLOR"))
    console = Console(
        markup=False, emoji=False, highlight=False, color_system=None if plain else "auto"
    )
    if not console.is_terminal:
        console.width = 200
    with console.capture() as captured:
        for name, table in results.tables.items():
            if name in TITLES and len(table):
                console.print(Text(TITLES[name], "bold"))
                console.print(
                    _line(table) if name == "summary" else _table(table.head(MOST_ROWS), console)
                )
                if len(table) > MOST_ROWS:
                    console.print(f"… and {len(table) - MOST_ROWS} more rows in {name}.csv")
                console.print()
        for note in results.notes:
            console.print(printable(note))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _line(table: DataFrame) -> Text:
    pairs = [(name, values[0]) for name, values in plain_columns(table).items()]
    shown = [f"{name} {_cell(name, value)}" for name, value in pairs if value is not None]
    split = next(place for place, text in enumerate(shown) if text.startswith("loglik"))
    return Text("   ".join(shown[:split]) + "\n" + "   ".join(shown[split:]))


def _table(frame: DataFrame, console: Console) -> Table:
    columns = {n: v for n, v in plain_columns(frame).items() if any(x is not None for x in v)}
    cells = {name: [_cell(name, value) for value in values] for name, values in columns.items()}
    headings = [HEADINGS.get(name, name) for name in columns]
    width = sum(max(map(len, [h, *c])) + 3 for h, c in zip(headings, cells.values(), strict=True))
    roomy = width <= console.width
    table = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, int(roomy)),
        show_header=any(headings),
        header_style="",
    )
    for heading, (name, values) in zip(headings, columns.items(), strict=True):
        if any(isinstance(value, str) for value in values):
            table.add_column(printable(heading), overflow="fold")
        else:  # a number is never cut or wrapped
            least = max(map(len, cells[name]))
            table.add_column(heading, justify="right", no_wrap=True, min_width=least)
    for row in zip(*cells.values(), strict=True):
        table.add_row(*map(Text, row))
    return table


def _cell(column: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return printable(str(value))
    if column == "p_value":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column in TWO_DECIMALS:
        return f"{value:.2f}"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.3g}"
    magnitude = math.floor(math.log10(abs(value)))
    return f"{value:.{max(3 - magnitude, 0) if magnitude >= -1 else 2 - magnitude}f}"

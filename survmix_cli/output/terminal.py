"""Tables and notes on the terminal."""

import os

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from survmix_cli.output.display import TITLES, Shown, rows_left_out, shown_columns
from survmix_cli.output.messages import printable
from survmix_cli.results import Results

MOST_ROWS = 60


def as_text(results: Results) -> str:
    colours = None if os.environ.get("NO_COLOR") else "auto"
    console = Console(markup=False, emoji=False, highlight=False, color_system=colours)  # type: ignore[arg-type]
    if not console.is_terminal:
        console.width = 200
    with console.capture() as captured:
        for name, table in results.tables.items():
            if name in TITLES and len(table) and not results.methods:
                columns = shown_columns(name, table, MOST_ROWS)
                console.print(Text(TITLES[name], "bold"))
                body = _pairs(columns) if name == "summary" else _table(columns, console.width)
                console.print(body)
                if more := rows_left_out(name, table, MOST_ROWS):
                    console.print(more)
                console.print()
        for note in [results.methods] if results.methods else results.notes:
            console.print(printable(note))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _pairs(columns: list[Shown]) -> Text:
    pairs = [f"{column.heading} {column.cells[0]}" for column in columns]
    split = 1 + max(j for j, c in enumerate(columns) if c.heading in ("dropped", "events"))
    return Text("   ".join(pairs[:split]) + "\n" + "   ".join(pairs[split:]))


def _table(columns: list[Shown], room: int) -> Table:
    widths = [max(map(len, [column.heading, *column.cells])) for column in columns]
    padding = 0, int(sum(widths) + 3 * len(widths) <= room)
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding, header_style=""
    )
    for column in columns:
        if column.numeric:  # a number is never cut or wrapped
            width = max(map(len, column.cells))
            table.add_column(column.heading, justify="right", no_wrap=True, min_width=width)
        else:
            table.add_column(column.heading, overflow="fold")
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, row))
    return table

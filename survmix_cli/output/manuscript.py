"""Tables to paste into a manuscript, rounded as on the terminal."""

import re
from collections.abc import Callable

from survmix_cli.output.display import Shown

LATEX = {c: "\\" + c for c in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar{}"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "Δ": r"$\Delta$"}


def _rows(columns: list[Shown], escape: Callable[[str], str]) -> list[list[str]]:
    cells = [[column.heading, *column.cells] for column in columns]
    return [list(map(escape, row)) for row in zip(*cells, strict=True)]


def as_markdown(columns: list[Shown]) -> str:
    heading, *rows = _rows(columns, lambda text: re.sub(r"([\\`*_\[\]<>|$~&^@])", r"\\\1", text))
    rule = ["--:" if column.numeric else ":--" for column in columns]
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows))


def as_latex(columns: list[Shown]) -> str:
    """Write a tabular for the booktabs package."""
    escapes = str.maketrans(LATEX)
    rows = _rows(columns, lambda text: re.sub(r"^-(?=\d)", "$-$", text.translate(escapes)))
    heading, *lines = (" & ".join(row) + r" \\" for row in rows)
    layout = "".join("r" if column.numeric else "l" for column in columns)
    head = rf"\begin{{tabular}}{{{layout}}}", r"\toprule", heading, r"\midrule"
    return "\n".join([*head, *lines, r"\bottomrule", r"\end{tabular}", ""])


WRITERS = {"md": as_markdown, "tex": as_latex}

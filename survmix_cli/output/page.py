"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from survmix_cli.output.display import TITLES, rows_left_out, shown_columns
from survmix_cli.output.formats import DPI
from survmix_cli.output.messages import printable
from survmix_cli.results import Results, tests_table
from survmix_cli.spec.writing import block

MOST_ROWS = 120
MEDIA = {"png": "image/png", "svg": "image/svg+xml"}
CAPTIONS = {
    "observed": "The data, without a model.",
    "groups": "Each group's observed survival, behind that of its treatment.",
    "curves": "Fitted survival over the observed curves.",
    "group_effects": "Predicted group effects, with 95% intervals.",
    "predicted": "Predictions, with 95% intervals.",
    "quantiles": "Predicted quantiles, with 95% intervals.",
    "cumulative_hazards": "Predicted cumulative hazards.",
    "ratio_curves": "Hazard ratios within a group, and in the population, where the frail have their events first.",
    "frailty_profile": "The profile likelihood of the frailty. Its 95% interval lies below the dashed line.",
    "schoenfeld": "Scaled Schoenfeld residuals. Under proportional hazards the trend is level.",
    "susceptible": "The same for the susceptible alone. Each observed curve is stretched to end with the fitted one.",
    "fractions": "The fraction that is susceptible, with 95% intervals. The rest are cured.",
    "incidence_means": "Estimated marginal probabilities of being susceptible, with 95% intervals.",
    "fitted": "The data, with the fitted means and their 95% intervals.",
    "doses": "The dose for each response, with Fieller's 95% limits.",
    "means": "Estimated marginal means, with 95% intervals.",
    "comparison": "Each model's fitted survival over the observed curves.",
    "envelope": "Half-normal plot of the residuals, with its simulated pointwise band.",
    "global_envelope": "Signed residuals against the global envelope. A point outside it is evidence of misfit.",
    "residuals": "Residuals. A true model follows the dashed lines.",
    "group_quantiles": "Predicted group effects against normal quantiles.",
    "profiles": "Profile likelihoods. Where one departs from the Wald lines, that interval is only rough.",
    "influence": "How far the coefficients move when each group, or else each row, is left out.",
    "sensitivity": "Coefficients refitted to resampled or perturbed data.",
    "gradient": "The gradient function. It stays near 1 if the random effects follow their distribution.",
}


def as_page(results: Results, images: dict[str, bytes], kind: str, record: dict[str, Any]) -> bytes:
    loader = jinja2.PackageLoader("survmix_cli.output", ".")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    sections = [
        {
            "title": title,
            "tables": list(_tables(part)),
            "notes": map(printable, part.notes),
            "figures": [_figure(n, images[n], kind) for n in part.figures if n in images],
        }
        for title, part in results.sections.items()
    ]
    page = templates.get_template("page.html").render(
        title=printable(Path(record["spec_file"]).stem),
        methods=printable(results.methods),
        warnings=[printable(message) for _, message in results.warnings],
        sections=sections,
        record=record,
        spec=block(record["spec"]),
    )
    return page.encode("utf-8", "replace")


def _figure(name: str, image: bytes, kind: str) -> dict[str, Any]:
    """Embed an image. All are shown at one scale, so that their text is of one size."""
    pixels = int.from_bytes(image[16:20]) if kind == "png" else 0  # an SVG knows its own size
    source = f"data:{MEDIA[kind]};base64,{b64encode(image).decode()}"
    width = round(pixels / DPI * 104)
    return {"source": source, "caption": CAPTIONS.get(name, name), "width": width}


def _tables(part: Results) -> Iterator[dict[str, Any]]:
    for name, table in (part.tables | {"tests": tests_table(part.tests)}).items():
        if name in TITLES and len(table):
            columns = shown_columns(name, table, MOST_ROWS)
            cells = [[(cell, column.numeric) for cell in column.cells] for column in columns]
            rows, more = zip(*cells, strict=True), rows_left_out(name, table, MOST_ROWS)
            yield {"title": TITLES[name], "columns": columns, "rows": rows, "more": more}

"""Workbooks, Parquet, dates and clock times."""

import io
import zipfile
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from helpers import assay, loglik, row
from odf import table
from odf.opendocument import load

DATA = assay(cages=4, insects=8).assign(mass=lambda d: (d.x + 5.001).round(3))
MODEL = {"location": "spray + mass", "random": ["cage"]}


def as_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def xls(buffer):
    book = xlwt.Workbook()
    tab = book.add_sheet("assay")
    for i, cells in enumerate([list(DATA), *DATA.to_numpy().tolist()]):
        for j, cell in enumerate(cells):
            tab.write(i, j, cell)
    book.save(buffer)


def workbook(**tabs):
    book = openpyxl.Workbook()
    for name, rows in tabs.items():
        tab = book.create_sheet(name)
        for cells in rows:
            tab.append(cells)
    return book


ROWS = [list(DATA), *DATA.to_numpy().tolist()]
WRITERS = {
    "xlsx": lambda buffer: DATA.to_excel(buffer, index=False, startrow=3, startcol=2),
    "ods": lambda buffer: DATA.to_excel(buffer, index=False, engine="odf"),
    "xls": xls,
    "parquet": DATA.astype({"spray": "category", "status": bool, "mass": "float32"}).to_parquet,
    "a later sheet": workbook(notes=[["about the time"]], assay=ROWS).save,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_result_of_the_csv(lab, kind):
    assert lab.run(as_bytes(WRITERS[kind]), **MODEL)["coefficients"].equals(
        lab.run(DATA, **MODEL)["coefficients"]
    )


def test_a_workbook_on_standard_input(lab):
    tables = lab.json("fit", lab.spec(DATA), "--data", "-", input=as_bytes(WRITERS["xlsx"]))
    assert tables["summary"][0]["n"] == 32


def test_sheets_that_look_alike_must_be_named(lab):
    content = as_bytes(workbook(May=ROWS, June=ROWS[:20]).save)
    assert "'May', 'June'" in lab.refusal(lab.spec(content))
    assert "Did you mean 'June'" in lab.refusal(lab.spec(content, {"sheet": "Juin"}))
    assert lab.run(content, options={"sheet": "June"})["summary"].n[0] == 19


def test_merged_labels_fill_their_rows_and_errors_name_theirs(lab):
    book = workbook(assay=ROWS)
    for first in range(2, 34, 8):
        book["assay"].merge_cells(f"B{first}:B{first + 7}")
    assert loglik(lab.run(as_bytes(book.save), **MODEL)) == loglik(lab.run(DATA, **MODEL))
    book["assay"]["D7"] = "#DIV/0!"
    message = lab.refusal(lab.spec(as_bytes(book.save)))
    assert "sheet 'assay', row 7" in message and "#DIV/0!" in message


def test_a_small_workbook_cannot_ask_for_a_vast_grid(lab):
    book = workbook(assay=ROWS)
    book["assay"]["XFD1048576"] = 1
    assert "over the limit" in lab.refusal(lab.spec(as_bytes(book.save)))
    vast = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(as_bytes(WRITERS["ods"]))) as old,
        zipfile.ZipFile(vast, "w") as new,
    ):
        for name in old.namelist():
            repeated = b'<table:table-row table:number-rows-repeated="9000000">'
            new.writestr(name, old.read(name).replace(b"<table:table-row>", repeated))
    assert "over the limit" in lab.refusal(lab.spec(vast.getvalue()))


@pytest.mark.parametrize("kind", ["xlsx", "xls", "parquet"])
def test_a_damaged_file_is_refused(lab, kind):
    assert "data.csv" in lab.refusal(lab.spec(as_bytes(WRITERS[kind])[:1500]))


DAYS = DATA.assign(time=np.ceil(DATA.time))
SOWN = pd.Timestamp("2024-02-25") + pd.to_timedelta(DATA.cage, "D")
DATED = DAYS.assign(sown=SOWN, ended=SOWN + pd.to_timedelta(DAYS.time, "D"))
FROM_DATES = {"start": "sown", "end": "ended", "event": "status"}


@pytest.mark.parametrize(
    "style",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%Y%m%d",
        "%d %b %Y",
        "%d-%b-%y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p",
        "xlsx",
    ],
)
def test_dates_in_any_usual_style_give_days(lab, style):
    written = as_bytes(DATED.to_excel) if style == "xlsx" else DATED.to_csv(date_format=style)
    tables = lab.run(written, response=FROM_DATES)
    assert loglik(tables) == loglik(lab.run(DAYS))
    assert row(tables["data"], item="individuals").detail.startswith("times from 1 to 12 days")


def test_one_start_for_all_and_another_unit(lab):
    response = {"start": "2024-02-25", "end": "ended", "time_unit": "hours"}
    hours = DAYS.assign(time=24 * (DAYS.time + DAYS.cage))
    assert loglik(lab.run(DATED, response=response)) == loglik(lab.run(hours, response="time"))


def test_dates_that_read_two_ways_are_not_guessed(lab):
    text = "sown,ended,status\n01/02/2024,03/02/2024,1\n01/02/2024,04/02/2024,1\n01/02/2024,09/02/2024,1\n"
    assert "time_format: d/m/y" in lab.refusal(lab.spec(text, response=FROM_DATES))
    stated = lab.run(text, response=FROM_DATES | {"time_format": "d/m/y"})
    assert loglik(stated) == loglik(lab.run("time\n2\n3\n8\n", response="time"))


@pytest.mark.parametrize(
    ("cell", "response", "says"),
    [
        ("2024-01-30", FROM_DATES, "before the start"),
        ("2024-02-30", FROM_DATES, "not a full"),
        ("March 2024", FROM_DATES, "not a full"),
        ("12", FROM_DATES, "not a full"),
    ],
)
def test_a_wrong_date_is_named_by_its_line(lab, cell, response, says):
    text = f"sown,ended,status\n2024-02-01,2024-02-09,1\n2024-02-01,{cell},1\n"
    message = lab.refusal(lab.spec(text, response=response))
    assert "line 3" in message and says in message


def test_dates_without_a_start_ask_for_one(lab):
    assert "`start:" in lab.refusal(lab.spec(DATED, response="ended"))


def test_stopwatch_times(lab):
    def run(text, **keys):
        return loglik(lab.run(text, response={"time": "t", **keys}))

    seconds, clock = "t\n65\n3599.5\n90000\n", "t\n0:01:05\n00:59:59.5\n25:00:00\n"
    cells = [["t"], *([timedelta(seconds=s)] for s in (65, 3599.5, 90000))]
    assert run(clock) == run(seconds) == run(as_bytes(workbook(assay=cells).save))
    assert run("t\n1:05\n59:59.5\n1500:00\n", time_format="m:ss") == run(seconds)
    assert "time_format: h:mm" in lab.refusal(lab.spec("t\n1:05\n2:30\n", response="t"))
    assert "time_unit" in lab.refusal(lab.spec(clock, response={"time": "t", "censor_at": 60}))


def test_survivors_without_times_are_not_dropped_in_silence(lab):
    data = assay()
    assert "censor_at" in lab.refusal(lab.spec(data.assign(time=data.time.where(data.status == 1))))


def test_one_slip_does_not_decide_the_order_of_day_and_month(lab):
    rows = [f"01/03/2024,{day:02}/03/2024,1" for day in range(2, 13)]
    text = "\n".join(["sown,ended,status", *rows, "01/03/2024,03/13/2024,1"])
    assert "time_format" in lab.refusal(lab.spec(text, response=FROM_DATES))


def test_a_formula_that_was_never_calculated_is_not_an_empty_cell(lab):
    book = workbook(assay=ROWS)
    book["assay"]["D7"] = "=1+2"
    assert "row 7: the formula under 'time' has no saved value" in lab.refusal(
        lab.spec(as_bytes(book.save))
    )


def test_labels_merged_in_an_ods_fill_their_rows(lab):
    document = load(io.BytesIO(as_bytes(WRITERS["ods"])))
    for place, line in enumerate(document.getElementsByType(table.TableRow)[1:]):
        spray = line.childNodes[1]
        if place % 8:
            line.insertBefore(table.CoveredTableCell(), spray)
            line.removeChild(spray)
        else:
            spray.setAttribute("numberrowsspanned", 8)
    assert loglik(lab.run(as_bytes(document.write), **MODEL)) == loglik(lab.run(DATA, **MODEL))


def test_a_flag_of_marks_and_blanks_is_not_dropped_in_silence(lab):
    data = assay()
    assert "fill them with 0" in lab.refusal(
        lab.spec(data.assign(status=data.status.where(data.status == 1)))
    )

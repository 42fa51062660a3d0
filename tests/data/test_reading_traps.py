"""Files that could be read wrongly without a word."""

import io
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from helpers import assay, loglik, row
from pyarrow import parquet

from survmix_cli import InputError, run
from survmix_cli.data.files.workbook import spell
from survmix_cli.data.responses.dates import moment
from survmix_cli.data.terms import expand
from survmix_cli.spec.formula import parse_formula


def steps(lab, data, options=None, **response):
    return lab.run(data, "describe", options, response=response, assume=[])["steps"]


def test_times_that_differ_by_rounding_error_are_one_time(lab):
    clean = pd.DataFrame({"entry": [0, 0, 0.3, 0.3], "time": [0.3, 0.7, 0.7, 2 / 3], "dead": 1})
    noisy = clean.assign(
        entry=(clean.entry + 45000) - 45000, time=clean.time + np.array([2e-12, -1e-12, 3e-12, 0])
    )
    keys = {"time": "time", "event": "dead", "entry": "entry", "censor_at": 0.7}
    pd.testing.assert_frame_equal(steps(lab, noisy, **keys), steps(lab, clean, **keys))


@pytest.mark.parametrize(
    ("text", "order", "iso"),
    [
        ("19.06.2023 10.45", "d/m/y", "2023-06-19T10:45"),
        ("24-May-08", "y/m/d", "2024-05-08"),
        ("24-May-08", "d/m/y", "2008-05-24"),
        ("24 May 2008", None, "2008-05-24"),
        ("2024-06-04 09:00 UTC+2", None, "2024-06-04T07:00"),
        ("2024-06-04 3:00 PM EST", None, "2024-06-04T15:00"),
    ],
)
def test_a_date_is_read_as_it_was_meant(text, order, iso):
    assert moment(text, order).seconds == pd.Timestamp(iso, tz="UTC").timestamp()


def test_a_short_year_is_last_unless_the_dates_then_scatter(lab):
    keys = {"start": "a", "end": "b"}
    usual = pd.DataFrame({"a": "02-Mar-23", "b": ["24-Mar-23", "06-Apr-23"]})
    assert list(steps(lab, usual, **keys).time) == [22, 35]
    first = pd.DataFrame({"a": "23-Mar-02", "b": ["23-Mar-24", "23-Apr-06"]})
    with pytest.raises(InputError, match="time_format: y/m/d"):
        steps(lab, first, **keys)
    assert list(steps(lab, first, **keys, time_format="y/m/d").time) == [22, 35]


def test_zones_are_subtracted_only_if_all_are_known_or_all_alike(lab):
    data, keys = pd.DataFrame({"b": ["2024-01-11 09:00 EST"]}), {"time": "b", "time_unit": "hours"}
    assert steps(lab, data, start="2024-01-10 09:00 EST", **keys).time[0] == 24
    with pytest.raises(InputError, match="EST"):
        steps(lab, data, start="2024-01-10T09:00-05:00", **keys)
    data = pd.DataFrame({"b": ["2024-01-11T09:00Z"]})
    assert steps(lab, data, start="2024-01-10T09:00+02:00", **keys).time[0] == 26
    with pytest.raises(InputError, match="no time zone"):
        steps(lab, data, start="2024-01-10", **keys)


def test_times_of_day_written_with_a_dot_are_asked_about(lab):
    minutes = 7 * np.arange(1, 21)
    data = pd.DataFrame({"a": 9.0, "b": 9 + minutes // 60 + minutes % 60 / 100})
    with pytest.raises(InputError, match=r"time_format: h\.mm"):
        steps(lab, data, start="a", end="b")
    found = steps(lab, data, start="a", end="b", time_format="h.mm", time_unit="minutes")
    assert list(found.time) == list(minutes)


def test_a_long_ods_duration_is_a_time():
    assert spell("PT40H19M00S") == "40:19:00"


def workbook(cell, other=None):
    book = openpyxl.Workbook()
    for line in [("time", "status", "spray"), (3, 1, "a"), (5, 1, "b"), (4, 1, "a"), cell]:
        book.active.append(line)
    book.create_sheet("totals")["A3"] = other
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def with_zeros_saved(raw):
    with zipfile.ZipFile(io.BytesIO(raw)) as old, zipfile.ZipFile(new := io.BytesIO(), "w") as copy:
        for name in old.namelist():
            copy.writestr(
                name, old.read(name).replace(b"<v />", b"<v>0</v>").replace(b"<v></v>", b"<v>0</v>")
            )
    return new.getvalue()


@pytest.mark.parametrize(
    ("raw", "says"),
    [
        (workbook((6, 1, "#REF!")), "#REF!"),
        (with_zeros_saved(workbook((6, "=1+0", "b"))), "no saved value"),
        (
            workbook((openpyxl.worksheet.formula.ArrayFormula("A5", "=2*3"), 1, "b")),
            "no saved value",
        ),
    ],
    ids=["error", "zero", "array"],
)
def test_a_formula_without_a_true_value_is_refused_at_its_row(lab, raw, says):
    message = lab.refusal(lab.spec(raw, location="spray"))
    assert "row 5" in message and says in message


def test_a_formula_on_another_sheet_is_no_matter(lab):
    assert lab.run(workbook((6, 1, "b"), "=1+1"), location="spray")["summary"].n[0] == 4


def test_parquet_decimals_and_bytes(lab):
    data = assay().assign(x=lambda d: (d.x / 3 + 3).round(3))
    columns = {
        "x": [Decimal(f"{x:.3f}") for x in data.x],
        "spray": [s.encode() for s in data.spray],
    }
    parquet.write_table(pa.table(data.to_dict("list") | columns), saved := io.BytesIO())
    ours, plain = (
        lab.run(own, location="spray + x")["coefficients"] for own in (saved.getvalue(), data)
    )
    pd.testing.assert_frame_equal(ours, plain)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("x %in% a", "x:a"),
        ("a + b %in% a", "a + b:a"),
        ("(a - 1) * b", "0 + a + b + a:b"),
        ("(0 + a):b", "0 + a:b"),
    ],
)
def test_a_formula_means_what_it_does_in_r(written, meant):
    assert expand(parse_formula(written)).text == meant


def test_a_code_page_can_be_named_and_is_shown(lab):
    text = assay().replace({"spray": {"a": "вода", "b": "сера"}}).to_csv(index=False)
    named = lab.run(text.encode("cp1251"), options={"encoding": "cp1251"}, location="spray")
    assert "spray[сера]" in set(named["coefficients"].term)
    guessed = lab.run(text.encode("cp1251"), location="spray")["data"]
    assert "`encoding`" in row(guessed, item="encoding").detail
    assert "then" in row(guessed, item="levels of spray").detail
    assert "line 2" in lab.refusal(lab.spec(text.encode("cp1251"), {"encoding": "utf-8"}))


@pytest.mark.parametrize(
    "labels",
    [
        pd.interval_range(0, 2),
        [1, "two"],
        [date(2024, 5, 1), date(2024, 4, 1)],
        pd.to_datetime(["2024-05-01", "2024-04-01"]),
    ],
)
def test_a_frames_categories_may_be_of_any_kind(labels):
    data = assay()
    spec = {"data": "-", "response": {"time": "time", "event": "status"}, "distribution": "weibull"}
    spec |= {"location": "spray", "assume": "all"}
    other = data.assign(spray=pd.Categorical.from_codes(data.cage % 2, labels))
    assert list(run("fit", spec, other)["coefficients"].estimate) == list(
        run("fit", spec, data)["coefficients"].estimate
    )


def test_a_pool_may_name_levels_that_the_subset_leaves_out(lab):
    data = assay().assign(spray=lambda d: np.array([*"abcd"])[d.cage % 4])
    options = {"subset": {"spray": ["a", "b"]}}
    pooled = lab.run(data, options=options | {"pool": {"spray": [["c", "d"]]}}, location="spray")
    assert loglik(pooled) == loglik(lab.run(data, options=options, location="spray"))


def test_blank_times_without_a_flag_are_not_dropped_unasked(lab):
    data = pd.DataFrame({"id": range(12), "time": [*range(1, 9), *[None] * 4]})
    with pytest.raises(InputError, match="censor_at"):
        steps(lab, data, time="time")
    assert len(steps(lab, data, {"complete": "time"}, time="time")) == 8


def test_a_misspelt_event_is_refused_unless_it_is_listed(lab):
    data = pd.DataFrame({"time": range(1, 9), "fate": ["dead"] * 6 + ["daed", "alive"]})
    with pytest.raises(InputError, match=r"line 8.*slip"):
        steps(lab, data, time="time", event={"fate": "dead"})
    assert len(
        steps(lab, data, time="time", event={"fate": "dead"}, censored={"fate": ["daed", "alive"]})
    )


def test_inspections_without_deaths_may_be_left_out_of_a_long_sheet(lab):
    whole = pd.DataFrame({"cage": [*"aaabbb"], "day": [2, 4, 6] * 2, "dead": [1, 2, 0, 0, 3, 1]})
    keys = {"time": "day", "count": "dead", "counts": "new", "unit": "cage", "at_start": 9}
    with pytest.raises(InputError, match="empty: zero"):
        steps(lab, whole.query("dead > 0"), **keys)
    pd.testing.assert_frame_equal(
        steps(lab, whole.query("dead > 0"), **keys, empty="zero"), steps(lab, whole, **keys)
    )

"""Text tables as people save them."""

import re

import pytest
from helpers import assay, codes, loglik, row

CLEAN = assay(cages=4, insects=6).replace({"spray": {"a": "Témoin"}}).to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "semicolons and decimal commas": EUROPEAN.encode(),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode("mac_roman"),
    "excel's unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "title": f"Trial 4, time to death\n\n{CLEAN}".encode(),
    "empty rows and columns": "\n,,,,,,\n\n".join(f",{x}," for x in CLEAN.splitlines()).encode(),
    "padding": CLEAN.replace(",", " , ").encode(),
    "quoted after padding": "\n".join(
        '"' + x.replace(",", '", "') + '"' for x in CLEAN.splitlines()
    ).encode(),
    "capitals": "\n".join([HEADER.upper(), *LINES]).encode(),
    "spaces": CLEAN.replace(",", "   ").encode(),
    "R's row names": "\n".join([HEADER, *(f"{i + 1},{x}" for i, x in enumerate(LINES))])
    .replace(",", "\t")
    .encode(),
    "a header of two rows": "\n".join(
        ["cage,spray,,Response,", ",,x,time,status", *LINES]
    ).encode(),
    "decomposed accents": CLEAN.replace("é", "e\u0301").encode(),
    "words for events": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n").encode(),
    "a note of two lines": "\n".join([HEADER + ",note", LINES[0] + ',"a\nb"', *LINES[1:]]).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(lab, form):
    keys = {"location": "spray + x"}
    clean, found = lab.run(CLEAN, **keys), lab.run(FORMS[form], **keys)
    assert found["coefficients"].equals(clean["coefficients"])
    assert found["summary"].equals(clean["summary"])


def with_cell(column, text, line=5):
    cells = LINES[line - 2].split(",")
    cells[HEADER.split(",").index(column)] = text
    return "\n".join([HEADER, *LINES[: line - 2], ",".join(cells), *LINES[line - 1 :]])


@pytest.mark.parametrize("text", ["", "NA", "n/a", "#N/A", ".", "-", "NaN"])
def test_missing_values_are_dropped_and_counted(lab, text):
    tables = lab.run(with_cell("x", text), location="x")
    assert row(tables["summary"], n=23).dropped == 1 and "dropped-rows" in codes(tables)


@pytest.mark.parametrize(
    ("column", "text", "says"),
    [
        ("x", "3?", "'3?'"),
        ("x", "inf", "'inf'"),
        ("x", '"1,250"', "could be 1.25 or 1250"),
        ("x", "1,5", "has 6 cells"),
        ("time", "-3", "negative"),
        ("status", "2", "Its values are: 0, 1, 2"),
        ("spray", "TÉMOIN", "has both"),
        ("spray", "Témoin.", "has both"),
        ("spray", '"b', "quote"),
    ],
)
def test_a_wrong_cell_is_named_by_its_line(lab, column, text, says):
    content = with_cell(column, text)
    if says.startswith("could"):
        content = re.sub(r"\.\d+", "1", content).replace(",01,", ",1,")
    message = lab.refusal(lab.spec("title\n\n" + content, location="spray + x"))
    assert "data.csv, line 7" in message and says in message


def test_a_stated_decimal_mark_settles_the_doubt(lab):
    text = "time;status\n1,250;1\n2,500;1\n3;1\n"
    assert "decimal" in lab.refusal(lab.spec(text))
    stated = lab.run(text, options={"decimal": ","})
    assert loglik(stated) == loglik(lab.run("time,status\n1.25,1\n2.5,1\n3,1\n"))


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["None", "no", "Émile"], {}, ["no", "None"]),
        (["007", "010", "9"], {}, ["9", "010"]),
        (["10", "9.0", "100"], {"factors": ["g"]}, ["10", "100"]),
        (["NA", "EU", "AS"], {"factors": {"g": ["EU", "NA", "AS"]}}, ["NA", "AS"]),
        (["+", "-", "+"], {}, ["-"]),
    ],
)
def test_labels_stay_labels_in_their_order(lab, labels, options, expected):
    table = lab.run(assay().assign(g=labels * 40), options=options, location="g")["coefficients"]
    assert list(table.term[1:-1]) == [f"g[{level}]" for level in expected]


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"options": {"subset": {"spray": "bb"}}}, "Did you mean 'b'"),
        ({"options": {"factors": {"spray": ["a"]}}, "location": "spray"}, "not among the levels"),
        ({"options": {"weights": "time"}}, "whole number"),
        ({"response": {"time": "time", "event": {"spray": ["dead"]}}}, "never occurs"),
        ({"response": {"time": "time", "entry": "cage"}}, "not before"),
        ({"response": {"lower": "time", "upper": "cage"}}, "after 'cage'"),
        ({"response": "cage"}, "event at time 0"),
        ({"location": "log(x)"}, "no finite value"),
    ],
)
def test_data_that_contradict_the_spec(lab, keys, says):
    assert says in lab.refusal(lab.spec(assay(), **keys))


@pytest.mark.parametrize(
    ("content", "says"), [(b"", "empty"), (b"time,status\n", "no rows"), (b"\0\1", "not a table")]
)
def test_files_without_data(lab, content, says):
    assert says in lab.refusal(lab.spec(content))


def test_standard_input(lab):
    spec = lab.spec(CLEAN)
    assert (
        lab.json("fit", spec, "--data", "-", input=CLEAN)["summary"]
        == lab.json("fit", spec)["summary"]
    )

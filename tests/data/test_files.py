"""Tables as people save them."""

import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sosdsl.data.read import read_data
from sosdsl.errors import Error
from sosdsl.language.read import parse_model

MODEL = parse_model("state hare, lynx")
CLEAN = "t,hare,lynx\n0,1234.5,4\n0.5,,-6.1\n2,70,0.001\n"
TIMES, STATES = [0, 0.5, 2], [[1234.5, 4], [np.nan, -6.1], [70, 0.001]]
SPACED = CLEAN.replace(",,", ",NA,")

SAVED = {
    "clean": CLEAN,
    "no empty cells": CLEAN.replace(",,", ",nan,"),
    "a row commented out": "n,t,hare,lynx\na,0,1234.5,4\n# b,1,1,1\nc,.5,nan,-6.1\nd,2,70,1e-3",
    "units row": CLEAN.replace("lynx\n", "lynx\ns,[kg],1/m2\n"),
    "Fortran's exponents": CLEAN.replace("0.001", "1.0D-03"),
    "a temperature beside the time": "Time,T,hare,lynx\n0,9,1234.5,4\n0.5,8,,-6.1\n2,7,70,0.001\n",
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 't,hare,lynx\n0,"1234,5",4\n"0,5",,"-6,1"\n2,70,"0,001"\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "continental thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands by a blank": CLEAN.replace("1234", "1\u202f234"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "blanks": "  " + SPACED.replace(",", " \t  "),
    "write.table": '"t" "hare" "lynx"\n"1" 0 1234.5 4\n"2" 0.5 NA -6.1\n"3" 2 70 0.001\n',
    "savetxt": "# " + SPACED.replace(",", " "),
    "commented header": "# " + CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "comments": "# hare, lynx, t\n" + CLEAN.replace("\n2", "\n# a note, with, commas\n#more\n2"),
    "title": "Counts of hare and lynx over t\nSamples,3\n\n" + CLEAN,
    "long preamble": "".join(f"{k},setting\n" for k in range(50)) + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "case and spaces": CLEAN.replace("t,hare,lynx", " Time , HARE,Lynx\u00a0").replace(",4", ", 4 "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "index column": "".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
    "row count column": "".join(f"{k or '#'},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
    "other columns": 'lynx,note,t,hare\n4,"a,\nb",0,1234.5\n-6.1,,0.5,\n1E-3,x,2,70',
    "out of order": "t,hare,lynx\n2,70,0.001\n0,1234.5,4\n0.5,,−6.1\n",
    "one state on each row": "t,hare,lynx\n0,1234.5,\n2,70,\n0,,4\n0.5,,-6.1\n2,,0.001\n",
    **{gap: CLEAN.replace(",,", f",{gap},") for gap in ("NA", "n/a", "NaN", "#N/A", "-", " ")},
}


def read(tmp_path, text, model=MODEL):
    (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_data(model, tmp_path / "a.csv")


def assert_clean(data):
    (run,) = data.runs
    np.testing.assert_array_equal(run.times, TIMES)
    np.testing.assert_array_equal(run.states, STATES)


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_clean_result(tmp_path, form):
    assert_clean(read(tmp_path, SAVED[form]))


def test_a_title_in_an_old_encoding_does_no_harm(tmp_path):
    assert_clean(read(tmp_path, f"Zürich, 20 °C\n{CLEAN}".encode("cp1252")))


BAD = {
    "text": (CLEAN.replace("70", "about 70"), "row 4, column `hare`: `about 70` is not a number"),
    "underscore": (CLEAN.replace("70", "7_0"), "row 4, column `hare`"),
    "units in all headers": ("t (s),hare (kg),lynx [kg]\n0,1,2\n", r"did you mean `hare \(kg"),
    "a temperature for the time": ("day,T,hare,lynx\n0,25,1,1\n1,21,1,1\n", "row 3, .*may not be the time"),
    "two runs with no labels": (
        "t,hare,lynx\n" + "".join(f"{t},1,1\n" for t in (0, 1, 2, 0.1, 1.1, 2.1)),
        "row 5, .*the time starts again",
    ),
    "infinity": (CLEAN.replace("70", "inf"), "row 4, column `hare`: the value is infinite"),
    "overflow": (CLEAN.replace("70", "1e999"), "row 4, column `hare`: the value is infinite"),
    "repeated time": (CLEAN + "0,1,1\n", "row 5, column `t`: this time is also that of row 2"),
    "no time": (CLEAN + ",1,1\n", "row 5, column `t`: the time is missing"),
    "no run": ("run,t,hare,lynx\na,0,1,1\n,1,1,1\n", "row 3, column `run`"),
    "total row": ("run,t,hare,lynx\na,0,1,1\na,1,1,1\nTotal,1,2,2\n", "row 4, .*sum up the rows"),
    "one label typed twice": (
        "run,t,hare,lynx\nNorth,0,1,1\nnorth,1,1,1\n",
        "row 3, .*may be the run `North`",
    ),
    "short row": (CLEAN + "3,1\n", "row 5: it has 2 cells, but the header has 3"),
    "bare decimal commas": (CLEAN.replace(".", ","), "row 2: .*decimal commas"),
    "bare decimal commas, trailing": ("t,hare,lynx,\n0,1,5,2\n1,2,5,3\n", "row 2: .*decimal commas"),
    "two marks": ("t;hare;lynx\n0;1.5;1\n1;2,5;1\n", "row 3, column `hare`: `2,5` has another decimal mark"),
    "comma or thousands": ("t\thare\tlynx\n0\t1,234\t1\n", "could be 1234 or 1.234"),
    "point or thousands": ("t;hare;lynx\n0;1.234;1\n1;987;1\n", "could be 1.234 or 1234"),
    "day or month": ("t,hare,lynx\n01/02/2024,1,1\n01/03/2024,1,1\n", "could be 2024-02-01 or 2024-01-02"),
    "bad date": ("t,hare,lynx\n2024-02-01,1,1\n2024-02-30,1,1\n", "row 3, .* is not a date"),
    "midnight": ("t,hare,lynx\n23:59:00,1,1\n00:01:00,1,1\n", "row 3, .*clock goes back"),
    "open quote": (CLEAN.replace("0.5", '"0.5'), "row 3: a quote is not closed"),
    "missing column": (
        CLEAN.replace("lynx", "Lynx (1000s)"),
        r"no column `lynx`; did you mean `Lynx \(1000s",
    ),
    "missing time": (CLEAN.replace("t,", "year,"), "no column `time`"),
    "column twice": ("t,hare,lynx,hare\n0,1,2,3\n", "both `hare` .* and `hare`"),
    "empty column": ("t,hare,lynx\n0,1,\n1,2,\n", "write `hidden lynx`"),
    "no header": ("0,1,2\n1,2,3\n", "no header row that names `hare`, `lynx`"),
    "no rows": ("t,hare,lynx\n", "no rows"),
    "empty": ("", "is empty"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
}


@pytest.mark.parametrize("form", BAD)
def test_a_bad_table_names_the_cause(tmp_path, form):
    text, words = BAD[form]
    with pytest.raises(Error, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        ("0;1,234;1", 1.234),
        ("0;1.234;1", 1.234),
        ("0;1.234;0,5", 1234),
        ("0\t1,234\t0.5", 1234),
        ("0\t1,234\t0,5", 1.234),
    ],
)
def test_other_columns_settle_the_decimal_mark(tmp_path, rows, value):
    header = rows[1].join(["t", "hare", "lynx"])
    assert read(tmp_path, f"{header}\n{rows}").runs[0].states[0, 0] == value


@pytest.mark.parametrize(
    ("first", "second", "gap"),
    [
        ("2024-02-28", "2024-03-01", 2),
        ("20240228", "20240301", 2),
        ("202312", "202401", 31),
        ("202402281800", "202402290600", 0.5),
        ("28/02/2024", "01/03/2024", 2),
        ("2/28/2024", "3/1/2024", 2),
        ("28.02.2024 06:00", "01.03.2024 18:00", 2.5),
        ('"Feb 28, 2024"', '"Mar 1, 2024"', 2),
        ("2024-02", "2024-03", 29),
        ("2024-03-31T00:00+01:00", "2024-03-31T13:00+02:00", 0.5),
        ("09:59:30", "10:00:00.5", 30.5),
    ],
)
def test_dates_and_clock_times(tmp_path, first, second, gap):
    data = read(tmp_path, f"time,hare,lynx\n{first},1,1\n{second},2,2\n")
    assert np.diff(data.runs[0].times) == [gap]
    assert "time is in" in data.notes[0]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on hare and lynx"])
    page = book.create_sheet("counts")
    start = datetime.datetime(2024, 1, 1)
    rows = [[None, start + datetime.timedelta(t), *row] for t, row in zip(TIMES, STATES, strict=True)]
    rows[1][2] = None
    for row in [["A title"], [], [None, "Time", "Hare", "Lynx"], *rows]:
        page.append(row)
    book.save(tmp_path / "a.xlsx")
    assert_clean(read_data(MODEL, tmp_path / "a.xlsx"))
    book.copy_worksheet(page)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(Error, match="each hold the model's columns"):
        read_data(MODEL, tmp_path / "a.xlsx")
    (tmp_path / "a.xlsx").write_text(CLEAN)
    with pytest.raises(Error, match="as a workbook"):
        read_data(MODEL, tmp_path / "a.xlsx")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    form=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " ."]),
)
def test_numbers_come_back_to_the_last_bit(tmp_path_factory, rows, form):
    lines = ["t hare lynx", *(f"{k + 0.5} {a!r} {b!r}" for k, (a, b) in enumerate(rows))]
    text = "\n".join(lines).replace(".", form[1]).replace(" ", form[0])
    np.testing.assert_array_equal(read(tmp_path_factory.getbasetemp(), text).runs[0].states, rows)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    form=st.sampled_from(list(SAVED)),
    at=st.integers(0, 60),
    cut=st.integers(0, 9),
    junk=st.text('\n,;"# \t.:-1t', max_size=4),
)
def test_a_damaged_file_fails_only_with_an_error(tmp_path_factory, form, at, cut, junk):
    try:
        data = read(tmp_path_factory.getbasetemp(), SAVED[form][:at] + junk + SAVED[form][at + cut :])
    except Error:
        return
    assert (np.diff(data.runs[0].times) > 0).all()


def test_clock_times_join_their_dates(tmp_path):
    data = read(tmp_path, "Date,Time,hare,lynx\n2024-01-01,10:00:00,1,1\n2024-01-02,11:00:00,1,1\n")
    assert np.diff(data.runs[0].times) == [25 * 3600]


@pytest.mark.parametrize(
    "times", [(0, 1, 2, 4, 3, 5, 6, 7), (4, 5, 6, 7, 0, 1, 2, 3), (7, 6, 5, 4, 3, 2, 1, 0)]
)
def test_the_rows_of_one_trajectory_are_sorted(tmp_path, times):
    (run,) = read(tmp_path, "t,hare,lynx\n" + "".join(f"{t},{t},1\n" for t in times)).runs
    assert run.states[:, 0].tolist() == list(range(8))


def test_an_empty_row_does_not_join_two_steps(tmp_path):
    model = parse_model("state x\ntime discrete")
    with pytest.raises(Error, match="row 5: the empty row above"):
        read(tmp_path, "x\n1\n2\n\n4\n", model)
    assert len(read(tmp_path, "x\n\n1\n\n2\n\n3\n\n", model).runs[0].states) == 3
    assert len(read(tmp_path, "run,x\na,1\na,2\n\nb,3\nb,4\n", model).runs) == 2


def test_a_stored_number_keeps_its_value_beside_decimal_commas(tmp_path):
    columns = {"t": [0, 1], "hare": [1.234, "2,5"], "lynx": [2.345, 3.456]}
    book = openpyxl.Workbook()
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for source in (columns, tmp_path / "a.xlsx"):
        assert read_data(MODEL, source).runs[0].states.tolist() == [[1.234, 2.345], [2.5, 3.456]]


def test_a_formula_with_no_saved_value_is_not_a_missing_measurement(tmp_path):
    book = openpyxl.Workbook()
    for row in [["t", "x"], [0, 1], [1, "=B2*2"], [2, 4]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(Error, match="no saved value"):
        read_data(parse_model("state x"), tmp_path / "a.xlsx")

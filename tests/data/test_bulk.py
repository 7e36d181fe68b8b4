"""Long tables are read with pandas. That must give what the careful reader gives, or leave it to that."""

import math

import numpy as np
import pytest
from data.test_files import SAVED, assert_clean, read
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sosdsl.data import bulk, files
from sosdsl.errors import Error
from sosdsl.language.read import parse_model

MODEL = parse_model("state x, y\ntime discrete")
CELLS = [
    "1",
    "250",
    "0.5",
    "0,5",
    "1.234",
    "1,234",
    '"1,234"',
    "-2e3",
    "",
    "NA",
    "-",
    "inf",
    "true",
    "# a",
    "1.10",
]
TIMES = ["{}", "{}.5", "{},5", "2024-01-0{}", "2024-01-01 10:0{}", "0{}.02.2024", "2024010{}", "10:00:0{}"]


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_clean_result(tmp_path, form, monkeypatch):
    monkeypatch.setattr(bulk, "LEAST_CHARACTERS", 0)
    assert_clean(read(tmp_path, SAVED[form]))


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")])
def test_a_long_table_keeps_every_digit_and_needs_no_careful_reader(tmp_path, monkeypatch, separator, mark):
    monkeypatch.setattr(bulk, "LEAST_CHARACTERS", 1000)
    monkeypatch.setattr(files, "_sheet", None)
    values = np.random.default_rng(0).normal(size=(500, 2)) * np.logspace(-30, 30, 500)[:, None]
    values[7, 0] = np.nan
    rows = [['"a b"', *(repr(value).replace(".", mark) for value in row)] for row in values.tolist()]
    text = "\n".join(map(separator.join, [["run", "x", "y"], ["-", "[m]", "[s]"], *rows]))
    np.testing.assert_array_equal(read(tmp_path, text, MODEL).runs[0].states, values)


@st.composite
def tables(draw):
    headers = draw(
        st.permutations(["x", "y", *draw(st.sets(st.sampled_from(["t", "run", "note"])).map(sorted))])
    )
    cells, time = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3)), draw(st.sampled_from(TIMES))
    rows = [
        [time.format(k) if header == "t" else draw(st.sampled_from(["3", *cells])) for header in headers]
        for k in range(1, 5)
    ]
    if draw(st.integers(0, 3)) == 0:
        rows[2] = [*rows[2], "7"][: draw(st.integers(0, len(headers) + 1))]
    return "\n".join(map(draw(st.sampled_from(",;\t ")).join, [headers, *rows]))


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(tables())
def test_both_readers_agree(tmp_path, monkeypatch, text):
    def outcome(least):
        monkeypatch.setattr(bulk, "LEAST_CHARACTERS", least)
        try:
            data = read(tmp_path, text, MODEL)
        except Error as error:
            return error.message.partition(": ")[0]
        return repr((data.notes, data.runs))

    assert outcome(0) == outcome(math.inf)

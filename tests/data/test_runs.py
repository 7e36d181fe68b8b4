import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sosdsl.data.read import read_data, read_inputs
from sosdsl.data.write import csv_text
from sosdsl.errors import Error
from sosdsl.language.read import load_model, parse_model

NAN = np.nan


def read(text, data):
    return read_data(parse_model(text), data)


def test_interleaved_runs_keep_their_first_order_and_are_sorted_by_time():
    columns = {"run": ["b c", "a", "b\u00a0c ", "a"], "t": [1, 0, 0, 1], "x": [10, 20, 30, 40]}
    runs = read("state x", columns).runs
    assert [(run.name, run.states[:, 0].tolist()) for run in runs] == [("b c", [30, 10]), ("a", [20, 40])]


def test_a_rate_table_needs_no_time_and_may_repeat_it():
    columns = {"x": [1, 2], "y": [3, 4], "y′": [5, 6]}
    for extra in ({}, {"t": [0, 0]}, {"t": [0, None]}):
        (run,) = read("state x, y", columns | extra).runs
        assert run.times is None
        assert_array_equal(run.rates, [[NAN, 5], [NAN, 6]])


def test_exact_names_come_before_loose_ones():
    columns = {"t": [0], "T": [1], "X 1": [2], "x_2": [3], "run": [4], "Time": [5]}
    (run,) = read("state T, x[1..2], run, time", columns).runs
    assert (run.times.tolist(), run.states.tolist()) == ([0], [[1, 2, 3, 4, 5]])
    with pytest.raises(Error, match="could hold `ab` or `Ab`"):
        read("state ab, Ab", {"t": [0], "AB": [1]})


def test_a_hidden_state_is_never_read():
    data = read("state x, y\nhidden y", {"t": [0], "x": [1], "y": [2]})
    assert_array_equal(data.runs[0].states, [[1, NAN]])
    assert data.notes == ("data: unused column `y`",)


def test_rows_outside_the_domain_are_kept_and_counted():
    columns = {"t": range(5), "x": [0.3, 1.5, 0.5, NAN, 0.1], "y": [0.7, -0.5, 0.6, 9, 0.9]}
    data = read("state x in [0, 1]\nstate y\ndomain {x + y = 1, sqrt(y) <= 0.9}", columns)
    assert data.notes == ("data: 4 of 5 rows lie outside the domain; all rows are used",)
    assert data.runs[0].states[1, 0] == 1.5


def test_an_input_is_held_over_empty_cells_but_not_across_runs():
    columns = {"run": [1, 1, 2, 2], "t": [0, 1, 0, 1], "x": [0] * 4, "u": np.array([3, NAN, 4, NAN])}
    assert [run.inputs[:, 0].tolist() for run in read("state x\ninput u", columns).runs] == [[3, 3], [4, 4]]
    assert np.isnan(columns["u"][1])
    with pytest.raises(Error, match="position 2, column `u`"):
        read("state x\ninput u", columns | {"u": [3, 3, NAN, 4]})


def test_rows_at_one_time_must_agree_on_the_inputs():
    with pytest.raises(Error, match="also that of position 0"):
        read("state x, y\ninput u", {"t": [0, 0], "x": [1, NAN], "y": [NAN, 1], "u": [0, 1]})


def test_in_discrete_time_a_skipped_step_is_not_measured():
    model = "state x\ntime discrete"
    (run,) = read(model, {"t": [0, 0.1, 0.4], "x": [1, 2, 3]}).runs
    assert_array_equal(run.states[:, 0], [1, 2, NAN, NAN, 3])
    assert run.times == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert len(read(model, {"t": [0, 1, 3.5], "x": [1, 2, 3]}).runs[0].states) == 3
    assert read(model, {"x": [1, 2, 3]}).runs[0].times is None


def test_data_lines_are_relative_to_the_model_and_their_mapping_carries_over(tmp_path):
    (tmp_path / "a.csv").write_text("Year,Hare (1000s),x,site\n1900,30,0,A\n")
    (tmp_path / "b.csv").write_text("t,x,run\n0,5,A\n")
    (tmp_path / "m.dyn").write_text(
        'state x\ndata "a.csv" {time: Year, x: "Hare (1000s)", run: site}\ndata "b.csv"'
    )
    model = load_model(tmp_path / "m.dyn")
    assert [(run.name, run.states[0, 0]) for run in read_data(model).runs] == [
        ("a.csv: A", 30),
        ("b.csv: A", 5),
    ]
    mixed = [tmp_path / "a.csv", {"t": [0], "x": [7]}, read_data(model, {"year": [0], "x": [8]})]
    assert [run.states[0, 0] for run in read_data(model, mixed).runs] == [30, 7, 8]


def test_one_column_can_be_a_state_and_a_rate():
    (run,) = read('state x, v\ndata "a.csv" {x\': v}', {"x": [1], "v": [2], "v'": [3]}).runs
    assert (run.states.tolist(), run.rates.tolist()) == ([[1, 2]], [[2, 3]])


def test_an_error_in_a_table_points_at_its_data_line(tmp_path):
    (tmp_path / "a.csv").write_text("t,x\n0,1\n")
    with pytest.raises(Error, match=r"<text>:2:6: a\.csv has no column `position`"):
        read_data(parse_model('state x\ndata "a.csv" {x: position}', folder=tmp_path))
    with pytest.raises(Error, match=r"cannot read b\.csv: No such file"):
        read_data(parse_model('state x\ndata "b.csv"', folder=tmp_path))
    assert read("state x", None).runs == ()


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"t": [0, 2], "x": pd.array([1, None], dtype="Int64")}),
        pd.DataFrame({"t": [0, 2], "x": ["1", None], "run": pd.Categorical(["a", "a"])}).set_index(
            ["run", "t"]
        ),
        pd.DataFrame({"x": [1, NAN]}, index=pd.to_datetime(["2024-01-01", "2024-01-03"])),
        pd.DataFrame(
            {"x": [1, NAN]}, index=pd.to_datetime(["2024-01-01", "2024-01-03"], utc=True).rename("t")
        ),
        pd.DataFrame({"t": pd.to_timedelta([0, 2], unit="s"), "x": [1, NAN]}),
        {"t": (0, 2), "x": np.ma.array([1, 5], mask=[False, True]), "note": "anything"},
        np.array([(0, 1), (2, NAN)], dtype=[("t", float), ("x", float)]),
    ],
)
def test_tables_in_memory(data):
    (run,) = read("state x", data).runs
    assert_array_equal(run.times, [0, 2])
    assert_array_equal(run.states, [[1], [NAN]])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"t": [0, 1], "x": [1]}, "has 1 value, but `t` has 2"),
        ({"t": [0], "x": [[1, 2]]}, "flat list"),
        ({"t": [0], "x": [1j]}, "not a number"),
        (np.zeros((3, 2)), "not ndarray"),
        ([], "empty"),
        ({}, "no column `x`"),
        (read("state x, y", {"t": [0], "x": [1], "y": [1]}), "other states"),
    ],
)
def test_bad_tables_in_memory(data, words):
    with pytest.raises(Error, match=words):
        read("state x", data)


def test_reading_does_not_import_pandas():
    script = (
        "import sys; from sosdsl.data.read import read_data; from sosdsl.language.read import load_model\n"
        "model = load_model(sys.argv[1]); read_data(model); read_data(model, {'t': [0], 'height': [1]})\n"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, Path(__file__).parents[2] / "models/pines.dyn"], check=True)


def test_inputs_for_a_simulation(tmp_path):
    (tmp_path / "u.csv").write_text("t;U\n1;0,5\n0;2\n")
    times, inputs = read_inputs(parse_model("state x\ninput u"), tmp_path / "u.csv")
    assert (times.tolist(), inputs.tolist()) == ([0, 1], [[2], [0.5]])
    (tmp_path / "u.csv").write_text("u\n5\n6\n")
    times, inputs = read_inputs(parse_model("state x\ninput u\ntime discrete"), tmp_path / "u.csv")
    assert (times.tolist(), inputs.tolist()) == ([0, 1], [[5], [6]])


def test_written_tables_keep_their_names_and_digits():
    text = csv_text(["a[1,2]", "nan"], [np.arange(3), np.array([np.nan, 1e-20, 1 / 3])])
    assert text == '"a[1,2]",nan\n0,\n1,1e-20\n2,0.3333333333333333\n'


def test_dates_that_pandas_read_as_integers_are_dates():
    frame = pd.read_csv(io.StringIO("t,x\n20240131,1\n20240201,2\n"))
    assert_array_equal(read("state x", frame).runs[0].times, [0, 1])


def test_durations_in_months_are_refused():
    with pytest.raises(Error, match="no fixed length"):
        read("state x", {"t": np.array([0, 1], "m8[M]"), "x": [1, 2]})


def test_labels_that_differ_in_case_are_two_runs_if_they_share_a_time():
    assert len(read("state x", {"run": ["Aa", "Aa", "aa", "aa"], "t": [0, 1, 0, 2], "x": [1] * 4}).runs) == 2


def test_a_missing_month_is_a_step_that_was_not_measured():
    months = ["2023-01-01", "2023-02-01", "2023-03-01", "2023-04-01", "2023-06-01", "2023-07-01"]
    (run,) = read("state x\ntime discrete", {"t": months, "x": range(6)}).runs
    assert_array_equal(run.states[:, 0], [0, 1, 2, 3, NAN, 4, 5])


def test_one_late_reading_does_not_hide_the_skipped_steps():
    times = np.delete(np.arange(30.0), 20) + 0.3 * (np.arange(29) == 5)
    (run,) = read("state x\ntime discrete", {"t": times, "x": times}).runs
    assert np.flatnonzero(np.isnan(run.states)).tolist() == [20]


def test_tables_in_days_and_in_seconds_are_not_mixed():
    times = [["2024-01-01 10:00:00", "2024-01-01 10:00:01"], ["10:00:00", "10:00:01"]]
    with pytest.raises(Error, match=r"in days in data\[0\] and in seconds in data\[1\]"):
        read("state x", [{"t": each, "x": [1, 2]} for each in times])


def test_the_step_is_the_shortest_gap_even_if_that_is_rare():
    times = [0, *range(1, 40, 2)]
    assert_array_equal(read("state x\ntime discrete", {"t": times, "x": times}).runs[0].times, range(40))

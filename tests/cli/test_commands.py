import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sosdsl
from sosdsl.cli import main

DECAY = "state x in [-2, 2]\nparam k\nx' = -k*x\ndata \"decay.csv\"\nfalls: x' <= 0 on {x >= 0}\n"
TURN = "state x, y\nx' = y\ny' = -x"
PUSHED = "state x\ninput u\nx' = u"
SWITCHED = 'state x\nswitched linear {{modes: {}, tau: 0.01, eps: 0.01}}\ndata "fold.csv"'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decay.dyn").write_text(DECAY)
    Path("decay.csv").write_text("x,x'\n1,-2\n2,-4\n-1,2\n")
    Path("fold.csv").write_text("x,x'\n1,0.5\n2,1\n3,1.5\n-1,0.5\n-2,1\n-3,1.5\n")


@pytest.fixture
def run(capsys):
    def run(line, model=None, status=0):
        if model:
            Path("m.dyn").write_text(model)
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


def table(text):
    header, *rows = csv.reader(text.splitlines())
    return dict(
        zip(header, np.array([[float(cell or "nan") for cell in row] for row in rows]).T, strict=True)
    )


def test_fit_verify_compile(run):
    printed = run("fit decay.dyn -o fit.json")
    assert "x' = -2*x" in printed.out
    assert "exact  falls: x' <= 0 on {x >= 0}" in printed.out
    assert "\x1b" not in printed.out + printed.err
    assert "every certificate holds" in run("verify fit.json").out
    run("compile fit.json -o decay.py")
    assert Path("decay.py").read_text(encoding="utf-8") == sosdsl.load_fit("fit.json").source()


def test_json_is_strict_and_data_can_be_replaced(run):
    Path("other.csv").write_text("x,x'\n1,-3\n2,-6\n")
    out = run("fit m.dyn --data other.csv --json", DECAY.replace("-k*x", "-k*x - j*x") + "param j").out
    result = json.loads(out, parse_constant=pytest.fail)
    assert result["params"]["k"] + result["params"]["j"] == pytest.approx(3, rel=1e-4)
    assert result["stderr"] == {"k": None, "j": None}
    assert [(each["label"], each["verdict"]) for each in result["clauses"]] == [("falls", "exact")]


def test_check_counts_and_refuses(run):
    result = json.loads(run("check m.dyn --json", "state x, y in [0, 1]\ndegree 3\ninvariant domain").out)
    assert (result["unknowns"], result["inequalities"], result["rows"]) == (20, 4, 0)
    assert "3 rows, to be fitted by their rates" in run("check decay.dyn").out
    assert "m.dyn:2:1: a clause must be affine" in run("check m.dyn", "state x\nx'*x' <= 1", 2).err


def test_failures_have_their_statuses_and_write_nothing(run):
    typo = run("fit m.dyn --json -o out.json", "state prey\nprey' = pray", 2)
    assert json.loads(typo.out).items() >= {"ok": False, "status": 2, "line": 2, "column": 9}.items()
    assert "        ^^^^" in typo.err
    assert "falls" in run("fit m.dyn -o out.json", DECAY + "x' = 1 at (1)", 1).err
    assert "time limit" in run("fit decay.dyn --time-limit 1e-9 -o out.json", status=3).err
    assert "unknown" in run("fit decay.dyn --solver none -o out.json", status=2).err
    assert "takes a fit file" in run("verify decay.dyn", status=2).err
    assert "takes a model" in run("fit decay.csv", status=2).err
    assert not Path("out.json").exists()


@pytest.mark.parametrize(
    "line", ["verify", "compile -o out", "report -o out", "simulate --from 1 --until 1 -o out"]
)
def test_a_changed_fit_is_never_used(run, line):
    run("fit decay.dyn -o fit.json")
    document = json.loads(Path("fit.json").read_text())
    document["body"]["coefficients"] = ["-2"]
    Path("fit.json").write_text(json.dumps(document))
    assert "unproven" in "".join(run(f"{line} fit.json", status=1))
    assert not Path("out").exists()
    with pytest.raises(sosdsl.Error, match="certificates do not hold"):
        sosdsl.load_fit("fit.json").simulate([1], [0, 1])


@pytest.mark.parametrize(
    "line",
    [
        "fit decay.dyn -o decay.dyn",
        "fit decay.dyn -o link.csv",
        "fit decay.dyn --data fold.csv -o ./fold.csv",
        "compile fit.json -o fit.json",
        "report fit.json -o decay.dyn",
        "simulate far/fit.json --from 1 --until 1 -o decay.csv",
    ],
)
def test_inputs_are_never_overwritten(run, line):
    run("fit decay.dyn -o fit.json")
    Path("far").mkdir()
    shutil.copy("fit.json", "far")
    Path("link.csv").symlink_to("decay.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert "would be overwritten" in run(line, status=2).err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_simulate_from_negative_and_named_starts(run):
    columns = table(run("simulate m.dyn --from -1,0 --from y=2,x=0 --until 0.35 --step 0.1", TURN).out)
    t = np.array([0, 0.1, 0.2, 0.3, 0.35])
    assert columns["t"].tolist() == [*t, *t]
    assert columns["run"].tolist() == [1] * 5 + [2] * 5
    np.testing.assert_allclose(columns["x"], [*-np.cos(t), *2 * np.sin(t)], atol=1e-7)
    backward = json.loads(run("simulate m.dyn --from 0,1 --until -1e0 --json").out)
    assert backward["runs"][0]["x"][-1] == pytest.approx(np.sin(-1))


def test_simulate_holds_inputs_between_rows(run):
    Path("u.csv").write_text("t,u\n10,1\n10.5,-2\n12,4\n")
    assert table(run("simulate m.dyn --from 0 --input u.csv", PUSHED).out)["x"] == pytest.approx(
        [0, 0.5, -2.5]
    )
    columns = table(run("simulate m.dyn --from 0 --input u.csv --until 13 --step 1").out)
    assert columns["x"] == pytest.approx([0, -0.5, -2.5, 1.5])


def test_simulate_steps_a_map_and_reports_a_blow_up(run):
    out = run("simulate m.dyn --from 1 --until 3", "state t\ntime discrete\nt' = 2*t").out
    assert {name: column.tolist() for name, column in table(out).items()} == {
        "time": [0, 1, 2, 3],
        "t": [1, 2, 4, 8],
    }
    printed = run("simulate m.dyn --from 1 --until 1.5 --step 0.75", "state x\nx' = x^2", 3)
    np.testing.assert_allclose(table(printed.out)["x"], [1, 4, np.nan], rtol=1e-6)
    assert "blew up" in printed.err


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (TURN, "--from 1 --until 1", "a number for each state (x, y)"),
        (TURN, "--from x=1,z=2 --until 1", "name each once"),
        (TURN, "--from 1,nan --until 1", "finite"),
        (TURN, "--from 1,1", "how far"),
        (TURN, "--from 1,1 --until 1 --step 0", "positive"),
        (TURN, "--from 1,1 --until 1e300 --step 1e-300", "limit"),
        (TURN, "--from 1,1 --until 1 -o no/out.csv", "no folder"),
        (TURN + "\ntime discrete", "--from 1,1 --until 1.5", "whole steps"),
        (PUSHED, "--from 1 --until 1", "needs --input"),
    ],
)
def test_simulate_explains_bad_options(run, model, options, message):
    assert message in run(f"simulate m.dyn {options}", model, 2).err


def test_switched_fits_and_refutations(run):
    assert "6 steps" in run("check m.dyn", SWITCHED.format(2)).out
    matrices = json.loads(run("fit m.dyn -o fit.json --json").out)["matrices"]
    assert sorted(np.ravel(matrices)) == pytest.approx([-0.5, 0.5], abs=1e-6)
    run("verify fit.json")
    run("verify fit.json --data decay.csv", status=1)
    assert abs(table(run("simulate fit.json --from -4 --until 2").out)["x"]) == pytest.approx([4, 2, 1])
    run("compile fit.json -o module.py")
    assert "MATRICES" in Path("module.py").read_text(encoding="utf-8")
    run("fit m.dyn -o proof.json", SWITCHED.format(1), 1)
    assert "1 mode cannot" in run("verify proof.json").out
    run("compile proof.json -o module.py", status=1)


def test_a_refutation_spares_an_earlier_fit(run):
    run("fit m.dyn -o fit.json", SWITCHED.format(2))
    before = Path("fit.json").read_bytes()
    assert "fit.refutation.json" in run("fit m.dyn -o fit.json", SWITCHED.format(1), 1).err
    assert Path("fit.json").read_bytes() == before
    assert "1 mode cannot" in run("verify fit.refutation.json").out


def test_other_data_stand_in_only_for_data_that_the_file_lacks(run):
    run("fit m.dyn -o fit.json", SWITCHED.format(2))
    document = json.loads(Path("fit.json").read_text())
    document["data"]["runs"][0]["rates"] = "9 9 9 9 9 9"
    Path("fit.json").write_text(json.dumps(document))
    run("compile fit.json --data fold.csv -o module.py", status=1)
    document["data"]["runs"] = []
    Path("fit.json").write_text(json.dumps(document))
    assert "--data" in run("compile fit.json -o module.py", status=1).err
    run("compile fit.json --data fold.csv -o module.py")


@pytest.mark.parametrize(
    ("data", "inputs", "expected"),
    [
        ("", "0,1\n3,0", [0, 1, 2, 3, 3]),
        ("", "0,1\n0.1,2\n0.2,0", [0, 1, 3, 3, 3]),
        ("--data slow.csv", "0,1\n20,0", [0, 1, 2, 2, 2]),
    ],
)
def test_the_inputs_of_a_map_hold_until_their_next_row(run, data, inputs, expected):
    Path("slow.csv").write_text("t,x,u\n0,0,1\n10,1,2\n20,3,1\n30,4,0\n")
    Path("u.csv").write_text(f"t,u\n{inputs}\n")
    text = "state x\ninput u\ntime discrete\n" + ("param k\nx' = x + k*u" if data else "x' = x + u")
    out = run(f"simulate m.dyn {data} --from 0 --input u.csv --until 4", text).out
    assert table(out)["x"] == pytest.approx(expected, abs=1e-4)


def test_the_time_limit_covers_a_report_s_refits(run):
    run("fit decay.dyn -o fit.json")
    assert "time limit" in run("report fit.json -o r.html --bootstrap 500 --time-limit 1e-6", status=3).err
    assert not Path("r.html").exists()


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sosdsl.Model, "fit", interrupt)
    assert run("fit decay.dyn", status=130) == ("", "interrupted\n")


def test_control_characters_do_not_reach_the_terminal(run):
    assert "\x1b" not in run("check m.dyn", "state x x # \x1b[2J \x1b[8m", 2).err
    Path("\x1b[31m.dyn").write_text(TURN)
    assert "\x1b" not in run("check \x1b[31m.dyn").out


def test_check_sizes_degree_auto_where_the_fit_begins(run):
    Path("auto.dyn").write_text("state x, y in [0, 1]")
    checked = json.loads(run("check auto.dyn --json").out)
    assert (checked["auto_degree"], checked["unknowns"]) == (5, 2 * 21)


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(28, "No space left"), 2), (KeyboardInterrupt(), 130)]
)
@pytest.mark.parametrize("command", ["fit", "compile", "simulate --from 1 --until 1", "report --no-ladder"])
def test_a_write_that_breaks_off_leaves_the_earlier_file(run, monkeypatch, command, failure, status):
    def write_half(path, text, **options):
        path.write_bytes(text[: len(text) // 2].encode())
        raise failure

    Path("out").write_text("earlier")
    monkeypatch.setattr(Path, "write_text", write_half)
    run(f"{command} decay.dyn -o out", status=status)
    assert Path("out").read_text() == "earlier" and not list(Path().glob(".*"))

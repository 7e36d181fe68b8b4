"""`python -m models.switched.make_data` writes the examples' CSV files again. All data are synthetic."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.switched.machines import acrobot_runs, cartpole_runs
from models.switched.planted import plant
from models.switched.strokes import LETTERS, letter_runs
from sosdsl.data.write import csv_text
from sosdsl.files import write_whole

FOLDER = Path(__file__).parent


def as_columns(runs: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
    """(runs, rows, states) as the table that `model.fit` takes."""
    count, rows, states = runs.shape
    columns = dict(zip(names, runs.reshape(-1, states).T.copy(), strict=True))
    return {"run": np.repeat(np.arange(count), rows), **columns}


def main() -> None:
    tables = {
        "random": as_columns(plant(4, 3, 200, seed=0).runs, ["x1", "x2", "x3", "x4"]),
        "cartpole": as_columns(cartpole_runs(30, seed=0), ["x", "theta", "v", "omega"]),
        "acrobot": as_columns(acrobot_runs(30, seed=0), ["q1", "q2", "w1", "w2"]),
    }
    tables |= {f"letter_{letter}": as_columns(letter_runs(letter, 10, seed=0), "xy") for letter in LETTERS}
    for name, columns in tables.items():
        rounded = (column.round(4) + 0 for column in columns.values())
        write_whole(FOLDER / f"{name}.csv", csv_text(list(columns), rounded))


if __name__ == "__main__":
    main()

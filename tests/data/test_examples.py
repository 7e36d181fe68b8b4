"""The tables in models/ are what their script makes."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from sosdsl.data.read import read_data
from sosdsl.language.read import load_model

MODELS = Path(__file__).parents[2] / "models"
SCRIPT = runpy.run_path(str(MODELS / "make_data.py"))


@pytest.mark.parametrize("sampler", SCRIPT["SAMPLERS"], ids=lambda sampler: sampler.__name__)
def test_a_table_is_what_the_script_makes(sampler):
    model = load_model(MODELS / f"{sampler.__name__}.dyn")
    saved, made = read_data(model), read_data(model, sampler())
    assert saved.notes == ()
    for one, other in zip(saved.runs, made.runs, strict=True):
        for part in ("times", "states", "inputs", "rates"):
            if getattr(one, part) is not None:
                np.testing.assert_allclose(getattr(one, part), getattr(other, part), rtol=1e-6, atol=1e-8)

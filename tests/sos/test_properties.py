import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import sosdsl
from benchmarks.robustness import outcome

QUICK = settings(max_examples=12, deadline=None, derandomize=True, database=None)
GRID = np.array([(a, b) for a in np.linspace(0, 1, 7) for b in np.linspace(0, 1, 7)])
COOPERATIVE = """
state x in [{0}, {0} + {1}]
state y in [0, {2}]
degree 3
equilibrium ({0}, 0)
invariant domain
diff(x', y) >= 0
diff(y', x) >= 0
"""


def columns(points, rates):
    return {"x": points[:, 0], "y": points[:, 1], "x'": rates[:, 0], "y'": rates[:, 1]}


def epidemic(points, recovery=(0.05, 0.05), contact=(0.1, 0.1)):
    return np.array(contact) * (1 - points) * points[:, ::-1] - np.array(recovery) * points


def is_exact(fit):
    return all(clause.verdict == "exact" for clause in fit.verify().clauses)


@pytest.mark.parametrize("seed", range(24))
def test_random_satisfiable_models_are_proven_and_hold_at_every_sample(seed):
    assert outcome(seed) in ("exact", "within δ")


@QUICK
@given(st.lists(st.floats(0, 2).map(lambda rate: round(rate, 2)), min_size=4, max_size=4))
def test_a_true_field_comes_back_from_clean_data(rates):
    points = np.random.default_rng(1).uniform(0, 1, (30, 2))
    model = sosdsl.parse(COOPERATIVE.format(0, 1, 1) + "prior none\nnoise equal")
    fit = model.fit(columns(points, epidemic(points, rates[:2], rates[2:])))
    assert is_exact(fit)
    assert fit.f(GRID) == pytest.approx(epidemic(GRID, rates[:2], rates[2:]), abs=2e-4)


@QUICK
@given(st.integers(-6, 9), st.integers(-6, 9), st.integers(-6, 6), st.sampled_from([0, 1000]))
def test_units_and_offsets_change_nothing(x_power, y_power, time_power, offset):
    rng = np.random.default_rng(2)
    points = rng.uniform(0, 1, (25, 2))
    rates = epidemic(points) + 0.01 * rng.normal(size=points.shape)
    plain = sosdsl.parse(COOPERATIVE.format(0, 1, 1) + "prior none").fit(columns(points, rates))
    units, speed = 10.0 ** np.array([x_power, y_power]), 10.0**time_power
    shift = np.array([offset, 0])
    model = sosdsl.parse(
        COOPERATIVE.format(f"{offset}e{x_power}", f"1e{x_power}", f"1e{y_power}") + "prior none"
    )
    fit = model.fit(columns((points + shift) * units, rates * units * speed))
    assert is_exact(fit)
    assert fit.f((GRID + shift) * units) / units / speed == pytest.approx(plain.f(GRID), abs=1e-4)


def test_a_quintic_far_from_the_origin_keeps_its_digits():
    offsets = np.linspace(0, 1, 30)
    truth = (offsets - 0.2) * (offsets - 0.5) ** 3 * (0.9 - offsets)
    model = sosdsl.parse("state x in [1000, 1001]\ndegree 5\nprior none\ninvariant domain")
    fit = model.fit({"x": 1000 + offsets, "x'": truth})
    assert fit.f(1000 + offsets[:, None])[:, 0] == pytest.approx(truth, abs=1e-7)
    assert float(fit.equations["x"].subs("x", 1001)) == pytest.approx(truth[-1], abs=1e-7)


def test_terms_below_the_lowest_degree_are_absent_about_any_centre():
    values = np.linspace(10, 11, 20)
    fit = sosdsl.parse("state x in [10, 11]\nx' = poly(2..3)\nprior none").fit(
        {"x": values, "x'": np.sin(values)}
    )
    expected = np.linalg.lstsq(np.column_stack([values**3, values**2]), np.sin(values))[0]
    assert sp.Poly(fit.equations["x"]).all_coeffs()[:2] == pytest.approx(list(expected), rel=1e-7)


def test_a_third_of_a_turn_leaves_all_six_cubic_fields():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (40, 2))
    z = points @ [1, 1j]
    rates = (0.3 - 1j) * z + (0.7 + 0.2j) * z.conj() ** 2 - (1 + 0.5j) * z * abs(z) ** 2
    turn = "symmetry (x, y) -> (-x/2 - sqrt(3)/2*y, sqrt(3)/2*x - y/2)"
    model = sosdsl.parse(f"state x, y in [-1, 1]\ndegree 3\nprior none\n{turn}")
    fit = model.fit(columns(points, np.column_stack([rates.real, rates.imag])))
    assert fit.f(points) @ [1, 1j] == pytest.approx(rates, abs=1e-10)
    (verdict,) = fit.verify().clauses
    assert verdict.verdict == "within"
    assert 0 < verdict.delta < 1e-40


def test_delta_on_an_unbounded_set_names_its_box():
    values = np.linspace(-2, 2, 9)
    model = sosdsl.parse("state x\ndegree 2\nprior none\nsymmetry (x) -> (pi - x) gives (x')")
    (verdict,) = model.fit({"x": values, "x'": (values - np.pi / 2) ** 2}).verify().clauses
    assert (verdict.verdict, verdict.detail) == ("within", "only for x in [-2, 2]")


def test_a_shift_that_freezes_a_polynomial_is_diagnosed():
    angles = np.linspace(-3, 3, 9)
    model = sosdsl.parse("state a in [-pi, pi]\ndegree 3\nprior none\nsymmetry (a) -> (a + 2*pi)")
    fit = model.fit({"a": angles, "a'": 1 + np.sin(angles)})
    assert float(fit.equations["a"]) == pytest.approx(1)
    assert any("constant in it" in note for note in fit.result.notes)


@pytest.mark.parametrize(("low", "high"), [(0, 0.7), (0, 300), (1000.1, 1000.8)])
def test_floats_keep_a_state_on_a_face_where_its_rate_is_zero(low, high):
    rng = np.random.default_rng(0)
    points = rng.uniform([low, 0], [high, 1], (30, 2))
    text = f"state x in [{low}, {high}]\nstate y in [0, 1]\ndegree 4\nprior none\n"
    model = sosdsl.parse(text + f"x' = 0 on {{x = {low}}}\nx' = 0 on {{x = {high}}}\ninvariant domain")
    fit = model.fit(columns(points, rng.normal(size=(30, 2))))
    for face in (low, high):
        assert (fit.simulate([face, 0.3], np.linspace(0, 5, 6))[:, 0] == face).all()


def test_a_higher_degree_is_chosen_where_the_least_would_shrink_the_model():
    # xyz is nonnegative on the cube, but pairs of faces only approach it as their degree rises.
    points = np.random.default_rng(0).uniform(0, 1, (60, 3))
    data = dict(zip("xyz", points.T, strict=True)) | {"x'": points.prod(axis=1)}
    text = "state x, y, z in [0, 1]\nx' = poly(3)\ny' = 0\nz' = 0\nprior none\nx' >= 0\n"
    lowest, chosen = (sosdsl.parse(text + line).fit(data) for line in ("certificate degree 3", ""))
    misfits = [np.linalg.norm(fit.f(points)[:, 0] - data["x'"]) for fit in (lowest, chosen)]
    assert misfits[1] < 1e-5 < 1e-3 < misfits[0]
    assert not chosen.notes


def test_a_high_degree_on_a_triangle_is_proven_exactly():
    random = np.random.default_rng(0)
    x, y, _ = random.dirichlet(np.ones(3), 165).T
    text = "state x, y >= 0\ndomain {x + y <= 1}\nx' = poly(9)\ny' = 0\nprior none\ndiff(x', y) >= 0"
    fit = sosdsl.parse(text).fit({"x": x, "y": y, "x'": y - x + 0.05 * random.normal(size=len(x))})
    assert [clause.verdict for clause in fit.verify().clauses] == ["exact"]


def test_a_gap_that_no_degree_closes_is_reported():
    x, y = np.random.default_rng(0).uniform(-1.5, 1.5, (2, 80))
    motzkin = x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1
    model = sosdsl.parse("state x, y\nx' = poly(6)\ny' = 0\nprior none\nx' >= 0")
    assert any("certificate degree" in note for note in model.fit({"x": x, "y": y, "x'": motzkin}).notes)


def test_a_suspect_misfit_raises_the_degree_of_a_large_certificate():
    points = np.random.default_rng(0).uniform(0, 1, (200, 5))
    rates = (1 - points[:, 0]) * points[:, 1] * points[:, 2] + points[:, 3] * points[:, 4] * points[:, 2] ** 2
    text = "state x[1..5] in [0, 1]\nx[1]' = poly(4)\nfor i in 2..5: x[i]' = 0\nprior none\nx[1]' >= 0"
    fit = sosdsl.parse(text).fit({f"x{i + 1}": points[:, i] for i in range(5)} | {"x1'": rates})
    np.testing.assert_allclose(fit.f(points)[:, 0], rates, atol=1e-5)

import joblib
import numpy as np
import pytest
from distributed import Client
from scipy import stats

import sosdsl
from sosdsl.learn.resample import Resampler
from sosdsl.report.bands import band_of

X = np.linspace(0.1, 1, 12)
RATES = -2 * X + np.random.default_rng(0).normal(0, 0.1, 12)


@pytest.fixture(scope="module")
def decay():
    return sosdsl.parse("state x\nparam k\nx' = -k*x").fit({"x": X, "x'": RATES})


@pytest.fixture(scope="module")
def boxed():
    model = sosdsl.parse("state x in [0, 1]\ndegree 3\ninvariant domain")
    return model.fit({"x": X / 4, "x'": 1 + RATES / 2})


def test_the_interval_is_students(decay):
    slope = X @ RATES / (X @ X)
    half = stats.t.ppf(0.95, 11) * np.sqrt(((RATES - slope * X) ** 2).sum() / 11 / (X @ X))
    refits = decay.bootstrap(199)
    low, high = refits.intervals()["k"]
    assert (low, high) == pytest.approx((-slope - half, -slope + half), abs=0.3 * half)
    band = refits.band([1], [0, 1])
    assert (band.low[1, 0], band.high[1, 0]) == pytest.approx((np.exp(-high), np.exp(-low)), rel=1e-4)


def test_refits_are_certified_so_bands_keep_to_the_box(boxed):
    refits = boxed.bootstrap(19)
    assert all(refit.verify().ok for refit in refits)
    band = refits.band([0.1], np.linspace(0, 30, 7))
    assert band.low.min() >= 0
    assert band.high.max() <= 1 + 1e-5
    assert (band.high - band.low).max() > 0.01


def test_a_dask_cluster_gives_the_same_refits(boxed):
    here = boxed.bootstrap(22, seed=3)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(processes=True, **cluster), joblib.parallel_config(backend="dask"):
        there = boxed.bootstrap(22, seed=3)
    coefficients = [refit.result.proof.coefficients for refit in here]
    assert [refit.result.proof.coefficients for refit in there] == coefficients
    assert len({*coefficients, boxed.bootstrap(1, seed=4)[0].result.proof.coefficients}) == 23


def test_blow_ups_never_narrow_a_band():
    draws = np.tile(np.arange(1.0, 40)[:, None], 3)
    draws[10:11, 1], draws[10:12, 2] = np.nan, np.nan
    band = band_of(draws)
    assert band.low.tolist() == [2, 1, -np.inf]
    assert band.high.tolist() == [38, 39, np.inf]
    assert band.median.tolist() == [20, 20.5, 21]


def test_failures_are_counted_and_too_many_are_an_error(decay, monkeypatch):
    refit, calls = Resampler.refit, []

    def failing(self, seed):
        calls.append(seed)
        if len(calls) % every == 0:
            raise sosdsl.Undecided("no certificate")
        return refit(self, seed)

    monkeypatch.setattr(Resampler, "refit", failing)
    every = 8
    refits = decay.bootstrap(10)
    assert (len(refits), refits.redrawn) == (10, 1)
    every = 2
    with pytest.raises(sosdsl.Undecided, match="would mislead"):
        decay.bootstrap(10)


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 2.5}, {"n": 10**9}, {"seed": -1}, {"n_jobs": 0}])
def test_bad_arguments(decay, options):
    with pytest.raises(sosdsl.Error, match="not"):
        decay.bootstrap(**options)


def test_bands_of_another_fit_are_refused(decay, boxed):
    with pytest.raises(sosdsl.Error, match="own"):
        boxed.plot(decay.bootstrap(2))


def test_bands_of_the_same_model_on_other_data_are_refused(decay):
    other = decay.model.fit({"x": [1, 2, 3, 4], "x'": [-1.1, -1.9, -3.2, -3.9]})
    with pytest.raises(sosdsl.Error, match="this fit's own"):
        decay.plot(other.bootstrap(2))

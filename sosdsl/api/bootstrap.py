"""Refits to resampled data, and the intervals that they give."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import overload

import joblib
import numpy as np
from numpy.typing import ArrayLike

from sosdsl.api.field import FieldFit
from sosdsl.arrays import Floats
from sosdsl.certify.proof import Proof
from sosdsl.codegen.ensemble import Ensemble
from sosdsl.deadline import Deadline
from sosdsl.errors import Error, Undecided
from sosdsl.fit.estimate import Estimate
from sosdsl.fit.result import Result
from sosdsl.learn.resample import Resampler
from sosdsl.report.bands import LEVEL, Band, band_of

MOST_REFITS = 100_000

# A refit may reuse what earlier ones of its batch found. So batches are fixed, whoever runs them.
_BATCH = 20
_ATTEMPTS = 5
_RTOL = 1e-6
_MOST_REDRAWN = 0.2  # beyond this share, the refits that succeed are no fair sample


class Bootstrap(Sequence[FieldFit]):
    """A sequence of certified fits. `redrawn` counts the resamples that gave none, and were drawn again."""

    def __init__(self, fits: Sequence[FieldFit], redrawn: int = 0) -> None:
        self._fits, self.redrawn = tuple(fits), redrawn

    def __len__(self) -> int:
        return len(self._fits)

    @overload
    def __getitem__(self, index: int) -> FieldFit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[FieldFit]: ...
    def __getitem__(self, index: int | slice) -> FieldFit | Sequence[FieldFit]:
        return self._fits[index]

    @property
    def params(self) -> dict[str, Floats]:
        """Each param's value in every refit."""
        values = [fit.params for fit in self]
        return {name: np.array([each[name] for each in values]) for name in values[0]}

    def intervals(self, level: float = LEVEL) -> dict[str, tuple[float, float]]:
        """For each param, the range that holds this share of the refits."""
        bands = {name: band_of(values, level) for name, values in self.params.items()}
        return {name: (float(band.low), float(band.high)) for name, band in bands.items()}

    def simulate(self, x0: ArrayLike | None, t: ArrayLike, u: ArrayLike | None = None) -> Floats:
        """Every refit's trajectory, along the first axis; NaN after a blow-up.

        For `x0=None` each refit begins at its own fitted start of the first run.
        """
        if x0 is not None:
            return self._ensemble.run(x0, t, u, _RTOL)
        if not self[0].initial:
            raise Error("a fit to rates has no fitted start, so give x0")
        starts = [[fit.initial[0][name] for name in fit.states] for fit in self]
        return self._ensemble.run(starts, t, u, _RTOL, own_starts=True)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble([fit.result.dynamics for fit in self])

    def band(
        self, x0: ArrayLike | None, t: ArrayLike, u: ArrayLike | None = None, level: float = LEVEL
    ) -> Band:
        """The `low`, `median` and `high` forecast at each time; infinite where too many refits blow up."""
        return band_of(self.simulate(x0, t, u), level)

    def __repr__(self) -> str:
        ranges = "".join(
            f"; {name} {low:.4g} to {high:.4g}" for name, (low, high) in self.intervals().items()
        )
        return f"<sosdsl.Bootstrap of {len(self):,} refits{ranges}>"


def resample(
    result: Result,
    n: int,
    seed: int,
    n_jobs: int | None,
    solver: str | None,
    deadline: Deadline,
    progress: Callable[[str], None],
) -> Bootstrap:
    if not isinstance(n, Integral) or not 1 <= n <= MOST_REFITS:
        raise Error(f"the number of refits is a whole number from 1 to {MOST_REFITS:,}, not {n!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise Error(f"the seed is a whole number of at least 0, not {seed!r}")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise Error(f"n_jobs is a number of processes, or -1 for one on each core, not {n_jobs!r}")
    bare = Result(result.layout, result.proof, result.data, result.estimate)  # nothing cached goes to workers
    batches = [range(first, min(first + _BATCH, n)) for first in range(0, n, _BATCH)]
    end = time.time() + deadline.remaining  # by the wall clock, which the machines of a cluster share
    tasks = (joblib.delayed(_refit_batch)(bare, seed, batch, solver, end) for batch in batches)
    fits, redrawn = [], 0
    for batch in joblib.Parallel(n_jobs, return_as="generator", batch_size=1)(tasks):
        for proof, estimate, failures in batch:
            fits.append(FieldFit(Result(result.layout, proof, result.data, estimate)))
            redrawn += failures
        progress(f"{len(fits):,} of {n:,} refits")
    if redrawn > _MOST_REDRAWN * max(n, _BATCH):
        raise Undecided(
            f"{redrawn:,} of {n + redrawn:,} resamples gave no certified fit, so the rest would mislead"
        )
    return Bootstrap(fits, redrawn)


def _refit_batch(
    result: Result, seed: int, batch: range, solver: str | None, end: float
) -> list[tuple[Proof, Estimate, int]]:
    resampler, refits = Resampler(result, solver), []
    for index in batch:
        if time.time() > end:
            raise Undecided("the time limit ran out; raise it, or ask for fewer refits")
        refits.append(_refit(resampler, seed, index))
    return refits


def _refit(resampler: Resampler, seed: int, index: int) -> tuple[Proof, Estimate, int]:
    seeds = np.random.SeedSequence([seed, index]).generate_state(_ATTEMPTS, np.uint64)
    for failures, each in enumerate(seeds.tolist()):
        try:
            refit = resampler.refit(each)
        except Undecided as error:
            reason = error.message
        else:
            return refit.proof, refit.estimate, failures
    raise Undecided(f"{_ATTEMPTS} resamples in a row gave no certified fit: {reason}")

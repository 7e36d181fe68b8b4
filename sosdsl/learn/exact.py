"""From paths that drift to exact solutions, and whether those still follow the data."""

from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.learn.descent import Descent, Trial
from sosdsl.learn.misfit import Misfit
from sosdsl.learn.paths import EXACT, PathMisfit

# The misfit, in spreads of the states, beyond which exact solutions have lost track of the data. Polys would
# bend to follow what is really disturbance, so they give up sooner.
_LOST, _LOST_WITH_POLYS = 0.5, 0.2


def tighter(misfit: PathMisfit) -> PathMisfit:
    """With less drift, or none once it no longer matters. An unstable field makes much of a little."""
    if not misfit.strays:
        exact = replace(misfit, drift=0 * misfit.drift).refined(0.1)
        if exact.cost < 1.01 * misfit.cost + 10 or (misfit.drift < EXACT * misfit.precision).all():
            return exact
    return replace(misfit, drift=misfit.drift / 4).refined(0.1)


def tightened(misfit: PathMisfit, drift: Floats) -> PathMisfit:
    """With the drift brought down to `drift` by stages, or as far as the paths can follow."""
    while misfit.solved and (misfit.drift > drift).any():
        lower = np.maximum(misfit.drift / 4, np.minimum(misfit.drift, drift))
        closer = replace(misfit, drift=lower).refined(0.1) if drift.any() else tighter(misfit)
        if not closer.solved:
            break
        misfit = closer
    return misfit


def made_exact(descent: Descent, trial: Trial) -> Trial:
    """Takes the drift away by stages, with a few steps at each."""
    while (
        isinstance(misfit := trial.misfit, PathMisfit) and misfit.drift.any() and np.isfinite(trial.evidence)
    ):
        closer = tighter(replace(misfit, tunes_drift=False))
        trial = replace(descent, steps=4).run(replace(trial, misfit=closer))
    return trial


def follows(exact: Misfit, looser: Misfit, polys: bool) -> bool:
    """Whether the exact solutions keep about as near the data as looser paths do."""
    excess = unexplained(exact) - 1.5 * unexplained(looser)
    return bool(np.isfinite(exact.cost) and excess < (_LOST_WITH_POLYS if polys else _LOST) ** 2)


def keeps_up(exact: Trial, looser: Trial) -> bool:
    return bool(np.isfinite(exact.evidence)) and follows(
        exact.misfit, looser.misfit, bool(looser.prior.shrunk.any())
    )


def is_lost(misfit: Misfit) -> bool:
    return unexplained(misfit) > _LOST**2


def unexplained(misfit: Misfit) -> float:
    """The mean squared residual, as a share of the data's variance."""
    sizes = misfit.spreads if isinstance(misfit, PathMisfit) else misfit.noise.sizes
    return float(np.nanmean((misfit.residuals() / sizes) ** 2))

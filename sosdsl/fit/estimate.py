"""What a fit found besides its equations. Every field is plain data, in the user's units."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Doubt:
    """Clauses that the data contradict, as indices into `Model.clauses`."""

    clauses: tuple[int, ...]
    ratio: float  # the RMS misfit with them, over the RMS misfit without
    message: str


@dataclass(frozen=True)
class Estimate:
    """`misfit` and `noise` name only the measured states, and are about rates when the fit was to rates."""

    fitted_to: Literal["rates", "trajectories", "nothing"] = "nothing"
    misfit: dict[str, float] = field(default_factory=dict)  # root mean square
    noise: dict[str, float] = field(default_factory=dict)  # a fraction of the value under `noise relative`
    objective: float = 0.0  # the loss of the weighed residuals, without the prior
    stderr: dict[str, float] = field(default_factory=dict)  # of params and their lets; inf if unidentifiable
    flags: dict[str, str] = field(default_factory=dict)  # by name: "at its bound" or "not identifiable"
    initial: tuple[dict[str, float], ...] = ()  # for each run, every state at its first row
    notes: tuple[str, ...] = ()  # what was chosen
    doubts: tuple[Doubt, ...] = ()
    # What a refit needs. `drift` is how far each state may stray from the equations in one sampling step.
    drift: dict[str, float] = field(default_factory=dict)
    spreads: tuple[float, ...] = ()  # of the prior on each unknown: 0 where pruned, inf where not shrunk

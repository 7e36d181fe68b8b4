"""Two machines with soft contacts, simulated in continuous time with their nonlinear equations."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_are

GRAVITY = 9.81


def _push(position: float, limit: float, stiffness: float) -> float:
    """A spring that acts only beyond ±limit."""
    return -stiffness * (position - np.clip(position, -limit, limit))


def cartpole(state: np.ndarray, force: float) -> np.ndarray:
    """A pole with its mass at the tip, upright on a cart. The tip meets a soft wall at ±0.2 m."""
    cart, tip, length = 1.0, 0.1, 0.5
    x, theta, v, omega = state
    sin, cos = np.sin(theta), np.cos(theta)
    wall = _push(x + length * sin, limit=0.2, stiffness=1.0)
    inertia = [[cart + tip, tip * length * cos], [tip * length * cos, tip * length**2]]
    forces = [
        force + wall + tip * length * omega**2 * sin,
        tip * GRAVITY * length * sin + wall * length * cos,
    ]
    return np.array([v, omega, *np.linalg.solve(inertia, forces)])


def acrobot(state: np.ndarray) -> np.ndarray:
    """Two hanging links with masses at their ends and some friction. The elbow has soft limits at ±0.1."""
    (m1, m2), (l1, l2), friction = (0.5, 1.0), (0.5, 1.0), 0.02
    q1, q2, w1, w2 = state
    coupling, swing = m2 * l1 * l2 * np.cos(q2), m2 * l1 * l2 * np.sin(q2)
    outer = m2 * l2**2
    inertia = [[(m1 + m2) * l1**2 + outer + 2 * coupling, outer + coupling], [outer + coupling, outer]]
    weight = m2 * GRAVITY * l2 * np.sin(q1 + q2)
    torques = [
        -(m1 + m2) * GRAVITY * l1 * np.sin(q1) - weight + swing * w2 * (2 * w1 + w2) - friction * w1,
        -weight - swing * w1**2 - friction * w2 + _push(q2, limit=0.1, stiffness=4.0),
    ]
    return np.array([w1, w2, *np.linalg.solve(inertia, torques)])


def cartpole_runs(count: int, seed: int) -> np.ndarray:
    """5 s each, every 0.05 s, under the linear-quadratic regulator of the upright position."""
    nudge = 1e-6
    slopes = np.column_stack([cartpole(nudge * axis, 0.0) / nudge for axis in np.eye(4)])
    drive = cartpole(np.zeros(4), nudge)[:, None] / nudge
    gain = (drive.T @ solve_continuous_are(slopes, drive, np.eye(4), np.eye(1)))[0]
    starts = np.random.default_rng(seed).uniform(-1, 1, (count, 4)) * [0.1, 0.1, 0.5, 0.5]
    return _runs(lambda state: cartpole(state, -gain @ state), starts, seconds=5)


def acrobot_runs(count: int, seed: int) -> np.ndarray:
    """3 s each, every 0.03 s, swinging freely."""
    starts = np.random.default_rng(seed).uniform(-1, 1, (count, 4)) * [0.1, 0.15, 0.3, 0.3]
    return _runs(acrobot, starts, seconds=3)


def _runs(field: Callable[[np.ndarray], np.ndarray], starts: np.ndarray, seconds: float) -> np.ndarray:
    """(runs, 101 times, states)."""
    options = {"t_eval": np.linspace(0, seconds, 101), "rtol": 1e-6, "atol": 1e-8}
    return np.array(
        [solve_ivp(lambda _, x: field(x), (0, seconds), start, **options).y.T for start in starts]
    )

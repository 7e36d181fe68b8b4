"""Fitting problems with side information, each as sosdsl text and as an SDP written by hand."""

from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
from scipy import sparse


@cache
def exponents(variables, degree):
    """Each monomial up to the degree, and its place. Lower degrees come first."""
    if variables == 0:
        return {(): 0}
    powers = [
        (first, *rest) for first in range(degree + 1) for rest in exponents(variables - 1, degree - first)
    ]
    return {power: place for place, power in enumerate(sorted(powers, key=sum))}


def design(points, degree):
    table = points[:, :, None] ** np.arange(degree + 1)
    powers = np.array(list(exponents(points.shape[1], degree)))
    return np.prod([table[:, axis, powers[:, axis]] for axis in range(points.shape[1])], axis=0)


# A polynomial is a dict from exponents to coefficients.


def linear(constant, slopes):
    units = np.eye(len(slopes), dtype=int).tolist()
    terms = {(0,) * len(slopes): constant} | dict(zip(map(tuple, units), slopes, strict=True))
    return {power: value for power, value in terms.items() if value}


def product(first, second):
    total = {}
    for a, x in first.items():
        for b, y in second.items():
            power = tuple(map(sum, zip(a, b, strict=True)))
            total[power] = total.get(power, 0) + x * y
    return total


def as_matrix(polynomials, variables, degree):
    """A column of coefficients for each polynomial."""
    places = exponents(variables, degree)
    entries = [
        (value, places[power], j) for j, poly in enumerate(polynomials) for power, value in poly.items()
    ]
    values, rows, columns = zip(*entries, strict=True) if entries else ((), (), ())
    return sparse.csc_array((values, (rows, columns)), shape=(len(places), len(polynomials)))


def derivative(power, axis):
    return {(*power[:axis], power[axis] - 1, *power[axis + 1 :]): power[axis]} if power[axis] else {}


def substituted(power, axis, replacement):
    """The monomial with one variable replaced by a polynomial in the others."""
    poly = {power[:axis] + power[axis + 1 :]: 1}
    for _ in range(power[axis]):
        poly = product(poly, replacement)
    return poly


@dataclass(frozen=True)
class Region:
    variables: int
    faces: tuple = ()  # linear polynomials that are >= 0; on a box, opposite ones are adjacent
    curved: tuple = ()
    zero: tuple = ()
    is_box: bool = False

    def multipliers(self, degree, lean):
        """sosdsl's: each constraint and each pair of linear ones. `lean` is the textbook's shorter list."""
        one = {(0,) * self.variables: 1}
        pairs = [product(*pair) for pair in combinations(self.faces, 2)]
        if self.curved or self.zero:
            return [one, *self.curved]
        if degree % 2:
            return list(self.faces) if lean else [one, *self.faces, *pairs]
        if lean and self.is_box:
            return [one, *map(product, self.faces[::2], self.faces[1::2], strict=True)]
        return [one, *pairs]


def box(variables):
    faces = [linear(1, sign * unit) for unit in np.eye(variables) for sign in (1, -1)]
    return Region(variables, tuple(faces), is_box=True)


def simplex(variables):
    """x >= 0 with sum(x) <= 1, for y = 2x - 1."""
    faces = [linear(1, unit) for unit in np.eye(variables)]
    return Region(variables, (*faces, linear(2 - variables, -np.ones(variables))))


def ball(variables, surface=False):
    inside = {(0,) * variables: 1} | {tuple(unit): -1 for unit in (2 * np.eye(variables, dtype=int)).tolist()}
    return Region(variables, zero=(inside,)) if surface else Region(variables, curved=(inside,))


@dataclass(frozen=True)
class Condition:
    """Σ images[state][j]·c[state][j] >= 0 on the region."""

    region: Region
    degree: int
    images: dict


@dataclass
class Problem:
    """The hand-written SDP uses coordinates y in [-1, 1], where monomials are well conditioned."""

    name: str
    text: str
    data: dict
    degree: int
    points: np.ndarray  # in y
    inputs: np.ndarray  # the same, in the model's own coordinates
    rates: np.ndarray  # of the last states, if the first ones have known equations
    conditions: list
    loss: str = "l2"
    values: list = field(default_factory=list)  # (state, row, value): row @ the state's coefficients = value

    def misfit(self, predicted):
        """The root mean square residual, or for l1 the mean absolute one."""
        residuals = predicted[:, -self.rates.shape[1] :] - self.rates
        return np.sqrt(np.mean(residuals**2)) if self.loss == "l2" else np.mean(abs(residuals))


def inward_on_box(states, degree):
    powers, region = exponents(states, degree), box(states - 1)
    return [
        Condition(region, degree, {i: [{p[:i] + p[i + 1 :]: -side * side ** p[i]} for p in powers]})
        for i in range(states)
        for side in (-1, 1)
    ]


def inward_on_simplex(states, degree):
    powers, region = exponents(states, degree), simplex(states - 1)
    last = linear(2 - states, -np.ones(states - 1))
    outward = [{q: -value for q, value in substituted(p, states - 1, last).items()} for p in powers]
    floors = [
        Condition(region, degree, {i: [{p[:i] + p[i + 1 :]: (-1) ** p[i]} for p in powers]})
        for i in range(states)
    ]
    return [*floors, Condition(region, degree, dict.fromkeys(range(states), outward))]


def inward_on_ball(states, degree, radii=1.0):
    normals, powers = np.eye(states) / radii, exponents(states, degree)
    images = {i: [product({p: -1}, linear(0, normals[i])) for p in powers] for i in range(states)}
    return [Condition(ball(states, surface=True), degree + 1, images)]


def ellipsoid(states):
    """Its centre and its radii, as in `DOMAINS`."""
    return np.arange(1, states + 1) / 4, 1 + np.arange(1, states + 1) / 2


def inward_on_ellipsoid(states, degree):
    return inward_on_ball(states, degree, ellipsoid(states)[1])


def inward_and_dissipative(states, degree):
    slopes = {i: [derivative(p, i) for p in exponents(states, degree)] for i in range(states)}
    images = {i: [{q: -value for q, value in slope.items()} for slope in slopes[i]] for i in slopes}
    return [*inward_on_box(states, degree), Condition(box(states), degree - 1, images)]


def cooperative(region, degree):
    states = region.variables
    return [
        Condition(region, degree - 1, {i: [derivative(p, j) for p in exponents(states, degree)]})
        for i in range(states)
        for j in range(states)
        if i != j
    ]


DOMAINS = {
    "box": ("state x[1..n] in [0, 1]", box, inward_on_box),
    "simplex": ("state x[1..n] >= 0\ndomain {sum(x[i] for i in 1..n) <= 1}", simplex, inward_on_simplex),
    "ball": ("state x[1..n]\ndomain {sum(x[i]^2 for i in 1..n) <= 1}", ball, inward_on_ball),
    "ellipsoid": (
        "state x[1..n]\ndomain {sum(((x[i] - i/4)/(1 + i/2))^2 for i in 1..n) <= 1}",
        ball,
        inward_on_ellipsoid,
    ),
    "dissipative box": (
        "state x[1..n] in [0, 1]\nsum(diff(x[i]', x[i]) for i in 1..n) <= 0",
        box,
        inward_and_dissipative,
    ),
}


def network_samples(domain, states, rows, random):
    """Points of the domain as x and as y, and the rates of a cooperative ring that never leaves it."""
    decay, gain = random.uniform(0.3, 0.6, states), random.uniform(0.5, 1, states)
    if domain.endswith("box"):
        x = random.random((rows, states))
        return x, 2 * x - 1, gain * (1 - x) * np.roll(x, 1, axis=1) - decay * x
    if domain == "simplex":
        x = random.dirichlet(np.ones(states + 1), rows)[:, :states]
        flows = gain * x * (1 + x)
        return x, 2 * x - 1, np.roll(flows, 1, axis=1) - flows - 0.1 * decay * x
    y = random.standard_normal((rows, states + 2))
    y = (y / np.linalg.norm(y, axis=1, keepdims=True))[:, :states]
    if domain == "ball":
        return y, y, gain * np.roll(y, 1, axis=1) - (0.5 + decay) * y - y**3
    # This one runs along the surface where all y are equal, so the optimum presses on the invariance.
    centre, radii = ellipsoid(states)
    return centre + radii * y, y, radii * (np.roll(y, 1, axis=1) - (1 - 1 / states) * y - y**3)


def columns_of(x, rates):
    names = [f"x{i + 1}" for i in range(x.shape[1])]
    return dict(zip(names + [f"{name}'" for name in names], [*x.T, *rates.T], strict=True))


def network_text(domain, states, degree, loss="l2"):
    return f"""
        const n = {states}
        {DOMAINS[domain][0]}
        degree {degree}
        invariant domain
        for i in 1..n, j in 1..n if i != j: diff(x[i]', x[j]) >= 0
        loss {loss}
        prior none
        noise equal
    """


def network(states, degree, domain="box", loss="l2", rows=None, noise=0.05, seed=0):
    """The domain is invariant and every cross-derivative is nonnegative. Three rows for each coefficient."""
    random = np.random.default_rng(seed)
    x, y, rates = network_samples(domain, states, rows or 3 * comb(states + degree, degree), random)
    rates = rates + noise * random.standard_normal(rates.shape)
    _, region, inward = DOMAINS[domain]
    return Problem(
        f"{domain}, {loss}, ({states}, {degree})",
        network_text(domain, states, degree, loss),
        columns_of(x, rates),
        degree,
        y,
        x,
        rates,
        inward(states, degree) + cooperative(region(states), degree),
        loss,
    )

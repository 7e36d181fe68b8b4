"""Which unknowns are connected, given links that each join some of them."""

from collections.abc import Iterable

import numpy as np

from sosdsl.arrays import Indices


def merged(labels: Indices, links: Iterable[Indices]) -> Indices:
    """Merges labels, so that they are equal wherever a chain of links connects two unknowns."""
    for link in links:
        met = labels[link]
        if len(met) and (met != met[0]).any():
            renamed = np.arange(len(labels))
            renamed[met] = met.min()
            labels = renamed[labels]
    return labels


def linked(size: int, links: Iterable[Indices]) -> list[Indices]:
    """Splits range(size) into the smallest sets such that each link lies within one."""
    labels = merged(np.arange(size), links)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]

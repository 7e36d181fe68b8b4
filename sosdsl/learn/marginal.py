"""What the unknowns do to the likelihood of disturbed runs, besides moving the best paths.

The best paths alone would lose the damping of a system that noise keeps moving. Integrating over all paths
adds log det H − 2·Σ log det(∂defect/∂end), where H is the normal matrix of the paths.
"""

from collections.abc import Callable

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.learn.chain import Chain
from sosdsl.learn.defects import Defects


def path_volume(chain: Chain, defects: Defects) -> float:
    stretch = np.linalg.slogdet(defects.by_end)[1].sum() - defects.unseen_growth
    return float(chain.log_determinant - 2 * stretch)


def path_volume_slopes(
    chain: Chain, defects: Defects, roots: Floats, slopes_after: Callable[[Floats], Floats], nudges: Floats
) -> Floats:
    """Along some directions, with the paths held. `roots` weigh the links.

    `slopes_after(move)` gives the defects' slopes along those directions once the nodes have moved. Their
    differences are the slopes of the defects' Jacobians; every other node moves, to tell a link's ends apart.
    """
    own, with_next = chain.covariances()
    on_start = roots[:, :, None] * (chain.by_start @ own[:-1] + chain.by_end @ with_next.mT)
    on_end = roots[:, :, None] * (chain.by_start @ with_next + chain.by_end @ own[1:])
    on_end -= np.linalg.inv(defects.by_end).mT
    still = slopes_after(np.zeros(chain.singles.shape))
    slopes = np.zeros(still.shape[2])
    for parity in (0, 1):
        moved = np.arange(len(own)) % 2 == parity
        weights = np.where(moved[:-1, None, None], on_start, on_end)
        for state, nudge in enumerate(np.diag(nudges)):
            change = slopes_after(np.outer(moved, nudge)) - still
            slopes += 2 * np.tensordot(weights[:, :, state], change) / nudges[state]
    return slopes

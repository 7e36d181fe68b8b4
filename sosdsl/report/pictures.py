"""All the pictures of a fit that has equations."""

from collections.abc import Sequence

from sosdsl.codegen.simulator import Simulator
from sosdsl.fit.result import Result
from sosdsl.report.panels import Gallery
from sosdsl.report.portrait import portrait_gallery
from sosdsl.report.series import rate_gallery, state_gallery
from sosdsl.report.tracks import trace


def field_galleries(result: Result, refits: Sequence[Result] = ()) -> list[Gallery]:
    simulator = Simulator(result.dynamics)
    tracks = trace(result, simulator, refits)
    return [
        state_gallery(result, tracks),
        rate_gallery(result, simulator),
        portrait_gallery(result, simulator, tracks),
    ]

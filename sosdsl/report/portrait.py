"""The field as a picture: a phase line, a phase portrait, and projections of more states."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations, islice

import numpy as np
from matplotlib.axes import Axes

from sosdsl.algebra.numeric import evaluate
from sosdsl.arrays import Floats
from sosdsl.codegen.simulator import Simulator
from sosdsl.fit.result import Result
from sosdsl.language.model import Invariant, Region
from sosdsl.report.panels import GREY, INK, Canvas, Gallery, Panel, colour, dots, drawable, legend_below
from sosdsl.report.section import Section
from sosdsl.report.series import keep_in_view
from sosdsl.report.tracks import MOST_RUNS, Track

_GRID, _FINE_GRID, _ARROWS = 41, 121, 15
_SET_STYLES = (("#6b4c9a", "--"), ("#b8860b", "-."), ("#2a7f7f", ":"), ("#a23b52", "--"))
_MOST_PROJECTIONS = 5
_MOST_ISOLATED = 12  # more equilibria than this are taken for a curve of them


def portrait_gallery(result: Result, simulator: Simulator, tracks: Sequence[Track]) -> Gallery:
    section = Section.of(result)
    caption = "The model's flow, with the data and the edges of the sets that the clauses name."
    panels = [Panel("the phase portrait", partial(_draw_portrait, result, simulator, section, tracks))]
    if section.is_whole:
        caption += " Equilibria are found numerically; a filled one attracts."
    elif result.data.runs:
        caption += " The flow is drawn on one slice; the other pictures are projections."
        panels += [
            Panel(
                "the data and the model, projected on two states",
                partial(_draw_projection, result, tracks, pair),
            )
            for pair in islice(combinations(range(len(result.model.states)), 2), 1, 1 + _MOST_PROJECTIONS)
        ]
    return Gallery("State space", caption, panels if section.shown else [])


def draw_field(axes: Axes, section: Section, simulator: Simulator) -> None:
    """The flow, the domain and the equilibria."""
    if len(section.shown) == 1:
        _draw_line(axes, section, simulator)
    else:
        _draw_plane(axes, section, simulator)
    if section.is_whole and not section.domain.zero:
        points, attracts = section.equilibria(simulator)
        height = points[:, -1] if len(section.shown) == 2 or section.model.discrete else np.zeros(len(points))
        size = 7 if len(points) <= _MOST_ISOLATED else 3
        for chosen, face in ((attracts, INK), (~attracts, "white")):
            axes.plot(points[chosen, 0], height[chosen], "o", mec=INK, mfc=face, markersize=size, zorder=5)


def draw_data(axes: Axes, section: Section, result: Result, shade: str | None = None) -> None:
    runs, first = result.data.runs[:MOST_RUNS], section.shown[0]
    crowd = sum(len(run.states) for run in runs)
    for number, run in enumerate(runs):
        across = run.states[:, first]
        if len(section.shown) == 2:
            dots(axes, across, run.states[:, section.shown[1]], shade or colour(number), crowd, zorder=4)
        elif run.rates is not None:
            dots(axes, across, run.rates[:, first], shade or colour(number), crowd, zorder=4)
        elif section.model.discrete:
            dots(axes, across[:-1], across[1:], shade or colour(number), crowd, zorder=4)
        else:
            seen = drawable(across[:: 1 + crowd // 500])
            rug = axes.get_xaxis_transform()
            axes.plot(seen, np.full(len(seen), 0.02), "|", color=shade or colour(number), transform=rug)


def _draw_portrait(
    result: Result, simulator: Simulator, section: Section, tracks: Sequence[Track], canvas: Canvas
) -> None:
    axes = canvas.subplots()
    draw_field(axes, section, simulator)
    draw_data(axes, section, result)
    if len(section.shown) == 2 and not result.model.discrete:
        for number, track in enumerate(tracks):
            axes.plot(*track.curve[:, section.shown].T, color=colour(number), linewidth=1.2, zorder=3)
    _draw_sets(axes, section)
    if section.held:
        axes.set_title(f"flow at {section.held_text}")
    legend_below(canvas, axes)


def _draw_line(axes: Axes, section: Section, simulator: Simulator) -> None:
    points, (name,) = section.grid(2 * _FINE_GRID), section.names
    base = points[:, 0] * section.model.discrete  # where nothing moves
    inside = section.depth(section.domain, points) >= 0
    motion = np.where(inside, drawable(section.motion(simulator, points)[:, 0]), np.nan)
    axes.plot(points[:, 0], base, color=GREY, linewidth=0.8)
    axes.plot(points[:, 0], base + motion, color=INK, linewidth=1.5)
    if not section.model.discrete:
        for x, rate in zip(points[10::20, 0], motion[10::20], strict=True):
            if abs(rate) > 0:
                axes.plot(x, 0, ">" if rate > 0 else "<", color=GREY, markersize=5)
    axes.set(xlabel=name, ylabel=f"{name}'")


def _draw_plane(axes: Axes, section: Section, simulator: Simulator) -> None:
    is_map, width = section.model.discrete, section.high - section.low
    count = _ARROWS if is_map else _GRID
    points = section.grid(count)
    motion = section.motion(simulator, points)
    motion[(section.depth(section.domain, points) < -1e-9) | ~np.isfinite(motion).all(axis=1)] = np.nan
    speed = np.hypot(*(motion / width).T)
    if is_map and (speed > 0).any():
        lengths = np.minimum(1, 0.9 / count / np.where(speed > 0, speed, 1))
        arrows = motion * lengths[:, None]
        axes.quiver(*points.T, *arrows.T, color=GREY, angles="xy", scale_units="xy", scale=1, width=0.004)
    elif (speed > 0).any():
        across, up = np.linspace(section.low, section.high, count).T
        u, v = (motion / np.nanmax(speed)).T.reshape(2, count, count)
        axes.streamplot(across, up, u, v, density=0.75, color=GREY, linewidth=0.7, arrowsize=0.8, zorder=1)
        for arrow in axes.patches:  # shrinking and measuring them would take most of the drawing time
            arrow.shrinkA = arrow.shrinkB = 0  # type: ignore[attr-defined]
            arrow.set_in_layout(False)
    _outline(axes, section, section.domain, INK, "-")
    low, high = section.low - 0.025 * width, section.high + 0.025 * width
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=section.names[0], ylabel=section.names[1])
    for side, index in enumerate(section.shown):
        state = section.model.states[index]
        for bound in (float(end) for end in (state.low, state.high) if not end.is_infinite):
            edge = np.linspace(section.low, section.high, _FINE_GRID)
            edge[:, side] = bound
            edge[section.depth(section.domain, edge) < -1e-9] = np.nan
            axes.plot(*edge.T, color=INK, linewidth=0.7, zorder=2)


def _draw_sets(axes: Axes, section: Section) -> None:
    named: dict[Region, str] = {}
    for clause in section.model.clauses:
        own = clause.statement.region if isinstance(clause.statement, Invariant) else None
        named.setdefault(own or clause.on, clause.name)
    styles = list(_SET_STYLES)
    for region, name in islice(named.items(), 4 * len(styles)):
        if styles and _outline(axes, section, region, *styles[0]):
            shade, dashes = styles.pop(0)
            axes.plot([], [], color=shade, linestyle=dashes, linewidth=1.2, label=f" {name}")


def _outline(axes: Axes, section: Section, region: Region, shade: str, dashes: str) -> bool:
    """Draws the region's edge, and says whether any of it lies within the picture."""
    if not (region.nonnegative or region.zero):
        return False
    points = section.grid(_FINE_GRID)
    values = section.lift(points)
    levels: list[Floats] = [evaluate(h, values, len(points)) for h in region.zero] or [
        section.depth(region, points)
    ]
    crossing = [level for level in levels if (level < -1e-12).any() and (level > 1e-12).any()]
    for level in crossing:
        if len(section.shown) == 1:
            for place in np.flatnonzero(np.diff(level >= 0)):
                edge = points[place, 0] + np.ptp(points[:2]) * level[place] / (
                    level[place] - level[place + 1]
                )
                axes.axvline(edge, color=shade, linestyle=dashes, linewidth=1.2)
        else:
            x, y, z = (column.reshape(_FINE_GRID, -1) for column in (*points.T, level))
            axes.contour(x, y, z, [0], colors=shade, linestyles=dashes, linewidths=1.2, zorder=2)
    return bool(crossing)


def _draw_projection(result: Result, tracks: Sequence[Track], pair: tuple[int, int], canvas: Canvas) -> None:
    axes, runs = canvas.subplots(), result.data.runs[:MOST_RUNS]
    table = np.vstack([run.states[:, pair] for run in runs])
    for number, run in enumerate(runs):
        dots(axes, run.states[:, pair[0]], run.states[:, pair[1]], colour(number), len(table))
    for number, track in enumerate(() if result.model.discrete else tracks):
        axes.plot(*track.curve[:, pair].T, color=colour(number), linewidth=1.2)
    keep_in_view(axes, table[:, 1])
    keep_in_view(axes, table[:, 0], "x")
    axes.set(xlabel=result.model.states[pair[0]].name, ylabel=result.model.states[pair[1]].name)

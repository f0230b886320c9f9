"""Draws tracks from above and from the side, or bearings against time."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure

from bittern_tools.location.calls import Located
from bittern_tools.location.correlation import Floats
from bittern_tools.location.geometry import Array, Fix

_VIEWS = [("From above", 1), ("From the side", 2)]


def _has_range(array: Array, fix: Fix) -> bool:
    range_m = float(np.linalg.norm(fix.position_m - array.centre_m))
    return fix.error_m < max(range_m, array.size_m) / 2 or range_m < 2 * array.size_m


def _draw_view(axes: Axes, array: Array, tracks: Sequence[list[Fix]], upwards: int) -> None:
    shown, vague = [0, upwards], list[Floats]()
    for number, every in enumerate(tracks):
        fixes = [fix for fix in every if _has_range(array, fix)]
        vague += (fix.position_m for fix in every if not _has_range(array, fix))
        if not fixes:
            continue
        points_m = np.array([fix.position_m[shown] for fix in fixes])
        widths_m, colour = [2 * fix.error_m for fix in fixes], f"C{number % 10}"
        circles = EllipseCollection(
            widths_m, widths_m, 0, units="xy", offsets=points_m, offset_transform=axes.transData
        )
        circles.set(facecolor="none", edgecolor=colour, alpha=0.3, linewidth=0.6)
        axes.add_collection(circles, autolim=False)
        axes.plot(*points_m.T, ".-", color=colour, linewidth=0.8)
        axes.plot(*points_m[0], "o", color=colour)
    for position_m in vague:
        way = (position_m - array.centre_m) / np.linalg.norm(position_m - array.centre_m)
        ray_m = array.centre_m + np.outer([1, 2], way * array.size_m)
        axes.plot(*ray_m[:, shown].T, ":", color="grey", linewidth=0.8)
    axes.plot(*array.positions_m[:, shown].T, "k^")
    for number, position_m in enumerate(array.positions_m[:, shown], start=1):
        axes.annotate(str(number), position_m, xytext=(5, 3), textcoords="offset points")
    axes.set(xlabel="x (m)", ylabel=f"{'xyz'[upwards]} (m)", aspect="equal", adjustable="datalim")
    axes.margins(0.15)


def draw(array: Array, calls: Sequence[tuple[float, Located]], path: Path) -> None:
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    if bearings := [(time_s, *call.bearing) for time_s, call in calls if call.bearing]:
        times_s, degrees, errors = np.transpose(bearings)
        axes = figure.subplots()
        axes.errorbar(times_s, degrees, errors, fmt=".")
        axes.set(xlabel="Time (s)", ylabel="Degrees from the line of the receivers", ylim=(0, 180))
    else:
        tracks: defaultdict[int | None, list[Fix]] = defaultdict(list)
        for _, call in calls:
            tracks[call.track] += filter(None, [call.fix])
        for axes, (title, upwards) in zip(figure.subplots(1, 2), _VIEWS, strict=True):
            _draw_view(axes, array, list(tracks.values()), upwards)
            axes.set_title(title)
        figure.supxlabel(
            "Triangles are receivers. A track starts at its large dot, and rings are errors. "
            "Dotted lines point to calls whose distance is not known.",
            size="medium",
        )
    figure.savefig(path, dpi=120)

"""From arrival times to a position or a bearing, and how far out that may be."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bittern.errors import BitternError
from bittern_tools.location.arrivals import Arrivals
from bittern_tools.location.correlation import Floats
from bittern_tools.location.solver import Solver, distances

_CONFIDENCE = 95
_DRAWS = 96
_STARTS = 12
_FARTHEST_SIZES = 300  # Nothing is sought further off than this many times the array's size.
_USUAL_RECEIVER_ERROR = 0.002  # of the array's size
_RIVAL_COST = 9  # Another solution is as good if its chi-square is within this much.
_RIVAL_MISFIT = 2
_WORST_MISFIT = 0.05  # of the array's size


class Medium(NamedTuple):
    speed_m_s: float
    is_guessed: bool
    is_water: bool

    @property
    def speed_error(self) -> float:
        """As a share. Twice that of a guess covers air from 0 to 40 degrees."""
        return 0.018 if self.is_guessed else 0.002

    @classmethod
    def of(cls, is_water: bool, speed_m_s: float | None) -> Self:
        if speed_m_s is None:
            return cls(1500 if is_water else 343, True, is_water)
        if not np.isfinite(speed_m_s) or (is_water and speed_m_s < 1000):
            raise BitternError("Sound travels at about 343 m/s in air, and 1500 m/s in water.")
        return cls(speed_m_s, False, speed_m_s > 1000)


class Fix(NamedTuple):
    position_m: Floats
    error_m: float
    arrivals: Arrivals


class _Solved(NamedTuple):
    arrivals: Arrivals
    misfit: float  # in standard deviations, and at least 1
    clouds: list[Floats]


class Bearing(NamedTuple):
    degrees: float  # from the line that runs from the first receiver to the last
    error_degrees: float


def _sphere(count: int) -> Floats:
    """Directions that are evenly spread."""
    z = 1 - (2 * np.arange(count) + 1) / count
    turn = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])


class Array:
    def __init__(
        self,
        positions_m: Floats,
        medium: Medium,
        receiver_error_m: float | None = None,
        heights_m: tuple[float, float] | None = None,
    ) -> None:
        if receiver_error_m is not None and not np.isfinite(receiver_error_m):
            raise BitternError("--receiver-error must be a number of metres.")
        self.positions_m, self.medium = positions_m, medium
        self.centre_m: Floats = positions_m.mean(axis=0)
        spacings_m = distances(positions_m, positions_m)
        self.size_m = float(spacings_m.max())
        usual_m = _USUAL_RECEIVER_ERROR * self.size_m
        self._error_m = usual_m if receiver_error_m is None else receiver_error_m
        #: The greatest delay that each pair can have.
        self.longest_s: Floats = (1.04 * spacings_m + 4 * self._error_m) / medium.speed_m_s
        if heights_m and not (np.isfinite(heights_m).all() and heights_m[0] <= heights_m[1]):
            raise BitternError("--heights must go from a low z to a higher one, or the same.")
        self._heights_m = heights_m or (-np.inf, np.inf)
        self._has_height = self._heights_m[0] == self._heights_m[1]

    def dimensions(self, receivers: Sequence[int]) -> int:
        """1 for a line, 2 for a plane."""
        spread_m = self.positions_m[list(receivers)] - self.positions_m[list(receivers)].mean(
            axis=0
        )
        return int(np.linalg.matrix_rank(spread_m, tol=0.004 * self.size_m))

    def can_place(self, receivers: Sequence[int]) -> bool:
        return len(receivers) >= 4 - self._has_height and self.dimensions(receivers) > 1

    def bearing(self, arrivals: Arrivals) -> Bearing:
        """Of a distant caller, by the two furthest apart that heard it."""
        places_m = self.positions_m[arrivals.receivers] @ (
            self.positions_m[-1] - self.positions_m[0]
        )
        ends = [int(places_m.argmin()), int(places_m.argmax())]
        length_m = np.linalg.norm(np.diff(self.positions_m[arrivals.receivers][ends], axis=0))
        cosine = -np.diff(arrivals.times_s[ends])[0] * self.medium.speed_m_s / length_m
        blur = np.linalg.norm(self._blurs_m(arrivals)[ends]) / length_m
        spread = 2 * np.hypot(blur, cosine * self.medium.speed_error)
        angles = np.degrees(np.arccos(np.clip(cosine + np.array([0, -spread, spread]), -1, 1)))
        return Bearing(float(angles[0]), float(np.abs(angles - angles[0]).max()))

    def fixes(self, readings: Sequence[Arrivals]) -> list[Fix]:
        """The positions from the first reading that fits about as well as any, the likeliest first.
        Four receivers can leave two. The error of each reaches every other that fits."""
        solved = [each for reading in readings if (each := self._solve(reading))]
        least = min((each.misfit for each in solved), default=0)
        rivals = [each for each in solved if each.misfit <= _RIVAL_MISFIT * least]
        clouds = [cloud for each in rivals for cloud in each.clouds]

        def error_m(point_m: Floats) -> float:
            misses_m = (np.linalg.norm(cloud - point_m, axis=1) for cloud in clouds)
            return max(float(np.percentile(each, _CONFIDENCE)) for each in misses_m)

        fixes = [
            Fix(cloud[0], error_m(cloud[0]), best.arrivals)
            for best in rivals[:1]
            for cloud in best.clouds
        ]
        return sorted(fixes, key=self._oddness)

    def _oddness(self, fix: Fix) -> float:
        """A level array's caller is above it in air and below it in water. Otherwise, a call should
        be louder at the nearer receivers."""
        receivers_m = self.positions_m[fix.arrivals.receivers]
        is_level = np.ptp(receivers_m[:, 2]) < self.size_m / 2
        if is_level and self.dimensions(fix.arrivals.receivers) == 2:
            return float(fix.position_m[2] if self.medium.is_water else -fix.position_m[2])
        ranges_m = distances(fix.position_m[None], receivers_m)[0] + 1e-6
        return float(np.var(fix.arrivals.levels_db + 20 * np.log10(ranges_m)))

    def _blurs_m(self, arrivals: Arrivals) -> Floats:
        return np.hypot(arrivals.blurs_s * self.medium.speed_m_s, self._error_m)

    @cached_property
    def _grid_m(self) -> Floats:
        """Shaped (shells, directions, 3)."""
        radii_m = self.size_m * np.geomspace(0.15, 30, _STARTS // 2)
        grid_m: Floats = self.centre_m + radii_m[:, None, None] * _sphere(200)
        grid_m[..., 2] = grid_m[..., 2].clip(*self._heights_m)
        return grid_m

    def _solve(self, arrivals: Arrivals) -> _Solved | None:
        """Each cloud is a position that fits, and then the answers to arrivals that differ from
        these by as much as they might. Unlike a covariance, it follows a long or curved valley."""
        if not self.can_place(arrivals.receivers):
            return None
        receivers_m, blurs_m = self.positions_m[arrivals.receivers], self._blurs_m(arrivals)
        paths_m = (arrivals.times_s - arrivals.times_s.mean()) * self.medium.speed_m_s
        fit = Solver(receivers_m, blurs_m, self._heights_m, _FARTHEST_SIZES * self.size_m)

        # From each shell, the best direction and its reflection in the array's flattest plane.
        costs = fit.costs(self._grid_m.reshape(-1, 3), paths_m).reshape(self._grid_m.shape[:2])
        starts_m = self._grid_m[np.arange(len(costs)), costs.argmin(axis=1)]
        middle_m = receivers_m.mean(axis=0)
        normal = np.linalg.svd(receivers_m - middle_m)[2][-1]
        mirrored_m = starts_m - 2 * np.outer((starts_m - middle_m) @ normal, normal)
        points_m = fit.solve(np.vstack([starts_m, mirrored_m]), paths_m, 40)
        costs = fit.costs(points_m, paths_m)
        # With receivers to spare, a poor fit shows that the delays are worse than they seemed.
        scale = max(1, np.sqrt(costs.min() / max(1, len(paths_m) - 4 + self._has_height)))
        if scale > _RIVAL_MISFIT and scale * np.median(blurs_m) > _WORST_MISFIT * self.size_m:
            return None

        random, clouds = np.random.default_rng(0), list[Floats]()
        draws_m = paths_m * (1 + self.medium.speed_error * random.standard_normal((_DRAWS, 1)))
        draws_m += scale * blurs_m * random.standard_normal(draws_m.shape)
        jitter_m = 0.01 * self.size_m * random.standard_normal((_DRAWS, 3))
        for place in np.argsort(costs)[: np.sum(costs < costs.min() + _RIVAL_COST * scale**2)]:
            point_m = points_m[place]
            if all(
                np.linalg.norm(point_m - cloud[0])
                > np.median(np.linalg.norm(cloud - cloud[0], axis=1))
                for cloud in clouds
            ):
                drawn_m = fit.solve(point_m + jitter_m, draws_m, 15)
                clouds.append(np.vstack([point_m, drawn_m]))
        return _Solved(arrivals, scale, clouds)

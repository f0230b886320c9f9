"""Levenberg-Marquardt on the differences between path lengths, for many problems at once."""

import numpy as np

from bittern_tools.location.correlation import Floats

_SETTLED = 1e-3  # of a step, in standard deviations


def distances(points_m: Floats, others_m: Floats) -> Floats:
    distances_m: Floats = np.sqrt(np.square(points_m[:, None] - others_m).sum(axis=2))
    return distances_m


class Solver:
    """The time of the call is unknown, so misfits are taken from their own weighted mean."""

    def __init__(
        self, receivers_m: Floats, blurs_m: Floats, heights_m: tuple[float, float], reach_m: float
    ) -> None:
        self._receivers_m, self._heights_m, self._reach_m = receivers_m, heights_m, reach_m
        self._centre_m = receivers_m.mean(axis=0)
        shares = blurs_m**-2 / np.sum(blurs_m**-2)
        self._whiten: Floats = (np.eye(len(blurs_m)) - shares) / blurs_m[:, None]

    def costs(self, points_m: Floats, paths_m: Floats) -> Floats:
        """The chi-square of each point."""
        costs: Floats = np.square(self._misfits(points_m, paths_m)).sum(axis=1)
        return costs

    def solve(self, starts_m: Floats, paths_m: Floats, steps: int) -> Floats:
        points_m = self._confined(starts_m)
        misfits = self._misfits(points_m, paths_m)
        damping = np.full(len(points_m), 1e-4)
        for _ in range(steps):
            offsets_m = points_m[:, None] - self._receivers_m
            ranges_m = np.sqrt(np.square(offsets_m).sum(axis=2, keepdims=True)) + 1e-9
            slopes = self._whiten @ (offsets_m / ranges_m)
            downhill = -(misfits[:, None] @ slopes)[:, 0]
            # A point that is pressed against a limit of height moves only sideways.
            low, high = (points_m[:, 2] == limit_m for limit_m in self._heights_m)
            held = (low & (downhill[:, 2] < 0)) | (high & (downhill[:, 2] >= 0))
            slopes[held, :, 2] = downhill[held, 2] = 0

            curvature = slopes.transpose(0, 2, 1) @ slopes
            stiffness = damping * np.trace(curvature, axis1=1, axis2=2) + 1e-18
            damped = curvature + stiffness[:, None, None] * np.eye(3)
            moves_m = np.linalg.solve(damped, downhill[..., None])[..., 0]
            tried_m = self._confined(points_m + moves_m)
            tried = self._misfits(tried_m, paths_m)
            gains = (np.square(misfits) - np.square(tried)).sum(axis=1)
            better = gains > 0
            points_m[better], misfits[better] = tried_m[better], tried[better]
            if np.abs(gains).max() < _SETTLED**2:
                break
            damping = np.maximum(damping * np.where(better, 0.1, 10), 1e-13)
        return points_m

    def _misfits(self, points_m: Floats, paths_m: Floats) -> Floats:
        misfits: Floats = (distances(points_m, self._receivers_m) - paths_m) @ self._whiten.T
        return misfits

    def _confined(self, points_m: Floats) -> Floats:
        offsets_m = points_m - self._centre_m
        excess = np.sqrt(np.square(offsets_m).sum(axis=1, keepdims=True)) / self._reach_m
        confined_m: Floats = self._centre_m + offsets_m / np.maximum(1, excess)
        confined_m[:, 2] = confined_m[:, 2].clip(*self._heights_m)
        return confined_m

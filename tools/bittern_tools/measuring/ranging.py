"""Range from one hydrophone: the sea takes more of a click's high frequencies than of its low."""

import math
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import NDArray

from bittern.errors import BitternError
from bittern_tools.tables import read_table

FURTHEST_M = 50_000
_LEAST_SNR, _LEAST_TOP_HZ = 4, 1000
_BAND_DROP_DB = 20

type Doubles = NDArray[np.float64]


def absorption_db_per_m(hertz: Doubles, temperature_c: float) -> Doubles:
    """Ainslie and McColm's formula, near the surface of a sea of salinity 35 and pH 8."""
    squared_khz = (hertz / 1000) ** 2
    boric_khz, sulphate_khz = 0.78 * math.exp(temperature_c / 26), 42 * math.exp(temperature_c / 17)
    boric = 0.106 * boric_khz / (squared_khz + boric_khz**2)
    sulphate = 0.52 * (1 + temperature_c / 43) * sulphate_khz / (squared_khz + sulphate_khz**2)
    per_m: Doubles = (
        squared_khz * (boric + sulphate + 0.00049 * math.exp(-temperature_c / 27)) / 1000
    )
    return per_m


class Reference:
    """A click's spectrum at its source. Only its shape counts."""

    def __init__(self, path: Path, temperature_c: float) -> None:
        rows = read_table(path, ["frequency_hz", "level_db"])
        points = sorted((row.number("frequency_hz"), row.signed_number("level_db")) for row in rows)
        if len({hertz for hertz, _ in points}) < max(2, len(points)):
            raise BitternError(f"{path} needs two frequencies or more, each only once.")
        self._hertz, self._level_db = np.array(points).T
        if self._hertz[-1] < _LEAST_TOP_HZ:
            raise BitternError(
                f"{path} reaches only {self._hertz[-1]:g} Hz; give hertz, as in 12000."
            )
        self._level_db -= self._level_db.max()
        self._temperature_c = temperature_c

    def range_m(self, hertz: Doubles, power: Doubles, noise: Doubles) -> float:
        """The two bands are the lowest and highest thirds of where both the reference is strong and
        the click stands above the noise. NaN if there are none, or no range would explain them."""
        level_db = np.interp(hertz, self._hertz, self._level_db, -np.inf, -np.inf)
        is_strong = level_db > -_BAND_DROP_DB
        parts = np.array_split(np.flatnonzero(is_strong), 12)
        heard = [
            each
            for each in parts
            if len(each) and power[each].sum() > _LEAST_SNR * noise[each].sum()
        ]
        if len(heard) < 3:
            return math.nan
        bands = [
            np.concatenate(some) for some in (heard[: len(heard) // 3], heard[-(len(heard) // 3) :])
        ]
        low, high = (float((power[band] - noise[band]).sum()) for band in bands)
        loss_db = absorption_db_per_m(hertz, self._temperature_c)

        def excess(range_m: float) -> float:
            low_log, high_log = (
                np.logaddexp.reduce((level_db[band] - range_m * loss_db[band]) / 10 * math.log(10))
                for band in bands
            )
            return float(low_log - high_log - math.log(low / high))

        if excess(0) * excess(FURTHEST_M) > 0:
            return math.nan
        return float(scipy.optimize.brentq(excess, 0, FURTHEST_M, xtol=0.1))

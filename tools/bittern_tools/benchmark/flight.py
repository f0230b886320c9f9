"""A simulated bat that flies past a tetrahedron of microphones, and how well it is located."""

from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from bittern_tools.console import say, write_table
from bittern_tools.location.arrivals import Arrivals
from bittern_tools.location.calls import Located, correlate
from bittern_tools.location.correlation import Floats
from bittern_tools.location.geometry import Array, Medium
from bittern_tools.location.receivers import Take
from bittern_tools.location.table import Request, Survey

RATE_HZ, SOUND_M_S = 384_000, 343.0
#: Its edges are 1.6 m, and its base is 0.5 m above the ground.
TETRAHEDRON_M: Floats = np.array(
    [[0.924, 0, 0.5], [-0.462, 0.8, 0.5], [-0.462, -0.8, 0.5], [0, 0, 1.806]]
)
_LENGTH_S, _CALL_S = 2, 0.004
_FAILURE_M = 0.5


class Flight(NamedTuple):
    audio: Path
    receivers: Path
    times_s: Floats
    positions_m: Floats


def _sweep(time_s: Floats) -> Floats:
    """From 80 down to 38 kHz, steeply at first, as a pipistrelle's does."""
    share = np.clip(time_s / _CALL_S, 0, 1)
    cycles = _CALL_S * (35_000 * share - 45_000 / 2.7 * np.exp(-2.7 * share))
    sweep: Floats = np.sin(np.pi * share) * np.sin(2 * np.pi * cycles)
    return sweep


def fly(
    folder: Path,
    seed: int,
    echo: str = "ground",
    receivers_m: Floats = TETRAHEDRON_M,
    distance_m: float = 2,
) -> Flight:
    """At 4 m/s, with its Doppler shift. Each call's echo is 80% to 110% as loud, and comes off the
    `ground`, or from `clutter` 0.3 to 6 ms later at each microphone, or after the `same` delay at
    all of them, or there is `none`."""
    random = np.random.default_rng(seed)
    heading = random.uniform(0, 2 * np.pi)
    velocity_m_s = 4 * np.array([np.cos(heading), np.sin(heading), random.uniform(-0.1, 0.1)])
    nearest_m = (
        distance_m * random.uniform(0.6, 1.2) * np.array([-np.sin(heading), np.cos(heading), 0])
    )
    nearest_m[2] = random.uniform(1.2, 2.6)
    times_s = np.arange(0.1, _LENGTH_S - 0.2, 0.08) + random.uniform(0, 0.01)
    positions_m = nearest_m + np.outer(times_s - _LENGTH_S / 2, velocity_m_s)

    samples = 0.001 * random.standard_normal((_LENGTH_S * RATE_HZ, len(receivers_m)))
    for time_s, position_m in zip(times_s, positions_m, strict=True):
        for channel, receiver_m in zip(samples.T, receivers_m, strict=True):
            size = 0.1 / max(0.5, np.linalg.norm(position_m - receiver_m) * 2 / distance_m)
            loudness = random.uniform(0.8, 1.1)
            paths = [(receiver_m, 0.0, 1.0)] + {
                "ground": [(receiver_m * [1, 1, -1], 0.0, loudness)],
                "clutter": [(receiver_m, random.uniform(0.0003, 0.006), loudness)],
                "same": [(receiver_m, 0.0005 * (1 + seed % 12), loudness)],
                "none": [],
            }[echo]
            for heard_at_m, later_s, share in paths:
                range_m = np.linalg.norm(position_m - heard_at_m)
                stretch = 1 + velocity_m_s @ (position_m - heard_at_m) / range_m / SOUND_M_S
                middle_s = time_s + later_s + range_m / SOUND_M_S
                span = round(middle_s * RATE_HZ) + np.arange(-1000, 1000)
                channel[span] += (
                    size * share * _sweep((span / RATE_HZ - middle_s) / stretch + _CALL_S / 2)
                )

    flight = Flight(folder / f"flight-{seed}.wav", folder / "receivers.csv", times_s, positions_m)
    soundfile.write(flight.audio, samples, RATE_HZ, "PCM_16")
    rows = (f"{n},{x},{y},{z}\n" for n, (x, y, z) in enumerate(receivers_m, start=1))
    flight.receivers.write_text("channel,x_m,y_m,z_m\n" + "".join(rows))
    return flight


def _by_single_peaks(take: Take, array: Array, located: Located) -> Floats:
    """The same correlations and solver, given only the highest peak of each pair. It is
    credited with the best of its answers."""
    peaks, count = correlate(take, array, located.call), len(array.positions_m)
    delays_s = np.zeros((count, count))
    for one, other in combinations(range(count), 2):
        delays_s[one, other] = peaks.peaks(one, other).delays_s[:1].sum()
    times_s = (delays_s - delays_s.T).mean(axis=0)
    arrivals = Arrivals(
        list(range(count)), times_s, np.full(count, peaks.blur_s(20)), peaks.levels_db
    )
    return np.array([np.full(3, np.inf), *(fix.position_m for fix in array.fixes([arrivals]))])


class Scores(NamedTuple):
    """A call is located if it is given a position within half a metre, and otherwise a failure."""

    calls: int
    failures: int
    single_peak_failures: int
    median_near_m: float  # of calls within 3 m
    within_error: float
    spurious: int  # rows that are no call's


def score(flights: list[Flight]) -> Scores:
    rows, spurious = [], 0
    for flight in flights:
        request = Request(
            [str(flight.audio)], flight.receivers, "bats", Medium.of(False, SOUND_M_S)
        )
        survey = Survey(request)
        ranges_m = np.linalg.norm(flight.positions_m - survey.array.centre_m, axis=1)
        found = np.full((len(ranges_m), 3), np.inf)  # its miss, its error, and single peaks' miss
        for take, located in survey:
            call = np.abs(
                flight.times_s + ranges_m / SOUND_M_S - located.call.start / RATE_HZ
            ).argmin()
            if not located.fix or np.isfinite(found[call, 0]):
                spurious += 1
                continue
            miss_m = np.linalg.norm(located.fix.position_m - flight.positions_m[call])
            with take:
                answers_m = _by_single_peaks(take, survey.array, located)
            single_m = np.linalg.norm(answers_m - flight.positions_m[call], axis=1).min()
            found[call] = miss_m, located.fix.error_m, single_m
        rows.append(np.column_stack([ranges_m, found]))
    ranges_m, misses_m, errors_m, singles_m = np.vstack(rows).T
    return Scores(
        len(ranges_m),
        int(np.sum(misses_m > _FAILURE_M)),
        int(np.sum(singles_m > _FAILURE_M)),
        float(np.median(misses_m[ranges_m <= 3])) if ranges_m.min() <= 3 else np.nan,
        float(np.mean((misses_m <= errors_m)[np.isfinite(misses_m)])),
        spurious,
    )


def report_location(scratch: Path, quick: bool) -> None:
    columns = [
        (
            f"{echo} echo",
            f"{1 - scores.failures / scores.calls:.1%} of {scores.calls}",
            f"{100 * scores.median_near_m:.1f} cm",
            f"{scores.failures} against {scores.single_peak_failures}",
            f"{scores.within_error:.1%}",
        )
        for echo in ("ground", "clutter")
        for scores in [score([fly(scratch, seed, echo) for seed in range(3 if quick else 20)])]
    ]
    titles = "", "located within 0.5 m", "median miss within 3 m", "failures, beside single peaks"
    targets = "target", "95% or more", "10 cm or less", "half or fewer", "90% or more"
    say("A bat passing a 1.6 m tetrahedron")
    write_table(list(zip((*titles, "within the stated error"), *columns, targets, strict=True)))

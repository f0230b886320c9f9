"""`bittern soundscape` beside scikit-maad: its time, and its answers."""

import csv
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bittern_tools.benchmark.archives import write_card
from bittern_tools.benchmark.speed import usage_of
from bittern_tools.console import duration, say, write_table


def maad_indices(path: Path) -> dict[str, float]:
    """On Bittern's default bands. Its NDSI takes each band by the kilohertz at which it starts."""
    from maad import features, sound

    samples, rate_hz = sound.load(str(path))
    power, _, bins_hz, _ = sound.spectrogram(samples, rate_hz, detrend=False)
    amplitude, temporal = np.sqrt(power), features.temporal_entropy(samples)
    spectral, _ = features.frequency_entropy(power.mean(axis=1))
    return {
        "aci": features.acoustic_complexity_index(amplitude)[2],
        "ndsi": features.soundscape_index(power, bins_hz, (2000, 10_000), (1000, 1000), "seewave")[
            0
        ],
        "entropy": temporal * spectral,
        "temporal_entropy": temporal,
        "spectral_entropy": spectral,
        "bioacoustic_index": features.bioacoustics_index(amplitude, bins_hz, (2000, 8000)),
    }


def report(clips: list[NDArray[np.int16]], rate_hz: int, scratch: Path, quick: bool) -> None:
    if not find_spec("maad"):
        say("Soundscapes were not timed: scikit-maad is not installed.")
        return
    minutes, output = 20 if quick else 180, scratch / "soundscape"
    paths = write_card(clips, rate_hz, scratch / "minutes", 60, minutes + 1)
    start_up, whole = (
        min(usage_of("soundscape", audio, "-o", output, "--jobs", "1") for _ in range(3))
        for audio in (paths[0], paths[0].parent)
    )
    with (output / "indices.csv").open(encoding="utf-8") as file:
        ours = list(csv.DictReader(file))
    theirs, began_s = [maad_indices(paths[0])], time.process_time()
    theirs += map(maad_indices, paths[1:])
    their_s, our_s = time.process_time() - began_s, whole.cpu_s - start_up.cpu_s

    say(f"Soundscape of {duration(60 * minutes)}, beside scikit-maad's indices alone")
    rows = [
        ("CPU time", f"{our_s:.2f} s against {their_s:.2f} s: {their_s / our_s:.1f}x", "target 5x")
    ]
    for name in theirs[0]:
        a, b = np.array([(float(x[name]), y[name]) for x, y in zip(ours, theirs, strict=True)]).T
        rows.append(
            (
                name,
                f"differs by at most {np.abs(a - b).max():.4f}",
                f"in {b.min():.2f} to {b.max():.2f}",
            )
        )
    write_table(rows)

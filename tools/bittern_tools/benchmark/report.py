"""`bittern benchmark`: every figure in docs/performance.md."""

import platform
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from numpy.typing import NDArray

from bittern.config import load_settings
from bittern.errors import BitternError
from bittern.extras import require_extra
from bittern.native import instruction_set
from bittern.setup import Setup
from bittern.sources.folders import find_audio
from bittern_tools.benchmark import accuracy, instructions
from bittern_tools.console import duration, say, warn, write_table

_RATE_HZ = 44_100
_FOLDERS = ("birds/test", "finch", "bats", "mice", "humpback")


def run_benchmarks(data: Path, birdnet: Path | None, arm: Path | None, quick: bool) -> None:
    require_extra("analysis", "scipy", "sklearn")
    from bittern_tools.benchmark import (
        archives,
        discovery,
        flight,
        soundscapes,
        ultrasound,
    )  # They need the extra.

    if not all((data / name).is_dir() for name in _FOLDERS):
        raise BitternError(f"'{data}' must hold the folders {', '.join(_FOLDERS)}.")
    birds, finch = data / "birds" / "test", data / "finch"
    setup = Setup.load(load_settings("birds")[0])
    _report_accuracy(birds, finch)
    with TemporaryDirectory(prefix="bittern-") as scratch:
        ultrasound.report_accuracy(data, quick)
        flight.report_location(Path(scratch), quick)
        discovery.report_accuracy(data, Path(scratch), quick)
        discovery.report_growth(finch, Path(scratch), quick)
        clips = [
            soundfile.read(path, dtype="int16")[0] for path in find_audio([str(birds.parent)], warn)
        ]
        _report_speed(birds.parent, clips, setup, Path(scratch), birdnet, quick)
        soundscapes.report(clips, _RATE_HZ, Path(scratch), quick)
        archives.report(clips, _RATE_HZ, Path(scratch), quick)
        if arm:
            instructions.report(data, arm, Path(scratch), quick)


def _report_accuracy(birds: Path, finch: Path) -> None:
    calls, song = (
        accuracy.detector_figures(birds, "birds"),
        accuracy.detector_figures(finch, "song"),
    )
    say("Accuracy")
    write_table(
        [
            ("", "measured", "target"),
            ("song preset, F1", f"{song['f1']:.3f}", "0.98 or more"),
            ("birds detector, calls touched", f"{calls['calls_touched']:.1%}", "96% or more"),
            ("birds detector, open on empty clips", f"{calls['open_on_empty']:.1%}", "15% or less"),
        ]
    )


def _report_speed(
    birds: Path,
    clips: list[NDArray[np.int16]],
    setup: Setup,
    scratch: Path,
    birdnet: Path | None,
    quick: bool,
) -> None:
    from bittern_tools.benchmark import measurements, speed, sweeps, ultrasound

    def joined(seconds: int) -> Path:
        return speed.write_joined(clips, _RATE_HZ, seconds, scratch / f"{seconds}.wav")

    races = [
        *speed.race_stages(np.concatenate(clips)[: 300 * _RATE_HZ], _RATE_HZ, setup),
        *speed.race_replay(joined(2), joined(600 if quick else 3600), setup, birdnet),
        *ultrasound.race(birds.parent / "bats", scratch, quick),
        *sweeps.race(),
        *measurements.race(birds.parent, scratch, quick),
    ]
    say(f"CPU time, on {platform.machine()} with {instruction_set()}")
    rows = [
        (
            r.work,
            r.baseline,
            f"{r.ours:.3f}",
            f"{r.theirs:.3f}",
            r.unit,
            f"{r.theirs / r.ours:.1f}x",
            f"{r.target_ratio}x",
        )
        for r in races
    ]
    write_table([("", "baseline", "Bittern", "baseline", "", "ratio", "target"), *rows])
    if not birdnet:
        say("  BirdNET was not timed: name its model with --birdnet.")

    say("Replay's peak memory")
    peaks_mb = {
        seconds: speed.command_usage("replay", joined(seconds), scratch / "out").resident_mb
        for seconds in (60, 1800 if quick else 36_000)
    }
    write_table([(duration(seconds), f"{peak_mb:.1f} MB") for seconds, peak_mb in peaks_mb.items()])

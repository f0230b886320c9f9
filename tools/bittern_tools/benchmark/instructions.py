"""Instructions for each second of audio, on the emulated Cortex-A53 of scripts/arm/build."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from bittern.errors import BitternError
from bittern.native import resample
from bittern.sources.folders import find_audio
from bittern_tools.console import say, warn, write_table
from bittern_tools.whole_files import read_channels

_TRIALS = (
    ("birds", "birds/test", 48_000),
    ("birds", "birds/test", 44_100),
    ("song", "finch", 32_000),
    ("primates", "gibbon/test", 48_000),
    ("whales", "right-whale/test", 2000),
    ("clicks", "clicks", 192_000),
    ("mice", "mice", 250_000),
    ("bats", "bats", 384_000),
)
_SHORT_SAMPLES, _LONG_SAMPLES = 500_000, 6_000_000


def _joined(folder: Path, rate_hz: int) -> np.ndarray:
    pieces = list[np.ndarray]()
    for path in find_audio([str(folder)], warn):
        channels, from_hz = read_channels(path)
        pieces.append(resample(channels[0], from_hz, rate_hz))
        if sum(map(len, pieces)) >= _LONG_SAMPLES:
            break
    return np.resize(np.concatenate(pieces), _LONG_SAMPLES).clip(-1, 1)


def _instructions(arm: Path, audio: Path, preset: str) -> int:
    output = audio.with_suffix(".out")
    done = subprocess.run(
        [arm / "python", "-m", "bittern_tools", "replay", audio, "-c", preset, "-o", output],
        env=os.environ | {"QEMU_PLUGIN": str(arm / "count.so"), "PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BitternError(f"Replay failed on the emulator: {done.stderr.strip()}")
    shutil.rmtree(output)
    return int(done.stderr.split()[-1])


def report(data: Path, arm: Path, scratch: Path, quick: bool) -> None:
    rows = [("preset", "rate, Hz", "millions a second")]
    for preset, folder, rate_hz in _TRIALS[: 1 if quick else None]:
        samples, counts = _joined(data / folder, rate_hz), []
        # The first run also compiles Python's modules.
        for length in (_SHORT_SAMPLES,) * (1 + (len(rows) == 1)) + (_LONG_SAMPLES,):
            soundfile.write(path := scratch / "arm.wav", samples[:length], rate_hz, "PCM_16")
            counts.append(_instructions(arm.resolve(), path, preset))
        each_second = (counts[-1] - counts[-2]) * rate_hz / (_LONG_SAMPLES - _SHORT_SAMPLES)
        rows.append((preset, f"{rate_hz:,}", f"{each_second / 1e6:.2f}"))
    say("Instructions of a whole replay on a Cortex-A53. The target for the default is 10 million.")
    write_table(rows)

"""From a call's first sample to an action, through libasound and a real `bittern run`."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from numpy.typing import NDArray

from bittern.config import preset_text
from bittern.errors import BitternError
from bittern.model import load_model
from bittern.native import resample
from bittern_tools import demo
from bittern_tools.benchmark.alsa_file import PERIODS_PER_S, PacedPipe, alsa_config
from bittern_tools.console import say, write_table

_RATE_HZ = 48_000
_LEAD_S = 3
_BETWEEN_CALLS_S = 5
# Each prints the system's time as it starts, so the figure includes starting a program.
_STAMP = ["sh", "-c", 'date +%s.%N >> "$BITTERN_SOURCE.txt"']


def _scene(calls: int) -> tuple[NDArray[np.int16], NDArray[np.float64]]:
    """Songs and hoots over hiss, at times that fall anywhere in a period or a window."""
    random = np.random.default_rng(0)
    starts_s = _LEAD_S + _BETWEEN_CALLS_S * np.arange(calls) + random.uniform(0, 1.3, calls)
    song = resample(demo.two_note_song(), demo.RATE_HZ, _RATE_HZ)[: 2 * _RATE_HZ]
    hoot = np.sin(2 * np.pi * 900 * np.arange(_RATE_HZ // 2) / _RATE_HZ)
    hoot *= np.sin(np.linspace(0, np.pi, len(hoot))) ** 0.5
    samples = random.normal(0, 0.002, (_LEAD_S + _BETWEEN_CALLS_S * calls) * _RATE_HZ)
    for start_s in starts_s:
        samples[round(start_s * _RATE_HZ) :][: len(song)] += 0.02 * song
        samples[round(start_s * _RATE_HZ) :][: len(hoot)] += 0.005 * hoot
    return np.rint(samples * 32768).astype(np.int16), starts_s


def _settings() -> str:
    """Every preset's detector at once, beside the shipped model."""
    detectors = {
        preset: next(iter(yaml.safe_load(preset_text(preset))["detectors"].values()))
        for preset in ("birds", "song", "primates")
    }
    return json.dumps(
        {
            "audio": {"device": "testmic", "sample_rate_hz": _RATE_HZ},
            "detectors": detectors,
            "classifiers": {"provence": {"model": "provence"}},
            "triggers": [
                {"when": {"source": source}, "do": [{"command": _STAMP}]}
                for source in [*detectors, "provence"]
            ],
        }
    )


def measure_latencies(folder: Path, calls: int) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """For each source, the seconds until the first action after each call's start."""
    samples, starts_s = _scene(calls)
    periods = (period.tobytes() for period in samples.reshape(-1, _RATE_HZ // PERIODS_PER_S))
    (folder / "site.yaml").write_text(_settings(), encoding="utf-8")
    command = [sys.executable, "-m", "bittern_tools", "run", "-c", "site.yaml", "-o", "out"]
    environment = alsa_config(folder, folder / "pipe")
    with closing(PacedPipe(folder / "pipe", periods)) as pipe:
        limit = ["--for", f"{len(samples) / _RATE_HZ}s"]
        done = subprocess.run([*command, *limit], cwd=folder, env=environment, capture_output=True)
    if done.returncode:
        raise BitternError(f"The station failed: {os.fsdecode(done.stderr).splitlines()[-1]}")
    began_s = pipe.began_s + time.time() - time.monotonic()
    for stamps in sorted(folder.glob("*.txt")):
        acted_s = np.r_[np.sort(np.loadtxt(stamps, ndmin=1)) - began_s, np.inf]
        yield stamps.stem, acted_s[np.searchsorted(acted_s, starts_s)] - starts_s


def report_latency(quick: bool) -> None:
    calls = 4 if quick else 40
    window_s = load_model("provence").card.features.window_s
    rows = [("", "median", "95th percentile", "worst", "target")]
    with TemporaryDirectory(prefix="bittern-") as scratch:
        for source, latencies_s in measure_latencies(Path(scratch), calls):
            is_model = source == "provence"
            figures = np.percentile(latencies_s, [50, 95, 100], method="higher")
            median, most, worst, target = (
                f"{s * 1000:.0f} ms" for s in [*figures, window_s + 0.3 if is_model else 0.15]
            )
            name = f"{source} {'classifier' if is_model else 'detector'}"
            rows.append((name, median, most, worst, target))
    say(f"From a call's first sample to a command that is running, over {calls} calls")
    write_table(rows)

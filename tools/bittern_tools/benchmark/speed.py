"""CPU time and memory of Bittern beside the baselines, in the same run."""

import io
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from msgspec.structs import replace
from numpy.typing import NDArray

from bittern import native
from bittern.config import load_settings
from bittern.errors import BitternError
from bittern.events import AudioFormat
from bittern.setup import Setup
from bittern_tools.benchmark import baselines
from bittern_tools.exporting.export import Request, export_model

_REPEATS = 5
# A power of two, which is SciPy's best case, and small enough to stay in the cache.
_BLOCK_SAMPLES = 2**16


class Race(NamedTuple):
    work: str
    baseline: str
    unit: str
    ours: float
    theirs: float
    target_ratio: float


class Usage(NamedTuple):
    cpu_s: float
    resident_mb: float


def best_cpu_s(work: Callable[[], object]) -> float:
    """The least of several tries, since whatever else the machine does can only add."""
    times = []
    for _ in range(_REPEATS):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def write_joined(clips: list[NDArray[np.int16]], rate_hz: int, seconds: int, path: Path) -> Path:
    with soundfile.SoundFile(path, "w", rate_hz, 1, "PCM_16") as file:
        for clip in cycle(clips):
            file.write(clip[: seconds * rate_hz - file.frames])
            if file.frames == seconds * rate_hz:
                break
    return path


def _race_detector(
    preset: str,
    audio: NDArray[np.int16],
    rate_hz: int,
    baseline: Callable[[int, tuple[float, float]], baselines.Stage],
) -> tuple[float, float]:
    """Ours is the whole detector, from 16-bit samples to Python's events; theirs is one stage."""
    settings, _ = load_settings(preset)
    setup = Setup(replace(settings, classifiers={}, triggers=()), {})
    (detector,) = settings.detectors.values()
    assert detector.band_hz
    band_hz = detector.band_hz
    blocks = audio[: len(audio) // _BLOCK_SAMPLES * _BLOCK_SAMPLES].reshape(-1, _BLOCK_SAMPLES)
    floats = blocks.astype(np.float32) / np.float32(32768)
    listener = setup.listener(AudioFormat(rate_hz, 1))
    ours = best_cpu_s(lambda: [listener.feed(block[:, None]) for block in blocks])
    prepared = baseline(rate_hz, band_hz)
    theirs = best_cpu_s(lambda: [prepared(block) for block in floats])
    return ours / blocks.size * 1e9, theirs / blocks.size * 1e9


def race_stages(audio: NDArray[np.int16], rate_hz: int, setup: Setup) -> Iterator[Race]:
    times = _race_detector("birds", audio, rate_hz, baselines.band_energy)
    yield Race("Band energy", "sosfilt, frame means", "ns a sample", *times, 5)
    times = _race_detector("song", audio, rate_hz, baselines.hilbert_envelope)
    yield Race("Hilbert envelope", "sosfilt, hilbert", "ns a sample", *times, 15)

    (model,) = setup.models.values()
    features, floats = model.card.features, audio.astype(np.float32) / np.float32(32768)
    filterbank, matrix = native.mel_filterbank(features), baselines.mel_matrix(features)
    ours = best_cpu_s(lambda: native.decibels(filterbank(floats)))
    theirs = best_cpu_s(
        lambda: baselines.decibels(baselines.band_power(floats, features.hop, matrix))
    )
    us_per_frame = 1e6 * features.hop / len(floats)
    yield Race(
        "Log-mel", "scipy.fft, matrix", "us a frame", ours * us_per_frame, theirs * us_per_frame, 3
    )


# A process inherits its parent's peak memory, so a small one starts the command and reports on it.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def command_usage(name: str, path: Path, folder: Path, *options: str) -> Usage:
    """Its output is deleted."""
    usage = usage_of(name, path, "-o", folder, *options)
    shutil.rmtree(folder)
    return usage


def usage_of(name: str, *arguments: object) -> Usage:
    """A command as a user runs it."""
    command = [sys.executable, "-m", "bittern_tools", name, *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *command],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise BitternError(f"The benchmark's {name} failed: {done.stderr.strip()}")
    cpu_s, resident = map(float, done.stdout.split())
    return Usage(cpu_s, resident / (1e6 if sys.platform == "darwin" else 1e3))


def ms_per_s(
    cpu_s: Callable[[Path], float], short: Path, long: Path, repeats: int = _REPEATS
) -> float:
    """Start-up is the time for the short file, and is subtracted."""
    long_s, short_s = (min(cpu_s(path) for _ in range(repeats)) for path in (long, short))
    audio_s: float = soundfile.info(long).duration - soundfile.info(short).duration
    return 1000 * (long_s - short_s) / audio_s


def race_replay(short: Path, long: Path, setup: Setup, birdnet: Path | None) -> Iterator[Race]:
    folder = long.with_suffix("")

    def numpy_cpu_s(path: Path) -> float:
        began = time.process_time()
        baselines.replay(path, setup, folder)
        cpu_s = time.process_time() - began
        shutil.rmtree(folder)
        return cpu_s

    def per_second(cpu_s: Callable[[Path], float], repeats: int = _REPEATS) -> float:
        return ms_per_s(cpu_s, short, long, repeats)

    ours, unit = per_second(lambda path: command_usage("replay", path, folder).cpu_s), "ms a second"
    yield Race("Whole replay", "NumPy, SciPy, LiteRT", unit, ours, per_second(numpy_cpu_s), 3)
    if birdnet:
        peer = baselines.BirdNet(birdnet)
        audio, _ = soundfile.read(long, 20 * peer.window_samples, dtype="float32")
        windows = audio.reshape(-1, peer.window_samples)
        theirs = best_cpu_s(lambda: peer(windows)) * 1000 / (len(windows) * peer.WINDOW_S)
        yield Race("Whole replay", "BirdNET 2.4, bare loop", unit, ours, theirs, 25)

        model = folder.with_name("birdnet.tflite")
        with redirect_stdout(io.StringIO()):
            export_model(Request(source=birdnet, output=model))
        ours = per_second(
            lambda path: command_usage("replay", path, folder, "--model", str(model)).cpu_s, 2
        )
        yield Race("Replay with BirdNET", "BirdNET 2.4, bare loop", unit, ours, theirs, 2.2)

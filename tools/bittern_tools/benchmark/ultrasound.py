"""The `bats` and `mice` presets: their accuracy, their false passes, and the speed of the first."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

from bittern.sources.folders import find_audio
from bittern_tools.benchmark import accuracy, nuisances, speed
from bittern_tools.console import say, warn, write_table
from bittern_tools.options import load_setup

_RATE_HZ = 384_000
_FRAME_SIZE, _FIRST_BIN = 128, 2
_BATDETECT_S = 20


def report_accuracy(data: Path, quick: bool) -> None:
    rows: list[tuple[object, ...]] = [("", "measured", "target")]
    for preset, target in [("bats", 0.86), ("mice", 0.92)]:
        f1 = accuracy.detector_figures(data / preset, preset)["f1"]
        rows.append((f"{preset} preset, F1", f"{f1:.3f}", f"{target} or more"))
    minutes, setup = 1 if quick else 10, load_setup("bats")
    for kind in nuisances.KINDS:
        passes = nuisances.false_groups(setup, kind, 60 * minutes)
        rows.append((f"false passes in {minutes} min of {kind}", passes, "1 in 10 min"))
    say("Ultrasound")
    write_table(rows)


def _regions_in_scipy(path: Path) -> int:
    """The preset's stages as far as SciPy has them. It follows no echo, and saves nothing."""
    window, calls = scipy.signal.get_window("hann", _FRAME_SIZE).astype(np.float32), 0
    for block in soundfile.blocks(path, _RATE_HZ, dtype="float32"):
        frames = sliding_window_view(block, _FRAME_SIZE)[:: _FRAME_SIZE // 2]
        bins = scipy.fft.rfft(frames * window)[:, _FIRST_BIN:-1]
        power = np.square(bins.real) + np.square(bins.imag)
        level_db = 10 * np.log10(power[2:] + power[1:-1] + power[:-2] + np.float32(1e-15))
        level_db -= np.median(level_db, axis=0)
        level_db -= np.median(level_db, axis=1, keepdims=True)
        standing = level_db > 5.5
        labels, _ = scipy.ndimage.label(standing, np.ones((3, 3)))
        mass_db = np.bincount(labels[standing], level_db[standing] - 5.5)
        boxes = scipy.ndimage.find_objects(labels)
        calls += sum(level_db[boxes[n - 1]].max() > 11 for n in np.flatnonzero(mass_db > 45))
    return calls


def _batdetect_ms_per_s(path: Path) -> float:
    """Through its own interface, on one thread, once it has warmed up."""
    import torch
    from batdetect2 import api

    torch.set_num_threads(1)
    api.process_file(str(path), device=torch.device("cpu"))
    began = time.process_time()
    api.process_file(str(path), device=torch.device("cpu"))
    return (time.process_time() - began) * 1000 / _BATDETECT_S


def race(bats: Path, scratch: Path, quick: bool) -> Iterator[speed.Race]:
    """The recordings are joined as if all were at 384 kHz. It is one pass, and all is kept."""
    clips = [soundfile.read(path, dtype="int16")[0] for path in find_audio([str(bats)], warn)]
    short, middling, long = (
        speed.write_joined(clips, _RATE_HZ, seconds, scratch / f"bats-{seconds}.wav")
        for seconds in (2, _BATDETECT_S, 120 if quick else 600)
    )
    ours = speed.ms_per_s(
        lambda path: speed.command_usage("replay", path, scratch / "bats", "-c", "bats").cpu_s,
        short,
        long,
    )
    theirs = speed.best_cpu_s(lambda: _regions_in_scipy(middling)) * 1000 / _BATDETECT_S
    work, unit = "Replay of bats", "ms a second"
    yield speed.Race(work, "the same stages in SciPy", unit, ours, theirs, 5)
    if find_spec("batdetect2"):
        yield speed.Race(work, "BatDetect2", unit, ours, _batdetect_ms_per_s(middling), 100)
    else:
        warn("BatDetect2 is not installed, so it was not timed: pip install batdetect2")

"""`bittern demo`: the real station, on a scene that is made up here and now."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bittern.config import Station, load_settings
from bittern.events import AudioFormat
from bittern.native import resample
from bittern.outputs.audio_files import WavFile
from bittern.setup import Setup
from bittern_tools.console import count, say, write_table
from bittern_tools.replay.batch import replay_files
from bittern_tools.results.choice import Choice
from bittern_tools.results.detections import Row, detection_rows

type Wave = NDArray[np.float64]

RATE_HZ = 44_100
_LENGTH_S = 50
_FILE_NAME = "synthetic_20240501_053000.wav"
_STATION = Station(name="demo", latitude=43.6, longitude=5.6, timezone="Europe/Paris")


def _note(length_s: float, *path_hz: float, then_s: float = 0) -> Wave:
    """A whistle that glides through these pitches, and then a rest."""
    share = np.linspace(0, 1, round(length_s * RATE_HZ))
    pitch_hz = np.interp(share, np.linspace(0, 1, len(path_hz)), path_hz)
    whistle = np.sin(np.pi * share) * np.sin(2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ)
    return np.pad(whistle, (0, round(then_s * RATE_HZ)))


def two_note_song() -> Wave:
    phrase = np.r_[_note(0.1, 3850, 3750), _note(0.11, 7400, 5900, 5400, then_s=0.07)]
    return np.tile(phrase, 9)


def _falling_notes() -> Wave:
    ends_hz = [4500, 3700, 4500, 3700, 3900, 4600, 3700, 4400]
    notes = [_note(0.15, 7200, hz + 400, hz, hz + 200, hz - 400, then_s=0.17) for hz in ends_hz]
    return np.concatenate(notes)


def _sharp_zips() -> Wave:
    return np.tile(_note(0.075, 6700, 7500, 7500, 6700, 5600, then_s=0.75), 4)


def _long_mews() -> Wave:
    return np.tile(_note(0.45, 2300, 2800, 2500, 2300, 2150, 2000, then_s=0.5), 3)


class _Act(NamedTuple):
    start_s: float
    description: str
    make: Callable[[], Wave]


_ACTS = [
    _Act(4, "a two-note song", two_note_song),
    _Act(16, "falling notes", _falling_notes),
    _Act(28, "sharp zips", _sharp_zips),
    _Act(40, "long mews", _long_mews),
]


def make_scene(rate_hz: int = RATE_HZ) -> NDArray[np.float32]:
    """The calls, with a woodland's echo, over wind and hiss."""
    random, length = np.random.default_rng(0), _LENGTH_S * RATE_HZ
    calls = np.zeros(length)
    for act in _ACTS:
        wave = act.make()
        calls[round(act.start_s * RATE_HZ) :][: len(wave)] = 0.008 * wave
    echo = 0.008 * random.normal(size=RATE_HZ) * np.exp(-18 * np.linspace(0, 1, RATE_HZ))
    echo[0] = 1
    hz = np.fft.rfftfreq(length, 1 / RATE_HZ)
    wind = np.fft.rfft(random.normal(0, 0.002, length)) * (1 + 600 / (hz + 100))
    scene = np.fft.irfft(np.fft.rfft(calls) * np.fft.rfft(echo, length) + wind)
    return resample(scene, RATE_HZ, rate_hz)


def _write_scene(path: Path) -> None:
    file = WavFile(path, AudioFormat(RATE_HZ, 1), {})
    file.write(make_scene())
    file.finish({"Note": "Synthesised by bittern demo. No animal was recorded."})


def _describe(row: Row) -> tuple[str, ...]:
    when = f"{float(row.start_s):4.1f}-{float(row.end_s):4.1f} s"
    return when, row.label, row.common_name, f"{float(row.score):.2f}", row.clip


def run_demo(folder: Path) -> None:
    scene = folder / _FILE_NAME
    folder.mkdir(parents=True, exist_ok=True)
    _write_scene(scene)
    setup = Setup.load(replace(load_settings("birds")[0], station=_STATION))
    replay_files([str(scene)], setup, folder)
    rows = [row for row in detection_rows([folder], Choice()) if Path(row.file).name == _FILE_NAME]
    starts_s = np.array([float(row.start_s) for row in rows if not row.label])

    say(f"This scene is synthetic: {_LENGTH_S} s of hiss and made-up whistles, in {scene}.")
    say("The station that heard it is the real one, with the `birds` preset.")
    say(f"\nThe detector found {count(len(starts_s), 'call')}:")
    table = []
    for act in _ACTS:
        end_s = act.start_s + len(act.make()) / RATE_HZ
        found = int(((starts_s > act.start_s - 0.1) & (starts_s < end_s)).sum())
        table.append((f"{act.start_s:4.1f}-{end_s:4.1f} s", act.description, found))
    write_table([*table, ("", "the background", len(starts_s) - sum(row[2] for row in table))])
    named = [_describe(row) for row in rows if row.label]
    say(f"\nThe model took {count(len(named), 'bout')} for real species, and clips were kept:")
    write_table(named)
    say(f"\nFor every detection: bittern detections {shlex.quote(str(folder))}")
    say("For your own recordings: bittern replay FOLDER -o results")

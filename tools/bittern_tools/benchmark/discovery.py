"""`bittern discover`: every method against labels, and its cost as the audio grows."""

import io
import time
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import soundfile

from bittern.sources.folders import find_audio
from bittern_tools.benchmark import speed
from bittern_tools.console import duration, say, warn, write_table
from bittern_tools.discovery.discover import Discovery, Request
from bittern_tools.discovery.folder import write_folder
from bittern_tools.discovery.methods import METHODS
from bittern_tools.evaluation.units import score_units
from bittern_tools.labels.reading import Reader
from bittern_tools.whole_files import read_excerpt


def _cut_calls(data: Path, folder: Path) -> Path:
    """Each timed call of a class, as a clip of its own."""
    folder.mkdir()
    rows = ["file,label"]
    for recording in Reader().labelled([data]):
        for start_s, end_s, label, *_ in recording.calls:
            if label in recording.labels and end_s > start_s:
                rows.append(f"{len(rows):04}.wav,{label}")
                soundfile.write(
                    folder / rows[-1][:8], *read_excerpt(recording.path, start_s, end_s)
                )
    (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")
    return folder


def _score(data: Path, folder: Path, method: str, seed: int = 0) -> dict[str, float]:
    began, reader = time.perf_counter(), Reader()
    write_folder(Discovery(Request([str(data)], method, seed)).run(), seed, folder)
    elapsed_s = time.perf_counter() - began
    return score_units(folder, reader.labelled([data]), reader) | {"elapsed_s": elapsed_s}


def report_accuracy(data: Path, scratch: Path, quick: bool) -> None:
    seeds = [
        _score(data / "finch", scratch / "units", "hdp-hmm", n) for n in range(2 if quick else 5)
    ]
    say("Discovery in finch, with each seed (the target is NMI 0.86, in 30 s)")
    write_table(
        [(f"NMI {s['nmi']:.3f}", f"{s['units']} units", duration(s["elapsed_s"])) for s in seeds]
    )
    if quick:
        return
    with redirect_stderr(io.StringIO()):
        calls = _cut_calls(data / "birds" / "test", scratch / "bird calls")
    rows: list[tuple[object, ...]] = [("", "labels", *METHODS)]
    for folder in (data / "finch", *sorted((data / "humpback").glob("song-*")), calls):
        scores = [_score(folder, scratch / "units", method) for method in METHODS]
        cells = (f"{each['nmi']:.3f} ({each['units']})" for each in scores)
        rows.append((folder.name, scores[0]["labels"], *cells))
    say("NMI of each method, and the units that it found")
    write_table(rows)


def report_growth(finch: Path, scratch: Path, quick: bool) -> None:
    songs = [soundfile.read(path, dtype="int16") for path in find_audio([str(finch)], warn)]
    clips, rate_hz, rows = [np.asarray(samples) for samples, _ in songs], songs[0][1], []
    for seconds in (360, 3600) if quick else (360, 3600, 36_000):
        path = speed.write_joined(clips, rate_hz, seconds, scratch / "songs.wav")
        usage = speed.command_usage("discover", path, scratch / "units-long")
        rows.append(
            (duration(seconds), f"{usage.cpu_s:.1f} s of CPU", f"{usage.resident_mb:.0f} MB")
        )
    path.unlink()
    say("Discovery in the finch's songs, joined and repeated (the target is 1 GB for ten hours)")
    write_table(rows)

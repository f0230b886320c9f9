"""A season's worth: many jobs, many files, and a million detections."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import soundfile
from numpy.typing import NDArray

from bittern.config import load_settings
from bittern.events import AudioFormat, ClipEnd, ClipSaved, ClockAnchor, Detection, Effort
from bittern.outputs.log import Run, Stream, insert, write_log
from bittern.setup import Setup
from bittern_tools.benchmark.speed import usage_of
from bittern_tools.console import duration, say, write_table

_BITTERN = (sys.executable, "-m", "bittern_tools")
_FIRST = datetime(2026, 4, 1, tzinfo=UTC)
_DAYS, _DETECTIONS_IN_A_CLIP, _CLIP_S = 100, 10, 6
_PAGES = (
    "health",
    "labels",
    "activity",
    "activity?source=birds&label=Turmer_song&min_score=0.7",
    "precision?source=birds&label=Turmer_song",
    "queue",
    "queue?order=best&verdict=any&skip=2000",
    "queue?order=newest&source=birds&label=Turmer_song",
)


def write_card(
    clips: list[NDArray[np.int16]],
    rate_hz: int,
    folder: Path,
    file_s: int,
    files: int,
    pause_s: int = 0,
) -> list[Path]:
    audio, length, paths = np.concatenate(clips), file_s * rate_hz, []
    folder.mkdir()
    for number in range(files):
        time = _FIRST + timedelta(seconds=number * (file_s + pause_s))
        paths.append(folder / f"{time:%Y%m%d_%H%M%S}Z.wav")
        soundfile.write(
            paths[-1], audio[number * length % (len(audio) - length) :][:length], rate_hz
        )
    return paths


def _replay_s(card: Path, jobs: int, *options: str) -> float:
    """By the clock on the wall, with start-up."""
    times_s = []
    for _ in range(2):
        output, began_s = card.with_suffix(".out"), time.perf_counter()
        command = [*_BITTERN, "replay", str(card), "-o", str(output), "-j", str(jobs), *options]
        subprocess.run(command, capture_output=True, check=True)
        times_s.append(time.perf_counter() - began_s)
        shutil.rmtree(output)
    return min(times_s)


def _jobs(
    clips: list[NDArray[np.int16]], rate_hz: int, scratch: Path, quick: bool
) -> tuple[str, ...]:
    minutes, card = 60 if quick else 1440, scratch / "day"
    write_card(clips, rate_hz, card, 60, minutes)
    one_s, two_s = _replay_s(card, 1), _replay_s(card, 2)
    shutil.rmtree(card)
    measured = f"{one_s:.1f} s against {two_s:.1f} s: {one_s / two_s:.2f}x"
    return f"One job against two, {duration(60 * minutes)} in minutes", measured, "1.8x"


def _files(
    clips: list[NDArray[np.int16]], rate_hz: int, scratch: Path, quick: bool
) -> tuple[str, ...]:
    files, times_s = 500 if quick else 10_000, []
    for file_s, count in [(2, files), (200, files // 100)]:
        write_card(clips, rate_hz, scratch / "short", file_s, count, pause_s=8)
        times_s.append(_replay_s(scratch / "short", 1))
        shutil.rmtree(scratch / "short")
    each_ms = 1000 * (times_s[0] - times_s[1]) / (files - files // 100)
    return f"Each of {files:,} files of 2 s, beyond its audio", f"{each_ms:.2f} ms", "3 ms"


def write_season(folder: Path, audio: NDArray[np.int16], rate_hz: int, detections: int) -> None:
    """The log of a live station, with made-up rows whose clips are all one file."""
    setup, random = Setup.load(load_settings("birds")[0]), np.random.default_rng(0)
    labels = [each.label for each in setup.models["birds"].card.labels]
    day, length, count = 86_400 * rate_hz, _CLIP_S * rate_hz, detections // _DAYS
    with write_log(folder) as log, log:
        soundfile.write(folder / "clip.wav", audio[:length], rate_hz)
        stream = Run(log, setup, "run").add_stream(
            Stream("season", AudioFormat(rate_hz, 1), boot="1")
        )
        insert(log, stream, [ClockAnchor(0, _FIRST, uptime_s=0), Effort(0, _DAYS * day, None)])
        for origin in range(0, _DAYS * day, day):
            clips = origin + length * random.choice(
                day // length, count // _DETECTIONS_IN_A_CLIP, replace=False
            )
            starts = (
                (clips[:, None] + np.arange(_DETECTIONS_IN_A_CLIP) * rate_hz // 2).ravel().tolist()
            )
            drawn = zip(
                starts,
                random.choice(labels, count).tolist(),
                random.random(count).tolist(),
                strict=True,
            )
            insert(
                log,
                stream,
                (
                    Detection(0, at, at + rate_hz, "birds", 1, label, score, 200, 20_000)
                    for at, label, score in drawn
                ),
            )
            ends = (ClipEnd((1, "audio"), at, at + length, "quiet", (), 0) for at in clips.tolist())
            insert(log, stream, (ClipSaved(end, "clip.wav", 0, "") for end in ends))


@contextmanager
def serving(*arguments: object) -> Iterator[str]:
    """Gives the address that it prints."""
    command = [*_BITTERN, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def _pages(folder: Path) -> Iterator[tuple[str, ...]]:
    began_s, times_s = time.perf_counter(), dict[str, float]()
    with serving(folder) as url, closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        yield "Serving after", duration(time.perf_counter() - began_s), ""

        def ask(path: str, body: str | None = None) -> bytes:
            began_s = time.perf_counter()
            connection.request(
                "POST" if body else "GET", f"/{path}", body, {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            content = response.read()
            assert response.status == 200, content
            times_s[path] = max(times_s.get(path, 0.0), time.perf_counter() - began_s)
            return content

        for _ in range(3):
            *_, queue = (ask(f"api/{page}") for page in _PAGES)
            item = json.loads(queue)["items"][0]["url"]
            for path in ("", f"{item}/picture", f"{item}/sound"):
                ask(path)
            ask(f"{item}/verdict", '{"verdict": "right"}')
    path = max(times_s, key=times_s.__getitem__)
    yield "The slowest page", f"{1000 * times_s[path]:.0f} ms (/{path.partition('?')[0]})", "300 ms"


def report(clips: list[NDArray[np.int16]], rate_hz: int, scratch: Path, quick: bool) -> None:
    say("Archives")
    write_table(
        [
            ("", "measured", "target"),
            _jobs(clips, rate_hz, scratch, quick),
            _files(clips, rate_hz, scratch, quick),
        ]
    )
    for detections in (10_000, 100_000) if quick else (100_000, 1_000_000):
        folder = scratch / f"season-{detections}"
        write_season(folder, np.concatenate(clips[:20]), rate_hz, detections)
        rows = list(_pages(folder))
        for form in ("csv", "jsonl", "raven"):
            usage = usage_of("detections", folder, "--format", form)
            rows.append(
                (
                    f"Export as {form}",
                    f"{usage.cpu_s:.1f} s in {usage.resident_mb:.0f} MB",
                    "flat memory",
                )
            )
        say(f"A log of {detections:,} detections")
        write_table(rows)

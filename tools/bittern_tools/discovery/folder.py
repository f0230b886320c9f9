"""Writes a discovery's folder. docs/discover.md describes its files."""

import csv
import io
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import xxhash

from bittern.errors import BitternError
from bittern.outputs.clip_plans import safe_name
from bittern.sources.folders import printable
from bittern_tools import raven
from bittern_tools.console import cell
from bittern_tools.discovery.report import render
from bittern_tools.discovery.song import OTHER, Song
from bittern_tools.discovery.synthesis import compose, rate_of
from bittern_tools.labels.discovered import (
    COMPOSED,
    MANIFEST,
    NAMES,
    UNITS,
    Manifest,
    read_manifest,
)
from bittern_tools.packaging import check_destination, save

REPORT = "report.html"
_TRANSITIONS, _PHRASES, _RAVEN = "transitions.csv", "phrases.csv", "raven"


def _replaceable(folder: Path) -> list[Path]:
    """An earlier discovery's files, so long as nobody has changed them."""
    digests = read_manifest(folder).digests if (folder / MANIFEST).exists() else {}
    paths = [folder / name for name in (UNITS, NAMES, REPORT, _TRANSITIONS, _PHRASES, COMPOSED)]
    present = [path for path in [*paths, *(folder / _RAVEN).glob("[!.]*")] if path.is_file()]
    for path in present:
        if digests.get(path.relative_to(folder).as_posix()) != _digest(path.read_bytes()):
            raise BitternError(f"{path} holds work that would be lost; give -o another folder.")
    return present


def _digest(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def check_folder(folder: Path) -> None:
    """Before any long work."""
    check_destination(folder / UNITS, [".csv"])
    _replaceable(folder)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    return text.getvalue().encode()


def _raven_tables(song: Song, labels: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    taken: set[str] = set()
    bounds = np.searchsorted(song.sounds["source"], range(len(song.sources) + 1))
    for number, source in enumerate(song.sources):
        stem = safe_name(printable(Path(source.path).stem)) or "audio"
        stem += f".{number + 1}" * (stem.casefold() in taken)
        taken.add(stem.casefold())
        file, band_hz = printable(source.path), (song.scale.low_hz, song.scale.high_hz)
        selections = [
            raven.Selection(
                file, 1, start_s, end_s, *band_hz, labels[unit], "", source.time_expansion
            )
            for _, start_s, end_s, unit, _ in song.sounds[
                bounds[number] : bounds[number + 1]
            ].tolist()
        ]
        if selections:
            yield f"{_RAVEN}/{stem}.selections.txt", "".join(raven.lines(selections)).encode()


def _contents(song: Song, seed: int, folder: Path) -> Iterator[tuple[str, bytes]]:
    files, labels = [cell(printable(source.path)) for source in song.sources], [*song.names, OTHER]
    rows = (
        (files[source], f"{start_s:.6f}", f"{end_s:.6f}", labels[unit])
        for source, start_s, end_s, unit, _ in song.sounds.tolist()
    )
    yield UNITS, _table(["file", "start_s", "end_s", "label"], rows)
    if not song.names:
        return
    units = (
        (name, name, sung, f"{duration_s:.4f}", f"{gap_s:.4f}" if gap_s else "")
        for name, sung, duration_s, gap_s in song.units
    )
    yield NAMES, _table(["unit", "name", "count", "median_duration_s", "median_gap_s"], units)
    states = [*song.names, "pause"]
    counts = ([name, *row] for name, row in zip(states, song.transitions.tolist(), strict=True))
    yield _TRANSITIONS, _table(["from", *states], counts)
    phrases = list(song.phrases())
    yield _PHRASES, _table(["phrase", "count"], ((song.spelt(each), each.sung) for each in phrases))
    yield from _raven_tables(song, labels)

    (composed, track), sound = compose(song, seed), io.BytesIO()
    soundfile.write(
        sound, composed * 0.8 / np.abs(composed).max(initial=1e-9), rate_of(song), format="WAV"
    )
    yield COMPOSED, sound.getvalue()
    yield (
        REPORT,
        render(song, phrases, composed, track, shlex.quote(printable(str(folder)))).encode(),
    )


def write_folder(song: Song, seed: int, folder: Path) -> None:
    contents = dict(_contents(song, seed, folder))
    earlier = _replaceable(folder)
    if not song.names and folder / NAMES in earlier:
        raise BitternError(f"No unit was found, so those in '{folder}' are left as they are.")
    for path in earlier:
        path.unlink()
    audio = {
        cell(printable(each.path)): [
            printable(os.path.relpath(path, folder.resolve())),
            printable(str(path)),
        ]
        for each in song.sources
        for path in [Path(each.path).resolve()]
    }
    digests = {name: _digest(content) for name, content in contents.items()}
    manifest = msgspec.json.encode(Manifest(audio=audio, digests=digests))
    folder.mkdir(parents=True, exist_ok=True)
    # First, so that a run that is stopped part-way leaves nothing that seems to be the user's.
    save(msgspec.json.format(manifest), folder / MANIFEST)
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        save(content, folder / name)

"""Learns a repertoire from a sample of the audio, and then reads all of it as a stream."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from bittern.errors import AudioError, BitternError
from bittern.sources.file import AudioFile
from bittern.sources.folders import find_audio
from bittern_tools import console
from bittern_tools.discovery.conjugate import Frames
from bittern_tools.discovery.features import (
    Piece,
    hop_of,
    noise_floor,
    pieces,
    powers_in_pieces,
)
from bittern_tools.discovery.methods import METHODS, Ear
from bittern_tools.discovery.repertoire import NO_UNIT, Repertoire
from bittern_tools.discovery.scale import Scale, Source, Wishes, choose_scale
from bittern_tools.discovery.segments import LONGEST_FRAMES, SHORTEST_FRAMES, Segments, describe
from bittern_tools.discovery.song import SOUND, Song
from bittern_tools.labels.discovered import COMPOSED, MANIFEST

_SAMPLE_FRAMES = 120_000
_FEWEST_FRAMES = 100
_CLIPS_FOR_A_FLOOR = 300
_ACTIVE_DB = 8
_GUARD_FRAMES = 32  # A sound that ends nearer to the end of a piece is heard again with the next.
_MOST_RATE_RATIO = 4


class Request(NamedTuple):
    audio: Sequence[str]
    method: str = "hdp-hmm"
    seed: int = 0
    family: str | None = None
    wishes: Wishes = Wishes()


def _unit_name(number: int) -> str:
    """A to Z, and then AA."""
    return (_unit_name(number // 26 - 1) if number >= 26 else "") + ascii_uppercase[number % 26]


def _sounds(
    ear: Ear, stream: Iterable[Piece], are_clips: bool
) -> Iterator[tuple[Segments, Frames]]:
    """The frames of its file that each sound spans, and its description."""

    def described(piece: Piece, segments: Segments, frames: Frames) -> tuple[Segments, Frames]:
        kept = segments if are_clips else segments[np.diff(segments)[:, 0] <= LONGEST_FRAMES]
        return kept + piece.first, describe(frames, kept)

    held: Piece | None = None
    for piece in stream:
        if held and not are_clips:
            segments, frames = ear.hear(held)
            limit = len(frames) - _GUARD_FRAMES
            is_over = segments[:, 1] < limit
            yield described(held, segments[is_over], frames)
            resume = min([limit, *segments[~is_over, 0] - SHORTEST_FRAMES])
            # One that is too long already stays so, without being carried whole.
            oldest = len(frames) - 2 * LONGEST_FRAMES
            held = held.since(max(0, oldest, resume, *segments[is_over, 1]))
        held = held.joined(piece) if held else piece
    if held:
        segments, frames = ear.hear(held)
        yield described(held, np.array([[0, len(frames)]]) if are_clips else segments, frames)


class Discovery:
    def __init__(self, request: Request) -> None:
        self._request = request
        self.unreadable: set[str] = set()
        found = find_audio(request.audio, console.warn)
        paths = [path for path in found if path in request.audio or not _is_composed(path)]
        self._sources = [
            each for each in self._each(paths, _describe_file, "Opening") if each.length_s
        ]
        if not self._sources:
            raise BitternError("There is no audio that can be read.")
        slowest, fastest = (
            pick(self._sources, key=lambda each: each.rate_hz) for pick in (min, max)
        )
        if fastest.rate_hz > _MOST_RATE_RATIO * slowest.rate_hz:
            raise BitternError(
                f"{slowest.path} is at {slowest.rate_hz} Hz and {fastest.path} at "
                f"{fastest.rate_hz} Hz, so they share too little of their bands; give them apart."
            )
        self.scale: Scale = choose_scale(self._sources, request.wishes)
        if self.scale.are_clips:
            self._sources.sort(key=lambda source: _by_numbers(source.path))
        self._floor = self._shared_floor() if self.scale.are_clips else None

    def run(self) -> Song:
        request, scale, sample = self._request, self.scale, self._sample()
        method = METHODS[request.method]
        has_sound = any(piece.height_db.max() > _ACTIVE_DB for piece in sample)
        if sum(len(piece.mfcc) for piece in sample) < _FEWEST_FRAMES or not has_sound:
            return Song(self._sources, scale, [], np.empty(0, SOUND), "")
        ear = method.learn(sample, scale, request.seed, request.family)
        points = [each for piece in sample for _, each in _sounds(ear, [piece], scale.are_clips)]
        repertoire = Repertoire.learn(
            np.concatenate(points), method.sorter, request.seed, scale.are_clips
        )

        def decode(source: Source) -> tuple[Source, np.ndarray]:
            parts, hop_s = [np.empty(0, SOUND)], hop_of(source, scale) / source.rate_hz
            for segments, described in _sounds(ear, self._pieces(source), scale.are_clips):
                parts.append(part := np.zeros(len(segments), SOUND))
                part["start_s"], part["end_s"] = np.minimum(segments.T * hop_s, source.length_s)
                part["unit"], part["oddness"] = repertoire.assign(described)
            return source, np.concatenate(parts)

        decoded = self._each(self._sources, decode, "Labelling")
        for number, (_, sounds) in enumerate(decoded):
            sounds["source"] = number
        sounds = np.concatenate([np.empty(0, SOUND), *(sounds for _, sounds in decoded)])
        # In the order in which they are first sung, so that a phrase reads like the alphabet.
        order = list(dict.fromkeys(sounds["unit"][sounds["unit"] != NO_UNIT].tolist()))
        renumbered = np.full(len(repertoire.centres) + 1, NO_UNIT)
        renumbered[order] = range(len(order))
        sounds["unit"] = renumbered[sounds["unit"]]
        names = list(map(_unit_name, range(len(order))))
        return Song([source for source, _ in decoded], scale, names, sounds, ear.summary)

    def _pieces(self, source: Source) -> Iterator[Piece]:
        return pieces(source, self.scale, self._report, self._floor)

    def _report(self, path: str, reason: object) -> None:
        if path not in self.unreadable:
            self.unreadable.add(path)
            console.unreadable(path, reason)

    def _shared_floor(self) -> Frames | None:
        some = self._sources[:: 1 + len(self._sources) // _CLIPS_FOR_A_FLOOR]
        powers = self._each(
            some, lambda each: list(powers_in_pieces(each, self.scale, self._report))[:1], "Reading"
        )
        heard = [power for first in powers for power in first]
        return noise_floor(np.concatenate(heard)) if heard else None

    def _sample(self) -> list[Piece]:
        """Pieces from all through the audio, each with a chance that grows with the sound in it."""
        random, frames = np.random.default_rng(self._request.seed), 0
        kept: list[tuple[float, str, int, Piece]] = []

        def offer(source: Source) -> None:
            nonlocal frames
            for piece in self._pieces(source):
                weight = 0.001 + np.mean(piece.height_db > _ACTIVE_DB)
                heapq.heappush(
                    kept, (-random.exponential(1 / weight), source.path, piece.first, piece)
                )
                frames += len(piece.mfcc)
                while frames > _SAMPLE_FRAMES:
                    frames -= len(heapq.heappop(kept)[-1].mfcc)

        self._each(self._sources, offer, "Reading")
        return [piece for *_, piece in sorted(kept, key=lambda each: each[1:3])]

    def _each[Item: (str, Source), Result](
        self, items: Sequence[Item], work: Callable[[Item], Result], title: str
    ) -> list[Result]:
        results = []
        with console.progress(title) as show_share:
            for done, item in enumerate(items):
                show_share(done / len(items))
                path = item if isinstance(item, str) else item.path
                try:
                    results.append(work(item))
                except AudioError as error:
                    self._report(path, error)
        return results


def _is_composed(path: str) -> bool:
    """An earlier discovery's song must not pass for a recording."""
    return Path(path).name == COMPOSED and Path(path).with_name(MANIFEST).exists()


def _by_numbers(path: str) -> str:
    """Sorts call2 before call10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _describe_file(path: str) -> Source:
    with AudioFile(path) as file:
        rate_hz = file.format.rate_hz
        return Source(path, rate_hz, file.frames / rate_hz, file.time_expansion)

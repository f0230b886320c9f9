"""One HTML file, with nothing to fetch, that shows and plays a repertoire."""

import colorsys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bittern.sources.folders import printable
from bittern_tools import console, pages
from bittern_tools.discovery.conjugate import Frames
from bittern_tools.discovery.repertoire import NO_UNIT
from bittern_tools.discovery.song import Phrase, Song
from bittern_tools.discovery.synthesis import audio_of, excerpt, rate_of

_STRETCHES, _UNITS_IN_A_STRETCH, _CLIPS_IN_A_STRETCH = 4, 32, 16
_EXAMPLE_QUANTILES = (0, 0.25, 0.5, 0.75, 0.95)
_WIDE_COLUMNS, _USUAL_EXAMPLE_COLUMNS, _MOST_EXAMPLE_COLUMNS = 1400, 70, 200

type Track = Sequence[tuple[float, float, int]]


def _colour(unit: int) -> str:
    """Steps of the golden angle keep neighbours apart, however many there are."""
    if unit == NO_UNIT:
        return "#ccc"
    shades = colorsys.hls_to_rgb(0.58 + 0.381966 * unit, (0.66, 0.8, 0.72)[unit % 3], 0.72)
    return "#" + "".join(f"{round(255 * shade):02x}" for shade in shades)


def _strip(song: Song, title: str, samples: Frames, track: Track) -> dict[str, Any]:
    rate_hz, top_hz = rate_of(song), song.scale.high_hz
    length_s = len(samples) / rate_hz
    sound, remark = pages.sound(samples, rate_hz, top_hz)
    return {
        "title": title,
        "axes": f"{length_s:.3g} s, 0 to {top_hz / 1000:.3g} kHz",
        "picture": pages.picture(samples, rate_hz, top_hz, _WIDE_COLUMNS),
        "sound": sound,
        "remark": remark,
        "marks": [
            (100 * start_s / length_s, 100 * (min(end_s, length_s) - start_s) / length_s, unit)
            for start_s, end_s, unit in track
        ],
    }


def _stretches(song: Song) -> Iterator[dict[str, Any]]:
    """Spread through the song."""
    sounds = song.sounds
    count = _CLIPS_IN_A_STRETCH if song.scale.are_clips else _UNITS_IN_A_STRETCH
    for share in np.array_split(sounds, np.clip(len(sounds) // count, 1, _STRETCHES)):
        if song.scale.are_clips:
            parts = [audio_of(song, each) for each in share[:count]]
            ends_s = np.cumsum([0, *map(len, parts)]) / rate_of(song)
            track = list(zip(ends_s, ends_s[1:], share["unit"], strict=False))
            title = f"From {song.sources[share['source'][0]].path}"
            yield _strip(song, printable(title), np.concatenate(parts), track)
            continue
        # The densest run that starts early in this share.
        length_s = 1.6 * count * float(np.median(sounds["end_s"] - sounds["start_s"]))

        def within(first: Any, share: Any = share[: 20 * count], length_s: float = length_s) -> Any:
            since_s = share["start_s"] - first["start_s"]
            return share[
                (share["source"] == first["source"]) & (since_s >= 0) & (since_s < 0.95 * length_s)
            ]

        shown = max(map(within, share[: 20 * count]), key=len)
        source, start_s = shown["source"][0], max(0, shown["start_s"][0] - 0.02 * length_s)
        track = list(
            zip(shown["start_s"] - start_s, shown["end_s"] - start_s, shown["unit"], strict=True)
        )
        title = printable(f"{song.sources[source].path}, from {start_s:.2f} s")
        yield _strip(song, title, excerpt(song, source, start_s, start_s + length_s), track)


def _gallery(song: Song) -> Iterator[dict[str, Any]]:
    rate_hz, top_hz = rate_of(song), song.scale.high_hz
    usual_s = np.median(song.known["end_s"] - song.known["start_s"])
    for number, unit in enumerate(song.units):
        own = np.sort(song.known[song.known["unit"] == number], order="oddness")
        places = dict.fromkeys(round(share * (len(own) - 1)) for share in _EXAMPLE_QUANTILES)
        examples, heard = [], list[Frames]()
        for sound in own[list(places)]:
            margin_s = 0.15 * usual_s
            start_s, end_s = sound["start_s"] - margin_s, sound["end_s"] + margin_s
            samples = excerpt(song, sound["source"], start_s, end_s)
            width = round(
                min(
                    _MOST_EXAMPLE_COLUMNS,
                    1 + _USUAL_EXAMPLE_COLUMNS * len(samples) / rate_hz / usual_s,
                )
            )
            where = printable(f"{song.sources[sound['source']].path}, {sound['start_s']:.3f} s")
            examples.append(
                (pages.picture(samples, rate_hz, top_hz, width, evened=0), width, where)
            )
            heard += (
                audio_of(song, sound),
                np.zeros(round(min(0.5, 3 * usual_s) * rate_hz), np.float32),
            )
        yield unit._asdict() | {
            "examples": examples,
            "sound": pages.sound(np.concatenate(heard), rate_hz, top_hz)[0],
        }


def render(
    song: Song, phrases: Sequence[Phrase], composed: Frames, track: Track, folder: str
) -> str:
    counts = song.transitions
    return pages.render(
        __package__,
        song=song,
        folder=folder,
        audio=f"{console.count(len(song.sources), 'file')}, "
        f"{console.duration(sum(source.length_s for source in song.sources))}",
        colours=[*map(_colour, range(len(song.names))), _colour(NO_UNIT)],
        stretches=_stretches(song),
        gallery=_gallery(song),
        shares=(counts / np.maximum(1, counts.sum(axis=1, keepdims=True))).tolist(),
        phrases=phrases,
        composed=_strip(song, "song.wav", composed, track),
    )

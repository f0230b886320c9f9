"""Saves the core's clips in the deployment's folder, each with its GUANO."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from bittern import __version__
from bittern.events import (
    AudioFormat,
    ClipAudio,
    ClipEnd,
    ClipSaved,
    ClipStart,
    ClockAnchor,
    Event,
)
from bittern.layout import CLIPS_FOLDER
from bittern.outputs.audio_files import FlacFile, WavFile
from bittern.outputs.log import Stream
from bittern.setup import Setup

CLIP_NAME = re.compile(r".+_[0-9a-f]{10}\.(wav|flac)")


def safe_name(text: str) -> str:
    """Part of a file name that is legal on FAT and plain in a shell."""
    return re.sub(r"[^\w-]+", "-", text).encode()[:60].decode(errors="ignore").strip("-")


class _OpenClip(Struct):
    file: WavFile | FlacFile
    path: PurePosixPath
    fields: dict[str, str]


class ClipWriter:
    """A clip gets its name only once it is whole on the disk. Close the writer in any case."""

    def __init__(self, folder: Path, setup: Setup, stream: Stream) -> None:
        self._folder, self._setup, self._stream = folder, setup, stream
        self._anchor: ClockAnchor | None = None
        self._open: dict[int, _OpenClip] = {}

    def handle(self, events: Sequence[Event]) -> list[Event]:
        saved: list[Event] = []
        for event in events:
            if type(event) is ClipAudio:
                self._open[event.rule].file.write(event.samples)
            elif type(event) is ClipStart:
                self._open[event.rule] = self._begin(event)
            elif type(event) is ClipEnd:
                saved.append(self._finish(event))
            elif type(event) is ClockAnchor:
                self._anchor = event
        return saved

    def close(self) -> None:
        """Removes clips that were never finished."""
        while self._open:
            _, clip = self._open.popitem()
            with suppress(OSError):
                clip.file.close()
            self._partial(clip.path).unlink(missing_ok=True)

    def _partial(self, path: PurePosixPath) -> Path:
        return self._folder / path.with_name(f".{path.name}.part")

    def _begin(self, clip: ClipStart) -> _OpenClip:
        action = self._setup.settings.triggers[clip.rule - 1].audio
        assert action is not None
        audio: AudioFormat = self._stream.audio
        if action.bits:
            audio = replace(audio, encoding="int16" if action.bits == 16 else "int24")
        kind = FlacFile if action.format == "flac" and FlacFile.can_hold(audio) else WavFile

        time = self._anchor.time_at(clip.start, audio.rate_hz) if self._anchor else None
        if time and time.tzinfo:
            time = time.astimezone(self._setup.settings.station.zone or time.tzinfo)
        path, fields = self._name(clip, time, kind.suffix), self._describe(clip, time)
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        return _OpenClip(kind(self._partial(path), audio, fields), path, fields)

    def _finish(self, end: ClipEnd) -> ClipSaved:
        clip = self._open[end.rule]
        closing = {
            "Length": f"{(end.end - end.start) / self._stream.audio.rate_hz:.3f}",
            "Species Auto ID": _guano_list(end.labels),
            "Bittern|Ended By": end.reason,
        }
        clip.file.finish(clip.fields | closing)
        self._partial(clip.path).replace(self._folder / clip.path)
        del self._open[end.rule]
        return ClipSaved(end, str(clip.path))

    def _name(self, clip: ClipStart, time: datetime | None, suffix: str) -> PurePosixPath:
        """Equal names mean equal clips, so a run that is repeated can overwrite nothing else."""
        stream = self._stream
        identity = f"{stream.key} {self._setup.fingerprint} {clip.rule} {clip.start}"
        tag = hashlib.sha256(identity.encode()).hexdigest()[:10]
        if time:
            day, when = f"{time:%Y-%m-%d}", f"{time:%Y%m%d_%H%M%S}"
        else:
            offset_s = clip.start // stream.audio.rate_hz
            day, when = "undated", f"{safe_name(Path(stream.file).stem)}_{offset_s:05d}s"
        what = safe_name(clip.cause.label or clip.cause.source)
        parts = [safe_name(self._setup.settings.station.name), when, what, tag]
        return PurePosixPath(CLIPS_FOLDER, day, "_".join(filter(None, parts)) + suffix)

    def _describe(self, clip: ClipStart, time: datetime | None) -> dict[str, str]:
        station, rate_hz = self._setup.settings.station, self._stream.audio.rate_hz
        return {
            "Timestamp": time.isoformat(timespec="milliseconds") if time else "",
            "Make": "Bittern",
            "Firmware Version": __version__,
            "Samplerate": str(rate_hz),
            "Loc Position": " ".join(f"{degrees:.6f}" for degrees in station.position or ()),
            "Original Filename": Path(self._stream.file).name,
            "Species Auto ID": _guano_list([clip.cause.label]),
            "Bittern|Station": station.name,
            "Bittern|Source": clip.cause.source,
            "Bittern|Offset": f"{clip.start / rate_hz:.6f}",
        }


def _guano_list(labels: Sequence[str]) -> str:
    return ", ".join(label.replace(",", ";") for label in labels)

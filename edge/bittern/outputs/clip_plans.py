"""What a clip is to be called, and what its GUANO says."""

import hashlib
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from bittern import __version__
from bittern.config import PhotoAction
from bittern.events import (
    AudioFormat,
    ClipEnd,
    ClipStart,
    ClockAnchor,
    Event,
    Microphone,
    Position,
    Track,
    Trigger,
)
from bittern.layout import CLIPS_FOLDER
from bittern.outputs.audio_files import FlacFile, WavFile
from bittern.outputs.log import Stream
from bittern.setup import Setup

CLIP_NAME = re.compile(r".+_[0-9a-f]{10}\.(wav|flac)")
_HALF_A_DAY = timedelta(hours=12)


class ClipPlan(Struct, frozen=True):
    """All that is needed to finish a clip, even after a crash."""

    stream_key: str
    track: Track
    event: str
    start: int
    score: float
    path: str  # from the deployment's folder
    audio: AudioFormat
    guano: dict[str, str]
    lead_s: float = 0  # by which the camera's picture starts before `start`

    def ending(self, frames: int, reason: str) -> ClipEnd:
        """For a clip that the core did not end."""
        labels = tuple(filter(None, [self.guano["Species Auto ID"]]))
        return ClipEnd(self.track, self.start, self.start + frames, reason, labels, self.score)

    def closed_by(self, end: ClipEnd) -> ClipPlan:
        closing = {
            "Length": f"{(end.end - end.start) / self.audio.rate_hz:.3f}",
            "Species Auto ID": guano_list(end.labels),
            "Bittern|Ended By": end.reason,
        }
        return replace(self, guano=self.guano | closing)


def safe_name(text: str) -> str:
    """Part of a file name that is legal on FAT and plain in a shell."""
    return re.sub(r"[^\w-]+", "-", text).encode()[:60].decode(errors="ignore").strip("-")


def guano_list(labels: Iterable[str]) -> str:
    return ", ".join(label.replace(",", ";") for label in labels)


class ClipPlanner:
    def __init__(self, setup: Setup, stream: Stream) -> None:
        self._setup, self._stream, self._audio = setup, stream, stream.audio
        self._position = setup.settings.station.position
        self._anchor: ClockAnchor | None = None

    def observe(self, event: Event) -> None:
        if type(event) is ClockAnchor:
            self._anchor = event
        elif type(event) is Microphone:
            self._audio = replace(self._audio, encoding=event.encoding)
        elif type(event) is Position:
            self._position = self._setup.settings.station.position or (
                event.latitude,
                event.longitude,
            )

    def photo(self, trigger: Trigger) -> ClipStart | None:
        """The moment of the photo that this firing asks for, if it does."""
        rule = self._setup.settings.triggers[trigger.rule - 1]
        action = rule.action(PhotoAction)
        if not action or action not in rule.actions(trigger.confirmed).values():
            return None
        moment = trigger.sound.moment + self._audio.samples(action.after_s)
        return ClipStart((trigger.rule, "photo"), moment, trigger.named, trigger.event)

    def plan(self, clip: ClipStart) -> ClipPlan:
        audio, suffix = self._format(clip.track)
        time = self._anchor.time_at(clip.start, audio.rate_hz) if self._anchor else None
        if time and time.tzinfo:
            time = time.astimezone(self._setup.settings.station.zone or time.tzinfo)
        path, guano = self._name(clip, time, suffix), self._describe(clip, time)
        identity = self._stream.key, clip.track, clip.event
        return ClipPlan(*identity, clip.start, clip.cause.score, path, audio, guano)

    def _format(self, track: Track) -> tuple[AudioFormat, str]:
        (rule, medium), audio = track, self._audio
        if medium != "audio":
            return audio, ".mp4" if medium == "video" else ".jpg"
        action = self._setup.settings.triggers[rule - 1].audio
        assert action is not None
        if action.bits:
            audio = replace(audio, encoding="int16" if action.bits == 16 else "int24")
        is_flac = action.format == "flac" and FlacFile.can_hold(audio)
        return audio, FlacFile.suffix if is_flac else WavFile.suffix

    def _name(self, clip: ClipStart, time: datetime | None, suffix: str) -> str:
        """Equal names mean equal clips, so no repeat of a run or of an hour overwrites another."""
        stream = self._stream
        identity = f"{stream.key} {self._setup.fingerprint} {clip.track} {clip.start}"
        tag = hashlib.sha256(identity.encode()).hexdigest()[:10]
        if time:
            day, when = f"{self._date(time)}", f"{time:%Y%m%d_%H%M%S}"
        else:
            file, start = stream.part_at(clip.start)
            offset_s = (clip.start - start) // stream.audio.rate_hz
            day, when = "undated", f"{safe_name(Path(file).stem)}_{offset_s:05d}s"
        what = safe_name(clip.cause.label or clip.cause.source)
        parts = [safe_name(self._setup.settings.station.name), when, what, clip.event, tag]
        return str(PurePosixPath(CLIPS_FOLDER, day, "_".join(filter(None, parts)) + suffix))

    def _date(self, time: datetime) -> date:
        """A night runs from noon to noon, and is named for its evening."""
        settings = self._setup.settings
        if settings.storage.folders == "day":
            return time.date()
        # A recorder that keeps UTC in Australia would have its noon in the middle of the night.
        if time.tzinfo and self._position:
            ahead = timedelta(hours=self._position[1] / 15) - (time.utcoffset() or timedelta())
            time += (ahead + _HALF_A_DAY) % (2 * _HALF_A_DAY) - _HALF_A_DAY
        return (time - _HALF_A_DAY).date()

    def _describe(self, clip: ClipStart, time: datetime | None) -> dict[str, str]:
        rate_hz, part = self._audio.rate_hz, self._stream.part_at(clip.start)
        untrusted = self._stream.boot and self._anchor and not self._anchor.trusted
        return {
            "Timestamp": time.isoformat(timespec="milliseconds") if time else "",
            "Make": "Bittern",
            "Model": "Live station" if self._stream.boot else "Replay",
            "Serial": self._setup.settings.station.name,
            "Firmware Version": __version__,
            "Samplerate": str(rate_hz),
            "TE": "1",
            "Loc Position": " ".join(f"{degrees:.6f}" for degrees in self._position or ()),
            "Original Filename": Path(part.file).name,
            "Species Auto ID": guano_list([clip.cause.label]),
            "Bittern|Station": self._setup.settings.station.name,
            "Bittern|Event": clip.event,
            "Bittern|Source": clip.cause.source,
            "Bittern|Offset": f"{(clip.start - part.start) / rate_hz:.6f}",
            "Bittern|Clock": "untrusted" if untrusted else "",
        }

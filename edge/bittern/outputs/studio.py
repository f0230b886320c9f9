"""Takes from the camera's reel the pictures that go with a span of samples."""

import math
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from bittern.config import Settings
from bittern.events import ClipEnd, Samples, Vitals
from bittern.outputs.audio_files import WavFile
from bittern.outputs.clip_plans import ClipPlan
from bittern.outputs.darkroom import Darkroom, picture_path, sound_path
from bittern.outputs.recovery import INTERRUPTED, save_plan
from bittern.sources.camera import Camera
from bittern.sources.reel import Cue

# After its moment, so that a photo's frame has arrived, with those that it is decoded from.
_PHOTO_MARGIN_S = 0.5
_REPORTS_REMEMBERED = 20
_LAST_FRAME_S = 0.02


class OpenVideo:
    """Its picture and its sound, as two files that any crash leaves readable."""

    def __init__(
        self, folder: Path, plan: ClipPlan, cue: Cue, channels: slice, darkroom: Darkroom
    ) -> None:
        self.plan, self._cue, self._channels, self._darkroom = plan, cue, channels, darkroom
        self._picture = picture_path(folder, plan).open("wb")
        self._sound = WavFile(sound_path(folder, plan), plan.audio, {})
        self.size_bytes = 0

    def frames_with_picture(self, wanted: int) -> int:
        """How much of this much more sound the camera has seen, or may yet see."""
        length_s = self._cue.ends_at_s + _LAST_FRAME_S - self._cue.start_s - self.plan.lead_s
        return int(max(0, min(wanted, length_s * self.plan.audio.rate_hz - self._sound.frames)))

    def write(self, samples: Samples) -> None:
        self._sound.write(samples[:, self._channels])
        sound_s = self._sound.frames / self.plan.audio.rate_hz
        self._picture.write(self._cue.read(self._cue.start_s + self.plan.lead_s + sound_s))
        self.size_bytes = self._picture.tell()

    def sync(self) -> None:
        self._picture.flush()
        os.fsync(self._picture.fileno())
        self._sound.sync()

    def cut_short(self, reason: str) -> None:
        self.finish(self.plan.ending(self._sound.frames, reason))

    def finish(self, end: ClipEnd) -> None:
        self._picture.close()
        self._sound.finish({})
        self._darkroom.waiting.append((self.plan.closed_by(end), end))

    def close(self) -> None:
        for file in (self._picture, self._sound):
            with suppress(OSError):
                file.close()


class Studio:
    def __init__(self, folder: Path, settings: Settings, camera: Camera | None) -> None:
        """With no camera, it only finishes what an earlier run began."""
        self._folder, self._camera = folder, camera
        self._rate_hz, self._delay_s = settings.audio.sample_rate_hz, settings.camera.delay_s
        channel = settings.audio.analyse_channel
        self._channels = slice(channel - 1, channel) if channel else slice(2)
        self._origins_s: deque[float] = deque(maxlen=_REPORTS_REMEMBERED)
        self._now_s = 0.0
        self.darkroom = Darkroom(folder)

    def observe(self, vitals: Vitals) -> None:
        self._origins_s.append(vitals.origin_uptime_s)
        self._now_s = vitals.uptime_s

    def _uptime_s(self, sample: int) -> float:
        # A busy board can only make a block seem late, so the promptest is the truest.
        return min(self._origins_s, default=0) + sample / self._rate_hz

    def _cue(self, plan: ClipPlan, frames: int) -> tuple[ClipPlan, Cue] | None:
        start_s, end_s = self._uptime_s(plan.start), self._uptime_s(plan.start + frames)
        cue = self._camera and self._camera.cue(start_s, end_s)
        return (replace(plan, lead_s=max(0, start_s - cue.start_s)), cue) if cue else None

    def frames_until_picture(self, start: int, frames: int) -> int:
        """Of these samples, how many come before the camera's first picture."""
        start_s = self._uptime_s(start)
        cue = self._camera and self._camera.cue(start_s, self._uptime_s(start + frames))
        return max(0, math.ceil((cue.start_s - start_s) * self._rate_hz)) if cue else frames

    def begin_video(self, plan: ClipPlan, frames: int) -> OpenVideo | None:
        if not (found := self._cue(plan, frames)):
            return None
        channels = len(range(plan.audio.channels)[self._channels])
        plan = replace(found[0], audio=replace(plan.audio, channels=channels))
        save_plan(self._folder, plan)
        return OpenVideo(self._folder, plan, found[1], self._channels, self.darkroom)

    def has_seen(self, sample: int) -> bool:
        return self._now_s > self._uptime_s(sample) + self._delay_s + _PHOTO_MARGIN_S

    def take_photo(self, plan: ClipPlan) -> None:
        if not (found := self._cue(plan, 0)):
            return
        plan, cue = found
        picture = cue.read(cue.start_s + plan.lead_s + _PHOTO_MARGIN_S)
        plan = replace(plan, lead_s=min(plan.lead_s, cue.reached_s - cue.start_s - 0.01))
        save_plan(self._folder, plan)
        picture_path(self._folder, plan).write_bytes(picture)
        self.darkroom.waiting.append((plan, plan.ending(0, "")))

    def recover(self, plan: ClipPlan) -> bool:
        """False if too little of it was written."""
        picture, sound = picture_path(self._folder, plan), sound_path(self._folder, plan)
        if not (picture.exists() and picture.stat().st_size):
            return False
        end = plan.ending(0, "")
        if plan.track[1] == "video":
            if not sound.exists():
                return False
            file = WavFile(sound, plan.audio, {}, resume=True)
            file.finish({})
            if not file.frames:
                return False
            end = plan.ending(file.frames, INTERRUPTED)
        self.darkroom.waiting.append((plan, end))
        return True

    def discard_parts(self, plan: ClipPlan) -> None:
        for path in (picture_path, sound_path):
            path(self._folder, plan).unlink(missing_ok=True)

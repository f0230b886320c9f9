"""A live station's clips, videos and photos: on the card within a second, and never the cause of a
stop."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bittern.events import (
    ClipAudio,
    ClipEnd,
    ClipSaved,
    ClipStart,
    Event,
    Samples,
    Track,
    Trigger,
    Vitals,
)
from bittern.outputs.allowance import CARD_FULL, DAILY_BUDGET, Allowance
from bittern.outputs.clip_plans import ClipPlan, ClipPlanner
from bittern.outputs.clips import OpenClip
from bittern.outputs.recovery import plan_path, recover, save_plan, saved_plans
from bittern.outputs.studio import OpenVideo, Studio
from bittern.system.storage import sync_folder

CARD_STALLED, NO_CAMERA = "card_stalled", "no_camera"
_PROBLEMS = {
    CARD_STALLED: "The card stalled, and some audio was not kept.",
    CARD_FULL: "The card is full: detections are logged, but no audio is kept.",
    DAILY_BUDGET: "Today's budget is spent: detections are logged, but no audio is kept.",
}
_MOST_WAITING_PHOTOS = 100
_PHOTO_BYTES = 1_000_000
_LAST_PATIENCE_S = 15


class LostAudio(Struct, frozen=True):
    """In place of a clip's audio that there was no memory to hold."""

    track: Track
    frames: int


class LiveClips:
    """A clip that cannot be written goes on as a new one as soon as it can be."""

    def __init__(
        self,
        folder: Path,
        planner: ClipPlanner,
        allowance: Allowance,
        studio: Studio,
        on_saved: Callable[[ClipSaved, str], None],
    ) -> None:
        """`on_saved` takes each clip, and its stream's key."""
        self._folder, self._planner, self._allowance = folder, planner, allowance
        self._studio, self._on_saved = studio, on_saved
        self._wanted: dict[Track, ClipStart] = {}  # from where the next audio will be
        self._open: dict[Track, OpenClip | OpenVideo] = {}
        self._photos: dict[tuple[Track, int], ClipStart] = {}  # whose moment has not yet come
        self._unlogged: dict[str, ClipPlan] = {}
        self.needs_recovery = True
        self.problem: str | None = None

    def handle(self, event: Event | LostAudio) -> None:
        if isinstance(event, ClipStart):
            self._wanted[event.track] = event
        elif isinstance(event, ClipAudio | LostAudio):
            wanted = self._wanted[event.track]
            with self._surviving(event.track):
                if isinstance(event, ClipAudio):
                    self._write(wanted, event)
                else:
                    self._refuse(event.track, CARD_STALLED)
            frames = len(event.samples) if isinstance(event, ClipAudio) else event.frames
            self._wanted[event.track] = replace(wanted, start=wanted.start + frames)
        elif isinstance(event, ClipEnd) and (clip := self._open.get(event.track)):
            with self._surviving(event.track):
                self._saved(clip.finish(replace(event, start=clip.plan.start)), clip.plan)
                del self._open[event.track]
        elif isinstance(event, Trigger) and (photo := self._planner.photo(event)):
            if len(self._photos) + len(self._studio.darkroom.waiting) < _MOST_WAITING_PHOTOS:
                self._photos.setdefault((photo.track, photo.start), photo)
        elif isinstance(event, Vitals):
            self._studio.observe(event)
        else:
            self._planner.observe(event)

    def _write(self, wanted: ClipStart, audio: ClipAudio) -> None:
        """The camera may have died and come back within one piece of a video's sound."""
        samples, track = audio.samples, audio.track
        while len(samples):
            clip, done = self._open.get(track), 0
            if isinstance(clip, OpenVideo) and not clip.frames_with_picture(1):
                self._refuse(track, NO_CAMERA)
            if track[1] == "video" and track not in self._open:
                done = self._studio.frames_until_picture(wanted.start, len(samples))
            done = done or self._append(wanted, samples)
            samples, wanted = samples[done:], replace(wanted, start=wanted.start + done)

    def _append(self, wanted: ClipStart, samples: Samples) -> int:
        """Gives how many of the samples it has dealt with."""
        clip, frames = self._open.get(wanted.track), len(samples)
        plan = clip.plan if clip else self._planner.plan(wanted)
        if refusal := self._refusal(plan, frames * plan.audio.frame_bytes, starting=not clip):
            self._refuse(wanted.track, refusal)
        elif clip := clip or self._begin(plan, frames):
            if isinstance(clip, OpenVideo):
                frames = max(1, clip.frames_with_picture(frames))
            clip.write(samples[:frames])
            clip.sync()
            self.problem = None
        return frames

    def _refusal(self, plan: ClipPlan, more_bytes: int, starting: bool) -> str | None:
        open_bytes = sum(each.size_bytes for each in self._open.values())
        # The darkroom will need room for a second copy of each video.
        held_bytes = sum(each.size_bytes for each in self._open.values() if type(each) is OpenVideo)
        return self._allowance.refusal(plan.path, open_bytes, more_bytes, held_bytes, starting)

    def _begin(self, plan: ClipPlan, frames: int) -> OpenClip | OpenVideo | None:
        clip: OpenClip | OpenVideo | None
        if plan.track[1] == "video":
            clip = self._studio.begin_video(plan, frames)
        else:
            save_plan(self._folder, plan)
            clip = OpenClip(self._folder, plan)
        if clip:
            self._open[plan.track] = clip
            sync_folder(plan_path(self._folder, plan.path).parent)
        return clip

    def _refuse(self, track: Track, reason: str) -> None:
        self.problem = _PROBLEMS.get(reason, self.problem)  # The camera speaks for itself.
        if clip := self._open.get(track):
            self._saved(clip.cut_short(reason), clip.plan)
            del self._open[track]

    def _saved(self, saved: ClipSaved | None, plan: ClipPlan) -> None:
        """None stands for a video, which is saved when it leaves the darkroom."""
        if saved:
            sync_folder((self._folder / saved.path).parent)
            self._allowance.count(saved)
            self._unlogged[saved.path] = plan
            self._on_saved(saved, plan.stream_key)

    @contextmanager
    def _surviving(self, track: Track | None = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = f"Audio cannot be written: {error.strerror}."
            self.needs_recovery = True
            if track in self._open:
                self._open.pop(track).close()

    def develop(self, is_last: bool = False) -> None:
        """Takes the photos that are due, and collects what the darkroom has finished."""
        for key, photo in list(self._photos.items()):
            if is_last or self._studio.has_seen(photo.start):
                plan = self._planner.plan(self._photos.pop(key))
                with self._surviving():
                    if refusal := self._refusal(plan, _PHOTO_BYTES, starting=True):
                        self._refuse(plan.track, refusal)
                    else:
                        self._studio.take_photo(plan)
        give_up_s = time.monotonic() + _LAST_PATIENCE_S * is_last
        while True:
            with self._surviving():
                for saved, plan in self._studio.darkroom.finished():
                    self._saved(saved, plan)
            if not self._studio.darkroom.waiting or time.monotonic() >= give_up_s:
                return
            time.sleep(0.05)

    def recover(self) -> None:
        self.needs_recovery = False
        in_hand = {*self._unlogged, *(clip.plan.path for clip in self._open.values())}
        in_hand |= self._studio.darkroom.paths
        with self._surviving():
            for plan in saved_plans(self._folder):
                if plan.path not in in_hand:
                    with self._surviving():
                        self._recover(plan)

    def _recover(self, plan: ClipPlan) -> None:
        if plan.track[1] != "audio":
            if not self._studio.recover(plan):
                self._forget(plan)
        elif saved := recover(self._folder, plan):
            self._saved(saved, plan)
        else:
            self._forget(plan)

    def _forget(self, plan: ClipPlan) -> None:
        if plan.track[1] != "audio":
            self._studio.discard_parts(plan)
        plan_path(self._folder, plan.path).unlink(missing_ok=True)

    def all_are_logged(self) -> None:
        with self._surviving():
            while self._unlogged:
                self._forget(self._unlogged.popitem()[1])

    def close(self) -> None:
        self._studio.darkroom.close()
        for clip in self._open.values():
            clip.close()

"""Saves clips in the deployment's folder. A clip gets its name only once it is whole."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bittern.events import ClipAudio, ClipEnd, ClipSaved, ClipStart, Event, Samples, Track
from bittern.layout import UNFINISHED_FOLDER
from bittern.outputs.audio_files import FlacFile, WavFile
from bittern.outputs.clip_plans import ClipPlan, ClipPlanner


def partial_path(folder: Path, plan: ClipPlan) -> Path:
    return folder / UNFINISHED_FOLDER / f"{Path(plan.path).name}.part"


class OpenClip:
    def __init__(
        self, folder: Path, plan: ClipPlan, file: WavFile | FlacFile | None = None
    ) -> None:
        """`file` is the clip's partial file, where that is already open."""
        self.plan, self._path, self._partial = plan, folder / plan.path, partial_path(folder, plan)
        self._partial.parent.mkdir(parents=True, exist_ok=True)
        kind = FlacFile if self._path.suffix == FlacFile.suffix else WavFile
        self.file = file or kind(self._partial, plan.audio, plan.guano)

    @property
    def size_bytes(self) -> int:
        return self._partial.stat().st_size

    def write(self, samples: Samples) -> None:
        self.file.write(samples)

    def sync(self) -> None:
        self.file.sync()

    def cut_short(self, reason: str) -> ClipSaved:
        """Finishes with the audio that it has."""
        return self.finish(self.plan.ending(self.file.frames, reason))

    def finish(self, end: ClipEnd) -> ClipSaved:
        self.file.finish(self.plan.closed_by(end).guano)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._partial.replace(self._path)
        return ClipSaved(end, self.plan.path, self._path.stat().st_size, self.plan.event)

    def close(self) -> None:
        with suppress(OSError):
            self.file.close()

    def discard(self) -> None:
        self.close()
        self._partial.unlink(missing_ok=True)


class ClipWriter:
    """For replay, where a fault can stop the work, and what was unfinished is simply done again."""

    def __init__(self, folder: Path, planner: ClipPlanner) -> None:
        self._folder, self._planner = folder, planner
        self._open: dict[Track, OpenClip] = {}
        self._filming: dict[Track, str] = {}  # the event of each video that would be open

    def handle(self, events: Sequence[Event]) -> list[Event]:
        saved: list[Event] = []
        for event in events:
            if type(event) is ClipAudio:
                if clip := self._open.get(event.track):
                    clip.write(event.samples)
            elif type(event) is ClipStart:
                if event.track[1] == "video":
                    self._filming[event.track] = event.event
                else:
                    self._open[event.track] = OpenClip(self._folder, self._planner.plan(event))
            elif type(event) is ClipEnd:
                if event.medium == "video":
                    saved.append(ClipSaved(event, "", 0, self._filming.pop(event.track)))
                else:
                    saved.append(self._open[event.track].finish(event))
                    del self._open[event.track]
            else:
                self._planner.observe(event)
        return saved

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].discard()

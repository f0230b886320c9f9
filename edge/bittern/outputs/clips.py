"""Saves clips in the deployment's folder. A clip gets its name only once it is whole."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bittern.events import ClipAudio, ClipEnd, ClipSaved, ClipStart, Event, Samples
from bittern.layout import UNFINISHED_FOLDER
from bittern.outputs.audio_files import FlacFile, WavFile
from bittern.outputs.clip_plans import ClipPlan, ClipPlanner, guano_list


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

    def cut_short(self, reason: str) -> ClipSaved:
        """Finishes with the audio that it has."""
        plan, labels = self.plan, filter(None, [self.plan.guano["Species Auto ID"]])
        end = plan.start + self.file.frames
        return self.finish(ClipEnd(plan.rule, plan.start, end, reason, tuple(labels), plan.score))

    def finish(self, end: ClipEnd) -> ClipSaved:
        closing = {
            "Length": f"{(end.end - end.start) / self.plan.audio.rate_hz:.3f}",
            "Species Auto ID": guano_list(end.labels),
            "Bittern|Ended By": end.reason,
        }
        self.file.finish(self.plan.guano | closing)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._partial.replace(self._path)
        return ClipSaved(end, self.plan.path, self._path.stat().st_size)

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
        self._open: dict[int, OpenClip] = {}

    def handle(self, events: Sequence[Event]) -> list[Event]:
        saved: list[Event] = []
        for event in events:
            if type(event) is ClipAudio:
                self._open[event.rule].write(event.samples)
            elif type(event) is ClipStart:
                self._open[event.rule] = OpenClip(self._folder, self._planner.plan(event))
            elif type(event) is ClipEnd:
                saved.append(self._open[event.rule].finish(event))
                del self._open[event.rule]
            else:
                self._planner.observe(event)
        return saved

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].discard()

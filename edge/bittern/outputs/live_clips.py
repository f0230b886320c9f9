"""A live station's clips: on the card within a second, and never the cause of a stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from bittern.events import ClipAudio, ClipEnd, ClipSaved, ClipStart, Event
from bittern.outputs.allowance import CARD_FULL, DAILY_BUDGET, Allowance
from bittern.outputs.clip_plans import ClipPlan, ClipPlanner
from bittern.outputs.clips import OpenClip
from bittern.outputs.recovery import plan_path, recover, save_plan, saved_plans
from bittern.system.storage import sync_folder

CARD_STALLED = "card_stalled"
_PROBLEMS = {
    CARD_STALLED: "The card stalled, and some audio was not kept.",
    CARD_FULL: "The card is full: detections are logged, but no audio is kept.",
    DAILY_BUDGET: "Today's budget is spent: detections are logged, but no audio is kept.",
}


class LostAudio(Struct, frozen=True):
    """In place of a clip's audio that there was no memory to hold."""

    rule: int
    frames: int


class LiveClips:
    """A clip that cannot be written goes on as a new one as soon as it can be."""

    def __init__(
        self,
        folder: Path,
        planner: ClipPlanner,
        allowance: Allowance,
        on_saved: Callable[[ClipSaved, str], None],
    ) -> None:
        """`on_saved` takes each clip, and its stream's key."""
        self._folder, self._planner, self._allowance = folder, planner, allowance
        self._on_saved = on_saved
        self._wanted: dict[int, ClipStart] = {}  # by rule: from where the next audio will be
        self._open: dict[int, OpenClip] = {}
        self._unlogged: set[str] = set()
        self.needs_recovery = True
        self.problem: str | None = None

    def handle(self, event: Event | LostAudio) -> None:
        if isinstance(event, ClipStart):
            self._wanted[event.rule] = event
        elif isinstance(event, ClipAudio | LostAudio):
            wanted = self._wanted[event.rule]
            with self._surviving(event.rule):
                if isinstance(event, ClipAudio):
                    self._write(wanted, event)
                else:
                    self._refuse(event.rule, CARD_STALLED)
            frames = len(event.samples) if isinstance(event, ClipAudio) else event.frames
            self._wanted[event.rule] = ClipStart(event.rule, wanted.start + frames, wanted.cause)
        elif isinstance(event, ClipEnd) and (clip := self._open.get(event.rule)):
            end = ClipEnd(
                event.rule, clip.plan.start, event.end, event.reason, event.labels, event.score
            )
            with self._surviving(event.rule):
                self._saved(clip.finish(end), clip.plan)
                del self._open[event.rule]
        else:
            self._planner.observe(event)

    def _write(self, wanted: ClipStart, audio: ClipAudio) -> None:
        clip = self._open.get(audio.rule)
        plan = clip.plan if clip else self._planner.plan(wanted)
        more_bytes = len(audio.samples) * plan.audio.frame_bytes
        open_bytes = sum(each.size_bytes for each in self._open.values())
        if refusal := self._allowance.refusal(plan.path, open_bytes, more_bytes, starting=not clip):
            self._refuse(audio.rule, refusal)
            return
        if not clip:
            save_plan(self._folder, plan)
            clip = self._open[audio.rule] = OpenClip(self._folder, plan)
            sync_folder(plan_path(self._folder, plan.path).parent)
        clip.write(audio.samples)
        clip.file.sync()
        self.problem = None

    def _refuse(self, rule: int, reason: str) -> None:
        self.problem = _PROBLEMS[reason]
        if clip := self._open.get(rule):
            self._saved(clip.cut_short(reason), clip.plan)
            del self._open[rule]

    def _saved(self, saved: ClipSaved, plan: ClipPlan) -> None:
        sync_folder((self._folder / saved.path).parent)
        self._allowance.count(saved)
        self._unlogged.add(saved.path)
        self._on_saved(saved, plan.stream_key)

    @contextmanager
    def _surviving(self, rule: int | None = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = f"Audio cannot be written: {error.strerror}."
            self.needs_recovery = True
            if rule in self._open:
                self._open.pop(rule).close()

    def recover(self) -> None:
        self.needs_recovery = False
        in_hand = self._unlogged | {clip.plan.path for clip in self._open.values()}
        with self._surviving():
            for plan in saved_plans(self._folder):
                if plan.path not in in_hand:
                    with self._surviving():
                        self._recover(plan)

    def _recover(self, plan: ClipPlan) -> None:
        if saved := recover(self._folder, plan):
            self._saved(saved, plan)
        else:
            plan_path(self._folder, plan.path).unlink()

    def all_are_logged(self) -> None:
        with self._surviving():
            while self._unlogged:
                plan_path(self._folder, self._unlogged.pop()).unlink(missing_ok=True)

    def close(self) -> None:
        for clip in self._open.values():
            clip.close()

"""What a replay did, for its closing lines."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from bittern.core.station import OUT_OF_BAND
from bittern.events import (
    NOT_TRIGGERED,
    NOT_TRIGGERED_IDLE,
    ClipSaved,
    Detection,
    Effort,
    Grouped,
    Tally,
    Voice,
)
from bittern.layout import CLIPS_FOLDER
from bittern.outputs.rows import Logged
from bittern_tools.console import count, duration, say, write_table

_LABELS_SHOWN = 10


class Summary(Struct):
    replayed: int = 0
    joined: int = 0
    already_logged: int = 0
    superseding: int = 0
    failed: int = 0
    effort_s: defaultdict[str | None, float] = field(default_factory=lambda: defaultdict(float))
    audited: int = 0
    missed: int = 0
    clips: int = 0
    clips_s: float = 0
    detections: Counter[tuple[str, str]] = field(default_factory=Counter)  # by source and label
    groups: Counter[str] = field(default_factory=Counter)
    common_names: dict[str, str] = {}

    def tally(self, batches: Iterable[list[Logged]], rate_hz: int) -> Iterator[list[Logged]]:
        """Counts the events as they pass."""
        latest: dict[Voice, int] = {}  # the start of each group
        for events in batches:
            for event in events:
                if isinstance(event, Detection):
                    self.detections[event.source, event.label] += 1
                elif isinstance(event, Grouped):
                    group = event.sound
                    self.groups[group.source] += latest.get(group.voice) != group.start
                    latest[group.voice] = group.start
                elif isinstance(event, ClipSaved) and event.path:
                    self.clips += 1
                    self.clips_s += (event.clip.end - event.clip.start) / rate_hz
                elif isinstance(event, Effort):
                    self.effort_s[event.gap] += (event.end - event.start) / rate_hz
                elif isinstance(event, Tally):
                    self.audited += event.audited
                    self.missed += event.missed
            yield events

    def show(self, folder: Path) -> None:
        say(f"Replayed {count(self.replayed, 'file')}, {duration(self.effort_s[None])} of audio.")
        for number, sentence in [
            (self.joined, "Joined to the file before, which ends as it begins: {}."),
            (self.already_logged, "Left alone, as already in the log with these settings: {}."),
            (
                self.superseding,
                "Shown in place of earlier results, whose clips remain (see --all): {}.",
            ),
            (self.failed, "Not read, or not to the end: {}."),
        ]:
            if number:
                say(sentence.format(count(number, "file")))
        for gap, why in [
            ("schedule", "outside the schedule"),
            (OUT_OF_BAND, "whose rate is too low for every detector"),
            (NOT_TRIGGERED, "that a triggered recorder left out"),
            (NOT_TRIGGERED_IDLE, "that it left out while there was no listening"),
            ("invalid_samples", "that are not numbers"),
        ]:
            if self.effort_s[gap]:
                say(f"Skipped {duration(self.effort_s[gap])} of samples {why}.")
        if self.audited:
            say(f"Of {self.audited:,} gated windows sampled, {self.missed:,} held a label.")
        if self.replayed:
            self._show_detections()
            for name, number in self.groups.items():
                say(f"Grouped as '{name}': {number:,}. For a row each, add --groups below.")
            kept = f", {duration(self.clips_s)}, in {folder / CLIPS_FOLDER}" if self.clips else ""
            say(f"Kept {count(self.clips, 'clip')}{kept}.")
        say(f"For every detection: bittern detections {shlex.quote(str(folder))}")

    def _show_detections(self) -> None:
        say(
            f"Logged {count(self.detections.total(), 'detection')}{':' if self.detections else '.'}"
        )
        rows = [
            (f"{number:>7,}", source, label, self.common_names.get(label, ""))
            for (source, label), number in self.detections.most_common()
        ]
        if rest := len(rows[_LABELS_SHOWN:]):
            rows[_LABELS_SHOWN:] = [("", "", f"and {rest} more", "")]
        write_table(rows)

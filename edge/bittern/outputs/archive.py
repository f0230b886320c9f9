"""All that a live station writes to its card, in a thread that alone waits for the card."""

import math
import queue
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

from bittern.events import ClipAudio, Effort, Event, Notice, Vitals
from bittern.outputs.allowance import Allowance
from bittern.outputs.clip_plans import ClipPlanner
from bittern.outputs.live_clips import LiveClips
from bittern.outputs.live_log import LiveLog
from bittern.outputs.log import Stream
from bittern.outputs.rows import TABLES, Logged
from bittern.setup import Setup
from bittern.system.storage import Room

_MOST_WAITING_BYTES = 48e6
_SLOW_CARD_S = 10
_RECOVERY_INTERVAL_S = 10
_SAME_NOTICE_INTERVAL_S = 600
_LAST_COMMIT_PATIENCE_S = 45


class Archive:
    def __init__(
        self,
        folder: Path,
        setup: Setup,
        stream: Stream,
        left_over: Iterable[tuple[str, Logged]] = (),
    ) -> None:
        """`left_over` is what an earlier run knew but did not log, with its stream's key."""
        self._room = Room(folder, setup.settings.storage)
        self._log = LiveLog(folder, setup, stream, self._log_was_set_aside)
        allowance = Allowance(folder, setup.settings.storage, self._room, self._log)
        self._clips = LiveClips(folder, ClipPlanner(setup, stream), allowance, self._log.add)
        for stream_key, event in left_over:
            self._log.add(event, stream_key)

        self._now_s, self._sample = 0.0, 0
        self._recovered_s = -math.inf
        self._noticed_s: dict[tuple[str, str], float] = {}
        self._reported: tuple[str, ...] = ()
        self._set_aside: str | None = None
        self._busy_since_s: float | None = None
        self._failure: BaseException | None = None

        # A batch holds about a second. When the queue is full the core waits, and capture sheds.
        second_bytes = stream.audio.rate_hz * stream.audio.channels * 4
        self._batches: queue.Queue[list[Event] | None] = queue.Queue(
            int(min(600, max(10, _MOST_WAITING_BYTES / second_bytes)))
        )
        self._batch: list[Event] = []
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def problems(self) -> tuple[str, ...]:
        busy_s = time.monotonic() - (self._busy_since_s or math.inf)
        slow = "The card is not keeping up." if busy_s > _SLOW_CARD_S else None
        lost = (
            "Rows were lost while the log could not be written." if self._log.dropped_rows else None
        )
        return tuple(
            filter(None, [self._clips.problem, self._log.problem, self._set_aside, lost, slow])
        )

    @property
    def has_unsaved_rows(self) -> bool:
        return self._log.problem is not None

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        self._batch += events
        if any(type(event) in (Vitals, ClipAudio) for event in events):
            self._hand_over(self._batch)
            self._batch = []
        return ()

    def close(self) -> None:
        self._hand_over(self._batch)
        self._hand_over(None)
        self._thread.join()
        if self._failure:
            raise self._failure

    def _hand_over(self, batch: list[Event] | None) -> None:
        if self._failure:
            raise self._failure
        self._batches.put(batch)

    def _run(self) -> None:
        try:
            for batch in iter(self._batches.get, None):
                self._busy_since_s = time.monotonic()
                self._store(batch)
                self._busy_since_s = None
            self._finish()
        except BaseException as error:  # noqa: BLE001 (raised again in the core's thread)
            self._failure = error
            while not self._batches.empty():
                self._batches.get()
        finally:
            self._clips.close()
            self._log.close()

    def _store(self, batch: list[Event]) -> None:
        for event in batch:
            self._clips.handle(event)
            if isinstance(event, Vitals):
                self._now_s = event.uptime_s
            elif isinstance(event, Effort):
                self._sample = event.end
            if isinstance(event, Notice):
                self._notice(event)
            elif type(event) in TABLES:
                self._log.add(cast(Logged, event))

        if self._clips.needs_recovery and self._now_s - self._recovered_s >= _RECOVERY_INTERVAL_S:
            self._recovered_s = self._now_s
            self._clips.recover()
        for problem in self.problems:
            if problem not in self._reported:
                self._notice(Notice(self._sample, "storage", problem))
        self._reported = self.problems
        self._after_commit(self._log.commit_if_due(self._now_s))

    def _after_commit(self, committed: bool) -> None:
        if committed:
            self._clips.all_are_logged()
            self._room.keep_ballast()
        elif self._log.problem and self._room.is_exhausted():
            self._room.drop_ballast()

    def _notice(self, notice: Notice) -> None:
        """A fault that comes and goes is not noted every time."""
        recently_s = self._now_s - _SAME_NOTICE_INTERVAL_S
        self._noticed_s = {key: at_s for key, at_s in self._noticed_s.items() if at_s > recently_s}
        if (notice.topic, notice.text) not in self._noticed_s:
            self._noticed_s[notice.topic, notice.text] = self._now_s
            self._log.add(notice)

    def _log_was_set_aside(self, text: str) -> None:
        self._set_aside = text

    def _finish(self) -> None:
        self._clips.recover()
        give_up_s = time.monotonic() + _LAST_COMMIT_PATIENCE_S
        while not (committed := self._log.commit()) and time.monotonic() < give_up_s:
            self._after_commit(committed)
            time.sleep(0.5)
        self._after_commit(committed)

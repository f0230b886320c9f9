"""All that a live station writes to its card: its clips, its log, and what went wrong with them."""

import math
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast

from bittern.errors import BitternError
from bittern.events import Effort, Event, Notice, Vitals
from bittern.outputs.allowance import Allowance
from bittern.outputs.clip_plans import ClipPlanner
from bittern.outputs.live_clips import LiveClips, LostAudio
from bittern.outputs.live_log import LiveLog
from bittern.outputs.log import Stream
from bittern.outputs.rows import TABLES, Logged
from bittern.outputs.studio import Studio
from bittern.setup import Setup
from bittern.sources.camera import Camera
from bittern.system.storage import Room

_RECOVERY_INTERVAL_S = 10
_SAME_NOTICE_INTERVAL_S = 600
_LAST_COMMIT_PATIENCE_S = 45
# A card that has dropped off its bus works again only once it is mounted afresh.
_GIVE_UP_AFTER_S = 600


class Keeper:
    def __init__(
        self,
        folder: Path,
        setup: Setup,
        stream: Stream,
        left_over: Iterable[tuple[str, Logged]],
        camera: Camera | None,
    ) -> None:
        """`left_over` is what an earlier run knew but did not log, with its stream's key."""
        self._folder, self._device = folder, folder.stat().st_dev
        self._room = Room(folder, setup.settings.storage)
        self._log = LiveLog(folder, setup, stream)
        allowance = Allowance(folder, setup.settings.storage, self._room, self._log)
        self._studio = Studio(folder, setup.settings, camera)
        self._clips = LiveClips(
            folder, ClipPlanner(setup, stream), allowance, self._studio, self._log.add
        )
        for stream_key, event in left_over:
            self._log.add(event, stream_key)

        self.free_bytes = shutil.disk_usage(folder).free
        self._now_s, self._sample = 0.0, 0
        self._recovered_s = -math.inf
        self._failing_since_s = math.inf
        self._noticed_s: dict[str, float] = {}
        self._station_problems: tuple[str, ...] = ()
        self._reported: tuple[str, ...] = ()

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(
            filter(None, [self._clips.problem, self._studio.darkroom.problem, *self._log.problems])
        )

    def store(self, batch: Iterable[Event | LostAudio]) -> None:
        self._check_card_is_there()
        for event in batch:
            self._clips.handle(event)
            if isinstance(event, Vitals):
                self._now_s, self._station_problems = event.uptime_s, event.problems
            elif isinstance(event, Effort):
                self._sample = event.end
            if isinstance(event, Notice):
                self._notice(event)
            elif type(event) in TABLES:
                self._log.add(cast(Logged, event))

        if self._clips.needs_recovery and self._now_s - self._recovered_s >= _RECOVERY_INTERVAL_S:
            self._recovered_s = self._now_s
            self._clips.recover()
        self._clips.develop()
        with suppress(OSError):
            self.free_bytes = shutil.disk_usage(self._folder).free
        self._note_problems()
        self._after_commit(self._log.commit_if_due(self._now_s))

    def finish(self, ended_by: str | None) -> None:
        self._clips.recover()
        self._clips.develop(is_last=True)
        self._note_problems()
        self._log.ended_by = ended_by
        give_up_s = time.monotonic() + _LAST_COMMIT_PATIENCE_S
        while not self._log.commit():
            if time.monotonic() > give_up_s:
                raise BitternError(f"The last rows were not saved. {self._log.failure}")
            self._after_commit(committed=False)
            time.sleep(0.5)
        self._after_commit(committed=True)

    def close(self) -> None:
        self._clips.close()
        self._log.close()

    def _check_card_is_there(self) -> None:
        """Otherwise clips would fill the folder that lies hidden under its mount point."""
        with suppress(OSError):
            if self._folder.stat().st_dev == self._device:
                return
        raise BitternError(f"'{self._folder}' has been unmounted or removed.")

    def _after_commit(self, committed: bool) -> None:
        if committed:
            self._failing_since_s = math.inf
            self._clips.all_are_logged()
            self._room.keep_ballast()
        elif self._log.failure and self._room.is_exhausted():
            self._room.drop_ballast()
        elif self._log.failure and self._log.database is None:
            self._failing_since_s = min(self._failing_since_s, self._now_s)
            if self._now_s - self._failing_since_s > _GIVE_UP_AFTER_S:
                raise BitternError(f"The card has failed for ten minutes. {self._log.failure}")

    def _note_problems(self) -> None:
        problems = self._station_problems + self.problems
        for problem in problems:
            if problem not in self._reported:
                self._notice(Notice(self._sample, "problem", problem))
        self._reported = problems

    def _notice(self, notice: Notice) -> None:
        """A fault that comes and goes is not noted every time."""
        recently_s = self._now_s - _SAME_NOTICE_INTERVAL_S
        self._noticed_s = {key: at_s for key, at_s in self._noticed_s.items() if at_s > recently_s}
        if notice.text not in self._noticed_s:
            self._noticed_s[notice.text] = self._now_s
            self._log.add(notice)

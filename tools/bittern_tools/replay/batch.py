"""Replays files into a deployment's folder. Run again, it does only what is left to do."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from bittern.errors import AudioError
from bittern.layout import CLIPS_FOLDER, UNFINISHED_FOLDER
from bittern.outputs.clip_plans import CLIP_NAME
from bittern.outputs.log import write_log
from bittern.setup import Setup
from bittern.sources.folders import find_audio
from bittern_tools import console
from bittern_tools.replay import worker
from bittern_tools.replay.file_log import FileLog
from bittern_tools.replay.identity import content_key, lineage_key
from bittern_tools.replay.pool import Pool
from bittern_tools.replay.spool import read_spool
from bittern_tools.replay.summary import Summary
from bittern_tools.replay.timeline import Timeline, split_by_time
from bittern_tools.replay.worker import Outcome, Unit

# A worker takes about as long to start as to analyse this much.
_BYTES_WORTH_A_WORKER = 40e6


def replay_files(
    audio: Iterable[str], setup: Setup, folder: Path, jobs: int | None = None
) -> Summary:
    paths = [path for path in find_audio(audio, console.warn) if not _is_own_clip(path, folder)]
    total_bytes = sum(map(_size_bytes, paths))
    jobs = jobs or min(os.cpu_count() or 1, 1 + int(total_bytes / _BYTES_WORTH_A_WORKER))
    for warning in setup.warnings():
        console.warn(warning)

    with (
        write_log(folder) as log,
        TemporaryDirectory(prefix="bittern-") as scratch,
        console.progress("Replaying") as show_share,
    ):
        batch = _Batch(setup, FileLog(log, setup), Path(scratch))

        def show_bytes_done(done: float) -> None:
            show_share((done + batch.skipped_bytes) / max(total_bytes, 1))

        with closing(Pool(max(1, min(jobs, len(paths))), setup, folder, show_bytes_done)) as pool:
            batch.run(paths, pool)
        with suppress(OSError):
            (folder / UNFINISHED_FOLDER).rmdir()
    return batch.summary


def _is_own_clip(path: str, folder: Path) -> bool:
    """Replaying a folder into itself must not find last time's clips."""
    file = Path(path)
    return bool(CLIP_NAME.fullmatch(file.name)) and file.resolve().is_relative_to(
        (folder / CLIPS_FOLDER).resolve()
    )


def _size_bytes(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0


class _Batch:
    def __init__(self, setup: Setup, log: FileLog, scratch: Path) -> None:
        self._setup, self._log, self._scratch = setup, log, scratch
        self._path_by_key: dict[str, str] = {}
        self._warned: set[str] = set()
        self.skipped_bytes = 0
        self.summary = Summary(
            common_names={
                label.label: label.common_name
                for model in setup.models.values()
                for label in model.card.labels
            }
        )

    def run(self, paths: Sequence[str], pool: Pool) -> None:
        settings = self._setup.settings
        if any(rule.has_memory for rule in settings.triggers):
            dated, undated = split_by_time(paths, settings.station.zone)
            if len(dated) > 1:
                self._replay(self._with_memory(self._units(dated), pool), pool)
                paths = undated
        self._replay(self._units(paths), pool)

    def _units(self, paths: Iterable[str]) -> Iterator[Unit]:
        for path in paths:
            try:
                key, lineage = content_key(path), lineage_key(path)
            except AudioError as error:
                self._report_failure(path, str(error))
                continue
            if (twin := self._path_by_key.setdefault(key, path)) != path:
                console.warn(f"{path} is a copy of {twin}, so it is counted once.")
                self.skipped_bytes += _size_bytes(path)
                continue
            yield Unit(path, key, lineage or key, _size_bytes(path), self._scratch / key)

    def _with_memory(self, units: Iterable[Unit], pool: Pool) -> Iterator[Unit]:
        """Files that are already logged are heard again, for the memory that they leave."""
        timeline = Timeline(self._setup)
        for unit, outcome in pool.map(worker.scout, units):
            if isinstance(outcome, Outcome):
                unit.clock = timeline.follow(unit, outcome)
            yield unit

    def _replay(self, units: Iterable[Unit], pool: Pool) -> None:
        for unit, outcome in pool.map(worker.replay, filter(self._is_still_to_do, units)):
            if isinstance(outcome, Outcome):
                self._store(unit, outcome)
            else:
                self._report_failure(unit.path, str(outcome))
            unit.log_spool.unlink(missing_ok=True)
            unit.sounds_spool.unlink(missing_ok=True)

    def _is_still_to_do(self, unit: Unit) -> bool:
        if not (found := self._log.find(unit.key)):
            return True
        self.summary.already_logged += 1
        self.skipped_bytes += unit.size_bytes
        self._conclude(unit, *found)
        unit.sounds_spool.unlink(missing_ok=True)
        return False

    def _store(self, unit: Unit, outcome: Outcome) -> None:
        rate_hz = outcome.stream.audio.rate_hz
        batches = self.summary.tally(read_spool(unit.log_spool), rate_hz)
        self._conclude(unit, self._log.add(outcome.stream, outcome.damage, batches), outcome.damage)
        self.summary.replayed += 1
        self._warn_once(outcome.band_warning)
        if outcome.start and not outcome.start.tzinfo:
            self._warn_once(
                "Some files give a time but no zone, so their time_utc is empty; "
                "set the station's timezone, or add --timezone."
            )
        if self._setup.settings.windows and not (outcome.start and outcome.start.tzinfo):
            ignored = "the schedule" if self._setup.settings.schedule else "'during'"
            self._warn_once(
                f"Some files have no time in a known zone, so {ignored} is ignored for them."
            )
        if outcome.oddity:
            console.warn(f"{unit.path} {outcome.oddity}.")

    def _conclude(self, unit: Unit, stream_id: int, damage: str | None) -> None:
        self.summary.superseding += self._log.make_current(stream_id)
        if damage:
            self._report_failure(unit.path, damage)

    def _report_failure(self, path: str, reason: str) -> None:
        self.summary.failed += 1
        console.unreadable(path, reason)

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._warned:
            self._warned.add(warning)
            console.warn(warning)

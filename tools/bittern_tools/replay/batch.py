"""Replays files into a deployment's folder. Run again, it does only what is left to do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from bittern.errors import AudioError
from bittern.extras import require_extra
from bittern.layout import CLIPS_FOLDER, UNFINISHED_FOLDER
from bittern.outputs.clip_plans import CLIP_NAME
from bittern.outputs.log import write_log
from bittern.setup import Setup
from bittern.sources.folders import find_audio, recorder_folder, size_bytes
from bittern_tools import console
from bittern_tools.pool import Pool, local_pool, usual_jobs
from bittern_tools.replay import worker
from bittern_tools.replay.file_log import FileLog
from bittern_tools.replay.inventory import Entry, Job, content_key, take_stock
from bittern_tools.replay.spool import read_spool
from bittern_tools.replay.stretches import Stretch, plan_stretches
from bittern_tools.replay.summary import Summary
from bittern_tools.replay.timeline import Timeline
from bittern_tools.replay.worker import Outcome, Unit

_unit_bytes = attrgetter("stretch.size_bytes")


def replay_files(
    audio: Iterable[str],
    setup: Setup,
    folder: Path,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Summary:
    """`cluster` is the address of a Dask scheduler."""
    if cluster:
        require_extra("cluster", "distributed")
    paths = [path for path in find_audio(audio, console.warn) if not _is_own_clip(path, folder)]
    total_bytes = sum(map(size_bytes, paths))
    jobs = max(1, min(jobs or usual_jobs(total_bytes), len(paths)))
    for warning in setup.warnings():
        console.warn(warning)

    with (
        write_log(folder) as log,
        TemporaryDirectory(
            prefix=".bittern-", dir=cluster and folder, ignore_cleanup_errors=True
        ) as scratch,
        console.progress("Replaying") as show_share,
    ):
        job = Job(setup, Path.cwd(), folder.absolute(), Path(scratch).absolute())
        batch = _Batch(job, FileLog(log, setup))

        def show_progress(heard_bytes: float) -> None:
            done_bytes = batch.skipped_bytes + max(heard_bytes, batch.stored_bytes)
            show_share(done_bytes / max(total_bytes, 1))

        with _pool(job, jobs, cluster, show_progress) as pool:
            batch.run(paths, pool)
        with suppress(OSError):
            (folder / UNFINISHED_FOLDER).rmdir()
    return batch.summary


def _pool(
    job: Job, jobs: int, cluster: str | None, show_progress: Callable[[float], None]
) -> AbstractContextManager[Pool]:
    if not cluster:
        return local_pool(jobs, job, show_progress)
    from bittern_tools.cluster import cluster_pool

    return cluster_pool(cluster, job, job.scratch, lambda: show_progress(0))


def _is_own_clip(path: str, folder: Path) -> bool:
    """Replaying a folder into itself must not find last time's clips."""
    return bool(CLIP_NAME.fullmatch(path)) and Path(path).resolve().is_relative_to(
        (folder / CLIPS_FOLDER).resolve()
    )


class _Batch:
    def __init__(self, job: Job, log: FileLog) -> None:
        self._job, self._settings, self._log = job, job.setup.settings, log
        self._warned: set[str] = set()
        self.skipped_bytes = self.stored_bytes = 0
        self.summary = Summary(
            common_names={
                label.label: label.common_name
                for model in job.setup.models.values()
                for label in model.card.labels
            }
        )

    def run(self, paths: Sequence[str], pool: Pool) -> None:
        entries = self._without_copies(list(self._entries(paths, pool)))
        stretches = plan_stretches(entries, self._job.setup, self._log.shows)
        dated = sum(bool(stretch.files[0].start) for stretch in stretches)
        if dated > 1 and any(rule.has_memory for rule in self._settings.triggers):
            self._replay(self._with_memory(self._units(stretches[:dated], pool), pool), pool)
            del stretches[:dated]
        self._replay(self._units(stretches, pool), pool)

    def _entries(self, paths: Sequence[str], pool: Pool) -> Iterator[Entry]:
        for path, entry in pool.map(take_stock, paths, lambda _: 0):
            if isinstance(entry, AudioError):
                self._report_failure(path, str(entry))
            else:
                entry.key = self._log.known_key(entry)
                yield entry

    def _without_copies(self, entries: list[Entry]) -> Iterator[Entry]:
        """Of a file and its copy, the one in the fuller folder is kept, with its neighbours."""
        alike = Counter(entry.likeness for entry in entries)
        fullness = Counter(recorder_folder(entry.path) for entry in entries)
        kept: dict[str, Entry] = {}
        for entry in sorted(entries, key=lambda entry: -fullness[recorder_folder(entry.path)]):
            if alike[entry.likeness] > 1 and not entry.key:
                with suppress(AudioError):  # It is reported when it is heard.
                    entry.key = content_key(self._job, entry.path)
            if not entry.key or (twin := kept.setdefault(entry.key, entry)) is entry:
                yield entry
            else:
                console.warn(f"{entry.path} is a copy of {twin.path}, so it is counted once.")
                self.skipped_bytes += entry.size_bytes

    def _units(self, stretches: Iterable[Stretch], pool: Pool) -> Iterator[Unit]:
        def unread_bytes(stretch: Stretch) -> int:
            return sum(entry.size_bytes for entry in stretch.files if not entry.key)

        for stretch, keys in pool.map(worker.identify, stretches, unread_bytes):
            assert isinstance(keys, list)
            for entry, key in zip(stretch.files, keys, strict=True):
                entry.key = key
            yield Unit(stretch)

    def _with_memory(self, units: Iterable[Unit], pool: Pool) -> Iterator[Unit]:
        """Files that are already logged are heard again, for the memory that they leave."""
        timeline = Timeline(self._job)
        for unit, outcome in pool.map(worker.scout, units, _unit_bytes):
            if isinstance(outcome, Outcome):
                unit.clock = timeline.follow(unit, outcome)
            yield unit

    def _replay(self, units: Iterable[Unit], pool: Pool) -> None:
        to_do = filter(self._is_still_to_do, units)
        for unit, outcome in pool.map(worker.replay, to_do, _unit_bytes):
            if isinstance(outcome, Outcome):
                self._store(unit, outcome)
            else:
                for entry in unit.stretch.files:
                    self._report_failure(entry.path, str(outcome))
            self._drop_spools(unit)

    def _drop_spools(self, unit: Unit) -> None:
        unit.log_spool(self._job).unlink(missing_ok=True)
        if unit.clock:
            unit.sounds_spool(self._job).unlink()

    def _is_still_to_do(self, unit: Unit) -> bool:
        if not unit.stretch.is_logged:
            if not (stream := self._log.find(unit.stretch)):
                return True
            self.summary.superseding += self._log.show(stream)
        self.summary.already_logged += len(unit.stretch.files)
        self.skipped_bytes += unit.stretch.size_bytes
        for entry in unit.stretch.files:
            if damage := self._log.damage(entry):
                self._report_failure(entry.path, damage)
        self._drop_spools(unit)
        return False

    def _store(self, unit: Unit, outcome: Outcome) -> None:
        files = unit.stretch.files
        batches = self.summary.tally(read_spool(unit.log_spool(self._job)), files[0].audio.rate_hz)
        self.summary.superseding += self._log.add(unit.stretch, outcome, batches)
        self.summary.replayed += len(files)
        self.summary.joined += len(files) - (not unit.stretch.own.start)
        self.stored_bytes += unit.stretch.size_bytes
        self._warn_once(outcome.band_warning)
        self._warn_of_times(files[0])
        for path in (entry.path for entry in files):
            if path in outcome.damage:
                self._report_failure(path, outcome.damage[path])
            if path in outcome.oddities:
                console.warn(f"{path} {outcome.oddities[path]}.")

    def _warn_of_times(self, entry: Entry) -> None:
        if entry.start and not entry.start.tzinfo:
            self._warn_once(
                "Some files give a time but no zone, so their time_utc is empty; "
                "set the station's timezone, or add --timezone."
            )
        if self._settings.windows and not (entry.start and entry.start.tzinfo):
            ignored = "the schedule" if self._settings.schedule else "'during'"
            self._warn_once(
                f"Some files have no time in a known zone, so {ignored} is ignored for them."
            )

    def _report_failure(self, path: str, reason: str) -> None:
        self.summary.failed += 1
        console.unreadable(path, reason)

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._warned:
            self._warned.add(warning)
            console.warn(warning)

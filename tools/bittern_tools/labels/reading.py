"""Goes through labelled audio, naming what cannot be read and what does not fit its labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bittern.errors import AudioError, BitternError
from bittern.sources.file import AudioFile
from bittern.sources.folders import size_bytes
from bittern_tools import console
from bittern_tools.labels.folders import LabelReader
from bittern_tools.labels.recording import Recording
from bittern_tools.pool import Work, in_parallel

_ROUNDING_S = 0.05


class Reader:
    def __init__(
        self, label_column: str | None = None, time_expansion: int = 1, jobs: int | None = 1
    ) -> None:
        self._labels = LabelReader(label_column, time_expansion)
        self._time_expansion, self._jobs = time_expansion, jobs
        #: Of the audio that has been checked.
        self.rates_hz: set[int] = set()
        self._unreadable: set[str] = set()

    @property
    def has_read_all(self) -> bool:
        return not (self._unreadable or self._labels.missing)

    def labelled(self, folders: Sequence[Path]) -> list[Recording]:
        recordings = [each for folder in folders for each in self._labels.read(folder)]
        checked = self.each(
            recordings, lambda each: (each, self._starts_too_late(each)), "Checking"
        )
        if late := sum(is_late for _, is_late in checked):
            raise BitternError(
                f"Calls are labelled past the end of {console.count(late, 'file')}; "
                "times must be in seconds from the start of each."
            )
        if not checked:
            raise BitternError("There is no labelled audio that can be read.")
        return [recording for recording, _ in checked]

    def each[Result](
        self, recordings: Sequence[Recording], read: Callable[[Recording], Result], title: str
    ) -> list[Result]:
        results = []
        with console.progress(title) as show_share:
            for done, recording in enumerate(recordings):
                show_share(done / len(recordings))
                try:
                    if recording.path not in self._unreadable:
                        results.append(read(recording))
                except AudioError as error:
                    self._give_up_on(recording, error)
        return results

    def in_parallel[Result](
        self,
        recordings: Sequence[Recording],
        work: Work[Recording, Result],
        context: object,
        title: str,
    ) -> list[Result]:
        """As `each`, for work that can be sent to another process."""
        results, readable = [], [each for each in recordings if each.path not in self._unreadable]
        with in_parallel(
            title, work, context, readable, lambda each: size_bytes(each.path), self._jobs
        ) as done:
            for recording, result in done:
                if isinstance(result, AudioError):
                    self._give_up_on(recording, result)
                else:
                    results.append(result)
        return results

    def _give_up_on(self, recording: Recording, error: AudioError) -> None:
        self._unreadable.add(recording.path)
        console.unreadable(recording.path, error)

    def _starts_too_late(self, recording: Recording) -> bool:
        with AudioFile(recording.path, time_expansion=self._time_expansion) as file:
            length_s = file.frames / file.format.rate_hz
        self.rates_hz.add(file.format.rate_hz)
        lasts = f"{recording.path} lasts {length_s:.1f} s, but has a call labelled"
        if late := [call.start_s for call in recording.calls if call.start_s > length_s]:
            console.warn(f"{lasts} at {late[0]:g} s.")
        elif long := [
            call.end_s for call in recording.calls if call.end_s > length_s + _ROUNDING_S
        ]:
            console.warn(f"{lasts} until {long[0]:g} s.")
        return bool(late)

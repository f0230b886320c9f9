"""The table of receivers, and the audio of each."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import combinations
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bittern.config import Settings
from bittern.errors import AudioError, BitternError, suggest
from bittern.sources.file import AudioFile
from bittern_tools.console import count
from bittern_tools.tables import TableRow, read_table

MOST_RECEIVERS = 64
_FARTHEST_M = 2e7


class Receiver(NamedTuple):
    file: str  # empty if it is a channel of every file
    channel: int | None  # from 1
    position_m: tuple[float, float, float]
    place: str  # in its table


def _receiver(row: TableRow) -> Receiver:
    if not (row["file"] or row["channel"]):
        raise row.mistake("a receiver needs a 'file' or a 'channel'.")
    if row["channel"] and (row.number("channel") < 1 or not row.number("channel").is_integer()):
        raise row.mistake(f"channels are whole numbers from 1, and '{row['channel']}' is not.")
    x_m, y_m, z_m = (row.signed_number(column) for column in ("x_m", "y_m", "z_m"))
    if max(map(abs, (x_m, y_m, z_m))) > _FARTHEST_M:
        raise row.mistake("this position is not on the Earth; positions are in metres.")
    channel = int(row.number("channel")) if row["channel"] else None
    return Receiver(row["file"], channel, (x_m, y_m, z_m), row.place)


def read_receivers(path: Path) -> list[Receiver]:
    receivers = [_receiver(row) for row in read_table(path, ["x_m", "y_m", "z_m"])]
    if not 2 <= len(receivers) <= MOST_RECEIVERS:
        raise BitternError(
            f"{path} lists {count(len(receivers), 'receiver')}. Two are needed for a bearing and "
            f"four for a position, and the limit is {MOST_RECEIVERS}."
        )
    for one, other in combinations(receivers, 2):
        if one.position_m == other.position_m:
            raise BitternError(f"{other.place}: another receiver has this same position.")
        if bool(one.file) != bool(other.file):
            raise BitternError(f"{other.place}: give every receiver a 'file', or none.")
    return receivers


def _find(receiver: Receiver, paths: Sequence[str]) -> str:
    """By as much of the end of its path as the table gives."""
    wanted = PureWindowsPath(receiver.file.casefold()).parts
    for length in range(len(wanted), 0, -1):
        found = [
            path
            for path in paths
            for whole in [Path(str(Path(path).absolute()).casefold())]
            if wanted[-length:] in (whole.parts[-length:], whole.with_suffix("").parts[-length:])
        ]
        if len(found) > 1:
            raise BitternError(f"{receiver.place}: this could be {found[0]} or {found[1]}.")
        if found:
            return found[0]
    advice = suggest(receiver.file, (Path(path).name for path in paths))
    raise BitternError(f"{receiver.place}: '{receiver.file}' is not among the audio; {advice}")


def takes(receivers: Sequence[Receiver], paths: Sequence[str]) -> list[list[str]]:
    """For each stretch of time that was recorded, every receiver's file."""
    if receivers[0].file:
        return [[_find(receiver, paths) for receiver in receivers]]
    return [[path] * len(receivers) for path in paths]


class Take:
    """What all the receivers heard at one time. Use it inside `with`."""

    def __init__(
        self, receivers: Sequence[Receiver], paths: Sequence[str], settings: Settings
    ) -> None:
        self._zone, self._expansion = settings.station.zone, settings.audio.time_expansion
        files: dict[str, AudioFile] = {}
        for path in dict.fromkeys(paths):
            try:
                with self.open(path) as files[path]:
                    pass
            except AudioError as error:
                raise AudioError(
                    f"{error}" if len(set(paths)) == 1 else f"{path}: {error}"
                ) from None
        _check_alike(files)
        first = files[paths[0]]
        self.rate_hz, self.frames = first.format.rate_hz, max(f.frames for f in files.values())
        #: Those whose receivers are deaf for the last part.
        self.short = [path for path, file in files.items() if file.frames < 0.99 * self.frames]
        self.start: datetime | None = first.start
        #: Each receiver's file, and its channel there.
        self.sources = [
            (path, _channel(receiver, path, files[path].format.channels))
            for receiver, path in zip(receivers, paths, strict=True)
        ]
        for place, source in enumerate(self.sources):
            if source in self.sources[:place]:
                raise BitternError(f"{receivers[place].place}: this audio is another receiver's.")

    def open(self, path: str) -> AudioFile:
        return AudioFile(path, self._zone, self._expansion)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._readers = {
                path: stack.enter_context(self.open(path)) for path in dict(self.sources)
            }
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def read(self, start: int, end: int) -> NDArray[np.float32]:
        """Shaped (receivers, samples)."""
        blocks = {path: file.read(start, end - start) for path, file in self._readers.items()}
        return np.array([blocks[path][:, channel - 1] for path, channel in self.sources])


def _channel(receiver: Receiver, path: str, channels: int) -> int:
    if receiver.channel is None and channels > 1:
        raise BitternError(
            f"{receiver.place}: {path} has {channels} channels; say which 'channel'."
        )
    if (receiver.channel or 1) > channels:
        raise AudioError(f"it has no channel {receiver.channel}, which {receiver.place} names")
    return receiver.channel or 1


def _check_alike(files: dict[str, AudioFile]) -> None:
    for (path, file), (other_path, other) in combinations(files.items(), 2):
        if file.format.rate_hz != other.format.rate_hz:
            raise BitternError(
                f"The files have different sample rates: {path} has {file.format.rate_hz} Hz and "
                f"{other_path} has {other.format.rate_hz} Hz."
            )
        if not (file.start and other.start):
            continue
        starts = [file.start, other.start]
        if not all(start.tzinfo for start in starts):
            starts = [start.replace(tzinfo=None) for start in starts]
        if starts[0] != starts[1]:
            raise BitternError(
                f"The files have different start times: {path} began at {file.start.isoformat()} "
                f"and {other_path} at {other.start.isoformat()}. Cut them to begin together."
            )

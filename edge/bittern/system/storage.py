"""The deployment's folder: its one writer, and the room on its card."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bittern.config import Storage
from bittern.errors import BitternError

_RESERVE_BYTES = 200e6
_BALLAST_BYTES = 4e6


def _mount_points(table: Path) -> list[Path]:
    with suppress(OSError):
        entries = (line.split() for line in os.fsdecode(table.read_bytes()).splitlines())
        return [Path(e[1].replace("\\040", " ")) for e in entries if e[1:] and e[0][0] != "#"]
    return []


def mount_point(folder: Path, fstab: Path = Path("/etc/fstab")) -> Path | None:
    """The card that the system means this folder to be on, unless that is its own."""
    above = (point for point in _mount_points(fstab) if folder.resolve().is_relative_to(point))
    return max((point for point in above if point.name), default=None)


def check_output(folder: Path, fstab: Path = Path("/etc/fstab")) -> None:
    if folder.exists() and not folder.is_dir():
        raise BitternError(f"'{folder}' is a file, but the output must be a folder.")
    point = mount_point(folder, fstab)
    if point and point not in _mount_points(Path("/proc/self/mounts")):
        raise BitternError(f"{point} is not mounted, so '{folder}' would be on the wrong card.")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Locks the folder itself, which works even on a full or read-only card."""
    check_output(folder)
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BitternError(f"Another Bittern is already writing to '{folder}'.") from None
        yield
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    """Makes its names last through a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Room:
    """Clips leave a reserve for the log. In case something else fills the card, a ballast file
    holds a little more, which is given up when the log has nothing else."""

    def __init__(self, folder: Path, settings: Storage) -> None:
        self._folder, self._ballast = folder, folder / ".reserve"
        total_bytes = shutil.disk_usage(folder).total
        self._ballast_bytes = int(min(_BALLAST_BYTES, total_bytes / 16))
        self.reserve_bytes = min(_RESERVE_BYTES, total_bytes / 4)
        if settings.reserve_bytes is not None:
            self.reserve_bytes = settings.reserve_bytes
        if self.reserve_bytes >= total_bytes > 0:
            raise BitternError(f"The reserve is more than the card's {total_bytes / 1e6:,.0f} MB.")

    def spare_bytes(self) -> float:
        return shutil.disk_usage(self._folder).free - self.reserve_bytes

    def is_exhausted(self) -> bool:
        with suppress(OSError):
            return shutil.disk_usage(self._folder).free < self._ballast_bytes
        return False

    def keep_ballast(self) -> None:
        with suppress(OSError):
            if not self._ballast.exists() and self.spare_bytes() > self._ballast_bytes:
                with self._ballast.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, self._ballast_bytes)

    def drop_ballast(self) -> None:
        with suppress(OSError):
            self._ballast.unlink()

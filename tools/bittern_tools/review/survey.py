"""The deployments that are being served, kept up with their logs while somebody is looking."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from bittern.errors import BitternError
from bittern.layout import LOG_NAME
from bittern.sources.folders import printable
from bittern_tools.results.deployments import short_names
from bittern_tools.results.verdicts import Subject, Verdict, Verdicts, read_verdicts, store_verdict
from bittern_tools.review.catalogue import Catalogue, Kind

_MOST_SHARE_OF_TIME = 0.1
_PATIENCE_S = 0.1


class Site:
    def __init__(self, folder: Path, name: str, kinds: dict[Kind, int]) -> None:
        self.folder, self._name, self._kinds = folder, name, kinds
        self._lock = threading.Lock()
        self._stamp = self._log_stamp()
        self.problem: str | None = None
        self.verdicts = Verdicts()
        self._adopt(Catalogue(folder, kinds, None))

    @property
    def name(self) -> str:
        station = self.catalogue.station
        return f"{station} ({self._name})" if station not in ("", self._name) else self._name

    @property
    def is_stale(self) -> bool:
        return self._log_stamp() != self._stamp

    def catch_up(self) -> None:
        stamp = self._log_stamp()
        try:
            self._adopt(Catalogue(self.folder, self._kinds, self.catalogue))
            self._stamp, self.problem = stamp, None
        except (BitternError, OSError) as error:
            self.problem = f"This page is out of date. {error}"

    def judge(self, subject: Subject, verdict: Verdict | None) -> None:
        """None takes a verdict back."""
        with self._lock:
            store_verdict(self.folder, subject, verdict)
            self.verdicts.record(subject, verdict)
            self.catalogue.mark(self.verdicts, [subject])

    def _adopt(self, catalogue: Catalogue) -> None:
        with self._lock:
            verdicts = read_verdicts(self.folder)
            catalogue.mark(verdicts, (each.subject for each in verdicts))
            self.catalogue, self.verdicts = catalogue, verdicts

    def _log_stamp(self) -> list[tuple[int, int]]:
        stamps = []
        for name in (LOG_NAME, f"{LOG_NAME}-wal"):
            with suppress(OSError):
                status = (self.folder / name).stat()
                stamps.append((status.st_size, status.st_mtime_ns))
        return stamps


class Survey:
    def __init__(self, folders: list[Path]) -> None:
        self._kinds: dict[Kind, int] = {}
        self.sites = [
            Site(folder, printable(name), self._kinds)
            for folder, name in short_names(folders).items()
        ]
        self._catching_up = threading.Lock()
        self._next_at_s = 0.0

    @property
    def kinds(self) -> list[Kind]:
        """By the numbers that the catalogues give them."""
        return list(self._kinds)

    def catch_up(self) -> None:
        """Waits only a moment. A long job goes on behind, and is not repeated soon."""
        if time.monotonic() < self._next_at_s or not any(site.is_stale for site in self.sites):
            return
        if self._catching_up.acquire(blocking=False):
            thread = threading.Thread(target=self._catch_up, daemon=True)
            thread.start()
            thread.join(_PATIENCE_S)

    def _catch_up(self) -> None:
        began_s = time.monotonic()
        try:
            for site in self.sites:
                if site.is_stale:
                    site.catch_up()
        finally:
            self._next_at_s = began_s + (time.monotonic() - began_s) / _MOST_SHARE_OF_TIME
            self._catching_up.release()

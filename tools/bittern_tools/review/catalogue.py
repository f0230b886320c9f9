"""One deployment's detections as arrays, so that a page can sift a million of them at once.

The log is spared the indexes that this would take, and the card their writing.
"""

import sqlite3
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittern.outputs.log import read_log
from bittern_tools.field.status import Status, read_totals, times_off
from bittern_tools.results.logged import LoggedPart, logged_parts
from bittern_tools.results.verdicts import Subject, Verdict, Verdicts
from bittern_tools.review.hours import HOUR_S, Hours, Outage

type Kind = tuple[str, str]  # a source and a label
type Indices = NDArray[np.intp]

VERDICTS = ("unreviewed", "right", "wrong", "relabelled")
UNDATED = np.iinfo(np.int32).min
#: A classifier's scores are binned by these. A detector's, in dB, follow in even steps.
SCORE_EDGES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
STEP_DB, SCORE_BINS = 5, 64

_ROW = np.dtype(
    [
        ("stream", "i4"),
        ("start", "i8"),
        ("end", "i8"),
        ("channel", "i1"),
        ("score", "f4"),
        ("kind", "i4"),
    ]
)
_ROWS_FROM = """
    SELECT stream, start_sample, end_sample, channel, score, source, label FROM detections
    WHERE (stream, start_sample) >= (?, ?) ORDER BY stream, start_sample
"""
_CLIPS = "SELECT stream, start_sample, end_sample FROM clips WHERE medium = 'audio' AND NOT deleted"
_SETTLED_AFTER_S = 3700  # No call lasts this long.


def _places(streams: ArrayLike, samples: ArrayLike) -> NDArray[np.complex128]:
    """NumPy sorts and searches complex numbers by their real parts first."""
    places: NDArray[np.complex128] = np.asarray(streams) + 1j * np.asarray(samples)
    return places


def _latest_at(starts: NDArray[np.complex128], places: NDArray[np.complex128]) -> Indices:
    return np.searchsorted(starts, places, "right") - 1


class Catalogue:
    def __init__(self, folder: Path, kinds: dict[Kind, int], before: Catalogue | None) -> None:
        """It numbers new kinds in `kinds`, and reads only the rows that `before` could not know."""
        self.folder, self._kinds = folder, kinds
        self.status: Status = read_totals(folder)
        with read_log(folder) as log:
            self._parts = sorted(logged_parts(log), key=lambda part: (part.stream, part.start))
            self.hours = Hours(log, self._parts)
            self.hours.outages += [Outage(*each) for each in times_off(log)]
            self._streams = dict(log.execute("SELECT id, key FROM streams"))
            self._logged = self._read_rows(log, before)
            clips = np.fromiter(log.execute(_CLIPS), (np.int64, 3))
        self.labels = {
            kind: about
            for setup in {part.setup for part in self._parts}
            for kind, about in setup.labels.items()
        }
        self.station = next((p.setup.station for p in self._parts[::-1] if p.setup.station), "")

        # The first of each stands before everything, so that every search finds something.
        spans = np.array([(0, 0, 0), *((p.stream, p.start, p.end) for p in self._parts)])
        self._part_starts = _places(spans[:, 0], spans[:, 1])
        places = _places(self._logged["stream"], self._logged["start"])
        is_shown = places < _places(spans[:, 0], spans[:, 2])[_latest_at(self._part_starts, places)]
        self.rows = self._logged if is_shown.all() else self._logged[is_shown]
        self._places = places = places if is_shown.all() else places[is_shown]

        self.kind, self.score = self.rows["kind"].copy(), self.rows["score"].copy()
        self.local_s = self._local_seconds(places)
        self.hour = np.nan_to_num(self.local_s // HOUR_S, nan=UNDATED).astype(np.int32)
        self.has_clip = self._has_clip(np.r_[[[0, 0, 0]], clips], places)
        self.score_bin = self._score_bins()
        self.verdict = np.zeros(len(self.rows), np.int8)
        self.named = self.kind.copy()  # after any relabelling
        self.has_labels = bool((self.score_bin < len(SCORE_EDGES)).any())

    def _read_rows(self, log: sqlite3.Connection, before: Catalogue | None) -> NDArray[Any]:
        settled, since = np.empty(0, _ROW), (0, 0)
        if before and len(before._logged) and before._streams.items() <= self._streams.items():
            stream, start = before._logged[-1].tolist()[:2]
            (rate_hz,) = log.execute(
                "SELECT sample_rate_hz FROM streams WHERE id = ?", [stream]
            ).fetchone()
            since, old = (stream, start - _SETTLED_AFTER_S * rate_hz), before._logged
            settled = old[: np.count_nonzero((old["stream"] < stream) | (old["start"] < since[1]))]
        kinds = self._kinds
        rows = (
            (*row[:5], kinds.setdefault(row[5:], len(kinds)))
            for row in log.execute(_ROWS_FROM, since)
        )
        return np.concatenate([settled, np.fromiter(rows, _ROW)])

    def _local_seconds(self, places: NDArray[np.complex128]) -> NDArray[np.float64]:
        streams, samples, times_s, rates_hz = np.array([(0, 0, np.nan, 1), *self.hours.knots]).T
        knots = _latest_at(_places(streams, samples), places)
        seconds: NDArray[np.float64] = (
            times_s[knots] + (places.imag - samples[knots]) / rates_hz[knots]
        )
        return seconds

    def _has_clip(
        self, clips: NDArray[np.int64], places: NDArray[np.complex128]
    ) -> NDArray[np.bool_]:
        starts, ends = _places(clips[:, 0], clips[:, 1]), _places(clips[:, 0], clips[:, 2])
        order = np.argsort(starts)
        begun = _latest_at(starts[order], _places(self.rows["stream"], self.rows["end"] - 1))
        has_clip: NDArray[np.bool_] = np.maximum.accumulate(ends[order])[begun] > places
        return has_clip

    def _score_bins(self) -> NDArray[np.uint8]:
        is_labelled = np.array([bool(label) for _, label in list(self._kinds)], bool)[self.kind]
        by_share = np.searchsorted(np.array(SCORE_EDGES[1:-1], np.float32), self.score, "right")
        by_level = len(SCORE_EDGES) + self.score.clip(0) // STEP_DB
        return np.where(is_labelled, by_share, by_level.clip(max=SCORE_BINS - 1)).astype(np.uint8)

    @property
    def latest_rate_hz(self) -> int:
        return self._parts[-1].rate_hz if self._parts else 0

    def part_at(self, stream: int, sample: int) -> LoggedPart | None:
        found = int(_latest_at(self._part_starts, _places(stream, sample)))
        part = self._parts[found - 1] if found > 0 else None
        return part if part and part.stream == stream and sample < part.end else None

    def voice_of(self, index: int) -> tuple[int, int, int, int]:
        """Its stream, start, channel and kind."""
        stream, start, _, channel, _, kind = self.rows[index].tolist()
        return stream, start, channel, kind

    def mark(self, verdicts: Verdicts, near: Iterable[Subject]) -> None:
        """Brings up to date the detections that any of these could be."""
        kinds = list(self._kinds)
        for subject in near:
            for part in self._parts_by_audio.get(subject.audio, ()):
                reach, start = max(1, subject.end - subject.start), part.start + subject.start
                span = max(part.start, start - reach), min(part.end, start + reach)
                first, end = self._places.searchsorted(_places(part.stream, span))
                for index, row in enumerate(self.rows[first:end].tolist(), start=first):
                    _, at, until, channel, _, kind = row
                    if (
                        kinds[kind] == (subject.source, subject.label)
                        and channel == subject.channel
                    ):
                        moved = subject._replace(start=at - part.start, end=until - part.start)
                        self._mark(index, kind, verdicts.on(moved))

    def _mark(self, index: int, kind: int, verdict: Verdict | None) -> None:
        self.verdict[index], self.named[index] = (
            VERDICTS.index(verdict.verdict) if verdict else 0,
            kind,
        )
        if verdict and verdict.verdict == "relabelled":
            named = verdict.subject.source, verdict.true_label
            self.named[index] = self._kinds.setdefault(named, len(self._kinds))

    @cached_property
    def _parts_by_audio(self) -> dict[str, list[LoggedPart]]:
        parts: dict[str, list[LoggedPart]] = {}
        for part in self._parts:
            parts.setdefault(part.audio, []).append(part)
        return parts

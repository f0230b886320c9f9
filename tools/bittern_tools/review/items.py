"""One detection, as the review page shows and plays it."""

import io
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np

from bittern_tools import previews
from bittern_tools.results.choice import Choice
from bittern_tools.results.detections import Found, chosen_in
from bittern_tools.results.excerpts import Excerpt, kept_file, read_excerpt
from bittern_tools.review.survey import Site

_CONTEXT_SAMPLES, _LONGEST_CONTEXT_S = 48_000, 2
_LONGEST_IN_CONTEXTS = 20
_COLUMNS, _MOST_ZOOM = 900, 3
_HARD_TO_HEAR_HZ, _ULTRASONIC_RATE_HZ = 16_000, 96_000
_SEEN = """
    SELECT path, start_sample FROM clips
    WHERE stream = :stream AND medium = :medium AND NOT deleted AND path != ''
        AND end_sample BETWEEN :start AND :end + :reach AND (start_sample <= :end OR event = :event)
    ORDER BY end_sample LIMIT 1
"""
_LONGEST_VIDEO_S = 600


def detections_at(site: Site, log: sqlite3.Connection, stream: int, start: int) -> list[Found]:
    if not (part := site.catalogue.part_at(stream, start)):
        return []
    return list(chosen_in(log, part, Choice(), site.verdicts, (start, start + 1)))


class Item:
    def __init__(self, folder: Path, log: sqlite3.Connection, found: Found) -> None:
        self._folder, self._log, self.found = folder, log, found
        self._rate_hz = found.part.rate_hz
        self._top_hz = min(self._rate_hz / 2, max(1.4 * found.high_hz, self._rate_hz / 64))
        is_ultrasound = self._rate_hz > _ULTRASONIC_RATE_HZ and found.high_hz > _HARD_TO_HEAR_HZ
        self._heard_hz = (
            max(self._top_hz, 2 * previews.ULTRASOUND_HZ)
            if is_ultrasound or found.low_hz > _HARD_TO_HEAR_HZ
            else min(self._top_hz, previews.ULTRASOUND_HZ)
        )

    def describe(self) -> dict[str, Any]:
        found, part = self.found, self.found.part
        about, video = part.setup.labels.get((found.source, found.label)), self._seen("video")
        return {
            "source": found.source,
            "label": found.label,
            "common_name": about.common_name if about else "",
            "scientific_name": about.scientific_name if about else "",
            "score": found.score,
            "time": found.moment.local,
            "clock": found.moment.clock,
            "file": part.file,
            "start_s": (found.start - part.start) / self._rate_hz,
            "channel": found.channel,
            "verdict": found.verdict,
            "true_label": found.true_label,
            "speed": previews.speed_for(self._heard_hz),
            "video_s": video and max(0, found.start - video[1]) / self._rate_hz,
            "has_photo": bool(self._seen("photo")),
        }

    def picture(self, zoom: int) -> dict[str, Any]:
        """Each step of zoom halves the top frequency."""
        top_hz = self._top_hz / 2 ** min(max(zoom, 0), _MOST_ZOOM)
        (samples, start), found = self._excerpt(), self.found
        shades = previews.brightness(samples, self._rate_hz, top_hz, _COLUMNS)
        return {
            "rows": previews.ROWS,
            "shades": (255 * shades).astype(np.uint8).tobytes(),
            "length_s": len(samples) / self._rate_hz,
            "top_hz": top_hz,
            "span_s": [(sample - start) / self._rate_hz for sample in (found.start, found.end)],
            "band_hz": [found.low_hz, found.high_hz],
        }

    def sound(self) -> io.BytesIO:
        return previews.playable(self._excerpt().samples, self._rate_hz, self._heard_hz, "WAV").file

    def media(self, medium: str) -> Path:
        path, _ = (self.found.clip, 0) if medium == "clip" else self._seen(medium) or ("", 0)
        return kept_file(self._folder, path)

    def _excerpt(self) -> Excerpt:
        found, context = self.found, min(_CONTEXT_SAMPLES, _LONGEST_CONTEXT_S * self._rate_hz)
        end = min(found.end, found.start + _LONGEST_IN_CONTEXTS * context) + context
        return read_excerpt(self._folder, self._log, found, found.start - context, end)

    def _seen(self, medium: str) -> tuple[str, int] | None:
        found = self.found
        wanted = {"stream": found.part.stream, "start": found.start, "end": found.end}
        reach = min(found.part.longest_clip, _LONGEST_VIDEO_S * self._rate_hz)
        more = {"medium": medium, "event": found.event, "reach": max(reach, 60 * self._rate_hz)}
        seen: tuple[str, int] | None = self._log.execute(_SEEN, wanted | more).fetchone()
        return seen

"""`bittern tune`: the detector settings that best find some labelled calls."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import fields
from numpy.typing import NDArray

from bittern.config import ClickDetector, Detector, RegionDetector, Settings, parse_settings
from bittern.config.reader import settings_text
from bittern.config.rewriting import with_detector
from bittern.errors import BitternError, suggest
from bittern.events import Audio, AudioFormat, End
from bittern_tools import console
from bittern_tools.evaluation.detectors import Counts, alone, call_spans, find_calls, is_timed
from bittern_tools.evaluation.scores import Spans
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import Recording
from bittern_tools.packaging import check_destination, save
from bittern_tools.whole_files import read_channels

MOST_SAMPLES = 2**27
FEWEST_CALLS = 3
_MOST_FOLDS = 5
_SAMPLES_PER_SEARCH = 4e9
_FEWEST_TRIES, _MOST_TRIES = 240, 2400  # for each type of detector
_EDGE_WEIGHT = 0.15
_MARGIN_S = 2, 10  # the least and the most

_Point = NDArray[np.float64]
Keys = dict[str, Any]  # a detector, as it is written in the settings


class _Excerpt(NamedTuple):
    """The part of a recording that its labels speak for."""

    path: str
    samples: NDArray[np.float32]
    rate_hz: int
    calls: Spans

    @classmethod
    def read(cls, recording: Recording, time_expansion: int) -> "_Excerpt":
        """People label one stretch of a long file, and the calls beyond it are no false alarms."""
        channels, rate_hz = read_channels(recording.path, time_expansion)
        calls = call_spans(recording)
        first, end = 0, channels.shape[1]
        if len(calls):
            gaps_s = calls[1:, 0] - calls[:-1, 1] if len(calls) > 1 else [0]
            margin_s = np.clip(np.median(gaps_s), *_MARGIN_S)
            first = max(0, round((calls.min() - margin_s) * rate_hz))
            end = round((calls.max() + margin_s) * rate_hz)
        return cls(recording.path, channels.T[first:end].copy(), rate_hz, calls - first / rate_hz)

    def score(self, detector: Detector, settings: Settings) -> Counts:
        audio = AudioFormat(self.rate_hz, self.samples.shape[1])
        found = find_calls(alone(detector, settings), audio, [Audio(self.samples), End()])
        return Counts.of(self.calls, found, len(self.samples) / self.rate_hz)


class _Space:
    """Gives a detector for each point of a unit cube, scaled to the calls and to the audio."""

    DIMENSIONS = 12

    def __init__(self, excerpts: Sequence[_Excerpt], given: Detector) -> None:
        self._given = given
        lengths_s = np.concatenate([np.diff(each.calls).ravel() for each in excerpts])
        self._call_s = float(
            np.clip(np.median(lengths_s[lengths_s > 0] if lengths_s.any() else 1), 0.001, 30)
        )
        self._top_hz = min(each.rate_hz for each in excerpts) / 2

    def keys(self, kind: str, point: _Point) -> Keys:
        shares, call_s, top_hz = iter(point.tolist()), self._call_s, self._top_hz

        def between(low: float, high: float) -> float:
            return float(f"{low * (high / low) ** next(shares):.3g}")

        def time(low: float, high: float, most_s: float = 60) -> str:
            return f"{min(most_s, between(low * call_s, high * call_s)) * 1000:g}ms"

        if isinstance(given := self._given, RegionDetector):
            # Its band, resolution and durations say what is wanted. Fitted to the few species in
            # some labelled files, they would shut out the rest.
            edge_db, hysteresis_db = between(4, 7.5), between(3, 9)
            return _written(given) | {
                "threshold_db": round(edge_db + hysteresis_db, 2),
                "hysteresis_db": hysteresis_db,
                "min_mass_db": between(25, 250),
                "drop_db": between(6, 30),
                "broadband_rejection": between(0.1, 0.8),
                "floor_percentile": between(20, 50),
            }

        low_hz = between(top_hz / 500, top_hz / 1.5)
        band_hz = [
            math.ceil(low_hz),
            min(int(top_hz), math.ceil(between(1.3 * low_hz + 25, top_hz + 25))),
        ]
        threshold_db = between(2, 40)
        keys = {
            "type": kind,
            "band_hz": band_hz,
            "threshold_db": threshold_db,
            "hysteresis_db": round(threshold_db * between(0.03, 0.7), 2),
            "drop_db": between(6, 60),
            "smoothing": time(0.01, 0.7, most_s=1),
            "min_duration": time(0.02, 0.8),
            "merge_gap": time(0.005, 2),
            "floor_percentile": between(5, 60),
            "floor_rise_db_per_s": between(0.2, 20),
        }
        if kind == "energy":
            keys["resolution_hz"] = max(1, round((band_hz[1] - band_hz[0]) * between(1 / 64, 1)))
            keys["broadband_rejection"] = round(max(0, 2 * next(shares) - 1), 2)
        return keys


def _written(detector: Detector) -> Keys:
    keys = msgspec.json.decode(msgspec.json.encode(detector))
    times = {field.encode_name for field in fields(detector) if field.name != field.encode_name}
    return {key: f"{x:g}s" if key in times else x for key, x in keys.items() if x is not None}


def _detector(keys: Keys) -> Detector:
    return parse_settings(msgspec.json.encode({"detectors": {"calls": keys}})).detectors["calls"]


def _merit(counts: Counts) -> float:
    """F1, with a little for closer edges: a match that only just holds is lost on other audio."""
    earned = (1 - _EDGE_WEIGHT) * counts.matched + _EDGE_WEIGHT * counts.overlap
    return 2 * earned / max(1, counts.labelled + counts.found)


def _evolve(merit: Callable[[_Point], float], tries: int) -> tuple[float, _Point]:
    """Differential evolution: each point moves toward one of the best, and along the difference of
    two others, and stays there if that is no worse. It needs no slope, and F1 has none."""
    random, size = np.random.default_rng(0), int(np.clip(tries // 60, 10, 40))
    points = random.random((6 * size, _Space.DIMENSIONS))
    merits = np.array([merit(point) for point in points])
    kept = np.argsort(-merits, kind="stable")[:size]
    points, merits = points[kept], merits[kept]
    for number in range(tries - 6 * size):
        point, (one, other) = points[number % size], random.choice(points, 2, replace=False)
        leader = points[random.choice(np.argsort(-merits, kind="stable")[: size // 5])]
        moved = point + random.uniform(0.4, 0.9) * (leader - point + one - other)
        trial = np.where(random.random(len(point)) < 0.8, moved, point).clip(0, 1)
        if (earned := merit(trial)) >= merits[number % size]:
            points[number % size], merits[number % size] = trial, earned
    return merits.max(), points[merits.argmax()]


def _kinds(given: Detector) -> tuple[str, ...]:
    """Only a region detector measures its calls, so it stays one."""
    return ("region",) if isinstance(given, RegionDetector) else ("hilbert", "energy")


def _search(
    excerpts: Sequence[_Excerpt],
    settings: Settings,
    given: Detector,
    tries: int,
    tried: Callable[[], None],
) -> Keys:
    space = _Space(excerpts, given)

    def merit(kind: str, point: _Point) -> float:
        tried()
        detector = _detector(space.keys(kind, point))
        return _merit(Counts.total(each.score(detector, settings) for each in excerpts))

    found = {kind: _evolve(partial(merit, kind), tries) for kind in _kinds(given)}
    kind = max(found, key=lambda kind: found[kind][0])
    return space.keys(kind, found[kind][1])


def _choose(settings: Settings, wanted: str | None) -> str:
    names = list(settings.detectors)
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise BitternError("The settings have no detector to tune; add `calls: {type: energy}`.")
    raise BitternError(
        f"Say which detector to tune with --detector; {suggest(wanted or '', names)}"
    )


def _read(data: Path, reader: Reader, time_expansion: int) -> list[_Excerpt]:
    recordings = list(filter(is_timed, reader.labelled([data])))
    total = 0

    def read(recording: Recording) -> _Excerpt:
        nonlocal total
        excerpt = _Excerpt.read(recording, time_expansion)
        if (total := total + excerpt.samples.size) > MOST_SAMPLES:
            raise BitternError(f"Tuning takes up to {MOST_SAMPLES:,} samples; give it fewer files.")
        return excerpt

    excerpts = reader.each(recordings, read, "Reading")
    if sum(np.count_nonzero(np.diff(each.calls)) for each in excerpts) < FEWEST_CALLS:
        raise BitternError(
            f"Tuning needs {FEWEST_CALLS} or more calls with a start and an end, in an events.csv "
            f"or in Raven or Audacity tables, and '{data}' has too few."
        )
    return excerpts


def tune(data: Path, config: str, output: Path, detector: str | None, column: str | None) -> bool:
    """False if some audio was missing or could not be read."""
    text, folder = settings_text(config)
    settings, reader = parse_settings(text, config), Reader(column)
    name = _choose(settings, detector)
    given = settings.detectors[name]
    if isinstance(given, ClickDetector):
        raise BitternError("A click has no length to match, so set its threshold_db by hand.")
    with_detector(text, name, {"type": "energy"})  # It may refuse, so this is tried first.
    check_destination(output, [".yaml", ".yml"])
    excerpts = _read(data, reader, settings.audio.time_expansion)

    # Files with calls come first, so that every fold has some.
    excerpts.sort(key=lambda each: not len(each.calls))
    folds = min(_MOST_FOLDS, sum(bool(len(each.calls)) for each in excerpts))
    folds = folds if folds > 1 else 0
    # Starting on a file costs about as much as this many samples.
    work = sum(each.samples.size + 200_000 for each in excerpts)
    tries = int(np.clip(_SAMPLES_PER_SEARCH / work, _FEWEST_TRIES, _MOST_TRIES))
    left_out: dict[int, Counts] = {}
    with console.progress("Tuning") as show_share:
        done = iter(range(2**62))

        def search(among: Sequence[_Excerpt]) -> Keys:
            total = len(_kinds(given)) * tries * (folds + 1)
            return _search(among, settings, given, tries, lambda: show_share(next(done) / total))

        keys = search(excerpts)
        for fold in range(folds):
            fitted = _detector(search([e for n, e in enumerate(excerpts) if n % folds != fold]))
            left_out |= {
                n: excerpts[n].score(fitted, settings) for n in range(fold, len(excerpts), folds)
            }

    before, after = ([e.score(d, settings) for e in excerpts] for d in (given, _detector(keys)))
    if Counts.total(before).f1 > Counts.total(after).f1:
        console.say("No settings that were tried beat the ones given, which are kept.")
        after = before
    else:
        text = with_detector(text, name, keys | {"max_duration": f"{given.max_duration_s:g}s"})
    save(text, output)
    if settings.classifiers and folder != Path() and not folder.samefile(output.parent):
        console.warn(f"Paths in {output} now start from its own folder.")
    console.say(f"Wrote {output}. F1 of '{name}':")
    _show(excerpts, [before, after, *([[left_out[n] for n in sorted(left_out)]] if folds else [])])
    return reader.has_read_all


def _show(excerpts: Sequence[_Excerpt], columns: Sequence[Sequence[Counts]]) -> None:
    """Each column has the counts of every file."""
    rows: list[Sequence[object]] = [
        ("", "calls", "before", "tuned", "left out")[: 2 + len(columns)]
    ]
    for place, excerpt in enumerate(excerpts[:20]):
        if len(excerpt.calls):
            rows.append(
                (excerpt.path, len(excerpt.calls), *(f"{c[place].f1:.3f}" for c in columns))
            )
    totals = [Counts.total(column) for column in columns]
    console.write_table([*rows, ("all", totals[0].labelled, *(f"{t.f1:.3f}" for t in totals))])
    if len(columns) > 2:
        console.say(
            "'left out' is with settings tuned on the other files: expect that on new audio."
        )

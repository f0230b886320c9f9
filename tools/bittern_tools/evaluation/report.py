"""One HTML file, with nothing to fetch, that says how far to trust a model."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bittern.card import Features
from bittern.errors import AudioError
from bittern_tools import pages
from bittern_tools.evaluation.evaluate import figure_text
from bittern_tools.evaluation.scores import Curve
from bittern_tools.evaluation.trial import Mistake, Trial
from bittern_tools.whole_files import read_excerpt

ENOUGH_RECORDINGS = 10
_MISTAKES_OF_EACH_KIND = 12
_MOST_CONFUSIONS = 25
_MOST_LABELS_WITHOUT_CLIPS = 200
_CURVE_POINTS = 200
_MEANINGS = {
    "clips": "Clips scored",
    "auc": "ROC area, as a mean over labels (0.5 is chance)",
    "cmap": "Average precision, as a mean over labels",
    "precision": "Precision: the share of reported labels that are right",
    "recall": "Recall: the share of true labels that are reported",
    "empty_clips_reported": "Share of background clips in which something is reported",
    "false_alarms_per_hour": "False alarms an hour, all labels together",
}


def _shown(mistakes: list[Mistake], features: Features) -> Iterator[dict[str, Any]]:
    for mistake in mistakes:
        # A miss could be anywhere in its clip, and a false alarm is in one window.
        first_s, last_s = mistake.clip.ends_s[[0, -1]] if mistake.is_miss else [mistake.end_s] * 2
        start_s = max(0, first_s - features.window_s, mistake.end_s - 4 * features.window_s)
        end_s = min(last_s, start_s + 8 * features.window_s)
        with suppress(AudioError):
            samples, rate_hz = read_excerpt(mistake.clip.path, start_s, end_s)
            top_hz = min(features.high_hz, rate_hz / 2)
            sound, remark = pages.sound(samples, rate_hz, features.high_hz)
            yield mistake._asdict() | {
                "picture": pages.picture(samples, rate_hz, top_hz),
                "sound": sound,
                "axes": f"{start_s:.2f} to {end_s:.2f} s, 0 to {top_hz / 1000:.3g} kHz",
                "remark": remark,
            }


def _plotted(truth: np.ndarray, scores: np.ndarray, reported: np.ndarray) -> dict[str, Any]:
    """On a square of 100 units, with recall to the right and precision upward."""
    curve, right = Curve.of(truth, scores), (truth & reported).sum()
    rises = np.flatnonzero(np.diff(curve.true))
    kept = rises[:: -(-len(rises) // _CURVE_POINTS)]
    steps = (f"V{100 - 100 * curve.precision[n]:.1f}H{100 * curve.recall[n]:.1f}" for n in kept)
    return {
        "path": f"M0 {100 - 100 * curve.precision[kept[0]]:.1f}{''.join(steps)}",
        "precision": right / reported.sum() if reported.any() else None,
        "recall": right / truth.sum(),
        "average_precision": curve.average_precision,
    }


def _labels(trial: Trial, recordings: Mapping[str, int]) -> list[dict[str, Any]]:
    alarms, reported, rows = trial.false_alarms_per_hour(), trial.reported, []
    for place, label in enumerate(trial.card.labels):
        truth = trial.truth[:, place]
        if len(trial.labels) > _MOST_LABELS_WITHOUT_CLIPS and not (
            truth.any() or alarms[place] > 0
        ):
            continue
        curve = _plotted(truth, trial.scores[:, place], reported[:, place]) if truth.any() else None
        rows.append(
            {
                "label": label,
                "recordings": recordings.get(label.label),
                "clips": truth.sum(),
                "threshold": trial.thresholds[place],
                "curve": curve,
                "alarms": None if np.isnan(alarms[place]) else alarms[place],
            }
        )
    return rows


def render(
    trial: Trial,
    scored_on: str,
    recordings: Mapping[str, int] = {},
    checks: Mapping[str, str] = {},
) -> str:
    """`recordings` counts those that each label was trained on."""
    arrays = trial.truth.ravel(), trial.scores.ravel(), trial.reported.ravel()
    mistakes = trial.worst_mistakes(_MISTAKES_OF_EACH_KIND) if trial.clips else []
    figures = {_MEANINGS[name]: figure_text(value) for name, value in trial.figures().items()}
    return pages.render(
        __package__,
        card=trial.card,
        scored_on=scored_on,
        figures=figures | dict(checks),
        minutes=sum(clip.length_s for clip in trial.clips) / 60,
        overall=_plotted(*arrays) if trial.truth.any() else None,
        labels=_labels(trial, recordings),
        few=sorted((n, label) for label, n in recordings.items() if n < ENOUGH_RECORDINGS),
        enough=ENOUGH_RECORDINGS,
        is_trained=bool(recordings),
        confusions=trial.confusions().most_common(_MOST_CONFUSIONS),
        mistakes=list(_shown(mistakes, trial.card.features)),
    )

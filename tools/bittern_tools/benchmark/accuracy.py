"""The presets and models against people's labels, as `bittern evaluate` scores them."""

from pathlib import Path

from bittern.config import load_settings
from bittern_tools.evaluation.evaluate import score_detector
from bittern_tools.labels.reading import Reader


def detector_figures(folder: Path, preset: str) -> dict[str, float]:
    (settings, _), reader = load_settings(preset), Reader()
    (detector,) = settings.detectors.values()
    return score_detector(detector, settings, reader.labelled([folder]), reader).figures()

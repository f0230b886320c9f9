"""What goes into a self-contained HTML report: spectrograms and sound, as data URLs."""

import base64
import io
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import soundfile
from matplotlib.image import imsave

from bittern.native import Filterbank, decibels, resample

_ROWS = 160
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="Bittern">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'">
"""


def render(package: str, **values: Any) -> str:
    """Fills in a package's `report.html`."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = resources.files(package).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(_HEAD + source).render(values).encode(errors="replace").decode()


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def picture(
    samples: np.ndarray, rate_hz: int, top_hz: float, columns: int = 480, evened: float = 0.7
) -> str:
    """Each band loses this share of its own median, so that faint calls show beside wind."""
    frame_size = int(np.clip(2 ** np.ceil(np.log2(_ROWS * rate_hz / top_hz)), 32, 32768))
    hop = int(np.clip(len(samples) // columns, 1, 32768))
    padded = np.pad(
        samples - samples.mean(), frame_size // 2, mode="reflect" if len(samples) > 1 else "edge"
    )
    level_db = decibels(Filterbank(rate_hz, frame_size, hop, _ROWS, 0, top_hz)(padded))
    # Beside digital silence, all else would be white.
    level_db = np.maximum(level_db, level_db.max() - 80)
    medians_db = np.median(level_db, axis=0)
    height_db = level_db - evened * medians_db - (1 - evened) * np.median(medians_db)
    image = io.BytesIO()
    brightest_db = max(20, float(np.quantile(height_db, 0.999)))
    imsave(
        image, height_db.T, -5, brightest_db, "magma", "jpeg", "lower", pil_kwargs={"quality": 85}
    )
    return _data_url("image/jpeg", image)


def sound(samples: np.ndarray, rate_hz: int, top_hz: float) -> tuple[str, str]:
    """At a speed and a rate that ears and browsers can take, with a remark on that speed."""
    speed = 0.1 if top_hz > 25_000 else 4 if top_hz < 1000 else 1
    played_hz = int(np.clip(round(min(rate_hz, 2.3 * top_hz) * speed, -3), 8000, 48_000))
    audio = resample(samples - samples.mean(), rate_hz, round(played_hz / speed))
    file = io.BytesIO()
    soundfile.write(file, audio * 0.8 / max(np.abs(audio).max(), 1e-6), played_hz, format="FLAC")
    remark = {0.1: "played 10 times slower", 4: "played 4 times faster"}.get(speed, "")
    return _data_url("audio/flac", file), remark

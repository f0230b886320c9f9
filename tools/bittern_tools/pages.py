"""What goes into a self-contained HTML report: spectrograms and sound, as data URLs."""

import base64
import io
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from matplotlib.image import imsave

from bittern_tools import previews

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
    image, shades = io.BytesIO(), previews.brightness(samples, rate_hz, top_hz, columns, evened)
    imsave(image, shades.T, 0, 1, "magma", "jpeg", "lower", pil_kwargs={"quality": 85})
    return _data_url("image/jpeg", image)


def sound(samples: np.ndarray, rate_hz: int, top_hz: float) -> tuple[str, str]:
    """With a remark on its speed."""
    played = previews.playable(samples, rate_hz, top_hz, "FLAC")
    return _data_url("audio/flac", played.file), played.remark

"""Eleven bytes that say what was heard, and how the station is. docs/actions.md has the layout."""

import base64
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from bittern.actions.messages import Heartbeat, Message, Report
from bittern.errors import BitternError
from bittern.setup import Setup

SUMMARY_BYTES = 11
FORMAT = 1
# From the highest bit of the first byte.
BITS = {
    "format": 2,
    "problem": 1,
    "untrusted": 1,
    "minute": 23,
    "event": 16,
    "label": 14,
    "score": 7,
    "count": 9,
    "battery": 8,
    "free": 7,
}
_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
_UNKNOWN_FREE = 127


def numbered_labels(setup: Setup) -> list[tuple[str, str]]:
    """Each source and label. A summary gives a place in this list, from 1."""
    detectors = [(name, "") for name in setup.settings.detectors]
    labels = [
        (name, label.label) for name, model in setup.models.items() for label in model.card.labels
    ]
    return detectors + labels + [(name, "") for name in setup.settings.groups]


def encode(
    messages: Sequence[Message], health: Heartbeat | None, labels: Sequence[tuple[str, str]]
) -> bytes:
    """Tells of the best-scoring of the reports, which share a label; or else of a heartbeat."""
    reports = [message for message in messages if isinstance(message, Report)]
    best = max(reports, key=lambda report: report.score, default=None)
    dated, values = best or messages[0], dict.fromkeys(BITS, 0)
    minute = (datetime.fromisoformat(dated.time_utc) - _EPOCH) // timedelta(minutes=1)
    values |= {"format": FORMAT, "untrusted": dated.clock != "trusted", "minute": minute}
    values |= {"count": len(reports), "free": _UNKNOWN_FREE}
    if best:
        voice = best.source, best.label
        number = labels.index(voice) + 1 if voice in labels else 0
        values["label"] = number if number < 1 << BITS["label"] else 0
        values["event"] = int(best.event[: BITS["event"] // 4], 16)
        values["score"] = round(best.score * (100 if best.label else 1))
    if health:
        values["problem"] = bool(health.problems)
        values["battery"] = round((health.battery_v or 0) * 10)
        values["free"] = min(_UNKNOWN_FREE - 1, health.free_bytes // 10**9)
    packed = 0
    for name, bits in BITS.items():
        packed = packed << bits | max(0, min(values[name], (1 << bits) - 1))
    return packed.to_bytes(SUMMARY_BYTES)


def from_text(text: str) -> bytes:
    """Network servers show a payload in hex or in base64, and its length tells which."""
    digits = re.sub(r"^0x|[\s:]", "", text)
    try:
        is_base64 = len(digits.rstrip("=")) == 15
        return base64.b64decode(f"{digits}=") if is_base64 else bytes.fromhex(digits)
    except ValueError:
        raise BitternError(f"'{text}' is not {SUMMARY_BYTES} bytes in hex or base64.") from None


def decode(payload: bytes, labels: Sequence[tuple[str, str]]) -> dict[str, object]:
    packed, values = int.from_bytes(payload), {}
    for name, bits in reversed(BITS.items()):
        packed, values[name] = divmod(packed, 1 << bits)
    if len(payload) != SUMMARY_BYTES or values["format"] != FORMAT:
        raise BitternError(f"'{payload.hex()}' is not a Bittern summary of {SUMMARY_BYTES} bytes.")
    if values["label"] > len(labels):
        raise BitternError(
            f"'{payload.hex()}' has label {values['label']}, but these settings have "
            f"{len(labels)}; give the station's own with -c."
        )
    source, label = labels[values["label"] - 1] if values["label"] else ("", "")
    heard = values["count"] > 0
    return {
        "time_utc": f"{_EPOCH + timedelta(minutes=values['minute']):%Y-%m-%dT%H:%MZ}",
        "clock": "untrusted" if values["untrusted"] else "trusted",
        "count": values["count"],
        "source": source,
        "label": label,
        "score": (values["score"] / 100 if label else values["score"]) if heard else None,
        "event": f"{values['event']:04x}" if heard else "",
        "problem": "yes" if values["problem"] else "no",
        "battery_v": values["battery"] / 10 or None,
        "free_gb": None if values["free"] == _UNKNOWN_FREE else values["free"],
    }

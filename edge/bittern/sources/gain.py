"""A card's recording gain, through ALSA's mixer."""

import ctypes
import re
from collections.abc import Iterator
from ctypes import byref, c_long, c_void_p

from bittern.sources.device import UnfitMicrophoneError


def _capture_controls(alsa: ctypes.CDLL, mixer: c_void_p, device: str) -> Iterator[c_void_p]:
    card = re.match(r"\w+:(?:CARD=)?(\w+)", device)
    control = f"hw:CARD={card[1]}" if card else device
    if (
        alsa.snd_mixer_attach(mixer, control.encode())
        or alsa.snd_mixer_selem_register(mixer, None, None)
        or alsa.snd_mixer_load(mixer)
    ):
        return
    element = c_void_p(alsa.snd_mixer_first_elem(mixer))
    while element:
        if alsa.snd_mixer_selem_has_capture_volume(element):
            yield element
        element = c_void_p(alsa.snd_mixer_elem_next(element))


def _set_and_read(alsa: ctypes.CDLL, element: c_void_p, percent: float | None) -> str:
    low, high, value, hundredths_db = c_long(), c_long(), c_long(), c_long()
    alsa.snd_mixer_selem_get_capture_volume_range(element, byref(low), byref(high))
    steps = max(1, high.value - low.value)
    if percent is not None:
        wanted = c_long(low.value + round(steps * percent / 100))
        alsa.snd_mixer_selem_set_capture_volume_all(element, wanted)
        alsa.snd_mixer_selem_set_capture_switch_all(element, 1)
    alsa.snd_mixer_selem_get_capture_volume(element, 0, byref(value))
    text = f"gain {(value.value - low.value) / steps:.0%}"
    if not alsa.snd_mixer_selem_get_capture_dB(element, 0, byref(hundredths_db)):
        text += f" ({hundredths_db.value / 100:+.1f} dB)"
    return text


def apply_gain(alsa: ctypes.CDLL, device: str, percent: float | None) -> str:
    """Sets the first recording control, if asked to, and describes what it then reads."""
    mixer = c_void_p()
    if alsa.snd_mixer_open(byref(mixer), 0):
        raise MemoryError
    try:
        for element in _capture_controls(alsa, mixer, device):
            return _set_and_read(alsa, element, percent)
    finally:
        alsa.snd_mixer_close(mixer)
    if percent is not None:
        raise UnfitMicrophoneError(
            f"The microphone {device} has no gain to set; remove gain_percent."
        )
    return "no gain control"

"""A microphone, through libasound itself. Loaded at run time, so replay needs no ALSA at all."""

import ctypes
import errno
import hashlib
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import byref, c_int, c_long, c_uint, c_ulong, c_void_p
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.config import AudioInput
from bittern.errors import BitternError
from bittern.events import Encoding, Microphone, Samples
from bittern.sources.device import MicrophoneError, OverrunError, Reading, UnfitMicrophoneError
from bittern.sources.gain import apply_gain

_CAPTURE, _INTERLEAVED = 1, 3
_NONBLOCK, _NO_AUTO_RESAMPLE, _NO_AUTO_CHANNELS, _NO_AUTO_FORMAT = 0x1, 0x10000, 0x20000, 0x40000
_LEAST_UNFILLED_FRAMES = 8
_PERIOD_US, _BUFFER_US, _WAIT_MS = 50_000, 2_000_000, 200


class _Format(NamedTuple):
    code: int
    width_bytes: int
    encoding: Encoding


# In order of preference: S16_LE, S24_3LE, S24_LE and S32_LE.
_FORMATS = [
    _Format(2, 2, "int16"),
    _Format(32, 3, "int24"),
    _Format(6, 4, "int24"),
    _Format(10, 4, "int32"),
]

# libasound would print several lines at every attempt to open a microphone that is not there.
_SAY_NOTHING = ctypes.CFUNCTYPE(None)(lambda: None)


@cache
def libasound() -> ctypes.CDLL:
    try:
        alsa = ctypes.CDLL("libasound.so.2")
    except OSError:
        raise BitternError("Recording needs ALSA; run: sudo apt install libasound2") from None
    alsa.snd_strerror.restype = ctypes.c_char_p
    alsa.snd_pcm_readi.restype = c_long
    alsa.snd_mixer_first_elem.restype = alsa.snd_mixer_elem_next.restype = c_void_p
    alsa.snd_lib_error_set_handler(_SAY_NOTHING)
    return alsa


def capture_cards(asound: Path = Path("/proc/asound")) -> list[str]:
    """The names of the cards that can record."""
    names = set()
    with suppress(OSError):  # A card can be unplugged at any moment.
        for device in asound.glob("card[0-9]*/pcm*c"):
            names.add(device.with_name("id").read_text("ascii", "replace").strip())
    return sorted(names)


class Alsa:
    """Opens the settings' microphone. Where they name none, it keeps to the first that it finds."""

    def __init__(self, settings: AudioInput, asound: Path = Path("/proc/asound")) -> None:
        self._settings, self._asound, self._name = settings, asound, settings.device
        libasound()

    def name(self) -> str:
        cards = capture_cards(self._asound)
        if self._name is None and len(cards) > 1:
            choices = " or ".join(f"hw:CARD={card}" for card in cards)
            raise UnfitMicrophoneError(
                f"There are several microphones; set the device to {choices}."
            )
        if self._name is None and cards:
            self._name = cards[0]
        if self._name in cards:
            self._name = f"hw:CARD={self._name}"
        return self._name or "default"

    def __call__(self) -> AlsaDevice:
        return AlsaDevice(self.name(), self._settings)


class AlsaDevice:
    def __init__(self, name: str, settings: AudioInput) -> None:
        self._alsa, self._name, self._settings = libasound(), name, settings
        self._pcm = c_void_p()
        mode = _NONBLOCK | _NO_AUTO_RESAMPLE | _NO_AUTO_CHANNELS | _NO_AUTO_FORMAT
        self._check(self._alsa.snd_pcm_open(byref(self._pcm), name.encode(), _CAPTURE, mode))
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            with self._hardware_parameters() as parameters:
                self._format = self._choose_format(parameters)
                self._choose_channels_and_rate(parameters)
                period_frames = self._choose_timing(parameters)
            gain = apply_gain(self._alsa, name, settings.gain_percent)
            self._check(self._alsa.snd_pcm_start(self._pcm))
            on_failure.pop_all()
        frame_bytes = settings.channels * self._format.width_bytes
        # Bytes of 0x80 to 0x82 make samples near full scale, in an order that no sound has.
        pattern = np.frombuffer(hashlib.shake_128().digest(period_frames * frame_bytes), np.uint8)
        self._blank = (0x80 + pattern % 3).reshape(period_frames, frame_bytes)
        shape = f"{settings.sample_rate_hz} Hz, {settings.channels} x {self._format.encoding}"
        self.microphone = Microphone(self._format.encoding, f"{name}, {shape}, {gain}")

    def close(self) -> None:
        self._alsa.snd_pcm_close(self._pcm)

    def read(self) -> Reading | None:
        alsa, raw = self._alsa, self._blank.copy()
        # Waiting first gives whole periods. Many cards always have a few frames to read, so reading
        # first would spin. A fault that ends the wait is reported by the read.
        alsa.snd_pcm_wait(self._pcm, _WAIT_MS)
        frames = alsa.snd_pcm_readi(self._pcm, c_void_p(raw.ctypes.data), c_ulong(len(raw)))
        if frames in (0, -errno.EAGAIN, -errno.EINTR):
            return None
        if frames in (-errno.EPIPE, -errno.ESTRPIPE):
            self._check(alsa.snd_pcm_prepare(self._pcm))
            self._check(alsa.snd_pcm_start(self._pcm))
            raise OverrunError
        self._check(frames)
        if not (frames := self._frames_filled(raw[:frames])):
            time.sleep(_WAIT_MS / 1000)
            return None
        waiting = c_long()
        alsa.snd_pcm_delay(self._pcm, byref(waiting))
        return Reading(self._unpack(raw[:frames]), max(0, waiting.value))

    def _frames_filled(self, raw: NDArray[np.uint8]) -> int:
        """ALSA's file plugin claims a whole read even when its pipe or file had less to give."""
        blank = self._blank[: len(raw)]
        if raw[-_LEAST_UNFILLED_FRAMES:].tobytes() != blank[-_LEAST_UNFILLED_FRAMES:].tobytes():
            return len(raw)
        filled = np.flatnonzero((raw != blank).any(axis=1))
        return int(filled[-1]) + 1 if len(filled) else 0

    def _unpack(self, raw: NDArray[np.uint8]) -> Samples:
        if self._format.encoding != "int24":
            return raw.view(self._format.encoding)
        # Both layouts hold the sample in their first three bytes, and ours in its last three.
        widened = np.zeros((len(raw), self._settings.channels, 4), np.uint8)
        widened[..., 1:] = raw.reshape(len(raw), self._settings.channels, -1)[..., :3]
        return widened.view(np.int32)[..., 0]

    def _check(self, result: int) -> None:
        if result < 0:
            reason = self._alsa.snd_strerror(result).decode(errors="replace").lower()
            if result == -errno.EBUSY:
                reason = "something else has it; if that is the service, stop it first"
            raise MicrophoneError(f"The microphone {self._name} cannot be used: {reason}.")

    @contextmanager
    def _hardware_parameters(self) -> Iterator[c_void_p]:
        alsa, parameters = self._alsa, c_void_p()
        self._check(alsa.snd_pcm_hw_params_malloc(byref(parameters)))
        try:
            self._check(alsa.snd_pcm_hw_params_any(self._pcm, parameters))
            self._check(alsa.snd_pcm_hw_params_set_rate_resample(self._pcm, parameters, 0))
            self._check(alsa.snd_pcm_hw_params_set_access(self._pcm, parameters, _INTERLEAVED))
            yield parameters
        finally:
            alsa.snd_pcm_hw_params_free(parameters)

    def _unfit(self, has: str, wanted: object) -> UnfitMicrophoneError:
        return UnfitMicrophoneError(f"The microphone {self._name} gives {has}, not {wanted}.")

    def _choose_format(self, parameters: c_void_p) -> _Format:
        alsa, bits = self._alsa, self._settings.bits
        offered = [
            f
            for f in _FORMATS
            if not alsa.snd_pcm_hw_params_test_format(self._pcm, parameters, f.code)
        ]
        for each in offered:
            if bits is None or each.encoding == f"int{bits}":
                self._check(alsa.snd_pcm_hw_params_set_format(self._pcm, parameters, each.code))
                return each
        has = " or ".join(sorted({each.encoding.removeprefix("int") for each in offered}))
        raise self._unfit(f"{has or 'no usable number of'} bits", bits or "16, 24 or 32")

    def _range(self, parameters: c_void_p, name: str) -> str:
        ends = []
        for end in ("min", "max"):
            value, direction = c_uint(), c_int()
            get = getattr(self._alsa, f"snd_pcm_hw_params_get_{name}_{end}")
            get(parameters, byref(value), byref(direction))
            # A direction of -1 means "just under".
            ends.append(str(value.value + min(0, direction.value)))
        return " to ".join(dict.fromkeys(ends))

    def _choose_channels_and_rate(self, parameters: c_void_p) -> None:
        alsa, channels, rate_hz = self._alsa, self._settings.channels, self._settings.sample_rate_hz
        if alsa.snd_pcm_hw_params_set_channels(self._pcm, parameters, channels):
            raise self._unfit(f"{self._range(parameters, 'channels')} channels", channels)
        if alsa.snd_pcm_hw_params_set_rate(self._pcm, parameters, rate_hz, 0):
            raise self._unfit(f"{self._range(parameters, 'rate')} Hz", f"{rate_hz} Hz")

    def _choose_timing(self, parameters: c_void_p) -> int:
        """Applies the parameters, and gives its period in frames."""
        alsa, pcm, period = self._alsa, self._pcm, c_ulong()
        alsa.snd_pcm_hw_params_set_period_time_near(
            pcm, parameters, byref(c_uint(_PERIOD_US)), None
        )
        alsa.snd_pcm_hw_params_set_buffer_time_near(
            pcm, parameters, byref(c_uint(_BUFFER_US)), None
        )
        self._check(alsa.snd_pcm_hw_params(pcm, parameters))
        if (real := self._range(parameters, "rate")) != str(self._settings.sample_rate_hz):
            raise self._unfit(f"{real} Hz", f"{self._settings.sample_rate_hz} Hz")
        self._check(alsa.snd_pcm_hw_params_get_period_size(parameters, byref(period), None))
        return period.value

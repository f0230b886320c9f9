"""`bittern check`: everything that can be tried before leaving the site."""

import os
import shutil
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from bittern.core.health import MicrophoneWatch
from bittern.core.schedule import Schedule
from bittern.errors import BitternError
from bittern.events import AudioFormat, Microphone
from bittern.recorder import live_format
from bittern.setup import Setup
from bittern.sources.capture import Block, Capture
from bittern.sources.live import Board
from bittern.sources.timekeeper import clock_voucher
from bittern.system.power import read_volts
from bittern.system.storage import Room, check_output
from bittern.utc import utc_text
from bittern_tools.bandwidth import band_warning
from bittern_tools.console import duration, say, size, warn
from bittern_tools.field.check_actions import action_checks, fire_everything
from bittern_tools.field.plan import kept_bytes

_LISTEN_S = 2
_MICROPHONE_PATIENCE_S = 8
_GPS_PATIENCE_S = 20
_LEAST_RATE_SHARE = 0.7
_MOST_CORE_SHARE = 0.8
_DAYS_AHEAD = 366


class FailedError(BitternError):
    pass


def _attempt(name: str, check: Callable[[], str]) -> tuple[bool, str, str]:
    try:
        return True, name, check()
    except (BitternError, OSError) as error:
        return False, name, str(error)


class Checks:
    """Each says what it found, or raises with what to mend."""

    def __init__(self, setup: Setup, board: Board, folder: Path) -> None:
        self._setup, self._settings = setup, setup.settings
        self._board, self._folder = board, folder
        self._card_bits = 16

    def run(self, fire: bool = False) -> bool:
        settings = self._settings
        checks: list[tuple[str, Callable[[], str], object]] = [
            ("microphone", self._microphone, True),
            ("analysis", self._analysis, True),
            ("gps", self._gps, self._board.gps),
            ("clock", self._clock, True),
            ("schedule", self._schedule, settings.schedule),
            ("card", self._card, True),
            ("battery", self._battery, settings.power.battery),
            ("wake alarm", self._alarm, settings.power.halt),
        ]
        checks += (
            (name, check, True)
            for name, check in action_checks(self._setup, self._board.clock.uptime_s)
        )
        results = (_attempt(name, check) for name, check, wanted in checks if wanted)
        passed = True
        for worked, name, text in chain(results, fire_everything(self._setup) if fire else ()):
            passed &= worked
            say(f"{'ok' if worked else 'FAIL':<6}{name:<10} {text}")
        say("Ready to record." if passed else "Not ready: mend what failed, and check again.")
        return passed

    def _capture(self) -> tuple[Microphone, list[Block]]:
        rate_hz = self._settings.audio.sample_rate_hz
        capture = Capture(self._board.open_microphone, rate_hz, self._board.clock.uptime_s)
        microphone, blocks = None, list[Block]()
        try:
            while (
                not microphone or sum(len(block.samples) for block in blocks) < _LISTEN_S * rate_hz
            ):
                item = capture.get(_MICROPHONE_PATIENCE_S)
                if item is None:
                    raise FailedError("The microphone delivers no samples.")
                if isinstance(item, Block):
                    blocks.append(item)
                else:
                    microphone = item
        finally:
            capture.close(wait_s=1)
        return microphone, blocks

    def _microphone(self) -> str:
        microphone, timed = self._capture()
        blocks, rate_hz = [block.samples for block in timed], self._settings.audio.sample_rate_hz
        self._card_bits = AudioFormat(rate_hz, 1, microphone.encoding).bits
        frames = sum(map(len, blocks[1:]))
        elapsed_s = timed[-1].end_uptime_s - timed[0].end_uptime_s
        if frames < _LEAST_RATE_SHARE * rate_hz * elapsed_s:
            raise FailedError(f"It delivers {frames / elapsed_s:.0f} Hz, not {rate_hz} Hz.")
        watch = MicrophoneWatch(rate_hz, self._settings.audio.analyse_channel)
        symptoms = []
        for block in blocks:
            watch.feed(block)
            symptoms += [watch.symptom] * (watch.level_db is not None)
        if symptoms and all(symptoms):
            raise FailedError(f"{microphone.description} seems dead: it gives {watch.symptom}.")
        if warning := band_warning(self._setup, rate_hz, np.concatenate(blocks)):
            warn(warning)
        return f"{microphone.description}; level {watch.level_db:.0f} dBFS"

    def _analysis(self) -> str:
        if self._settings.keeps_nothing:
            raise FailedError("With no detector, classifier or schedule, nothing would be kept.")
        audio, seconds = live_format(self._settings), 8
        listener = self._setup.listener(audio)
        if idle := sorted(self._settings.detectors.keys() - listener.lags.keys()):
            raise FailedError(f"The band of '{idle[0]}' is too high for {audio.rate_hz} Hz audio.")
        second = np.random.default_rng(0).integers(
            -99, 99, (audio.rate_hz, audio.channels), np.int16
        )
        began_s = time.thread_time()
        for _ in range(seconds):
            listener.feed(second)
        share = (time.thread_time() - began_s) / seconds
        if share > _MOST_CORE_SHARE:
            raise FailedError(f"It needs {share:.0%} of a core, so windows would be skipped.")
        models = "".join(f"{model.card.name} loads; " for model in self._setup.models.values())
        return f"{models}needs {share:.2%} of a core"

    def _gps(self) -> str:
        gps, give_up_s = self._board.gps, time.monotonic() + _GPS_PATIENCE_S
        assert gps
        while not (gps.fix or gps.problem) and time.monotonic() < give_up_s:
            time.sleep(0.1)
        if not gps.fix:
            hint = "check gps_baud" if gps.bad_lines > 2 else "it needs open sky, and some minutes"
            raise FailedError(gps.problem or f"There is no fix yet; {hint}.")
        return f"at {gps.fix.latitude:.5f}, {gps.fix.longitude:.5f}"

    def _now_s(self) -> float:
        clock, fix = self._board.clock, self._board.gps and self._board.gps.fix
        return fix.booted_s + clock.uptime_s() if fix else clock.time_s()

    def _clock(self) -> str:
        now = utc_text(datetime.fromtimestamp(self._now_s(), UTC), "seconds")
        voucher = clock_voucher(self._settings.clock, self._board.clock, self._board.gps)
        if voucher == "hand" and self._settings.power.halt and not self._board.clock.has_rtc:
            raise FailedError(
                f"{now} was set by hand, and with no RTC it is lost at the first halt."
            )
        if (
            voucher in ("hand", "network")
            and self._settings.schedule
            and not self._board.clock.has_rtc
        ):
            return f"{now}, by {voucher}; with no RTC, a boot with no network ignores the schedule"
        if voucher:
            return f"{now}, vouched for by: {voucher}"
        problem = f"{now} is not trusted; set it with `bittern clock set`"
        if self._settings.schedule:
            raise FailedError(f"{problem}, or the schedule will be ignored.")
        return f"{problem}, or times will be flagged."

    def _schedule(self) -> str:
        fix = self._board.gps and self._board.gps.fix
        schedule = Schedule(self._settings, (fix.latitude, fix.longitude) if fix else None)
        if not schedule.applies:
            raise FailedError("The sun's times need a position.")
        time_s = self._now_s()
        if schedule.state_at(time_s)[0]:
            return "a window is open now"
        for _ in range(_DAYS_AHEAD):
            time_s = schedule.state_at(time_s)[1]
            if schedule.state_at(time_s)[0]:
                start = datetime.fromtimestamp(time_s, schedule.zone)
                return f"next window at {start:%Y-%m-%d %H:%M %Z}"
        raise FailedError("There is no window in the coming year; check its dates.")

    def _card(self) -> str:
        check_output(self._folder)
        folder = next(
            path
            for path in (self._folder.absolute(), *self._folder.absolute().parents)
            if path.exists()
        )
        with TemporaryFile(dir=folder) as file:
            file.write(bytes(1 << 18))
            file.flush()
            os.fsync(file.fileno())
        spare_bytes = max(0, Room(folder, self._settings.storage).spare_bytes())
        if spare_bytes <= 0 and self._settings.storage.when_full == "stop":
            raise FailedError(f"{folder} is full, so no audio would be kept.")
        bytes_per_s = kept_bytes(self._settings, 1, 1, self._card_bits)
        lasts = f", or {duration(spare_bytes / bytes_per_s)} of recording" if bytes_per_s else ""
        point = next(path for path in (folder, *folder.parents) if path.is_mount())
        return f"the card at {point} has {size(spare_bytes)} for clips{lasts}"

    def _battery(self) -> str:
        battery = self._settings.power.battery
        assert battery
        if (volts := read_volts(battery)) < battery.low_v:
            raise FailedError(f"It is at {volts:.2f} V, below low_v.")
        if volts > 2 * battery.low_v:
            raise FailedError(f"It reads {volts:g} V, over twice low_v; check 'scale'.")
        return f"{volts:.2f} V"

    def _alarm(self) -> str:
        if os.geteuid():
            raise FailedError("Halting needs root; run this with sudo.")
        if command := self._settings.power.wake_command:
            if not shutil.which(command[0]):
                raise FailedError(f"{command[0]} is not a program that can be run.")
            return f"{command[0]} can be run, but was not tried"
        self._board.switch.arm(3600, self._now_s())
        self._board.switch.disarm()
        return "set, read back and cleared"

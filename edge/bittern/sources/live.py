"""A station in the field, as a source of inputs: it decides when to capture, rest and halt."""

import math
import threading
from collections.abc import Callable, Iterator

from msgspec import Struct

from bittern.config import SCHEDULE, Settings
from bittern.core.battery import LOW_BATTERY, BatteryWatch
from bittern.core.schedule import Timetable
from bittern.events import ClockAnchor, End, Input, Notice, Position, Vitals
from bittern.sources.device import Device
from bittern.sources.gps import Gps
from bittern.sources.microphone import MicrophoneFeed
from bittern.sources.timekeeper import Timekeeper
from bittern.system.clock import SystemClock
from bittern.system.power import BatteryGauge, PowerError, PowerSwitch

HALT = "halt"

# The microphone opens this long before a window, and the core trims the audio to the sample.
_WARM_UP_S = 5
_LONGEST_REST_S = 5
_RECHARGE_S = 3600
_HALT_RETRY_S = 600


class Board(Struct, frozen=True):
    """All that a live station touches, apart from its card."""

    clock: SystemClock
    open_microphone: Callable[[], Device]
    switch: PowerSwitch
    battery: BatteryGauge | None = None
    gps: Gps | None = None


class LiveSource:
    def __init__(
        self,
        settings: Settings,
        board: Board,
        stop: threading.Event,
        limit_s: float | None,
        recharging: bool,
    ) -> None:
        """`recharging` says that the last run ended because its battery was low."""
        self._settings, self._board, self._stop = settings, board, stop
        self._rate_hz = settings.audio.sample_rate_hz
        self._limit_frames = math.inf if limit_s is None else round(limit_s * self._rate_hz)
        self._feed = MicrophoneFeed(settings.audio, board.open_microphone, board.clock, stop)
        self._timekeeper = Timekeeper(settings.clock, self._rate_hz, board.clock, board.gps)
        self._timetable = Timetable(settings, self._rate_hz)
        self._may_halt_at_s = board.clock.uptime_s() + settings.power.grace_s
        self._battery = BatteryWatch(settings.power.battery, board.clock.uptime_s(), recharging)
        self._anchored = False
        self._vitals_due_s = -math.inf
        self._state: str | None = None
        self._power_problem: str | None = None
        #: HALT or LOW_BATTERY once the wake alarm is armed: the caller halts, when all is saved.
        self.ended_by: str | None = None

    def __iter__(self) -> Iterator[Input]:
        feed = self._feed
        try:
            while not (self.ended_by or feed.captured_frames >= self._limit_frames):
                if self._stop.is_set():
                    # What has already been captured is still analysed.
                    waiting_frames = round(feed.lag_s * self._rate_hz)
                    self._limit_frames = min(
                        self._limit_frames, feed.captured_frames + waiting_frames
                    )
                    if not waiting_frames:
                        break
                for item in self._next_moment():
                    if not self._anchored and feed.position:
                        # Sample 0 is the first that was captured, not the start of the process.
                        yield from self._keep_time(0, feed.uptime_s - feed.position / self._rate_hz)
                    yield item
                if self._anchored:
                    yield from self._housekeep()
        finally:
            feed.close()
        self.ended_by = self.ended_by or "end"
        yield End(self.ended_by)

    def _next_moment(self) -> Iterator[Input]:
        feed = self._feed
        listening, until = self._timetable.at(feed.position)
        rest_s = 0 if listening else (until - feed.position) / self._rate_hz - _WARM_UP_S
        if self._battery.is_low:
            yield from feed.pause(LOW_BATTERY, _LONGEST_REST_S)
            yield from self._halt_for(_RECHARGE_S)
        elif rest_s > 0:
            yield from feed.pause(SCHEDULE, min(rest_s + 0.001, _LONGEST_REST_S))
            yield from self._halt_for(
                (until - feed.position) / self._rate_hz - self._settings.power.wake_early_s
            )
        else:
            yield from feed.read(self._limit_frames - feed.captured_frames)

    def _halt_for(self, seconds: float) -> Iterator[Input]:
        power, now_s = self._settings.power, self._board.clock.uptime_s()
        if not power.halt or now_s < self._may_halt_at_s or self._stop.is_set():
            return
        if seconds < power.shortest_halt_s and not self._battery.is_low:
            return
        try:
            self._board.switch.arm(seconds, self._timekeeper.booted_s + now_s)
        except PowerError as error:
            self._may_halt_at_s, self._power_problem = now_s + _HALT_RETRY_S, str(error)
            yield Notice(self._feed.position, "power", f"Staying awake. {error}")
        else:
            self.ended_by = LOW_BATTERY if self._battery.is_low else HALT
            yield Notice(self._feed.position, "power", f"Halting for {seconds / 60:.0f} min.")

    def _keep_time(self, sample: int, uptime_s: float) -> Iterator[Input]:
        self._anchored = True
        for fact in self._timekeeper.poll(sample, uptime_s):
            if isinstance(fact, ClockAnchor):
                self._timetable.set_clock(fact)
            elif isinstance(fact, Position):
                self._timetable.set_position(fact.latitude, fact.longitude)
            yield fact

    def _housekeep(self) -> Iterator[Input]:
        feed, board, now_s = self._feed, self._board, self._board.clock.uptime_s()
        scheduled, _ = self._timetable.at(feed.position)
        deaf = "dead_microphone" if feed.watch.is_dead else None
        state = feed.gap or (deaf or "listening" if scheduled else SCHEDULE)
        if now_s < self._vitals_due_s and state == self._state:
            return
        self._vitals_due_s, self._state = now_s + 1, state
        yield from self._keep_time(feed.position, feed.uptime_s)
        volts = board.battery.volts if board.battery else None
        if news := self._battery.update(volts, now_s):
            yield Notice(feed.position, "power", news)
        problems = [feed.problem, self._timekeeper.problem, self._power_problem]
        problems += [part.problem for part in (board.battery, board.gps) if part]
        yield Vitals(
            uptime_s=now_s,
            state=state,
            last_sample_uptime_s=feed.last_sample_uptime_s,
            lag_s=round(feed.lag_s, 2),
            level_db=feed.watch.level_db,
            picture=feed.watch.take_picture(),
            clock=self._timekeeper.voucher or "untrusted",
            battery_v=volts,
            gps_bad_lines=board.gps.bad_lines if board.gps else 0,
            problems=tuple(filter(None, problems)),
            origin_uptime_s=feed.uptime_s - feed.position / self._rate_hz,
        )

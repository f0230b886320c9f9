"""One unbroken time line from a microphone that comes and goes.

Samples that arrive are counted. Those that do not are measured by the board's uptime, which no
clock step changes, and become gaps.
"""

import threading
from collections.abc import Callable, Iterator

from bittern.config import AudioInput
from bittern.core.health import MicrophoneWatch
from bittern.core.load import LoadWatch
from bittern.events import Audio, Deafness, Gap, Input, Microphone, Notice
from bittern.sources.capture import Block, Capture
from bittern.sources.device import Device, MicrophoneError, UnfitMicrophoneError
from bittern.system.clock import SystemClock

STALL_S = 3
_OPENING_S = 5  # allowed on top of that
_POLL_S = 0.25
_LONGEST_RETRY_S = 5
_MOST_HUNG_CAPTURES = 8
_REOPEN_DEAD_AFTER_S = 900


class MicrophoneFeed:
    def __init__(
        self,
        settings: AudioInput,
        open_device: Callable[[], Device],
        clock: SystemClock,
        stop: threading.Event,
    ) -> None:
        self._open_device, self._clock, self._stop = open_device, clock, stop
        self._rate_hz = settings.sample_rate_hz
        self.watch = MicrophoneWatch(self._rate_hz, settings.analyse_channel)
        self.position = self.captured_frames = 0
        self.uptime_s = clock.uptime_s()  # at `position`
        self.last_sample_uptime_s: float | None = None
        self.gap: str | None = None  # why nothing is being captured
        self.problem: str | None = None

        self._capture: Capture | None = None
        self._hung: list[Capture] = []
        self._described: str | None = None
        self._news_s = self._opened_s = self._retry_at_s = self._retry_s = 0.0
        self._load = LoadWatch()
        self._dead = self._was_empty = False

    @property
    def lag_s(self) -> float:
        return self._capture.backlog_s if self._capture else 0

    def pause(self, cause: str, seconds: float) -> Iterator[Input]:
        self.close()
        self._clock.sleep(seconds, self._stop)
        self.gap = cause
        yield from self._skip_until(self._clock.uptime_s())

    def close(self) -> None:
        if self._capture:
            self._capture.close(wait_s=0.5)
            self._hung = [each for each in [*self._hung, self._capture] if each.is_alive]
            self._capture = None

    def read(self, most_frames: float) -> Iterator[Input]:
        """What the next moment brings."""
        now_s = self._clock.uptime_s()
        if self._capture is None:
            if now_s < self._retry_at_s:
                yield from self.pause(self.gap or "no_microphone", min(1, self._retry_at_s - now_s))
                return
            self._capture = Capture(self._open_device, self._rate_hz, self._clock.uptime_s)
            self._news_s, self._opened_s = now_s + _OPENING_S, now_s
        try:
            item = self._capture.get(_POLL_S)
        except MicrophoneError as error:
            if isinstance(error, UnfitMicrophoneError) and self._described is None:
                raise
            yield from self._fail("no_microphone", f"{error} It will be tried again.")
            return
        # One empty poll may only mean that this process was not run for a while.
        was_empty, self._was_empty = self._was_empty, item is None
        if isinstance(item, Block):
            yield from self._take(item, most_frames)
        elif isinstance(item, Microphone):
            yield from self._opened(item)
        elif was_empty and self._clock.uptime_s() - self._news_s > STALL_S:
            yield from self._fail("stalled", "The microphone has stopped delivering samples.")

    def _opened(self, microphone: Microphone) -> Iterator[Input]:
        self._news_s = self._clock.uptime_s()
        yield microphone
        if microphone.description != self._described:
            self._described = microphone.description
            yield Notice(self.position, "microphone", f"Opened {microphone.description}.")

    def _fail(self, cause: str, problem: str) -> Iterator[Input]:
        now_s = self._clock.uptime_s()
        self._hung = [each for each in self._hung if each.is_alive]
        # A driver that hangs every thread it is given gets no more: the last one is kept waiting.
        if cause != "stalled" or len(self._hung) < _MOST_HUNG_CAPTURES:
            self.close()
            worked_a_while = now_s - self._opened_s > 60
            self._retry_s = 0.5 if worked_a_while else min(_LONGEST_RETRY_S, self._retry_s + 0.5)
            self._retry_at_s = now_s + self._retry_s
        if problem != self.problem:
            yield Notice(self.position, "microphone", problem)
        self.gap, self.problem = cause, problem
        yield from self._skip_until(now_s)

    def _skip_until(self, uptime_s: float, least_frames: int = 0) -> Iterator[Input]:
        frames = max(least_frames, round((uptime_s - self.uptime_s) * self._rate_hz))
        if frames and self.gap:
            self.position += frames
            self.uptime_s += frames / self._rate_hz
            yield Gap(frames, self.gap)

    def _take(self, block: Block, most_frames: float) -> Iterator[Input]:
        start_s = block.end_uptime_s - len(block.samples) / self._rate_hz
        self.gap = self.gap or block.lost_before
        if self.gap == "backlog":
            yield from self._skip_until(self.uptime_s, block.dropped_frames)
        elif self.gap:
            yield from self._skip_until(start_s, least_frames=1)
        self.gap = None

        samples = block.samples[: int(min(len(block.samples), most_frames))]
        self.position += len(samples)
        self.captured_frames += len(samples)
        self.uptime_s = start_s + len(samples) / self._rate_hz
        self._news_s = self.last_sample_uptime_s = self._clock.uptime_s()
        yield from self._load.update(self.lag_s, self.position)
        yield Audio(samples)
        self.watch.feed(samples)
        yield from self._judge_health()

    def _judge_health(self) -> Iterator[Input]:
        watch, dead = self.watch, self.watch.is_dead
        self.problem = f"The microphone seems dead: it gives {watch.symptom}." if dead else None
        if not dead and not watch.symptom and watch.dead_channels:
            self.problem = (
                f"Channel {watch.dead_channels[0]} is silent; if it is unused, set analyse_channel."
            )
        if dead != self._dead:
            self._dead = dead
            yield Deafness(self.position - watch.frames_with_symptoms, dead)
            yield Notice(
                self.position,
                "microphone",
                self.problem if dead and self.problem else "The microphone works again.",
            )
        if dead and self.uptime_s - self._opened_s > _REOPEN_DEAD_AFTER_S:
            self.close()
            self.gap = "dead_microphone"

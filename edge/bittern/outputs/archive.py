"""Hands events to the keeper in a thread of its own, which alone waits for the card."""

import math
import queue
import threading
import time
from collections.abc import Iterable, Sequence

from bittern.events import ClipAudio, Event, Vitals
from bittern.outputs.keeper import Keeper
from bittern.outputs.live_clips import LostAudio

_MOST_WAITING_AUDIO_BYTES = 48e6
# About a second each. When the queue is full the core waits, and the watchdog restarts the station.
_MOST_WAITING_BATCHES = 1800
_STALLED_S = 3


class Archive:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._batch: list[Event | LostAudio] = []
        self._batches: queue.Queue[list[Event | LostAudio] | None] = queue.Queue(
            _MOST_WAITING_BATCHES
        )
        self._bytes_put = self._bytes_stored = 0  # Each has one writer, so neither needs a lock.
        self._busy_since_s = math.inf
        self._ended_by: str | None = None
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def _is_stalled(self) -> bool:
        return time.monotonic() - self._busy_since_s > _STALLED_S

    @property
    def problems(self) -> tuple[str, ...]:
        return self._keeper.problems + ("The card is not keeping up.",) * self._is_stalled

    @property
    def free_bytes(self) -> int:
        return self._keeper.free_bytes

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        self._batch += (
            self._admit(event) if type(event) is ClipAudio else event for event in events
        )
        if any(type(event) in (Vitals, ClipAudio) for event in events):
            self._hand_over(self._batch)
            self._batch = []
        return ()

    def close(self, ended_by: str | None) -> None:
        """With no cause, the run is left looking as if it had crashed."""
        self._ended_by = ended_by
        self._hand_over(self._batch)
        self._hand_over(None)
        self._thread.join()
        if self._failure:
            raise self._failure

    def _admit(self, audio: ClipAudio) -> ClipAudio | LostAudio:
        """A slow card is waited for, but one that has stalled must not stop detection."""
        while self._bytes_put - self._bytes_stored > _MOST_WAITING_AUDIO_BYTES:
            if self._is_stalled or self._failure or not self._batches.qsize():
                return LostAudio(audio.track, len(audio.samples))
            time.sleep(0.01)
        self._bytes_put += audio.samples.nbytes
        return audio

    def _hand_over(self, batch: list[Event | LostAudio] | None) -> None:
        if self._failure:
            raise self._failure
        self._batches.put(batch)

    def _run(self) -> None:
        try:
            for batch in iter(self._batches.get, None):
                self._busy_since_s = time.monotonic()
                self._keeper.store(batch)
                self._bytes_stored += sum(e.samples.nbytes for e in batch if type(e) is ClipAudio)
                self._busy_since_s = math.inf
            self._keeper.finish(self._ended_by)
        except BaseException as error:  # noqa: BLE001 (raised again in the core's thread)
            self._failure = error
            while not self._batches.empty():
                self._batches.get()
        finally:
            self._keeper.close()

"""Delivers one link's messages, in order, from a thread that may hang and harm nothing else."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from bittern.actions.messages import Heartbeat, Report
from bittern.actions.outbox import Letter, Outbox
from bittern.actions.transport import NotYetError, RefusedError, Transport, explain
from bittern.config import Link, SerialLink

IDLE_S = 30
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 60
_HUNG_S = 150
# A line on a serial port may set something off, which must not happen long after the call.
_MOST_UNSTORED = 100
_HEARTBEATS = ""  # as a topic

_decode = msgspec.json.Decoder(Report).decode


def is_stored(link: Link) -> bool:
    return not isinstance(link, SerialLink)


class Courier:
    def __init__(
        self,
        name: str,
        link: Link,
        transport: Transport,
        outbox: Outbox,
        tell: Callable[[Report, str, str], None],
    ) -> None:
        """`tell` takes a report, what came of it, and any detail."""
        self.link = link
        self._name, self._transport, self._outbox, self._tell = name, transport, outbox, tell
        self._heartbeat: Heartbeat | None = None  # Only the newest matters, so none is stored.
        self._news, self._hurry, self._closed = (threading.Event() for _ in range(3))
        self._busy_since_s: float | None = None
        self._fault: str | None = None
        self._refused: dict[str, tuple[float, str]] = {}  # by topic: until when it is held, and why
        self._has_overflowed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def unsent(self) -> int:
        return self._outbox.count(self._name)

    @property
    def problems(self) -> list[str]:
        name, since_s = self._name, self._busy_since_s
        is_hung = since_s is not None and time.monotonic() - since_s > _HUNG_S
        fault = "it does not answer" if is_hung else self._fault
        down = [f"The link '{name}' is down: {fault}."] * bool(fault)
        refusals = sorted({reason for _, reason in self._refused.copy().values()})
        refused = [f"The link '{name}' turns some messages down: {each}." for each in refusals]
        full = f"The outbox of '{name}' is full, so its oldest messages are dropped."
        return down + refused + [full] * self._has_overflowed

    @property
    def is_busy(self) -> bool:
        """Since `hurry`, with messages that could go at once."""
        is_trying = self._hurry.is_set() or self._busy_since_s is not None
        return is_trying and bool(self.unsent or self._heartbeat)

    def fire(self, report: Report) -> None:
        self._tell(report, "waiting", "")
        letter = Letter(report.id, f"{report.source}:{report.label}", msgspec.json.encode(report))
        most = _MOST_UNSTORED if isinstance(self.link, SerialLink) else self.link.outbox
        for dropped in self._outbox.put(self._name, letter, most):
            self._has_overflowed = True
            self._tell(_decode(dropped.body), "dropped", "The outbox was full.")
        self._news.set()

    def beat(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat
        self._news.set()

    def hurry(self) -> None:
        """Tries again now, however lately it failed."""
        self._hurry.set()
        self._news.set()

    def close(self) -> None:
        self._closed.set()
        self.hurry()
        self._thread.join(0.2)

    def _run(self) -> None:
        transport, retry_s, sent_s = self._transport, 0.0, 0.0
        while not self._closed.is_set():
            self._busy_since_s = time.monotonic()
            self._news.clear()
            self._hurry.clear()
            try:
                while self._send_next():
                    self._busy_since_s = sent_s = time.monotonic()
                    self._fault, retry_s = None, 0
                if transport.stays_open:
                    transport.open()
                elif time.monotonic() - sent_s > IDLE_S:
                    self._hang_up()
                if not self.unsent:
                    self._fault, retry_s = None, 0
                wake, wait_s = self._news, min(transport.rest_s() or IDLE_S, IDLE_S)
            except Exception as error:  # noqa: BLE001 (no library's surprise may end the link)
                # A server may simply have closed an idle connection.
                if retry_s or transport.stays_open:
                    self._fault = explain(error)
                self._hang_up()
                retry_s = wait_s = min(_LONGEST_RETRY_S, max(_FIRST_RETRY_S, 2 * retry_s))
                wake = self._hurry if self.unsent and is_stored(self.link) else self._news
            self._busy_since_s = None
            wake.wait(wait_s)
        self._hang_up()

    def _hang_up(self) -> None:
        with suppress(Exception):
            self._transport.close()

    def _send_next(self) -> bool:
        """False if there is nothing that may go now."""
        heartbeat, transport, now_s = self._heartbeat, self._transport, time.monotonic()
        held = {topic for topic, (until_s, _) in self._refused.items() if until_s > now_s}
        if _HEARTBEATS in held:
            heartbeat = self._heartbeat = None
        letters = self._outbox.oldest(self._name, transport.summarises, passing_over=held)
        if transport.rest_s() or self._closed.is_set() or not (letters or heartbeat):
            return False
        # A heartbeat goes ahead of any backlog, but cannot hold it up by failing.
        if heartbeat and not (transport.summarises or self._fault):
            letters = []
        reports = [_decode(each.body) for each in letters]
        topic = letters[0].topic if letters else _HEARTBEATS
        try:
            transport.send(reports or [*filter(None, [heartbeat])])
        except NotYetError:
            return True
        except RefusedError as error:
            # They stay, since the receiver may be mended, and other labels go ahead meanwhile.
            self._refused[topic] = now_s + _LONGEST_RETRY_S, explain(error)
            self._hang_up()  # as mosquitto does at the next message
        except Exception as error:
            if not is_stored(self.link):
                self._give_up(explain(error))
            raise
        else:
            self._refused.pop(topic, None)
            self._settle(letters, reports, "sent", "")
        if (transport.summarises or not letters) and self._heartbeat is heartbeat:
            self._heartbeat = None
        return True

    def _give_up(self, reason: str) -> None:
        self._heartbeat = None
        while letters := self._outbox.oldest(self._name, with_its_topic=True):
            self._settle(letters, [_decode(each.body) for each in letters], "failed", reason)

    def _settle(
        self, letters: Sequence[Letter], reports: Sequence[Report], outcome: str, detail: str
    ) -> None:
        for report in reports:
            self._tell(report, outcome, detail)
        self._outbox.remove(self._name, letters)
        self._has_overflowed &= self.unsent > 0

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
        self._has_overflowed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def unsent(self) -> int:
        return self._outbox.count(self._name)

    @property
    def problems(self) -> list[str]:
        since_s = self._busy_since_s
        is_hung = since_s is not None and time.monotonic() - since_s > _HUNG_S
        fault = "it does not answer" if is_hung else self._fault
        down = [f"The link '{self._name}' is down: {fault}."] * bool(fault)
        full = f"The outbox of '{self._name}' is full, so its oldest messages are dropped."
        return down + [full] * self._has_overflowed

    @property
    def is_busy(self) -> bool:
        """With messages that could go at once."""
        has_work = bool(self.unsent or self._heartbeat)
        is_sending = self._busy_since_s is not None
        can_start = not self._transport.rest_s() and (self._hurry.is_set() or not self._fault)
        return has_work and (is_sending or can_start)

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

    def close(self) -> None:
        for event in (self._closed, self._hurry, self._news):
            event.set()
        self._thread.join(0.2)

    def _run(self) -> None:
        transport, retry_s = self._transport, 0.0
        while not self._closed.is_set():
            self._news.clear()
            may_send = bool(self.unsent or self._heartbeat) and not transport.rest_s()
            self._busy_since_s = time.monotonic()
            self._hurry.clear()
            try:
                if may_send:
                    self._send_next()
                elif transport.stays_open:
                    transport.open()
                if may_send or not self.unsent:
                    self._fault, retry_s = None, 0
            except Exception as error:  # noqa: BLE001 (no library's surprise may end the link)
                self._fault = explain(error)
                self._hang_up()
                self._busy_since_s = None
                retry_s = min(_LONGEST_RETRY_S, max(_FIRST_RETRY_S, 2 * retry_s))
                (self._hurry if is_stored(self.link) else self._news).wait(retry_s)
                continue
            self._busy_since_s = None
            rest_s = min(transport.rest_s() or IDLE_S, IDLE_S)
            is_idle = not may_send and not self._news.wait(rest_s)
            if is_idle and not transport.stays_open:
                self._hang_up()
        self._hang_up()

    def _hang_up(self) -> None:
        with suppress(Exception):
            self._transport.close()

    def _send_next(self) -> None:
        heartbeat, transport = self._heartbeat, self._transport
        letters = self._outbox.oldest(self._name, transport.summarises)
        # A heartbeat goes ahead of any backlog, but cannot hold it up by failing.
        if heartbeat and not (letters and (transport.summarises or self._fault)):
            letters = []
        reports = [_decode(letter.body) for letter in letters]
        try:
            transport.send(reports or [*filter(None, [heartbeat])])
        except NotYetError:
            return
        except RefusedError as error:
            self._settle(letters, reports, "refused", explain(error))
        except Exception as error:
            if not is_stored(self.link):
                self._heartbeat = None
                self._settle(letters, reports, "failed", explain(error))
            raise
        else:
            self._settle(letters, reports, "sent", "")
        if (transport.summarises or not letters) and self._heartbeat is heartbeat:
            self._heartbeat = None

    def _settle(
        self, letters: Sequence[Letter], reports: Sequence[Report], outcome: str, detail: str
    ) -> None:
        for report in reports:
            self._tell(report, outcome, detail)
        self._outbox.remove(self._name, letters)
        self._has_overflowed &= self.unsent > 0

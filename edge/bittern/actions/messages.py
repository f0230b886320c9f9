"""What a station says of a firing, and of itself. docs/actions.md lists the fields."""

import uuid
from datetime import datetime

from msgspec import Struct

from bittern.events import Trigger, Vitals
from bittern.setup import Setup
from bittern.utc import utc_text


class Report(Struct, frozen=True, kw_only=True, tag="detection"):
    id: str
    event: str
    station: str
    time_utc: str
    clock: str
    rule: int
    source: str
    label: str
    common_name: str
    scientific_name: str
    score: float
    channel: int
    low_hz: int
    high_hz: int
    text: str  # for chat services, which show a field of this name

    @property
    def place(self) -> int:
        """Of the action among its rule's."""
        return int(self.id.rpartition("-")[2])


class Heartbeat(Struct, frozen=True, kw_only=True, tag="heartbeat"):
    id: str
    station: str
    time_utc: str
    clock: str
    state: str
    problems: tuple[str, ...]
    uptime_s: int
    detections: int  # in this run
    unsent: int
    level_db: float | None
    battery_v: float | None
    free_bytes: int
    text: str


type Message = Report | Heartbeat


class Author:
    def __init__(self, setup: Setup) -> None:
        self._settings, self._station = setup.settings, setup.settings.station.name
        self._labels = {
            (source, label.label): label
            for source, model in setup.models.items()
            for label in model.card.labels
        }

    def _text(self, sentence: str) -> str:
        return f"{self._station or 'Bittern'}: {sentence}"

    def report(self, trigger: Trigger, place: int) -> Report:
        """A confirmed firing is told as the sound that confirmed it."""
        sound, named = trigger.sound, trigger.named
        known = self._labels.get((named.source, named.label))
        common, scientific = (known.common_name, known.scientific_name) if known else ("", "")
        time_utc = utc_text(datetime.fromisoformat(trigger.time)) if trigger.time else ""
        score = f"{named.score:.2f}" if named.label else f"{named.score:.0f} dB"
        return Report(
            id=f"{trigger.event}-{trigger.rule}-{place}",
            event=trigger.event,
            station=self._station,
            time_utc=time_utc,
            clock="trusted" if trigger.trusted else "untrusted",
            rule=trigger.rule,
            source=named.source,
            label=named.label,
            common_name=common,
            scientific_name=scientific,
            score=round(named.score, 4),
            channel=sound.channel,
            low_hz=round(sound.low_hz),
            high_hz=round(sound.high_hz),
            text=self._text(f"{common or named.label or named.source} ({score}) at {time_utc}"),
        )

    def heartbeat(
        self, vitals: Vitals, time: datetime, detections: int, free_bytes: int
    ) -> Heartbeat:
        return Heartbeat(
            id=uuid.uuid4().hex,
            station=self._station,
            time_utc=utc_text(time),
            clock="untrusted" if vitals.clock == "untrusted" else "trusted",
            state=vitals.public_state,
            problems=vitals.problems,
            uptime_s=round(vitals.uptime_s),
            detections=detections,
            unsent=vitals.unsent,
            level_db=vitals.level_db,
            battery_v=vitals.battery_v,
            free_bytes=free_bytes,
            text=self._text(" ".join([f"{vitals.public_state}.", *vitals.problems])),
        )

"""What enters the core and what leaves it.

Time is a sample index, counted from the start of the stream with lost samples included.
A span is [start, end). Channels count from 1.
"""

import hashlib
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from msgspec import Struct, json
from numpy.typing import NDArray

# Shaped (frames, channels). Full scale is the integer type's range, or 1 for floats.
type Samples = NDArray[np.int16 | np.int32 | np.float32]

#: No sample is taken to be larger, since the power of its frame could overflow.
LOUDEST = 2.0**32

#: Gaps that a triggered recorder left: while the station was listening, and while it was not.
NOT_TRIGGERED, NOT_TRIGGERED_IDLE = "not_triggered", "not_triggered_idle"

type Encoding = Literal["int16", "int24", "int32", "float32"]

type Voice = tuple[str, int, str]  # source, channel and label

# A rule's number, and whether this is the part of it that waits for confirmation.
type StageKey = tuple[int, bool]

type Medium = Literal["audio", "video", "photo"]
type Track = tuple[int, Medium]  # a rule's number, and what it keeps


def event_id(stream_key: str, voice: Voice, start: int) -> str:
    """Names a call, in all that any rule makes of it."""
    source, channel, label = voice
    identity = f"{stream_key}\0{source}\0{channel}\0{label}\0{start}"
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def full_scale(samples: Samples) -> int:
    return 1 if samples.dtype.kind == "f" else 1 << (8 * samples.itemsize - 1)


class AudioFormat(Struct, frozen=True):
    rate_hz: int
    channels: int
    encoding: Encoding = "int16"  # the narrowest in which a clip loses nothing

    @property
    def bits(self) -> int:
        return int(self.encoding[-2:])

    @property
    def frame_bytes(self) -> int:
        return self.channels * self.bits // 8

    def samples(self, seconds: float) -> int:
        return round(seconds * self.rate_hz)


class Message(Struct, frozen=True, gc=False, tag=True, array_like=True):
    """An input or an event."""


class Audio(Message, frozen=True):
    """The next samples. The core keeps the array, so its source must not write to it again."""

    samples: Samples


class Gap(Message, frozen=True):
    """Samples that were lost."""

    length: int
    cause: str


class End(Message, frozen=True):
    """No more input follows."""

    cause: str = "end"


class ClockAnchor(Message, frozen=True):
    """The time at one sample. A time with no zone is a local time whose UTC is unknown."""

    sample: int
    time: datetime
    trusted: bool = True
    cause: str = "file"  # or, live: "start", "step", "trusted" or "drift"
    uptime_s: float | None = None  # live: since the board booted, which no clock step changes

    @property
    def iso_time(self) -> str:
        return self.time.isoformat()

    def time_at(self, sample: int, rate_hz: int) -> datetime:
        """`time` has a fixed offset, so adding to it counts real seconds across a clock change."""
        return self.time + timedelta(microseconds=(sample - self.sample) * 1_000_000 // rate_hz)


class Position(Message, frozen=True):
    """From a GPS."""

    latitude: float
    longitude: float


class Microphone(Message, frozen=True):
    """A microphone has been opened."""

    encoding: Encoding
    description: str


class Deafness(Message, frozen=True):
    """Since this sample the microphone has been dead though it delivers samples, or well again."""

    since: int
    dead: bool


class Shedding(Message, frozen=True):
    """The station is behind, and its classifiers are to skip windows; or it has caught up."""

    on: bool


class Notice(Message, frozen=True):
    """Something that happened to the station, for the log."""

    sample: int
    topic: str
    text: str


class Vitals(Message, frozen=True):
    """How a live station is, every second or so. The core adds its running totals."""

    uptime_s: float
    state: str  # "listening", or the cause of the gap
    last_sample_uptime_s: float | None = None
    lag_s: float = 0
    level_db: float | None = None
    clock: str = "untrusted"  # or what vouches for it
    battery_v: float | None = None
    gps_bad_lines: int = 0
    problems: tuple[str, ...] = ()
    origin_uptime_s: float = 0  # when sample 0 was captured, going by the latest block
    unsent: int = 0  # messages
    picture: bytes = b""  # the spectrogram since the last, as `MicrophoneWatch` draws it

    @property
    def public_state(self) -> str:
        return "resting" if self.state == "schedule" else self.state


# These come out again as events, in their place among the others.
type Fact = ClockAnchor | Position | Microphone | Notice | Vitals
type Input = Audio | Gap | End | Deafness | Shedding | Fact


class Sound(Message, frozen=True):
    """A call or a bout, as far as it was known at the sample `known_at`."""

    known_at: int
    start: int
    end: int
    source: str
    channel: int
    label: str  # empty for a detector
    score: float  # the peak: dB above the noise floor, or a model's score from 0 to 1
    low_hz: float
    high_hz: float
    # Of its strongest harmonic. Only a region detector measures them, and they are otherwise 0.
    start_hz: float = 0
    end_hz: float = 0
    peak_hz: float = 0
    # Another part of a replay reports it. Here it only speaks for or against other calls.
    is_hearsay: bool = False

    @property
    def voice(self) -> Voice:
        """Equal for the events of one call. A voice makes one call at a time."""
        return self.source, self.channel, self.label

    @property
    def moment(self) -> int:
        """The sample that it tells of: where a new call starts, or how far an old one has got."""
        return self.start if type(self) is Onset else self.end


class Onset(Sound, frozen=True):
    """A call has begun."""


class Progress(Sound, frozen=True):
    """It has gone on for another second or, where a rule looks at its score, that has risen."""


class Detection(Sound, frozen=True):
    """It has ended."""


class Grouped(Message, frozen=True):
    """A pass, train or bout, up to its latest call. It replaces an earlier one with that start."""

    known_at: int
    sound: Onset | Progress
    calls: int


class Trigger(Message, frozen=True):
    """A rule fired. Rules count from 1, in the order of the settings."""

    rule: int
    sound: Onset | Progress
    event: str
    time: str | None  # local, in ISO 8601
    trusted: bool  # the clock
    confirmed_by: Onset | Progress | Detection | None = None

    @property
    def confirmed(self) -> bool:
        return self.confirmed_by is not None

    @property
    def stage(self) -> StageKey:
        return self.rule, self.confirmed

    @property
    def named(self) -> Sound:
        """The sound that says best what was heard."""
        return self.confirmed_by or self.sound


class Calling(Message, frozen=True):
    """Calls that match a rule have begun, or have all ended. Only for rules that hold a pin."""

    stage: StageKey
    on: bool


class Watching(Message, frozen=True):
    """Whether any rule has a use for the camera just now."""

    on: bool


class Acted(Message, frozen=True):
    """What came of an action on the world."""

    event: str
    rule: int
    place: int  # among the rule's actions, from 1
    outcome: str
    detail: str = ""


class ClipStart(Message, frozen=True):
    """For a video, these events give its sound."""

    track: Track
    start: int
    cause: Sound  # the first call in it
    event: str  # of the firing that began the recording


class ClipAudio(Message, frozen=True):
    track: Track
    samples: Samples


class ClipEnd(Message, frozen=True):
    track: Track
    start: int
    end: int
    reason: str  # "quiet", "max_length", or the cause of a Gap or of the End
    labels: tuple[str, ...]  # that matched the rule, the best-scoring first
    score: float  # the best of those calls, or 0

    @property
    def rule(self) -> int:
        return self.track[0]

    @property
    def medium(self) -> Medium:
        return self.track[1]


class ClipSaved(Message, frozen=True):
    """From an output, once the file is whole on the card."""

    clip: ClipEnd
    path: str  # relative to the deployment's folder; empty for what a replay would have filmed
    size_bytes: int
    event: str


class Effort(Message, frozen=True):
    """A span of listening, or a gap in it. It replaces an earlier one with the same start."""

    start: int
    end: int
    gap: str | None  # the cause


class Tally(Message, frozen=True):
    """What has become of a classifier's windows so far."""

    source: str
    classified: int
    shed: int
    gated: int
    audited: int  # of the gated ones, classified all the same
    missed: int  # of the audited ones, those that held a label


class Levels(Message, frozen=True):
    """The mean power in each third octave, in dB of full scale."""

    start: int
    end: int
    channel: int
    first_band: int  # centred on 10 ** (band / 10) Hz
    levels_db: tuple[float, ...]

    @property
    def levels_json(self) -> str:
        return json.encode(self.levels_db).decode()


type _Clip = ClipStart | ClipAudio | ClipEnd | ClipSaved
type Event = (
    Sound | Grouped | Trigger | Calling | Watching | Acted | _Clip | Effort | Tally | Levels | Fact
)

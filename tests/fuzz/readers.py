"""Each of Bittern's own parsers as a function of bytes, which may be refused but must not crash it.

Run as a script, it fuzzes one of them; scripts/fuzz runs them all.
"""

import io
import re
import sys
from contextlib import nullcontext, suppress
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

if __name__ == "__main__":
    from atheris import Fuzz, Setup, instrument_imports

with instrument_imports(["bittern", "bittern_tools"]) if __name__ == "__main__" else nullcontext():
    import msgspec
    import numpy as np
    import soundfile

    from bittern import guano
    from bittern.actions import lorawan
    from bittern.actions.transport import LinkError
    from bittern.config import parse_settings, preset_text
    from bittern.core.station import Station
    from bittern.errors import AudioError, BitternError
    from bittern.events import Audio, AudioFormat, End
    from bittern.model import Model
    from bittern.setup import Setup as StationSetup
    from bittern.sources.file import AudioFile
    from bittern.sources.gps import parse_fix
    from bittern.sources.mpegts import FrameSplitter
    from bittern.sources.start_time import name_prefix, start_time
    from bittern_tools.labels.annotations import kind_of, read_audacity, read_raven
    from bittern_tools.packaging import with_card
    from bittern_tools.tables import read_table
    from scenes import RATE_HZ, TONE_GRAPH, scene, tone_model

TONES = Model(tone_model(), "tones")
CALL = scene(0.6, (0.3, 0.5, 1000))[:, None]


def audio(data):
    Path("20240101_120000T.WAV").write_bytes(data)
    with suppress(AudioError), AudioFile("20240101_120000T.WAV") as file:
        for _ in zip(file, range(50), strict=False):
            pass
        assert np.isfinite(file.read(file.frames // 2, 100)).all()


def metadata(data):
    name, comment, fields = [*data.decode(errors="replace").split("\1"), "", ""][:3]
    name_prefix(name)
    for zone in (None, ZoneInfo("Europe/Paris")):
        if (time := start_time(name, guano.from_text(fields), comment, zone)) and time.tzinfo:
            time.astimezone(UTC)


def annotations(data):
    (path := Path("a.txt")).write_bytes(data)
    with suppress(BitternError):
        if kind := kind_of(path):
            by_file = read_raven(path) if kind == "raven" else {"": read_audacity(path)}
            spans_s = [call[:2] for calls in by_file.values() for call in calls]
        else:
            rows = read_table(path, ["start_s", "end_s"])
            spans_s = [row.span_s("start_s", "end_s") for row in rows]
        assert all(0 <= start_s <= end_s < np.inf for start_s, end_s in spans_s)


def listen(settings, model):
    setup = StationSetup(settings, dict.fromkeys(settings.classifiers, model))
    station = Station(setup, AudioFormat(RATE_HZ, 1, "float32"))
    for item in (Audio(CALL), End("end")):
        station.feed(item)


def settings(data):
    with suppress(BitternError):
        listen(parse_settings(data), TONES)


def card(data):
    with suppress(BitternError):
        model = Model(with_card(TONE_GRAPH, msgspec.Raw(data)), "fuzzed")
        listen(parse_settings("classifiers: {tones: {model: tones}}"), model)


class Modem(io.BytesIO):
    def read_until(self, end):
        return self.readline() or b"AT_ERROR\n"

    def write(self, command):
        pass


def devices(data):
    with suppress(LinkError):
        lorawan.Lorawan._has_joined(Modem(data))
    checksum = np.bitwise_xor.reduce(np.frombuffer(data, np.uint8))
    with suppress(ValueError):
        parse_fix(b"$%s*%02X" % (data, checksum), 0)
    with suppress(ValueError):
        list(FrameSplitter().feed(data, 0))


def wav(form, subtype):
    soundfile.write(file := io.BytesIO(), CALL[:600], RATE_HZ, subtype, format=form)
    tags = {"Timestamp": "2024-05-31T22:39:11+01:00", "TE": "10", "Samplerate": "160000"}
    marker = np.r_[1, [-1] * 31, [0] * 224].astype("<i2").tobytes()
    content = file.getvalue()[:512] + marker + file.getvalue()[1024:]
    return content + guano.to_chunk(tags) + b"wamd\x08\0\0\0\x0f\0\2\0\0\0\x0a\0"


SEEDS = {
    audio: [wav("WAV", "PCM_16"), wav("RF64", "PCM_24"), wav("WAV", "FLOAT")],
    metadata: [
        b"SM4_20240531_223911_123(+0100).wav\1\1Timestamp: 2024-05-31T22:39:11-4:00",
        b"5E90A4D4.WAV\1Recorded at 19:31:30 03/09/2024 (UTC+1:30) by AudioMoth",
        b"6785.240531223911.wav\1\1bext|Timestamp: 1970-01-01T00:00:00",
    ],
    annotations: [
        b"Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
        b"Begin File\tFile Offset (s)\tSpecies\n"
        b"1\tSpectrogram 1\t1\t0.5\t1,25\t20\t80\ta.wav\t1\twren\n",
        b"0.5\t1.25\twren\n\\\t2000\t8000\n",
        b'file;start_s;end_s;label\n"a.wav";1;2e1;wren\n',
    ],
    settings: [
        re.sub(r"#.*", "", preset_text(name)).encode()
        for name in ("birds", "primates", "bats", "clicks")
    ]
    + [Path(__file__).parents[1].joinpath("stored/0.1/site.yaml").read_bytes()],
    card: [msgspec.json.encode(TONES.card)],
    devices: [
        b"AT+NJS=1\r\n+EVT:JOIN_FAILED\r\nOK\r\n",
        b"GPRMC,123519.00,A,4807.038,N,01131.000,E,022.4,084.4,230326,003.1,W,A",
        b"\x47\x41\0\x30\1\x40\0\0\1\xe0\0\0\x80\x80\5\x21\0\1\0\1".ljust(188, b"\0") * 3,
    ],
}

if __name__ == "__main__":
    reader = next(each for each in SEEDS if each.__name__ == sys.argv[1])
    Path("corpus").mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS[reader]):
        Path("corpus", str(number)).write_bytes(seed)
    Setup([sys.argv[0], "corpus", *sys.argv[2:]], reader)
    Fuzz()

"""Files as other recorders really write them."""

import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

from bittern.events import Audio, Gap
from bittern.sources.file import AudioFile
from bittern_tools.labels.folders import LabelReader
from scenes import LOW_HZ, RATE_HZ, only, scene, to_int16

SAMPLES = to_int16(scene(1))
FORMAT = struct.pack("<HHIIHH", 1, 1, RATE_HZ, 2 * RATE_HZ, 2, 16)


def chunk(name, content, size=None, padded=True):
    stated = len(content) if size is None else size
    return struct.pack("<4sI", name, stated) + content + b"\0" * (padded and len(content) % 2)


def wav(name, *chunks, kind=b"RIFF", size=None):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(chunk(kind, b"WAVE" + b"".join(chunks), size, padded=False))
    return name


def guan(*lines):
    return chunk(b"guan", "\n".join(["GUANO|Version:1.0", *lines]).encode(), padded=False)


def read(name):
    with AudioFile(name) as file:
        items = list(file)
    return file, np.concatenate([item.samples[:, 0] for item in only(Audio, items)]), items


FMT, DATA = chunk(b"fmt ", FORMAT), chunk(b"data", SAMPLES.tobytes())
STAMP = "Timestamp:2024-05-31T22:39:11Z"


def wamd(time):
    return chunk(b"wamd", struct.pack("<HIH", 0, 2, 1) + struct.pack("<HI", 5, len(time)) + time)


@pytest.mark.parametrize(
    ("metadata", "start"),
    [
        (guan("Timestamp: 2024-05-31 22:39:11"), "2024-05-31T22:39:11"),
        (guan("Timestamp:2024-05-31T22:39:11+0100"), "2024-05-31T22:39:11+01:00"),
        (guan("Timestamp:2024-05-31T22:39:11.1234567"), "2024-05-31T22:39:11.123456"),
        (guan("TE:", "Samplerate: ", "Loc Position:", STAMP), "2024-05-31T22:39:11+00:00"),
        (guan(STAMP, "Note:an odd length"), "2024-05-31T22:39:11+00:00"),
        (guan(STAMP, "Note:an even length"), "2024-05-31T22:39:11+00:00"),
        (guan(STAMP) + b"\0" * 5, "2024-05-31T22:39:11+00:00"),
        (wamd(b"2016-10-23 19:55:50.250-05:00"), "2016-10-23T19:55:50.250000-05:00"),
        (wamd(b"2016-10-23 19:55:50+0100") + guan("Timestamp:?"), "2016-10-23T19:55:50+01:00"),
        (chunk(b"bext", (bytes(320) + b"2018:12:3112-40-06").ljust(602)), "2018-12-31T12:40:06"),
        (chunk(b"bext", bytes(602)), None),
    ],
    ids=range(11),
)
def test_metadata_that_is_off_its_specification_loses_nothing(desk, metadata, start):
    file, samples, _ = read(wav("a.wav", FMT, DATA, metadata))
    np.testing.assert_array_equal(samples, SAMPLES)
    assert (file.start and file.start.isoformat(), file.oddity) == (start, None)


@pytest.mark.parametrize("riff_size", [None, 0, 36, 2**32 - 1])
@pytest.mark.parametrize("size", [0, 1000, 32_100, 2**32 - 1])
def test_a_wrong_size_costs_neither_audio_nor_metadata(desk, size, riff_size):
    audio = chunk(b"data", SAMPLES.tobytes(), size)
    file, samples, _ = read(wav("a.wav", FMT, audio, guan(STAMP), size=riff_size))
    np.testing.assert_array_equal(samples, SAMPLES)
    assert file.start.isoformat() == "2024-05-31T22:39:11+00:00"
    assert file.oddity


@pytest.mark.parametrize("counted", [32_000, 0])
def test_rf64_has_metadata_too_and_may_be_left_open(desk, counted):
    sizes = chunk(b"ds64", struct.pack("<3QI", 32_200, counted, counted // 2, 0))
    audio = chunk(b"data", SAMPLES.tobytes(), 2**32 - 1)
    name = wav("a.wav", sizes, FMT, audio, guan(STAMP), kind=b"RF64", size=2**32 - 1)
    file, samples, _ = read(name)
    np.testing.assert_array_equal(samples, SAMPLES)
    assert (file.start.year, bool(file.oddity)) == (2024, not counted)


def marker(blocks):
    return np.r_[[1 if blocks >> bit & 1 else -1 for bit in range(32)], np.zeros(224)]


def triggered(name, *stretches):
    """Each is audio, or a number of skipped blocks. The first marker can come after 234 frames."""
    stored = np.concatenate([marker(x) if isinstance(x, int) else x for x in stretches])
    return wav(name, FMT, chunk(b"data", stored.astype("<i2").tobytes()))


def test_a_triggered_file_gets_its_silence_back(desk):
    first, second = SAMPLES[:234], SAMPLES[:512]
    assert marker(5)[:4].tolist() == [1, -1, 1, -1]
    file, samples, items = read(triggered("20240501_053000T.WAV", first, 5, second, 70_000))
    np.testing.assert_array_equal(samples, np.r_[first, second])
    assert only(Gap, items) == [Gap(1280, "not_triggered"), Gap(70_000 * 256, "not_triggered")]
    assert (file.frames, file.oddity) == (746 + 70_005 * 256, None)
    with AudioFile("20240501_053000T.WAV") as file:
        expected = np.r_[first[200:], np.zeros(1280), second, np.zeros(174)]
        np.testing.assert_array_equal(32768 * file.read(200, 2000)[:, 0], expected)


def test_calls_in_a_triggered_file_have_real_times_and_go_to_raven_and_back(bittern):
    sound = to_int16(scene(256 * 190 / RATE_HZ, (2.1, 2.4, LOW_HZ)))
    name = triggered("card/20240501_053000T.WAV", np.zeros(234), 6250, sound)
    Path("site.yaml").write_text("detectors: {calls: {type: hilbert}}")
    assert "100.0 s" in bittern("replay", "card", "-c", "site.yaml", "-o", "out").stdout
    (row,) = bittern.table("detections", "out")
    assert float(row["start_s"]) == pytest.approx(102.115, abs=0.01)

    Path("card/all.txt").write_text(bittern("detections", "out", "--format", "raven").stdout)
    played_s = float(Path("card/all.txt").read_text().splitlines()[1].split("\t")[3])
    stored = soundfile.read(name)[0]
    assert played_s == pytest.approx(np.argmax(stored > 0.02) / RATE_HZ, abs=0.01)
    (recording,) = LabelReader().read(Path("card"))
    assert recording.calls[0].start_s == pytest.approx(float(row["start_s"]), abs=1e-5)
    (occasion,) = bittern.table("history", "out")
    assert occasion["effort_s"] == "103.1"


def test_a_triggered_recorders_silence_is_effort_only_within_the_schedule(bittern):
    triggered("20240501_050000T.WAV", np.zeros(234), 225_000, SAMPLES[:512])
    site = "station: {timezone: UTC}\ndetectors: {a: {type: energy}}\n"
    Path("site.yaml").write_text(site + "schedule: [{from: 5:45, to: 5:55}]")
    bittern("replay", ".", "-c", "site.yaml", "-o", "out")
    options = ["--occasion", "30min", "--from", "2024-05-01T05:00", "--to", "2024-05-01T06:00"]
    rows = bittern.table("history", "out", "--source", "a", *options)
    assert [(row["effort_s"], row["detected"]) for row in rows] == [("0.0", "NA"), ("600.0", "0")]

"""Finding audio files, reading them, and telling when they began."""

import os
import struct
from datetime import datetime
from pathlib import Path

import guano
import numpy as np
import pytest
import soundfile

from bittern.config import parse_zone
from bittern.errors import AudioError
from bittern.events import Audio, Gap
from bittern.sources.file import AudioFile
from bittern.sources.folders import find_audio
from bittern.sources.start_time import start_time
from scenes import RATE_HZ, only, scene, to_int16

MOTH = "Recorded at 19:31:30 03/09/2024 (UTC-0:30) by AudioMoth 24E144055E080032"


def read(path):
    with AudioFile(str(path)) as file:
        return file, list(file)


def samples_of(inputs):
    return np.concatenate([item.samples for item in only(Audio, inputs)])


@pytest.mark.parametrize(
    ("name", "timestamp", "comment", "zone", "expected"),
    [
        ("20210502_040000.WAV", "", "", None, "2021-05-02T04:00:00"),
        ("SM4_0+1_20210502$040000.wav", "", "", "Europe/Paris", "2021-05-02T04:00:00+02:00"),
        ("20210102-040000T.flac", "", "", "europe/paris", "2021-01-02T04:00:00+01:00"),
        ("Car340319_0_20150718_031633_453.wav", "", "", "UTC-5", "2015-07-18T03:16:33.453-05:00"),
        ("SwiftOne_20220719_000000_-0400.wav", "", "", "UTC", "2022-07-19T00:00:00-04:00"),
        ("20220719_000000-0001.wav", "", "", None, "2022-07-19T00:00:00"),
        ("20220719T000000Z.wav", "", "", "UTC+1", "2022-07-19T00:00:00+00:00"),
        ("20240903_193130.WAV", "", MOTH, "Europe/Paris", "2024-09-03T19:31:30-00:30"),
        ("a.wav", "2024-09-03T19:31:30", MOTH, None, "2024-09-03T19:31:30-00:30"),
        (
            "20210502_040000.wav",
            "2020-01-02 03:04:05.1234567+0100",
            "",
            "UTC",
            "2020-01-02T03:04:05.123456+01:00",
        ),
        ("20210502_040000.wav", "soon", "", None, "2021-05-02T04:00:00"),
        ("20240501_053000_Z1.wav", "2024-05-01", "", None, "2024-05-01T05:30:00"),
        ("a.wav", "2024-05-01T05:30:00-4:00", "", None, "2024-05-01T05:30:00-04:00"),
        ("5678.230601121500.wav", "", "", None, "2023-06-01T12:15:00"),
        ("20190305.181204100002.wav", "", "", "UTC+12", "2018-12-04T10:00:02+12:00"),
        ("20240601T050000-0400_REC.wav", "", "", "UTC", "2024-06-01T05:00:00-04:00"),
        ("a_20240601_050000_(-0400).wav", "", "", "UTC", "2024-06-01T05:00:00-04:00"),
        ("2024-06-01T05:00:00+02:00.wav", "", "", "UTC", "2024-06-01T05:00:00+02:00"),
        ("671629352.wav", "", "", "UTC", None),
        ("5B07C752.WAV", "", "", "UTC+1", "2018-05-25T08:20:34+00:00"),
        ("5B07C752.WAV", "", "Recorded at 08:20:34 25/05/2018 by", None, "2018-05-25T08:20:34Z"),
        ("60000001.WAV", "", "", "UTC", None),
        ("P__0__20161023_195550.wav", "", "", None, "2016-10-23T19:55:50"),
        ("S1_20220719_160624(-0400).wav", "", "", None, "2022-07-19T16:06:24-04:00"),
        ("201906 7T095935+1000_REC.wav", "", "", None, "2019-06-07T09:59:35+10:00"),
        ("pond 2024-05-31_22-39-11.flac", "", "", None, "2024-05-31T22:39:11"),
        ("20240501_053000.wav", "1970-01-01T00:03:00", "", None, "2024-05-01T05:30:00"),
        ("20211302_040000.wav", "", "", "UTC", None),
        ("120210502_040000.wav", "0001-01-01T00:00:00+10:00", "", "UTC", None),
    ],
)
def test_start_time(name, timestamp, comment, zone, expected):
    time = start_time(name, {"Timestamp": timestamp}, comment, zone and parse_zone(zone))
    assert (time and time.isoformat()) == (
        expected and datetime.fromisoformat(expected).isoformat()
    )


def test_guano_from_the_reference_library_is_read(write_audio):
    tagged = guano.GuanoFile(str(write_audio("a.wav", scene(0.1))))
    tagged["GUANO|Version"], tagged["Timestamp"] = (
        "1.0",
        datetime.fromisoformat("2024-05-31T22:39:11+02:00"),
    )
    tagged.write(make_backup=False)
    assert read("a.wav")[0].start.isoformat() == "2024-05-31T22:39:11+02:00"


@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_guano_is_found_after_an_odd_chunk(write_audio, padding):
    path, text = (
        write_audio("a.wav", scene(0.1)),
        b"GUANO|Version:1.0\r\nTimestamp:2024-05-31T22:39:11Z\0",
    )
    path.write_bytes(
        path.read_bytes()
        + b"odd \1\0\0\0x"
        + padding
        + b"guan"
        + struct.pack("<I", len(text))
        + text
    )
    assert read(path)[0].start.isoformat() == "2024-05-31T22:39:11+00:00"


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        *[
            ("a.wav", subtype)
            for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
        ],
        *[("a.flac", "PCM_24"), ("a.aiff", "PCM_16"), ("a.rf64", "PCM_16"), ("a.caf", "ALAC_16")],
        *[("a.ogg", "VORBIS"), ("a.mp3", "MPEG_LAYER_III")],
    ],
)
def test_every_format_gives_the_samples_that_soundfile_does(write_audio, name, subtype):
    path = write_audio(name, np.c_[scene(10, (1, 9, 1000)), scene(10, seed=1)], subtype=subtype)
    samples = samples_of(read(path)[1])
    full_scale = 1 if samples.dtype.kind == "f" else -float(np.iinfo(samples.dtype).min)
    np.testing.assert_allclose(samples / full_scale, soundfile.read(path)[0], atol=1e-7)


def test_samples_that_are_not_numbers_are_gaps(write_audio):
    samples = np.c_[scene(1), scene(1)]
    samples[:5, 0], samples[4000:6000:2, 1], samples[9000, 0] = np.nan, np.nan, np.inf
    _, inputs = read(write_audio("a.wav", samples, subtype="FLOAT"))
    assert [gap.length for gap in only(Gap, inputs)] == [5, 1999, 1]
    np.testing.assert_array_equal(
        samples_of(inputs), samples[np.r_[5:4000, 5999:9000, 9001:RATE_HZ]]
    )


@pytest.mark.parametrize("name", ["a.flac", "a.wav", "a.aiff", "a.rf64", "a.w64"])
def test_a_file_that_breaks_off_gives_what_it_has_and_says_so(write_audio, name):
    samples = to_int16(scene(10))
    path = write_audio(name, samples)
    os.truncate(path, path.stat().st_size // 2)
    file, inputs = read(path)
    got = samples_of(inputs)[:, 0]
    assert 4.5 < len(got) / RATE_HZ <= 5
    np.testing.assert_array_equal(got, samples[: len(got)])
    assert "only its first" in file.damage if name == "a.flac" else "shorter" in file.oddity


def test_files_that_cannot_be_used_say_why(write_audio):
    Path("empty.wav").touch()
    Path("zeros.wav").write_bytes(bytes(4096))
    os.mkfifo("pipe.wav")
    write_audio("slow.wav", scene(0.1), 999)
    write_audio("wide.wav", np.zeros((10, 33)))
    reasons = {
        "empty": "empty",
        "zeros": "damaged",
        "pipe": "neither",
        "slow": "999 Hz",
        "wide": "33",
        "gone": "no such",
    }
    for name, reason in reasons.items():
        with pytest.raises(AudioError, match=reason):
            AudioFile(f"{name}.wav")


def test_folders_are_searched_in_order_without_side_files_or_repeats(desk):
    names = [
        "b.WAV",
        "a/2.flac",
        "a/1.wav",
        "._b.WAV",
        ".Trash/c.wav",
        "__MACOSX/c.wav",
        "CONFIG.TXT",
    ]
    for path in (Path("card", name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    Path("card/a/loop").symlink_to(desk / "card")
    assert find_audio(["./card/", "card/b.WAV"], print) == [
        "./card/a/1.wav",
        "./card/a/2.flac",
        "./card/b.WAV",
    ]


@pytest.mark.parametrize("counted_bytes", [0, 32_000])
def test_audio_past_a_stale_header_is_read(write_audio, counted_bytes):
    samples = to_int16(scene(5))
    path = write_audio("a.wav", samples)
    content = bytearray(path.read_bytes())
    content[4:8], content[40:44] = (
        struct.pack("<I", 36 + counted_bytes),
        struct.pack("<I", counted_bytes),
    )
    path.write_bytes(content)
    file, inputs = read(path)
    np.testing.assert_array_equal(samples_of(inputs)[:, 0], samples)
    assert "not closed properly" in file.oddity


@pytest.mark.parametrize(
    "trailer", [bytes(100_000), b"TAG" + b"x" * 125, b"junk\0\x20\0\0" + b"x" * 8192], ids=len
)
def test_padding_and_tags_after_the_audio_are_not_audio(write_audio, trailer):
    path = write_audio("a.wav", scene(1))
    path.write_bytes(path.read_bytes() + trailer)
    file, inputs = read(path)
    assert (len(samples_of(inputs)), file.oddity) == (RATE_HZ, None)


def test_a_hole_that_the_decoder_passes_over_is_damage(write_audio):
    path = write_audio("a.ogg", scene(30))
    content = bytearray(path.read_bytes())
    content[40_000:60_000] = bytes(20_000)
    path.write_bytes(content)
    assert "later times may be early" in read(path)[0].damage


def test_clips_that_bittern_kept_are_used_only_when_asked_for(write_audio):
    for name in ("card/a.wav", "card/results/clips/b.wav"):
        write_audio(name, scene(0.1))
    Path("card/results/log.sqlite").touch()
    warnings = []
    assert find_audio(["card"], warnings.append) == ["card/a.wav"]
    assert find_audio(["card/results"], warnings.append) == ["card/results/clips/b.wav"]
    assert len(warnings) == 1

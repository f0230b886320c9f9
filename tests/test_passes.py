"""A bat survey from the command: passes, their clips and tables, and time-expanded files."""

import csv
import io
import struct
from pathlib import Path

import guano
import numpy as np
import pytest
import soundfile

from bittern import guano as our_guano
from bittern.config import preset_text
from bittern.events import Grouped, Trigger
from bittern.sources.file import AudioFile
from bittern_tools.labels.reading import Reader
from scenes import BAT_RATE_HZ, hear, only, scene, sweeps

PASSES_S = [1.0, 1.1, 1.2, 2.1], [3.3, 3.4, 3.5]
STRAY_S = [5.5, 5.6]


@pytest.fixture(scope="module")
def night():
    starts_s = [*PASSES_S[0], *PASSES_S[1], *STRAY_S]
    return sweeps(7, *((s, s + 0.005, 70_000, 45_000) for s in starts_s))


def tag(path, chunk):
    content = path.read_bytes() + chunk
    path.write_bytes(content[:4] + struct.pack("<I", len(content) - 8) + content[8:])
    return path


def test_each_pass_has_one_row_and_one_clip_in_its_nights_folder(bittern, write_audio, night):
    write_audio("20260612_013000.wav", night, BAT_RATE_HZ)
    done = bittern("replay", ".", "-c", "bats", "--timezone", "Europe/Paris", "-o", "out")
    assert not [line for line in done.stderr.splitlines() if "Warning" in line]
    calls, passes = (
        bittern.table("detections", "out"),
        bittern.table("detections", "out", "--groups"),
    )

    assert [row["calls"] for row in passes] == ["4", "3"]
    assert float(passes[0]["median_interval_s"]) == pytest.approx(0.1, abs=0.001)
    first, second = (row["group"] for row in passes)
    assert [row["group"] for row in calls] == [first] * 4 + [second] * 3 + [""] * 2
    intervals_s = [row["interval_s"] and round(float(row["interval_s"]), 2) for row in calls]
    assert intervals_s == ["", 0.1, 0.1, 0.9, "", 0.1, 0.1, "", ""]
    assert [row["clip"] for row in calls[3:8]] == [passes[0]["clip"], *[passes[1]["clip"]] * 3, ""]
    assert float(calls[0]["duration_s"]) == pytest.approx(0.005, abs=0.001)
    assert int(calls[0]["end_hz"]) < int(calls[0]["peak_hz"]) < int(calls[0]["start_hz"])

    clips = sorted(Path("out/clips").glob("*/*.wav"))
    assert [clip.parent.name for clip in clips] == ["2026-06-11"] * 2
    assert second in clips[1].name
    described = guano.GuanoFile(str(clips[1]))
    assert (described["Samplerate"], described["TE"]) == (BAT_RATE_HZ, 1)
    assert f"{described['Timestamp']:%d %H:%M:%S%z}" == "12 01:30:02+0200"
    assert described["Length"] == pytest.approx(1.205, abs=0.003)


def test_a_night_in_australia_is_one_folder_though_the_recorder_keeps_utc(
    bittern, write_audio, night
):
    for name in ("20260612_100000Z.wav", "20260612_170000Z.wav"):
        write_audio(name, night, BAT_RATE_HZ)
    placed = (
        preset_text("bats")
        .replace("latitude: ", "latitude: -27 ")
        .replace("longitude: ", "longitude: 153 ")
    )
    Path("site.yaml").write_text(placed)
    bittern("replay", ".", "-c", "site.yaml", "-o", "out")
    assert [folder.name for folder in Path("out/clips").iterdir()] == ["2026-06-12"]


def test_a_rule_fires_once_for_a_group_and_a_rule_for_any_sound_does_not():
    settings = """
    detectors: {calls: {type: hilbert}}
    groups: {bouts: {of: calls, min_calls: 2, max_gap: 500ms}}
    triggers: [{when: {source: bouts}}, {}]
    """
    events = hear(
        settings, scene(8, (2, 2.1, 1000), (2.5, 3.9, 1000), (4.2, 4.3, 1000), (6, 6.1, 1000))
    )
    assert [trigger.rule for trigger in only(Trigger, events)] == [2, 2, 1, 2, 2]
    assert only(Grouped, events)[-1].calls == 3


def wamd(factor):
    return b"wamd" + struct.pack("<IHIH", 8, 0x0F, 2, factor)


@pytest.mark.parametrize(
    ("header_hz", "chunk", "option"),
    [
        (38_400, our_guano.to_chunk({"TE": "10", "Samplerate": "384000"}), 1),
        (38_400, our_guano.to_chunk({"TE": "10", "Samplerate": "38400"}), 5),
        (38_400, our_guano.to_chunk({"TE": "10"}) + wamd(10), 10),
        (38_400, wamd(10), 1),
        (38_400, our_guano.to_chunk({"Samplerate": "384000"}), 1),
        (38_400, b"", 10),
        (384_000, our_guano.to_chunk({"TE": "10", "Samplerate": "384000"}), 1),
        (384_000, b"", 10),
    ],
)
def test_time_expansion_is_applied_once(write_audio, header_hz, chunk, option):
    path = tag(write_audio("slow.wav", np.zeros(100), header_hz), chunk)
    with AudioFile(str(path), time_expansion=option) as file:
        assert file.format.rate_hz == 384_000


def test_a_slowed_file_gives_the_same_calls_and_raven_gets_them_as_it_shows_them(
    bittern, write_audio, night
):
    write_audio("true/a.wav", night, BAT_RATE_HZ)
    slow = write_audio("slow/a.wav", night, BAT_RATE_HZ // 10)
    bittern("replay", "true", "-c", "bats", "-o", "one")
    bittern("replay", "slow", "-c", "bats", "--time-expansion", 10, "-o", "two")
    measured = [
        [(row["start_s"], row["peak_hz"]) for row in bittern.table("detections", folder)]
        for folder in ("one", "two")
    ]
    assert measured[0] == measured[1] != []
    assert {soundfile.info(clip).samplerate for clip in Path("two").rglob("*.wav")} == {BAT_RATE_HZ}

    table = bittern("detections", "two", "--format", "raven").stdout
    first = next(csv.DictReader(io.StringIO(table), delimiter="\t"))
    assert float(first["Begin Time (s)"]) == pytest.approx(10, abs=0.01)
    assert float(first["High Freq (Hz)"]) == pytest.approx(7000, abs=300)
    Path("slow/a.selections.txt").write_text(table)
    tag(slow, wamd(10))
    assert Reader().labelled([Path("slow")])[0].calls[0].start_s == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize("preset", ["bats", "mice"])
def test_audio_that_is_too_slow_is_named_as_the_cause_and_is_not_listening(
    bittern, write_audio, preset
):
    insects = scene(3, *((s, s + 0.02, 18_000) for s in (1.1, 1.3, 1.5, 1.7)), rate_hz=44_100)
    done = bittern("replay", write_audio("a.wav", insects, 44_100), "-c", preset, "-o", "out")
    assert "nothing above 22050 Hz" in done.stderr
    assert "--time-expansion" in done.stderr
    assert "0.0 s of audio" in done.stdout
    assert not bittern.table("detections", "out")


def test_a_station_that_could_hear_nothing_refuses_to_run(bittern):
    Path("site.yaml").write_text(preset_text("bats").replace("384000", "48000"))
    assert "sample_rate_hz" in bittern.refusal("run", "-c", "site.yaml", "-o", "out")

"""`bittern replay` and `bittern detections`, as a user runs them."""

import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import guano
import numpy as np
import pytest
import scipy.signal
import soundfile

from bittern.sources.file import AudioFile
from bittern_tools.benchmark.speed import command_usage, write_joined
from replays import SITE, TWO_CALLS, clip_files, query, replayer
from scenes import HIGH_HZ, LOW_HZ, RATE_HZ, scene, setup_from, to_int16, tone_model
from tiers import by_tier


@pytest.fixture
def replay(bittern):
    return replayer(bittern)


def test_a_file_becomes_rows_and_clips(replay, bittern, write_audio):
    write_audio("card/20240601_050000.wav", TWO_CALLS)
    done = replay("card")
    assert "4 detections" in done.stdout
    assert "2 clips" in done.stdout
    assert done.stderr.startswith("Took")

    rows = bittern.table("detections", "out", "--format", "csv")
    assert [(row["source"], row["label"]) for row in rows] == [
        ("tones", "low"),
        ("calls", ""),
        ("tones", "high"),
        ("calls", ""),
    ]
    clip = rows[2]["clip"]
    assert list(rows[2].items()) == [
        ("time_utc", "2024-06-01T03:00:07.000Z"),
        ("file", "card/20240601_050000.wav"),
        ("start_s", "7.000000"),
        ("end_s", "7.500000"),
        ("channel", "1"),
        ("low_hz", "100"),
        ("high_hz", "7000"),
        ("source", "tones"),
        ("label", "high"),
        ("score", rows[2]["score"]),
        ("clip", rows[3]["clip"]),
        ("station", "marsh-01"),
        ("time_local", "2024-06-01T05:00:07.000+02:00"),
        ("common_name", "Common high"),
        ("scientific_name", "Sinus purus"),
        ("clock", ""),
        ("event", clip.split("_")[-2]),
        ("duration_s", "0.500000"),
        *((column, "") for column in ["start_hz", "end_hz", "peak_hz", "group", "interval_s"]),
        ("verdict", ""),
        ("true_label", ""),
    ]
    assert clip.startswith("clips/2024-06-01/marsh-01_20240601_050006_high_")
    np.testing.assert_array_equal(
        soundfile.read(f"out/{clip}", dtype="int16")[0], TWO_CALLS[96_000:136_000]
    )

    tags = guano.GuanoFile(f"out/{clip}", strict=True)
    assert tags["Timestamp"] == datetime.fromisoformat("2024-06-01T05:00:06+02:00")
    assert (tags["Loc Position"], tags["Length"], tags["Species Auto ID"]) == (
        (43.12, 6.13),
        2.5,
        "high",
    )

    assert query("SELECT start_sample, end_sample, gap FROM effort") == [(0, 160_000, None)]
    assert query("SELECT rule, label FROM triggers") == [(1, "low"), (1, "high")]
    ((settings, sha256),) = query("SELECT settings, model_sha256 FROM setups, classifiers")
    assert json.loads(settings)["detectors"]["calls"]["threshold_db"] == 12
    assert sha256 == setup_from(SITE).models["tones"].sha256
    assert sorted(path.name for path in Path("out").glob("log*")) == ["log.sqlite"]


def test_times_are_never_guessed_and_count_real_seconds(replay, bittern, write_audio):
    write_audio("card/20241027_015955.wav", TWO_CALLS)
    write_audio("card/undated.wav", TWO_CALLS)
    settings = "classifiers: {tones: {model: tones.tflite}}"
    assert "no zone" in replay("card", settings=settings).stderr
    times = [(row["time_utc"], row["time_local"]) for row in bittern.table("detections", "out")]
    assert times == [
        ("", "2024-10-27T01:59:57.000"),
        ("", "2024-10-27T02:00:02.000"),
        ("", ""),
        ("", ""),
    ]

    write_audio("20240331_005955.wav", TWO_CALLS)
    replay("20240331_005955.wav", "--timezone", "Europe/London", settings=settings, output="spring")
    row = bittern.table("detections", "spring")[1]
    assert (row["time_utc"], row["time_local"]) == (
        "2024-03-31T01:00:02.000Z",
        "2024-03-31T02:00:02.000+01:00",
    )


@pytest.mark.parametrize(
    ("subtype", "action", "suffix", "clip_subtype"),
    [
        ("PCM_24", "", ".wav", "PCM_24"),
        ("PCM_32", "", ".wav", "PCM_32"),
        ("FLOAT", "", ".wav", "FLOAT"),
        ("PCM_16", "format: flac", ".flac", "PCM_16"),
        ("PCM_24", "format: flac", ".flac", "PCM_24"),
        ("FLOAT", "format: flac", ".wav", "FLOAT"),
        ("PCM_24", "bits: 16", ".wav", "PCM_16"),
        ("FLOAT", "bits: 24", ".wav", "PCM_24"),
        ("PCM_16", "bits: 24", ".wav", "PCM_24"),
    ],
)
def test_clips_lose_nothing_unless_asked_to(
    replay, write_audio, subtype, action, suffix, clip_subtype
):
    samples = np.c_[
        scene(3.0000625, (1.1, 1.3, LOW_HZ)), scene(3.0000625, seed=1), scene(3.0000625, seed=2)
    ]
    source = write_audio("20240601_050000.wav", samples, subtype=subtype)
    replay(source, settings=SITE.replace("before: 1s, after: 1s", action))
    (clip,) = Path("out/clips").rglob("*.*")
    assert (clip.suffix, soundfile.info(clip).subtype) == (suffix, clip_subtype)
    half_step = 2.0 ** -int(action[-2:]) if "bits" in action else 0
    np.testing.assert_allclose(
        soundfile.read(clip)[0], soundfile.read(source)[0], rtol=0, atol=half_step
    )
    with AudioFile(str(clip.rename(f"renamed{suffix}"))) as reread:
        assert reread.start.isoformat() == "2024-06-01T05:00:00+02:00"


def test_rules_span_files_whatever_the_jobs_and_the_names(replay, bittern, write_audio):
    settings = SITE.replace("source: tones}", "label: low, count: 2, within: 11s}, cooldown: 25s")
    for number, prefix in enumerate("fedcba"):
        write_audio(f"card/{prefix}_20240601_0500{number}0.flac", TWO_CALLS)
    write_audio("card/undated.wav", TWO_CALLS)
    replay("card", "--jobs", 1, settings=settings, output="one")
    replay("card", "--jobs", 3, settings=settings, output="three")
    replay(*sorted(Path("card").glob("[d-f]*")), settings=settings, output="resumed")
    replay("card", settings=settings, output="resumed")

    assert sorted(Path(name).name[18:24] for name in clip_files("one")) == ["050011", "050041"]
    for other in ("three", "resumed"):
        assert bittern.table("detections", other) == bittern.table("detections", "one")
        assert clip_files(other) == clip_files("one")


def test_recorders_that_ran_side_by_side_do_not_silence_each_other(replay, write_audio):
    for name in ("north_20240601_050000.wav", "south_20240601_050003.wav"):
        write_audio(f"card/{name}", TWO_CALLS)
    for name in ("20240601/20240601_235950.wav", "20240602/20240602_000000.wav"):
        write_audio(f"card/east/{name}", TWO_CALLS)
    replay("card", settings=SITE.replace("source: tones}", "source: tones}, cooldown: 1d"))
    assert len(clip_files()) == 3


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_files_are_named_and_the_rest_are_replayed(replay, bittern, write_audio, jobs):
    Path("card").mkdir()
    Path("card/a-text.wav").write_text("not audio")
    Path("card/b-link.wav").symlink_to("nowhere")
    os.truncate(write_audio("card/c-cut.flac", TWO_CALLS), 60_000)
    write_audio("card/d-good.wav", TWO_CALLS)
    for _ in range(2):
        errors = replay("card", "--jobs", jobs, status=1).stderr
        assert [errors.count(name) for name in ("a-text", "b-link", "c-cut", "d-good")] == [
            1,
            1,
            1,
            0,
        ]
    labelled = [
        (row["file"], row["label"]) for row in bittern.table("detections", "out") if row["label"]
    ]
    assert labelled == [
        ("card/c-cut.flac", "low"),
        ("card/d-good.wav", "low"),
        ("card/d-good.wav", "high"),
    ]


def test_odd_audio_is_analysed(replay, bittern, write_audio):
    holed = scene(10, (7.1, 7.3, HIGH_HZ))
    holed[RATE_HZ : 2 * RATE_HZ] = np.nan
    write_audio("card/holed.wav", holed, subtype="FLOAT")
    write_audio("card/all-nan.wav", np.full(100, np.nan), subtype="FLOAT")
    write_audio(
        "card/huge.wav", np.full(9000, 3e38) * np.sign(scene(9000 / RATE_HZ)), subtype="FLOAT"
    )
    write_audio("card/none.wav", np.zeros(0))
    write_audio("card/one.wav", np.zeros(1))
    write_audio("card/short.wav", scene(0.2, (0.1, 0.15, LOW_HZ)))
    for name in ("odd-1", "odd-2"):
        write_audio(f"card/{name}.wav", scene(3, (2.1, 2.3, LOW_HZ), rate_hz=7919), 7919)
    assert replay("card").stderr.count("holds nothing above 3960 Hz") == 1
    found = [
        (Path(r["file"]).stem, round(float(r["start_s"]), 2))
        for r in bittern.table("detections", "out")
        if r["label"]
    ]
    assert found == [("holed", 7), ("odd-1", 2), ("odd-2", 2), ("short", 0)]
    listened = (
        "SELECT start_s, end_s FROM shown_effort WHERE file = 'card/holed.wav' AND gap IS NULL"
    )
    assert query(listened) == [(0, 1), (2, 10)]


def test_users_text_stays_text(replay, bittern, write_audio):
    labels = ["=cmd|'/c calc'!A1", "../x:y?\nTimestamp: 1999" + "é" * 300]
    Path("tones.tflite").write_bytes(tone_model(labels))
    name = os.fsdecode(b"@odd\xff,'name.wav")
    write_audio(name, TWO_CALLS)
    replay(name, settings=SITE.replace("marsh-01", "'+a/b*'"), output="out ?#%")
    rows = [row for row in bittern.table("detections", "out ?#%") if row["label"]]
    assert [row["label"] for row in rows] == [f"'{labels[0]}", labels[1]]
    assert (rows[0]["file"], rows[0]["station"]) == ("'@odd\\xff,'name.wav", "'+a/b*")
    for row in rows:
        clip = Path("out ?#%", row["clip"])
        assert clip.parent == Path("out ?#%/clips/undated")
        assert not set(clip.name) & set('"*/:<>?\\|\n')
        assert "Timestamp" not in guano.GuanoFile(str(clip))


def test_model_replaces_the_classifier_and_paths_start_from_the_settings(bittern, write_audio):
    write_audio("a.wav", TWO_CALLS)
    bittern("replay", "a.wav", "--model", "tones.tflite", "-o", "out")
    labelled = [
        (row["source"], row["label"]) for row in bittern.table("detections", "out") if row["label"]
    ]
    assert labelled == [("birds", "low"), ("birds", "high")]

    Path("site").mkdir()
    Path("tones.tflite").rename("site/tones.tflite")
    Path("site/site.yaml").write_text(SITE)
    assert "4 detections" in bittern("replay", "a.wav", "-c", "site/site.yaml", "-o", "out").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay a.wav", "Missing option '-o'"),
        ("replay b.wav -o out", "no file or folder 'b.wav'"),
        ("replay empty -o out", "no audio files in empty"),
        ("replay a.wav -o a.wav", "must be a folder"),
        ("replay a.wav -o a.wav/out", "Not a directory"),
        ("replay a.wav -o out -c bird", "did you mean 'birds'"),
        ("replay a.wav -o out -c tones.tflite", "not text"),
        ("replay a.wav -o out --model a.wav", "not a TFLite model"),
        ("replay a.wav -o out --model provense", "did you mean 'provence'"),
        ("replay a.wav -o out --jobs 0", "not in the range"),
        ("replay a.wav -o out --timezone Mars", "not a time zone"),
        ("replay a.wav -o bad", "not a database"),
        ("detections bad", "not a database"),
        ("detections empty", "no log.sqlite"),
        ("init frogs", "no preset 'frogs'"),
    ],
)
def test_a_mistake_gets_one_sentence(bittern, write_audio, arguments, message):
    write_audio("a.wav", TWO_CALLS)
    Path("empty").mkdir()
    Path("bad").mkdir()
    Path("bad/log.sqlite").write_text("not a log" * 100)
    assert message in bittern.refusal(*arguments.split())
    assert not Path("out").exists()
    assert Path("bad/log.sqlite").read_text() == "not a log" * 100


def test_memory_does_not_grow_with_the_length_of_a_file(desk):
    song = [(0.2 * note, 0.2 * note + 0.1, 3000 + 300 * (note % 5)) for note in range(5, 40)]
    clips = [to_int16(scene(10, *song, rate_hz=44_100))]
    short, long = (
        command_usage(
            "replay", write_joined(clips, 44_100, seconds, desk / "a.wav"), desk / "out"
        ).resident_mb
        for seconds in (60, by_tier(900, 3600, 36_000))
    )
    (desk / "a.wav").unlink()
    assert long < short + 3


def test_replay_imports_nothing_heavy(write_audio):
    write_audio("a.wav", TWO_CALLS)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "bittern_tools",
        "replay",
        "a.wav",
        "-o",
        "out",
    ]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "soundfile" in packages
    assert not packages & {"scipy", "sklearn", "tensorflow", "keras"}


def test_replay_warns_of_audio_that_was_resampled_upwards(bittern, write_audio):
    Path("bats.yaml").write_text("detectors: {bats: {type: energy, band_hz: [20k, 120k]}}")
    write_audio("up.wav", scipy.signal.resample_poly(scene(2, rate_hz=48_000), 16, 3), 256_000)
    write_audio("true.wav", scene(2, (0, 2, 9000, 0.5), rate_hz=256_000), 256_000)
    assert "as if resampled" in bittern("replay", "up.wav", "-c", "bats.yaml", "-o", "out").stderr
    assert "Warning" not in bittern("replay", "true.wav", "-c", "bats.yaml", "-o", "out").stderr

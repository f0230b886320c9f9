"""The accuracy targets, on the public recordings in BITTERN_DATA."""

import csv
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile

from bittern.sources.file import AudioFile
from bittern_tools.labels.reading import Reader
from tiers import by_tier, slow, soak


def evaluated(bittern, *arguments):
    rows = bittern.table("evaluate", *arguments, "--format", "csv")
    return {row["measure"]: float(row["value"]) for row in rows}


def test_the_song_preset_finds_the_finchs_syllables(data, bittern):
    assert evaluated(bittern, data / "finch", "-c", "song")["f1"] >= 0.98


@pytest.mark.parametrize("part", ["train", "test"])
def test_the_birds_detector_touches_calls_and_stays_shut_otherwise(data, bittern, part):
    figures = evaluated(bittern, data / "birds" / part)
    assert figures["calls_touched"] >= 0.96
    assert figures["open_on_empty"] <= 0.15


@pytest.mark.parametrize(
    ("preset", "folder"), [("whales", "right-whale/test"), ("primates", "gibbon/test")]
)
def test_a_presets_detector_hears_its_animals(data, bittern, preset, folder):
    bittern("replay", data / folder, "-c", preset, "-o", "out")
    heard = {row["file"] for row in bittern.table("detections", "out")}
    clips = Reader().labelled([data / folder])
    assert np.mean([c.path in heard for c in clips if {"upcall", "gibbon"} & set(c.labels)]) >= 0.9


@pytest.mark.parametrize(("preset", "target"), [("bats", 0.86), ("mice", 0.92)])
def test_an_ultrasonic_preset_reaches_its_target(data, bittern, preset, target):
    assert evaluated(bittern, data / preset, "-c", preset)["f1"] >= target


def test_every_loud_click_of_the_sperm_whale_is_marked(data, bittern):
    audio, rate_hz = soundfile.read(data / "clicks/sperm-whale.wav")
    sharp = np.abs(np.diff(audio))
    loud, _ = scipy.signal.find_peaks(sharp, sharp.max() / 5, distance=rate_hz // 20)
    bittern("replay", data / "clicks", "-c", "clicks", "-o", "out")
    marks_s = np.array([row["start_s"] for row in bittern.table("detections", "out")], float)
    assert len(loud) >= 10
    assert (
        np.abs(loud[:, None] / rate_hz - marks_s).min(axis=1).max() < 0.005
    )  # Some last that long.


def test_the_arrays_delays_are_the_published_ones(data, bittern):
    rows = bittern.table("locate", data / "array", "--receivers", data / "array/receivers.csv")
    (call,) = (row for row in rows if 0.2 < float(row["start_s"]) < 0.5)
    delays_ms = [1000 * float(call[f"delay_{number}_s"]) for number in range(1, 7)]
    assert delays_ms == pytest.approx([0, 32.5, -2, 31.6, -8.6, 24], abs=1)


@pytest.mark.parametrize("seed", range(by_tier(1, 1, 5)))
def test_discovery_finds_the_finchs_units(data, bittern, seed):
    bittern("discover", data / "finch", "-o", "out", "--seed", seed)
    figures = evaluated(bittern, data / "finch", "--units", "out")
    assert figures["nmi"] >= 0.86
    assert 11 <= figures["units"] <= 16


@pytest.mark.parametrize("song", ["song-20151207", "song-20170116"])
def test_discovery_takes_the_humpbacks_clips_as_cut(data, bittern, song):
    done = bittern("discover", data / "humpback" / song, "-o", "out")
    assert "each file for one unit" in done.stderr
    assert evaluated(bittern, data / "humpback" / song, "--units", "out")["nmi"] >= 0.4


@soak
def test_a_model_of_discovered_units_finds_them_in_songs_that_it_has_not_heard(data, bittern):
    songs = sorted((data / "finch").glob("*.flac"))
    bittern("discover", *songs[:20], "-o", "units")
    bittern("train", "units", "-o", "units.tflite")
    bittern("replay", *songs[20:], "-c", "song", "--model", "units.tflite", "-o", "out")
    truth = {Path(each.path).name: each.calls for each in Reader().labelled([data / "finch"])}

    def touched(row):
        start_s, end_s = float(row["start_s"]), float(row["end_s"])
        name = Path(row["file"]).name
        return [
            (name, call) for call in truth[name] if call.start_s < end_s and call.end_s > start_s
        ]

    votes = defaultdict(Counter)
    with Path("units/units.csv").open() as file:
        for row in csv.DictReader(file):
            votes[row["label"]].update([call.label for _, call in touched(row)] or [""])
    meaning = {unit: counts.most_common(1)[0][0] for unit, counts in votes.items()}
    rows = [row for row in bittern.table("detections", "out") if meaning.get(row["label"])]
    right = [{x for x in touched(row) if x[1].label == meaning[row["label"]]} for row in rows]
    assert np.mean(list(map(bool, right))) >= 0.9
    assert len(set().union(*right)) >= 0.9 * sum(len(truth[song.name]) for song in songs[20:])
    assert np.median([float(row["duration_s"]) for row in rows]) < 0.3


@soak
def test_tuning_keeps_a_region_detector_and_holds_on_files_left_out(data, bittern):
    *_, left_out = next(
        line.split()
        for line in bittern("tune", data / "mice", "-c", "mice", "-o", "t.yaml").stdout.splitlines()
        if line.startswith("  all")
    )
    assert float(left_out) >= 0.9
    assert evaluated(bittern, data / "mice", "-c", "t.yaml")["f1"] >= 0.92


@slow
def test_tuning_reaches_its_target_on_the_meerkats(data, bittern):
    bittern("tune", data / "meerkat", "-o", "tuned.yaml")
    assert evaluated(bittern, data / "meerkat", "-c", "tuned.yaml")["f1"] >= 0.82


def test_the_shipped_model_knows_what_it_was_trained_on(data, bittern):
    """It has learnt from these clips, so this shows only that it is wired aright."""
    assert evaluated(bittern, data / "birds/test", "--model", "provence")["auc"] >= 0.99
    assert evaluated(bittern, data / "noise", "--model", "provence")["empty_clips_reported"] <= 0.05


@soak
@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("birds", {"auc": 0.94, "cmap": 0.71, "precision": 0.8, "recall": 0.5}),
        ("right-whale", {"auc": 0.975}),
        ("gibbon", {"auc": 0.98}),
    ],
)
def test_training_with_no_options_reaches_its_targets(data, bittern, name, targets):
    bittern("train", data / name / "train", "-o", "m.tflite")
    figures = evaluated(bittern, data / name / "test", "--model", "m.tflite")
    print(name, figures)
    assert {key: figures[key] for key, least in targets.items() if figures[key] < least} == {}
    assert Path("m.tflite").stat().st_size <= 400_000
    if name == "birds":
        noise = evaluated(bittern, data / "noise", "--model", "m.tflite")
        assert noise["empty_clips_reported"] <= 0.05


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("20210502_040000.WAV", "2021-05-02T04:00:00+00:00"),
        ("AUDIOMOTH.WAV", "2021-05-01T23:32:00+00:00"),
        ("AUDIOMOTH.flac", "2021-05-01T23:32:00+00:00"),
        ("AudiomothNoBatCalls.WAV", "2024-09-03T19:31:30+01:00"),
        ("AUDIOMOTH.mp3", "2021-05-01T23:32:00+00:00"),
        ("Car340319-2015-Pass1-G2-16701_0_20150718_031633_453.wav", "2015-07-18T03:16:33.453000"),
        ("A101_3.WAV", "2018-12-31T12:40:06"),
        ("0166_20240531_223911.wav", "2024-05-31T22:39:11"),
    ],
)
def test_recorders_files_give_their_start(data, name, start):
    with AudioFile(str(data / "recorders" / name)) as file:
        assert file.start.isoformat() == start


def test_every_kind_of_recording_replays_alike_with_any_jobs(data, bittern):
    folders = [
        data / name
        for name in ("recorders", "bats", "mice", "meerkat", "noise", "array", "birds/test")
    ]
    for jobs in (1, 2):
        bittern("replay", *folders, "-o", f"out{jobs}", "--jobs", jobs)
    rows = bittern.table("detections", "out1")
    assert len(rows) > 1000
    assert rows == bittern.table("detections", "out2")

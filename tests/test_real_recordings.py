"""The accuracy targets, on the public recordings in BITTERN_DATA."""

import json

import pytest

from bittern.model import load_model
from bittern.sources.file import AudioFile
from bittern_tools.benchmark import accuracy
from tiers import SOAK


def test_the_song_preset_finds_the_finchs_syllables(data):
    assert accuracy.song_f1(data / "finch") >= 0.98


@pytest.mark.parametrize("part", ["train", "test"])
def test_the_birds_detector_touches_calls_and_stays_shut_otherwise(data, part):
    touched, open_share = accuracy.bird_detector_shares(data / "birds" / part)
    assert touched >= 0.96
    assert open_share <= 0.15


def test_the_shipped_model_scores_what_its_card_says(data):
    model = load_model("provence")
    auc = accuracy.model_scores(data / "birds/test", model)["auc"]
    assert auc >= 0.92
    assert auc == pytest.approx(model.card.scores["test_auc"], abs=0.003)


@pytest.mark.skipif(not SOAK, reason="takes minutes: runs in the soak")
def test_training_with_no_options_reaches_the_target(data, bittern):
    bittern("train", data / "birds/train", "--test", data / "birds/test", "-o", "birds.tflite")
    assert json.loads(bittern("card", "birds.tflite").stdout)["scores"]["test_auc"] >= 0.92


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("20210502_040000.WAV", "2021-05-02T04:00:00+00:00"),
        ("AUDIOMOTH.WAV", "2021-05-01T23:32:00+00:00"),
        ("AUDIOMOTH.flac", "2021-05-01T23:32:00+00:00"),
        ("AudiomothNoBatCalls.WAV", "2024-09-03T19:31:30+01:00"),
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

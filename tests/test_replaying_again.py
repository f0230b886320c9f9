"""A second replay into a folder: after a first, an interruption or a failed write."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from bittern.outputs.log import write_log
from replays import SITE, TWO_CALLS, clip_files, query, replayer
from scenes import HIGH_HZ, LOW_HZ, scene
from tiers import by_tier


@pytest.fixture
def replay(bittern):
    return replayer(bittern)


def test_replaying_again_doubles_nothing_wherever_the_card_is(replay, bittern, write_audio):
    write_audio("card/a.wav", TWO_CALLS)
    replay("card")
    rows, clips = bittern.table("detections", "out"), clip_files()
    shutil.copytree("card", "mounted")
    assert "already in the log" in replay(".").stdout
    assert (bittern.table("detections", "out"), clip_files()) == (rows, clips)


def test_another_recorders_file_of_the_same_name_is_not_mistaken_for_it(
    replay, bittern, write_audio
):
    for seed in (1, 2):
        samples = scene(10, (2.1, 2.3, LOW_HZ), (7.1, 7.3, HIGH_HZ), seed=seed)
        replay(write_audio("20240601_050000.wav", samples))
    assert (len(bittern.table("detections", "out")), len(clip_files())) == (8, 4)


def test_a_file_whose_copy_was_finished_later_counts_once(replay, bittern, write_audio):
    os.truncate(write_audio("a.wav", TWO_CALLS), 150_000)
    assert "shorter than its header" in replay("a.wav").stderr
    replay(write_audio("a.wav", TWO_CALLS))
    assert [row["label"] for row in bittern.table("detections", "out")] == ["low", "", "high", ""]


def test_other_settings_take_the_place_of_earlier_ones_and_destroy_nothing(
    replay, bittern, write_audio
):
    write_audio("a.wav", TWO_CALLS)
    replay("a.wav")
    rows, clips = bittern.table("detections", "out"), clip_files()
    assert "in place of" in replay("a.wav", settings="detectors: {other: {type: energy}}").stdout
    assert [row["source"] for row in bittern.table("detections", "out")] == ["other"] * 2
    assert len({row["settings"] for row in bittern.table("detections", "out", "--all")}) == 2
    replay("a.wav")
    assert (bittern.table("detections", "out"), clip_files()) == (rows, clips)


def test_the_log_has_one_writer_and_a_version(bittern, write_audio):
    write_audio("a.wav", TWO_CALLS)
    with write_log(Path("out")):
        assert "already writing" in bittern.refusal("replay", "a.wav", "-o", "out")
        assert bittern.table("detections", "out") == []
    query("PRAGMA user_version = 2")
    assert "upgrade Bittern" in bittern.refusal("detections", "out")


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_failed_write_is_reported_and_loses_nothing(replay, bittern, write_audio, kind):
    write_audio("a.wav", scene(60, (2.1, 2.3, LOW_HZ)))
    settings = SITE.replace("after: 1s", f"after: 50s, format: {kind}")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    assert "Error:" in replay("a.wav", settings=settings, status=2, preexec_fn=fill_the_disk).stderr
    assert (bittern.table("detections", "out"), clip_files()) == ([], {})
    replay("a.wav", settings=settings)
    assert (len(bittern.table("detections", "out")), len(clip_files())) == (2, 1)


@pytest.mark.parametrize("attempt", range(by_tier(1, 2, 15)))
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_stopped_replay_goes_on_to_the_same_result(replay, bittern, write_audio, stop, attempt):
    for number in range(8):
        write_audio(f"card/{number}.flac", np.tile(TWO_CALLS, 12))
    replay("card", output="whole")
    command = [
        *bittern.argv,
        "replay",
        "card",
        "-c",
        "site.yaml",
        "-o",
        "out",
        "-j",
        str(1 + attempt % 2),
    ]
    # Workers share these pipes, so reading them to the end also shows that none outlives the rest.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None and len(list(Path("out").rglob("*.wav"))) <= 7 * attempt:
            time.sleep(0.001)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    replay("card")
    assert bittern.table("detections", "out") == bittern.table("detections", "whole")
    assert clip_files() == clip_files("whole")

"""`demo`, `classify`, and the command line as a whole."""

import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np

from scenes import HIGH_HZ, LOW_HZ, scene


def test_the_demo_shows_what_its_log_holds(bittern):
    shown = bittern("demo").stdout
    rows = bittern.table("detections", "bittern-demo")
    named = [row for row in rows if row["label"]]
    assert "synthetic" in shown
    assert len(rows) > len(named) > 0
    for row in named:
        assert row["label"] in shown
        assert Path("bittern-demo", row["clip"]).is_file()
    bittern("demo")
    assert bittern.table("detections", "bittern-demo") == rows


def test_classify_gives_every_label_for_every_file(bittern, write_audio):
    write_audio("card/high.flac", np.c_[scene(90), scene(90, (80, 80.2, HIGH_HZ))])
    write_audio("card/low.wav", scene(0.2, (0.05, 0.15, LOW_HZ), rate_hz=48_000), 48_000)
    write_audio("card/quiet.wav", scene(2))
    Path("card/broken.wav").write_text("not audio")
    rows = bittern.table("classify", "card", "--model", "tones.tflite", status=1)
    assert list(rows[0]) == ["file", "label", "score"]
    assert [(row["file"], row["label"], round(float(row["score"]))) for row in rows] == [
        ("card/high.flac", "low", 0),
        ("card/high.flac", "high", 1),
        ("card/low.wav", "low", 1),
        ("card/low.wav", "high", 0),
        ("card/quiet.wav", "low", 0),
        ("card/quiet.wav", "high", 0),
    ]
    assert all(float(row["score"]) > 0 for row in rows)
    assert bittern.table("classify", "card", "--model", "tones.tflite", "-j", 2, status=1) == rows


def test_the_shipped_model_names_nothing_in_silence_or_hiss(bittern, write_audio):
    write_audio("card/silence.wav", np.zeros(100_000), 44_100)
    for rate_hz in (1000, 8000, 16_000, 22_050, 48_000):
        write_audio(f"card/{rate_hz}.wav", scene(30, rate_hz=rate_hz), rate_hz)
    assert max(float(row["score"]) for row in bittern.table("classify", "card")) < 0.5


def test_a_terminal_gets_a_progress_bar(bittern, write_audio):
    write_audio("a.wav", scene(5))
    ours, theirs = pty.openpty()
    command = [*bittern.argv, "replay", "a.wav", "-o", "out"]
    shown = b""
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"Replaying" in shown
    assert b"100%" in shown


def test_a_reader_that_stops_early_is_no_error(bittern, write_audio):
    for number in range(60):
        write_audio(f"card/{number}.wav", scene(0.1, rate_hz=44_100), 44_100)
    with subprocess.Popen(
        [*bittern.argv, "classify", "card"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""

"""Video and photos through real ffmpeg, from a source whose frames show their own time."""

import json
import os
import shlex
import shutil
import subprocess
import time
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alsa_rigs import microphone, running
from bittern.sources import reel
from bittern.sources.camera_programs import FFMPEG
from bittern.sources.mpegts import Frame, FrameSplitter
from bittern_tools.benchmark.alsa_file import PacedPipe, alsa_config
from bittern_tools.benchmark.filming import (
    calling,
    calls_heard_s,
    clock_picture,
    film,
    times_shown_s,
)
from rigs import Records, wait_for
from servers import free_port, is_listening
from tiers import need, slow

VIDEO = {"video": {"before": "2s", "after": "2s"}}
H264 = "-c:v libx264 -preset ultrafast -tune zerolatency -pix_fmt yuv420p -fps_mode vfr -g 25"


@pytest.fixture(scope="module")
def ffmpeg():
    return need(shutil.which("ffmpeg"), "ffmpeg")


@pytest.fixture
def epoch_s(ffmpeg, alsa):
    return time.time()


@pytest.fixture
def stand_in(desk, monkeypatch):
    """Puts a shell script on the PATH."""
    Path("bin").mkdir()
    monkeypatch.setenv("PATH", f"{desk / 'bin'}:{os.environ['PATH']}")

    def write(name, script):
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)

    return write


def streaming(epoch_s, *options):
    return shlex.join([*FFMPEG, *clock_picture(epoch_s), *H264.split(), *options])


def assert_in_step(filmed, video, calls):
    errors_s = filmed.errors_s(video)
    assert len(errors_s) == calls
    assert np.abs(errors_s).max() < 0.1


def test_two_close_calls_are_one_video_that_starts_early_and_keeps_in_step(desk, epoch_s, bittern):
    do = [VIDEO, {"photo": {"after": "0.7s"}}, "audio"]
    filmed = film(desk, epoch_s, {"ffmpeg_input": clock_picture(epoch_s)}, do, 13, 5, 6.5)
    (video,), photos, (clip,) = (
        [path for path in filmed.files if path.suffix == kind] for kind in (".mp4", ".jpg", ".wav")
    )
    shown_s = times_shown_s(video)
    assert 2 <= filmed.calls_s[0] - shown_s[0] < 3.2
    assert shown_s[-1] - filmed.calls_s[1] == pytest.approx(2.25, abs=0.15)
    assert_in_step(filmed, video, calls=2)
    photographed_s = [times_shown_s(photo)[0] for photo in photos]
    np.testing.assert_allclose(photographed_s, filmed.calls_s + 0.7, atol=0.1)

    rows = bittern.table("actions", "out")
    files = [video, photos[0], clip, video, photos[1], clip]
    assert [desk / "out" / row["clip"] for row in rows] == files
    assert all(rows[0]["event"] in path.name for path in files[:3])
    assert f"Bittern|Event: {rows[0]['event']}".encode() in video.read_bytes()
    assert not list(Path("out/clips/.unfinished").iterdir())


@slow
def test_a_long_video_is_cut_with_nothing_lost(desk, epoch_s):
    do = [{"video": {"before": "1s", "after": "2s", "max_length": "4s"}}]
    filmed = film(desk, epoch_s, {"ffmpeg_input": clock_picture(epoch_s)}, do, 12, 4, 6, 8)
    first, second = filmed.files
    assert times_shown_s(second)[0] <= times_shown_s(first)[-1] + 0.05
    assert_in_step(filmed, first, calls=2)
    assert_in_step(filmed, second, calls=1)


@slow
@pytest.mark.parametrize("fault", ["exit 1", "exec sleep 60"], ids=["dies", "hangs"])
def test_the_pi_camera_is_restarted_and_both_parts_keep_in_step(desk, epoch_s, stand_in, fault):
    stream = streaming(epoch_s, "-f", "mpegts", "-")
    first_run = f"touch ran; timeout 5 {stream}; {fault}"
    stand_in("rpicam-vid", f'echo "$@" > arguments; [ -e ran ] && exec {stream}; {first_run}')
    do = [{"video": {"before": "1s", "after": "20s"}}]
    filmed = film(desk, epoch_s, {"size": "640x480"}, do, 16, 3, 14)
    assert "--width 640 --height 480" in Path("arguments").read_text()
    assert Records("out").query("SELECT ended_by FROM clips") == [("no_camera",), ("end",)]
    for video in filmed.files:
        assert_in_step(filmed, video, calls=1)


def test_a_restart_within_the_pre_roll_does_not_lose_the_call(desk, epoch_s, stand_in):
    stream = streaming(epoch_s, "-f", "mpegts", "-")
    stand_in("rpicam-vid", f"[ -e ran ] && exec {stream}; touch ran; timeout 3 {stream}")
    filmed = film(desk, epoch_s, {}, [{"video": {"before": "6s", "after": "1s"}}], 9, 7)
    assert len(filmed.files) == 2
    assert_in_step(filmed, filmed.files[1], calls=1)
    assert filmed.calls_s[0] - times_shown_s(filmed.files[1])[0] > 1


@slow
def test_an_rtsp_camera_is_filmed_and_its_password_is_kept_from_the_log(desk, epoch_s, bittern):
    server, port = need(shutil.which("mediamtx"), "mediamtx"), free_port()
    others = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
    users = [
        {
            "user": "me",
            "pass": "hunter2",
            "permissions": [{"action": a} for a in ("publish", "read")],
        }
    ]
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "paths": {"cam": {}}}
    Path("rtsp.yml").write_text(json.dumps(settings | others | {"authInternalUsers": users}))
    url = f"rtsp://me:hunter2@127.0.0.1:{port}/cam"
    with ExitStack() as stack:
        publish = shlex.split(streaming(epoch_s, "-rtsp_transport", "tcp", "-f", "rtsp", url))
        for command in ([server, "rtsp.yml"], publish):
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=-3)).kill)
            wait_for(lambda: is_listening(port))
        filmed = film(desk, epoch_s, url, [VIDEO], 14, 9)
        (video,) = filmed.files
        assert filmed.calls_s[0] - times_shown_s(video)[0] >= 2
        assert_in_step(filmed, video, calls=1)
    assert b"hunter" not in Path("out/log.sqlite").read_bytes()
    environment = microphone(b"".join(calling(3)), Path("site.yaml").read_text())
    said = bittern("check", "-c", "site.yaml", status=1, env=environment).stdout
    assert "Connection refused" in said
    assert "hunter" not in said


def test_a_video_that_a_kill_cut_short_is_finished_at_the_next_start(desk, epoch_s, bittern):
    settings = {
        "audio": {"device": "testmic"},
        "camera": {"ffmpeg_input": clock_picture(epoch_s)},
        "detectors": {"calls": {"type": "hilbert"}},
        "triggers": [{"do": [{"video": {"before": "1s", "after": "1min"}}]}],
    }
    Path("site.yaml").write_text(json.dumps(settings))
    environment = alsa_config(Path(), Path("pipe"))
    with closing(PacedPipe(Path("pipe"), calling(30, 3))), running(environment):
        wait_for(lambda: any(p.stat().st_size > 3e5 for p in Path().glob("out/clips/.unf*/*.wav")))
    environment = microphone(b"".join(calling(2)), "audio: {device: testmic}")
    bittern("run", "-c", "site.yaml", "-o", "out", "--for", "1s", env=environment)
    ((path, ended_by),) = Records("out").query("SELECT path, ended_by FROM clips")
    (call_s,) = calls_heard_s(Path("out", path))
    assert ended_by == "interrupted"
    assert 1 <= call_s < len(times_shown_s(Path("out", path))) / 100 - 1
    assert not list(Path("out/clips/.unfinished").iterdir())


@slow
def test_a_video_is_finished_though_its_ffmpeg_was_told_to_stop(desk, epoch_s, ffmpeg, stand_in):
    once = f'case "$*" in *mp4*) mkdir {desk}/told && exit 255;; esac; exec {ffmpeg} "$@"'
    stand_in("ffmpeg", once)
    (video,) = film(desk, epoch_s, {"ffmpeg_input": clock_picture(epoch_s)}, [VIDEO], 6, 4).files
    assert Path("told").exists()
    assert len(calls_heard_s(video)) == 1


@slow
def test_a_video_that_cannot_be_finished_keeps_its_parts(desk, epoch_s, ffmpeg, stand_in):
    stand_in("ffmpeg", f'case "$*" in *mp4*) echo Broken >&2; exit 1;; esac; exec {ffmpeg} "$@"')
    assert not film(desk, epoch_s, {"ffmpeg_input": clock_picture(epoch_s)}, [VIDEO], 6, 4).files
    assert "could not be finished (Broken)" in Records("out").notices()
    Path("bin/ffmpeg").unlink()
    (video,) = film(desk, epoch_s, {}, ["audio"], 1).files
    assert len(calls_heard_s(video)) == 1


def test_the_camera_runs_only_while_a_rule_could_use_it(field, stand_in):
    stand_in("ffmpeg", "")
    stand_in("rpicam-vid", "echo $$ > pid; exec sleep 60")
    settings = """
station: {timezone: UTC}
audio: {sample_rate_hz: 16000}
schedule: [{from: "12:02", to: "12:04"}, {from: "12:06", to: "12:12"}]
detectors: {calls: {type: hilbert}}
triggers: [{when: {during: {from: "12:00", to: "12:08"}}, do: [video]}]
"""

    def is_running():
        pid = Path("pid").exists() and Path("pid").read_text().strip()
        return bool(pid) and Path("/proc", pid).exists()

    seen = []
    for minute, expected in [(1, False), (3, True), (5, False), (7, True), (10, False)]:
        field.at(60 * minute, lambda e=expected: seen.append(wait_for(lambda: is_running() == e)))
    field.run(settings, 660)
    assert len(seen) == 5


@pytest.fixture(scope="module")
def wrapping_stream(ffmpeg):
    """With reordered frames and sound, across the moment at which a stream's clock wraps."""
    sources = "-f lavfi -i testsrc=s=64x64:r=25:d=3 -f lavfi -i sine=d=3 -c:v libx264 -g 25"
    options = "-sc_threshold 0 -output_ts_offset 95441 -f mpegts -"
    command = [*FFMPEG, *sources.split(), *options.split()]
    return subprocess.run(command, capture_output=True, check=True).stdout


@given(cuts=st.lists(st.integers(0, 60_000), max_size=30))
def test_a_stream_gives_the_same_frames_however_it_arrives(wrapping_stream, cuts):
    splitter, edges = FrameSplitter(), [0, *sorted(cuts), None]
    pieces = [wrapping_stream[start:end] for start, end in pairwise(edges)]
    frames = [frame for piece in pieces for frame in splitter.feed(piece, 0)]
    assert wrapping_stream.startswith(splitter.header + b"".join(f.packets for f in frames))
    numbers = [round((frame.time_s - frames[0].time_s) * 25, 3) for frame in frames]
    assert len(set(numbers)) == 74
    assert set(numbers) < set(range(75))
    assert frames[0].time_s < 2**33 / 90_000 < frames[-1].time_s
    assert [n for n, frame in zip(numbers, frames, strict=True) if frame.is_key] == [0, 25, 50]


def test_a_reel_is_bounded_and_a_reader_that_falls_off_it_is_told(monkeypatch):
    monkeypatch.setattr(reel, "MOST_BYTES", 1000)
    film_reel = reel.Reel(hindsight_s=3600, delay_s=0.25)
    for second in range(20):
        film_reel.add(Frame(second, 100 + second + second % 3 / 10, second % 2 == 0, bytes(100)))
    cue = film_reel.cue(113.5, 114)
    assert (cue.start_s, len(cue.read(114)), cue.ends_at_s) == (111.75, 300, np.inf)
    assert film_reel.is_too_short
    for second in range(20, 26):
        film_reel.add(Frame(second, 100 + second, False, bytes(100)))
    assert cue.ends_at_s == 113.75

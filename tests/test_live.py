"""`bittern run` through real libasound, real file systems and real kills."""

import ctypes.util
import errno
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile

from bittern.config import AudioInput, preset_text
from bittern.sources.alsa import Alsa, libasound
from bittern.sources.device import MicrophoneError, OverrunError, UnfitMicrophoneError
from bittern_tools.benchmark.alsa_file import PERIODS_PER_S, PacedPipe, alsa_config
from bittern_tools.field.install import install, unit_text
from conftest import Bittern
from rigs import Records, wait_for
from scenes import HIGH_HZ, LOW_HZ, RATE_HZ, scene, to_int16
from tiers import by_tier, need, slow

SITE = """
audio: {device: testmic, sample_rate_hz: 16000}
detectors: {calls: {type: hilbert}, bands: {type: energy}}
classifiers: {tones: {model: tones.tflite}}
triggers: [{when: {source: tones}, do: [audio: {before: 1s, after: 1s, max_length: 4s}]}]
"""
SONG = to_int16(scene(10, *[(0.6 + second, 0.8 + second, LOW_HZ) for second in range(10)]))


@pytest.fixture(autouse=True)
def alsa(desk):
    need(ctypes.util.find_library("asound"), "libasound")


def periods(samples, rate_hz=RATE_HZ):
    return [period.tobytes() for period in samples.reshape(-1, rate_hz // PERIODS_PER_S)]


def microphone(raw_bytes, settings, more=""):
    Path("mic.raw").write_bytes(raw_bytes)
    Path("site.yaml").write_text(settings)
    return alsa_config(Path(), Path("mic.raw"), more)


@contextmanager
def running(environment, folder="out", *options):
    command = [*Bittern.argv, "run", "-c", "site.yaml", "-o", folder, *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as station:
        try:
            yield station
        finally:
            station.kill()
        assert "Traceback" not in station.stderr.read()


def state(bittern, folder="out"):
    done = subprocess.run([*bittern.argv, "status", folder, "--json"], capture_output=True)
    return json.loads(done.stdout or "{}").get("state")


def assert_same_results(bittern):
    live, replayed = (bittern.table("detections", folder) for folder in ("live", "replayed"))
    columns = ["start_s", "end_s", "channel", "low_hz", "high_hz", "source", "label", "score"]
    assert [[row[c] for c in columns] for row in live] == [
        [row[c] for c in columns] for row in replayed
    ]
    clips = [
        Records(folder).query("SELECT start_sample, end_sample, path FROM clips")
        for folder in ("live", "replayed")
    ]
    assert len(clips[0]) > 1
    for (*span, path), (*same_span, same_path) in zip(*clips, strict=True):
        assert span == same_span
        ours, theirs = soundfile.read(f"live/{path}")[0], soundfile.read(f"replayed/{same_path}")[0]
        np.testing.assert_array_equal(ours, theirs)
    return live


@pytest.mark.parametrize(("bits", "channels"), [(16, 1), (24, 2), (32, 3)])
def test_live_and_replay_give_the_same_detections_and_clips(bittern, write_audio, bits, channels):
    calls = [(2.1, 2.3, LOW_HZ), (7.1, 12, HIGH_HZ), (19.7, 21, LOW_HZ)]
    samples = np.stack([scene(20, *calls[n:], seed=n) for n in range(channels)], axis=1)
    raw = write_audio("a.raw", samples, subtype=f"PCM_{bits}", endian="little")
    write_audio("a.wav", samples, subtype=f"PCM_{bits}")
    settings = SITE.replace("testmic,", f"testmic, bits: {bits}, channels: {channels},")
    environment = microphone(raw.read_bytes(), settings)
    bittern("run", "-c", "site.yaml", "-o", "live", "--for", "20s", env=environment)
    bittern("replay", "a.wav", "-c", "site.yaml", "-o", "replayed")

    assert len(assert_same_results(bittern)) >= 9
    status = json.loads(bittern("status", "live", "--json").stdout)
    assert (status["state"], status["listened_s"], status["gaps"]) == ("stopped", 20, 0)
    assert f"{channels} x int{bits}" in bittern("status", "live").stdout


def test_real_birds_are_the_same_live_and_replayed(bittern, write_audio, data):
    clips = [soundfile.read(path)[0] for path in sorted((data / "birds/test").glob("*.flac"))[:40]]
    samples = to_int16(
        scipy.signal.resample_poly(np.concatenate(clips), 160, 147)[: 150 * 48_000] / 2
    )
    write_audio("a.wav", samples, 48_000)
    environment = microphone(
        samples.tobytes(), preset_text("birds").replace("device:", "device: testmic")
    )
    bittern("run", "-c", "site.yaml", "-o", "live", "--for", "150s", env=environment)
    bittern("replay", "a.wav", "-o", "replayed")
    assert len(assert_same_results(bittern)) > 100


def test_24_bits_in_a_32_bit_word_are_sign_extended(monkeypatch):
    values = np.resize(np.array([-1, 1, -(2**23), 2**23 - 1], np.int32), 2400)
    only_s24 = "pcm.s24 { type plug; slave { pcm testmic; format S24_LE } }"
    environment = microphone((values & 0xFFFFFF).tobytes(), "", only_s24)
    monkeypatch.setenv("ALSA_CONFIG_PATH", environment["ALSA_CONFIG_PATH"])
    with closing(Alsa(AudioInput(device="s24"))()) as device:
        np.testing.assert_array_equal(device.read().samples[:, 0], values * 256)


def test_no_samples_are_made_up_when_a_file_runs_short(monkeypatch):
    monkeypatch.setenv(
        "ALSA_CONFIG_PATH", microphone(SONG[:3000].tobytes(), "")["ALSA_CONFIG_PATH"]
    )
    with closing(Alsa(AudioInput(device="testmic"))()) as device:
        first, second, third = (device.read() for _ in range(3))
    np.testing.assert_array_equal(np.r_[first.samples, second.samples][:, 0], SONG[:3000])
    assert third is None


def test_alsas_errors_become_an_overrun_and_a_lost_microphone(monkeypatch):
    monkeypatch.setenv("ALSA_CONFIG_PATH", microphone(SONG.tobytes(), "")["ALSA_CONFIG_PATH"])
    with closing(Alsa(AudioInput(device="testmic"))()) as device:
        for code, error in [
            (errno.EPIPE, OverrunError),
            (errno.ESTRPIPE, OverrunError),
            (errno.ENODEV, MicrophoneError),
        ]:
            with monkeypatch.context() as fault:
                fault.setattr(libasound(), "snd_pcm_readi", lambda *_, code=code: -code)
                with pytest.raises(error):
                    device.read()
            assert device.read().samples.any()


def test_a_rate_that_the_microphone_lacks_is_refused_and_never_resampled(bittern):
    fixed = "pcm.fixed { type plug; slave { pcm testmic; rate 48000 } }"
    environment = microphone(
        SONG.tobytes(), "audio: {device: fixed, sample_rate_hz: 256000}", fixed
    )
    done = bittern("run", "-c", "site.yaml", "-o", "out", env=environment, status=2)
    assert "gives 48000 Hz, not 256000 Hz" in done.stderr
    assert "gives 48000 Hz" in bittern("check", "-c", "site.yaml", env=environment, status=1).stdout


def test_replay_warns_of_audio_that_was_resampled_upwards(bittern, write_audio):
    Path("bats.yaml").write_text("detectors: {bats: {type: energy, band_hz: [20k, 120k]}}")
    write_audio("up.wav", scipy.signal.resample_poly(scene(2, rate_hz=48_000), 16, 3), 256_000)
    write_audio("true.wav", scene(2, (0, 2, 9000, 0.5), rate_hz=256_000), 256_000)
    assert "as if resampled" in bittern("replay", "up.wav", "-c", "bats.yaml", "-o", "out").stderr
    assert "Warning" not in bittern("replay", "true.wav", "-c", "bats.yaml", "-o", "out").stderr


def test_a_late_card_is_found_by_its_name_and_never_a_decoy(bittern, desk):
    cards = f"""pcm.!hw {{ @args [ CARD ] @args.CARD {{ type string }} type file; slave.pcm null
        file "/dev/null"; format raw; infile {{ @func concat strings [ "{desk}/" $CARD ] }} }}"""
    environment = microphone(b"", SITE.replace("testmic", "'hw:CARD=UltraMic'"), cards)
    for decoy in ("0", "1", "Decoy"):
        Path(decoy).write_bytes(to_int16(scene(10, (2, 9, HIGH_HZ))).tobytes())
    with running(environment, "out", "--for", "10s") as station:
        wait_for(lambda: state(bittern) == "no_microphone")
        assert "no microphone" in bittern("status", "out").stdout
        assert "already writing" in bittern.refusal("run", "-c", "site.yaml", "-o", "out")
        Path("plugging").write_bytes(SONG.tobytes())
        Path("plugging").rename("UltraMic")
        assert station.wait(30) == 0
    assert [gap for _, gap in Records("out").effort()] == ["no_microphone", None]
    assert {row.label for row in Records("out").detections()} == {"", "low"}


def test_with_no_device_named_it_keeps_to_the_only_card(desk):
    def plug(number, name):
        Path(f"asound/card{number}/pcm0c").mkdir(parents=True)
        Path(f"asound/card{number}/id").write_text(f"{name}\n")

    unnamed = Alsa(AudioInput(), desk / "asound")
    plug(1, "UltraMic")
    assert unnamed.name() == "hw:CARD=UltraMic"
    plug(0, "Webcam")
    assert unnamed.name() == "hw:CARD=UltraMic"
    with pytest.raises(UnfitMicrophoneError, match="hw:CARD=UltraMic or hw:CARD=Webcam"):
        Alsa(AudioInput(), desk / "asound").name()


@pytest.mark.parametrize(
    ("raw", "status"), [(SONG.tobytes(), 0), (bytes(400_000), 1)], ids=["alive", "dead"]
)
def test_check_listens_to_the_microphone(bittern, raw, status):
    shown = bittern("check", "-c", "site.yaml", env=microphone(raw, SITE), status=status).stdout
    assert ("only zeros" in shown, "Ready to record" in shown) == (bool(status), not status)


def test_systemd_is_told_and_a_stop_is_clean(desk):
    Path("site.yaml").write_text(SITE)
    environment = alsa_config(desk, Path("pipe")) | {"NOTIFY_SOCKET": "notify"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(20)
        with (
            closing(PacedPipe(Path("pipe"), cycle(periods(SONG)))),
            running(environment) as station,
        ):
            messages = [systemd.recv(4096) for _ in range(4)]
            station.terminate()
            assert station.wait(20) == 0
    assert set(messages) == {b"READY=1\nWATCHDOG=1\nSTATUS=listening"}
    Records("out").assert_whole()
    assert Records("out").query("SELECT ended_by FROM clips") == [("end",)]


@slow
def test_the_unit_is_valid_and_is_installed_and_started(bittern, desk):
    Path("my 100% $site.yaml").write_text(SITE)
    text = bittern("install", "-c", "my 100% $site.yaml", "-o", "my data", "--print").stdout
    assert text == unit_text("my 100% $site.yaml", Path("my data"), "root")
    assert f'"{desk}/my 100%% $$site.yaml" "-o" "{desk}/my data"' in text
    Path("fstab").write_text(f"LABEL=BITTERN {desk} exfat nofail")
    text = unit_text("birds", Path("my data"), "root", Path("fstab"))
    assert f'ExecStartPre=-+systemctl restart "{desk}"' in text
    Path("systemctl").write_text('#!/bin/sh\necho "$@" >> asked\n')
    Path("systemctl").chmod(0o755)
    install(text, desk, "./systemctl")
    assert (
        Path("asked").read_text()
        == "daemon-reload\nenable bittern.service\nrestart bittern.service\n"
    )
    analyze = need(shutil.which("systemd-analyze"), "systemd-analyze")
    done = subprocess.run(
        [analyze, "verify", "--recursive-errors=no", "./bittern.service"], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


@slow
def test_a_sound_server_that_dies_and_returns_with_its_gain_set(bittern, desk):
    server = [
        need(shutil.which("pulseaudio"), "pulseaudio"),
        *("-n", "--exit-idle-time=-1", "--use-pid-file=no", "--log-level=error"),
        *("-L", "module-null-sink rate=16000 channels=1"),
        *("-L", f"module-native-protocol-unix auth-anonymous=1 socket={desk}/socket"),
    ]
    devices = "".join(
        f'{kind}.server {{ type pulse; server "unix:{desk}/socket" }}\n' for kind in ("pcm", "ctl")
    )
    environment = microphone(b"", SITE.replace("testmic,", "server, gain_percent: 60,"), devices)
    environment |= {"HOME": str(desk), "XDG_RUNTIME_DIR": str(desk)}
    with running(environment) as station:
        for _ in range(2):
            wait_for(lambda: state(bittern) in ("no_microphone", "stalled"))
            with subprocess.Popen(server, env=environment, stderr=subprocess.DEVNULL) as pulse:
                try:
                    wait_for(lambda: state(bittern) == "listening", 30)
                finally:
                    pulse.kill()
        station.terminate()
        assert station.wait(20) == 0
    assert [gap for _, gap in Records("out").effort()].count(None) == 2
    assert "gain 60%" in Records("out").notices()


@pytest.fixture
def sound_card(desk):
    """The environment in which the device `card` is the one in sound_card.c."""
    need(Path("/usr/include/alsa/pcm_external.h").exists(), "ALSA's headers")
    source = Path(__file__).with_name("sound_card.c")
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", source, "-o", "card.so", "-lasound"], check=True
    )
    return alsa_config(
        desk, Path(os.devnull), f'pcm_type.card.lib "{desk}/card.so"\npcm.card.type card'
    )


def frame_number_errors(records):
    """For each clip, how far its frames' own numbers lie from where the log puts them."""
    errors = []
    for start, path in records.query("SELECT start_sample, path FROM clips"):
        numbers = soundfile.read(records.folder / path, dtype="int32")[0][:, 1]
        assert (np.diff(numbers) == 1).all()
        errors.append(int(numbers[0]) - start)
    return errors


KEEP_ALL = """
audio: {device: card, sample_rate_hz: 384000, channels: 2, analyse_channel: 1}
detectors: {bats: {type: energy, band_hz: [15k, 120k]}}
classifiers: {birds: {model: provence}}
triggers: [{when: {source: schedule}, do: [audio: {max_length: 10s}]}]
"""


@slow
def test_384_khz_in_real_time_beside_busy_processes_loses_no_sample(bittern, sound_card):
    seconds = by_tier(0, 20, 600)
    Path("site.yaml").write_text(KEEP_ALL)
    with ExitStack() as stack:
        for _ in range(2):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        bittern("run", "-c", "site.yaml", "-o", "out", "--for", f"{seconds}s", env=sound_card)
    records = Records("out")
    assert records.query("SELECT start_sample, end_sample, gap FROM effort") == [
        (0, seconds * 384_000, None)
    ]
    errors = frame_number_errors(records)
    assert errors == errors[:1] * (seconds // 10)
    shutil.rmtree("out")


@slow
def test_later_times_are_right_after_a_real_overrun(bittern, sound_card):
    Path("site.yaml").write_text(KEEP_ALL)
    with running(sound_card, "out", "--for", "4s") as station:
        wait_for(lambda: state(bittern) == "listening")
        station.send_signal(signal.SIGSTOP)
        time.sleep(5)
        station.send_signal(signal.SIGCONT)
        assert station.wait(30) == 0
    assert [gap for _, gap in Records("out").effort()] == [None, "overrun", None]
    assert np.abs(frame_number_errors(Records("out"))).max() < 0.05 * 384_000


@slow
def test_a_card_is_read_in_whole_periods(monkeypatch, sound_card):
    monkeypatch.setenv("ALSA_CONFIG_PATH", sound_card["ALSA_CONFIG_PATH"])
    with closing(Alsa(AudioInput(device="card", channels=2))()) as device:
        lengths = [len(reading.samples) for _ in range(20) if (reading := device.read())]
    assert np.median(lengths) > 2000


def test_a_lost_terminal_does_not_stop_it(bittern):
    command = [*bittern.argv, "run", "-c", "site.yaml", "-o", "out", "--for", "5s"]
    with Path("/dev/full").open("w") as full:
        subprocess.run(command, env=microphone(SONG.tobytes(), SITE), stderr=full, check=False)
    assert Records("out").query("SELECT end_sample FROM effort") == [(5 * RATE_HZ,)]


def assert_lost_under_5_s(records, sent_s, streams_before):
    """Of the first stream after those that were there before."""
    for table in ("clips", "detections"):
        sql = f"SELECT max(end_sample) FROM {table} WHERE stream = {streams_before + 1}"
        assert sent_s - (records.query(sql)[0][0] or 0) / RATE_HZ <= 5, table


def restart(bittern, folder):
    Path("mic.raw").write_bytes(SONG.tobytes())
    bittern(
        "run",
        "-c",
        "site.yaml",
        "-o",
        folder,
        "--for",
        "0.1s",
        env=alsa_config(Path(), Path("mic.raw")),
    )


@contextmanager
def at_a_random_moment(moments, folder, number):
    """A running station and its pipe. Every third moment is late enough for a loss to show."""
    Path("site.yaml").write_text(
        SITE.replace("max_length", "format: flac, max_length") if number % 2 else SITE
    )
    with (
        closing(PacedPipe(Path("pipe"), cycle(periods(SONG)))) as pipe,
        running(alsa_config(Path(), Path("pipe")), folder) as station,
    ):
        time.sleep(moments.uniform(0.05, 2) if number % 3 else moments.uniform(6, 9))
        yield station, pipe


@slow
def test_kills_at_random_moments(bittern):
    moments, records, streams = random.Random(0), Records("out"), 0
    for number in range(by_tier(0, 7, 100)):
        with at_a_random_moment(moments, "out", number) as (station, pipe):
            station.kill()
        # Two times in three, it is killed again while it mends.
        if number % 3 == 0:
            streams = len(records.query("SELECT id FROM streams")) - 1
            restart(bittern, "out")
            records.assert_whole()
            assert_lost_under_5_s(records, pipe.sent_s, streams)


@slow
def test_power_cuts_at_random_moments(bittern, mount):
    """What a mounted image has not yet been given is what a card would have lost."""
    with Path("card.img").open("wb") as image:
        image.truncate(48 << 20)
    subprocess.run(["mkfs.ext4", "-q", "card.img"], check=True)
    moments, card = random.Random(1), mount("card", "-o", "loop,commit=600", "card.img")
    for number in range(by_tier(0, 2, 20)):
        with at_a_random_moment(moments, card / f"out{number}", 3 * number) as (station, pipe):
            station.send_signal(signal.SIGSTOP)
            sent_s = pipe.sent_s
            shutil.copy("card.img", f"cut{number}.img")
        folder = mount(f"cut{number}", "-o", "loop", f"cut{number}.img") / f"out{number}"
        restart(bittern, folder)
        Records(folder).assert_whole()
        assert_lost_under_5_s(Records(folder), sent_s, 0)
        subprocess.run(["umount", folder.parent], check=True)
        Path(f"cut{number}.img").unlink()
        shutil.rmtree(card / f"out{number}")

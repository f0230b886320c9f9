"""Capture through real libasound."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile

from alsa_rigs import SITE, SONG, microphone, running, state
from bittern.config import AudioInput, preset_text
from bittern.sources.alsa import Alsa, libasound
from bittern.sources.device import MicrophoneError, OverrunError, UnfitMicrophoneError
from bittern_tools.benchmark.alsa_file import alsa_config
from rigs import Records, wait_for
from scenes import HIGH_HZ, LOW_HZ, scene, to_int16
from tiers import by_tier, need, slow

pytestmark = pytest.mark.usefixtures("alsa")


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

"""`bittern train`: what it chooses, what it refuses, and what it makes."""

import json
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from bittern.errors import BitternError
from bittern.events import AudioFormat, Detection
from bittern.extras import require_extra
from bittern.model import load_model
from bittern.native import decibels, window_features
from bittern_tools.classify import Scorer
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import Call, Recording
from bittern_tools.packaging import save
from bittern_tools.training.dataset import hold_out
from bittern_tools.training.examples import pitch_spread
from bittern_tools.training.spectrograms import read_spectrogram
from bittern_tools.training.survey import choose_features, survey
from scenes import only, scene, to_int16
from tiers import need, slow


@pytest.fixture
def tensorflow():
    need(find_spec("tensorflow"), "TensorFlow")


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000])
def test_training_sees_exactly_what_the_recorder_sees(write_audio, rate_hz):
    model, samples = load_model("provence"), to_int16(scene(1, (0.2, 0.4, 4000), rate_hz=rate_hz))
    features = model.card.features
    spectrogram = read_spectrogram(Recording(str(write_audio("a.wav", samples, rate_hz))), features)
    window = window_features(
        decibels(spectrogram.power), features.window_frames, spectrogram.heard_bands
    )
    listener = Scorer(model).setup.listener(AudioFormat(rate_hz, 1))
    sounds = listener.feed(samples[:, None]) + listener.interrupt(len(samples))
    assert [call.score for call in only(Detection, sounds)] == model.scores(window).tolist()


def test_pitch_may_be_shifted_only_as_far_as_the_steadiest_class_varies(write_audio):
    features = load_model("provence").card.features

    def clips(label, pitches_hz):
        paths = (write_audio("a.wav", scene(1, (0.4, 0.6, hertz))) for hertz in pitches_hz)
        return [read_spectrogram(Recording(str(path), (label,)), features) for path in paths]

    varied, steady = clips("varied", np.linspace(2000, 5000, 12)), clips("steady", [3000] * 12)
    assert pitch_spread([varied], ["varied"]) == pytest.approx(10, abs=2)
    assert pitch_spread([varied, steady], ["varied", "steady"]) == 0
    assert pitch_spread([varied[::2]], ["varied"]) == 0


def test_a_missing_extra_gets_the_install_command():
    with pytest.raises(BitternError, match=r"pip install '.\[train\]'"):
        require_extra("train", "numpy", "no_such_module")


def write_classes(write_audio, folder, seed, pitches_hz, rates_hz, clips=3, scale=1.0):
    """Each class has its own rate. `scale` stretches every time."""
    random = np.random.default_rng(seed)
    for number in range(clips):
        for (label, hz), rate_hz in zip(pitches_hz.items(), rates_hz, strict=True):
            starts_s = (random.uniform(0.1, 1) + 0.3 * np.arange(3)) * scale
            calls = [
                (start, start + 0.15 * scale, hz * random.uniform(0.97, 1.03)) for start in starts_s
            ]
            samples = scene(2 * scale, *calls, rate_hz=rate_hz, seed=random.integers(2**30))
            write_audio(f"{folder}/{label}/{number}.wav", samples, rate_hz)


@pytest.mark.parametrize(
    ("pitches_hz", "rates_hz", "scale", "rate_hz", "window_s"),
    [
        ((1500, 6000), (16_000, 16_000), 1, 16_000, 1.8),
        ((90, 200), (48_000, 48_000), 3, 3000, 3.2),
        ((90, 200), (2000, 2000), 1, 2000, 1.8),
        ((25_000, 110_000), (384_000, 384_000), 0.1, 384_000, 0.18),
        ((3000, 50_000), (48_000, 250_000), 0.2, 250_000, 0.36),
    ],
)
def test_the_rate_band_and_window_follow_the_calls(
    write_audio, pitches_hz, rates_hz, scale, rate_hz, window_s
):
    write_classes(
        write_audio, "set", 0, dict(zip("ab", pitches_hz, strict=True)), rates_hz, scale=scale
    )
    features = choose_features([survey(each) for each in Reader().labelled([Path("set")])])
    assert (features.sample_rate_hz, features.window_s) == (rate_hz, pytest.approx(window_s, 0.03))
    assert min(pitches_hz) / 8 < features.low_hz < min(pitches_hz)
    assert max(pitches_hz) < features.high_hz


def test_drawn_boxes_give_the_band_and_long_calls_a_long_window(write_audio):
    path = str(write_audio("a.wav", scene(9, rate_hz=48_000), 48_000))
    features = choose_features([survey(Recording(path, ("a",), (Call(1, 3, "a", (300, 700)),)))])
    assert (features.sample_rate_hz, features.low_hz) == (3000, 214)
    assert features.window_s == pytest.approx(4, 0.01)


@pytest.mark.parametrize("seed", range(5))
def test_every_class_that_can_spare_a_recording_has_one_held_out(seed):
    sizes = {("one",): 1, ("two",): 2, ("three",): 3, ("many",): 50, ("many", "pair"): 3, (): 20}
    recordings = [Recording(f"{x}{n}", x) for x, size in sizes.items() for n in range(size)]
    held = [each.labels for each in recordings if each.path in hold_out(recordings, seed)]
    assert [held.count(labels) for labels in sizes] in [[0, 0, 1, n, 1, 4] for n in (9, 10)]


TONES = {"low": 1500, "high": 3000, "background": 0}


@slow
def test_three_clips_a_class_at_mixed_rates_give_a_checked_model(bittern, write_audio, tensorflow):
    write_classes(write_audio, "train", 0, TONES, [8000, 22_050, 16_000])
    # In the test, each class comes at another's rate.
    write_classes(write_audio, "test", 1, TONES, [22_050, 8000, 44_100], clips=5)
    Path("train/low/broken.wav").write_text("not audio")
    broken = np.where(np.arange(32_000) // 4000 == 3, np.nan, scene(2, seed=9))
    write_audio("train/background/0.wav", broken, subtype="FLOAT")
    shutil.copy("train/low/0.wav", "train/low/again.wav")
    command = "train train --test test --steps 500 -o new/mine.tflite"
    said = bittern(*command.split(), status=1).stderr.splitlines()
    assert said[0].startswith("Could not read train/low/broken.wav")
    assert "again.wav is a copy of train/low/0.wav" in said[1]
    assert {line.split()[0] for line in said[2:]} == {"Training", "Took"}

    card = json.loads(bittern("card", "new/mine.tflite").stdout)
    assert card["training"]["command"] == f"bittern {command}"
    scores = card["scores"]
    assert (scores["held_out_clips"], scores["test_precision"], scores["test_recall"]) == (3, 1, 1)
    assert 0 < scores["largest_rounding_error"] < 0.1
    assert "high (3), low (3)" in Path("new/mine.html").read_text()


@slow
def test_bats_are_learnt_from_one_long_timed_file_and_a_seed_repeats(
    bittern, write_audio, tensorflow
):
    def write(name, seed):
        calls = [(n / 3 + 0.1, n / 3 + 0.112, [40_000, 90_000][n // 4 % 2]) for n in range(16)]
        write_audio(f"{name}.wav", scene(6, *calls, rate_hz=384_000, seed=seed), 384_000)
        Path(f"{name}.txt").write_text("".join(f"{a}\t{b}\t{hz}Hz\n" for a, b, hz in calls))

    write("train/a", 0)
    write("test/a", 1)
    made = []
    for _ in range(2):
        done = bittern(
            "train", "train", "--test", "test", "--steps", 250, "--seed", 7, "-o", "m.tflite"
        )
        made.append(Path("m.tflite").read_bytes())
    assert made[0] == made[1]
    assert "only one recording, and need three: 40000Hz, 90000Hz" in done.stderr
    assert "unchecked" in done.stderr
    assert "This model is unchecked" in Path("m.html").read_text()
    assert load_model("m.tflite").card.scores["test_auc"] == 1


def test_a_save_that_fails_midway_leaves_the_earlier_file(desk, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    earlier = Path("tones.tflite").read_bytes()
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(b"half a model", Path("tones.tflite"))
    assert [path.read_bytes() for path in desk.iterdir()] == [earlier]


@slow
def test_an_interrupted_run_leaves_the_earlier_model(bittern, write_audio, tensorflow):
    write_classes(write_audio, "train", 0, TONES, [16_000] * 3)
    earlier, before = Path("tones.tflite").read_bytes(), set(Path().iterdir())
    command = [*bittern.argv, "train", "train", "--steps", "100000", "-o", "tones.tflite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as training:
        assert any("for the check" in line for line in training.stderr)
        training.terminate()  # A job in the background would ignore Ctrl-C.
        assert training.stderr.read().strip() == "Stopped."
    assert (Path("tones.tflite").read_bytes(), set(Path().iterdir())) == (earlier, before)


@pytest.mark.parametrize(
    ("names", "output", "message"),
    [
        (["wren/a.wav"], "m.tflite", "two classes"),
        (["wren/a.wav", "Wren/b.wav"], "m.tflite", "differ only in case"),
        (["wren/a.wav", "b.wav"], "m.tflite", "b.wav has no label"),
        (["wren/a.wav", "owl/b.wav"], "set/wren/a.wav", "must end in .tflite"),
    ],
)
def test_train_refuses_before_it_starts(bittern, write_audio, names, output, message):
    for seed, name in enumerate(names):
        write_audio(f"set/{name}", scene(0.1, seed=seed))
    assert message in bittern.refusal("train", "set", "-o", output)


def test_train_names_every_call_past_the_end_before_it_refuses(bittern, write_audio):
    for name in "ab":
        write_audio(f"set/{name}.wav", scene(1))
    Path("set/events.csv").write_text("file,start_s,end_s\na.wav,500,700\nb.wav,2,3\nc.wav,0,1\n")
    missing, first, second, error = bittern(
        "train", "set", "-o", "m.tflite", status=2
    ).stderr.splitlines()
    assert "line 4: there is no audio file 'c.wav'" in missing
    assert "a.wav lasts 1.0 s, but has a call labelled at 500 s" in first
    assert "b.wav" in second
    assert "past the end of 2 files" in error


def test_train_refuses_to_test_on_a_copy_of_what_it_learns(bittern, write_audio):
    write_classes(write_audio, "train", 0, TONES, [16_000] * 3)
    shutil.copytree("train/low", "test/low")
    assert "in both" in bittern.refusal("train", "train", "--test", "test", "-o", "m.tflite")

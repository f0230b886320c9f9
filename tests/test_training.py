"""Labelled folders, scores, and `bittern train`."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from bittern.errors import BitternError
from bittern.events import AudioFormat, Detection
from bittern.extras import require_extra
from bittern.model import load_model
from bittern.native import decibels, window_features
from bittern_tools.classify import Scorer
from bittern_tools.labelled import Recording, read_labelled
from bittern_tools.scores import auc_and_cmap, count_matches
from bittern_tools.training.spectrograms import read_spectrogram
from scenes import only, scene, to_int16
from tiers import need, slow

LABELS = "file,label\na.wav,wren\na.wav,owl\nsub/b.wav,\n"
EVENTS = "file,start_s,end_s,label\na.wav,0.5,1.25,wren\na.wav,2,3,Unknown\n"
EXPECTED = [Recording("set/a.wav", {"owl": [], "wren": [(0.5, 1.25)]}), Recording("set/sub/b.wav")]


@pytest.fixture
def labelled(write_audio):
    for name in ("a.wav", "sub/b.wav"):
        write_audio(f"set/{name}", scene(0.1))

    def read(labels=LABELS, events=EVENTS):
        for name, text in [("labels.csv", labels), ("events.csv", events)]:
            if text is not None:
                Path("set", name).write_bytes(text.encode())
        return read_labelled(Path("set"))

    return read


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("0.5", "0,5").replace("1.25", "1,25"),
        lambda text: text.replace(",", "\t").replace("\n", "\r"),
        lambda text: "Survey 2024,,\n\n" + text.replace("\n", ",\n,,\n"),
        lambda text: text.replace("file,", "File, ").replace("start_s", "Start (s)"),
        lambda text: text.replace("a.wav", '"A.WAV"').replace("sub/", ".\\sub\\"),
    ],
)
def test_tables_as_people_save_them_mean_the_same(labelled, save):
    assert labelled(save(LABELS), save(EVENTS)) == EXPECTED


def test_events_alone_give_the_classes(labelled):
    assert labelled(labels=None) == [
        Recording("set/a.wav", {"Unknown": [(2, 3)], "wren": [(0.5, 1.25)]})
    ]


def test_folders_are_classes(write_audio):
    for name in ("Background/a.wav", "wren/site/b.wav"):
        write_audio(f"set/{name}", scene(0.1))
    assert [each.calls for each in read_labelled(Path("set"))] == [{}, {"wren": []}]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("a.wav,2", "aa.wav,2", "line 3: there is no audio file 'aa.wav'; did you mean 'a.wav'"),
        ("1.25", "soon", "line 2: 'soon' in 'end_s' is not a number"),
        ("1.25", "0.25", "line 2: this call ends before it starts"),
        ("1.25", "1,25", "line 2: this row has more cells"),
        ("start_s", "begin", "needs a header with the columns file, start_s, end_s, label"),
    ],
)
def test_a_mistake_in_a_table_is_reported_with_its_line(labelled, right, wrong, message):
    with pytest.raises(BitternError, match=message):
        labelled(events=EVENTS.replace(right, wrong))


def test_auc_matches_scipy_and_cmap_a_worked_example():
    random = np.random.default_rng(0)
    truth = random.random((200, 1)) < 0.3
    scores = np.round(truth + random.normal(size=truth.shape))
    wins = scipy.stats.mannwhitneyu(scores[truth], scores[~truth]).statistic
    assert auc_and_cmap(truth, scores)[0] == pytest.approx(wins / truth.sum() / (~truth).sum())
    truth = np.array([[1, 0], [0, 0], [1, 0], [0, 0]], bool)
    assert auc_and_cmap(truth, np.c_[[4.0, 3, 2, 1], np.ones(4)]) == pytest.approx(
        (0.75, (1 + 2 / 3) / 2)
    )


def test_a_detection_matches_one_call_at_most():
    calls = np.array([[0, 1], [1, 2], [5, 6]], float)
    assert count_matches(calls, np.array([[0, 2], [5, 5.2]])) == 1
    assert count_matches(calls, np.array([[0, 0.5], [0.5, 1], [1.1, 2]])) == 2


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000])
def test_training_sees_exactly_what_the_recorder_sees(write_audio, rate_hz):
    model, samples = load_model("provence"), to_int16(scene(1, (0.2, 0.4, 4000), rate_hz=rate_hz))
    spectrogram = read_spectrogram(
        Recording(str(write_audio("a.wav", samples, rate_hz))), model.card.features
    )
    frames = model.card.features.window_frames
    trained = model.graph(
        window_features(decibels(spectrogram.power), frames, spectrogram.heard_bands)
    )
    listener = Scorer(model).setup.listener(AudioFormat(rate_hz, 1))
    sounds = listener.feed(samples[:, None]) + listener.interrupt(len(samples))
    assert [call.score for call in only(Detection, sounds)] == trained.tolist()


def test_a_missing_extra_gets_the_install_command():
    with pytest.raises(BitternError, match=r"pip install '.\[train\]'"):
        require_extra("train", "numpy", "no_such_module")


def write_classes(write_audio, folder, seed):
    random = np.random.default_rng(seed)
    for number in range(6):
        for label, hz in [("low", 1500), ("high", 4500), ("background", 0)]:
            start_s, rate_hz = random.uniform(0.1, 1), 16_000 if number else 22_050
            calls = [(start_s + 0.3 * i, start_s + 0.3 * i + 0.15, hz) for i in range(3)]
            samples = scene(2, *calls, rate_hz=rate_hz, seed=random.integers(2**30))
            write_audio(f"{folder}/{label}/{number}.wav", samples, rate_hz)


@slow
def test_train_makes_a_model_that_tells_new_clips_apart(bittern, write_audio):
    need(find_spec("tensorflow"), "TensorFlow")
    write_classes(write_audio, "train", seed=0)
    write_classes(write_audio, "test", seed=1)
    Path("train/low/broken.wav").write_text("not audio")
    done = bittern(
        "train", "train", "--test", "test", "--steps", 200, "-o", "new/mine.tflite", status=1
    )
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Could", "Training", "Took"]

    card = json.loads(bittern("card", "new/mine.tflite").stdout)
    assert (
        card["training"]["command"]
        == "bittern train train --test test --steps 200 -o new/mine.tflite"
    )
    assert card["scores"]["test_auc"] == 1
    assert card["features"]["sample_rate_hz"] == 16_000
    for row in bittern.table("classify", "test", "--model", "new/mine.tflite"):
        assert (float(row["score"]) > 0.5) == (Path(row["file"]).parent.name == row["label"]), row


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
    for name in names:
        write_audio(f"set/{name}", scene(0.1))
    assert message in bittern.refusal("train", "set", "-o", output)


def test_train_refuses_calls_past_the_end_and_tests_that_it_trains_on(bittern, labelled):
    labelled()
    assert "lasts 0.1 s, but has a call labelled at 0.5 s" in bittern.refusal(
        "train", "set", "-o", "m.tflite"
    )
    assert "in both" in bittern.refusal("train", "set", "--test", "set", "-o", "m.tflite")

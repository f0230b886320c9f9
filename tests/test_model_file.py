import json
import pickle
from pathlib import Path

import ai_edge_litert
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bittern.card import Place
from bittern.config import parse_settings
from bittern.errors import BitternError
from bittern.model import Model, load_model, seal
from bittern.setup import Setup
from scenes import TONE_GRAPH, setup_from, tone_model

TONES = tone_model()


@given(st.integers(0, len(TONES) - 1), st.integers(1, 255))
def test_any_changed_byte_is_noticed(place, flip):
    damaged = bytearray(TONES)
    damaged[place] ^= flip
    with pytest.raises(BitternError, match=r"^bad\.tflite .*damaged"):
        Model(bytes(damaged), "bad.tflite")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a TFLite model"),
        (TONES[:-9], "damaged"),
        (TONE_GRAPH, "no Bittern card"),
        (tone_model(labels=["one"]), "1 labels for 2 outputs"),
        (tone_model(labels=["same", "same"]), "twice"),
        (tone_model(version=2), "version 2; upgrade"),
        (seal(TONES.replace(b'"window_frames":50', b'"window_frames":60')), "size of its input"),
        (seal(TONES.replace(b'"frame_size":256', b'"frame_size":257')), "out of range"),
        (seal(TONES.replace(b'"hop":160', b'"hop":"x"')), "features.hop"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_cannot_be_used_says_why(content, message):
    with pytest.raises(BitternError, match=message):
        Model(content, "bad.tflite")


def test_an_untested_runtime_is_refused(monkeypatch):
    monkeypatch.setattr(ai_edge_litert, "__version__", "2.1.2")
    with pytest.raises(BitternError, match=r"2\.1\.2; run: pip install"):
        load_model("provence")


def test_a_model_reaches_a_worker_whole():
    model = Model(TONES, "tones")
    assert pickle.loads(pickle.dumps(model)).card == model.card


def test_a_rule_that_waits_for_an_unknown_label_is_refused():
    with pytest.raises(BitternError, match="did you mean 'high'"):
        setup_from("classifiers: {t: {model: tones}}\ntriggers: [{when: {label: hihg}}]")
    with pytest.raises(BitternError, match=r"write \[low, high\]"):
        setup_from("classifiers: {t: {model: tones}}\ntriggers: [{when: {label: sinus purus}}]")


@pytest.mark.parametrize(
    ("station", "warning"),
    [
        ("{latitude: 43.3, longitude: 5.4}", None),
        ("{latitude: 51.507, longitude: -0.128}", "in Provence, 968 km from this station"),
        ("{}", "in Provence, and is not a survey tool for elsewhere"),
    ],
)
def test_a_station_elsewhere_is_told(station, warning):
    model = Model(tone_model(place=Place("Provence", 43.8, 5.9, 250)), "tones")
    setup = Setup(
        parse_settings(f"station: {station}\nclassifiers: {{t: {{model: t}}}}"), {"t": model}
    )
    assert [warning in text for text in setup.warnings()] == [True] * bool(warning)


def test_the_shipped_models_card_says_what_it_is_and_how_it_was_made(bittern):
    card = json.loads(bittern("card").stdout)
    assert "Provence" in card["place"]["name"]
    assert "starter" in card["note"]
    assert card["training"]["command"].startswith("bittern train data/birds/train data/birds/test")
    assert len(card["labels"]) == 87
    assert all(label["common_name"] and label["scientific_name"] for label in card["labels"])
    assert (Path(__file__).parents[1] / "models/provence.tflite").stat().st_size <= 400_000

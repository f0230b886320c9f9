"""`bittern export`, against LiteRT's own interpreter."""

import json
import os
import subprocess
import sys
import zipfile
from datetime import date, datetime
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from scipy.special import expit

from bittern.config import parse_settings
from bittern.core.ranges import week_of
from bittern.errors import BitternError
from bittern.model import load_model
from bittern.native import resample
from bittern.setup import Setup
from bittern_tools.evaluation.windows import WindowScorer
from bittern_tools.exporting.export import Request, export_model
from bittern_tools.packaging import pack
from rigs import calls_at, wait_for
from scenes import HIGH_HZ, LOW_HZ, RATE_HZ, scene
from servers import WebServer
from tiers import by_tier, need, slow

SAMPLES = 800
Type, Operator = schema.TensorType, schema.BuiltinOperator


def dense_model(weights, biases, kind=Type.FLOAT32, sigmoid=False):
    """One dense layer, with any quantizing done at its ends."""
    tensors, buffers, operators = [], [schema.BufferT()], []

    def tensor(shape, kind=Type.FLOAT32, scale=None, content=None):
        zero = [128 * (kind == Type.UINT8)]
        quantization = scale and schema.QuantizationParametersT(scale=[scale], zeroPoint=zero)
        buffers.append(schema.BufferT(content and np.frombuffer(content, np.uint8)))
        tensors.append(
            schema.TensorT(shape, kind, len(buffers) - 1, f"t{len(tensors)}", quantization)
        )
        return len(tensors) - 1

    def apply(code, inputs, output, *options):
        operators.append((code, schema.OperatorT(len(operators), inputs, [output], *options)))
        return output

    (outputs, inputs), is_quantized = np.shape(weights), kind != Type.FLOAT32
    first = last = tensor([1, inputs], kind, 1 / 1024 if is_quantized else None)
    if is_quantized:
        last = apply(Operator.DEQUANTIZE, [last], tensor([1, inputs]))
    constants = [
        tensor(list(np.shape(a)), content=np.float32(a).tobytes()) for a in (weights, biases)
    ]
    options = schema.BuiltinOptions.FullyConnectedOptions, schema.FullyConnectedOptionsT()
    last = apply(Operator.FULLY_CONNECTED, [last, *constants], tensor([1, outputs]), *options)
    if sigmoid:
        last = apply(Operator.LOGISTIC, [last], tensor([1, outputs]))
    if is_quantized:
        last = apply(
            Operator.QUANTIZE, [last], tensor([1, outputs], kind, 1 / 128 if sigmoid else 0.1)
        )
    codes = [schema.OperatorCodeT(code, builtinCode=code) for code, _ in operators]
    graph = schema.SubGraphT(tensors, [first], [last], [each for _, each in operators], "main")
    return pack(schema.ModelT(3, codes, [graph], buffers=buffers))


# A label's logit is high while its tone is in phase with the window.
TONES = [np.sin(2 * np.pi * hz * np.arange(SAMPLES) / RATE_HZ) * 0.4 for hz in (LOW_HZ, HIGH_HZ)]


@pytest.fixture
def export(desk):
    def write_and_export(labels="low\nhigh\n", flatbuffer=None, **options):
        Path("foreign.tflite").write_bytes(flatbuffer or dense_model(TONES, [-4, -4]))
        if labels is not None:
            Path("labels.txt").write_bytes(labels.encode())
            options["labels"] = Path("labels.txt")
        paths = {"source": Path("foreign.tflite"), "output": Path("ours.tflite")}
        export_model(Request(**paths | {"sample_rate_hz": RATE_HZ} | options))
        return load_model("ours.tflite")

    return write_and_export


def interpreted(path, windows):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (first,), (last,) = interpreter.get_input_details(), interpreter.get_output_details()
    (in_scale, in_zero), (scale, zero) = first["quantization"], last["quantization"]
    for window in windows:
        values = np.floor(window / in_scale + in_zero + 0.5) if in_scale else window
        interpreter.set_tensor(
            first["index"], values.astype(first["dtype"]).reshape(first["shape"])
        )
        interpreter.invoke()
        yield (interpreter.get_tensor(last["index"])[0].astype(float) - zero) * (scale or 1)


def in_windows(samples, length):
    return np.pad(samples, (0, -len(samples) % length)).reshape(-1, length)


@pytest.mark.parametrize("sigmoid", [False, True], ids=["logits", "scores"])
@pytest.mark.parametrize(
    "kind", [Type.FLOAT32, Type.INT8, Type.UINT8], ids=["float", "int8", "uint8"]
)
def test_a_waveform_model_scores_in_a_station_as_in_litert(export, write_audio, kind, sigmoid):
    model = export(flatbuffer=dense_model(TONES, [-4, -4], kind, sigmoid))
    samples = scene(1.03, (0.12, 0.4, LOW_HZ), (0.88, 1.03, HIGH_HZ))
    heard = WindowScorer(model)(str(write_audio("a.wav", samples, subtype="FLOAT")))
    outputs = np.array(list(interpreted("foreign.tflite", in_windows(samples, SAMPLES))))
    np.testing.assert_allclose(heard.scores, outputs if sigmoid else expit(outputs), atol=1e-5)
    assert heard.scores.max(axis=0).min() > 0.9 > 0.1 > heard.scores.min(axis=0).max()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("low\n", "2 outputs, but labels.txt has 1 label"),
        ("low\nhigh\nextra\n", "2 outputs, but labels.txt has 3 labels"),
        (None, "2 outputs and 0 labels"),
        ("same\nsame\n", "'same' twice"),
    ],
)
def test_labels_that_do_not_fit_are_refused_with_both_counts(export, labels, message):
    with pytest.raises(BitternError, match=message):
        export(labels)
    assert not Path("ours.tflite").exists()


def test_labels_keep_their_names_however_they_were_saved(export):
    species, plain = export("\ufeffPica pica_Élster_B\r\nSteller's Jay\r\n\r\n").card.labels
    assert (species.label, species.scientific_name) == ("Pica pica_Élster_B", "Pica pica")
    assert (species.common_name, plain.label, plain.common_name) == (
        "Élster_B",
        "Steller's Jay",
        "",
    )


def test_labels_are_found_inside_a_model_as_yamnet_keeps_them(export):
    Path("zipped").write_bytes(dense_model(TONES, [-4, -4]))
    with zipfile.ZipFile("zipped", "a") as archive:
        archive.writestr("yamnet_label_list.txt", "Speech\nDog, bark\n")
    model = export(None, Path("zipped").read_bytes())
    assert [each.label for each in model.card.labels] == ["Speech", "Dog, bark"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_rate_hz": None}, "--sample-rate"),
        ({"outputs": "scores"}, "--outputs logits"),
        ({"flatbuffer": b"some text, and no model"}, "not a .tflite"),
        ({"flatbuffer": dense_model(TONES, [-4, -4])[:300]}, "is damaged"),
        ({"output": Path("foreign.tflite")}, "overwrite the original"),
        ({"source": Path("tones.tflite")}, "a Bittern model already"),
    ],
)
def test_what_cannot_be_exported_says_why(export, options, message):
    with pytest.raises(BitternError, match=message):
        export(**options)


@pytest.mark.parametrize(
    ("day", "week"),
    [("01-01", 1), ("01-07", 1), ("01-08", 2), ("01-31", 4), ("02-01", 5), ("12-31", 48)],
)
def test_a_month_has_four_weeks(day, week):
    assert week_of(date.fromisoformat(f"2027-{day}")) == week


def test_a_species_out_of_season_is_nowhere_until_its_week_comes(export, field):
    # The first is expected from week 22, and the second only south of 10 degrees north.
    Path("where.tflite").write_bytes(
        dense_model([[0, 0, 9], [-1, 0, 0]], [-9 * 21.5, 10], sigmoid=True)
    )
    labels = "Apus apus_Swift\nPica pica_Magpie\n"
    field.model = export(labels, location_model=Path("where.tflite")).flatbuffer
    field.clock.step(datetime.fromisoformat("2027-06-07T23:59:50+02:00").timestamp())
    server = WebServer()
    settings = f"""
station: {{latitude: 43, longitude: 5, timezone: Europe/Paris}}
audio: {{sample_rate_hz: 16000}}
classifiers: {{birds: {{model: ours, range_filter: yes}}}}
links: {{base: {{type: webhook, url: "http://127.0.0.1:{server.port}"}}}}
triggers: [do: [audio: {{before: 0s, after: 0s}}, send: base]]
"""
    swift, magpie = calls_at(3, 13, hz=LOW_HZ), calls_at(6, 16, hz=HIGH_HZ)
    server.start()
    field.run(settings, 20, lambda at_s: (swift if at_s % 10 < 5 else magpie)(at_s))
    (message,) = wait_for(lambda: server.messages)
    server.stop()
    (row,) = field.detections()
    assert (row.label, row.time_local[:19]) == ("Apus apus_Swift", "2027-06-08T00:00:03")
    assert message["event"] == row.event
    assert (
        field.query("SELECT event FROM triggers UNION ALL SELECT event FROM clips")
        == [(row.event,)] * 2
    )

    field.run(settings.replace("yes", "no"), 10, calls_at(26, hz=HIGH_HZ))
    assert field.detections()[-1].label == "Pica pica_Magpie"


def test_a_range_filter_needs_a_location_model(export):
    settings = (
        "station: {latitude: 1, longitude: 1}\nclassifiers: {b: {model: m, range_filter: yes}}"
    )
    with pytest.raises(BitternError, match="no location model"):
        Setup(parse_settings(settings), {"b": export()})


KERAS_MODEL = """
import keras
keras.utils.set_random_seed(0)
layers = [keras.layers.Conv1D(8, 64, 16, activation="relu"), keras.layers.GlobalMaxPooling1D()]
model = keras.Sequential([keras.Input((None, 1)), *layers, keras.layers.Dense(2, "sigmoid")])
model.set_weights([6 * each for each in model.get_weights()])
model.save("theirs.keras")
import numpy as np
np.save("expected.npy", model(np.load("windows.npy")[..., None]))
"""


@slow
def test_a_keras_model_is_exported_in_float_and_in_int8(bittern, write_audio):
    need(find_spec("tensorflow"), "TensorFlow")
    samples = scene(4, (0.6, 0.9, LOW_HZ), (2.1, 2.4, HIGH_HZ))
    write_audio("a.wav", samples, subtype="FLOAT")
    np.save("windows.npy", in_windows(samples, RATE_HZ // 2))
    subprocess.run([sys.executable, "-c", KERAS_MODEL], check=True, capture_output=True)
    Path("theirs_Labels.txt").write_text("one\ntwo")
    command = [
        "export",
        "theirs.keras",
        "--sample-rate",
        "16kHz",
        "--window",
        "0.5s",
        "-o",
        "m.tflite",
    ]
    for options, tolerance in [([], 1e-5), (["--calibrate", "a.wav"], 0.05)]:
        assert not bittern(*command, *options).stderr
        heard = WindowScorer(load_model("m.tflite"))("a.wav")
        np.testing.assert_allclose(heard.scores, np.load("expected.npy"), atol=tolerance)
    assert Interpreter("m.tflite").get_input_details()[0]["dtype"] == np.int8
    assert np.ptp(heard.scores) > 0.15


@pytest.fixture(scope="module")
def birdnet():
    return Path(need(os.environ.get("BITTERN_BIRDNET"), "BirdNET's FP32 model, in BITTERN_BIRDNET"))


def test_exported_birdnet_scores_as_the_original_does(bittern, write_audio, data, birdnet):
    said = bittern("export", birdnet, "-o", "birdnet.tflite").stdout
    assert "CC BY-NC-SA" in said
    model = load_model("birdnet.tflite")
    assert model.card.input == "birdnet"
    clips, surest = sorted((data / "birds/test").glob("*.flac"))[: by_tier(3, 16, None)], 0
    for clip in clips:
        samples = resample(soundfile.read(clip)[0], 44_100, 48_000)
        heard = WindowScorer(model)(str(write_audio("a.wav", samples, 48_000, subtype="FLOAT")))
        expected = expit(
            list(interpreted(birdnet, in_windows(samples, 144_000)[: len(heard.scores)]))
        )
        assert len(heard.scores) >= len(samples) / 144_000 - 0.02
        assert np.abs(heard.scores - expected).max() < 0.01
        surest = max(surest, expected.max())
    assert surest > 0.5

    swift = model.range_scores(43.6, 5.6)["Apus apus_Common Swift"]
    assert swift[0] < 0.03 < swift[22]
    assert model.range_scores(43.6, 5.6)["Human vocal_Human vocal"].min() == 1


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_head_on_birdnet_learns_the_gibbons(bittern, data, birdnet, is_exported):
    if is_exported:
        bittern("export", birdnet, "-o", birdnet := "birdnet.tflite")
    gibbon = data / "gibbon"
    said = bittern(
        "train", gibbon / "train", "--test", gibbon / "test", "--base", birdnet, "-o", "m.tflite"
    )
    card = json.loads(bittern("card", "m.tflite").stdout)
    assert card["scores"]["test_auc"] > 0.97
    assert card["scores"]["largest_rounding_error"] < 0.01
    assert card["licence"] in said.stdout
    assert "CC BY-NC-SA" in Path("m.html").read_text()

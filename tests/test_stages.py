"""Each C stage against SciPy, NumPy or LiteRT's interpreter."""

import numpy as np
import pytest
import scipy.signal
from ai_edge_litert.interpreter import Interpreter

from bittern import native
from bittern.card import Features
from bittern.model import load_model

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(0, 0.1, 100_000).astype(np.float32)


def scipy_bin_power(samples, rate_hz, frame_size, hop):
    hz, _, density = scipy.signal.spectrogram(
        samples.astype(float), rate_hz, "hann", frame_size, frame_size - hop, detrend=False
    )
    return hz, density.T * hz[1]


@pytest.mark.parametrize("frame_size", [2**n for n in range(5, 16)])
def test_even_bands_match_scipy_at_every_frame_size(frame_size):
    rate_hz, hop, bands = 48_000, frame_size // 2 - 3, 7
    bins_per_band, bin_hz = frame_size // 16, rate_hz / frame_size
    high_hz = (0.5 + bands * bins_per_band) * bin_hz
    power = native.Filterbank(rate_hz, frame_size, hop, bands, bin_hz / 2, high_hz)(NOISE)

    _, bins = scipy_bin_power(NOISE, rate_hz, frame_size, hop)
    expected = bins[:, 1 : 1 + bands * bins_per_band].reshape(-1, bands, bins_per_band).sum(axis=2)
    np.testing.assert_allclose(power, expected, rtol=1e-3)


def test_a_padded_frame_matches_scipy():
    power = native.Filterbank(32_000, 256, 94, 8, 62.5, 1062.5, padding=68)(NOISE)
    _, _, density = scipy.signal.spectrogram(
        NOISE.astype(float), 32_000, "hann", 188, 94, 256, False
    )
    np.testing.assert_allclose(power, 125 * density.T[: len(power), 1:9], rtol=1e-3)


@pytest.mark.parametrize(
    "features",
    [
        Features(44_100, 1024, 441, 80, 200, 19_404, 128),
        Features(2000, 128, 20, 32, 9, 880, 128),
        Features(384_000, 1024, 512, 80, 0, 192_000, 128),
    ],
)
def test_log_mel_matches_scipy(features):
    level_db = native.decibels(native.mel_filterbank(features)(NOISE))

    hz, bins = scipy_bin_power(NOISE, features.sample_rate_hz, features.frame_size, features.hop)
    low, high = 2595 * np.log10(1 + np.array([features.low_hz, features.high_hz]) / 700)
    edges_hz = 700 * (10 ** (np.linspace(low, high, features.bands + 2) / 2595) - 1)
    triangles = [np.interp(hz, edges_hz[i : i + 3], [0, 1, 0]) for i in range(features.bands)]
    expected = 10 * np.log10(np.maximum(bins @ np.transpose(triangles), 1e-15))
    np.testing.assert_allclose(level_db, expected, atol=0.01)


@pytest.mark.parametrize(
    ("rate_hz", "frame_size", "hop", "low_hz", "high_hz"),
    [(32_000, 1024, 32, 500, 10_000), (2000, 512, 8, 50, 250), (500_000, 256, 64, 40_000, 120_000)],
)
def test_envelope_matches_scipy_hilbert(rate_hz, frame_size, hop, low_hz, high_hz):
    power = native.Envelope(rate_hz, frame_size, hop, low_hz, high_hz)(NOISE)

    window = ("gaussian", frame_size / (2 * np.pi * 4))
    taps = scipy.signal.firwin(
        frame_size + 1, [low_hz, high_hz], window=window, pass_zero=False, scale=False, fs=rate_hz
    )
    envelope = np.abs(scipy.signal.hilbert(scipy.signal.fftconvolve(NOISE, taps, "same")))
    kept = envelope[frame_size // 8 :][: len(power) * hop]
    expected = (kept**2 / 2).reshape(-1, hop).mean(axis=1)
    # A hop's mean is taken over fewer, decimated instants. The first is exactly on its start.
    instants = 2 ** np.ceil(np.log2((high_hz - low_hz) / rate_hz * frame_size + 29))
    at_instants = (kept**2 / 2)[:: int(frame_size / instants)].reshape(len(power), -1).mean(axis=1)
    inner = slice(50, -50)
    np.testing.assert_allclose(power[inner], at_instants[inner], atol=0.01 * expected.mean())
    assert power.mean() == pytest.approx(expected.mean(), rel=0.01)


@pytest.mark.parametrize(
    ("from_hz", "to_hz"),
    [(48_000, 44_100), (16_000, 44_100), (384_000, 44_100), (44_101, 44_100), (1000, 2000)],
)
def test_resampler_matches_scipy(from_hz, to_hz):
    spectrum = np.fft.rfft(NOISE[: from_hz // 4].repeat(4).astype(float), from_hz)
    spectrum[int(0.44 * min(from_hz, to_hz)) :] = 0
    one_second = np.fft.irfft(spectrum, from_hz)
    resampled = native.resample(one_second, from_hz, to_hz)
    expected = scipy.signal.resample(one_second, to_hz)
    np.testing.assert_allclose(resampled[100:-100], expected[100:-100], atol=5e-4)


@pytest.mark.parametrize("tone_hz", [24_800, 40_000, 100_000, 191_000])
def test_resampler_keeps_ultrasound_out_of_a_models_band(tone_hz):
    tone = np.sin(2 * np.pi * tone_hz / 384_000 * np.arange(38_400))
    assert np.abs(native.resample(tone, 384_000, 44_100)[100:-100]).max() < 10 ** (-70 / 20)


def test_decibels_match_numpy():
    power = np.r_[0, 10 ** RANDOM.uniform(-20, 20, 1002)].astype(np.float32)
    expected = 10 * np.log10(np.maximum(power.astype(float), 1e-15))
    np.testing.assert_allclose(native.decibels(power), expected, atol=1e-4)


@pytest.mark.parametrize("frames", [1, 2, 77, 128])
def test_features_match_numpy(frames):
    level_db = RANDOM.normal(-60, 20, (frames, 80))
    medians = np.quantile(level_db, 0.5, axis=0, method="lower")
    padded = np.r_[level_db, np.tile(medians, (128 - frames, 1))]
    expected = np.clip(np.stack([padded - medians.mean(), padded - medians], axis=-1), -40, 56)
    np.testing.assert_allclose(native.window_features(level_db, 128), expected, atol=0.15)


def test_bands_that_the_audio_lacks_have_no_say():
    filterbank = native.mel_filterbank(Features(44_100, 1024, 441, 80, 200, 19_404, 128))
    # Band n ends at 900 * (20104 / 900) ** ((n + 1) / 81) - 700 Hz.
    assert [filterbank.heard_bands(hz) for hz in (1000, 16_000, 44_100, 96_000)] == [6, 58, 80, 80]
    level_db = RANDOM.normal(-60, 5, (128, 80))
    features = native.window_features(level_db, 128, heard_bands=56)
    np.testing.assert_array_equal(features[:, :56], native.window_features(level_db[:, :56], 128))
    assert (features[:, 56:] == [-40, 0]).all()


def test_inference_matches_the_interpreter():
    model = load_model("provence")
    interpreter = Interpreter(model_content=model.flatbuffer)
    interpreter.allocate_tensors()
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert given["dtype"] == taken["dtype"] == np.int8

    for spread_db in (1, 10, 100):
        scale, zero_point = given["quantization"]
        steps = np.rint(RANDOM.normal(0, spread_db, given["shape"]) / scale)
        features = (steps + RANDOM.uniform(-0.45, 0.45, steps.shape)) * scale
        interpreter.set_tensor(
            given["index"], np.clip(steps + zero_point, -128, 127).astype(np.int8)
        )
        interpreter.invoke()
        scale, zero_point = taken["quantization"]
        logits = (interpreter.get_tensor(taken["index"])[0].astype(float) - zero_point) * scale
        odds = np.exp(logits).mean(axis=0)
        np.testing.assert_allclose(model.graph(features[0]), odds / (1 + odds), rtol=1e-5)


def test_the_boundary_refuses_what_c_would_misread():
    with pytest.raises(native.NativeError, match="out of range"):
        native.Filterbank(48_000, 1000, 500, 8, 0, 24_000)
    with pytest.raises(ValueError, match="dimensions"):
        native.Filterbank(48_000, 1024, 500, 8, 0, 24_000)(np.zeros((2048, 2)))
    with pytest.raises(ValueError, match="features"):
        load_model("provence").graph(np.zeros((2, 2, 2)))

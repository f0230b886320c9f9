"""The detectors, on scenes whose calls are known."""

import numpy as np
import pytest

from bittern.events import Detection, Gap, Onset
from scenes import RATE_HZ, hear, only, scene, spans_s, to_int16

both_types = pytest.mark.parametrize("kind", ["energy", "hilbert"])


def detector(kind, more=""):
    return f"detectors: {{calls: {{type: {kind}, {more}}}}}"


@both_types
@pytest.mark.parametrize("rate_hz", [1000, 2000, 11_025, 44_100, 96_000, 312_500, 500_000])
def test_the_defaults_find_calls_at_any_rate(kind, rate_hz):
    calls = [(0.2, 0.5, rate_hz / 5), (2.0, 2.4, rate_hz / 3)]
    found = spans_s(
        hear(detector(kind), scene(3, *calls, rate_hz=rate_hz), rate_hz=rate_hz), rate_hz=rate_hz
    )
    tolerance_s = {"energy": 4 / np.sqrt(rate_hz), "hilbert": 0.004 + 12 / rate_hz}[kind]
    np.testing.assert_allclose(found, [call[:2] for call in calls], atol=tolerance_s)


@both_types
@pytest.mark.parametrize("rate_hz", [2000, 48_000])
def test_the_defaults_hear_nothing_in_noise(kind, rate_hz):
    assert not only(Detection, hear(detector(kind), scene(120, rate_hz=rate_hz), rate_hz=rate_hz))


def test_the_score_is_decibels_above_the_noise_in_the_band():
    settings = detector("hilbert", "band_hz: [2000, 6000], smoothing: 50ms, floor_percentile: 50")
    (call,) = only(Detection, hear(settings, scene(3, (1.5, 2, 4000, 0.1), noise=0.01)))
    assert call.score == pytest.approx(10 * np.log10(0.1**2 / 2 / (0.01**2 / 2)), abs=1)


@both_types
def test_gain_offset_and_sample_type_change_nothing(kind):
    samples = to_int16(scene(3, (1.2, 1.5, 3000)))
    (expected,) = only(Detection, hear(detector(kind), samples))
    for same in (
        samples.astype(np.int32) << 16,
        samples / np.float32(2**20),
        samples + np.int16(9000),
    ):
        (call,) = only(Detection, hear(detector(kind), same))
        assert (call.start, call.end) == (expected.start, expected.end)
        assert call.score == pytest.approx(expected.score, abs=0.1)


@both_types
def test_loud_sound_outside_the_band_is_not_heard(kind):
    samples = scene(4, (1.2, 1.6, 60, 0.5), (2, 2.4, 7000), (3, 3.4, 3000))
    found = spans_s(hear(detector(kind, "band_hz: [1500, 5000]"), samples))
    np.testing.assert_allclose(found, [[3, 3.4]], atol=0.05)


def test_whitening_finds_a_call_far_below_a_hum_and_says_where():
    samples = scene(3, (-1, 4, 700, 0.5), (1.5, 1.8, 5000, 0.005))
    assert not only(Detection, hear(detector("hilbert"), samples))
    (call,) = only(Detection, hear(detector("energy"), samples))
    assert 4500 < call.low_hz < 5000 < call.high_hz < 5500


def test_broadband_rejection_discounts_a_splash_but_not_a_whistle():
    samples = scene(4, (3, 3.3, 3000, 0.01))
    samples[2 * RATE_HZ :][:3000] *= 5
    assert len(spans_s(hear(detector("energy"), samples))) == 2
    found = spans_s(hear(detector("energy", "broadband_rejection: 0.8"), samples))
    np.testing.assert_allclose(found, [[3, 3.3]], atol=0.03)


@both_types
def test_the_floor_is_right_from_the_start_of_dense_song(kind):
    calls = [(start_s, start_s + 0.14, 3000) for start_s in np.arange(0, 5, 0.2)]
    found = spans_s(
        hear(detector(kind, "smoothing: 8ms, merge_gap: 5ms, threshold_db: 15"), scene(5, *calls))
    )
    np.testing.assert_allclose(found, [call[:2] for call in calls], atol=0.015)


@both_types
def test_the_floor_follows_rain_up_and_down(kind):
    rain = scene(40, (30, 30.3, 3000, 0.7), noise=0.06)
    found = spans_s(hear(detector(kind), scene(5), rain, scene(6, (3, 3.3, 3000, 0.03), seed=1)))
    np.testing.assert_allclose(found[found[:, 1] > 26], [[35, 35.3], [48, 48.3]], atol=0.04)


@both_types
def test_the_floor_follows_a_slow_dawn(kind):
    samples = scene(60) * np.logspace(0, 1.5, 60 * RATE_HZ, dtype=np.float32)
    assert not only(Detection, hear(detector(kind), samples))


@both_types
def test_zeros_at_the_start_are_not_the_floor(kind):
    samples = scene(4, (2, 2.3, 3000))
    samples[: RATE_HZ // 4] = 0
    np.testing.assert_allclose(spans_s(hear(detector(kind), samples)), [[2, 2.3]], atol=0.04)


@both_types
@pytest.mark.parametrize("silence_s", [(0, 0.6), (0, 3), (2, 2.5), (1.5, 4)])
def test_a_dropout_does_not_leave_the_detector_open(kind, silence_s):
    samples = scene(9, (7, 7.3, 3000))
    samples[slice(*(round(time_s * RATE_HZ) for time_s in silence_s))] = 0
    found = spans_s(hear(detector(kind), samples))
    np.testing.assert_allclose(found[found[:, 1] > silence_s[1] + 2.1], [[7, 7.3]], atol=0.04)


@both_types
def test_calls_in_digital_silence_are_found(kind):
    found = spans_s(hear(detector(kind), scene(8, (0.3, 0.5, 3000), (2.4, 7, 3000), noise=0)))
    np.testing.assert_allclose(found, [[0.3, 0.5], [2.4, 7]], atol=0.04)


def test_short_notes_are_dropped_and_close_ones_merged():
    samples = scene(4, (1.2, 1.23, 3000), (2, 2.1, 3000), (2.15, 2.25, 3000), (2.45, 2.6, 3000))
    found = spans_s(hear(detector("hilbert", "min_duration: 50ms, merge_gap: 100ms"), samples))
    np.testing.assert_allclose(found, [[2, 2.25], [2.45, 2.6]], atol=0.005)


def test_a_long_call_is_cut_into_pieces_that_lose_nothing():
    found = spans_s(hear(detector("hilbert", "max_duration: 1s"), scene(5, (1.5, 4, 3000))))
    np.testing.assert_allclose(found, [[1.5, 2.5], [2.5, 3.5], [3.5, 4]], atol=0.005)
    assert (found[1:, 0] == found[:-1, 1]).all()


def test_hysteresis_holds_a_call_through_a_dip():
    samples = scene(3, (1.5, 2.1, 3000, 0.012), (1.5, 1.7, 3000), (1.9, 2.1, 3000))
    levels = "threshold_db: 20, hysteresis_db: "
    assert len(spans_s(hear(detector("hilbert", levels + "0"), samples))) == 2
    assert len(spans_s(hear(detector("hilbert", levels + "12"), samples))) == 1


def test_a_drop_from_the_peak_parts_notes_that_an_echo_joins():
    samples = scene(3, (1.5, 2.1, 3000, 0.03), (1.5, 1.7, 3000, 0.5), (1.9, 2.1, 3000, 0.5))
    assert len(spans_s(hear(detector("hilbert"), samples))) == 1
    found = spans_s(hear(detector("hilbert", "drop_db: 18"), samples))
    np.testing.assert_allclose(found, [[1.5, 1.7], [1.9, 2.1]], atol=0.005)


@both_types
def test_the_onset_is_known_long_before_the_end(kind):
    (onset,) = only(Onset, hear(detector(kind, "band_hz: [500, 8000]"), scene(5, (2, 4, 3000))))
    assert 2 < onset.known_at / RATE_HZ < 2.06


@both_types
def test_a_file_shorter_than_the_learning_time_is_analysed(kind):
    found = spans_s(hear(detector(kind), scene(0.5, (0.3, 0.6, 3000))))
    np.testing.assert_allclose(found, [[0.3, 0.5]], atol=0.04)


@both_types
def test_a_gap_ends_a_call_and_keeps_the_floor_and_the_time(kind):
    samples = scene(5, (1.5, 3.5, 3000))
    events = hear(detector(kind), samples[:32_000], Gap(1600, "overrun"), samples[33_600:])
    np.testing.assert_allclose(spans_s(events), [[1.5, 2], [2.1, 3.5]], atol=0.04)


def test_channels_are_each_analysed_or_one_is_chosen():
    samples = np.c_[scene(3, (1.2, 1.4, 3000)), scene(3, seed=1), scene(3, (2, 2.2, 3000), seed=2)]
    every = only(Detection, hear(detector("hilbert"), samples))
    assert [(call.channel, round(call.start / RATE_HZ, 1)) for call in every] == [(1, 1.2), (3, 2)]
    chosen = hear(detector("hilbert") + "\naudio: {analyse_channel: 3}", samples)
    assert only(Detection, chosen) == every[1:]

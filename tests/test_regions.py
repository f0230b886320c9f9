"""The region detector, and the presets for bats and mice."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from bittern.config import preset_text
from bittern.events import Detection, Gap, Grouped, Tally
from bittern_tools.benchmark import nuisances
from bittern_tools.options import load_setup
from scenes import BAT_RATE_HZ, RATE_HZ, hear, only, scene, sweeps
from tiers import by_tier

BATS = preset_text("bats")


def calls(*inputs, settings=BATS, rate_hz=BAT_RATE_HZ):
    return only(Detection, hear(settings, *inputs, rate_hz=rate_hz))


@pytest.mark.parametrize("rate_hz", [192_000, 256_000, 384_000, 500_000])
def test_a_call_has_its_times_and_frequencies_at_any_rate(rate_hz):
    sweep, tone = (0.3, 0.305, 70_000, 40_000), (1.4, 1.42, 23_400, 23_400)
    first, second = calls(sweeps(2, sweep, tone, rate_hz=rate_hz), rate_hz=rate_hz)
    for call, (start_s, end_s, start_hz, end_hz) in [(first, sweep), (second, tone)]:
        assert np.array([call.start, call.end]) / rate_hz == pytest.approx(
            [start_s, end_s], abs=7e-4
        )
        assert (call.start_hz, call.end_hz) == pytest.approx((start_hz, end_hz), abs=2000)
        assert (
            call.low_hz < min(call.end_hz, call.peak_hz) <= call.start_hz + 500 < call.high_hz + 500
        )
        assert call.high_hz - call.low_hz < start_hz - end_hz + 5000
    assert second.peak_hz == pytest.approx(23_400, abs=150)


def test_harmonics_are_one_call_that_is_measured_on_the_strongest():
    (call,) = calls(sweeps(1, (0.5, 0.51, 30_000, 25_000, 0.01), (0.5, 0.51, 60_000, 50_000)))
    assert (call.start_hz, call.end_hz) == pytest.approx((60_000, 50_000), abs=1000)
    assert call.low_hz < 26_000


def test_a_mouses_jump_is_one_syllable_and_a_pause_parts_two():
    notes = [
        (0.5, 0.52, 60_000, 65_000),
        (0.526, 0.55, 85_000, 80_000),
        (0.6, 0.63, 70_000, 70_000),
    ]
    jump, _ = calls(sweeps(1, *notes), settings=preset_text("mice"))
    assert (jump.start_hz, jump.end_hz) == pytest.approx((60_000, 80_000), abs=1000)
    assert (jump.end - jump.start) / BAT_RATE_HZ == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize(("later_s", "share"), [(0.0035, 0.9), (0.006, 0.3), (0.012, 0.1)])
def test_an_echo_is_no_call_and_does_not_lengthen_one(later_s, share):
    call = 0.5, 0.501, 90_000, 50_000
    echo = 0.5 + later_s, 0.501 + later_s, 90_000, 50_000, 0.05 * share
    (found,) = calls(sweeps(1, call, echo))
    assert found.end / BAT_RATE_HZ < 0.502


def test_each_call_of_a_feeding_buzz_is_found():
    buzz = [(start_s, start_s + 0.001, 60_000, 25_000) for start_s in np.arange(0.5, 0.7, 0.005)]
    assert len(calls(sweeps(1, *buzz))) == len(buzz)


def test_a_horseshoe_bats_long_calls_stay_whole_though_they_fill_most_of_the_time():
    starts_s = np.arange(0.05, 2.9, 0.083)
    found = calls(sweeps(3, *((s, s + 0.055, 82_000, 82_000) for s in starts_s)))
    assert [(c.end - c.start) / BAT_RATE_HZ for c in found] == pytest.approx(
        [0.055] * len(starts_s), abs=0.001
    )


def test_a_tone_that_sets_in_is_no_call_and_hides_none_that_cross_it():
    crossing = [(s, s + 0.004, 70_000, 25_000) for s in (1.8, 2.0, 2.2)]
    found = calls(sweeps(3, (1.5, 3, 40_000, 40_000, 0.02), *crossing))
    assert [round(call.start / BAT_RATE_HZ, 2) for call in found] == [1.8, 2.0, 2.2]


@pytest.mark.parametrize("band_hz", [(40_000, 190_000), (16_000, 90_000)])
def test_a_recorders_own_filter_hides_no_call(band_hz):
    """Its floor is then far from flat."""
    sections = scipy.signal.butter(6, band_hz, "bandpass", fs=BAT_RATE_HZ, output="sos")
    audio = sweeps(1, (0.3, 0.302, 85_000, 50_000, 0.01), (0.6, 0.61, 50_000, 48_000, 0.01))
    assert len(calls(scipy.signal.sosfilt(sections, audio).astype(np.float32))) == 2


@pytest.mark.parametrize("kind", nuisances.KINDS)
def test_noise_rain_and_tones_make_at_most_one_pass_in_ten_minutes(kind):
    seconds = by_tier(30, 120, 1800)
    assert nuisances.false_groups(load_setup("bats"), kind, seconds, seed=1) <= seconds // 600


def test_with_no_key_but_its_type_it_finds_ordinary_calls():
    audio = scene(3, (0.5, 0.8, 1000), (2, 2.1, 4000))
    found = calls(audio, settings="detectors: {calls: {type: region}}", rate_hz=RATE_HZ)
    assert [round(call.peak_hz, -1) for call in found] == [1000, 4000]


def test_it_gates_a_classifier():
    settings = """
    detectors: {calls: {type: region}}
    classifiers: {tones: {model: tones, gate: calls, gate_audit: 0}}
    """
    events = hear(settings, scene(10, (6.1, 6.4, 1000)))
    assert [call.label for call in only(Detection, events) if call.source == "tones"] == ["low"]
    assert only(Tally, events)[-1].gated >= 15


@given(st.lists(st.integers(1, 2 * BAT_RATE_HZ), max_size=6))
def test_the_size_of_the_blocks_changes_nothing(cuts):
    chirps = [(s, s + 0.004, 70_000, 35_000) for s in (0.1, 0.2, 0.3, 0.99, 1.5, 1.995)]
    audio = sweeps(2, *chirps)
    whole = hear(BATS, audio, Gap(100, "overrun"), audio[:50_000], rate_hz=BAT_RATE_HZ)
    blocks = [block for block in np.split(audio, sorted(cuts)) if len(block)]
    split = hear(BATS, *blocks, Gap(100, "overrun"), audio[:50_000], rate_hz=BAT_RATE_HZ)
    assert [repr(event) for event in split] == [repr(event) for event in whole]


def test_a_noctule_at_the_foot_of_the_band_is_found():
    low = [(start_s, start_s + 0.022, 17_000, 16_000, 0.01) for start_s in (0.2, 0.5, 0.8)]
    assert len(calls(sweeps(1, *low))) == 3


def test_horseshoe_bats_that_overlap_without_a_break_still_make_a_pass():
    one = [(s, s + 0.055, 82_000, 82_000) for s in np.arange(1, 2.8, 0.09)]
    other = [(s, s + 0.055, 82_400, 82_400, 0.03) for s in np.arange(1.04, 2.8, 0.097)]
    assert only(Grouped, hear(BATS, sweeps(3, *one, *other), rate_hz=BAT_RATE_HZ))

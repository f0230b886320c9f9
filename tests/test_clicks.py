"""The click detector."""

import numpy as np
import pytest
import scipy.signal

from bittern.config import preset_text
from bittern.events import Detection, Grouped
from bittern.native import Teager
from scenes import hear, only, scene
from tiers import by_tier

CLICKS = preset_text("clicks")
NOISE = 0.002


def with_clicks(rate_hz, length_s, places, hertz, width_s, peak=10 * NOISE):
    audio, offsets = scene(length_s, rate_hz=rate_hz, noise=NOISE), np.arange(-300, 301)
    time_s = offsets / rate_hz
    click = np.exp(-((time_s / width_s) ** 2) / 2) * np.cos(2 * np.pi * hertz * time_s)
    for place, size in zip(places, np.broadcast_to(peak, len(places)), strict=True):
        audio[place + offsets] += size * click
    return audio


def starts(audio, rate_hz):
    return np.array([call.start for call in only(Detection, hear(CLICKS, audio, rate_hz=rate_hz))])


@pytest.mark.parametrize("band_hz", [(2000, 48_000), (5000, 20_000)])
def test_the_energy_matches_scipys_filters(band_hz):
    audio, teager = scene(0.2, (0.05, 0.1, 9000), rate_hz=96_000), Teager(96_000, *band_hz)
    peaks, offsets = teager(audio)
    filtered = audio.astype(float)
    for hertz, kind in zip(band_hz, ["highpass", "lowpass"], strict=True):
        if hertz < 48_000:
            sections = scipy.signal.butter(2, hertz, kind, fs=96_000, output="sos")
            filtered = scipy.signal.sosfiltfilt(sections, filtered)
    places = teager.margin + np.arange(len(peaks) * teager.hop).reshape(len(peaks), -1)
    for column, lag in enumerate(teager.lags):
        energy = filtered[places] ** 2 - filtered[places - lag] * filtered[places + lag]
        assert peaks[:, column] == pytest.approx(energy.max(axis=1), rel=2e-3)
        assert np.mean(offsets[:, column] == energy.argmax(axis=1)) > 0.97


@pytest.mark.parametrize(
    ("rate_hz", "hertz", "width_s"),
    [(48_000, 0, 1e-9), (96_000, 10_000, 1e-4), (192_000, 45_000, 1e-5), (384_000, 130_000, 2e-5)],
)
def test_clicks_20_db_above_the_noise_are_found_and_nothing_else(rate_hz, hertz, width_s):
    count = by_tier(200, 500, 5000)
    places = (np.arange(1, count + 1) * 0.02 * rate_hz).astype(int) + np.arange(count) % 67
    found = starts(with_clicks(rate_hz, 0.02 * (count + 2), places, hertz, width_s), rate_hz)
    misses = np.abs(found[:, None] - places).min(axis=1)
    assert len(found) >= 0.98 * count
    assert misses.max() <= max(1, 3 * width_s * rate_hz)


def test_a_short_click_is_timed_to_the_sample():
    places = 2000 + 5003 * np.arange(70)
    assert starts(with_clicks(192_000, 2, places, 45_000, 6e-6, 0.1), 192_000).tolist() == list(
        places
    )


def test_an_echo_is_no_click_but_a_buzz_is_all_clicks():
    buzz = 96_000 + 600 * np.arange(50)
    places, sizes = [50_000, 51_500, *buzz], [0.5, 0.1, *[0.1] * 50]
    found = starts(with_clicks(192_000, 1, places, 45_000, 6e-6, sizes), 192_000)
    assert found.tolist() == [50_000, *buzz]


def test_whistles_and_silence_are_no_clicks():
    whistles = scene(4, *((s, s + 0.3, 9000) for s in (0.2, 1.5, 2.5, 3.2)), rate_hz=96_000)
    assert not len(starts(whistles, 96_000))
    assert not len(starts(np.zeros(200_000, np.float32), 96_000))


def test_clicks_are_grouped_into_trains():
    places = (48_000 * np.r_[0.5 + 0.3 * np.arange(6), 5.0, 5.1, 8 + 0.05 * np.arange(9)]).astype(
        int
    )
    events = hear(CLICKS, with_clicks(48_000, 9, places, 0, 1e-9, 0.2), rate_hz=48_000)
    trains = {event.sound.start: event.calls for event in only(Grouped, events)}
    assert trains == {places[0]: 6, places[8]: 9}

"""Classifiers in a station: windows, bouts, gates and other rates."""

import numpy as np
import pytest

from bittern.events import Audio, AudioFormat, Detection, Gap, Progress, Trigger
from bittern.model import load_model
from bittern_tools.benchmark import baselines
from bittern_tools.classify import Scorer
from scenes import HIGH_HZ, LOW_HZ, RATE_HZ, hear, only, scene, spans_s


def classifier(more=""):
    return f"classifiers: {{tones: {{model: tones, {more}}}}}\n"


def labelled(events, rate_hz=RATE_HZ):
    calls = sorted(only(Detection, events), key=lambda call: (call.start, call.label))
    return [
        (c.label, round(c.start / rate_hz, 2), round(c.end / rate_hz, 2)) for c in calls if c.label
    ]


def test_every_window_matches_numpy_and_the_interpreter():
    model = load_model("provence")
    features = model.card.features
    window = features.window_frames * features.hop
    chirps = [(0.3 * i, 0.3 * i + 0.1, 2500 + 400 * (i % 7)) for i in range(1, 17)]
    samples = scene(6, *chirps, rate_hz=44_100)[: 4 * window + features.frame_size - features.hop]
    expected = baselines.Classifier(model)(samples).max(axis=0)

    listener = Scorer(model).setup.listener(AudioFormat(44_100, 1))
    sounds = listener.feed(samples[:, None]) + listener.interrupt(len(samples))
    scores = np.array([call.score for call in only(Detection, sounds)])
    # The two medians differ by a hair, which now and then moves a feature by one int8 step.
    np.testing.assert_allclose(
        np.log(scores / (1 - scores)), np.log(expected / (1 - expected)), atol=0.35
    )


@pytest.mark.parametrize("rate_hz", [11_025, 16_000, 22_051, 48_000, 500_000])
def test_any_rate_gives_the_same_bouts(rate_hz):
    samples = scene(4, (0.6, 1.9, LOW_HZ), (1.6, 1.9, HIGH_HZ), (3.1, 3.3, LOW_HZ), rate_hz=rate_hz)
    events = hear(classifier(), samples, rate_hz=rate_hz)
    assert labelled(events, rate_hz) == [("low", 0.5, 2), ("high", 1.5, 2), ("low", 3, 3.5)]


def test_overlapping_windows_are_one_detection():
    events = hear(classifier("overlap: 0.8"), scene(5, (2.03, 2.27, LOW_HZ)))
    assert labelled(events) == [("low", 1.6, 2.7)]


def test_merge_gap_joins_calls_into_a_bout():
    samples = scene(5, (1.1, 1.3, LOW_HZ), (2.1, 2.3, LOW_HZ), (4.1, 4.3, LOW_HZ))
    assert labelled(hear(classifier("merge_gap: 0.5s"), samples)) == [
        ("low", 1, 2.5),
        ("low", 4, 4.5),
    ]


@pytest.mark.parametrize("length_s", [0.02, 0.3, 1.2])
def test_the_end_of_the_audio_is_classified(length_s):
    events = hear(classifier(), scene(length_s, (length_s - 0.1, 9, HIGH_HZ)))
    ((label, _, end_s),) = labelled(events)
    assert (label, end_s) == ("high", length_s)


def test_no_window_spans_a_gap():
    samples = scene(3, (0.6, 2.4, LOW_HZ))
    events = hear(classifier(), samples[:20_000], Gap(4000, "overrun"), samples[24_000:])
    assert labelled(events) == [("low", 0.5, 1.25), ("low", 1.5, 2.5)]


def test_a_detector_gates_only_where_the_settings_say_so():
    samples = scene(6, (2.1, 2.3, LOW_HZ), (4.1, 4.3, HIGH_HZ))
    gate = "detectors: {highs: {type: energy, band_hz: [3000, 5000]}}"
    assert labelled(hear(classifier() + gate, samples)) == [("low", 2, 2.5), ("high", 4, 4.5)]
    assert labelled(hear(classifier("gate: highs") + gate, samples)) == [("high", 4, 4.5)]


def test_a_gate_that_is_still_learning_or_out_of_range_hides_nothing():
    samples = scene(3, (0.1, 0.3, HIGH_HZ), (2.1, 2.3, HIGH_HZ))
    for band in ("[3000, 5000]", "[20000, 50000]"):
        gate = f"detectors: {{gate: {{type: hilbert, band_hz: {band}}}}}"
        assert labelled(hear(classifier("gate: gate") + gate, samples)) == [
            ("high", 0, 0.5),
            ("high", 2, 2.5),
        ]


def test_a_rule_fires_as_soon_as_a_bout_reaches_its_score():
    samples = scene(6, (1.05, 4.9, LOW_HZ, 0.007), (3.05, 3.4, LOW_HZ))
    events = hear(
        classifier() + "triggers: [{when: {label: low, min_score: 0.99}}]", Audio(samples[:, None])
    )
    np.testing.assert_allclose(spans_s(events), [[1, 5]])
    (trigger,) = only(Trigger, events)
    assert isinstance(trigger.sound, Progress)
    assert 3.5 <= trigger.sound.known_at / RATE_HZ < 3.52


def test_a_rule_may_ask_for_less_than_the_cards_threshold():
    faint = scene(3, (1.05, 1.45, LOW_HZ, 0.0035))
    assert not labelled(hear(classifier(), faint))
    events = hear(classifier() + "triggers: [{when: {label: low, min_score: 0.03}}]", faint)
    assert len(only(Trigger, events)) == 1


def test_an_unbroken_bout_meets_a_count_once_it_has_lasted_the_time():
    rule = "triggers: [{when: {count: 2, within: 3s}}]"
    assert not only(Trigger, hear(classifier() + rule, scene(8, (1.1, 3.4, LOW_HZ))))
    (trigger,) = only(Trigger, hear(classifier() + rule, scene(8, (1.1, 7, LOW_HZ))))
    assert 4 <= trigger.sound.known_at / RATE_HZ < 5.1

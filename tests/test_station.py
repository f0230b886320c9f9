"""Rules and clips, and the core's promise that blocks change nothing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bittern.core.station import Station
from bittern.events import (
    Audio,
    AudioFormat,
    ClipAudio,
    ClipEnd,
    ClipStart,
    Detection,
    Effort,
    End,
    Gap,
    Trigger,
)
from scenes import HIGH_HZ, LOW_HZ, RATE_HZ, hear, only, scene, setup_from, spans_s, to_int16
from tiers import slow

DETECTOR = "detectors: {calls: {type: hilbert}}\n"


def rule(text):
    return f"{DETECTOR}triggers: [{{{text}}}]"


def calls_at(*starts_s, length_s=None):
    return scene(length_s or starts_s[-1] + 6, *[(start, start + 0.2, 3000) for start in starts_s])


def fired_s(events):
    return [round(trigger.sound.start / RATE_HZ, 1) for trigger in only(Trigger, events)]


def clips(events):
    """Each ClipEnd with its audio."""
    pieces, done = {}, []
    for event in events:
        if isinstance(event, ClipStart):
            assert event.track not in pieces
            pieces[event.track] = []
        elif isinstance(event, ClipAudio):
            pieces[event.track].append(event.samples)
        elif isinstance(event, ClipEnd):
            done.append((event, np.concatenate(pieces.pop(event.track))))
    assert not pieces
    return done


def test_a_cooldown_runs_from_the_last_firing():
    assert fired_s(hear(rule("cooldown: 5s"), calls_at(2, 4, 6.9, 7.5, 9, 13))) == [2, 7.5, 13]


def test_a_count_must_be_reached_within_its_time():
    events = hear(rule("when: {count: 3, within: 2s}"), calls_at(2, 3, 6, 7, 7.5, 8, 12))
    assert fired_s(events) == [7.5, 8]


def test_one_call_on_two_channels_is_not_a_count_of_two():
    samples = calls_at(2)
    assert not fired_s(
        hear(rule("when: {count: 2, within: 5s}"), np.c_[samples, np.roll(samples, 8000)])
    )


def test_rules_choose_by_source_label_and_score():
    settings = f"""{DETECTOR}classifiers: {{tones: {{model: tones}}}}
triggers:
  - when: {{source: calls, min_score: 35}}
  - when: {{label: high}}
  - when: {{source: tones, count: 2, within: 10s}}
"""
    samples = scene(8, (2.1, 2.3, LOW_HZ), (4.1, 4.3, HIGH_HZ, 0.3), (6.1, 6.3, LOW_HZ))
    triggers = only(Trigger, hear(settings, samples))
    assert [(t.rule, t.sound.label, t.sound.start // RATE_HZ) for t in triggers] == [
        (1, "", 4),
        (2, "high", 4),
        (3, "low", 6),
    ]


def test_a_clip_is_the_audio_from_before_the_call_until_after_it():
    samples = to_int16(calls_at(5))
    events = hear(rule("do: [audio: {before: 2s, after: 1s}]"), samples)
    ((clip, audio),), (call,) = clips(events), only(Detection, events)
    assert (clip.start, clip.end, clip.reason) == (
        call.start - 2 * RATE_HZ,
        call.end + RATE_HZ,
        "quiet",
    )
    np.testing.assert_array_equal(audio[:, 0], samples[clip.start : clip.end])


def test_calling_extends_a_clip_even_during_the_cooldown():
    events = hear(rule("cooldown: 1h, do: [audio: {before: 1s, after: 2s}]"), calls_at(3, 5, 7, 12))
    np.testing.assert_allclose(spans_s(events, ClipEnd), [[2, 9.2]], atol=0.01)


def test_clips_that_would_overlap_are_one():
    events = hear(rule("do: [audio: {before: 3s, after: 1s}]"), calls_at(4, 8, 20))
    np.testing.assert_allclose(spans_s(events, ClipEnd), [[1, 9.2], [17, 21.2]], atol=0.01)


def test_a_clip_lasts_through_a_call_that_is_longer_than_after():
    events = hear(rule("do: [audio: {before: 0s, after: 0s}]"), scene(12, (2, 7, 3000)))
    np.testing.assert_array_equal(spans_s(events, ClipEnd), spans_s(events))


def test_at_its_maximum_length_a_clip_ends_and_the_next_begins():
    events = hear(rule("do: [audio: {before: 5s, after: 1s, max_length: 4s}]"), calls_at(2, 5, 8))
    np.testing.assert_allclose(spans_s(events, ClipEnd), [[0, 4], [4, 8], [8, 9.2]], atol=0.01)
    assert [clip.reason for clip in only(ClipEnd, events)] == ["max_length", "max_length", "quiet"]


def test_a_gap_cuts_a_clip_and_is_not_counted_as_listening():
    samples = calls_at(3, length_s=6)
    settings = rule("do: [audio: {before: 1s, after: 10s}]")
    events = hear(settings, samples[:64_000], Gap(RATE_HZ, "overrun"), samples[80_000:])
    np.testing.assert_allclose(spans_s(events, ClipEnd), [[2, 4], [5, 6]], atol=0.01)
    assert [clip.reason for clip in only(ClipEnd, events)] == ["overrun", "end"]
    assert only(Effort, events) == [
        Effort(0, 64_000, None),
        Effort(64_000, 80_000, "overrun"),
        Effort(80_000, 96_000, None),
    ]


times = st.sampled_from([0, 0.01, 0.3, 1, 4])


@st.composite
def stations(draw):
    return f"""
detectors:
  broad: {{type: energy, threshold_db: 4, merge_gap: {draw(times)}s, max_duration: 2s}}
  fine: {{type: hilbert, band_hz: [500, 5000], min_duration: {draw(times) / 4}s}}
classifiers:
  tones: {{model: tones, overlap: {draw(st.sampled_from([0, 0.3, 0.9]))},
          merge_gap: {draw(times)}s, gate: {draw(st.sampled_from(["", "fine"]))} }}
triggers:
  - when: {{source: tones, min_score: 0.99}}
    do: [audio: {{before: {draw(times)}s, after: {draw(times)}s, max_length: 2s}}]
  - when: {{source: fine, min_score: 25, count: {draw(st.integers(1, 2))}, within: 2s}}
    cooldown: {draw(times)}s
    do: [audio: {{before: {draw(times)}s, after: {draw(times)}s}}]
  - do: [audio: {{before: {draw(times)}s, after: {draw(times)}s}}]
"""


@given(
    settings=stations(),
    rate_hz=st.sampled_from([RATE_HZ, 11_025]),
    calls=st.lists(
        st.tuples(st.floats(0, 14), st.floats(0.01, 4), st.floats(0.005, 0.1)),
        min_size=1,
        max_size=6,
    ),
    cuts=st.lists(st.integers(1, 150_000), min_size=1, max_size=60),
    gap_at=st.integers(1, 300_000),
    lost=st.sampled_from([1, 999, 100_000]),
)
def test_any_split_gives_the_same_events_and_clip_bytes(
    settings, rate_hz, calls, cuts, gap_at, lost
):
    tones = [(start, start + length, LOW_HZ, level) for start, length, level in calls]
    samples = to_int16(
        np.c_[scene(15, *tones, rate_hz=rate_hz), scene(15, *tones[::2], rate_hz=rate_hz, seed=1)]
    )
    stream = np.r_[samples[:gap_at], np.zeros((lost, 2), np.int16), samples[gap_at:]]

    def heard(cuts):
        before, after = (
            filter(len, np.split(part, sorted(cuts)))
            for part in (samples[:gap_at], samples[gap_at:])
        )
        events = hear(settings, *before, Gap(lost, "overrun"), *after, rate_hz=rate_hz)
        for clip, audio in clips(events):
            np.testing.assert_array_equal(audio, stream[clip.start : clip.end])
        return [(e.track, e.samples.tobytes()) if isinstance(e, ClipAudio) else e for e in events]

    whole = heard([])
    assert heard([*cuts, *range(cuts[0], cuts[0] + 20)]) == whole
    # Whatever fired a rule is in one of that rule's clips.
    for trigger in only(Trigger, whole):
        heard_at = trigger.sound.end - 1
        assert any(
            c.rule == trigger.rule and c.start <= heard_at < c.end for c in only(ClipEnd, whole)
        )


EVERYTHING = """
detectors: {broad: {type: energy}, fine: {type: hilbert}}
classifiers: {tones: {model: tones, gate: fine}}
triggers: [{when: {source: tones}, cooldown: 1s, do: [audio: {before: 1s, after: 1s}]}]
"""


def test_a_call_across_sample_2_to_the_32_is_the_same_as_any_other():
    samples, origin = scene(6, (2.6, 3.4, LOW_HZ)), 2**32 - 3 * RATE_HZ
    early, late = hear(EVERYTHING, samples), hear(EVERYTHING, Gap(origin, "asleep"), samples)
    assert len(only(Detection, early)) == 3
    assert only(Detection, late) == [
        replace(
            call, known_at=call.known_at + origin, start=call.start + origin, end=call.end + origin
        )
        for call in only(Detection, early)
    ]
    (((_, expected),), ((clip, audio),)) = clips(early), clips(late)
    assert clip.start < 2**32 < clip.end
    np.testing.assert_array_equal(audio, expected)


@slow
def test_an_unbroken_run_crosses_sample_2_to_the_32():
    rate_hz = 384_000
    quiet = Audio(to_int16(scene(1, rate_hz=rate_hz))[:, None])
    call = Audio(to_int16(scene(1, (0.6, 0.95, LOW_HZ), rate_hz=rate_hz))[:, None])
    second = 2**32 // rate_hz
    station = Station(setup_from(EVERYTHING), AudioFormat(rate_hz, 1))
    inputs = [*[quiet] * second, call, *[quiet] * 3, End()]
    events = [event for item in inputs for event in station.feed(item)]

    found = {call.source: (call.start, call.end) for call in only(Detection, events)}
    assert len(found) == len(only(Detection, events)) == 3
    for source, (start, end) in found.items():
        assert start < 2**32 < end
        assert start / rate_hz - second == pytest.approx(
            0.6, abs=0.11 if source == "tones" else 0.02
        )
    ((clip, audio),) = clips(events)
    stream = np.r_[quiet.samples, call.samples, quiet.samples]
    np.testing.assert_array_equal(
        audio, stream[clip.start - (second - 1) * rate_hz :][: len(audio)]
    )

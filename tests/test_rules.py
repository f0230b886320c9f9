"""Rules that count days, keep hours, or listen to a second source."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bittern.core.station import Station
from bittern.events import (
    Audio,
    AudioFormat,
    ClipAudio,
    ClipEnd,
    ClipStart,
    ClockAnchor,
    End,
    Gap,
    Trigger,
)
from rigs import calls_at
from scenes import HIGH_HZ, LOW_HZ, RATE_HZ, hear, only, scene, setup_from, spans_s

BOTH = """
station: {latitude: 43.6, longitude: 5.6, timezone: Europe/Paris}
detectors: {calls: {type: hilbert}}
classifiers: {tones: {model: tones}}
"""
UNNAMED_HZ = 2200  # The detector hears it, and the model does not.


def rule(text):
    return f"{BOTH}triggers: [{{{text}}}]"


def calls(*each, length_s=None):
    tones = [(start, start + 0.2, hz) for start, hz in each]
    return scene(length_s or each[-1][0] + 6, *tones)


def fired_s(events, confirmed=False):
    triggers = [each for each in only(Trigger, events) if each.confirmed == confirmed]
    return [round(each.sound.start / RATE_HZ, 1) for each in triggers]


def at(time, trusted=True):
    return ClockAnchor(0, datetime.fromisoformat(time), trusted)


EVERY_TWO_SECONDS = calls(*[(second, UNNAMED_HZ) for second in range(2, 20, 2)])


def test_a_daily_cap_starts_again_at_local_midnight():
    settings = rule("when: {source: calls}, daily_cap: 2")
    events = hear(settings, at("2027-06-01T21:59:49+00:00"), EVERY_TWO_SECONDS)
    assert fired_s(events) == [2, 4, 12, 14]
    assert [each.time[:10] for each in only(Trigger, events)[1:3]] == ["2027-06-01", "2027-06-02"]


@pytest.mark.parametrize(
    ("during", "start", "expected"),
    [
        ("daylight", "2027-06-01T12:00:00+02:00", 9),
        ("daylight", "2027-06-01T02:00:00+02:00", 0),
        ("Night", "2027-06-01T02:00:00+02:00", 9),
        ("{from: '06:00', to: sunset}", "2027-06-01T05:59:49+02:00", 4),
        ("[night, {from: '11:00', to: '12:00'}]", "2027-06-01T11:59:55+02:00", 2),
    ],
)
def test_a_rule_keeps_its_hours(during, start, expected):
    settings = rule(f"when: {{source: calls, during: {during}}}")
    assert len(fired_s(hear(settings, at(start), EVERY_TWO_SECONDS))) == expected


def test_hours_hide_no_call_while_the_clock_is_in_doubt():
    night = at("2027-06-01T02:00:00+02:00", trusted=False)
    settings = rule("when: {source: calls, during: daylight}")
    assert len(fired_s(hear(settings, night, EVERY_TWO_SECONDS))) == 9


@pytest.mark.parametrize(("wanted", "other"), [("low", "high"), ("high", "low")])
def test_another_label_in_the_same_window_stops_a_rule_without_delaying_it(wanted, other):
    hz = {"low": LOW_HZ, "high": HIGH_HZ}[wanted]
    samples = calls((2.1, LOW_HZ), (2.1, HIGH_HZ), (6.1, hz))
    (trigger,) = only(Trigger, hear(rule(f"when: {{label: {wanted}, unless: {other}}}"), samples))
    plain = only(Trigger, hear(rule(f"when: {{label: {wanted}}}"), samples))
    assert [plain[1]] == [trigger]
    assert len(plain) == 2


def test_the_label_that_stops_a_rule_does_not_fire_it():
    settings = rule("when: {source: tones, unless: high}")
    assert fired_s(hear(settings, calls((2.1, HIGH_HZ), (6.1, LOW_HZ)))) == [6]


def test_waiting_for_confirmation_does_not_widen_unless():
    settings = rule("when: {source: calls, unless: high}, confirm: {label: low, within: 30s}")
    assert fired_s(hear(settings, calls((2.1, LOW_HZ), (12.1, HIGH_HZ))), confirmed=True) == [2.1]


def test_a_detector_waits_to_hear_whether_its_call_was_the_other_label():
    settings = rule("when: {source: calls, unless: {label: high, within: 3s}}, do: [audio]")
    events = hear(settings, calls((2.1, HIGH_HZ), (4, UNNAMED_HZ), (9, UNNAMED_HZ)))
    assert fired_s(events) == [9]
    np.testing.assert_allclose(spans_s(events, ClipEnd), [[6, 12.2]], atol=0.01)


def test_a_rule_fires_at_each_onset_and_keeps_only_what_is_confirmed():
    settings = rule(
        "when: {source: calls}, confirm: low, do: [audio: {before: 1s, after: 1s}, gpio: 17]"
    )
    events = hear(settings, calls((2, UNNAMED_HZ), (8.1, LOW_HZ), (14, HIGH_HZ)))
    assert (fired_s(events), fired_s(events, confirmed=True)) == ([2, 8.1, 14], [8.1])
    prompt, confirmed = (each for each in only(Trigger, events) if each.sound.start // RATE_HZ == 8)
    assert prompt.sound.known_at - prompt.sound.start < 0.05 * RATE_HZ
    (start,), (end,) = only(ClipStart, events), only(ClipEnd, events)
    assert prompt.event == confirmed.event == start.event
    assert (confirmed.named.label, start.cause.label, end.labels) == ("low", "low", ("low",))
    np.testing.assert_allclose(spans_s(events, ClipEnd), [[7.1, 9.5]], atol=0.01)


def test_a_recording_is_named_for_what_confirmed_it_even_if_that_began_first():
    settings = rule("when: {source: calls, min_score: 35}, confirm: low, do: [audio]")
    events = hear(settings, scene(8, (2.1, 3, LOW_HZ, 0.02), (2.8, 2.9, UNNAMED_HZ, 0.5)))
    (start,), (end,) = only(ClipStart, events), only(ClipEnd, events)
    assert (start.cause.label, end.labels) == ("low", ("low",))


@pytest.mark.parametrize(("do", "known_s"), [("audio", 2.5), ("gpio: 17", 2.25)])
def test_a_model_looks_twice_as_often_when_a_pin_waits_for_it(do, known_s):
    (trigger,) = only(
        Trigger, hear(rule(f"when: {{label: low}}, do: [{do}]"), calls((2.1, LOW_HZ)))
    )
    assert trigger.sound.known_at / RATE_HZ == pytest.approx(known_s, abs=0.02)


def test_false_alarms_cannot_use_up_the_recordings():
    settings = rule("when: {source: calls}, confirm: low, cooldown: 1h, daily_cap: 1, do: [audio]")
    events = hear(settings, calls((2, UNNAMED_HZ), (10.1, LOW_HZ), (20.1, LOW_HZ)))
    assert (fired_s(events), fired_s(events, confirmed=True)) == ([2], [10.1])
    assert len(only(ClipEnd, events)) == 1


def test_confirmation_may_come_later_and_is_not_lost_to_the_end_of_the_audio():
    samples = calls((2, UNNAMED_HZ), (5.1, LOW_HZ), length_s=5.6)
    settings = rule("when: {source: calls}, confirm: {label: low, within: 4s}, do: [audio]")
    assert fired_s(hear(settings, samples), confirmed=True) == [2, 5.1]


def test_a_call_has_one_event_id_in_every_rule_and_no_other_call_shares_it():
    events = hear(
        f"{BOTH}triggers: [when: {{source: calls}}, when: {{source: calls}}]", EVERY_TWO_SECONDS
    )
    first, second = ([t.event for t in only(Trigger, events) if t.rule == n] for n in (1, 2))
    assert first == second
    assert len(set(first)) == 9


ELABORATE = f"""{BOTH}triggers:
  - when: {{source: calls, min_score: 20, count: 2, within: 3s}}
    confirm: {{label: low, within: 1s}}
    cooldown: 2s
    daily_cap: 4
    do: [audio: {{before: 1s, after: 1s}}, video: {{before: 2s, after: 0s}},
         gpio: {{pin: 4, hold: 1s}}]
  - when: {{source: calls, unless: {{label: high, within: 1s}}}}
    do: [audio: {{before: 0s, after: 0s}}, gpio: 5]
  - when: {{label: low, unless: {{source: calls, min_score: 40}}}}
    confirm: {{source: calls}}
    do: [audio]
"""
tones = st.lists(
    st.tuples(
        st.floats(0, 14), st.floats(0.02, 3), st.sampled_from([LOW_HZ, HIGH_HZ, UNNAMED_HZ])
    ).map(lambda call: (call[0], call[0] + call[1], call[2])),
    min_size=3,
    max_size=9,
)


@given(tones, st.lists(st.integers(1, 119_999), min_size=1, max_size=40))
def test_any_split_gives_the_same_rulings_and_the_reflexes_agree(tones, cuts):
    first, second = np.split(scene(15, *tones)[:, None], 2)

    def heard(cuts, **options):
        before, after = (
            map(Audio, filter(len, np.split(part, sorted(cuts)))) for part in (first, second)
        )
        station = Station(setup_from(ELABORATE), AudioFormat(RATE_HZ, 1), **options)
        inputs = [*before, Gap(999, "overrun"), *after, End()]
        events = [event for item in inputs for event in station.feed(item)]
        return [(e.track, e.samples.tobytes()) if isinstance(e, ClipAudio) else e for e in events]

    whole = heard([])
    assert heard(cuts) == whole
    prompt = [each for each in only(Trigger, whole) if each.stage == (1, False)]
    assert only(Trigger, heard(cuts, reflexes_only=True)) == prompt


def test_a_restart_forgets_neither_the_cap_nor_the_cooldown(field):
    settings = """
audio: {sample_rate_hz: 16000}
detectors: {calls: {type: hilbert}}
triggers: [daily_cap: 3, cooldown: 25s]
"""
    for start_s in (0, 20, 86_400):
        field.clock.now_s = start_s
        field.run(settings, 15, calls_at(*range(2, 40, 4), 86_403))
    fired = field.query("SELECT stream, rule, count(*) FROM triggers GROUP BY 1, 2")
    assert fired == [(1, 1, 3), (1, 2, 1), (2, 2, 1), (3, 1, 1), (3, 2, 1)]
    ((second,),) = field.query("SELECT time FROM triggers WHERE stream = 2")
    assert second.startswith("2027-06-01T12:00:30")


REHEARSAL = f"""{BOTH.replace("model: tones", "model: tones.tflite")}
links: {{logger: {{type: serial, port: port}}}}
triggers:
  - when: {{source: calls}}
    confirm: low
    daily_cap: 3
    do:
      - video: {{before: 1s, after: 1s}}
      - command: [touch, ran]
      - send: {{to: logger, confirmed: yes}}
      - audio: {{before: 1s, after: 1s}}
"""


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_replay_lists_what_would_have_fired_and_does_none_of_it(bittern, write_audio, jobs):
    Path("site.yaml").write_text(REHEARSAL)
    Path("port").touch()
    for name in ("20270601_050000", "20270601_060000", "20270602_050000"):
        write_audio(f"card/{name}.wav", calls((2, UNNAMED_HZ), (8.1, LOW_HZ), (14.1, LOW_HZ)))
    said = bittern("replay", "card", "-c", "site.yaml", "-o", "out", "--jobs", jobs).stdout
    assert "2027-06-01T03:00:02.000Z  trigger 1  calls  command touch ran" in said
    assert not Path("ran").exists()
    assert not Path("port").read_bytes()

    totals = bittern.table("actions", "out", "--by-day")
    assert [(t["day"][-2:], t["action"], t["fired"], t["recorded_s"]) for t in totals] == [
        ("01", "audio", "3", "7.2"),
        ("01", "command", "3", ""),
        ("01", "send", "3", ""),
        ("01", "video", "3", "7.2"),
        ("02", "audio", "2", "4.8"),
        ("02", "command", "3", ""),
        ("02", "send", "2", ""),
        ("02", "video", "2", "4.8"),
    ]
    rows = bittern.table("actions", "out")
    event = rows[1]["event"]
    tied = {row["action"]: row for row in rows if row["event"] == event}
    assert [(row["label"], row["outcome"]) for row in tied.values()] == [
        ("", "would"),
        *[("low", "would")] * 2,
        ("low", "kept"),
    ]
    assert event in tied["audio"]["clip"]
    assert event.encode() in Path("out", tied["audio"]["clip"]).read_bytes()
    (call,) = (row for row in bittern.table("detections", "out") if row["event"] == event)
    assert (call["source"], call["clip"]) == ("calls", tied["audio"]["clip"])

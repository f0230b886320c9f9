"""A microphone that is late, lost, dead or too fast for its station, on a simulated board."""

import threading
import time

import numpy as np
import pytest

from bittern.events import Microphone
from bittern.native import Listener
from bittern.sources import capture, microphone
from bittern.sources.capture import Block, Capture
from bittern.sources.device import MicrophoneError, OverrunError
from bittern_tools.benchmark.live import simulate_season
from bittern_tools.benchmark.simulation import SimulatedClock, SimulatedMicrophone
from rigs import BLOCK, CALLS, calls_at, wait_for
from scenes import LOW_HZ, RATE_HZ, scene, to_int16
from tiers import by_tier, slow


def failing_between(start_s, end_s, hear):
    def faulty(uptime_s):
        if start_s <= uptime_s < end_s:
            raise MicrophoneError("The microphone is gone.")
        return hear(uptime_s)

    return faulty


def test_a_microphone_missing_at_boot_is_retried_for_ever_and_reported(field):
    seen = []
    field.at(3000, lambda: seen.append(field.status()))
    field.run(CALLS, 3630, failing_between(0, 3600, calls_at(3620)))
    assert seen[0].state == "no_microphone"
    assert seen[0].problems[0] == "The microphone is gone. It will be tried again."
    (missing, (back_s, listening)) = field.effort()
    assert (missing, listening) == ((0, "no_microphone"), None)
    assert back_s <= 3605
    assert field.starts_s() == [3620]
    assert field.said.count(seen[0].problems[0]) == 1


def test_unplugging_closes_the_clip_and_later_times_are_right(field):
    field.run(CALLS, 40, failing_between(10.5, 20, calls_at(10, 30)))
    assert [gap for _, gap in field.effort()] == [None, "no_microphone", None]
    assert [row.time_utc[11:21] for row in field.detections()] == ["12:00:10.0", "12:00:30.0"]
    assert field.query("SELECT ended_by FROM clips") == [("no_microphone",), ("quiet",)]
    assert field.status().gaps == 1
    field.assert_whole()


@pytest.mark.parametrize("hangs", [1, 20])
def test_a_read_that_never_returns_is_noticed_and_abandoned(field, monkeypatch, hangs):
    monkeypatch.setattr(microphone, "_POLL_S", 0.01)
    monkeypatch.setattr(microphone, "_MOST_HUNG_CAPTURES", 2)
    released, hung, hear = threading.Event(), [], calls_at(10, 50)

    def hanging(uptime_s):
        if uptime_s >= 10.5 and len(hung) < hangs:
            hung.append(threading.current_thread())
            opened = len(field.opened_at_s)
            while not released.wait(0.002):
                field.clock.now_s += 0.02 * (len(field.opened_at_s) == opened)
        return hear(uptime_s)

    try:
        field.run(CALLS, 60, hanging)
    finally:
        released.set()
    if hangs == 1:
        (_, stalled, (back_s, _)) = field.effort()
        assert stalled == (10.5, "stalled")
        assert back_s < 30
        assert field.starts_s() == [10, 50]
    else:
        assert len(hung) == 3
        assert field.effort() == [(0, None), (10.5, "stalled")]


def test_an_overrun_is_a_gap_of_the_right_length_and_no_call(field):
    hear, lost = calls_at(12, 20), []

    def overrunning(uptime_s):
        if uptime_s >= 10 and not lost:
            lost.append(5)
            field.clock.now_s += 5
            raise OverrunError
        # A hum that jumps in level across the splice would click if the two sides were joined.
        return hear(uptime_s) + np.int16(8000 if lost else -8000)

    field.run(CALLS, 30, overrunning)
    assert field.effort() == [(0, None), (10, "overrun"), (15, None)]
    assert field.starts_s() == [20]


LOOP = to_int16(scene(1.37, seed=5))
SYMPTOMS = {
    "only zeros": lambda first: np.zeros(BLOCK),
    "one constant value": lambda first: np.full(BLOCK, -77),
    "over and over": lambda first: LOOP[(first + np.arange(BLOCK)) % len(LOOP)],
    "full scale": lambda first: np.clip(
        1e6 * np.random.default_rng(first).normal(size=BLOCK), -32768, 32767
    ),
}


@pytest.mark.parametrize("symptom", SYMPTOMS)
def test_a_dead_microphone_is_reported_and_is_not_listening(field, symptom):
    def hear(uptime_s):
        if 10 <= uptime_s < 70:
            return SYMPTOMS[symptom](round(uptime_s * RATE_HZ)).astype(np.int16)[:, None]
        return calls_at()(uptime_s)

    seen = []
    field.at(60, lambda: seen.append(field.status()))
    field.run(CALLS, 80, hear)
    assert seen[0].state == "dead_microphone"
    assert symptom in field.notices()
    assert field.status().gap_s["dead_microphone"] == pytest.approx(60, abs=2)
    assert field.status().listened_s == pytest.approx(20, abs=3)


def test_the_faintest_real_noise_is_listening_even_beside_a_silent_channel(field):
    random = np.random.default_rng(0)

    def hear(uptime_s):
        return np.c_[np.zeros(BLOCK), np.rint(random.normal(0, 0.2, BLOCK))].astype(np.int16)

    field.run("audio: {sample_rate_hz: 16000, channels: 2}", 90, hear)
    assert field.effort() == [(0, None)]
    assert "Channel 1 is silent" in field.notices()


def test_a_slow_classifier_sheds_windows_and_costs_no_audio(field, monkeypatch):
    """Each window of half a second takes a whole one."""
    clock, lags = field.clock, []
    length_s = by_tier(600, 3600, 86_400)
    calls_s = [12, length_s / 2, length_s - 30]
    hear = calls_at(*calls_s, hz=LOW_HZ)

    class CardInSimulatedTime:
        is_alive, delivered_s = False, None

        def __init__(self, *_):
            pass

        @property
        def backlog_s(self):
            return clock.now_s - (self.delivered_s or 0)

        def get(self, timeout_s):
            if self.delivered_s is None:
                self.delivered_s = 0
                return SimulatedMicrophone.microphone
            samples, self.delivered_s = hear(self.delivered_s), self.delivered_s + 0.25
            clock.now_s = max(clock.now_s, self.delivered_s)
            lags.append(self.backlog_s)
            return Block(samples, self.delivered_s, None, 0)

        def close(self, wait_s):
            pass

    def slowly(listener, samples, feed=Listener.feed):
        (before,), sounds, (after,) = (
            listener.tallies(),
            feed(listener, samples),
            listener.tallies(),
        )
        clock.now_s += after.classified - before.classified
        return sounds

    monkeypatch.setattr(microphone, "Capture", CardInSimulatedTime)
    monkeypatch.setattr(Listener, "feed", slowly)
    seen = []
    field.at(8, lambda: seen.append(field.status()))
    field.run(CALLS + "classifiers: {tones: {model: tones}}", length_s, None)

    assert max(lags) < 7
    assert "classifiers skip windows" in field.notices()
    assert seen[0].lag_s > 2
    assert field.effort() == [(0, None)]
    assert [round(float(row.start_s), 1) for row in field.detections() if not row.label] == calls_s
    windows = field.status().windows["tones"]
    assert windows["shed"] == pytest.approx(length_s, rel=0.03)
    assert windows["classified"] == pytest.approx(length_s, rel=0.03)


def test_capture_never_waits_for_the_core_and_counts_what_it_drops(monkeypatch):
    clock, sent = SimulatedClock(0), []
    monkeypatch.setattr(capture, "_FASTEST_REAL_CLOCK", 1e9)

    def hear(uptime_s):
        time.sleep(0.0005)
        sent.append(uptime_s)
        return np.full((BLOCK, 1), len(sent) - 1, np.int16)

    running = Capture(lambda: SimulatedMicrophone(clock, RATE_HZ, hear), RATE_HZ, clock.uptime_s)
    wait_for(lambda: clock.now_s > 60)
    assert running.backlog_s <= capture.LONGEST_BACKLOG_S + 0.25
    assert isinstance(running.get(1), Microphone)
    blocks = [running.get(1) for _ in range(120)]
    running.close(wait_s=1)
    assert not running.is_alive
    position = np.cumsum([block.dropped_frames + BLOCK for block in blocks]) // BLOCK - 1
    assert [block.samples[0, 0] for block in blocks] == position.tolist()
    assert "backlog" in [block.lost_before for block in blocks]


def test_a_gates_misses_are_sampled_and_counted(field):
    settings = """
audio: {sample_rate_hz: 16000}
detectors: {highs: {type: energy, band_hz: [3000, 5000]}}
classifiers: {tones: {model: tones, gate: highs, gate_audit: 20%}}
"""
    field.run(settings, 400, calls_at(*np.arange(2.1, 400, 2), hz=LOW_HZ))
    windows = field.status().windows["tones"]
    assert not field.detections()
    assert windows["audited"] / windows["gated"] == pytest.approx(0.2, abs=0.05)
    assert windows["missed"] / windows["audited"] == pytest.approx(0.25, abs=0.1)


@slow
def test_a_season_leaks_nothing(desk):
    days = by_tier(0, 4, 30)
    daily = simulate_season(desk / "out", days)
    second, last = daily[1], daily[-1]
    assert last.resident_mb < second.resident_mb + 5
    assert last.threads <= second.threads
    assert last.open_files <= second.open_files + 4
    assert max(day.children for day in daily) <= 1  # the camera
    assert (desk / "out/log.sqlite").stat().st_size < days * 200_000

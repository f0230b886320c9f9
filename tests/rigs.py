"""A live station on a simulated board."""

import sqlite3
import threading
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import soundfile

from bittern.actions.dispatch import Reporter
from bittern.config import Power
from bittern.outputs.log import read_log
from bittern.recorder import record
from bittern.sources.live import Board
from bittern.system.power import PowerSwitch
from bittern_tools.benchmark.simulation import SimulatedClock, SimulatedMicrophone
from bittern_tools.field.status import read_status
from bittern_tools.results.choice import Choice
from bittern_tools.results.detections import detection_rows
from scenes import RATE_HZ, scene, setup_from, to_int16

NOON = "2027-06-01T12:00:00+00:00"
BLOCK = RATE_HZ // 4
CALLS = """
audio: {sample_rate_hz: 16000}
detectors: {calls: {type: hilbert}}
triggers: [do: [audio: {before: 1s, after: 1s}]]
"""
_HISS = to_int16(scene(61))


def calls_at(*starts_s, length_s=0.2, hz=3000):
    """What a microphone hears: hiss, with tones at these uptimes."""

    def hear(uptime_s):
        first = round(uptime_s * RATE_HZ)
        block = _HISS[first % (60 * RATE_HZ) :][:BLOCK]
        near = [s - uptime_s for s in starts_s if -length_s < s - uptime_s < 1]
        tones = [(s, s + length_s, hz) for s in near]
        return (block + to_int16(scene(0.25, *tones, noise=0)) if near else block)[:, None]

    return hear


def wait_for(condition, timeout_s=20):
    give_up_s = time.monotonic() + timeout_s
    while not (met := condition()):
        assert time.monotonic() < give_up_s, "waited in vain"
        time.sleep(0.02)
    return met


class Records:
    """What a station left in its folder."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def query(self, sql):
        with read_log(self.folder) as log:
            return log.execute(sql).fetchall()

    def detections(self):
        return list(detection_rows([self.folder], Choice()))

    def starts_s(self):
        return [round(float(row.start_s), 1) for row in self.detections()]

    def effort(self):
        """Each span's start in seconds, and its gap's cause."""
        spans = self.query("SELECT start_sample, gap FROM effort")
        return [(round(start / RATE_HZ, 2), gap) for start, gap in spans]

    def notices(self):
        return " ".join(text for (text,) in self.query("SELECT text FROM notices"))

    def assert_whole(self):
        """The log is sound, and lists exactly the clips on the card, each of which decodes."""
        with closing(sqlite3.connect(self.folder / "log.sqlite")) as log:
            assert log.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        listed = dict(
            self.query("SELECT path, end_sample - start_sample FROM clips WHERE NOT deleted")
        )
        files = [path for path in (self.folder / "clips").rglob("*") if path.is_file()]
        found = {str(path.relative_to(self.folder)): len(soundfile.read(path)[0]) for path in files}
        assert found == listed


class Field(Records):
    def __init__(self):
        super().__init__("out")
        self.clock = SimulatedClock(datetime.fromisoformat(NOON).timestamp())
        self.card_rate_hz = RATE_HZ
        # No test may halt this machine, or touch its wake alarm.
        self.switch = PowerSwitch(Power(), Path("rtc"), ["touch", "halted"])
        self.battery = self.gps = self.model = None
        self.opened_at_s, self.said = [], []
        self._actions = []

    def at(self, uptime_s, action):
        self._actions = sorted([*self._actions, (uptime_s, action)], key=lambda pair: pair[0])

    def status(self):
        return read_status(self.folder, self.clock)

    def await_problem(self, text):
        """Holds simulated time still until a thread that lives in real time has met it."""
        wait_for(lambda: text in " ".join([*self.actions.problems, *self._archive.problems]))

    def _reporter(self, actions, archive):
        self.actions, self._archive = actions, archive
        return Reporter(actions, archive)

    def board(self, hear=None):
        def open_microphone():
            self.opened_at_s.append(self.clock.now_s)
            return SimulatedMicrophone(self.clock, self.card_rate_hz, hear or calls_at())

        return Board(self.clock, open_microphone, self.switch, self.battery, self.gps)

    def run(self, settings, seconds, hear=None):
        """Actions and the stop follow the station's own reports, so they come at its own pace."""
        stop, setup = threading.Event(), setup_from(settings, self.model)
        self.at(self.clock.now_s + seconds, stop.set)
        main, read_uptime = threading.current_thread(), SimulatedClock.uptime_s

        def uptime_s():
            while (
                threading.current_thread() is main
                and self._actions
                and self._actions[0][0] <= self.clock.now_s
            ):
                self._actions.pop(0)[1]()
            return read_uptime(self.clock)

        self.clock.uptime_s = uptime_s
        try:
            with patch("bittern.recorder.Reporter", self._reporter):
                record(setup, self.folder, self.board(hear), stop, self.said.append)
        finally:
            del self.clock.uptime_s
            self._actions = []
